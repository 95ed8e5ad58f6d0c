//! The addresses on this host that no passing check vouches for, with what listens behind them.

use itertools::Itertools;

use super::{Choice, Destination, Listening, LocalAlloc, Placed, local_nodes, sockets_on};
use crate::facts::{Cluster, DeclaredService, Group, Seen};
use crate::model::registry::{DeployedService, Listing};
use crate::snapshot::nomad::{Alloc, ServiceCheck, Task};

pub struct Suspect<'a> {
    pub placed: Placed<'a>,
    /// The address of the service, or of a check that has a port of its own.
    pub choice: Choice<'a>,
    pub destination: Destination<'a>,
    /// The source and text of the check that gets no answer. `None` if the port has no check.
    pub failed: Option<(String, String)>,
    /// Whether the task may still be about to open its port.
    pub is_starting: bool,
    /// Whether another instance passes its checks.
    pub is_served: bool,
}

impl<'a> Suspect<'a> {
    pub fn all(cluster: &'a Cluster<'a>, service: DeclaredService<'a>) -> Seen<Vec<Self>> {
        // A task in the mesh listens on loopback on purpose, or only makes calls.
        let is_plain = service.connect.is_none() && !service.task.is_some_and(Task::is_one_off);
        if service.group.job.proposed || !is_plain || local_nodes(cluster).is_empty() {
            return Ok(Vec::new());
        }
        let Some(deployed) = DeployedService::of(cluster, service)? else { return Ok(Vec::new()) };
        let nodes = local_nodes(cluster);
        let here = deployed.listed().filter(|(alloc, _)| nodes.contains(&alloc.node_id));
        let found = here.flat_map(|(alloc, listing)| Self::of(cluster, &deployed, alloc, listing));
        Ok(found.flatten().collect())
    }

    pub fn listening(&self) -> Listening<'a> {
        self.destination.listening(self.failed.is_some())
    }

    pub fn alloc(&self) -> &'a Alloc {
        self.destination.local.alloc
    }

    fn of(
        cluster: &'a Cluster<'a>,
        deployed: &DeployedService<'a>,
        alloc: &'a Alloc,
        listing: Listing<'a>,
    ) -> Seen<Vec<Self>> {
        let service = deployed.service;
        let is_unchecked = listing.port() > 0 && !Placed::without_alloc(service).is_checked();
        let is_failing = service.checks.iter().any(ServiceCheck::has_address)
            && match listing.instance() {
                Some(instance) => !instance.is_passing(),
                None => !deployed.failing_everywhere(cluster)?.is_empty(),
            };
        let local =
            (is_unchecked || is_failing).then(|| LocalAlloc::of(cluster, service.group, alloc));
        let Some(local) = local.flatten() else { return Ok(Vec::new()) };
        let placed = Placed::of(cluster, service, alloc, Some(listing))?;
        let Ok(own) = placed.choice() else { return Ok(Vec::new()) };

        let failed =
            if is_failing { deployed.failing_in(cluster, alloc, listing)? } else { Vec::new() };
        let unanswered = failed.iter().filter(|result| !result.reached_task());
        let of_checks = unanswered.flat_map(|result| {
            let evidence = (result.source.clone(), format!("on {}, {result}", alloc.node_name));
            let checks = service.checks_named(&result.name).filter(|(_, check)| !check.expose);
            let probes = checks.filter_map(|(_, check)| placed.choice_of(check).ok());
            // A check on the host for a service inside is a fault of its own.
            let probes = probes.map(|it| if own.is_inside() && !it.is_inside() { own } else { it });
            probes.map(|probe| (probe, Some(evidence.clone()))).collect_vec()
        });
        let addresses = of_checks.chain(is_unchecked.then_some((own, None)));
        let has_just_started = alloc.task_states.values().any(|it| cluster.is_fresh(it.started_at));
        let passes = |listing: &Listing| listing.instance().is_some_and(|it| it.is_passing());
        let suspects = addresses.unique_by(|(it, _)| it.label).filter_map(|(choice, failed)| {
            Some(Self {
                destination: local.destination(&placed, &choice)?,
                is_starting: deployed.is_starting(cluster, alloc)
                    || failed.is_none() && (has_just_started || is_between_runs(service, alloc)),
                is_served: failed.is_some() && deployed.listings.iter().any(passes),
                placed,
                choice,
                failed,
            })
        });
        Ok(suspects.collect())
    }
}

/// Whether a task waits for its restart, while the group's services stay registered.
fn is_between_runs(service: DeclaredService, alloc: &Alloc) -> bool {
    let tasks = service.group.tasks.iter().filter(|task| !task.is_one_off());
    tasks.filter_map(|task| alloc.task_states.get(&task.name)).any(|it| it.state == "pending")
}

impl<'a> LocalAlloc<'a> {
    /// `None` unless the allocation is on this host and its sockets can be seen.
    pub fn of(cluster: &Cluster<'a>, group: Group<'a>, alloc: &'a Alloc) -> Option<Self> {
        let sockets = sockets_on(cluster, &alloc.node_id)?;
        Some(Self { alloc, group, reservation: cluster.addresses_of(group, alloc).ok()?, sockets })
    }
}

impl Placed<'_> {
    /// Whether a check would fail if nothing listened at the service's address.
    pub fn is_checked(&self) -> bool {
        let Ok(own) = self.choice() else { return false };
        let checks = self.service.spec.checks.iter().filter(|check| !check.expose);
        let mut probes = checks.filter_map(|check| self.choice_of(check).ok());
        probes.any(|it| it.label == own.label && (it.place == own.place || own.is_inside()))
    }
}

impl<'a> DeclaredService<'a> {
    /// The checks that a result with this name may belong to, with their indexes.
    pub fn checks_named(self, name: &str) -> impl Iterator<Item = (usize, &'a ServiceCheck)> {
        self.spec.checks.iter().enumerate().filter(move |(_, check)| {
            self.group.interpolate(self.task, &check.name).is_some_and(|own| own == name)
        })
    }
}
