//! Wording that the rules on an agent of this host share.

use std::fmt::Display;

use crate::model::agent::{Sign, Suspect};
use crate::model::config::all_local_agents;
use crate::parse::error::agent_log::AgentError;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::endpoints::local;
use crate::snapshot::host::usage::{Caller, Holder};

impl Suspect<'_> {
    /// `the Nomad client worker-1`.
    pub fn title(&self) -> String {
        let role = match self.product() {
            _ if self.config.is_server() => "server",
            Product::Nomad
                if self.has(Sign::NotRunning) && !self.config.is_on("client.enabled") =>
            {
                "agent"
            }
            _ => "client",
        };
        format!("the {} {role} {}", self.product(), self.name)
    }

    /// A fault whose summary is the agent's title and then `predicate`.
    pub fn fault(&self, severity: Severity, predicate: impl Display) -> Fault {
        let subject = Subject::node(&self.name).part(self.product().program());
        Fault::new(severity, subject, format!("{} {predicate}", self.title())).also(
            (self.is_connected && self.is_cut_off()).then(|| Subject::cluster(self.product())),
        )
    }

    /// An error that keeps the agent out of its cluster. The failed signs of life become its
    /// effects.
    pub fn kept_out(&self, predicate: impl Display) -> Fault {
        self.fault(Severity::Error, predicate)
            .permanent()
            .explains([State::AgentRefused(self.product(), self.name.clone())])
            .explains(self.absence())
    }

    /// The states that follow when the agent is not in its cluster.
    pub fn absence(&self) -> Vec<State> {
        let lacks_leader = self.config.is_server() && self.has(Sign::NoLeader);
        let mut states = self.absence_as(&self.name);
        states.extend(lacks_leader.then_some(State::NoLeader(self.product())));
        states
    }

    /// The states that follow when a Nomad client cannot use Consul or Vault.
    pub fn without(&self, product: Product) -> Vec<State> {
        let seeks_servers = product == Product::Consul && self.config.join_hosts().is_empty();
        let refused = seeks_servers.then(|| State::AgentRefused(Product::Nomad, self.name.clone()));
        let undetected = self.node_id().map(|id| State::NotDetected(id.to_owned(), product));
        refused.into_iter().chain(undetected).collect()
    }

    /// The causes that the agent's log would show, and does not.
    pub fn ruled_out(&self) -> Vec<&'static str> {
        use crate::parse::error::ErrorKind::*;
        let causes = [
            ("a refused certificate", &[BadCertificate, ClientCertificateRefused][..]),
            ("a name or an ID that is taken", &[NameConflict, NodeIdConflict, NodeSecretDiffers]),
        ];
        let Some(log) = self.log else { return Vec::new() };
        let is_logged = |kinds| log.errors.iter().any(|logged| logged.error.is_any(kinds));
        causes.into_iter().filter(|(_, kinds)| !is_logged(kinds)).map(|(cause, _)| cause).collect()
    }

    /// The states that follow when this agent and the agent with this name cannot talk.
    pub fn absence_of(&self, name: &str) -> Vec<State> {
        let (product, name) = (self.product(), || name.to_owned());
        let states = [State::AgentMissing, State::ServerMissing, State::MemberFlaps];
        let states = states.into_iter().map(|state| state(product, name()));
        states.chain((product == Product::Consul).then(|| State::ConsulAgentDown(name()))).collect()
    }

    /// The states that follow when the agent runs, but fails the requests that it gets.
    pub fn unusable(&self, cluster: &Cluster) -> Vec<State> {
        let mut states = vec![State::AgentRefused(self.product(), self.name.clone())];
        if self.product() == Product::Consul {
            let locals = cluster.optionally(|| all_local_agents(cluster)).unwrap_or_default();
            for id in locals.iter().filter_map(|local| local.node_id()) {
                states.push(State::ConsulUnusable(id.to_owned()));
                states.push(State::NotDetected(id.to_owned(), Product::Consul));
            }
            states.push(State::ConsulDnsFails(self.name.clone()));
        }
        states
    }

    /// `nomad (pid 80, 130 connections)`, for the processes of this host that call the agent.
    pub fn holders(&self, cluster: &Cluster, caller: &Caller) -> Option<String> {
        let read = local::holders(&caller.ip.to_string(), &caller.port.to_string());
        let holders = cluster.without_gaps(|| cluster.get(read)).filter(|it| !it.is_empty())?;
        Some(list(holders.iter().map(|Holder { owner, connections }| {
            let role = match &owner.task {
                Some(task) => format!(" in task {}", task.name),
                None if owner.name == "nomad" && self.product() == Product::Consul => {
                    ", for its tasks' templates".to_owned()
                }
                None => String::new(),
            };
            let held = count(*connections, "connection");
            format!("{} (pid {}, {held}{role})", owner.name, owner.pid)
        })))
    }

    /// `tls.ca_file (/etc/ca.pem)`, or the key alone if it has no text.
    pub fn setting(&self, key: &str) -> String {
        self.config.text(key).map_or(key.to_owned(), |value| format!("{key} ({value})"))
    }
}

impl Fault {
    /// Shows an error from the agent's log, and its line if `--logs` allows that.
    pub fn logged_by(self, agent: &Suspect, logged: &AgentError) -> Self {
        let source = agent.log.map_or("the agent's log", |log| &log.source);
        self.seen(source, format!("{} logged: {}", agent.product(), logged.error))
            .with(logged.line.as_ref(), |fault, line| fault.seen(source, line))
    }

    /// Shows the line or the flag that sets each of these keys. Unlike `set_by`, this also works
    /// for an agent that is not running.
    pub fn written_in(
        self,
        agent: &Suspect,
        keys: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        keys.into_iter().fold(self, |fault, key| {
            let label = format!("sets {}", key.as_ref());
            match agent.config.get(key.as_ref()) {
                Some(flag) if flag.is_flag() => fault.seen(&flag.at.file, label),
                Some(line) => fault.at(&line.at, label),
                None => fault,
            }
        })
    }
}
