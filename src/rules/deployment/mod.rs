//! Deployments and scheduling.

use super::Family;

rules! {}

pub const FAMILY: Family = Family { name: "deployment", title: "Deployments and scheduling", rules: RULES, foresee: |_| () };
