//! One failure of a task, with what is needed to find its cause.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Deref;

use itertools::Itertools;
use jiff::SignedDuration;

use super::failure::{TaskFailure, task_failures};
use super::local_node::LocalNode;
use super::log::Log;
use super::run::TaskRun;
use crate::facts::{Cluster, Group, Seen};
use crate::parse::error::{Error, ErrorKind, EventKind, Part};
use crate::snapshot::nomad::{Task, TaskEvent};

/// How many allocations of one task are examined, however many fail.
const SAMPLES: usize = 2;
/// A task that exits sooner has failed while it was starting.
const STARTUP: SignedDuration = SignedDuration::from_mins(1);

pub struct FailedTask<'a> {
    pub run: TaskRun<'a>,
    /// The last failure.
    pub event: &'a TaskEvent,
    pub failure: TaskFailure<'a>,
}

impl<'a> Deref for FailedTask<'a> {
    type Target = TaskRun<'a>;

    fn deref(&self) -> &Self::Target {
        &self.run
    }
}

/// The groups in scope that have a failing task. Many rules ask, and most groups have none.
pub fn failing_groups<'a>(cluster: &Cluster<'a>) -> Vec<Group<'a>> {
    let key = |group: &Group| (group.job_key(), group.name.clone());
    let failing = cluster.cached("groups with a failing task", || {
        let fails = |group: &Group| task_failures(cluster, *group).is_ok_and(|it| !it.is_empty());
        Ok(cluster.groups().filter(fails).map(|group| key(&group)).collect::<HashSet<_>>())
    });
    let failing = failing.unwrap_or_default();
    let groups = (!failing.is_empty()).then(|| cluster.groups()).into_iter().flatten();
    groups.filter(|group| failing.contains(&key(group))).collect()
}

impl<'a> FailedTask<'a> {
    /// The task's latest failures on different nodes. A failure on this host comes first.
    ///
    /// Only the job's current version counts, because a cause is compared with the job's text. An
    /// older snapshot does not have that text.
    pub fn samples(cluster: &'a Cluster<'a>, group: Group<'a>, task: &'a Task) -> Seen<Vec<Self>> {
        let mut failures = task_failures(cluster, group)?;
        failures.retain(|it| {
            it.task == task.name && it.alloc.job_version == group.job.version && task.user.is_some()
        });
        failures.sort_by_key(|it| (it.state.state == "running", Reverse(it.last().time)));
        let mut failures = failures.into_iter().unique_by(|it| &it.alloc.node_id).collect_vec();
        if failures.len() > 1 {
            failures.sort_by_cached_key(|it| LocalNode::of(cluster, &it.alloc.node_id).is_none());
        }
        let sample = |failure: TaskFailure<'a>| {
            let run = TaskRun { cluster, group, task, alloc: failure.alloc };
            Self { run, event: failure.last(), failure }
        };
        Ok(failures.into_iter().take(SAMPLES).map(sample).collect())
    }

    /// The error with which Nomad or the driver failed to start the task.
    pub fn start_error(&self) -> Option<&'a Error> {
        let kinds = [EventKind::StartFailed, EventKind::KillingForFailure];
        kinds.contains(&self.event.kind()).then(|| self.event.message.error())
    }

    /// Whether the program itself ended with an error code.
    pub fn has_crashed(&self) -> bool {
        let event = self.event;
        event.kind() == EventKind::Exited && event.exit_code != 0 && !event.is_out_of_memory()
    }

    /// The log of a task that crashed. The mesh's rules read the logs of sidecars.
    pub fn log(&self) -> Option<Log<'a>> {
        let is_worth_reading = self.has_crashed() && self.task.kind.is_empty();
        is_worth_reading.then(|| Log::of(self.cluster, self.alloc, &self.task.name).ok()?)?
    }

    /// The error with which the log ends. Nothing dates that error, so it counts only for a task
    /// that crashed soon after its start.
    pub fn log_error(&self) -> Option<&'a Error> {
        Some(&self.log().filter(|_| self.was_starting())?.last_error()?.error)
    }

    /// Whether the log ends with a missing file or module that has the name of `command`. An
    /// interpreter reports that, if `command` is the interpreter's own name.
    pub fn misses_its_own_name(&self) -> bool {
        let file_name = |path: &'a str| path.rsplit('/').next();
        let command = self.task.config_text("command").and_then(file_name);
        self.log_error().is_some_and(|error| {
            let mut names = error.parts(Part::Path).chain(error.parts(Part::Name));
            error.is_any(&[ErrorKind::NoSuchFile, ErrorKind::ModuleMissing])
                && names.any(|name| file_name(name) == command)
        })
    }

    pub fn was_starting(&self) -> bool {
        self.run_time().is_some_and(|time| time < STARTUP)
    }

    /// How long the task had run when it failed.
    pub fn run_time(&self) -> Option<SignedDuration> {
        let mut events = self.failure.state.events.iter().filter(|it| it.time <= self.event.time);
        let start = events.rfind(|event| event.kind() == EventKind::Started)?;
        Some(self.event.time.since(start.time))
    }
}
