//! The order in which a group's tasks run.

use jiff::SignedDuration;

use crate::facts::Group;
use crate::snapshot::Time;
use crate::snapshot::nomad::{Alloc, Task};

impl Task {
    /// Whether the task runs to completion before, beside or after the main tasks.
    pub fn is_one_off(&self) -> bool {
        self.lifecycle.as_ref().is_some_and(|phase| !phase.sidecar || phase.hook == "poststop")
    }
}

impl<'a> Group<'a> {
    /// How long the job allows an allocation to become healthy, or else Nomad's default.
    pub fn healthy_deadline(self) -> SignedDuration {
        let written = self.update.as_ref().map(|update| update.healthy_deadline);
        written
            .filter(|&it| it > 0)
            .map_or(SignedDuration::from_mins(5), SignedDuration::from_nanos)
    }

    /// How long the tasks must be well before the allocation is healthy. Zero if not recorded.
    pub fn min_healthy_time(self) -> SignedDuration {
        let written = self.update.as_ref().and_then(|update| update.min_healthy_time);
        SignedDuration::from_nanos(written.unwrap_or_default())
    }

    /// `None` if not recorded.
    pub fn progress_deadline(self) -> Option<SignedDuration> {
        self.update.as_ref()?.progress_deadline.map(SignedDuration::from_nanos)
    }

    /// The tasks that must end before the main tasks start.
    pub fn prestart_tasks(self) -> impl Iterator<Item = &'a Task> {
        self.spec.tasks.iter().filter(|task| {
            task.lifecycle.as_ref().is_some_and(|phase| phase.hook == "prestart" && !phase.sidecar)
        })
    }
}

/// A main task that waits for a prestart task, in an allocation whose status is running.
#[derive(Clone, Copy)]
pub struct PrestartWait<'a> {
    pub alloc: &'a Alloc,
    pub task: &'a str,
    pub prestart: &'a str,
    pub since: Time,
}

impl<'a> PrestartWait<'a> {
    pub fn of(group: Group<'a>, alloc: &'a Alloc) -> Option<Self> {
        if !alloc.is_running() || alloc.task_states.values().all(|task| task.state != "pending") {
            return None;
        }
        let in_state = |task: &'a Task, state: &str| {
            let found = alloc.task_states.get(&task.name).filter(|it| it.state == state)?;
            Some((task.name.as_str(), found.started_at))
        };
        let (prestart, since) =
            group.prestart_tasks().find_map(|task| in_state(task, "running"))?;
        let mut main = group.spec.tasks.iter().filter(|task| task.lifecycle.is_none());
        let (task, _) = main.find_map(|task| in_state(task, "pending"))?;
        Some(Self { alloc, task, prestart, since })
    }
}
