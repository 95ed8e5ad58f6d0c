//! This host's agents, and which of the cluster's agents each is shown to be.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::rc::Rc;

use super::{Config, Refusal, UnknownKey, choice};
use crate::facts::{Cluster, Seen, Unknown};
use crate::snapshot::endpoints::{consul, local, nomad};
use crate::snapshot::host::{Content, Host, LocalAgent, PathsFrom};
use crate::snapshot::nomad::NodeStub;
use crate::snapshot::{self, Failure, FailureKind, Product};

pub struct Local<'s> {
    pub host: &'s Host,
    pub agent: &'s LocalAgent,
    pub config: Rc<Config>,
    pub identity: Identity<'s>,
}

#[derive(Clone, Copy)]
pub enum Identity<'s> {
    /// The agent at the address that the operator gave.
    NomadAtHand(&'s snapshot::nomad::Agent),
    ConsulAtHand(&'s snapshot::consul::Agent),
    /// Another client of that cluster.
    Node(&'s NodeStub),
    /// Another member of that cluster, which nclu has no way to ask.
    Member,
    /// The cluster answers, and does not know it.
    Stranger,
    /// The cluster does not answer.
    Unknown,
}

/// The agents whose files are worth judging. Those of some other cluster are not.
pub fn local_agents<'s>(cluster: &Cluster<'s>) -> Seen<Vec<Local<'s>>> {
    let (host, asked_for) = (cluster.get(local::host())?, &cluster.scope.local_agents);
    let connection = &cluster.snapshot.connection;
    let leaves_out_consul = connection.consul.is_empty() && !connection.nomad.is_empty();
    let wanted = |product| match asked_for.is_empty() {
        true => !(product == Product::Consul && leaves_out_consul),
        false => asked_for.contains(&product),
    };
    let mut locals = Vec::new();
    for (index, agent) in host.agents.iter().enumerate().filter(|(_, agent)| wanted(agent.product))
    {
        let config = cluster.cached(&format!("local config {index}"), || Ok(super::load(agent)))?;
        let mut local = Local { host, agent, config, identity: Identity::Unknown };
        local.identity = local.identify(cluster);
        if !asked_for.is_empty() || local.matters(cluster) {
            local.list_unreadable(cluster);
            locals.push(local);
        }
    }
    Ok(locals)
}

impl<'s> Local<'s> {
    /// Whether every file that it loads could be read, so that the merged settings are all of them.
    pub fn is_complete(&self) -> bool {
        self.agent.loaded().all(|file| matches!(file.content, Content::Parsed(_)))
    }

    /// Why it would not start now. What it has started with, it accepts, whatever the tables say.
    pub fn refusals(&self) -> Vec<Refusal> {
        let in_files = self
            .config
            .refusals
            .iter()
            .filter(|refusal| !self.agent.started_with(&refusal.at.file));
        let at_start = self.is_complete().then(|| self.config.startup_refusals(self.agent));
        in_files.cloned().chain(at_start.into_iter().flatten()).collect()
    }

    /// Likewise, the keys that would stop it.
    pub fn fatal_unknown_keys(&self) -> impl Iterator<Item = &UnknownKey> {
        self.config
            .unknown_keys
            .iter()
            .filter(|unknown| unknown.fatal && !self.agent.started_with(&unknown.at.file))
    }

