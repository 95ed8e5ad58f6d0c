//! One task group under one change: its nodes, its submitted file, and the simpler uses.

use std::rc::Rc;

use itertools::Itertools;

use super::super::table::Uses;
use super::super::{Agent, Change, Role, Upgrade};
use super::{Place, Use};
use crate::facts::{Cluster, Group, Seen};
use crate::model::config::Config;
use crate::parse::glob;
use crate::parse::job::Written;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Constraint, JobSource, Node, Task};
use crate::snapshot::{Failure, FailureKind};

/// How many nodes stand for a group's nodes, where each node costs a request.
const MAX_NODES: usize = 16;
/// The servers store a job's file from this release.
const STORES_SOURCE: [u64; 3] = [1, 6, 0];

pub type Found<'a> = Seen<Vec<Use<'a>>>;

#[derive(Clone, Copy)]
pub struct InGroup<'a> {
    pub upgrade: &'a Upgrade<'a, 'a>,
    pub change: &'a Change,
    pub group: Group<'a>,
}

/// A node on which the group runs, or could run.
pub struct Client<'a> {
    pub agent: &'a Agent<'a>,
    cluster: &'a Cluster<'a>,
    id: &'a str,
}

impl<'a> Client<'a> {
    pub fn node(&self) -> Seen<&'a Node> {
        self.cluster.node(self.id)
    }

    pub fn attribute(&self, name: &str) -> Seen<Option<&'a str>> {
        Ok(self.node()?.attribute(name))
    }

    pub fn config(&self) -> Seen<Rc<Config>> {
        self.agent.config(self.cluster)
    }
}

