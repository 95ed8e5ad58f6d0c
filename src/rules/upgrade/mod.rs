//! What an upgrade of Nomad would break. These rules report nothing outside `nclu what-if upgrade`.
//!
//! The facts are the rows of `model/upgrade/changes.toml`. Each rule has the rows of one outcome.

pub mod behaviour_changed;
pub mod breaks;
pub mod config_refused;
mod fault;
mod fix;
pub mod key_ignored;
pub mod path;
pub mod release_faulty;
pub mod submission_rejected;
#[cfg(test)]
mod tests;

use super::Family;
use super::prelude::*;
use crate::model::upgrade::{self, Outcome, Upgrade};

pub const FAMILY: Family = Family {
    name: "upgrade",
    title: "Upgrades, in `nclu what-if upgrade`",
    rules: &[
        path::RULE,
        release_faulty::RULE,
        config_refused::RULE,
        breaks::RULE,
        submission_rejected::RULE,
        key_ignored::RULE,
        behaviour_changed::RULE,
    ],
    prefetch: upgrade::prefetch,
};

fn with_outcome(cluster: &Cluster, outcome: Outcome) -> Seen<Vec<Fault>> {
    let Some(upgrade) = Upgrade::proposed(cluster)? else { return Ok(Vec::new()) };
    let changes = upgrade.changes()?.into_iter().filter(|change| change.result == Some(outcome));
    let uses =
        changes.flat_map(|change| upgrade.uses(change).into_iter().map(move |it| (change, it)));
    Ok(uses.map(|(change, used)| fault::of(&upgrade, change, outcome, &used)).collect())
}
