//! Addresses.

use super::Family;

rules! {}

pub const FAMILY: Family = Family { name: "address", title: "Addresses", rules: RULES, foresee: |_| () };
