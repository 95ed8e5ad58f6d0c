//! Allocations in which a task should have started, and has neither started nor failed.

use std::collections::HashSet;

use super::failure::{is_worker, task_failures};
use super::lifecycle::PrestartWait;
use crate::facts::{Cluster, Group, Seen};
use crate::parse::error::EventKind;
use crate::snapshot::Time;
use crate::snapshot::nomad::{Alloc, Task, TaskEvent, TaskState};

/// Drivers that copy a chroot before each start, which takes minutes on a slow disk.
const CHROOT_DRIVERS: [&str; 2] = ["exec", "java"];

pub struct Pending<'a> {
    pub alloc: &'a Alloc,
    /// The task that is next to start. `None` if the client has reported no task yet.
    pub task: Option<(&'a str, &'a TaskState)>,
    /// When the allocation last made progress.
    pub since: Time,
    /// What may rightly take long, such as "a download".
    pub slow_step: Option<&'static str>,
}

impl<'s> Pending<'s> {
    pub fn all_of(cluster: &Cluster<'s>, group: Group) -> Seen<Vec<Self>> {
        let allocs = cluster.allocs_of(group)?;
        let is_waiting = |alloc: &&&Alloc| {
            alloc.is_live()
                && (alloc.client_status == "pending"
                    || (alloc.is_running() && next_task(group, alloc).is_some()))
                && PrestartWait::of(group, alloc).is_none()
                && !is_between_runs(group, alloc)
        };
        let mut waiting = allocs.iter().filter(is_waiting).peekable();
        if waiting.peek().is_none() {
            return Ok(Vec::new());
        }
        let failures = task_failures(cluster, group)?;
        let failing: HashSet<_> =
            failures.iter().map(|it| &it.successor.unwrap_or(it.alloc).id).collect();
        let waiting = waiting.filter(|alloc| !failing.contains(&alloc.id));
        Ok(waiting.map(|alloc| Self::new(group, alloc, &allocs)).collect())
    }

    fn new(group: Group, alloc: &'s Alloc, all: &[&Alloc]) -> Self {
        let task = next_task(group, alloc);
        // A replacement waits for the allocation that it replaces to stop.
        let replaced = || all.iter().filter(|it| it.name == alloc.name && !it.is_live());
        let states = alloc.task_states.values();
        let progress =
            states.flat_map(|it| [last_step(it).map(|event| event.time), Some(it.started_at)]);
        let progress = progress.flatten().chain(replaced().map(|it| it.modify_time));
        let last_kind = task.and_then(|(_, state)| last_step(state)).map(TaskEvent::kind);
        let has_chroot = group.tasks.iter().any(|it| CHROOT_DRIVERS.contains(&it.driver.as_str()));
        let slow_step = match last_kind {
            Some(EventKind::WaitingForTemplate) => None,
            Some(EventKind::Downloading) => Some("a download"),
            _ if replaced().any(|it| !it.has_ended()) => Some("the allocation that it replaces"),
            _ if group.volumes.values().any(|it| it.r#type == "csi") => Some("a CSI volume"),
            _ if has_chroot => Some("the copy of its chroot"),
            _ => None,
        };
        Self { alloc, task, since: progress.fold(alloc.create_time, Ord::max), slow_step }
    }

    pub fn last_event(&self) -> Option<&'s TaskEvent> {
        last_step(self.task?.1)
    }
}

/// Whether a worker that exits on purpose waits for its restart delay.
fn is_between_runs(group: Group, alloc: &Alloc) -> bool {
    next_task(group, alloc).is_some_and(|(name, state)| {
        group.task(name).is_some_and(|task| is_worker(group, task))
            && last_step(state).is_some_and(|event| event.kind() == EventKind::Restarting)
    })
}

/// Nomad marks an allocation unhealthy when a deadline passes, which is no progress.
fn last_step(state: &TaskState) -> Option<&TaskEvent> {
    state.events.iter().rfind(|event| event.kind() != EventKind::AllocUnhealthy)
}

/// The first pending task, in the order of the lifecycle hooks.
fn next_task<'a>(group: Group, alloc: &'a Alloc) -> Option<(&'a str, &'a TaskState)> {
    let turn = |task: &Task| match task.lifecycle.as_ref().map(|phase| phase.hook.as_str()) {
        Some("prestart") => Some(0),
        None => Some(1),
        Some("poststart") => Some(2),
        Some(_) => None,
    };
    let pending = alloc.task_states.iter().filter(|(_, state)| state.state == "pending");
    let due = pending.filter_map(|(name, state)| Some((turn(group.task(name)?)?, name, state)));
    due.min_by_key(|(turn, ..)| *turn).map(|(_, name, state)| (name.as_str(), state))
}
