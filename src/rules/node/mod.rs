//! Client nodes.

use super::Family;

rules! {
    down,
}

pub const FAMILY: Family = Family { name: "node", title: "Client nodes", rules: RULES, foresee: |_| () };
