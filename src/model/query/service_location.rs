//! Where a service is when a query does not find it. This makes many requests, so call it only for
//! empty queries.

use itertools::Itertools;
use jiff::SignedDuration;

use super::Call;
use crate::facts::{DeclaredService, Group, Seen};
use crate::parse::template::Function;
use crate::snapshot::Time;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::Alloc;
use crate::text::near::nearest;

pub enum ServiceLocation<'a> {
    /// A job declares it, and has no instance registered.
    Declared(Group<'a>),
    /// Only a job that was stopped declares it.
    Stopped(Group<'a>),
    OtherProvider,
    Namespace(&'a str),
    Datacenter(&'a str),
    Near(&'a str),
    Nowhere,
}

impl<'a> Call<'a> {
    fn asks_nomad(&self) -> bool {
        self.query.function == Function::NomadService
    }

    /// The `service` blocks with the queried name, in any provider and namespace.
    fn declarations(&self) -> Vec<DeclaredService<'a>> {
        let (cluster, name) = (self.renderer().cluster, &self.target.name);
        let services = |job| Group::all_of(job).flat_map(Group::all_services);
        let declarers = cluster.cached("jobs by the services that they declare", || {
            let stored = cluster.all_jobs()?.into_iter().filter(|job| !job.proposed);
            let named = stored
                .flat_map(services)
                .filter_map(|service| Some((service.registered_name()?, service.group.job_key())));
            Ok(named.unique().into_group_map())
        });
        let keys = declarers.iter().filter_map(|declarers| declarers.get(name)).flatten();
        let stored = keys.filter_map(|key| cluster.job(key).ok()?);
        let declared = stored.chain(cluster.proposed_jobs()).flat_map(services);
        declared.filter(|service| service.registered_name().as_ref() == Some(name)).collect()
    }

    /// The `service` blocks whose instances the query would find.
    pub fn producers(&self) -> Vec<DeclaredService<'a>> {
        self.declarations().into_iter().filter(|service| self.would_find(service)).collect()
    }

    fn would_find(&self, service: &DeclaredService) -> bool {
        let namespace = self.renderer().group.job_key().namespace;
        match self.asks_nomad() {
            true => !service.is_in_consul() && service.group.job_key().namespace == namespace,
            false => service.is_in_consul(),
        }
    }

    /// Whether a job that declares the service still needs time to register it and pass its checks,
    /// and the template to render.
    pub fn is_settling(&self) -> bool {
        let cluster = self.renderer().cluster;
        self.producers().iter().any(|service| {
            let allocs = cluster.allocs_of(service.group).unwrap_or_default().into_iter();
            let is_first_try = |alloc: &&Alloc| {
                alloc.reschedule_tracker.events.len() < 2
                    && alloc.task_states.values().all(|task| task.restarts < 2)
            };
            let starts =
                allocs.filter(|alloc| alloc.is_live()).filter(is_first_try).flat_map(|a| {
                    a.task_states.values().map(|task| task.started_at).chain([a.create_time])
                });
            starts.chain([service.group.job.submit_time]).any(|time| cluster.is_fresh(time))
        })
    }

    /// Whether a job that declares the service was deployed, scaled or moved at about this time.
    /// An allocation that failed or restarted is no planned change.
    pub fn has_planned_change_near(&self, time: Time) -> bool {
        /// Time for a task to start or stop, and for the template's `splay` and `wait`.
        const NEAR: SignedDuration = SignedDuration::from_mins(2);
        let cluster = self.renderer().cluster;
        self.producers().iter().any(|service| {
            let allocs = cluster.allocs_of(service.group).unwrap_or_default().into_iter();
            let planned = allocs.filter(|alloc| {
                alloc.reschedule_tracker.events.is_empty()
                    && alloc.task_states.values().all(|task| task.restarts == 0 && !task.failed)
            });
            let changes = planned.flat_map(|alloc| {
                let stopped = (alloc.desired_status != "run").then_some(alloc.modify_time);
                alloc.task_states.values().map(|task| task.started_at).chain(stopped)
            });
            let interval = service.checks.iter().map(|check| check.interval).max().unwrap_or(0);
            let near = NEAR.saturating_add(SignedDuration::from_nanos(interval));
            let mut changes = changes.chain([service.group.job.submit_time]);
            changes.any(|change| time.since(change).abs() < near)
        })
    }

    /// The service names in the registry that the query reads.
    pub fn registered_names(&self) -> Seen<Vec<&'a str>> {
        if self.asks_nomad() {
            return self.renderer().cluster.nomad_service_names(&self.namespace()?);
        }
        self.consul()?.map_or(Ok(Vec::new()), |consul| Ok(consul.service_names()?.collect()))
    }

    /// Never fails: an unreadable registry only makes the answer less precise.
    pub fn locate_service(&self) -> ServiceLocation<'a> {
        let near = || nearest(&self.target.name, self.registered_names().ok()?);
        (self.other_datacenter().map(ServiceLocation::Datacenter))
            .or_else(|| Some(ServiceLocation::Declared(self.producers().first()?.group)))
            .or_else(|| self.other_namespace().map(ServiceLocation::Namespace))
            .or_else(|| self.is_in_other_provider().then_some(ServiceLocation::OtherProvider))
            .or_else(|| self.stopped_producer().map(ServiceLocation::Stopped))
            .or_else(|| near().map(ServiceLocation::Near))
            .unwrap_or(ServiceLocation::Nowhere)
    }

    fn stopped_producer(&self) -> Option<Group<'a>> {
        /// Each job costs one request.
        const MAX_JOBS_READ: usize = 50;
        let cluster = self.renderer().cluster;
        let stubs = cluster.job_stubs().ok()?.iter();
        let stopped = stubs.filter(|job| job.stop && job.parent_id.is_empty()).take(MAX_JOBS_READ);
        let jobs = stopped.filter_map(|job| cluster.job(&job.into()).ok()?).collect_vec();
        let mut services = jobs.into_iter().flat_map(Group::all_of).flat_map(Group::all_services);
        let is_named = |service: &DeclaredService| {
            service.registered_name().as_ref() == Some(&self.target.name)
        };
        Some(services.find(|service| is_named(service) && self.would_find(service))?.group)
    }

    fn other_datacenter(&self) -> Option<&'a str> {
        let own = (!self.asks_nomad()).then(|| self.renderer().consul().ok())??;
        let has_service = |dc: &&'a String| {
            let names = own.in_datacenter(dc).and_then(|other| other.service_names());
            names.is_ok_and(|mut names| names.any(|name| name == self.target.name))
        };
        own.datacenters().ok()?.iter().find(has_service).map(String::as_str)
    }

    fn other_namespace(&self) -> Option<&'a str> {
        self.asks_nomad().then(|| self.nomad_namespace_of_service())?
    }

    fn nomad_namespace_of_service(&self) -> Option<&'a str> {
        let mut lists = self.renderer().cluster.get(nomad::services()).ok()?.iter();
        let list = lists.find(|l| l.services.iter().any(|s| s.service_name == self.target.name))?;
        Some(&list.namespace)
    }

    fn is_in_other_provider(&self) -> bool {
        let is_in_consul = || {
            let names = self.renderer().consul().and_then(|consul| consul.service_names());
            names.is_ok_and(|mut names| names.any(|name| name == self.target.name))
        };
        self.declarations().iter().any(|service| service.is_in_consul() == self.asks_nomad())
            || if self.asks_nomad() {
                is_in_consul()
            } else {
                self.nomad_namespace_of_service().is_some()
            }
    }
}
