//! CSI plugins and volumes.

#[cfg(test)]
mod testing;

use super::Family;

rules! {
    count_stale,
    plugin_orphaned,
    plugin_unhealthy,
    claim_stale,
    volume_not_found,
    topology_mismatch,
}

pub const FAMILY: Family =
    Family { name: "csi", title: "CSI plugins and volumes", rules: RULES, foresee: |_| () };
