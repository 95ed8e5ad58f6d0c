//! Why an agent does not start, or its cluster does not take it.
//!
//! Each rule starts from an agent whose sign of life fails, takes a known error from the agent's
//! log, and checks the error against the agent's settings and files.

pub mod address_wrong;
pub mod connection_limit;
pub mod consul_address_wrong;
pub mod data_dir_unwritable;
mod firewall;
pub mod fixes;
pub mod gossip_key_mismatch;
pub mod gossip_protocol_blocked;
pub mod identity_taken;
pub mod join_address_wrong;
pub mod not_running;
pub mod open_files;
pub mod port_blocked;
pub mod rate_limit;
pub mod region_mismatch;
pub mod server_address_unreachable;
pub mod start_failed;
pub mod state_foreign;
#[cfg(test)]
mod testing;
pub mod tls_refused;
pub mod token_refused;
mod wording;

use super::prelude::*;
use super::{Family, for_each::Faults};
use crate::model::agent::{Suspect, agents_here, suspects};

pub const FAMILY: Family = Family {
    name: "agent",
    title: "Agents that do not start or join",
    rules: &[
        start_failed::RULE,
        not_running::RULE,
        region_mismatch::RULE,
        identity_taken::RULE,
        state_foreign::RULE,
        gossip_key_mismatch::RULE,
        tls_refused::RULE,
        token_refused::RULE,
        join_address_wrong::RULE,
        consul_address_wrong::RULE,
        server_address_unreachable::RULE,
        address_wrong::RULE,
        port_blocked::RULE,
        gossip_protocol_blocked::RULE,
        connection_limit::RULE,
        rate_limit::RULE,
        open_files::RULE,
        data_dir_unwritable::RULE,
    ],
    prefetch: |_| (),
};

/// Runs a check on each agent on this host for which a sign of life fails.
pub fn for_each_suspect<'s, F: Faults>(
    cluster: &Cluster<'s>,
    check: impl Fn(&Cluster<'s>, &Suspect<'s>) -> F,
) -> Vec<Fault> {
    let suspects = cluster.scope.has_agents().then(|| suspects(cluster).ok()).flatten();
    suspects.iter().flatten().flat_map(|suspect| check(cluster, suspect)).collect()
}

/// Like `for_each_suspect`, for a fault that an agent can have while its signs of life hold.
pub fn for_each_agent<'s, F: Faults>(
    cluster: &Cluster<'s>,
    check: impl Fn(&Cluster<'s>, Suspect<'s>) -> F,
) -> Vec<Fault> {
    let agents = cluster.scope.has_agents().then(|| agents_here(cluster));
    agents.into_iter().flatten().flat_map(|agent| check(cluster, agent)).collect()
}
