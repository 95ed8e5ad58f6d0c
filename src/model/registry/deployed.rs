//! A declared service, the allocations that should offer it, and their entries in its registry.

use std::collections::HashSet;

use itertools::Itertools;

use super::entry_index::{EntryIndex, registers};
use crate::facts::{Cluster, DeclaredService, Seen};
use crate::snapshot::consul::Instance;
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::nomad::{Alloc, Registration, TaskState};

/// One entry of either registry.
#[derive(Clone, Copy)]
pub enum Listing<'a> {
    Consul(&'a Instance),
    Nomad(&'a Registration),
}

impl<'a> Listing<'a> {
    pub fn id(self) -> &'a str {
        match self {
            Self::Consul(instance) => &instance.service.id,
            Self::Nomad(registration) => &registration.id,
        }
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Consul(instance) => &instance.service.name,
            Self::Nomad(registration) => &registration.service_name,
        }
    }

    pub fn alloc_id(self) -> Option<&'a str> {
        match self {
            Self::Consul(instance) => instance.service.alloc_id(),
            Self::Nomad(registration) => Some(&registration.alloc_id),
        }
    }

    /// The address that clients are given.
    pub fn host(self) -> &'a str {
        match self {
            Self::Consul(instance) => instance.address(),
            Self::Nomad(registration) => &registration.address,
        }
    }

    pub fn port(self) -> i64 {
        match self {
            Self::Consul(instance) => instance.service.port,
            Self::Nomad(registration) => registration.port,
        }
    }

    /// `10.0.0.2:80`, `[fd00::2]:80`.
    pub fn socket(self) -> String {
        crate::text::prose::socket(self.host(), self.port())
    }

    pub fn instance(self) -> Option<&'a Instance> {
        match self {
            Self::Consul(instance) => Some(instance),
            Self::Nomad(_) => None,
        }
    }

    /// The endpoint that lists the entry.
    pub fn source(self) -> String {
        source(self.instance().is_some(), self.name())
    }
}

fn source(in_consul: bool, name: &str) -> String {
    if in_consul {
        consul::instances(name, "").to_string()
    } else {
        nomad::service(name, "").to_string()
    }
}

/// One `service` block of one version of a job.
pub struct DeployedService<'a> {
    pub service: DeclaredService<'a>,
    pub name: String,
    /// The allocations that should have registered the service by now, sorted by name.
    pub members: Vec<Member<'a>>,
    /// All entries under this name in the registry, whoever registered them.
    pub listings: Vec<Listing<'a>>,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub alloc: &'a Alloc,
    pub listing: Option<Listing<'a>>,
}

impl<'a> DeployedService<'a> {
    /// `None` for a job that runs nothing itself, and for a name that differs in each allocation.
    pub fn of(cluster: &'a Cluster<'a>, service: DeclaredService<'a>) -> Seen<Option<Self>> {
        let job = service.group.job;
        let name = service.registered_name().filter(|_| !job.proposed && !job.is_parent());
        let Some(name) = name else { return Ok(None) };
        let key = format!("entry index of {:p}", service.spec);
        let entry_index = cluster.cached(&key, || EntryIndex::of(cluster, service, &name))?;
        let (allocs, listings) =
            (cluster.allocs_of(service.group)?, entry_index.listings(cluster, service, &name)?);
        let member = |&(alloc, listing): &(usize, Option<usize>)| Member {
            alloc: allocs[alloc],
            listing: listing.map(|at| listings[at]),
        };
        let members = entry_index.members.iter().map(member).collect();
        Ok(Some(Self { service, name, members, listings }))
    }

    /// The readable services of every running version of the jobs in scope.
    pub fn all(cluster: &'a Cluster<'a>) -> impl Iterator<Item = Self> {
        cluster.versioned_services().filter_map(|service| Self::of(cluster, service).ok()?)
    }

    pub fn source(&self) -> String {
        match (self.name.contains("${"), self.service.is_in_consul()) {
            (true, true) => consul::services("").to_string(),
            (true, false) => nomad::services().to_string(),
            (false, in_consul) => source(in_consul, &self.name),
        }
    }

    pub fn listed(&self) -> impl Iterator<Item = (&'a Alloc, Listing<'a>)> {
        self.members.iter().filter_map(|member| Some((member.alloc, member.listing?)))
    }

    /// The allocations that run and have no entry.
    pub fn unlisted(&self, cluster: &Cluster) -> Seen<Vec<&'a Alloc>> {
        let unlisted = self.members.iter().filter(|member| member.listing.is_none());
        let mut unlisted = unlisted.map(|member| member.alloc).collect_vec();
        if unlisted.is_empty() {
            return Ok(unlisted);
        }
        // Read the allocations again after the registry, to leave out any that stopped in between.
        let later = cluster.allocs_read_again(&self.service.group.job_key())?;
        let still: HashSet<_> =
            later.iter().filter(|alloc| registers(alloc, self.service)).map(|a| &a.id).collect();
        unlisted.retain(|alloc| still.contains(&alloc.id));
        Ok(unlisted)
    }

    /// Whether the checks still need time. A check may wait a whole interval for its first run.
    pub fn is_starting(&self, cluster: &Cluster, alloc: &Alloc) -> bool {
        let interval = self.service.checks.iter().map(|check| check.interval).max().unwrap_or(0);
        let grace_period =
            cluster.scope.settle.saturating_add(jiff::SignedDuration::from_nanos(interval));
        let young =
            |task: &TaskState| task.restarts < 2 && cluster.age(task.started_at) < grace_period;
        let is_due = |name: &str| {
            let lifecycle = self.service.group.task(name).and_then(|task| task.lifecycle.as_ref());
            lifecycle.is_none_or(|lifecycle| lifecycle.hook != "poststop")
        };
        let waits =
            |name, task: &TaskState| task.state == "pending" && task.restarts == 0 && is_due(name);
        alloc.task_states.iter().any(|(name, task)| young(task) || waits(name, task))
    }
}
