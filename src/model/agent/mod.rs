//! The agents on this host for which a sign of life fails, and the evidence that the host has.

mod address;
mod peers;
mod pool;
mod signs;
mod usage;

use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;

pub use address::point_to_local_agents;
pub use peers::{MAX_PEERS, Peer, Target};
pub use pool::{has_no_agent, is_outsider, outsiders};
pub use signs::Sign;
pub use usage::{agents_here, stopped_agents};

use super::config::{Identity, Local, NOMAD_HTTP_PORT, all_local_agents};
use super::quorum::Server;
use crate::facts::{Cluster, Seen};
use crate::parse::error::ErrorKind;
use crate::parse::error::agent_log::{Activity, AgentError};
use crate::snapshot::endpoints::{local, nomad};
use crate::snapshot::host::agent::{AgentFiles, AgentLog};
use crate::snapshot::nomad::Agent;
use crate::snapshot::{Answer, Failure, FailureKind, Product, Read};
use crate::text::prose::socket;

/// An agent on this host that is not well.
pub struct Suspect<'s> {
    pub local: Local<'s>,
    /// The agent's name in its cluster.
    pub name: String,
    /// Empty only for a healthy agent from [`agents_here`].
    pub signs: Vec<Sign>,
    /// Whether nclu's address for the product leads to this agent.
    pub is_connected: bool,
    /// `None` if the agent keeps no log that nclu can read.
    pub log: Option<&'s AgentLog>,
}

/// On a healthy host this is empty, and reads no log.
pub fn suspects<'s>(cluster: &Cluster<'s>) -> Seen<Vec<Suspect<'s>>> {
    cluster.optionally(|| {
        let locals = all_local_agents(cluster)?.into_iter();
        Ok(locals.filter_map(|local| Suspect::of(cluster, local)).collect())
    })
}

/// The agent that nclu talks to, if it runs on this host and is not well.
pub fn connected_suspect<'s>(cluster: &Cluster<'s>, product: Product) -> Option<Suspect<'s>> {
    suspects(cluster).ok()?.into_iter().find(|it| it.is_connected && it.product() == product)
}

/// Like `Cluster::find`, for evidence that older snapshots do not have.
pub fn evidence<'s, T: Answer>(
    cluster: &Cluster<'s>,
    read: impl Fn() -> Read<T>,
) -> Seen<Option<&'s T>> {
    cluster.if_recorded(|| cluster.find(read()))
}

/// The Nomad server that a client names first, if that server answers on the default HTTP port.
pub fn first_server<'s>(
    cluster: &Cluster<'s>,
    servers: &[&str],
    uses_https: bool,
) -> Option<&'s Agent> {
    if let Some(agent) = cluster.agent().ok().filter(|agent| agent.config.server.enabled) {
        return Some(agent);
    }
    let first = servers.first()?;
    let ip: IpAddr = first.parse().or(first.parse().map(|it: SocketAddr| it.ip())).ok()?;
    let scheme = if uses_https { "https" } else { "http" };
    let url = format!("{scheme}://{}", socket(&ip.to_string(), NOMAD_HTTP_PORT.into()));
    // The client's loopback address is not nclu's, if nclu runs on another machine.
    let read = (!ip.is_loopback()).then(|| nomad::agent().at(Some(&url)))?;
    cluster.get(read).ok().filter(|agent| agent.config.server.enabled)
}

impl<'s> Suspect<'s> {
    fn new(cluster: &Cluster<'s>, local: Local<'s>) -> Self {
        let configured = local.config.text(local.config.name_key());
        let name = match local.identity {
            Identity::ConnectedConsul(agent) => &agent.config.node_name,
            Identity::Node(node) => &node.name,
            _ => configured.unwrap_or(&local.host.name),
        };
        let (name, is_connected) = (name.to_owned(), signs::is_connected(cluster, &local));
        Self { local, name, signs: Vec::new(), is_connected, log: None }
    }

    fn of(cluster: &Cluster<'s>, local: Local<'s>) -> Option<Self> {
        let mut suspect = Self::new(cluster, local);
        suspect.signs = signs::failed(cluster, &suspect);
        if suspect.signs.is_empty() {
            return None;
        }
        let read = || local::agent_log(suspect.product().program(), &suspect.pid());
        let is_leftover = suspect.has(Sign::NotRunning) && !suspect.is_needed(cluster);
        suspect.log = match is_leftover {
            true => cluster.without_gaps(|| cluster.get(read())),
            false => evidence(cluster, read).ok().flatten(),
        };
        let is_recent = suspect.has_logged_lately(cluster);
        let was_stopped = suspect.has(Sign::NotRunning) && suspect.failed_start().is_none();
        (!was_stopped && (is_recent || !is_leftover)).then_some(suspect)
    }

    pub fn product(&self) -> Product {
        self.agent.product
    }

    pub fn has(&self, sign: Sign) -> bool {
        self.signs.contains(&sign)
    }

