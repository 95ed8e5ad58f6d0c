//! The ports of other agents that an agent on this host connects to, and whether they answer.

use std::net::{IpAddr, SocketAddr};

use itertools::Itertools;

use super::{Suspect, evidence};
use crate::facts::Cluster;
use crate::model::config::Identity;
use crate::parse::error::ErrorKind::*;
use crate::parse::error::Part;
use crate::parse::error::agent_log::{Activity, AgentError};
use crate::snapshot::Product;
use crate::snapshot::endpoints::{consul, local, nomad};
use crate::snapshot::host::network::{Attempt, Block, Reach};
use crate::text::prose::socket;

/// Five servers are the most that the docs recommend.
pub const MAX_PEERS: usize = 5;

/// A member of the gossip pool, with the addresses that it advertises.
pub struct Peer<'s> {
    /// Without the region.
    pub name: &'s str,
    pub gossip: SocketAddr,
    /// Only for a server.
    pub rpc: Option<SocketAddr>,
    pub is_alive: bool,
}

/// A port of another agent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub host: String,
    pub port: u16,
    pub is_rpc: bool,
}

impl Target {
    pub fn at(address: SocketAddr, is_rpc: bool) -> Self {
        Self { host: address.ip().to_string(), port: address.port(), is_rpc }
    }

    pub fn purpose(&self) -> &'static str {
        if self.is_rpc { "RPC" } else { "gossip" }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&socket(&self.host, self.port.into()))
    }
}

impl<'s> Suspect<'s> {
    pub fn is_own(&self, ip: IpAddr) -> bool {
        ip.is_loopback() || self.host.addresses.iter().any(|own| own.ip == ip)
    }

