//! Templates.

use super::Family;

rules! {}

pub const FAMILY: Family = Family { name: "template", title: "Templates", rules: RULES, foresee: |_| () };
