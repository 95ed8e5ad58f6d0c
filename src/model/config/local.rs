//! The agents on this host, and which member of the cluster each agent is.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::rc::Rc;

use super::{Config, Missing, Refusal, Release, UnknownKey, choice};
use crate::facts::{Cluster, Seen, Unknown};
use crate::parse::agent::keys::Guess;
use crate::snapshot::endpoints::{consul, local, nomad};
use crate::snapshot::host::{Content, Host, LocalAgent, PathsFrom};
use crate::snapshot::nomad::NodeStub;
use crate::snapshot::{self, Failure, FailureKind, Product};

pub struct Local<'s> {
    pub host: &'s Host,
    pub agent: &'s LocalAgent,
    pub config: Rc<Config>,
    pub identity: Identity<'s>,
    pub release: Release,
}

#[derive(Clone, Copy)]
pub enum Identity<'s> {
    /// The agent that nclu talks to.
    ConnectedNomad(&'s snapshot::nomad::Agent),
    ConnectedConsul(&'s snapshot::consul::Agent),
    /// Another client of the same cluster.
    Node(&'s NodeStub),
    /// Another member of the same cluster, which nclu cannot query.
    Member,
    /// The cluster responds, and does not know this agent.
    NotInCluster,
    /// The cluster does not respond.
    Unknown,
}

/// The agents whose files are checked. Agents of other clusters are skipped.
pub fn local_agents<'s>(cluster: &Cluster<'s>) -> Seen<Vec<Local<'s>>> {
    Ok(checked(cluster, all_local_agents(cluster)?))
}

/// Like [`local_agents`], without a request to Consul.
pub fn local_nomad_agents<'s>(cluster: &Cluster<'s>) -> Seen<Vec<Local<'s>>> {
    Ok(checked(cluster, identified(cluster, |product| product == Product::Nomad)?))
}

fn checked<'s>(cluster: &Cluster<'s>, mut locals: Vec<Local<'s>>) -> Vec<Local<'s>> {
    locals.retain(|local| !cluster.scope.local_agents.is_empty() || local.should_check(cluster));
    locals.iter().for_each(|local| local.list_unreadable(cluster));
    locals
}

/// Like [`local_agents`], with the agents that the cluster does not know.
pub fn all_local_agents<'s>(cluster: &Cluster<'s>) -> Seen<Vec<Local<'s>>> {
    let (asked_for, connection) = (&cluster.scope.local_agents, &cluster.snapshot.connection);
    let leaves_out_consul = connection.consul.is_empty() && !connection.nomad.is_empty();
    identified(cluster, |product| match asked_for.is_empty() {
        true => !(product == Product::Consul && leaves_out_consul),
        false => asked_for.contains(&product),
    })
}

fn identified<'s>(cluster: &Cluster<'s>, wanted: impl Fn(Product) -> bool) -> Seen<Vec<Local<'s>>> {
    let (host, mut locals) = (cluster.get(local::host())?, Vec::new());
    for (index, agent) in host.agents.iter().enumerate().filter(|(_, agent)| wanted(agent.product))
    {
        let config = cluster.cached(&format!("local config {index}"), || Ok(super::load(agent)))?;
        let release = Release::new(agent.product, None);
        let mut local = Local { host, agent, config, identity: Identity::Unknown, release };
        local.identity = local.identify(cluster);
        let release = Release::new(agent.product, local.version(cluster).as_deref());
        let key = format!("local config {index} as {release}");
        local.config = cluster.cached(&key, || Ok(super::load_as(agent, Some(release))))?;
        local.release = release;
        locals.push(local);
    }
    Ok(locals)
}

impl<'s> Local<'s> {
    /// Whether nclu could read every file that the agent loads, so that no setting is missing.
    pub fn is_complete(&self) -> bool {
        self.agent.loaded().all(|file| matches!(file.content, Content::Parsed(_)))
    }

    /// Why the agent would not start now. A file that the agent started with is valid, even if
    /// nclu's key tables disagree.
    pub fn refusals(&self) -> Vec<Refusal> {
        let in_files = self
            .config
            .refusals
            .iter()
            .filter(|refusal| !self.agent.started_with(&refusal.at.file));
        let mut refusals: Vec<_> = in_files.cloned().collect();
        if !self.is_complete() {
            return refusals;
        }
        if !self.is_untouched() {
            // A rejected key is not in the settings, so its block would seem to be missing the key.
            let is_of_block = |it: &Refusal| self.config.blocks.values().any(|at| *at == it.at);
            let values = self.config.refused_values(self.agent).into_iter();
            refusals.extend(values.filter(|it| self.has_every_key() || !is_of_block(it)));
        }
        refusals.extend(self.config.absent_paths(self.agent));
        refusals.extend(self.absent_interface());
        refusals
    }

