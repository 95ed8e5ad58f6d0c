//! Servers, Raft and TLS.

use super::Family;

rules! {
    raft_no_leader,
    raft_degraded,
    bootstrap_expect_mismatch,
    version_skew,
    tls_certificate_expiring,
    tls_mismatch,
}

pub const FAMILY: Family =
    Family { name: "server", title: "Servers, Raft and TLS", rules: RULES, foresee: |_| () };
