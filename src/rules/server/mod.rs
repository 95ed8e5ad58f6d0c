//! Servers, Raft and TLS.

use super::Family;

rules! {}

pub const FAMILY: Family = Family { name: "server", title: "Servers, Raft and TLS", rules: RULES, foresee: |_| () };