impl<'a> InGroup<'a> {
    pub fn find(self, uses: &Uses) -> Found<'a> {
        match uses {
            Uses::Job(used) => self.job_use(*used),
            Uses::Driver(name) => self.anywhere(self.tasks_with("Driver", |task| {
                (task.driver == *name).then(|| format!("has the driver {name}"))
            })),
            Uses::Functions(names) => {
                self.anywhere(self.calls(|it| names.iter().any(|n| n == it))?)
            }
            Uses::Attributes(names) => self.attributes(names),
            Uses::RemovedJobKeys(keys) if self.is_first() => {
                let written = self.written()?.unwrap_or_default().iter();
                let removed = written.filter(|it| keys.contains(&it.key));
                Ok(removed.map(|it| self.in_source(it).named(&it.key)).collect())
            }
            Uses::CountOver(limit) if self.is_first() => {
                let counts = self.group.job.task_groups.iter().map(|group| group.count);
                let total = counts.fold(0, usize::saturating_add);
                let found = || self.at(None, "Count", format!("has a total count of {total}"));
                Ok(Vec::from_iter((total > *limit).then(found)))
            }
            _ => Ok(Vec::new()),
        }
    }

    pub fn cluster(self) -> &'a Cluster<'a> {
        self.upgrade.cluster
    }

    /// A use in the whole job is reported for its first group.
    pub fn is_first(self) -> bool {
        std::ptr::eq(self.group.spec, &self.group.job.task_groups[0])
    }

    /// A use at `field` of the task or the group. `predicate` completes the evidence.
    pub fn at(self, task: Option<&'a Task>, field: &str, predicate: impl AsRef<str>) -> Use<'a> {
        let (group, task) = (self.group, task.map(|task| task.name.as_str()));
        let (step, owner) = match task {
            Some(task) => (format!("/Tasks/{task}"), format!("task \"{task}\" of {group}")),
            None => (String::new(), group.to_string()),
        };
        let path = match field.strip_prefix('/') {
            Some(from_job) => from_job.to_owned(),
            None => format!("{}{step}/{field}", group.path()),
        };
        let place = Place::Job { group, task, path, nodes: Vec::new() };
        let source = nomad::job(&group.job.id, &group.job.namespace);
        Use::new(place, source, format!("{owner} {}", predicate.as_ref()))
    }

    pub fn tasks(self) -> impl Iterator<Item = &'a Task> {
        self.group.spec.tasks.iter()
    }

    /// A use for each task for which `test` gives the evidence.
    pub fn tasks_with(
        self,
        field: &str,
        test: impl Fn(&'a Task) -> Option<String>,
    ) -> Vec<Use<'a>> {
        self.tasks().filter_map(|task| Some(self.at(Some(task), field, test(task)?))).collect()
    }

    /// The constraints of the job, the group and its tasks, each as a use.
    pub fn constraints(self, test: impl Fn(&Constraint) -> bool) -> Vec<(&'a Constraint, Use<'a>)> {
        let Group { job, spec } = self.group;
        let own = [(None, "/", &job.constraints), (None, "", &spec.constraints)];
        let owners = own.into_iter().chain(self.tasks().map(|it| (Some(it), "", &it.constraints)));
        let all = owners.flat_map(|(task, root, all)| {
            all.iter().enumerate().map(move |(index, it)| (task, root, index, it))
        });
        let found = all.filter(|(.., it)| test(it)).map(|(task, root, index, it)| {
            let field = format!("{root}Constraints/{index}");
            (it, self.at(task, &field, format!("has the constraint {it}")))
        });
        found.collect()
    }

    /// A field that older snapshots do not have.
    pub fn recorded<T>(self, field: Option<T>) -> Seen<T> {
        field.ok_or_else(|| {
            let failure =
                Failure::new(FailureKind::NotRecorded, "the snapshot does not contain this data");
            let failure = failure.remedy("save a new snapshot with `nclu snapshot`");
            self.cluster().mark_not_checked("some keys of the jobs", failure)
        })
    }

    /// The nodes of the group's allocations. For a group without any, the nodes of its datacenters
    /// and pool. A change on the clients leaves out the nodes that have the change already.
    pub fn clients(self) -> Seen<Vec<Client<'a>>> {
        let (upgrade, cluster, job) = (self.upgrade, self.cluster(), self.group.job);
        let allocs = cluster.allocs_of(self.group)?.into_iter().filter(|alloc| alloc.is_live());
        let ids = allocs.map(|alloc| &alloc.node_id).unique();
        let mut agents = ids.filter_map(|id| upgrade.agent_of_node(id)).collect_vec();
        if agents.is_empty() {
            agents.extend(upgrade.agents.iter().filter(|agent| {
                agent.node.is_some_and(|node| {
                    let pool = job.node_pool.as_str();
                    job.datacenters.iter().any(|it| glob::matches(it, &node.datacenter))
                        && (["", "all", &node.node_pool].contains(&pool)
                            || node.node_pool.is_empty())
                })
            }));
        }
        let is_of_servers = self.change.on == Some(Role::Server);
        let agents =
            agents.into_iter().filter(|it| is_of_servers || upgrade.brings(self.change, it));
        Ok(agents
            .filter_map(|agent| Some(Client { agent, cluster, id: &agent.node?.id }))
            .collect())
    }

    /// Keeps the uses if the change reaches any of the group's nodes.
    pub fn anywhere(self, found: Vec<Use<'a>>) -> Found<'a> {
        self.on_nodes(found, |_| Ok(true))
    }

    /// Keeps the uses if `test` holds for any of the group's nodes.
    pub fn on_nodes(
        self,
        found: Vec<Use<'a>>,
        test: impl Fn(&Client<'a>) -> Seen<bool>,
    ) -> Found<'a> {
        if found.is_empty() {
            return Ok(found);
        }
        let clients = self.clients()?;
        let asked = if self.cluster().scope.asks_every_node { usize::MAX } else { MAX_NODES };
        let affected = clients.iter().take(asked).filter(|it| test(it).unwrap_or(false));
        let names = affected.map(|client| client.agent.name).collect_vec();
        let with_nodes = |mut used: Use<'a>| {
            if let Place::Job { nodes, .. } = &mut used.place {
                nodes.clone_from(&names);
            }
            used
        };
        Ok(found.into_iter().filter(|_| !names.is_empty()).map(with_nodes).collect())
    }

    /// Like `on_nodes`, for a test of the nodes' settings. `test` holds for the defaults, so the
    /// uses are likely on a node whose settings cannot be read.
    pub fn unless_configured(
        self,
        found: Vec<Use<'a>>,
        test: impl Fn(&Config) -> bool,
    ) -> Found<'a> {
        let is_seen = std::cell::Cell::new(false);
        let found = self.on_nodes(found, |client| {
            let Ok(config) = client.config() else { return Ok(true) };
            is_seen.set(is_seen.get() || test(&config));
            Ok(test(&config))
        });
        Ok(found?.into_iter().map(|used| used.certain_if(is_seen.get())).collect())
    }

    /// `None` if the job was submitted without its file.
    pub fn source(self) -> Seen<Option<&'a JobSource>> {
        let mut servers = self.upgrade.agents.iter().filter(|agent| agent.server.is_some());
        if servers.any(|server| server.release < STORES_SOURCE) {
            return Ok(None);
        }
        let job = self.group.job;
        self.cluster().find(nomad::job_source(&job.id, &job.version.to_string(), &job.namespace))
    }

    /// The keys of the job's submitted file. `None` without a file in HCL.
    pub fn written(self) -> Seen<Option<&'a [Written]>> {
        Ok(self.source()?.and_then(|source| source.keys.as_deref()))
    }

    /// Whether the submitted file has this key for the group, and where.
    pub fn written_here(self, key: &str) -> Option<Option<&'a Written>> {
        let is_here = |it: &&Written| it.group.as_ref().is_none_or(|name| *name == self.group.name);
        Some(self.written().ok()??.iter().filter(is_here).find(|it| it.key == key))
    }

    pub fn in_source(self, written: &Written) -> Use<'a> {
        let Written { key, line, .. } = written;
        self.about_source(format!(
            "has {key} on line {line} of the file that it was submitted with"
        ))
    }

    pub fn about_source(self, predicate: impl AsRef<str>) -> Use<'a> {
        let job = self.group.job;
        let source = nomad::job_source(&job.id, &job.version.to_string(), &job.namespace);
        Use { source: source.to_string(), is_only_in_file: true, ..self.at(None, "/", predicate) }
    }

    /// The calls of these template functions.
    pub fn calls(self, is_wanted: impl Fn(&str) -> bool) -> Found<'a> {
        let mut found = Vec::new();
        for task in self.tasks() {
            for (index, template) in task.templates.iter().enumerate() {
                let functions = self.recorded(template.functions.as_ref())?;
                let calls = functions.iter().filter(|(name, _)| is_wanted(name)).collect_vec();
                let Some(line) = calls.iter().map(|(_, line)| line).min() else { continue };
                let (names, file) =
                    (calls.iter().map(|(name, _)| name).join(", "), &template.dest_path);
                let seen = format!("calls {names} from line {line} of the template for {file}");
                found.push(self.at(Some(task), &format!("Templates/{index}"), seen).named(names));
            }
        }
        Ok(found)
    }

    /// A node without the attribute is no worse off after the upgrade.
    fn attributes(self, names: &[String]) -> Found<'a> {
        let spec = self.group.spec;
        let dns = spec.networks.iter().flat_map(|network| &network.dns.servers);
        let services = self.group.all_services().map(|service| service.spec);
        let of_services = services.flat_map(|it| it.tags.iter().chain([&it.name, &it.address]));
        let texts = dns.chain(of_services).collect_vec();
        let mut all = Vec::new();
        for name in names {
            let variable = format!("${{attr.{name}}}");
            let constraints =
                self.constraints(|it| [&it.l_target, &it.r_target].contains(&&variable));
            let mut found = constraints.into_iter().map(|(_, used)| used).collect_vec();
            if texts.iter().any(|text| text.contains(&variable)) {
                found.push(self.at(
                    None,
                    "Name",
                    format!("has {variable} in a service or network"),
                ));
            }
            found.extend(self.tasks_with("Name", |task| {
                let named = self.recorded(task.node_attributes.as_ref()).ok()?;
                named
                    .contains(name)
                    .then(|| format!("has attr.{name} in its env, config or templates"))
            }));
            let found = self.on_nodes(found, |client| Ok(client.attribute(name)?.is_some()))?;
            all.extend(found.into_iter().map(|used| used.named(name)));
        }
        Ok(all)
    }
}
