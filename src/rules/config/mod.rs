//! Compares the configuration files on this host with what the agents read, accept and run with.

pub mod before_restart;
pub mod block_overridden;
pub mod file_not_loaded;
pub mod incomplete;
pub mod invalid;
pub mod key_ignored;
pub mod not_applied;
mod steps;
#[cfg(test)]
mod testing;
mod wording;

use super::prelude::*;
use super::{Family, for_each::Faults};
use crate::model::config::{Local, local_agents};

pub const FAMILY: Family = Family {
    name: "config",
    title: "Agent configuration",
    rules: &[
        invalid::RULE,
        incomplete::RULE,
        file_not_loaded::RULE,
        key_ignored::RULE,
        block_overridden::RULE,
        not_applied::RULE,
    ],
    prefetch: |_| (),
};

fn each_agent<'s, F: Faults>(
    cluster: &Cluster<'s>,
    check: impl Fn(&Local<'s>) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    if !cluster.scope.has_agents() {
        return Ok(Vec::new());
    }
    // Only `nclu config` names the agents. It may run without a cluster, so it is its own check.
    let arguments = cluster.scope.recheck_arguments.iter().map(String::as_str);
    let recheck = Step::check(["nclu", "config"].into_iter().chain(arguments));
    let recheck = (!cluster.scope.local_agents.is_empty()).then_some(recheck);
    let faults = for_each::of(&local_agents(cluster)?, check)?;
    Ok(faults.into_iter().map(|fault| fault.steps(recheck.clone())).collect())
}
