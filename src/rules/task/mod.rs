//! Running tasks.

use super::Family;

rules! {}

pub const FAMILY: Family = Family { name: "task", title: "Running tasks", rules: RULES, foresee: |_| () };
