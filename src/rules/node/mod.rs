//! Client nodes.

pub mod advertise_unreachable;
pub mod agent_identity_differs;
pub mod agent_not_joined;
pub mod alloc_disconnected;
pub mod client_not_registered;
pub mod disk_full;
pub mod down;
pub mod drain_stuck;
pub mod flapping;
pub mod ineligible;
pub mod initializing;

use super::Family;

pub const FAMILY: Family = Family {
    name: "node",
    title: "Client nodes",
    rules: &[
        down::RULE,
        flapping::RULE,
        initializing::RULE,
        alloc_disconnected::RULE,
        disk_full::RULE,
        ineligible::RULE,
        drain_stuck::RULE,
        client_not_registered::RULE,
        agent_not_joined::RULE,
        agent_identity_differs::RULE,
        advertise_unreachable::RULE,
    ],
    prefetch: |_| (),
};
