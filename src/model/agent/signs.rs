//! The signs of life of an agent on this host, from what the APIs say.

use std::net::IpAddr;

use super::{Suspect, evidence, is_outsider};
use crate::facts::{Cluster, Seen, Unknown};
use crate::model::config::{Identity, Local};
use crate::model::quorum::{Member, Quorum};
use crate::snapshot::consul::Node;
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::host::PathsFrom;
use crate::snapshot::{FailureKind, Product};

/// How a sign of life fails. That is a reason to read the agent's log, and not yet a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    NotRunning,
    /// The agent runs, and its API refuses, resets or fails requests.
    NoAnswer,
    /// The cluster does not list the agent as alive, or the client has no server.
    NotJoined,
    /// A server that names other servers knows no live member but itself.
    Alone,
    NoLeader,
    /// The agent answers by itself, and fails the requests that it passes to a server.
    CallsFail,
    /// Consul's catalog does not have the agent's ID, or the updates that the agent sends itself.
    NotInCatalog,
    /// The Nomad client is set up for Consul or Vault, and has not detected the product.
    NotDetected(Product),
}

pub(super) fn failed(cluster: &Cluster, agent: &Suspect) -> Vec<Sign> {
    let product = agent.product();
    let is_silent = agent.is_connected && self_failure(cluster, product).is_some_and(is_outage);
    let is_missing = || is_missing(cluster, agent).unwrap_or(false);
    if agent.agent.paths_from == PathsFrom::Unrelated {
        return Vec::new();
    }
    if agent.agent.process.is_none() {
        // The port in the files may be missing, or the mistake that keeps the agent from starting.
        let is_asked_here = is_refused_here(cluster, agent);
        let is_stopped = is_silent || is_asked_here || (!agent.is_connected && is_missing());
        return Vec::from_iter(is_stopped.then_some(Sign::NotRunning));
    }
    if is_silent {
        return vec![Sign::NoAnswer];
    }
    let mut signs = Vec::from_iter(is_missing().then_some(Sign::NotJoined));
    if !agent.is_connected && matches!(agent.identity, Identity::NotInCluster | Identity::Unknown) {
        return signs;
    }
    if signs.is_empty() {
        let leader = || if product == Product::Nomad { nomad::leader() } else { consul::leader() };
        signs.extend(match evidence(cluster, leader) {
            Ok(leader) => leader.is_some_and(String::is_empty).then_some(Sign::NoLeader),
            Err(unknown) => (agent.is_connected && is_outage(unknown)).then_some(Sign::CallsFail),
        });
    }
    signs.extend(is_alone(cluster, agent).unwrap_or(false).then_some(Sign::Alone));
    match product {
        Product::Nomad => signs.extend(undetected(cluster, agent).into_iter().flatten()),
        _ if signs.is_empty() && is_unsynced(cluster, agent) => signs.push(Sign::NotInCatalog),
        _ => {}
    }
    signs
}

/// An agent that does not say who it is can still be told by the address that nclu uses.
pub(super) fn is_connected(cluster: &Cluster, local: &Local) -> bool {
    if self_failure(cluster, local.agent.product).is_none() {
        return matches!(
            local.identity,
            Identity::ConnectedNomad(_) | Identity::ConnectedConsul(_)
        );
    }
    port_asked_here(cluster, local).is_some_and(|port| local.config.api_ports().contains(&port))
}

/// Whether nclu's address for the agent's product leads to this host, where nothing listens on it.
pub(super) fn is_refused_here(cluster: &Cluster, local: &Local) -> bool {
    port_asked_here(cluster, local).is_some()
        && self_failure(cluster, local.agent.product).is_some_and(|it| it.failure().refused)
}

/// The port in nclu's address for the agent's product, if that address leads to this host.
pub(super) fn port_asked_here(cluster: &Cluster, local: &Local) -> Option<i64> {
    let connection = &cluster.snapshot.connection;
    let is_nomad = local.agent.product == Product::Nomad;
    let url = if is_nomad { &connection.nomad } else { &connection.consul };
    let (host, port) = url.split('/').nth(2)?.rsplit_once(':')?;
    let is_here = host == "localhost" || is_own(local, host.trim_matches(['[', ']']));
    port.parse().ok().filter(|_| is_here)
}

/// Whether the agent's files name a member of the cluster that nclu talks to. An agent that does
/// not may belong to another cluster.
fn names_a_member(cluster: &Cluster, local: &Local) -> Seen<bool> {
    let hosts = local.config.join_hosts();
    let is_named = |member: &Member| {
        hosts.iter().any(|host| *host == member.ip || host.split('.').next() == Some(member.name))
    };
    Ok(!hosts.is_empty() && members(cluster, local)?.iter().any(is_named))
}