    /// Whether the agent is out of its cluster, or cannot work in it.
    pub fn is_cut_off(&self) -> bool {
        self.signs.iter().any(|sign| !matches!(sign, Sign::NotDetected(_) | Sign::NotInCatalog))
    }

    /// Whether the agent started less than the settle time ago.
    pub fn is_fresh(&self, cluster: &Cluster) -> bool {
        let started = self.agent.process.as_ref().and_then(|process| process.started);
        started.is_some_and(|time| self.host.age(time, cluster.snapshot) < cluster.scope.settle)
    }

    pub fn has_logged_lately(&self, cluster: &Cluster) -> bool {
        let written = self.log.and_then(|log| log.last_written);
        written.is_some_and(|time| self.host.age(time, cluster.snapshot).as_hours() < 1)
    }

    /// The errors of an activity that the agent has not got over, the latest first.
    pub fn errors(&self, activity: Activity) -> impl Iterator<Item = &'s AgentError> + use<'s> {
        let errors = self.log.into_iter().flat_map(|log| log.errors.iter().rev());
        let counts = activity == Activity::Starting || self.changed_since_stop().is_none();
        errors.filter(move |logged| counts && logged.activity == activity)
    }

    /// A file that has changed since a stopped agent last logged. The log is about other settings.
    pub fn changed_since_stop(&self) -> Option<&str> {
        let stopped = self.log?.last_written.filter(|_| self.has(Sign::NotRunning))?;
        self.agent.loaded().find(|file| file.changed > Some(stopped)).map(|file| &*file.path)
    }

    /// The latest error of one of these kinds, in the first of these activities that has one.
    pub fn error(&self, activities: &[Activity], kinds: &[ErrorKind]) -> Option<&'s AgentError> {
        let mut errors = activities.iter().flat_map(|activity| self.errors(*activity));
        errors.find(|logged| logged.error.is_any(kinds))
    }

    /// For a server without a leader: an error in a connection from another server. Anyone can
    /// connect to a server's ports, so the errors of other callers show nothing.
    pub fn error_from_peer(
        &self,
        cluster: &Cluster,
        kinds: &[ErrorKind],
    ) -> Option<&'s AgentError> {
        if !self.config.is_server() || !self.has(Sign::NoLeader) {
            return None;
        }
        let servers = cluster.optionally(|| signs::quorum(cluster, self).servers());
        let is_server = |(host, _): (&str, _)| {
            let has_host = |it: &Server| it.address.rsplit_once(':').unzip().0 == Some(host);
            self.config.join_hosts().contains(&host) || servers.iter().flatten().any(has_host)
        };
        let mut errors = self.errors(Activity::Incoming);
        errors.find(|it| it.error.is_any(kinds) && it.error.socket().is_some_and(is_server))
    }

    /// The error with which the agent's last start ended, if the agent is not running.
    pub fn failed_start(&self) -> Option<&'s AgentError> {
        let errors = self.errors(Activity::Starting).filter(|_| self.has(Sign::NotRunning));
        errors.min_by_key(|logged| !logged.error.has_reason())
    }

    /// The agent's data directory and TLS files. What nclu may not read is listed as not checked.
    pub fn files(&self, cluster: &Cluster<'s>) -> Option<&'s AgentFiles> {
        let read = || local::agent_files(self.product().program(), &self.pid());
        let files = evidence(cluster, read).ok()??;
        for path in &files.unreadable {
            let denied = Failure::new(FailureKind::Denied, "permission denied")
                .remedy("run nclu as root, or as the agent's user");
            cluster.optionally(|| cluster.mark_not_checked(path, denied));
        }
        Some(files)
    }

    /// For a Nomad client: the server that it names, if that server answers.
    pub fn server(&self, cluster: &Cluster<'s>) -> Option<&'s Agent> {
        let (hosts, uses_https) = (self.config.join_hosts(), self.config.is_on("tls.http"));
        let is_client = self.product() == Product::Nomad && !self.config.is_server();
        is_client.then(|| cluster.optionally(|| first_server(cluster, &hosts, uses_https)))?
    }

    /// A stopped agent may be left from a package that nobody uses, beside the other product.
    fn is_needed(&self, cluster: &Cluster) -> bool {
        let other_answers = match self.product() {
            Product::Nomad => cluster.without_gaps(|| cluster.consul().map(drop)).is_some(),
            _ if cluster.uses_consul() || cluster.snapshot.connection.consul_named => false,
            _ => cluster.agent().is_ok() || cluster.nodes().is_ok(),
        };
        !other_answers || !matches!(self.identity, Identity::Unknown)
    }

    pub fn pid(&self) -> String {
        self.agent.process.as_ref().map(|process| process.pid.to_string()).unwrap_or_default()
    }
}

impl<'s> Deref for Suspect<'s> {
    type Target = Local<'s>;

    fn deref(&self) -> &Local<'s> {
        &self.local
    }
}
