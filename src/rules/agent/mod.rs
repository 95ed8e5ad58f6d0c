//! Why an agent does not start, or its cluster does not take it.
//!
//! Each rule starts from an agent whose sign of life fails, takes a known error from the agent's
//! log, and checks the error against the agent's settings and files.

pub mod gossip_key_mismatch;
pub mod identity_taken;
pub mod region_mismatch;
pub mod start_failed;
pub mod state_foreign;
#[cfg(test)]
mod testing;
pub mod tls_refused;
pub mod token_refused;
mod wording;

pub use wording::with_next_step;

use super::prelude::*;
use super::{Family, for_each::Faults};
use crate::model::agent::{Suspect, suspects};

pub const FAMILY: Family = Family {
    name: "agent",
    title: "Agents that do not start or join",
    rules: &[
        start_failed::RULE,
        region_mismatch::RULE,
        identity_taken::RULE,
        state_foreign::RULE,
        gossip_key_mismatch::RULE,
        tls_refused::RULE,
        token_refused::RULE,
    ],
    prefetch: |_| (),
};

/// Runs a check on each agent on this host for which a sign of life fails.
pub fn for_each_suspect<'s, F: Faults>(
    cluster: &Cluster<'s>,
    check: impl Fn(&Cluster<'s>, &Suspect<'s>) -> F,
) -> Vec<Fault> {
    let suspects = (!cluster.scope.is_about_jobs()).then(|| suspects(cluster).ok()).flatten();
    suspects.iter().flatten().flat_map(|suspect| check(cluster, suspect)).collect()
}
