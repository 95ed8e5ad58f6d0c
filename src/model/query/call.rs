//! A task's queries with known arguments, taken from its templates or from its events.

use itertools::Itertools;

use super::{Renderer, Stall, TaskTemplate};
use crate::facts::{Consul, JobKey, Seen};
use crate::parse::template::{Argument, Function, Prints, Query, Target};
use crate::snapshot::{Failure, FailureKind};

#[derive(Clone)]
pub struct Call<'a> {
    pub site: TaskTemplate<'a>,
    pub query: Query,
    pub target: Target,
    /// Set if this request blocks the task, or has killed it.
    pub stall: Option<Stall<'a>>,
}

impl<'a> Renderer<'a> {
    /// Each valid query of the wanted functions.
    pub fn calls(self, wanted: impl Fn(Function) -> bool) -> Vec<Call<'a>> {
        let written = self.sites().flat_map(|site| {
            let queries = site.scan.queries.iter().filter(|query| wanted(query.function));
            queries.filter_map(|query| Call::new(site, query.clone())).collect_vec()
        });
        let mut calls = written.collect_vec();
        for stall in self.stalls() {
            for (function, name) in stall.dependencies().filter(|(function, _)| wanted(*function)) {
                if !calls.iter().any(|call| call.makes(function, name)) {
                    calls.extend(self.computed(function, name));
                }
                for call in calls.iter_mut().filter(|call| call.makes(function, name)) {
                    call.stall.get_or_insert(stall);
                }
            }
        }
        calls
    }

    /// Builds a call from an event, which shows computed arguments and the queries of `source`
    /// files.
    fn computed(self, function: Function, name: &str) -> Option<Call<'a>> {
        let is_computed = |query: &&Query| {
            query.function == function && matches!(query.argument, Argument::Unresolved(_))
        };
        let computing = self
            .sites()
            .find_map(|site| site.scan.queries.iter().find(is_computed).map(|q| (site, q.line)));
        let from_file = || self.sites().find(|site| !site.source_path.is_empty());
        let (site, line) = computing.or_else(|| from_file().map(|site| (site, 0)))?;
        let query = Query {
            function,
            argument: Argument::Resolved(name.to_owned()),
            written: format!("{name:?}"),
            line,
            optional: false,
            conditional: false,
            prints: Prints::Unknown,
            fields: None,
        };
        Call::new(site, query)
    }
}

impl<'a> Call<'a> {
    pub fn new(site: TaskTemplate<'a>, query: Query) -> Option<Self> {
        Some(Self { site, target: query.target()?.ok()?, query, stall: None })
    }

    pub fn renderer(&self) -> Renderer<'a> {
        self.site.renderer
    }

    /// Whether the template is known to make this query, and to depend on the result.
    pub fn is_needed(&self) -> bool {
        self.stall.is_some() || !(self.query.optional || self.query.conditional)
    }

    /// Nomad reports every request as missing until its first response, so a short wait is normal.
    pub fn has_just_stalled(&self) -> bool {
        let cluster = self.renderer().cluster;
        self.stall.is_some_and(|stall| !stall.is_fatal() && cluster.is_fresh(stall.event.time))
    }

    /// `[TAG.]NAME`, a key or a path.
    pub fn full_name(&self) -> String {
        self.target.tag.iter().chain([&self.target.name]).join(".")
    }

    fn makes(&self, function: Function, name: &str) -> bool {
        self.query.function.dependency() == function.dependency()
            && self.full_name().trim_matches('/') == name.trim_matches('/')
    }

    /// The datacenter that the query goes to, or `None` if Consul does not know the datacenter.
    pub fn consul(&self) -> Seen<Option<Consul<'a>>> {
        let Renderer { cluster, task, .. } = self.renderer();
        if self.target.foreign {
            let reason = "the query goes to another Consul namespace, partition, peer or cluster";
            let failure = Failure::new(FailureKind::Other, reason);
            return Err(cluster.mark_not_checked("a template's query", failure));
        }
        let own = self.renderer().consul()?;
        own.require_task_block(Some(task))?;
        own.require_namespace(self.target.namespace.as_deref().unwrap_or_default())?;
        let Some(named) = &self.target.datacenter else { return Ok(Some(own)) };
        let known = own.datacenters()?.iter().find(|known| known.eq_ignore_ascii_case(named));
        known.map(|dc| own.in_datacenter(dc)).transpose()
    }

    /// The paths that a task may read under ACLs without a policy of its own.
    pub fn own_variable_paths(&self) -> [String; 4] {
        let (group, task) = (self.renderer().group, self.renderer().task);
        let job = JobKey::origin(group.job);
        let steps = ["nomad/jobs", &job.id, &group.name, &task.name];
        [1, 2, 3, 4].map(|depth| steps[..depth].join("/"))
    }

    /// The Nomad namespace that the query goes to. Fails if the query goes to another region.
    pub fn namespace(&self) -> Seen<String> {
        let Renderer { cluster, group, .. } = self.renderer();
        if let Some(region) = &self.target.region
            && *region != cluster.agent()?.config.region
        {
            let failure =
                Failure::new(FailureKind::Other, "the query goes to another Nomad region");
            return Err(cluster.mark_not_checked("a template's query", failure));
        }
        Ok(self.target.namespace.clone().unwrap_or_else(|| group.job_key().namespace))
    }
}
