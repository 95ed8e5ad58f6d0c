//! Client nodes.

use super::Family;

rules! {
    down,
    alloc_disconnected,
    disk_full,
    ineligible,
    drain_stuck,
    client_not_registered,
    advertise_unreachable,
}

pub const FAMILY: Family =
    Family { name: "node", title: "Client nodes", rules: RULES, foresee: |_| () };
