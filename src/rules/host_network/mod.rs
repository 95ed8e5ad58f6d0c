//! Host networks.

use super::Family;

rules! {}

pub const FAMILY: Family = Family { name: "host-network", title: "Host networks", rules: RULES, foresee: |_| () };
