//! The Consul names that running tasks use, and the DNS servers to query for them.

use std::net::{IpAddr, SocketAddr};

use itertools::Itertools;

use super::DnsName;
use super::pairing::host_name;
use crate::facts::{Cluster, Group, Seen};
use crate::snapshot::dns::Resolution;
use crate::snapshot::endpoints::{consul, local};
use crate::snapshot::nomad::{Alloc, Task};
use crate::snapshot::{Failure, FailureKind};
use crate::text::secret::may_hold;

/// DNS fails in the same way for every name, so a few lookups are enough.
const MAX_LOOKUPS: usize = 8;

/// A name that a task uses, and that should resolve, because its service has a passing instance.
pub struct Lookup<'a> {
    pub group: Group<'a>,
    pub task: &'a Task,
    pub name: &'a str,
    pub service: &'a str,
    /// The datacenter in which the service passes. Empty for that of the agent that nclu talks to.
    pub dc: &'a str,
    /// False for a `.consul` name, if Consul has another domain.
    pub is_served: bool,
    /// A running allocation, on this host if possible.
    pub alloc: &'a Alloc,
    pub runs_here: bool,
}

/// A Consul agent's DNS port.
pub struct DnsServer<'a> {
    pub agent: &'a str,
    pub address: SocketAddr,
}

/// What Consul's DNS port says about a name.
pub struct ConsulAnswer<'a> {
    pub resolution: &'a Resolution,
    pub server: DnsServer<'a>,
    /// Whether the server is the agent on the task's node.
    pub is_own: bool,
}

impl<'a> Lookup<'a> {
    /// A few lookups from the jobs in scope. Tasks that run on this host come first.
    pub fn sample(cluster: &'a Cluster<'a>) -> Vec<Self> {
        let tasks = cluster
            .groups()
            .flat_map(|group| group.spec.tasks.iter().map(move |task| (group, task)));
        let users =
            tasks.filter(|(_, task)| DnsName::all_of(cluster, task).any(|it| !it.is_virtual));
        let lookups = users.filter_map(|(group, task)| Self::of(cluster, group, task).ok()?);
        lookups.sorted_by_key(|lookup| !lookup.runs_here).take(MAX_LOOKUPS).collect()
    }

    fn of(cluster: &'a Cluster<'a>, group: Group<'a>, task: &'a Task) -> Seen<Option<Self>> {
        let is_here = |alloc: &Alloc| is_this_host(cluster, &alloc.node_name);
        let running = cluster.allocs_of(group)?.into_iter().filter(|alloc| alloc.is_running());
        let Some(alloc) = running.min_by_key(|alloc| !is_here(alloc)) else { return Ok(None) };
        let local_consul = cluster.consul()?.of_node(&alloc.node_id)?;
        for name in DnsName::all_of(cluster, task).filter(|name| !name.is_virtual) {
            let DnsName { text, tag, service, is_served, .. } = name;
            let consul = match name.datacenter {
                None => local_consul,
                Some(dc) if local_consul.datacenters()?.iter().any(|known| known == dc) => {
                    local_consul.in_datacenter(dc)?
                }
                Some(_) => continue,
            };
            let mut passing =
                consul.instances(service)?.iter().filter(|instance| instance.is_passing());
            if passing.any(|instance| tag.is_none_or(|tag| may_hold(&instance.service.tags, tag))) {
                return Ok(Some(Self {
                    group,
                    task,
                    name: text,
                    service,
                    dc: consul.dc,
                    is_served,
                    alloc,
                    runs_here: is_here(alloc),
                }));
            }
        }
        Ok(None)
    }