    /// Nomad exits before it opens its `log_file`. Files that the operator names may be for another
    /// host.
    fn absent_interface(&self) -> Option<Refusal> {
        const KEY: &str = "client.network_interface";
        let name = self.config.unmasked(KEY).filter(|it| !it.is_empty() && !it.contains("{{"))?;
        let starts_here = match &self.agent.process {
            Some(process) => !process.in_container && !self.is_untouched(),
            None => self.agent.paths_from == PathsFrom::Convention,
        };
        let addresses = &self.host.addresses;
        let is_absent = !addresses.is_empty() && addresses.iter().all(|it| it.interface != name);
        let rule = format!("is {name}, but this host has no address on an interface of that name");
        let is_refused = starts_here && is_absent && self.config.is_on("client.enabled");
        self.config.refuse(KEY, &rule).filter(|_| is_refused)
    }

    /// Whether no key was dropped from the settings because of its name or its type.
    fn has_every_key(&self) -> bool {
        self.config.refusals.is_empty() && self.fatal_unknown_keys().next().is_none()
    }

    /// Whether the running agent started with every file as the file is now.
    pub fn is_untouched(&self) -> bool {
        self.agent.process.is_some()
            && self.agent.loaded().all(|file| self.agent.started_with(&file.path))
    }

    /// Whether the agent certainly rejects a key that its release does not have in the key table.
    pub fn surely_lacks(&self, unknown: &UnknownKey) -> bool {
        let is_of_some_release = matches!(unknown.guess, Guess::OtherRelease(_));
        self.release.lacks(&unknown.guess) && !(is_of_some_release && self.may_be_older())
    }

    /// Whether the agent is installed here, but in a release that nclu could not read.
    pub fn may_be_older(&self) -> bool {
        // A host on which an agent runs is no build machine that only has the files.
        let is_installed = self.agent.paths_from == PathsFrom::Convention
            && self.host.agents.iter().any(|agent| agent.process.is_some());
        self.release.is_assumed && (self.agent.process.is_some() || is_installed)
    }

    /// Whether the agent would reject its files, so that a restart would fail.
    pub fn is_invalid(&self) -> bool {
        let is_sure = |refusal: &Refusal| refusal.since.is_none() || !self.may_be_older();
        self.refusals().iter().any(is_sure)
            || self.fatal_unknown_keys().any(|key| self.surely_lacks(key))
    }

    /// The required settings that are absent, if nclu has reason to think that it sees all files.
    pub fn missing_settings(&self, cluster: &Cluster) -> Vec<Missing> {
        let sees_all = match (&self.agent.process, self.agent.paths_from) {
            (Some(_), PathsFrom::Process) => !self.is_untouched() && !self.agent.is_dev(),
            (None, PathsFrom::Operator | PathsFrom::Unrelated) => {
                !cluster.scope.local_agents.is_empty()
                    && matches!(self.identity, Identity::Unknown | Identity::NotInCluster)
            }
            _ => false,
        };
        let is_readable = self.is_complete() && self.has_every_key();
        match sees_all && is_readable && !self.config.settings.is_empty() {
            true => self.config.missing_settings(self.agent),
            false => Vec::new(),
        }
    }

    /// The unknown keys that would stop the agent from starting, except in files that it started
    /// with.
    pub fn fatal_unknown_keys(&self) -> impl Iterator<Item = &UnknownKey> {
        self.config.unknown_keys.iter().filter(|unknown| {
            // Only a client loads plugins.
            let is_read = unknown.block.0.first().is_none_or(|block| block != "plugin")
                || self.config.may_run_as("client");
            unknown.fatal && is_read && !self.agent.started_with(&unknown.at.file)
        })
    }

