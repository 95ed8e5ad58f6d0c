//! Which registry entry belongs to which allocation. Many rules need this, so it is cached.

use std::collections::HashMap;

use itertools::Itertools;

use super::Listing;
use crate::facts::{Cluster, DeclaredService, Seen};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Alloc, TaskState};
use crate::snapshot::{Failure, FailureKind};

#[derive(Default)]
pub struct EntryIndex {
    /// The Consul datacenters that are searched for the service.
    datacenters: Vec<String>,
    /// Positions among the group's allocations and in [`EntryIndex::listings`], by allocation name.
    pub members: Vec<(usize, Option<usize>)>,
}

impl EntryIndex {
    pub fn of(cluster: &Cluster, service: DeclaredService, name: &str) -> Seen<Self> {
        let allocs = cluster.allocs_of(service.group)?;
        let is_due = |alloc: &&Alloc| {
            alloc.job_version == service.group.job.version && registers(alloc, service)
        };
        let order = |&at: &usize| (allocs[at].name.len(), &allocs[at].name, &allocs[at].id);
        let members = allocs.iter().positions(is_due).sorted_by_key(order).map(|at| (at, None));
        let mut entry_index = Self { members: members.collect(), ..Self::default() };
        if !service.is_in_consul() {
            entry_index.join(cluster, service, name, &allocs)?;
            return Ok(entry_index);
        }
        // A group can span datacenters, so also search the datacenter of an allocation without an
        // entry.
        let mut consul = cluster.consul()?.of_service(service)?;
        while !entry_index.datacenters.iter().any(|asked| asked == consul.dc) {
            consul.instances(name)?;
            entry_index.datacenters.push(consul.dc.to_owned());
            entry_index.join(cluster, service, name, &allocs)?;
            if let Some(&(at, _)) =
                entry_index.members.iter().find(|(_, listing)| listing.is_none())
            {
                consul = consul.used_by(cluster.node(&allocs[at].node_id)?)?;
            }
        }
        Ok(entry_index)
    }

    /// All entries under this name in the registry, whoever registered them.
    pub fn listings<'s>(
        &self,
        cluster: &Cluster<'s>,
        service: DeclaredService,
        name: &str,
    ) -> Seen<Vec<Listing<'s>>> {
        if !service.is_in_consul() {
            let registered = cluster.get(nomad::service(name, &service.group.job_key().namespace));
            return Ok(registered?.iter().map(Listing::Nomad).collect());
        }
        let lists = self.datacenters.iter().map(|dc| cluster.visible_instances(name, dc));
        lists.flatten_ok().map_ok(Listing::Consul).collect()
    }

    fn join(
        &mut self,
        cluster: &Cluster,
        service: DeclaredService,
        name: &str,
        allocs: &[&Alloc],
    ) -> Seen<()> {
        let listings = self.listings(cluster, service, name)?;
        let by_alloc: HashMap<_, _> =
            (0..listings.len()).into_group_map_by(|&at| listings[at].alloc_id());
        let of = |alloc| by_alloc.get(&alloc).into_iter().flatten().copied();
        // Up to Nomad 0.9, a service ID is a hash that does not show the allocation.
        let hashed = of(None).filter(|&at| listings[at].id().starts_with("_nomad-task-"));
        match (&hashed.collect_vec()[..], &mut self.members[..]) {
            ([], members) => {
                // An allocation may register one name from several tasks or on several ports.
                let owner = service
                    .task
                    .map_or(format!("group-{}", service.group.name), |task| task.name.clone());
                let ending = format!("-{owner}-{name}-{}", service.port_label);
                for (alloc, listing) in members {
                    *listing = of(Some(&allocs[*alloc].id))
                        .find_or_first(|&at| listings[at].id().ends_with(&ending));
                }
            }
            ([only], [(_, listing)]) => *listing = Some(*only),
            _ => {
                let reason =
                    "the service IDs of this Nomad version do not contain the allocation ID";
                let failure = Failure::new(FailureKind::Other, reason);
                return Err(
                    cluster.mark_not_checked("which allocation registered a service", failure)
                );
            }
        }
        Ok(())
    }
}

/// Nomad registers a task's services when it has started, and withdraws them while it restarts.
pub fn registers(alloc: &Alloc, service: DeclaredService) -> bool {
    let runs = |task: &TaskState| task.state == "running";
    alloc.is_running()
        && match service.task {
            Some(task) => alloc.task_states.get(&task.name).is_some_and(runs),
            None => alloc.task_states.values().any(runs),
        }
}
