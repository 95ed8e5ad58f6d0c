//! A task that has templates, and each template's place in it.

use std::fmt;
use std::ops::Deref;

use crate::facts::{Cluster, Consul, Group, Seen};
use crate::parse::template::Scan;
use crate::snapshot::nomad::{Job, Task, TaskGroup, Template};

#[derive(Clone, Copy)]
pub struct Renderer<'a> {
    pub cluster: &'a Cluster<'a>,
    pub group: Group<'a>,
    pub task: &'a Task,
}

/// One of a task's templates.
#[derive(Clone, Copy)]
pub struct TaskTemplate<'a> {
    pub renderer: Renderer<'a>,
    index: usize,
}

/// Wraps a template from outside Nomad in an otherwise empty proposed job.
pub fn standalone(name: &str, namespace: &str, scan: Scan) -> Job {
    let template = Template { scan, standalone: true, ..Template::default() };
    let task = Task { templates: vec![template], ..Task::default() };
    Job {
        id: name.to_owned(),
        namespace: namespace.to_owned(),
        task_groups: vec![TaskGroup { count: 1, tasks: vec![task], ..TaskGroup::default() }],
        proposed: true,
        ..Job::default()
    }
}

impl<'a> Renderer<'a> {
    /// The tasks in scope. A group with count 0 is skipped, unless its job is proposed.
    pub fn all(cluster: &'a Cluster<'a>) -> impl Iterator<Item = Self> {
        let groups = cluster.groups().filter(|group| group.count > 0 || group.job.proposed);
        groups.flat_map(move |group| {
            let tasks = group.spec.tasks.iter().filter(|task| !task.templates.is_empty());
            tasks.map(move |task| Self { cluster, group, task })
        })
    }

    pub fn sites(self) -> impl Iterator<Item = TaskTemplate<'a>> {
        (0..self.task.templates.len()).map(move |index| TaskTemplate { renderer: self, index })
    }

    pub fn is_standalone(self) -> bool {
        self.task.templates.iter().any(|template| template.standalone)
    }

    /// The Consul datacenter that the task queries, unless a query names another datacenter.
    pub fn consul(self) -> Seen<Consul<'a>> {
        match self.is_standalone() {
            true => Ok(Consul { cluster: self.cluster, dc: "" }),
            false => self.cluster.consul()?.of_group(self.group),
        }
    }
}

/// `job "web"`, with the task where the group has several, or the name of a template's file.
impl fmt::Display for Renderer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.group.tasks.len() {
            _ if self.is_standalone() => f.write_str(&self.group.job.id),
            1 => write!(f, "{}", self.group),
            _ => write!(f, "{} task \"{}\"", self.group, self.task.name),
        }
    }
}

impl TaskTemplate<'_> {
    /// The path of the template's text in the job, for a fault that points into a job file.
    pub fn path(self) -> String {
        let Renderer { group, task, .. } = self.renderer;
        format!("{}/Tasks/{}/Templates/{}/EmbeddedTmpl", group.path(), task.name, self.index)
    }
}

impl Deref for TaskTemplate<'_> {
    type Target = Template;

    fn deref(&self) -> &Template {
        &self.renderer.task.templates[self.index]
    }
}
