//! Nomad's agents: the one that nclu talks to, and those on the nodes.

use jiff::SignedDuration;

use super::{Cluster, Seen};
use crate::parse::error::{Error, ErrorKind};
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::nomad::{Agent, Job, Node};
use crate::snapshot::{Failure, FailureKind, Outcome, Product};
use crate::text::prose::socket;

impl<'s> Cluster<'s> {
    /// The agent at the address that the operator gave.
    pub fn agent(&self) -> Seen<&'s Agent> {
        self.get(nomad::agent())
    }

    /// The Consul agent that nclu talks to, if a rule has read it. This makes no request.
    pub fn consul_agent_if_read(&self) -> Option<&'s crate::snapshot::consul::Agent> {
        self.already_read(consul::agent())
    }

    /// The same, if it is this node's Consul agent.
    pub fn consul_agent_of(&self, node: &Node) -> Option<&'s crate::snapshot::consul::Agent> {
        let agent = self.consul_agent_if_read()?;
        (node.consul_name() == Some(&agent.config.node_name)).then_some(agent)
    }

    /// Whether the Consul agent that nclu talks to denies nclu's token because it has no server
    /// that could check the token. The request for the leader needs no token.
    pub fn consul_cannot_check_tokens(&self) -> bool {
        let has_no_server = |it: &Failure| Error::parse(&it.reason).is(ErrorKind::NoServers);
        let leader = || self.without_gaps(|| Ok(self.get(consul::leader()).err())).flatten();
        self.failure_of(consul::agent()).is_some_and(|it| it.kind == FailureKind::Denied)
            && leader().is_some_and(|unknown| has_no_server(unknown.failure()))
    }

    /// A node's own agent. This connects to the node, so call it only for a few suspect nodes.
    pub fn client_agent(&self, node: &Node) -> Seen<&'s Agent> {
        if let Some(agent) = self.agent().ok().filter(|agent| agent.node_id() == Some(&node.id)) {
            return Ok(agent);
        }
        let agent = self.agent_at(&node.http_addr, node.tls_enabled)?;
        if agent.node_id() == Some(&node.id) {
            return Ok(agent);
        }
        let reason =
            format!("from this host, {} does not lead to node {}", node.http_addr, node.name);
        let failure =
            Failure::new(FailureKind::Unreachable, reason).remedy("run nclu on the node itself");
        Err(self.mark_not_checked("the Nomad agent's settings", failure))
    }

    /// Whichever agent answers at an address that the cluster names.
    pub fn agent_at(&self, address: &str, has_tls: bool) -> Seen<&'s Agent> {
        let settings = self.agent().ok().and_then(|agent| agent.settings.as_ref());
        let demands = settings.and_then(|it| it.values.get("tls.verify_https_client")?.as_bool());
        if has_tls && demands == Some(true) {
            self.require_client_cert(Product::Nomad)?;
        }
        let scheme = if has_tls { "https" } else { "http" };
        self.get(nomad::agent().at(Some(&format!("{scheme}://{address}"))))
    }

    /// For agents that demand a client certificate. They log an error for a call without one.
    pub(super) fn require_client_cert(&self, product: Product) -> Seen<()> {
        if !self.snapshot.connection.without_client_cert.contains(&product) {
            return Ok(());
        }
        let (reason, variables) =
            (format!("the {product} agents demand a client certificate"), product.variables());
        let failure = Failure::new(FailureKind::Unreachable, reason)
            .remedy(format!("set {} and {}", variables.client_cert, variables.client_key));
        Err(self.mark_not_checked(format!("the {product} agents on the nodes"), failure))
    }

    /// The errors with which the agent that nclu talks to has answered so far.
    pub fn failed_replies(&self, product: Product) -> impl Iterator<Item = &'s Failure> + use<'s> {
        let start = format!("{} /v1/", product.program());
        self.snapshot.reads.iter().filter_map(move |(key, outcome)| match outcome {
            Outcome::Unknown(failure) if key.starts_with(&start) => {
                (failure.kind == FailureKind::Failed).then_some(failure)
            }
            _ => None,
        })
    }

    /// The region that answers nclu's requests. An agent lists the members itself, whichever
    /// region was asked for. It forwards the request for the Raft peers, so those show the region.
    pub fn region(&self) -> Seen<&'s str> {
        let pool = self.get(nomad::members())?;
        let local = pool.server_region.as_str();
        if pool.members.iter().all(|member| member.tags.region == local) {
            return Ok(local);
        }
        let peers = self.get(nomad::peers())?;
        let voters = pool.members.iter().filter(|member| {
            member.tags.port.parse().is_ok_and(|port| peers.contains(&socket(&member.addr, port)))
        });
        let regions = voters.map(|member| member.tags.region.as_str());
        Ok(regions.min_by_key(|region| *region != local).unwrap_or(local))
    }

    /// A server's version, which may differ from the version of the agent that nclu talks to.
    pub fn server_version(&self) -> Seen<&'s str> {
        let is_remote = self
            .already_read(nomad::members())
            .is_some_and(|pool| self.region().is_ok_and(|region| region != pool.server_region));
        if let Some(agent) = self.agent().ok().filter(|it| it.config.server.enabled && !is_remote) {
            return Ok(&agent.config.version.version);
        }
        let (pool, region) = (self.get(nomad::members())?, self.region()?);
        let server = pool.members.iter().find(|m| m.status == "alive" && m.tags.region == region);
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
