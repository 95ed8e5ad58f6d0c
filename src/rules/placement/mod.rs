//! Placement.

use super::Family;

rules! {}

pub const FAMILY: Family = Family { name: "placement", title: "Placement", rules: RULES, foresee: |_| () };
