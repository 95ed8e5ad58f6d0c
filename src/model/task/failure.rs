//! The current failures of a group's tasks, without the failures that are over.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use itertools::Itertools;
use jiff::SignedDuration;

use crate::facts::{Cluster, Group, Seen};
use crate::parse::error::{ErrorKind, EventKind};
use crate::snapshot::Time;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Alloc, Task, TaskEvent, TaskState};
use crate::text::prose::{count, duration, list};

/// Failures that are further apart than this do not count as a loop.
const LONGEST_LOOP: SignedDuration = SignedDuration::from_mins(15);

/// One failure after a longer run is no reason to doubt the next run.
const SHORT_RUN: SignedDuration = SignedDuration::from_mins(2);

/// A task that keeps failing, or that failed and ended its allocation.
pub struct TaskFailure<'a> {
    pub alloc: &'a Alloc,
    pub task: &'a str,
    pub state: &'a TaskState,
    /// Oldest first, and never empty.
    pub failures: Vec<&'a TaskEvent>,
    /// The replacement allocation, which has not yet run long enough to count as healthy.
    pub successor: Option<&'a Alloc>,
}

impl<'a> TaskFailure<'a> {
    pub fn last(&self) -> &'a TaskEvent {
        self.failures[self.failures.len() - 1]
    }

    /// The allocation and its last failure, as evidence.
    pub fn describe(&self, cluster: &Cluster) -> String {
        let (alloc, event) = (self.alloc, self.last());
        let (ago, restarts) =
            (duration(cluster.age(event.time)), count(self.state.restarts as usize, "restart"));
        let repeated = if self.has_failed_again() {
            "; this allocation replaced another failed allocation"
        } else {
            ""
        };
        format!(
            "{} on {}, {ago} ago: {}: {}; {restarts}{repeated}",
            alloc.short_id(),
            alloc.node_name,
            event.r#type,
            alloc.quote(&event.message, "status")
        )
    }

    /// Whether it is too early to tell: the task has failed only recently, or it runs again.
    pub fn is_settling(&self, cluster: &Cluster) -> bool {
        let is_loop = self.has_failed_again()
            || (self.successor.is_none() && self.failures.len() > 1 && self.state.restarts > 1);
        match self.time_running(cluster) {
            Some(running) => !is_loop || running > self.time_to_prove(),
            None => !is_loop && cluster.is_fresh(self.began()),
        }
    }

    /// A first start that ends in a timeout has been failing for all of that time.
    fn began(&self) -> Time {
        let first = self.failures[0];
        let has_waited = !self.state.started_at.is_set() && first.message.is(ErrorKind::Timeout);
        if has_waited { self.alloc.create_time } else { first.time }
    }

    /// How long the task has been running again, here or in the successor.
    fn time_running(&self, cluster: &Cluster) -> Option<SignedDuration> {
        let now = self.successor.map_or(Some(self.state), |it| it.task_states.get(self.task))?;
        (now.state == "running").then(|| cluster.age(now.started_at))
    }

    /// How long the task must run to have run clearly longer than before each of its failures.
    fn time_to_prove(&self) -> SignedDuration {
        /// The time that an exit needs to reach the servers.
        const REPORTING_DELAY: SignedDuration = SignedDuration::from_secs(1);
        let run_before = |failure: &&TaskEvent| {
            let mut events = self.state.events.iter().filter(|event| event.time <= failure.time);
            let start = events.rfind(|event| event.kind() == EventKind::Started);
            let has_run = failure.kind() != EventKind::StartFailed;
            start.filter(|_| has_run).map(|start| failure.time.since(start.time))
        };
        // Only the latest runs, because the run before a loop may have lasted for months.
        let runs = self.failures.iter().rev().take(2).filter_map(run_before);
        let longest =
            runs.reduce(|last, before| if before > LONGEST_LOOP { last } else { last.max(before) });
        longest.unwrap_or_default() * 3 / 2 + REPORTING_DELAY
    }

    /// Whether the task failed after a short run, and its new run has not proved itself yet.
    fn may_fail_again(&self, cluster: &Cluster) -> bool {
        let needed = self.time_to_prove();
        self.last().kind() != EventKind::StartFailed
            && needed < SHORT_RUN
            && self.time_running(cluster).is_some_and(|running| running <= needed)
    }

    /// Whether the allocation failed soon after it replaced another failed allocation.
    pub fn has_failed_again(&self) -> bool {
        let placed = self.alloc.reschedule_tracker.events.last();
        placed.is_some_and(|at| self.failures[0].time.since(at.reschedule_time) < LONGEST_LOOP)
    }

    /// Whether the same task in a later allocation has succeeded, or has run twice as long.
    fn is_outlived_by(&self, successor: &Alloc, cluster: &Cluster) -> bool {
        /// For a task that fails at once, twice as long proves nothing.
        const MIN_UPTIME: SignedDuration = SignedDuration::from_secs(10);
        let lasted = self.last().time.since(self.alloc.create_time);
        let began = match successor.task_states.get(self.task) {
            Some(state) if state.state == "dead" && !state.failed => return true,
            Some(state) if state.restarts > 0 => successor.create_time,
            Some(state) if state.started_at.is_set() => state.started_at,
            _ => return cluster.age(successor.create_time) > LONGEST_LOOP,
        };
        cluster.age(began) > MIN_UPTIME.max(lasted * 2)
    }
}