    pub fn node_id(&self) -> Option<&'s str> {
        match self.identity {
            Identity::ConnectedNomad(agent) => agent.node_id(),
            Identity::Node(node) => Some(&node.id),
            _ => None,
        }
    }

    /// Whether this agent's paths include a file that the running agent reports.
    pub fn covers(&self, file: &str) -> bool {
        // The agent reports paths as its flags give them: possibly relative, or inside a container.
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
        cluster.mark_not_checked(what, Failure::new(FailureKind::Other, reason).remedy(remedy))
    }

    /// The version that the operator gave, or else the version that the cluster has for the agent.
    fn version(&self, cluster: &Cluster<'s>) -> Option<String> {
        let reported = || match (self.identity, self.agent.product) {
            (Identity::ConnectedNomad(agent), _) => Some(agent.config.version.version.as_str()),
            (Identity::ConnectedConsul(agent), _) => Some(agent.config.version.as_str()),
            (Identity::Node(node), _) => Some(node.version.as_str()),
            (Identity::Member, Product::Nomad) => {
                Some(&*self.nomad_server(cluster).ok()??.tags.build)
            }
            // The tag has the form `1.8.7:revision`.
            (Identity::Member, _) => {
                self.consul_member(cluster).ok()??.tags.build.split(':').next()
            }
            (Identity::Unknown, Product::Consul) => self.consul_version_on_node(cluster),
            (Identity::NotInCluster | Identity::Unknown, _) => None,
        };
        cluster.scope.agent_version.as_deref().or_else(reported).map(String::from)
    }

    /// This host's Nomad client remembers the version of a Consul agent that has stopped.
    fn consul_version_on_node(&self, cluster: &Cluster<'s>) -> Option<&'s str> {
        let has_client = self.host.agents.iter().any(|it| it.product == Product::Nomad);
        let has_stopped = self.agent.process.is_none();
        let nodes =
            (has_client && has_stopped).then(|| cluster.without_gaps(|| cluster.nodes()))??;
        let own = nodes.iter().find(|it| self.has_name_and_address(&it.name, &[&it.address]))?;
        cluster.without_gaps(|| cluster.node(&own.id))?.attribute("consul.version")
    }

    pub fn nomad_server(&self, cluster: &Cluster<'s>) -> Seen<Option<&'s snapshot::nomad::Member>> {
        let mut servers = cluster.get(nomad::members())?.members.iter();
        Ok(servers.find(|it| self.has_name_and_address(server_name(&it.name), &[&it.addr])))
    }

    fn consul_member(&self, cluster: &Cluster<'s>) -> Seen<Option<&'s snapshot::consul::Member>> {
        let mut members = cluster.get(consul::members())?.iter();
        Ok(members.find(|member| self.has_name_and_address(&member.name, &[&member.addr])))
    }

    fn identify(&self, cluster: &Cluster<'s>) -> Identity<'s> {
        let found = match self.agent.product {
            _ if self.agent.paths_from == PathsFrom::Unrelated => Ok(Identity::NotInCluster),
            Product::Nomad => self.identify_nomad(cluster),
            _ => self.identify_consul(cluster),
        };
        found.unwrap_or(Identity::Unknown)
    }

    fn identify_nomad(&self, cluster: &Cluster<'s>) -> Seen<Identity<'s>> {
        match cluster.agent() {
            Ok(agent) if self.is_nomad(cluster, agent) => {
                return Ok(Identity::ConnectedNomad(agent));
            }
            Err(unknown) if unknown.failure().kind != FailureKind::Denied => return Err(unknown),
            _ => {}
        }
        let is_only_server = self.is_complete()
            && self.config.is_on("server.enabled")
            && !self.config.is_on("client.enabled");
        let nodes = cluster.nodes()?.iter().filter(|node| {
            !is_only_server && self.matches(&[&node.id], &node.name, &[&node.address])
        });
        if let Some(node) = nodes.min_by_key(|node| node.is_down()) {
            return Ok(Identity::Node(node));
        }
        Ok(self.nomad_server(cluster)?.map_or(Identity::NotInCluster, |_| Identity::Member))
    }

    fn is_nomad(&self, cluster: &Cluster, agent: &snapshot::nomad::Agent) -> bool {
        let (id, config) = (agent.node_id().unwrap_or_default(), &agent.config);
        let node = || cluster.node_stub(id).ok().flatten();
        let has_its_files = || config.files.iter().all(|file| self.covers(file));
        // No server tells the name of a client that is cut off, so its address and files decide.
        let is_likely = self.agent.process.is_some() && cluster.is_cut_off() && has_its_files();
        let unlisted = if is_likely { self.host.name.as_str() } else { "" };
        let name = match (config.node_name.as_str(), config.server.enabled) {
            ("", true) => server_name(&agent.member.name),
            ("", false) if self.agent.ids.is_empty() => node().map_or(unlisted, |node| &node.name),
            (name, _) => name,
        };
        // A server and a client may share this host. Then only their files tell them apart.
        let shares_host =
            self.host.agents.iter().filter(|other| other.product == Product::Nomad).count() > 1;
        self.matches(
            &[id, &agent.server_id],
            name,
            &[&config.advertise_addrs.http, &config.advertise_addrs.rpc],
        ) && (!shares_host || has_its_files())
    }

    fn identify_consul(&self, cluster: &Cluster<'s>) -> Seen<Identity<'s>> {
        match cluster.get(consul::agent()) {
            Ok(agent)
                if self.matches(
                    &[&agent.config.node_id],
                    &agent.config.node_name,
                    &[&agent.debug_config.advertise_addr],
                ) =>
            {
                return Ok(Identity::ConnectedConsul(agent));
            }
            Err(unknown) if unknown.failure().kind != FailureKind::Denied => return Err(unknown),
            // Such an agent also hides its members.
            Err(unknown) if cluster.consul_cannot_check_tokens() => return Err(unknown),
            _ => {}
        }
        Ok(self.consul_member(cluster)?.map_or(Identity::NotInCluster, |_| Identity::Member))
    }

    /// Whether this is the agent with these IDs, name and addresses. The IDs on disk decide if nclu
    /// has them. Only root can read the IDs, and a development agent stores none.
    fn matches(&self, ids: &[&str], name: &str, addresses: &[&str]) -> bool {
        match self.agent.ids.is_empty() || self.agent.is_dev() {
            true => self.has_name_and_address(name, addresses),
            false => self.agent.ids.iter().any(|id| ids.contains(&id.as_str())),
        }
    }

    /// Both must match, because a laptop can have the same private address as a remote agent.
    fn has_name_and_address(&self, name: &str, addresses: &[&str]) -> bool {
        let ip = |address: &&str| {
            address.parse::<IpAddr>().or(address.parse().map(|socket: SocketAddr| socket.ip())).ok()
        };
        let is_own = |ip: &IpAddr| self.host.addresses.iter().any(|own| own.ip == *ip);
        let configured = self.config.text("name").or(self.config.text("node_name"));
        addresses.iter().filter_map(ip).filter(is_own).any(|ip| {
            // Every host has a loopback address, and a file that sets a name can be copied to any
            // host.
            name.eq_ignore_ascii_case(&self.host.name)
                || !ip.is_loopback() && configured == Some(name)
        })
    }

    fn should_check(&self, cluster: &Cluster) -> bool {
        let program = self.agent.product.program();
        match (self.agent.paths_from, self.identity) {
            (PathsFrom::Operator | PathsFrom::Unrelated, _) => true,
            // The files may be the reason that no agent responds. If another agent responds, the
            // files may belong to a different cluster.
            (_, Identity::Unknown) => match self.agent.product {
                Product::Nomad => cluster.agent().is_err(),
                _ => true,
            },
            (PathsFrom::Process, Identity::NotInCluster) => {
                let what = format!("the files of the {} agent on this host", self.agent.product);
                let failure = Failure::new(
                    FailureKind::Other,
                    "nothing shows that the agent belongs to this cluster",
                );
                cluster.mark_not_checked(
                    what,
                    failure
                        .remedy(format!("run `nclu config --agent {program}` to check the files")),
                );
                false
            }
            (PathsFrom::Process, _) => true,
            // The agent is not running, and the files may be the reason.
            (PathsFrom::Convention, Identity::Node(node)) if node.is_down() => true,
            (PathsFrom::Convention, Identity::Member) => true,
            (PathsFrom::Convention, Identity::NotInCluster) => false,
            (PathsFrom::Convention, _) => {
                self.cannot_compare(
                    cluster,
                    "the agent's process is not visible",
                    &format!("pass the agent's configuration paths with --{program}-config"),
                );
                true
            }
        }
    }

    fn list_unreadable(&self, cluster: &Cluster) {
        // Files with mode 0600 are common, so an unreadable file is usually not fatal. But `nclu
        // config` needs every file that the operator names, and at least one readable file.
        let is_named = matches!(self.agent.paths_from, PathsFrom::Operator | PathsFrom::Unrelated);
        let none_readable =
            self.agent.loaded().all(|file| matches!(file.content, Content::Unreadable(_)));
        let needs_all = !cluster.scope.local_agents.is_empty() && (is_named || none_readable);
        let is_blank = |content: &Content| match content {
            Content::Parsed(file) => file.items.is_empty() && file.unread.is_none(),
            _ => false,
        };
        if needs_all
            && self.agent.process.is_none()
            && self.agent.loaded().all(|file| is_blank(&file.content))
        {
            let reason = format!("{} finds no settings in these paths", self.agent.product);
            let failure = Failure::new(FailureKind::Other, reason)
                .remedy("give the paths of the agent's *.hcl or *.json files");
            cluster.require(&cluster.mark_not_checked(self.agent.paths.join(", "), failure));
        }
        for file in &self.agent.files {
            if let Content::Unreadable(reason) = &file.content {
                let failure = match reason.contains("denied") {
                    true => Failure::new(FailureKind::Denied, reason)
                        .remedy("run nclu as root, or as the agent's user"),
                    false => Failure::new(FailureKind::Failed, reason),
                };
                let unknown = cluster.mark_not_checked(&file.path, failure);
                if needs_all && file.skipped.is_none() {
                    cluster.require(&unknown);
                }
            }
        }
    }
}

/// A server's name in the gossip pool ends in its region.
fn server_name(member: &str) -> &str {
    member.rsplit_once('.').map_or(member, |(name, _)| name)
}
