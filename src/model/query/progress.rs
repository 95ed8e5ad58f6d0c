//! Whether a task has rendered its templates, according to the task events.

use super::Renderer;
use crate::parse::error::{ErrorKind, EventKind};
use crate::parse::template::Function;
use crate::snapshot::nomad::{Alloc, TaskEvent, TaskState};

/// A task that waits for a template, or that a template has killed.
#[derive(Clone, Copy)]
pub struct Stall<'a> {
    pub alloc: &'a Alloc,
    pub state: &'a TaskState,
    pub event: &'a TaskEvent,
}

impl<'a> Renderer<'a> {
    /// The task's state in each allocation that should run and has this version of the job.
    pub fn runs(self) -> Vec<(&'a Alloc, &'a TaskState)> {
        self.attempts().into_iter().filter(|(alloc, _)| should_run(alloc)).collect()
    }

    /// The same, with the allocations that Nomad has stopped or replaced.
    fn attempts(self) -> Vec<(&'a Alloc, &'a TaskState)> {
        let allocs = self.cluster.allocs_of(self.group).unwrap_or_default().into_iter();
        allocs
            .filter(|alloc| alloc.job_version == self.group.job.version)
            .filter_map(|alloc| Some((alloc, alloc.task_states.get(&self.task.name)?)))
            .collect()
    }

    /// A task starts only once all its templates have rendered.
    pub fn has_rendered(self) -> bool {
        self.runs().iter().any(|(_, state)| state.started_at.is_set())
    }

    /// Newest first. A failure is ignored once the task has started again in any allocation.
    pub fn stalls(self) -> Vec<Stall<'a>> {
        // Cached, because every template rule calls this and most tasks have no events.
        let has_events = || Ok(self.attempts().iter().any(|(_, state)| !state.events.is_empty()));
        let key = format!("events of {:p}", self.task);
        if !self.cluster.cached(&key, has_events).is_ok_and(|has_events| *has_events) {
            return Vec::new();
        }
        let mut runs = self.attempts();
        let last_start = runs.iter().map(|(_, state)| state.started_at).max().unwrap_or_default();
        // A replacement shows nothing until it has tried the template too. Meanwhile, the
        // allocation that it replaces is the only evidence.
        let is_untried = |state: &TaskState| {
            let has_tried = |event: &TaskEvent| {
                event.kind() == EventKind::WaitingForTemplate
                    || event.message.is(ErrorKind::TemplateFailed)
            };
            !state.started_at.is_set() && !state.events.iter().any(has_tried)
        };
        let is_undecided =
            runs.iter().all(|(alloc, state)| !should_run(alloc) || is_untried(state));
        runs.retain(|(it, _)| should_run(it) || (is_undecided && it.client_status == "failed"));
        let stall = |&(alloc, state): &(&'a Alloc, &'a TaskState)| {
            // At `healthy_deadline`, Nomad adds an event and does not repeat what is missing.
            let last = state.events.iter().rfind(|it| it.kind() != EventKind::AllocUnhealthy);
            let waiting = last.filter(|event| {
                alloc.is_live()
                    && state.state == "pending"
                    && event.kind() == EventKind::WaitingForTemplate
            });
            let failed = || {
                let is_failure = |event: &&TaskEvent| event.message.is(ErrorKind::TemplateFailed);
                state.events.iter().rfind(is_failure).filter(|event| event.time > last_start)
            };
            waiting.or_else(failed).map(|event| Stall { alloc, state, event })
        };
        let mut stalls: Vec<_> = runs.iter().filter_map(stall).collect();
        stalls.sort_by_key(|stall| std::cmp::Reverse(stall.event.time));
        stalls
    }
}

fn should_run(alloc: &Alloc) -> bool {
    alloc.desired_status == "run"
}

impl<'a> Stall<'a> {
    pub fn is_fatal(self) -> bool {
        self.event.message.is(ErrorKind::TemplateFailed)
    }

    /// Whether the template indexed past the end of a list, as happens with an empty result.
    pub fn is_index_out_of_range(self) -> bool {
        self.is_fatal() && self.event.message.is(ErrorKind::IndexOutOfRange)
    }

    /// Whether ACLs denied the request.
    pub fn is_refusal(self) -> bool {
        let error = self.event.message.error();
        error.status() == Some(403)
            || error.is_any(&[ErrorKind::UnknownToken, ErrorKind::PermissionDenied])
    }

    /// The requests in the event, each with its `[TAG.]NAME` or path. Nomad lists at most three.
    pub fn dependencies(self) -> impl Iterator<Item = (Function, &'a str)> {
        self.event.message.error().queries()
    }
}