/// A task's failures, oldest first. An exit that Nomad or an operator requested is not a failure.
pub fn failures(state: &TaskState, runs_to_an_end: bool) -> Vec<&TaskEvent> {
    use EventKind::*;
    let mut was_asked = false;
    let is_failure = |event: &&TaskEvent| match event.kind() {
        Started => {
            was_asked = false;
            false
        }
        RestartByTemplate | RestartByRequest | Killing | GroupEnded | SiblingFailed => {
            was_asked = true;
            false
        }
        kind @ (RestartByCheck | KillingForFailure | KillingForTimeout) => {
            was_asked = true;
            kind != KillingForFailure || state.failed
        }
        Exited => {
            !was_asked && (event.exit_code != 0 || event.is_out_of_memory() || !runs_to_an_end)
        }
        // A hook that fails after a client's restart also ends the task that was running.
        StartFailed => {
            was_asked = true;
            true
        }
        _ => false,
    };
    state.events.iter().filter(is_failure).collect()
}

/// Why an allocation was marked unhealthy although its tasks ran. Nomad's own event blames
/// `min_healthy_time`, and the results of the checks are deleted with the allocation.
pub fn suspected_checks(group: Group, alloc: &Alloc) -> Option<String> {
    let ran = |task: &Task| {
        let state = alloc.task_states.get(&task.name);
        state.is_some_and(|it| it.started_at.is_set() && failures(it, false).is_empty())
    };
    let names = group.all_services().flat_map(|service| &service.spec.checks);
    let names = names.map(|check| format!("\"{}\"", check.name.replace('"', ""))).unique();
    let names = names.collect_vec();
    let is_suspect = alloc.deployment_status.healthy == Some(false)
        && !names.is_empty()
        && group.tasks.iter().filter(|task| !task.is_one_off()).all(ran);
    is_suspect.then(|| {
        format!(
            "the tasks ran, so most likely a check did not pass within healthy_deadline ({}). The \
             checks are: {}",
            duration(group.healthy_deadline()),
            list(names)
        )
    })
}

pub fn task_failures<'s>(cluster: &Cluster<'s>, group: Group) -> Seen<Vec<TaskFailure<'s>>> {
    let allocs = cluster.allocs_of(group)?;
    let is_failed = |alloc: &&Alloc| alloc.has_failed();
    let failed: HashMap<_, _> =
        allocs.iter().copied().filter(is_failed).map(|alloc| (&alloc.id, alloc)).collect();
    let mut task_failures = Vec::new();
    for alloc in allocs.iter().filter(|alloc| alloc.is_live()) {
        let own = task_failures_in(cluster, group, alloc);
        let rescheduled = alloc.reschedule_tracker.events.last();
        task_failures.extend(match rescheduled.and_then(|event| failed.get(&event.previous)) {
            Some(previous) if own.is_empty() => inherited(cluster, group, previous, alloc),
            _ => own,
        });
    }
    let unreplaced = unreplaced_allocs(cluster, group)?.into_iter().filter(is_failed);
    task_failures.extend(unreplaced.flat_map(|alloc| task_failures_in(cluster, group, alloc)));
    Ok(task_failures)
}

fn task_failures_in<'s>(
    cluster: &Cluster<'s>,
    group: Group,
    alloc: &'s Alloc,
) -> Vec<TaskFailure<'s>> {
    let tasks = alloc.task_states.iter().filter(|(_, state)| !state.events.is_empty());
    let task_failures = tasks.filter_map(|(task, state)| {
        let may_end = group.task(task).is_none_or(|it| it.is_one_off() || is_worker(group, it));
        let failures = failures(state, group.job.is_batch() || may_end);
        let last = *failures.last()?;
        let failure = TaskFailure { alloc, task, state, failures, successor: None };
        let is_now = match state.state.as_str() {
            "running" => is_looping(cluster, &failure.failures) || failure.may_fail_again(cluster),
            "pending" => state.started_at <= last.time,
            _ => state.failed || last.kind() == EventKind::KillingForTimeout,
        };
        is_now.then_some(failure)
    });
    task_failures.collect()
}

/// Whether the task may exit as often as it likes: it serves nothing, and its restart delays alone
/// fill the interval, so that its attempts never run out.
pub fn is_worker(group: Group, task: &Task) -> bool {
    let always_restarts = task.restart_policy.as_ref().is_some_and(|it| {
        it.mode == "delay" && it.attempts.saturating_mul(it.delay) >= it.interval
    });
    always_restarts && group.ports().next().is_none() && group.all_services().next().is_none()
}

