//! The agents on this host whose limits and paths are checked even while they seem well.

use super::{Sign, Suspect, evidence, signs, suspects};
use crate::facts::Cluster;
use crate::model::config::{Identity, all_local_agents};
use crate::parse::error::ErrorKind;
use crate::parse::error::agent_log::AgentError;
use crate::snapshot::endpoints::local;
use crate::snapshot::host::usage::AgentUsage;
use crate::snapshot::{Failure, Time};

/// The suspects, this cluster's other running agents, and its stopped agents that have run here.
pub fn agents_here<'s>(cluster: &Cluster<'s>) -> Vec<Suspect<'s>> {
    let mut agents = suspects(cluster).unwrap_or_default();
    for local in cluster.optionally(|| all_local_agents(cluster)).unwrap_or_default() {
        if agents.iter().any(|it| std::ptr::eq(it.agent, local.agent)) {
            continue;
        }
        let mut agent = cluster.optionally(|| Suspect::new(cluster, local));
        agent.signs = cluster.optionally(|| signs::failed(cluster, &agent));
        let is_ours = match agent.agent.process {
            Some(_) => {
                agent.is_connected
                    || cluster.optionally(|| signs::is_refused_here(cluster, &agent))
                    || !matches!(agent.identity, Identity::NotInCluster | Identity::Unknown)
            }
            None => {
                agent.has(Sign::NotRunning)
                    && !agent.agent.ids.is_empty()
                    && cluster.optionally(|| agent.is_needed(cluster))
            }
        };
        agents.extend(is_ours.then_some(agent));
    }
    agents
}

/// The agents whose files are on this host, and of which no process runs.
pub fn stopped_agents<'s>(cluster: &Cluster<'s>) -> Vec<Suspect<'s>> {
    let locals = cluster.optionally(|| all_local_agents(cluster)).unwrap_or_default();
    let stopped = locals.into_iter().filter(|local| local.agent.process.is_none());
    let agents = stopped.map(|local| {
        let mut agent = cluster.optionally(|| Suspect::new(cluster, local));
        agent.signs = cluster.optionally(|| signs::failed(cluster, &agent));
        agent.with_log(cluster)
    });
    agents.filter(|agent| agent.has(Sign::NotRunning)).collect()
}

impl<'s> Suspect<'s> {
    pub fn usage(&self, cluster: &Cluster<'s>) -> Option<&'s AgentUsage> {
        evidence(cluster, || local::agent_usage(self.product().program(), &self.pid())).ok()?
    }

    /// Why nclu's request for the agent's own state failed.
    pub fn api_failure(&self, cluster: &Cluster) -> Option<Failure> {
        let unknown = self.is_connected.then(|| signs::self_failure(cluster, self.product()))??;
        Some(unknown.failure().clone())
    }

    /// Also reads the log of an agent that seems well. If that fails, nothing is listed.
    pub fn with_log(mut self, cluster: &Cluster<'s>) -> Self {
        let read = || cluster.get(local::agent_log(self.product().program(), &self.pid()));
        self.log = self.log.or_else(|| cluster.without_gaps(read));
        self
    }

    /// An error of one of these kinds that the agent has logged at least three times, and that is
    /// due again.
    pub fn ongoing(&self, cluster: &Cluster, kinds: &[ErrorKind]) -> Option<&'s AgentError> {
        self.log?.errors.iter().rev().filter(|it| it.error.is_any(kinds)).find(|logged| {
            let Some((time, interval)) = logged.time.zip(logged.interval()) else { return false };
            let age = self.host.age(Time(time), cluster.snapshot);
            age.as_secs() <= 2 * interval.as_secs() + 3
        })
    }
}