    /// The members that have not left, including this agent. For Nomad, those of its region.
    pub fn members(&self, cluster: &Cluster<'s>) -> Vec<Peer<'s>> {
        let at = |ip: &str, port: Option<u16>| Some(SocketAddr::new(ip.parse().ok()?, port?));
        if self.product() == Product::Consul {
            let members = evidence(cluster, consul::members).ok().flatten().into_iter().flatten();
            let peer = |it: &'s crate::snapshot::consul::Member| {
                let rpc = at(&it.addr, it.tags.port.parse().ok());
                let (gossip, is_alive) = (at(&it.addr, it.port)?, it.is_alive());
                Some(Peer { name: &it.name, gossip, rpc, is_alive })
            };
            return members.filter(|it| it.status != 3).filter_map(peer).collect();
        }
        let Ok(Some(pool)) = evidence(cluster, nomad::members) else { return Vec::new() };
        let peer = |it: &'s crate::snapshot::nomad::Member| {
            Some(Peer {
                name: it.name.strip_suffix(&pool.server_region)?.strip_suffix('.')?,
                gossip: at(&it.addr, it.port)?,
                rpc: at(&it.tags.rpc_addr, it.tags.port.parse().ok()),
                is_alive: it.status == "alive",
            })
        };
        pool.members.iter().filter(|it| it.status != "left").filter_map(peer).collect()
    }

    /// This agent as the gossip pool knows it.
    pub fn own_member(&self, cluster: &Cluster<'s>) -> Option<Peer<'s>> {
        let members = self.config.gossips().then(|| self.members(cluster))?;
        members.into_iter().find(|it| it.name.eq_ignore_ascii_case(&self.name))
    }

    pub fn peers(&self, cluster: &Cluster<'s>) -> Vec<Peer<'s>> {
        let members = self.members(cluster).into_iter();
        members.filter(|it| !it.name.eq_ignore_ascii_case(&self.name)).collect()
    }

    /// The hosts in the agent's join settings, each with the port that an entry has by default. An
    /// entry's own port may belong to any program, so nclu does not connect to that port.
    pub fn configured_targets(&self) -> Vec<Target> {
        let (port, is_rpc) = (self.config.join_port(), !self.config.gossips());
        let entries = self.config.join_entries().unwrap_or_default().into_iter();
        let entries = entries.filter(|entry| entry.port == port).take(MAX_PEERS);
        entries.map(|entry| Target { host: entry.host.to_owned(), port, is_rpc }).collect()
    }

    /// The servers' addresses that the agent has learned from the cluster, and connects to.
    pub fn advertised_targets(&self, cluster: &Cluster<'s>) -> Vec<Target> {
        if let Identity::ConnectedNomad(own) = self.identity
            && !self.config.is_server()
        {
            // Before the first registration, these are the entries of the client's own files.
            let stats = own.stats.client.iter().filter(|stats| stats.heartbeat_ttl != "0s");
            let known = stats.flat_map(|stats| stats.known_servers.split(','));
            return known
                .flat_map(str::parse)
                .take(MAX_PEERS)
                .map(|it| Target::at(it, true))
                .collect();
        }
        let servers = self.peers(cluster).into_iter().filter_map(|it| Some((it.gossip, it.rpc?)));
        let targets = servers.take(MAX_PEERS).flat_map(|(gossip, rpc)| {
            let gossip = self.config.gossips().then(|| Target::at(gossip, false));
            gossip.into_iter().chain([Target::at(rpc, true)])
        });
        targets.unique().collect()
    }

    /// The same server's other port, which shows whether the server runs.
    pub fn other_port(&self, cluster: &Cluster<'s>, target: &Target) -> Target {
        let is_target = |address: &SocketAddr| address.ip().to_string() == target.host;
        let peer = self.peers(cluster).into_iter().find(|it| is_target(&it.gossip));
        let port = match target.is_rpc {
            true => peer.map_or(self.config.gossip_port(), |it| it.gossip.port()),
            false => peer.and_then(|it| it.rpc).map_or(self.config.rpc_port(), |it| it.port()),
        };
        Target { host: target.host.clone(), port, is_rpc: !target.is_rpc }
    }

    /// Tries a connection. A container may have another network, so there the agent's log decides.
    pub fn attempt(&self, cluster: &Cluster<'s>, target: &Target) -> Option<Attempt> {
        if !self.is_in_container() {
            return evidence(cluster, || local::connect(&target.to_string())).ok()?.copied();
        }
        let error = &self.error_about(&target.host, target.port)?.error;
        let results = [
            (NoSuchHost, Reach::NoSuchHost),
            (LookupFailed, Reach::NoSuchHost),
            (ConnectionRefused, Reach::Refused),
            (Timeout, Reach::TimedOut),
            (NoRoute, Reach::NoRoute),
        ];
        let (_, result) = results.into_iter().find(|(kind, _)| error.is(*kind))?;
        Some(Attempt { ip: target.host.parse().ok(), result, resolved_by: None })
    }

    pub fn reach(&self, cluster: &Cluster<'s>, target: &Target) -> Option<Reach> {
        self.attempt(cluster, target).map(|attempt| attempt.result)
    }

    /// The host's default gossip port, if it answers and this agent has another port.
    pub fn default_port_beside(&self, cluster: &Cluster<'s>, target: &Target) -> Option<Target> {
        let port = self.config.default_gossip_port();
        let is_own_port = !target.is_rpc && target.port == self.config.gossip_port();
        let usual = Target { host: target.host.clone(), port, is_rpc: false };
        let answers = || self.reach(cluster, &usual) == Some(Reach::Open);
        (is_own_port && target.port != port && answers()).then_some(usual)
    }

    /// The agent's latest error in a connection to this address.
    pub fn error_about(&self, host: &str, port: u16) -> Option<&'s AgentError> {
        let activities = [Activity::Joining, Activity::Rpc, Activity::Gossip, Activity::Other];
        activities.into_iter().flat_map(|activity| self.errors(activity)).find(|logged| {
            let mut addresses = logged.error.parts(Part::Address);
            // The only address in a failed lookup is the resolver's.
            let is_lookup = logged.error.is_any(&[NoSuchHost, LookupFailed]);
            addresses.any(|it| it == socket(host, port.into()))
                || (is_lookup && logged.error.parts(Part::Host).any(|it| it == host))
                || logged
                    .error
                    .socket()
                    .is_some_and(|it| it.0 == host && it.1.is_none_or(|own| own == port))
        })
    }

    /// The rules of this host's firewall that drop packets to a port, from or to another host. They
    /// are listed as not checked only for an agent that is not well.
    pub fn blocks(&self, cluster: &Cluster<'s>, peer: IpAddr, port: u16) -> &'s [Block] {
        let read = || local::firewall(&peer.to_string(), &port.to_string());
        let blocks = match () {
            _ if self.is_in_container() || self.is_own(peer) => None,
            _ if self.signs.is_empty() => cluster.without_gaps(|| cluster.get(read())),
            _ => evidence(cluster, read).ok().flatten(),
        };
        blocks.map_or(&[], Vec::as_slice)
    }

    pub fn is_in_container(&self) -> bool {
        self.agent.process.as_ref().is_some_and(|process| process.in_container)
    }
}
