//! CSI plugins and volumes.

use super::Family;

rules! {}

pub const FAMILY: Family = Family { name: "csi", title: "CSI plugins and volumes", rules: RULES, foresee: |_| () };
