//! A task group with its job, and the services that it declares.

use std::fmt;
use std::ops::Deref;

use super::JobKey;
use crate::snapshot::nomad::{Alloc, Job, Port, Service, Task, TaskGroup, Template};

#[derive(Clone, Copy)]
pub struct Group<'a> {
    pub job: &'a Job,
    pub spec: &'a TaskGroup,
}

impl<'a> Group<'a> {
    pub fn all_of(job: &'a Job) -> impl Iterator<Item = Self> {
        job.task_groups.iter().map(move |spec| Self { job, spec })
    }

    /// The allocation's group in this version of the job.
    pub fn of_alloc(job: &'a Job, alloc: &Alloc) -> Option<Self> {
        Self::all_of(job).find(|group| group.name == alloc.task_group)
    }

    pub fn job_key(self) -> JobKey {
        self.job.into()
    }

    /// The group's path in its job, for a fault that points into a job file.
    pub fn path(self) -> String {
        format!("TaskGroups/{}", self.name)
    }

    pub fn task(self, name: &str) -> Option<&'a Task> {
        self.spec.tasks.iter().find(|task| task.name == name)
    }

    /// `host`, `bridge`, `none` or `cni/NAME`.
    pub fn network_mode(self) -> &'a str {
        let mode = self.spec.networks.first().map(|network| network.mode.as_str());
        mode.filter(|mode| !mode.is_empty()).unwrap_or("host")
    }

    /// Whether the group's allocations have their own address, separate from the host's.
    pub fn has_own_network(self) -> bool {
        self.network_mode() == "bridge" || self.network_mode().starts_with("cni/")
    }

    /// The group's ports, then those of the older task-level `network` blocks.
    pub fn ports(self) -> impl Iterator<Item = &'a Port> {
        let of_tasks = self.spec.tasks.iter().flat_map(|task| &task.resources.networks);
        self.spec.networks.iter().chain(of_tasks).flat_map(|network| network.ports())
    }

    /// The group's services, then its tasks'.
    pub fn all_services(self) -> impl Iterator<Item = DeclaredService<'a>> {
        let declared = move |task, services: &'a [Service]| {
            services.iter().enumerate().map(move |(index, spec)| DeclaredService {
                group: self,
                task,
                spec,
                index,
            })
        };
        let of_tasks =
            self.spec.tasks.iter().flat_map(move |task| declared(Some(task), &task.services));
        declared(None, &self.spec.services).chain(of_tasks)
    }

    pub fn uses_consul(self) -> bool {
        self.all_services().any(|service| service.is_in_consul())
            || self.tasks.iter().flat_map(|task| &task.templates).any(Template::uses_consul)
    }

    /// The text with each `${…}` filled in. `None` if a value depends on the node or the
    /// allocation.
    pub fn interpolate(self, task: Option<&Task>, text: &str) -> Option<String> {
        let (mut done, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            let (name, after) = after.split_once('}')?;
            let value = match task {
                Some(task) => task.variable(self.job, self.spec, name),
                None => self.spec.variable(self.job, name),
            };
            done.extend([before, value.filter(|value| !value.contains("${"))?]);
            rest = after;
        }
        Some(done + rest)
    }
}

impl Deref for Group<'_> {
    type Target = TaskGroup;

    fn deref(&self) -> &TaskGroup {
        self.spec
    }
}

/// `job "web"`, or `job "web" group "app"` where the job has several.
impl fmt::Display for Group<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.job.task_groups.len() {
            1 => write!(f, "{}", self.job_key()),
            _ => write!(f, "{} group \"{}\"", self.job_key(), self.name),
        }
    }
}

/// A `service` block, with its group and task.
#[derive(Clone, Copy)]
pub struct DeclaredService<'a> {
    pub group: Group<'a>,
    /// `None` for a service of the group.
    pub task: Option<&'a Task>,
    pub spec: &'a Service,
    index: usize,
}

impl DeclaredService<'_> {
    /// The name in the registry, unless it differs from one allocation to the next.
    pub fn registered_name(self) -> Option<String> {
        self.group.interpolate(self.task, &self.name)
    }

    /// The service's path in its job, for a fault that points into a job file.
    pub fn path(self) -> String {
        let task = self.task.map(|task| format!("/Tasks/{}", task.name)).unwrap_or_default();
        format!("{}{task}/Services/{}", self.group.path(), self.index)
    }
}

impl Deref for DeclaredService<'_> {
    type Target = Service;

    fn deref(&self) -> &Service {
        self.spec
    }
}
