//! Why a group cannot be placed. `model::placement` finds the unmet needs, and each rule
//! describes one kind of need.

pub mod cni_plugins_missing;
pub mod constraint_unsatisfied;
pub mod consul_not_detected;
pub mod datacenter_empty;
pub mod distinct_limit;
pub mod driver_unavailable;
pub mod host_volume_mismatch;
pub mod job_blocked;
pub mod network_mode_missing;
pub mod node_fingerprint_wrong;
pub mod port_conflict;
pub mod resources_exhausted;
pub mod vault_not_detected;

use super::Family;

pub const FAMILY: Family = Family {
    name: "placement",
    title: "Placement",
    rules: &[
        datacenter_empty::RULE,
        driver_unavailable::RULE,
        constraint_unsatisfied::RULE,
        resources_exhausted::RULE,
        port_conflict::RULE,
        distinct_limit::RULE,
        host_volume_mismatch::RULE,
        cni_plugins_missing::RULE,
        network_mode_missing::RULE,
        consul_not_detected::RULE,
        vault_not_detected::RULE,
        node_fingerprint_wrong::RULE,
        job_blocked::RULE,
    ],
    prefetch: |_| (),
};