    /// The Consul agent on the task's node.
    pub fn own_server(&self, cluster: &'a Cluster<'a>) -> Seen<DnsServer<'a>> {
        let (local_consul, node) = (cluster.consul()?, cluster.node(&self.alloc.node_id)?);
        let (agent, name) = (local_consul.agent()?, node.consul_name().unwrap_or(&node.name));
        if agent.config.node_name == name {
            return DnsServer::connected(cluster);
        }
        let listed = cluster.find(consul::node(name, local_consul.used_by(node)?.dc))?;
        let ip = listed.and_then(|listed| listed.node.address.parse::<IpAddr>().ok());
        let address =
            ip.filter(|ip| !ip.is_loopback()).zip(agent.debug_config.dns_port.try_into().ok());
        DnsServer::new(cluster, name, address.map(SocketAddr::from))
    }

    /// The answer of the node's own agent, or else of the agent that nclu talks to. `None` if
    /// Consul resolves the name, or if this host does so through another agent.
    pub fn failure_in_consul(&self, cluster: &'a Cluster<'a>) -> Seen<Option<ConsulAnswer<'a>>> {
        if !self.is_served {
            return Ok(None);
        }
        let ask = |server, is_own| {
            Ok(ConsulAnswer { resolution: self.ask(cluster, &server)?, server, is_own })
        };
        let answer = (self.own_server(cluster).and_then(|server| ask(server, true)))
            .or_else(|_| DnsServer::connected(cluster).and_then(|server| ask(server, false)))?;
        let has_failed =
            answer.resolution.no_such_name || answer.resolution.resolver_failed == Some(true);
        Ok((has_failed && !self.resolves_on_this_host(cluster)).then_some(answer))
    }

    pub fn resolves_on_this_host(&self, cluster: &Cluster<'a>) -> bool {
        self.runs_here && self.ask_this_host(cluster).is_ok_and(|answer| answer.answers > 0)
    }

    pub fn ask(&self, cluster: &Cluster<'a>, server: &DnsServer) -> Seen<&'a Resolution> {
        cluster.get(local::resolve(self.name, &server.address.to_string()))
    }

    pub fn ask_this_host(&self, cluster: &Cluster<'a>) -> Seen<&'a Resolution> {
        cluster.get(local::resolve(self.name, ""))
    }
}

impl<'a> DnsServer<'a> {
    /// The agent that nclu talks to. Behind a tunnel, its loopback address is not this host's.
    pub fn connected(cluster: &'a Cluster<'a>) -> Seen<Self> {
        let agent = cluster.consul()?.agent()?;
        let (name, config) = (&agent.config.node_name, &agent.debug_config);
        let bound = config
            .dns_addrs
            .iter()
            .filter_map(|url| url.strip_prefix("udp://")?.parse::<SocketAddr>().ok());
        let mut addresses = bound.filter_map(|bound| match bound.ip().is_unspecified() {
            true => Some(SocketAddr::new(config.advertise_addr.parse().ok()?, bound.port())),
            false => Some(bound),
        });
        Self::new(
            cluster,
            name,
            addresses.find(|address| !address.ip().is_loopback() || is_this_host(cluster, name)),
        )
    }

    fn new(cluster: &Cluster, agent: &'a str, address: Option<SocketAddr>) -> Seen<Self> {
        address.map(|address| Self { agent, address }).ok_or_else(|| {
            let reason = format!(
                "the DNS port of the Consul agent on {agent} is disabled, or only reachable from \
                 that node"
            );
            cluster.mark_not_checked(
                "DNS",
                Failure::new(FailureKind::Unreachable, reason).remedy("run nclu on that node"),
            )
        })
    }
}

/// Whether a Nomad or Consul agent with this name runs on the same host as nclu.
fn is_this_host(cluster: &Cluster, agent: &str) -> bool {
    cluster.get(local::host()).is_ok_and(|host| {
        let runs_agents = host.agents.iter().any(|agent| agent.process.is_some());
        let is_own =
            |id: &str| host.agents.iter().any(|agent| agent.ids.iter().any(|own| own == id));
        let own_names = cluster.cached("the agents on this host", || {
            let nomad =
                cluster.nodes().unwrap_or_default().iter().map(|node| (&node.id, &node.name));
            let consul = cluster
                .consul_agent_if_read()
                .map(|agent| (&agent.config.node_id, &agent.config.node_name));
            Ok(nomad
                .chain(consul)
                .filter(|(id, _)| is_own(id))
                .map(|(_, name)| name.clone())
                .collect_vec())
        });
        runs_agents
            && (host_name(&host.name) == host_name(agent)
                || own_names.is_ok_and(|names| names.iter().any(|name| name == agent)))
    })
}
