//! A task in one allocation.

use itertools::Itertools;

use super::local_node::LocalNode;
use crate::facts::{Cluster, Group, Seen};
use crate::model::registry::{DeployedService, FailedCheck};
use crate::snapshot::docker::Image;
use crate::snapshot::nomad::{Alloc, Node, Task};

#[derive(Clone, Copy)]
pub struct TaskRun<'a> {
    pub cluster: &'a Cluster<'a>,
    pub group: Group<'a>,
    pub task: &'a Task,
    pub alloc: &'a Alloc,
}

impl<'a> TaskRun<'a> {
    /// The running tasks of one allocation, if a service of theirs fails its checks in every
    /// allocation, and has had time to start.
    pub fn failing_checks(cluster: &'a Cluster<'a>, group: Group<'a>) -> Seen<Vec<Self>> {
        let mut runs = Vec::new();
        for service in group.all_services().filter(|service| !service.checks.is_empty()) {
            let Some(deployed) = DeployedService::of(cluster, service)? else { continue };
            let Some((alloc, listing)) = deployed.listed().next() else { continue };
            let is_failing = match listing.instance() {
                Some(_) => deployed
                    .listed()
                    .all(|(_, it)| it.instance().is_some_and(|it| !it.is_passing())),
                None => !deployed.failing_everywhere(cluster)?.is_empty(),
            };
            // If the application rejects the check's request, the check itself is wrong.
            let is_rejected = |it| {
                FailedCheck::of_instance(cluster, it).iter().any(|it| it.rejection().is_some())
            };
            if !is_failing
                || listing.instance().is_some_and(is_rejected)
                || deployed.is_starting(cluster, alloc)
                || alloc.job_version != group.job.version
            {
                continue;
            }
            let serves = |task: &&Task| match service.task {
                Some(own) => own.name == task.name,
                None => task.lifecycle.is_none() && task.kind.is_empty(),
            };
            // An older snapshot has no log, and does not have the job's text.
            let runs_now = |task: &&Task| {
                task.user.is_some()
                    && alloc.task_states.get(&task.name).is_some_and(|it| it.state == "running")
            };
            let tasks = group.spec.tasks.iter().filter(serves).filter(runs_now);
            runs.extend(tasks.map(|task| Self { cluster, group, task, alloc }));
        }
        Ok(runs.into_iter().unique_by(|run| &run.task.name).collect())
    }

    pub fn node(&self) -> Option<&'a Node> {
        self.cluster.optionally(|| self.cluster.node(&self.alloc.node_id)).ok()
    }

    pub fn local_node(&self) -> Option<LocalNode<'a>> {
        LocalNode::of(self.cluster, &self.alloc.node_id)
    }

    /// The task's image, if nclu runs on the node. Otherwise nothing is listed as not checked.
    pub fn local_image(&self) -> Option<&'a Image> {
        let image = || self.local_node()?.image(self.task);
        self.is_container().then(|| self.cluster.if_recorded(image))?
    }

    /// Whether the task's files come from an image.
    pub fn is_container(&self) -> bool {
        matches!(self.task.driver.as_str(), "docker" | "podman")
    }
}
