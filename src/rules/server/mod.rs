//! Servers, Raft and TLS.

pub mod bootstrap_expect_mismatch;
pub mod member_failed;
pub mod raft_degraded;
pub mod raft_leader_unstable;
pub mod raft_no_leader;
pub mod raft_server_cut_off;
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
        member_failed::RULE,
        bootstrap_expect_mismatch::RULE,
        version_skew::RULE,
        tls_certificate_expiring::RULE,
        tls_mismatch::RULE,
    ],
    prefetch: |_| (),
};