    pub fn node_id(&self) -> Option<&'s str> {
        match self.identity {
            Identity::NomadAtHand(agent) => agent.node_id(),
            Identity::Node(node) => Some(&node.id),
            _ => None,
        }
    }

    /// Whether a file that the running agent names is one that these paths would yield.
    pub fn covers(&self, file: &str) -> bool {
        // The agent names files as its flags do, which may be relative, or from inside a container.
        let (file, by_name) = (Path::new(file), self.agent.paths_from != PathsFrom::Process);
        let holds = |path: &Path| {
            path.ends_with(file) || file.parent().is_some_and(|folder| path.ends_with(folder))
        };
        let loads = || self.agent.loaded().any(|own| file.ends_with(choice::name(&own.path)));
        self.agent.paths.iter().any(|path| holds(Path::new(path)))
            || (by_name || file.is_relative()) && loads()
    }

    pub(super) fn cannot_compare(&self, cluster: &Cluster, reason: &str, remedy: &str) -> Unknown {
        let what = format!("whether {} on this host runs with its files", self.agent.product);
        cluster.cannot_judge(what, Failure::new(FailureKind::Other, reason).remedy(remedy))
    }

    fn identify(&self, cluster: &Cluster<'s>) -> Identity<'s> {
        let found = match self.agent.product {
            _ if self.agent.paths_from == PathsFrom::Unrelated => Ok(Identity::Stranger),
            Product::Nomad => self.among_nomad(cluster),
            Product::Consul => self.among_consul(cluster),
        };
        found.unwrap_or(Identity::Unknown)
    }

    fn among_nomad(&self, cluster: &Cluster<'s>) -> Seen<Identity<'s>> {
        match cluster.agent() {
            Ok(agent) if self.is_nomad(cluster, agent) => return Ok(Identity::NomadAtHand(agent)),
            Err(gap) if gap.failure().kind != FailureKind::Denied => return Err(gap),
            _ => {}
        }
        let is_only_server = self.is_complete()
            && self.config.is_on("server.enabled")
            && !self.config.is_on("client.enabled");
        let nodes = cluster
            .nodes()?
            .iter()
            .filter(|node| !is_only_server && self.is(&[&node.id], &node.name, &[&node.address]));
        if let Some(node) = nodes.min_by_key(|node| node.is_down()) {
            return Ok(Identity::Node(node));
        }
        let servers = &cluster.get(nomad::members())?.members;
        let is_server =
            servers.iter().any(|server| self.is_at(server_name(&server.name), &[&server.addr]));
        Ok(if is_server { Identity::Member } else { Identity::Stranger })
    }

    fn is_nomad(&self, cluster: &Cluster, agent: &snapshot::nomad::Agent) -> bool {
        let (id, config) = (agent.node_id().unwrap_or_default(), &agent.config);
        let node = || cluster.node_stub(id).ok().flatten();
        let name = match (config.node_name.as_str(), config.server.enabled) {
            ("", true) => server_name(&agent.member.name),
            ("", false) if self.agent.ids.is_empty() => node().map_or("", |node| &node.name),
            (name, _) => name,
        };
        // A server and a client may share this host, and then only their files tell them apart.
        let shares_host =
            self.host.agents.iter().filter(|other| other.product == Product::Nomad).count() > 1;
        self.is(
            &[id, &agent.server_id],
            name,
            &[&config.advertise_addrs.http, &config.advertise_addrs.rpc],
        ) && (!shares_host || config.files.iter().all(|file| self.covers(file)))
    }

    fn among_consul(&self, cluster: &Cluster<'s>) -> Seen<Identity<'s>> {
        match cluster.get(consul::agent()) {
            Ok(agent)
                if self.is(
                    &[&agent.config.node_id],
                    &agent.config.node_name,
                    &[&agent.debug_config.advertise_addr],
                ) =>
            {
                return Ok(Identity::ConsulAtHand(agent));
            }
            Err(gap) if gap.failure().kind != FailureKind::Denied => return Err(gap),
            _ => {}
        }
        let is_member = cluster
            .get(consul::members())?
            .iter()
            .any(|member| self.is_at(&member.name, &[&member.addr]));
        Ok(if is_member { Identity::Member } else { Identity::Stranger })
    }

    /// The IDs on disk settle it. Only root may read those, and a development agent keeps none.
    fn is(&self, ids: &[&str], name: &str, addresses: &[&str]) -> bool {
        match self.agent.ids.is_empty() || self.agent.is_dev() {
            true => self.is_at(name, addresses),
            false => self.agent.ids.iter().any(|id| ids.contains(&id.as_str())),
        }
    }

    /// Takes both a name and an address, because a laptop may well have a remote agent's private address.
    fn is_at(&self, name: &str, addresses: &[&str]) -> bool {
        let ip = |address: &&str| {
            address.parse::<IpAddr>().or(address.parse().map(|socket: SocketAddr| socket.ip())).ok()
        };
        let is_own = |ip: &IpAddr| self.host.addresses.iter().any(|own| own.ip == *ip);
        let configured = self.config.text("name").or(self.config.text("node_name"));
        addresses.iter().filter_map(ip).filter(is_own).any(|ip| {
            // Every host has a loopback address, and a file with a name in it may be copied to any.
            name.eq_ignore_ascii_case(&self.host.name)
                || !ip.is_loopback() && configured == Some(name)
        })
    }

    fn matters(&self, cluster: &Cluster) -> bool {
        let program = self.agent.product.program();
        match (self.agent.paths_from, self.identity) {
            (PathsFrom::Operator | PathsFrom::Unrelated, _) => true,
            // The files may be why nothing answers. If another agent does, they may be a stranger's.
            (_, Identity::Unknown) => match self.agent.product {
                Product::Nomad => cluster.agent().is_err(),
                Product::Consul => true,
            },
            (PathsFrom::Process, Identity::Stranger) => {
                let what = format!("the files of the {} agent on this host", self.agent.product);
                let failure =
                    Failure::new(FailureKind::Other, "nothing shows that it is in this cluster");
                cluster.cannot_judge(
                    what,
                    failure.remedy(format!("`nclu config --agent {program}` checks them")),
                );
                false
            }
            (PathsFrom::Process, _) => true,
            // No process runs, and the files may be why.
            (PathsFrom::Convention, Identity::Node(node)) if node.is_down() => true,
            (PathsFrom::Convention, Identity::Member) => true,
            (PathsFrom::Convention, Identity::Stranger) => false,
            (PathsFrom::Convention, _) => {
                self.cannot_compare(
                    cluster,
                    "its process is not visible",
                    &format!("name its paths with --{program}-config"),
                );
                true
            }
        }
    }

    fn list_unreadable(&self, cluster: &Cluster) {
        // A file of mode 0600 is usual. But `nclu config` needs those that it is given, and at least one.
        let is_named = matches!(self.agent.paths_from, PathsFrom::Operator | PathsFrom::Unrelated);
        let is_blind =
            self.agent.loaded().all(|file| matches!(file.content, Content::Unreadable(_)));
        let needs_all = !cluster.scope.local_agents.is_empty() && (is_named || is_blind);
        for file in &self.agent.files {
            if let Content::Unreadable(reason) = &file.content {
                let failure = match reason.contains("denied") {
                    true => Failure::new(FailureKind::Denied, reason)
                        .remedy("run nclu as root, or as the agent's user"),
                    false => Failure::new(FailureKind::Failed, reason),
                };
                let gap = cluster.cannot_judge(&file.path, failure);
                if needs_all && file.skipped.is_none() {
                    cluster.require(&gap);
                }
            }
        }
    }
}

/// A server's name in the gossip pool ends in its region.
fn server_name(member: &str) -> &str {
    member.rsplit_once('.').map_or(member, |(name, _)| name)
}
