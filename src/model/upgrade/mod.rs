//! What an upgrade of Nomad would change: a table of changes, and where each one matters here.

mod agents;
pub mod releases;
mod table;
mod uses;

use std::collections::HashMap;

pub use agents::Agent;
pub use table::{CHANGES, Change, Level, Migration, Outcome, Role, change};
pub use uses::{Place, Use};

use crate::facts::{Cluster, Seen, WhatIf};
use crate::parse::agent::keys::Number;
use crate::snapshot::{Failure, FailureKind};
use releases::dotted;

pub struct Upgrade<'c, 's> {
    pub cluster: &'c Cluster<'s>,
    pub target: Number,
    /// The servers of this region, and then the clients that are not down.
    pub agents: Vec<Agent<'s>>,
    by_node_id: HashMap<&'s str, usize>,
}

impl<'c, 's> Upgrade<'c, 's> {
    /// `None` unless the question is about an upgrade.
    pub fn proposed(cluster: &'c Cluster<'s>) -> Seen<Option<Self>> {
        let Some(&WhatIf::Upgrade(target)) = cluster.what_if() else { return Ok(None) };
        Self::to(cluster, target).map(Some).inspect_err(|gap| cluster.require(gap))
    }

    pub fn to(cluster: &'c Cluster<'s>, target: Number) -> Seen<Self> {
        let agents = agents::all(cluster)?;
        let ids = agents.iter().enumerate().filter_map(|(at, it)| Some((it.node?.id.as_str(), at)));
        Ok(Self { cluster, target, by_node_id: ids.collect(), agents })
    }

    /// The oldest release of an agent, if that is older than the target.
    pub fn start(&self) -> Option<Number> {
        self.agents.iter().map(|agent| agent.release).min().filter(|oldest| *oldest < self.target)
    }

    /// The changes that the upgrade brings to any agent. There is no verdict if the target or an
    /// agent's release is outside the table.
    pub fn changes(&self) -> Seen<Vec<&'static Change>> {
        let Some(start) = self.start() else { return Ok(Vec::new()) };
        let (oldest, newest) = (releases::oldest(), releases::newest());
        let (outside, nearest) = match () {
            _ if !releases::is_known(self.target) => {
                (self.target, releases::last_patch(self.target))
            }
            _ if start < oldest => (start, None),
            _ => {
                let is_new = |change: &&Change| self.agents_before(change).next().is_some();
                return Ok(CHANGES.iter().filter(is_new).collect());
            }
        };
        let reason = format!(
            "nclu knows the releases from {} to {}, but not {}",
            dotted(oldest),
            dotted(newest),
            dotted(outside)
        );
        let remedy = match start < oldest {
            true => format!("read Nomad's upgrade notes up to {}", dotted(oldest)),
            false => format!(
                "use a newer nclu, or run `nclu what-if upgrade {}` and read Nomad's upgrade notes \
                 for the rest",
                dotted(nearest.unwrap_or(newest))
            ),
        };
        let what = format!("the upgrade to Nomad {}", dotted(self.target));
        let failure = Failure::new(FailureKind::Other, reason).remedy(remedy);
        let gap = self.cluster.mark_not_checked(what, failure);
        self.cluster.require(&gap);
        Err(gap)
    }

    /// The agents to which the upgrade brings this change.
    fn agents_before(&self, change: &Change) -> impl Iterator<Item = &Agent<'s>> {
        self.agents.iter().filter(move |agent| self.brings(change, agent))
    }

    fn brings(&self, change: &Change, agent: &Agent) -> bool {
        change.on.is_none_or(|role| agent.has(role))
            && change.is_between(agent.release, self.target)
    }

    fn agent_of_node(&self, id: &str) -> Option<&Agent<'s>> {
        self.by_node_id.get(id).map(|&at| &self.agents[at])
    }
}

/// Reads what an upgrade to any release would need, so that a snapshot contains it.
pub fn prefetch(cluster: &Cluster) {
    cluster.without_gaps(|| {
        let upgrade = Upgrade::to(cluster, releases::newest())?;
        upgrade.changes()?.into_iter().for_each(|change| drop(upgrade.uses(change)));
        Ok(())
    });
}
