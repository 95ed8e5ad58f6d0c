//! One member's proxy on one node: whether it listens, and what can be read about it there.

use super::Member;
use crate::facts::{Cluster, Seen};
use crate::snapshot::consul::{Agent, Check};
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::nomad::{Alloc, Complaint, ConsulLink, Node};
use crate::snapshot::{Failure, FailureKind};

/// The limit of a read from a log.
const LOG_TAIL: u64 = 16384;
pub(super) const LISTENING_CHECK: &str = "Connect Sidecar Listening";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyState {
    /// It opens its port only once Consul has configured it, so all that comes before is well.
    Listening,
    /// Its task runs, and its port is closed.
    NotListening,
    /// Its task runs, and no check says more. Nomad gives a gateway none.
    Unchecked,
    /// Its job is not submitted.
    Planned,
}

pub struct Proxy<'a> {
    pub cluster: &'a Cluster<'a>,
    /// As the allocation runs it, which may be an older version.
    pub member: Member<'a>,
    pub node: &'a Node,
    pub alloc: Option<&'a Alloc>,
    pub proxy_state: ProxyState,
}

impl<'a> Proxy<'a> {
    pub fn is_not_listening(&self) -> bool {
        self.proxy_state == ProxyState::NotListening
    }

    /// Whether it has only just started, so that it may yet listen. A refusal is final.
    pub fn is_fresh(&self) -> bool {
        let state = self.alloc.and_then(|alloc| alloc.task_states.get(self.task_name()));
        state.is_some_and(|state| state.restarts < 2 && self.cluster.is_fresh(state.started_at))
            && self.complaint() != Some(Complaint::Denied)
    }

    /// Whether the check has not run since its Consul agent restarted, which also reads as critical.
    /// Only that agent can tell, by the check's output.
    pub fn awaits_check(&self) -> bool {
        let is_at_hand =
            |agent: &Agent| Some(agent.config.node_name.as_str()) == self.node.consul_name();
        let has_not_run = |check: &Check| {
            check.name == LISTENING_CHECK
                && check.output.is_empty()
                && self.alloc.is_some_and(|alloc| check.service_id.contains(&alloc.id))
        };
        self.complaint().is_none()
            && self.cluster.already_read(consul::agent()).is_some_and(is_at_hand)
            && self
                .cluster
                .get(consul::agent_checks())
                .is_ok_and(|checks| checks.values().any(has_not_run))
    }

    pub fn task_name(&self) -> &'a str {
        self.member.proxy_task().map_or("", |task| &task.name)
    }

    pub fn nomad_version(&self) -> &'a str {
        self.node.attribute("nomad.version").unwrap_or_default()
    }

    pub fn consul_version(&self) -> &'a str {
        self.node.attribute("consul.version").unwrap_or_default()
    }

    /// The `consul` block that the node's Nomad agent runs with.
    pub fn link(&self) -> Seen<&'a ConsulLink> {
        self.cluster.client_agent(self.node)?.config.consul().ok_or_else(|| {
            let failure = Failure::new(FailureKind::Other, "it has no default consul block");
            self.cluster.cannot_judge("the Nomad agent's settings", failure)
        })
    }

    /// The node's own Consul agent. It is dialled only for a proxy that is known to fail.
    pub fn consul_agent(&self) -> Option<&'a Agent> {
        let name = self.node.consul_name()?;
        let is_own = |agent: &&Agent| agent.config.node_name == name;
        self.cluster.get(consul::agent()).ok().filter(is_own).or_else(|| {
            let link = self.is_not_listening().then(|| self.link().ok())??;
            let (host, port) =
                (self.node.http_addr.rsplit_once(':')?.0, link.addr.rsplit_once(':')?.1);
            let url = format!("http{}://{host}:{port}", if link.ssl { "s" } else { "" });
            self.cluster.get(consul::agent().at(Some(&url))).ok().filter(is_own)
        })
    }

    /// What the end of its log says, if it is deaf and the log can be read.
    pub fn complaint(&self) -> Option<Complaint> {
        self.is_not_listening().then(|| self.read_log(self.task_name()).ok())??
    }

    /// The last complaint in the newest `alloc/logs/NAME.stderr.N`.
    pub fn read_log(&self, name: &str) -> Seen<Option<Complaint>> {
        let Some(alloc) = self.alloc else { return Ok(None) };
        let files =
            self.cluster.get(nomad::alloc_files(&alloc.id, "alloc/logs", &alloc.namespace))?;
        let prefix = format!("{name}.stderr.");
        let numbered = files
            .iter()
            .filter_map(|file| Some((file.name.strip_prefix(&prefix)?.parse::<u64>().ok()?, file)));
        let Some((_, file)) = numbered.max_by_key(|(number, _)| *number) else { return Ok(None) };
        let (path, offset) =
            (format!("alloc/logs/{}", file.name), file.size.saturating_sub(LOG_TAIL));
        Ok(self
            .cluster
            .get(nomad::sidecar_log(&alloc.id, &path, &offset.to_string(), &alloc.namespace))?
            .complaint)
    }

    /// Whether it seems to work although its settings say that it cannot. The environment of Nomad
    /// and Consul's default token can both stand in for a setting, and neither can be read.
    pub(super) fn works_anyway(&self) -> bool {
        match self.proxy_state {
            ProxyState::Listening => true,
            ProxyState::NotListening => false,
            ProxyState::Unchecked => matches!(self.read_log(self.task_name()), Ok(None)),
            ProxyState::Planned => self.has_working_twin().unwrap_or(false),
        }
    }

    /// Whether a sidecar that signs in as this one would listens on the node today.
    fn has_working_twin(&self) -> Seen<bool> {
        let has_identity = self.has_identity()?;
        for alloc in
            self.cluster.allocs_on(&self.node.id)?.into_iter().filter(|alloc| alloc.is_running())
        {
            let members = self.cluster.group_of(alloc)?.into_iter().flat_map(Member::all_of);
            for twin in members.filter(|twin| has_identity || twin.service.identity.is_none()) {
                let listens = |(own, proxy_state): &(&Alloc, _)| {
                    own.id == alloc.id && *proxy_state == ProxyState::Listening
                };
                if twin.running(self.cluster)?.iter().any(listens) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// Consul's gRPC port as Nomad last saw it, unless it was off.
pub(super) fn grpc_port(node: &Node) -> Option<i64> {
    node.attribute("consul.grpc")?.parse().ok().filter(|port| *port > 0)
}
