//! The agents to upgrade, and the settings with which each one would start.

use std::collections::HashMap;
use std::net::IpAddr;
use std::rc::Rc;

use super::Role;
use crate::facts::{Cluster, Seen};
use crate::model::config::{self, Config, Identity, Local, all_local_agents};
use crate::parse::agent::keys::Number;
use crate::parse::version::Version;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::host::PathsFrom;
use crate::snapshot::nomad::{self as api, Member, Node, NodeStub};
use crate::snapshot::{Failure, FailureKind, Product};
use crate::text::prose::socket;

/// Without `--strict`, nclu connects to at most this many agents.
const MAX_AGENTS_ASKED: usize = 100;

/// A server, a client, or both.
pub struct Agent<'s> {
    pub name: &'s str,
    pub release: Number,
    pub server: Option<&'s Member>,
    pub node: Option<&'s NodeStub>,
    is_asked: bool,
}

pub(super) fn all<'s>(cluster: &Cluster<'s>) -> Seen<Vec<Agent<'s>>> {
    let (pool, nodes) = (cluster.get(nomad::members()), cluster.nodes());
    let (members, region) = (&pool?.members, cluster.region()?);
    let (mut agents, mut servers) = (Vec::new(), HashMap::new());
    let release = |name: &str, version| {
        let unknown = || Failure::new(FailureKind::Other, "the agent reports no version");
        let release = Version::parse(version).map(|version| version.first_three());
        release.ok_or_else(|| cluster.mark_not_checked(format!("the upgrade of {name}"), unknown()))
    };
    for member in members.iter().filter(|it| it.tags.region == region && it.status != "left") {
        let name = member.name.strip_suffix(&format!(".{region}")).unwrap_or(&member.name);
        let Ok(release) = release(name, &member.tags.build) else { continue };
        servers.insert((name, release), agents.len());
        agents.push(Agent { name, release, server: Some(member), node: None, is_asked: true });
    }
    for node in nodes?.iter().filter(|node| node.status != "down") {
        let Ok(release) = release(&node.name, &node.version) else { continue };
        let is_asked = agents.len() < MAX_AGENTS_ASKED || cluster.scope.asks_every_node;
        match servers.remove(&(node.name.as_str(), release)) {
            Some(at) => agents[at].node = Some(node),
            None => agents.push(Agent {
                name: &node.name,
                release,
                server: None,
                node: Some(node),
                is_asked,
            }),
        }
    }
    Ok(agents)
}

impl<'s> Agent<'s> {
    pub fn has(&self, role: Role) -> bool {
        match role {
            Role::Server => self.server.is_some(),
            Role::Client => self.node.is_some(),
        }
    }

