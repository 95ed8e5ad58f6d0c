//! A declared service, the allocations that should offer it, and their entries in its registry.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::model::{Cluster, DeclaredService, Group, Seen};
use crate::snapshot::consul::Instance;
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::nomad::{Alloc, Registration, TaskState};
use crate::snapshot::{Failure, FailureKind};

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
        crate::model::address::socket(self.host(), self.port())
    }

    pub fn instance(self) -> Option<&'a Instance> {
        match self {
            Self::Consul(instance) => Some(instance),
            Self::Nomad(_) => None,
        }
    }

    /// The endpoint that lists it.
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
pub struct Offer<'a> {
    pub service: DeclaredService<'a>,
    pub name: String,
    /// The allocations that have got far enough to register it, by name.
    pub members: Vec<Member<'a>>,
    /// All that the registry has under this name, whoever registered it.
    pub listings: Vec<Listing<'a>>,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub alloc: &'a Alloc,
    pub listing: Option<Listing<'a>>,
}

impl<'a> Offer<'a> {
    /// `None` for a job that runs nothing itself, and for a name that each allocation makes up.
    pub fn of(cluster: &'a Cluster<'a>, service: DeclaredService<'a>) -> Seen<Option<Self>> {
        let job = service.group.job;
        let name = service.registered_name().filter(|_| !job.proposed && !job.is_parent());
        let Some(name) = name else { return Ok(None) };
        let mut allocs = cluster.allocs_of(service.group)?;
        allocs.retain(|alloc| alloc.job_version == job.version && registers(alloc, service));
        allocs.sort_by_key(|alloc| (alloc.name.len(), &alloc.name, &alloc.id));
        let listings = if service.is_in_consul() {
            in_consul(cluster, service, &name, &allocs)?
        } else {
            let registered = cluster.get(nomad::service(&name, &service.group.job_key().namespace));
            registered?.iter().map(Listing::Nomad).collect()
        };
        let members = join(cluster, service, &name, &allocs, &listings)?;
        Ok(Some(Self { service, name, members, listings }))
    }

    /// Those that can be seen of every version that runs, for the jobs in scope.
    pub fn all(cluster: &'a Cluster<'a>) -> impl Iterator<Item = Self> {
        cluster.versioned_services().filter_map(|service| Self::of(cluster, service).ok()?)
    }

    pub fn source(&self) -> String {
        source(self.service.is_in_consul(), &self.name)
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
        // Read after the registry, this leaves out those that stopped between the two lists.
        let job = self.service.group.job_key();
        let later = cluster.get(nomad::job_allocs(&job.id, &job.namespace))?;
        let still: HashSet<_> =
            later.iter().filter(|alloc| registers(alloc, self.service)).map(|a| &a.id).collect();
        unlisted.retain(|alloc| still.contains(&alloc.id));
        Ok(unlisted)
    }

    /// Whether its checks have not had their time: one may wait a whole interval for its first run.
    pub fn is_starting(&self, cluster: &Cluster, alloc: &Alloc) -> bool {
        let interval = self.service.checks.iter().map(|check| check.interval).max().unwrap_or(0);
        let patience =
            cluster.scope.settle.saturating_add(jiff::SignedDuration::from_nanos(interval));
        let young = |task: &TaskState| task.restarts < 2 && cluster.age(task.started_at) < patience;
        let is_due = |name: &str| {
            let lifecycle = self.service.group.task(name).and_then(|task| task.lifecycle.as_ref());
            lifecycle.is_none_or(|lifecycle| lifecycle.hook != "poststop")
        };
        let waits =
            |name, task: &TaskState| task.state == "pending" && task.restarts == 0 && is_due(name);
        alloc.task_states.iter().any(|(name, task)| young(task) || waits(name, task))
    }
}

impl<'s> Cluster<'s> {
    /// The group as it is written, then the older versions of it that still run.
    pub fn versions_of(&self, group: Group<'s>) -> Vec<Group<'s>> {
        let allocs = self.allocs_of(group).unwrap_or_default().into_iter();
        let older =
            allocs.filter(|alloc| alloc.is_running() && alloc.job_version != group.job.version);
        let older = older.unique_by(|alloc| alloc.job_version);
        [group].into_iter().chain(older.filter_map(|alloc| self.group_of(alloc).ok()?)).collect()
    }

    /// The services in scope, as they are written and as older allocations still run them.
    pub fn versioned_services(&self) -> impl Iterator<Item = DeclaredService<'s>> {
        let with_services = self.groups().filter(|group| group.all_services().next().is_some());
        with_services.flat_map(|group| self.versions_of(group)).flat_map(Group::all_services)
    }
}

/// Nomad registers a task's services when it has started, and withdraws them while it restarts.
fn registers(alloc: &Alloc, service: DeclaredService) -> bool {
    let runs = |task: &TaskState| task.state == "running";
    alloc.is_running()
        && match service.task {
            Some(task) => alloc.task_states.get(&task.name).is_some_and(runs),
            None => alloc.task_states.values().any(runs),
        }
}

/// One group can span Consul datacenters, so an allocation without an entry is followed to its own.
fn in_consul<'a>(
    cluster: &'a Cluster<'a>,
    service: DeclaredService<'a>,
    name: &str,
    allocs: &[&Alloc],
) -> Seen<Vec<Listing<'a>>> {
    let (mut asked, mut listings) = (Vec::new(), Vec::new());
    let mut consul = cluster.consul()?.of_service(service)?;
    while !asked.contains(&consul.dc) {
        asked.push(consul.dc);
        listings.extend(consul.instances(name)?.iter().map(Listing::Consul));
        let listed: HashSet<_> = listings.iter().filter_map(|listing| listing.alloc_id()).collect();
        if let Some(alloc) = allocs.iter().find(|alloc| !listed.contains(alloc.id.as_str())) {
            consul = consul.used_by(cluster.node(&alloc.node_id)?)?;
        }
    }
    Ok(listings)
}

fn join<'a>(
    cluster: &Cluster,
    service: DeclaredService,
    name: &str,
    allocs: &[&'a Alloc],
    listings: &[Listing<'a>],
) -> Seen<Vec<Member<'a>>> {
    let by_alloc: HashMap<_, _> = listings.iter().copied().into_group_map_by(|l| l.alloc_id());
    // Up to 0.9, an ID is a hash, from which the allocation cannot be told.
    let hashed =
        by_alloc.get(&None).into_iter().flatten().filter(|l| l.id().starts_with("_nomad-task-"));
    match (&hashed.collect_vec()[..], allocs) {
        ([], _) => {}
        ([listing], [alloc]) => return Ok(vec![Member { alloc, listing: Some(**listing) }]),
        _ => {
            let failure = Failure::new(
                FailureKind::Other,
                "this Nomad's service IDs do not name allocations",
            );
            return Err(cluster.cannot_judge("which allocation registered a service", failure));
        }
    }
    // An allocation may register one name from several tasks or on several ports.
    let owner =
        service.task.map_or(format!("group-{}", service.group.name), |task| task.name.clone());
    let ending = format!("-{owner}-{name}-{}", service.port_label);
    let member = |alloc: &&'a Alloc| {
        let own = by_alloc.get(&Some(alloc.id.as_str())).map_or(&[][..], Vec::as_slice);
        let listing = own.iter().find(|listing| listing.id().ends_with(&ending)).or(own.first());
        Member { alloc, listing: listing.copied() }
    };
    Ok(allocs.iter().map(member).collect())
}
