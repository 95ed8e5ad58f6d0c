//! Why a group cannot be placed. `model::placement` finds the unmet needs, and each rule
//! describes one kind of need.

pub mod cni_plugins_missing;
pub mod constraint_unsatisfied;
pub mod consul_not_detected;
pub mod datacenter_empty;
pub mod distinct_limit;
pub mod driver_unavailable;
pub mod dynamic_ports_exhausted;
pub mod host_volume_mismatch;
pub mod host_volume_unusable;
pub mod job_blocked;
pub mod network_mode_missing;
pub mod node_disk_small;
pub mod node_fingerprint_wrong;
pub mod port_conflict;
pub mod resources_exhausted;
pub mod vault_not_detected;
mod volume_steps;

use super::Family;
use super::prelude::*;

pub const FAMILY: Family = Family {
    name: "placement",
    title: "Placement",
    rules: &[
        datacenter_empty::RULE,
        driver_unavailable::RULE,
        constraint_unsatisfied::RULE,
        resources_exhausted::RULE,
        port_conflict::RULE,
        dynamic_ports_exhausted::RULE,
        distinct_limit::RULE,
        host_volume_mismatch::RULE,
        host_volume_unusable::RULE,
        cni_plugins_missing::RULE,
        network_mode_missing::RULE,
        consul_not_detected::RULE,
        vault_not_detected::RULE,
        node_fingerprint_wrong::RULE,
        node_disk_small::RULE,
        job_blocked::RULE,
    ],
    prefetch,
};

/// A proposed job may name any dynamic host volume.
fn prefetch(cluster: &Cluster) {
    let nodes = cluster.nodes().unwrap_or_default().iter().flat_map(|it| cluster.node(&it.id));
    if nodes.flat_map(|node| node.host_volumes.values()).any(|volume| !volume.id.is_empty()) {
        for volume in cluster.get(nomad::host_volumes()).into_iter().flatten() {
            cluster.find(nomad::host_volume(&volume.id, &volume.namespace)).ok();
        }
    }
}