pub(super) fn self_failure(cluster: &Cluster, product: Product) -> Option<Unknown> {
    match product {
        Product::Nomad => cluster.agent().err(),
        _ => cluster.get(consul::agent()).err(),
    }
}

/// A denial, or TLS settings of nclu that do not fit, say nothing about the agent.
fn is_outage(unknown: Unknown) -> bool {
    unknown.failure().no_answer || unknown.failure().kind == FailureKind::Failed
}

fn is_own(local: &Local, host: &str) -> bool {
    let is_own = |ip: IpAddr| ip.is_loopback() || local.host.addresses.iter().any(|it| it.ip == ip);
    host.parse().is_ok_and(is_own) || host.split('.').next() == local.host.name.split('.').next()
}

pub(super) fn quorum<'a>(cluster: &'a Cluster, local: &Local) -> Quorum<'a> {
    Quorum { cluster, product: local.agent.product, has_leader: true }
}

fn members<'a>(cluster: &'a Cluster, local: &Local) -> Seen<Vec<Member<'a>>> {
    quorum(cluster, local).members()
}

fn is_missing(cluster: &Cluster, agent: &Suspect) -> Seen<bool> {
    Ok(match agent.identity {
        Identity::ConnectedNomad(own) => {
            let client = own.stats.client.as_ref();
            cluster.is_cut_off() || client.is_some_and(|client| client.heartbeat_ttl == "0s")
        }
        Identity::ConnectedConsul(own) => {
            own.stats.consul.known_servers.as_deref() == Some("0")
                || (!own.config.server && is_outsider(cluster, &agent.name))
        }
        Identity::Node(node) => node.is_down(),
        Identity::Member => {
            let is_gone = |it: &Member| it.name == agent.name && it.status != "alive";
            members(cluster, agent)?.iter().any(is_gone)
        }
        // In a container, the agent has other addresses and another name than this host.
        Identity::NotInCluster => {
            agent.agent.process.as_ref().is_none_or(|process| !process.in_container)
                && names_a_member(cluster, agent)?
        }
        Identity::Unknown => {
            agent.is_connected
                && agent.product() == Product::Consul
                && cluster.consul_cannot_check_tokens()
        }
    })
}

fn is_alone(cluster: &Cluster, agent: &Suspect) -> Seen<bool> {
    let names_others = agent.config.join_hosts().iter().any(|host| !is_own(agent, host));
    if !agent.is_connected || !agent.config.is_server() || !names_others {
        return Ok(false);
    }
    Ok(members(cluster, agent)?.iter().filter(|member| member.status == "alive").count() == 1)
}

/// The leader registers a member by itself, but only the agent sends its network coordinate.
fn is_unsynced(cluster: &Cluster, agent: &Suspect) -> bool {
    let has_other_id = || {
        let Identity::ConnectedConsul(own) = agent.identity else { return false };
        let listed = evidence(cluster, || consul::node(&agent.name, ""));
        let is_same = |node: &Node| {
            node.id == own.config.node_id && node.address == own.debug_config.advertise_addr
        };
        listed.is_ok_and(|listed| listed.is_none_or(|listed| !is_same(&listed.node)))
    };
    let has_no_coordinate = || {
        let listed = evidence(cluster, consul::coordinates).ok().flatten();
        listed.is_some_and(|listed| listed.iter().all(|it| it.node != agent.name))
    };
    let may_be_blocked =
        agent.config.is_on("acl.enabled") && !agent.config.is_on("disable_coordinates");
    has_other_id() || (may_be_blocked && has_no_coordinate())
}

fn undetected(cluster: &Cluster, agent: &Suspect) -> Option<Vec<Sign>> {
    let config = &agent.config;
    // A client that names no server asks Consul for the servers.
    if agent.is_connected && cluster.is_cut_off() && config.join_hosts().is_empty() {
        return Some(vec![Sign::NotDetected(Product::Consul)]);
    }
    let uses_consul = ["address", "ssl", "token"].map(|key| config.get(&format!("consul.{key}")));
    let wanted = [
        (Product::Consul, uses_consul.iter().any(Option::is_some) || cluster.uses_consul()),
        (Product::Vault, config.is_on("vault.enabled")),
    ];
    let id = agent.node_id().filter(|_| wanted.iter().any(|(_, is_wanted)| *is_wanted))?;
    let node = evidence(cluster, || nomad::node(id)).ok()??;
    let is_missing = |it: Product| node.attribute(&format!("{}.version", it.program())).is_none();
    let missing = wanted.into_iter().filter(|(it, is_wanted)| *is_wanted && is_missing(*it));
    Some(missing.map(|(product, _)| Sign::NotDetected(product)).collect())
}
