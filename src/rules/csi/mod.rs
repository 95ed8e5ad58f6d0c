//! CSI plugins and volumes.

pub mod claim_stale;
pub mod count_stale;
pub mod plugin_orphaned;
pub mod plugin_unhealthy;
#[cfg(test)]
mod testing;
pub mod topology_mismatch;
pub mod volume_not_found;

use super::Family;

pub const FAMILY: Family = Family {
    name: "csi",
    title: "CSI plugins and volumes",
    rules: &[
        count_stale::RULE,
        plugin_orphaned::RULE,
        plugin_unhealthy::RULE,
        claim_stale::RULE,
        volume_not_found::RULE,
        topology_mismatch::RULE,
    ],
    prefetch: |_| (),
};
