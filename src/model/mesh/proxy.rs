//! One member's proxy on one node: whether the proxy listens, and what the node shows about it.

use super::Member;
use crate::facts::{Cluster, Seen};
use crate::snapshot::consul::{Agent, Check};
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::nomad::{Alloc, Complaint, ConsulLink, Node};
use crate::snapshot::{Failure, FailureKind};

/// How many bytes are read from the end of a log.
const LOG_TAIL: u64 = 16384;
pub(super) const LISTENING_CHECK: &str = "Connect Sidecar Listening";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyState {
    /// Envoy opens its port only after Consul has configured it, so all earlier steps work.
    Listening,
    /// The proxy's task runs, but its port is closed.
    NotListening,
    /// The proxy's task runs, and no check shows more. Nomad gives a gateway no check.
    Unchecked,
    /// The proxy's job is not submitted.
    Planned,
}

pub struct Proxy<'a> {
    pub cluster: &'a Cluster<'a>,
    /// The member as the allocation runs it, which may be from an older job version.
    pub member: Member<'a>,
    pub node: &'a Node,
    pub alloc: Option<&'a Alloc>,
    pub proxy_state: ProxyState,
}

impl<'a> Proxy<'a> {
    pub fn is_not_listening(&self) -> bool {
        self.proxy_state == ProxyState::NotListening
    }

    /// Whether the proxy has only just started, and may still open its port. A proxy that Consul
    /// has refused does not count.
    pub fn is_fresh(&self) -> bool {
        let state = self.alloc.and_then(|alloc| alloc.task_states.get(self.task_name()));
        state.is_some_and(|state| state.restarts < 2 && self.cluster.is_fresh(state.started_at))
            && self.complaint() != Some(Complaint::Denied)
    }

    /// Whether the check has not run since its Consul agent restarted. Such a check is also
    /// critical. Only that agent can tell the difference, from the check's output.
    pub fn awaits_check(&self) -> bool {
        let has_not_run = |check: &Check| {
            check.name == LISTENING_CHECK
                && check.output.is_empty()
                && self.alloc.is_some_and(|alloc| check.service_id.contains(&alloc.id))
        };
        self.complaint().is_none()
            && self.cluster.consul_agent_of(self.node).is_some()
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
            let failure = Failure::new(FailureKind::Other, "the agent has no default consul block");
            self.cluster.mark_not_checked("the Nomad agent's settings", failure)
        })
    }

    /// The node's own Consul agent. nclu connects to it only for a proxy that is known to fail.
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

    /// The error at the end of the proxy's log, if the proxy does not listen and the log is
    /// readable.
    pub fn complaint(&self) -> Option<Complaint> {
        self.is_not_listening().then(|| self.read_log(self.task_name()).ok())??
    }

    /// The last complaint in the newest `alloc/logs/NAME.stderr.N`. A log that is out of reach
    /// leaves the exit code alone.
    pub fn read_log(&self, name: &str) -> Seen<Option<Complaint>> {
        self.cluster.optionally(|| self.last_complaint(name))
    }

    fn last_complaint(&self, name: &str) -> Seen<Option<Complaint>> {
        let Some(alloc) = self.alloc else { return Ok(None) };
        let files =
            self.cluster.get(nomad::log_files(&alloc.id, "alloc/logs", &alloc.namespace))?;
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

    /// Whether the proxy seems to work although its settings say that it cannot. Nomad's
    /// environment and Consul's default token can both replace a setting, and nclu can read
    /// neither.
    pub(super) fn works_anyway(&self) -> bool {
        match self.proxy_state {
            ProxyState::Listening => true,
            ProxyState::NotListening => false,
            ProxyState::Unchecked => matches!(self.read_log(self.task_name()), Ok(None)),
            ProxyState::Planned => self.has_similar_working_sidecar().unwrap_or(false),
        }
    }

    /// Whether a sidecar that gets its token in the same way already listens on the node.
    fn has_similar_working_sidecar(&self) -> Seen<bool> {
        let has_identity = self.has_identity()?;
        for alloc in
            self.cluster.allocs_on(&self.node.id)?.into_iter().filter(|alloc| alloc.is_running())
        {
            let members = self.cluster.group_of(alloc)?.into_iter().flat_map(Member::all_of);
            for other in members.filter(|other| has_identity || other.service.identity.is_none()) {
                let listens = |(own, proxy_state): &(&Alloc, _)| {
                    own.id == alloc.id && *proxy_state == ProxyState::Listening
                };
                if other.running(self.cluster)?.iter().any(listens) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// Consul's gRPC port as Nomad last detected it. `None` if the port was off.
pub(super) fn grpc_port(node: &Node) -> Option<i64> {
    node.attribute("consul.grpc")?.parse().ok().filter(|port| *port > 0)
}
