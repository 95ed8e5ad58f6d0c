//! Nomad's agents: the one that nclu talks to, and those on the nodes.

use jiff::SignedDuration;

use super::{Cluster, Seen};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Agent, Job, Node};
use crate::snapshot::{Failure, FailureKind};

impl<'s> Cluster<'s> {
    /// The agent at the address that the operator gave.
    pub fn agent(&self) -> Seen<&'s Agent> {
        self.get(nomad::agent())
    }

    /// A node's own agent. This connects to the node, so call it only for a few suspect nodes.
    pub fn client_agent(&self, node: &Node) -> Seen<&'s Agent> {
        if let Some(agent) = self.agent().ok().filter(|agent| agent.node_id() == Some(&node.id)) {
            return Ok(agent);
        }
        let scheme = if node.tls_enabled { "https" } else { "http" };
        let agent = self.get(nomad::agent().at(Some(&format!("{scheme}://{}", node.http_addr))))?;
        if agent.node_id() == Some(&node.id) {
            return Ok(agent);
        }
        let reason =
            format!("from this host, {} does not lead to node {}", node.http_addr, node.name);
        let failure =
            Failure::new(FailureKind::Unreachable, reason).remedy("run nclu on the node itself");
        Err(self.mark_not_checked("the Nomad agent's settings", failure))
    }

    /// A server's version, which may differ from the version of the agent that nclu talks to.
    pub fn server_version(&self) -> Seen<&'s str> {
        if let Some(agent) = self.agent().ok().filter(|agent| agent.config.server.enabled) {
            return Ok(&agent.config.version.version);
        }
        let pool = self.get(nomad::members())?;
        let server = pool
            .members
            .iter()
            .find(|m| m.status == "alive" && m.tags.region == pool.server_region);
        let none = || Failure::new(FailureKind::Other, "no server is alive");
        Ok(&server.ok_or_else(|| self.mark_not_checked("Nomad's version", none()))?.tags.build)
    }

    /// Whether the scheduler may evict work of lower priority for a job of this type.
    pub fn preempts(&self, job: &Job) -> bool {
        self.get(nomad::scheduler()).is_ok_and(|scheduler| {
            let on = &scheduler.scheduler_config.preemption_config;
            match job.r#type.as_str() {
                "system" => on.system_scheduler_enabled,
                "sysbatch" => on.sys_batch_scheduler_enabled,
                "batch" => on.batch_scheduler_enabled,
                _ => on.service_scheduler_enabled,
            }
        })
    }

    /// Whether the agent that nclu talks to is only a client, and no server answers its heartbeats.
    pub fn is_cut_off(&self) -> bool {
        const GRACE: SignedDuration = SignedDuration::from_secs(20);
        let agent = self.already_read(nomad::agent()).filter(|agent| !agent.config.server.enabled);
        agent.and_then(|agent| agent.stats.client.as_ref()).is_some_and(|stats| {
            let durations = [&stats.heartbeat_ttl, &stats.last_heartbeat];
            let [Ok(ttl), Ok(silence)] = durations.map(|text| text.parse::<SignedDuration>())
            else {
                return false;
            };
            ttl.is_zero() || silence > ttl.saturating_add(GRACE)
        })
    }
}
