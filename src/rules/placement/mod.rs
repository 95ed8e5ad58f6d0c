//! Why a group has no node. `model::placement` does the judging, and each rule words one kind of need.

use super::Family;

rules! {
    datacenter_empty,
    driver_unavailable,
    constraint_unsatisfied,
    resources_exhausted,
    port_conflict,
    distinct_limit,
    host_volume_mismatch,
    cni_plugins_missing,
    network_mode_missing,
    consul_not_detected,
    vault_not_detected,
    node_fingerprint_wrong,
    job_blocked,
}

pub const FAMILY: Family =
    Family { name: "placement", title: "Placement", rules: RULES, foresee: |_| () };
