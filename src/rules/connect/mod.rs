//! The service mesh.

use super::Family;

rules! {}

pub const FAMILY: Family = Family { name: "connect", title: "The service mesh", rules: RULES, foresee: |_| () };
