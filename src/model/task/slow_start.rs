//! How long an allocation needed to start, when that was longer than its `healthy_deadline`.

use itertools::Itertools;
use jiff::SignedDuration;

use crate::facts::{Cluster, Group, Seen};
use crate::model::registry::DeployedService;
use crate::parse::error::EventKind;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Alloc, TaskState};

/// An allocation that was marked unhealthy, has never restarted a task, and is well now.
pub struct SlowStart<'a> {
    /// The task that started last, and how long after the deadline's clock began.
    pub last_task: (&'a str, SignedDuration),
    /// What took longest before that task started.
    pub longest_step: Option<(String, SignedDuration)>,
    /// The time to become healthy. For a group with checks this is an upper limit, because neither
    /// Nomad nor Consul records when a check began to pass.
    pub needed: SignedDuration,
    pub has_checks: bool,
}

impl<'a> SlowStart<'a> {
    pub fn of(cluster: &Cluster, group: Group<'a>, alloc: &'a Alloc) -> Seen<Option<Self>> {
        // An in-place update starts the clock again.
        let began = alloc.create_time.max(group.job.submit_time);
        let lasting = group.spec.tasks.iter().filter(|task| !task.is_one_off());
        let starts = lasting.map(|task| {
            let state = alloc.task_states.get(&task.name).filter(|it| it.state == "running")?;
            Some((task.name.as_str(), state.started_at.since(began)))
        });
        let starts = starts.collect::<Option<Vec<_>>>().unwrap_or_default();
        let Some(last_task) = starts.into_iter().max_by_key(|(_, after)| *after) else {
            return Ok(None);
        };
        let has_checks = group.all_services().any(|service| !service.checks.is_empty());
        let ready = if has_checks { cluster.age(began) } else { last_task.1 };
        let needed = ready.saturating_add(group.min_healthy_time());
        let is_slow = (has_checks || needed > group.healthy_deadline())
            && alloc.task_states.values().all(|task| task.restarts == 0)
            && passes_checks(cluster, group, alloc)?;
        let longest_step = longest_step(group, alloc);
        Ok(is_slow.then_some(Self { last_task, longest_step, needed, has_checks }))
    }

    /// Whether the tasks started too late for the deadline, whatever their checks did.
    pub fn is_proven(&self, group: Group) -> bool {
        self.last_task.1.saturating_add(group.min_healthy_time()) > group.healthy_deadline()
    }

    /// A `healthy_deadline` with half as much time to spare, in minutes.
    pub fn enough_minutes(&self, group: Group) -> i64 {
        // The upper limit grows for as long as the allocation runs, and soon says little.
        let plausible =
            group.healthy_deadline().saturating_mul(3).max(SignedDuration::from_mins(5));
        let plausible = plausible.max(self.last_task.1.saturating_mul(2));
        let needed = if self.has_checks { self.needed.min(plausible) } else { self.needed };
        needed.max(group.healthy_deadline()).as_secs() / 40 + 1
    }
}

fn passes_checks(cluster: &Cluster, group: Group, alloc: &Alloc) -> Seen<bool> {
    for service in group.all_services().filter(|service| !service.checks.is_empty()) {
        let passes = if service.is_in_consul() {
            let deployed = DeployedService::of(cluster, service)?;
            let mut listed = deployed.iter().flat_map(DeployedService::listed);
            listed.any(|(owner, listing)| {
                owner.id == alloc.id && listing.instance().is_some_and(|it| it.is_passing())
            })
        } else {
            let results =
                cluster.get(nomad::alloc_checks(&alloc.id, &group.job_key().namespace))?;
            !results.is_empty() && results.values().all(|result| result.status == "success")
        };
        if !passes {
            return Ok(false);
        }
    }
    Ok(true)
}

fn longest_step(group: Group, alloc: &Alloc) -> Option<(String, SignedDuration)> {
    let steps = alloc.task_states.iter().flat_map(|(task, state)| {
        let is_prestart = group.prestart_tasks().any(|it| it.name == *task);
        timed_events(state).filter_map(move |(kind, lasted)| {
            let step = match kind {
                EventKind::Started if is_prestart => format!("prestart task \"{task}\""),
                EventKind::Downloading => format!("a download for task \"{task}\""),
                EventKind::WaitingForTemplate => format!("a template of task \"{task}\""),
                _ => return None,
            };
            Some((step, lasted))
        })
    });
    steps.max_by_key(|(_, lasted)| *lasted).filter(|(_, lasted)| lasted.as_secs() > 0)
}

/// Each event with the time until the task's next step.
fn timed_events(state: &TaskState) -> impl Iterator<Item = (EventKind, SignedDuration)> {
    let steps = state.events.iter().filter(|event| event.kind() != EventKind::AllocUnhealthy);
    steps.tuple_windows().map(|(event, next)| (event.kind(), next.time.since(event.time)))
}