/// The failures of the previous allocation, because each replacement in a reschedule loop looks
/// healthy for a moment. A new job version inherits no failures.
fn inherited<'s>(
    cluster: &Cluster<'s>,
    group: Group,
    previous: &'s Alloc,
    alloc: &'s Alloc,
) -> Vec<TaskFailure<'s>> {
    // On the same node, nothing shows that the failure is over until the task has started.
    let waits = |failure: &TaskFailure| {
        alloc.node_id == previous.node_id
            && alloc.task_states.get(failure.task).is_none_or(|it| !it.started_at.is_set())
            && cluster.age(alloc.create_time) < SHORT_RUN
    };
    let is_unproven = |failure: &TaskFailure| match failure.has_failed_again() {
        true => !failure.is_outlived_by(alloc, cluster),
        false => failure.failures.len() > 1 && (failure.may_fail_again(cluster) || waits(failure)),
    };
    (task_failures_in(cluster, group, previous).into_iter())
        .filter(|_| previous.job_version == alloc.job_version)
        .map(|failure| TaskFailure { successor: Some(alloc), ..failure })
        .filter(is_unproven)
        .collect()
}

/// A running task counts as looping until it has run twice as long as its previous run.
fn is_looping(cluster: &Cluster, failures: &[&TaskEvent]) -> bool {
    let [.., before, last] = failures else { return false };
    let period = last.time.since(before.time);
    period < LONGEST_LOOP && cluster.age(last.time) < period * 2
}

/// Allocations that failed or were lost, and have no replacement.
pub fn unreplaced_allocs<'s>(cluster: &Cluster<'s>, group: Group) -> Seen<Vec<&'s Alloc>> {
    let allocs = cluster.allocs_of(group)?;
    if !allocs.iter().any(|alloc| alloc.has_ended()) {
        return Ok(Vec::new());
    }
    let lacks_room = allocs.iter().filter(|alloc| alloc.is_live()).count() < group.count;
    let is_system = group.job.is_system();
    let slot = |alloc: &'s Alloc| if is_system { &alloc.node_id } else { &alloc.name };
    let mut newest = indexmap::IndexMap::<_, &Alloc>::new();
    // Up to Nomad 1.7, allocations outlive a purge, after which the job's versions start at 0.
    let is_of_purged_job = |alloc: &Alloc| {
        alloc.has_ended()
            && alloc.job_version > group.job.version
            && alloc.create_time < group.job.submit_time
    };
    for alloc in allocs.into_iter().filter(|alloc| !is_of_purged_job(alloc)) {
        let known = newest.entry(slot(alloc)).or_insert(alloc);
        *known = std::cmp::max_by_key(*known, alloc, |alloc| {
            (alloc.job_version, alloc.is_live(), alloc.create_time)
        });
    }
    let mut unreplaced = Vec::new();
    for alloc in
        newest.into_values().filter(|alloc| alloc.has_failed() || alloc.client_status == "lost")
    {
        let is_current = alloc.job_version == group.job.version;
        let is_missed = match is_system {
            true => {
                is_current
                    && alloc.desired_status == "run"
                    && cluster.node_stub(&alloc.node_id)?.is_some_and(|node| node.takes_work())
            }
            false => {
                alloc.index() < group.count
                    && (lacks_room || (is_current && alloc.deployment_status.canary))
            }
        };
        unreplaced.extend(is_missed.then_some(alloc));
    }
    Ok(unreplaced)
}

/// The failed and lost allocations of a service or system job that Nomad will not replace.
pub fn abandoned_allocs<'s>(cluster: &Cluster<'s>, group: Group) -> Seen<Vec<&'s Alloc>> {
    if group.job.is_batch() {
        return Ok(Vec::new());
    }
    let mut unreplaced = unreplaced_allocs(cluster, group)?;
    unreplaced.retain(|alloc| !alloc.deployment_status.canary);
    let has_failed = unreplaced.iter().any(|alloc| alloc.has_failed());
    Ok(if has_failed && has_pending_evaluation(cluster, group)? { Vec::new() } else { unreplaced })
}

/// Whether the job has a pending evaluation.
pub fn has_pending_evaluation(cluster: &Cluster, group: Group) -> Seen<bool> {
    let key = group.job_key();
    let evaluations = cluster.get(nomad::job_evaluations(&key.id, &key.namespace))?;
    Ok(evaluations.iter().any(|evaluation| evaluation.status == "pending"))
}

/// The IDs of the nodes on which a task event reports a full disk. Complete for the nodes in scope.
pub fn nodes_without_space(cluster: &Cluster) -> Seen<Rc<HashSet<String>>> {
    cluster.cached("nodes with no space left", || {
        let reports_full_disk = |alloc: &&Alloc| {
            let mut events = alloc.task_states.values().flat_map(|state| &state.events);
            // Each restart's message is unique and holds no error, so it is not worth parsing.
            events.any(|event| {
                event.kind() != EventKind::Restarting && event.message.is(ErrorKind::NoSpace)
            })
        };
        Ok(cluster
            .allocs_on_nodes_in_scope()?
            .iter()
            .filter(reports_full_disk)
            .map(|alloc| alloc.node_id.clone())
            .collect::<HashSet<_>>())
    })
}