    pub fn noun(&self) -> &'static str {
        if self.server.is_some() { "server" } else { "node" }
    }

    pub fn is_leader(&self, cluster: &Cluster) -> bool {
        let address = |it: &Member| Some(socket(&it.tags.rpc_addr, it.tags.port.parse().ok()?));
        let own = self.server.and_then(address);
        own.is_some_and(|own| cluster.get(nomad::leader()).is_ok_and(|leader| *leader == own))
    }

    /// The node's attributes and drivers. `None` for a server that is not a client.
    pub(super) fn details(&self, cluster: &Cluster<'s>) -> Seen<Option<&'s Node>> {
        self.node.map(|node| cluster.node(&node.id)).transpose()
    }

    /// In a large cluster, a check of every agent ends here for most of them.
    pub(super) fn require_asked(&self, cluster: &Cluster<'s>) -> Seen<()> {
        if self.is_asked || self.local(cluster).is_some() {
            return Ok(());
        }
        let reason = format!("nclu asks at most {MAX_AGENTS_ASKED} agents");
        let failure = Failure::new(FailureKind::Skipped, reason).remedy("add --strict to ask all");
        Err(cluster.mark_not_checked(self.its_config(), failure))
    }

    /// The files of an agent on this host, because the new release reads them. Of any other agent,
    /// the settings that it runs with.
    pub(super) fn config(&self, cluster: &Cluster<'s>) -> Seen<Rc<Config>> {
        let id = self.node.map_or(self.name, |node| &node.id);
        cluster.cached(&format!("the config to upgrade of {id}"), || {
            if let Some(local) = self.local(cluster).filter(Local::is_complete) {
                return Ok(config::load(local.agent));
            }
            let reported = self.api(cluster)?.settings.as_ref().ok_or_else(|| {
                let reason = "the snapshot does not have the agent's settings";
                self.unread(cluster, Failure::new(FailureKind::Other, reason))
            });
            Ok(Config::of_reported(reported?))
        })
    }

    /// The agent, if it is on this host and nclu knows which files it loads.
    pub(super) fn local(&self, cluster: &Cluster<'s>) -> Option<Local<'s>> {
        let is_this = |local: &Local<'s>| match local.identity {
            Identity::ConnectedNomad(agent) => self.is(agent),
            Identity::Node(node) => self.node.is_some_and(|own| own.id == node.id),
            Identity::Member => local
                .nomad_server(cluster)
                .ok()
                .flatten()
                .is_some_and(|member| self.server.is_some_and(|own| own.name == member.name)),
            _ => false,
        };
        let locals = cluster.without_gaps(|| all_local_agents(cluster))?.into_iter();
        let mut locals = locals.filter(|local| {
            local.agent.product == Product::Nomad
                && matches!(local.agent.paths_from, PathsFrom::Process | PathsFrom::Operator)
        });
        locals.find(is_this)
    }

    /// The agent's own `/v1/agent/self`.
    pub(super) fn api(&self, cluster: &Cluster<'s>) -> Seen<&'s api::Agent> {
        let connected = cluster.without_gaps(|| cluster.agent());
        if let Some(agent) = connected.filter(|agent| self.is(agent)) {
            return Ok(agent);
        }
        self.require_asked(cluster)?;
        let node = self.details(cluster)?;
        let ask = || match node {
            Some(node) => cluster.client_agent(node),
            None => self.ask_server(cluster),
        };
        let answer = cluster.without_gaps(|| Ok(ask())).unwrap_or_else(ask);
        answer.map_err(|gap| self.unread(cluster, gap.failure().clone()))
    }

    /// Gossip does not have a server's HTTP port, so nclu tries that of the agent it talks to.
    fn ask_server(&self, cluster: &Cluster<'s>) -> Seen<&'s api::Agent> {
        let connected = cluster.agent()?;
        let port = connected.config.advertise_addrs.http.rsplit(':').next();
        let port = port.and_then(|port| port.parse().ok());
        // The server's loopback address is not nclu's, if nclu runs on another machine.
        let ip = self.server.and_then(|member| member.addr.parse::<IpAddr>().ok());
        if let Some((ip, port)) = ip.filter(|ip| !ip.is_loopback()).zip(port) {
            let address = socket(&ip.to_string(), port);
            let agent = cluster.agent_at(&address, connected.config.tls.http)?;
            if self.is(agent) {
                return Ok(agent);
            }
        }
        let reason = "nclu does not know the server's HTTP address";
        Err(self.unread(cluster, Failure::new(FailureKind::Unreachable, reason)))
    }

    fn is(&self, agent: &api::Agent) -> bool {
        self.node.is_some_and(|node| agent.node_id() == Some(&node.id))
            || self.server.is_some_and(|member| member.name == agent.member.name)
    }

    fn unread(&self, cluster: &Cluster, failure: Failure) -> crate::facts::Unknown {
        let failure = match failure.kind {
            FailureKind::Other | FailureKind::NotRecorded => failure,
            _ => failure.remedy("run this command as root on that host"),
        };
        cluster.mark_not_checked(self.its_config(), failure)
    }

    fn its_config(&self) -> String {
        format!("the config of {} {}", self.noun(), self.name)
    }
}
