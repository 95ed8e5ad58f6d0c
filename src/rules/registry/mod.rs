//! The service registry and DNS.

use super::Family;

rules! {}

pub const FAMILY: Family = Family { name: "registry", title: "The service registry and DNS", rules: RULES, foresee: |_| () };
