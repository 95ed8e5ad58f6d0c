//! Tasks that fail before they start, according to their events.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::facts::{Cluster, Group, Seen};
use crate::parse::error::ErrorKind;
use crate::snapshot::nomad::{Alloc, TaskEvent};

pub struct FailedStart<'a> {
    pub alloc: &'a Alloc,
    pub task: &'a str,
    pub event: &'a TaskEvent,
}

impl<'a> FailedStart<'a> {
    /// The group's starts that failed with this error and have not worked since, newest first.
    pub fn all(cluster: &Cluster<'a>, group: Group, error: ErrorKind) -> Seen<Vec<Self>> {
        let failure = |alloc: &'a Alloc| {
            alloc.task_states.iter().find_map(|(task, state)| {
                let event = state.events_since_start().find(|event| event.message.is(error))?;
                Some(Self { alloc, task, event })
            })
        };
        let mut allocs = cluster.allocs_of(group)?;
        allocs.retain(|alloc| alloc.is_live() || alloc.job_version == group.job.version);
        allocs.sort_by_key(|alloc| Reverse(alloc.create_time));
        let (mut judged, mut failures) = (HashSet::new(), Vec::new());
        for alloc in allocs {
            let failure = failure(alloc);
            // A replacement that is still being set up has not shown that the fault is gone.
            let is_undecided = failure.is_none() && alloc.client_status == "pending";
            let slot = (&alloc.name, group.job.is_system().then_some(&alloc.node_id));
            if !is_undecided && judged.insert(slot) {
                failures.extend(failure);
            }
        }
        Ok(failures)
    }

    /// Whether this is the first attempt, and the attempt is recent.
    pub fn is_fresh(&self, cluster: &Cluster) -> bool {
        let restarts = self.alloc.task_states.get(self.task).map_or(0, |state| state.restarts);
        self.alloc.reschedule_tracker.events.is_empty()
            && restarts < 2
            && cluster.is_fresh(self.alloc.create_time)
    }
}
