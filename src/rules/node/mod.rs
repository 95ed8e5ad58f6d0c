//! Client nodes.

pub mod advertise_unreachable;
pub mod alloc_disconnected;
pub mod client_not_registered;
pub mod disk_full;
pub mod down;
pub mod drain_stuck;
pub mod ineligible;

use super::Family;

pub const FAMILY: Family = Family {
    name: "node",
    title: "Client nodes",
    rules: &[
        down::RULE,
        alloc_disconnected::RULE,
        disk_full::RULE,
        ineligible::RULE,
        drain_stuck::RULE,
        client_not_registered::RULE,
        advertise_unreachable::RULE,
    ],
    prefetch: |_| (),
};
