//! Agent configuration.

use super::Family;

rules! {}

pub const FAMILY: Family = Family { name: "config", title: "Agent configuration", rules: RULES, foresee: |_| () };
