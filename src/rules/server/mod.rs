//! Servers, Raft, TLS, and the links between Consul clusters.

pub mod acl_replication_failing;
pub mod bootstrap_expect_mismatch;
pub mod datacenter_unreachable;
pub mod gossip_unencrypted;
pub mod member_failed;
pub mod member_flapping;
mod mesh_ca;
pub mod mesh_ca_expiring;
pub mod mesh_ca_missing;
pub mod mesh_leaves_not_renewed;
pub mod peering_down;
pub mod raft_degraded;
pub mod raft_leader_unstable;
pub mod raft_no_leader;
pub mod raft_server_cut_off;
pub mod raft_server_not_voting;
pub mod tls_certificate_expiring;
pub mod tls_mismatch;
pub mod version_skew;

use super::Family;

pub const FAMILY: Family = Family {
    name: "server",
    title: "Servers, Raft and TLS",
    rules: &[
        raft_no_leader::RULE,
        raft_degraded::RULE,
        raft_leader_unstable::RULE,
        raft_server_cut_off::RULE,
        raft_server_not_voting::RULE,
        member_failed::RULE,
        member_flapping::RULE,
        bootstrap_expect_mismatch::RULE,
        version_skew::RULE,
        tls_certificate_expiring::RULE,
        tls_mismatch::RULE,
        gossip_unencrypted::RULE,
        datacenter_unreachable::RULE,
        acl_replication_failing::RULE,
        peering_down::RULE,
        mesh_ca_missing::RULE,
        mesh_ca_expiring::RULE,
        mesh_leaves_not_renewed::RULE,
    ],
    prefetch: |_| (),
};
