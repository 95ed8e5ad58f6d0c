//! A step that an operator considers, and the nodes and allocations that it takes away.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use itertools::Itertools;

use super::{Cluster, Group, JobKey, Seen};
use crate::snapshot::nomad::{Alloc, NodeStub};

#[derive(Clone, Debug)]
pub enum WhatIf {
    Outage(Outage),
    /// Each machine is lost in turn, while all others stay.
    LoseEach,
    Stop(JobKey),
    /// Every Nomad agent gets this release.
    Upgrade([u64; 3]),
}

/// Machines that are drained or lost together.
#[derive(Clone, Debug, Default)]
pub struct Outage {
    pub is_drain: bool,
    /// Whether a whole datacenter is lost, with any machine in it that nclu cannot locate.
    pub is_datacenter: bool,
    /// As in "the loss of datacenter dc2".
    pub name: String,
    /// The words after `drain` or `lose` on the command line.
    pub arguments: Vec<String>,
    pub node_ids: BTreeSet<String>,
    /// The names and addresses of the machines on which every agent is lost. Empty for a drain.
    hosts: BTreeSet<String>,
}

impl WhatIf {
    /// The command that asks this question.
    pub fn command(&self) -> Vec<String> {
        let (verb, arguments) = match self {
            Self::Outage(it) => (if it.is_drain { "drain" } else { "lose" }, it.arguments.clone()),
            Self::Upgrade(release) => ("upgrade", vec![release.iter().join(".")]),
            Self::LoseEach => ("lose", vec!["--each".to_owned()]),
            Self::Stop(job) => {
                let namespace =
                    (job.namespace != "default").then(|| format!("--namespace={}", job.namespace));
                let separator = job.id.starts_with('-').then(|| "--".to_owned());
                ("stop", namespace.into_iter().chain(separator).chain([job.id.clone()]).collect())
            }
        };
        ["nclu", "what-if", verb].map(str::to_owned).into_iter().chain(arguments).collect()
    }
}

impl Outage {
    pub fn drain(name: String, nodes: &[&NodeStub]) -> Self {
        let node_ids = nodes.iter().map(|node| node.id.clone()).collect();
        Self { is_drain: true, name, node_ids, ..Self::default() }
    }

    pub fn loss(name: String, nodes: &[&NodeStub]) -> Self {
        let mut loss = Self { is_drain: false, ..Self::drain(name, nodes) };
        // Another machine may have taken over the address of a node that is down.
        let running = nodes.iter().filter(|node| !node.is_down());
        running.for_each(|node| loss.add_host(&node.name, &node.address));
        loss
    }

    pub fn add_host(&mut self, name: &str, ip: &str) {
        // Every machine has the loopback addresses, so those identify none.
        let ip = ip.parse().is_ok_and(|ip: IpAddr| !ip.is_loopback()).then_some(ip);
        self.hosts.extend([name].into_iter().chain(ip).map(str::to_owned));
    }

    /// Adds the machine of a server or a Consul agent, with the Nomad client that runs on it.
    pub fn add_agent(&mut self, name: &str, ip: &str, nodes: &[NodeStub]) {
        let mut machine = Self::default();
        machine.add_host(name, ip);
        let clients = nodes.iter().filter(|node| machine.has_agent(&node.name, &node.address));
        self.node_ids.extend(clients.map(|node| node.id.clone()));
        self.hosts.extend(machine.hosts);
    }

    /// Agents share a machine if they have the same name or the same address.
    pub fn has_agent(&self, name: &str, ip: &str) -> bool {
        self.hosts.contains(name) || self.hosts.contains(ip)
    }

    pub fn has_node(&self, id: &str) -> bool {
        self.node_ids.contains(id)
    }
}

/// `the drain of worker-1`
impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the {} of {}", if self.is_drain { "drain" } else { "loss" }, self.name)
    }
}

impl<'s> Cluster<'s> {
    pub fn what_if(&self) -> Option<&'s WhatIf> {
        self.scope.overlay.what_if.as_ref()
    }

    pub fn outage(&self) -> Option<&'s Outage> {
        match self.what_if()? {
            WhatIf::Outage(outage) => Some(outage),
            _ => None,
        }
    }

    /// Whether this is a group of the job that would be stopped.
    pub fn would_stop(&self, group: Group) -> bool {
        matches!(self.what_if(), Some(WhatIf::Stop(job)) if *job == group.job_key())
    }

    /// The allocations that would have to leave their nodes.
    pub fn allocs_in(&self, outage: &Outage) -> Seen<Vec<&'s Alloc>> {
        let allocs = outage.node_ids.iter().map(|id| self.allocs_on(id)).flatten_ok();
        // Nomad has already dealt with the allocations of a disconnected node.
        allocs.filter_ok(|alloc| alloc.is_live() && alloc.client_status != "unknown").collect()
    }

    /// The running allocations of the job that is stopped, or of the jobs that proposed jobs
    /// replace.
    pub fn superseded_allocs(&self) -> Seen<Vec<&'s Alloc>> {
        let jobs = match self.what_if() {
            Some(WhatIf::Stop(job)) => vec![job.clone()],
            _ => self.proposed_files().iter().map(|file| JobKey::from(&file.job)).collect(),
        };
        let allocs = jobs.iter().map(|job| self.allocs_of_key(job)).flatten_ok();
        allocs.filter_ok(|alloc| alloc.is_live()).collect()
    }
}
