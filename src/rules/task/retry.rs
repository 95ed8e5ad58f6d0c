//! How to make Nomad run a group's allocations again at once, after a cause has been removed.

use itertools::Itertools;
use jiff::SignedDuration;

use crate::facts::JobKey;
use crate::model::task::failure::{TaskFailure, task_failures};
use crate::rules::prelude::*;
use crate::snapshot::nomad::{Alloc, Job, Task};

/// A shorter restart delay is not worth a step.
const LONG_DELAY: SignedDuration = SignedDuration::from_mins(1);
/// One new version is less work than stopping more allocations than this.
const MOST_STOPS: usize = 3;

pub struct Retry<'a> {
    job: &'a Job,
    advice: String,
    steps: Vec<Step>,
}

impl<'a> Retry<'a> {
    /// For allocations that have failed, or whose tasks keep failing.
    pub fn of_failed(cluster: &Cluster, group: Group<'a>) -> Option<Self> {
        if let Some(retry) = Self::of_deployment(cluster, group) {
            return Some(retry);
        }
        let failures = task_failures(cluster, group).unwrap_or_default();
        let delayed = failures.iter().filter(|failure| waits_long(group, failure));
        let delayed = delayed.map(|failure| failure.alloc).unique_by(|it| &it.id).collect_vec();
        let will_restart =
            |failure: &TaskFailure| failure.successor.unwrap_or(failure.alloc).is_live();
        let all_restart = !failures.is_empty() && failures.iter().all(will_restart);
        let policy = group.reschedule_policy.as_ref();
        // A task that still restarts may have used up its attempts by the time of the fix.
        let may_end = !all_restart || failures.iter().any(|it| !restarts_forever(group, it));
        match group.job.r#type.as_str() {
            _ if delayed.len() > MOST_STOPS => {
                Some(Self::new_version(group, "the tasks wait for their restart delay"))
            }
            _ if !delayed.is_empty() && all_restart => Some(Self::stopping(group, &delayed)),
            _ if !may_end => None,
            "system" => Some(Self::evaluating(group, &[])),
            "service" | "batch" if policy.is_none_or(|it| it.unlimited || it.attempts > 0) => {
                Some(Self::evaluating(group, &["-force-reschedule"]))
            }
            _ if all_restart => None,
            _ => Some(Self::new_version(group, "rescheduling is disabled")),
        }
    }

    /// For a deployment that cannot succeed any more, even if its allocations recover. Forcing a
    /// reschedule or submitting the same job again has no effect on such a deployment.
    pub fn of_deployment(cluster: &Cluster, group: Group<'a>) -> Option<Self> {
        let deployment = cluster.deployment_of(group.job).ok()?;
        let deployment = deployment.filter(|it| it.job_version == group.job.version)?;
        let stays_unhealthy = |alloc: &&Alloc| {
            alloc.is_live()
                && alloc.job_version == group.job.version
                && alloc.deployment_status.healthy == Some(false)
        };
        let reason = match deployment.status.as_str() {
            "failed" => "Nomad does not continue a failed deployment",
            "running" if cluster.allocs_of(group).ok()?.iter().any(stays_unhealthy) => {
                "a deployment never takes back that an allocation is unhealthy"
            }
            _ => return None,
        };
        Some(Self::new_version(group, reason))
    }

    /// For allocations that are missing without having failed.
    pub fn of_missing(cluster: &Cluster, group: Group<'a>) -> Self {
        Self::of_deployment(cluster, group).unwrap_or_else(|| Self::evaluating(group, &[]))
    }

    /// For a periodic or dispatched run that is over.
    pub fn launching(run: &'a Job, parent: &Job) -> Self {
        let key = JobKey::from(parent);
        let (advice, step) = match parent.periodic {
            Some(_) => {
                let words = key.command(&["job", "periodic", "force"], &["-detach", &key.id]);
                ("launch the job again", Step::run(Risk::Safe, words).to("launch the job now"))
            }
            // A dispatch needs a payload and meta that only the operator has.
            None => {
                let text = "dispatch the job again, with the payload and meta of the failed run";
                ("dispatch the job again", Step::by_hand(Risk::Safe, text))
            }
        };
        Self { job: run, advice: advice.into(), steps: vec![step] }
    }

    pub fn new_version(group: Group<'a>, reason: &str) -> Self {
        let job = group.job;
        let advice = format!(
            "submit a new version of the job, because {reason}. Any change to its meta block is \
             enough"
        );
        Self { job, advice, steps: vec![replace_allocs(group), Step::run_job(job)] }
    }

    pub fn evaluating(group: Group<'a>, flags: &[&str]) -> Self {
        let advice = "create an evaluation, so that Nomad places the allocation again".into();
        Self { job: group.job, advice, steps: vec![evaluate(group, flags)] }
    }

    /// Nomad refuses to restart a task that waits for its restart delay.
    fn stopping(group: Group<'a>, allocs: &[&Alloc]) -> Self {
        let stop = |alloc: &&Alloc| {
            let words = group.job_key().command(&["alloc", "stop"], &["-detach", alloc.short_id()]);
            Step::run(Risk::RestartsTasks, words).to("skip the task's restart delay")
        };
        let mut steps = allocs.iter().map(stop).collect_vec();
        if group.job.is_system() {
            steps.extend([Step::wait("the allocation has stopped", 10), evaluate(group, &[])]);
        }
        Self { job: group.job, advice: "stop the allocation, to have it replaced".into(), steps }
    }

    /// Adds the steps, which follow the fix of the fault's cause if it has one.
    pub fn add_to(self, fault: Fault) -> Fault {
        fault.steps(self.into_steps())
    }

    pub fn into_steps(self) -> Vec<Step> {
        self.steps.into_iter().map(|step| step.retrying(self.job)).collect()
    }

    /// Like `add_to`, and also ends the fix's sentence with the retry.
    pub fn after(self, fault: Fault) -> Fault {
        let (risk, text) = (fault.fix.risk, format!("{}. Then {}", fault.fix.text, self.advice));
        self.add_to(fault.fix(risk, text))
    }

    /// Like `add_to`, for a fault that needs nothing but the retry.
    pub fn fixing(self, fault: Fault) -> Fault {
        let fault = fault.fix(Risk::Safe, &self.advice).steps(self.steps.clone());
        self.add_to(fault)
    }
}

/// A change to `meta` makes Nomad replace the group's allocations, and changes nothing else.
pub fn replace_allocs(group: Group) -> Step {
    let edit = Edit::set(json!({"meta": {"retry": (group.job.version + 1).to_string()}}));
    Step::edit_job(group.job, &group.path(), edit).to("make Nomad replace the allocations")
}

/// Waits for a short restart delay, to which Nomad adds up to a quarter.
pub fn next_restart(task: &Task) -> Option<Step> {
    let delay = SignedDuration::from_nanos(task.restart_policy.as_ref()?.delay);
    let seconds = (delay * 5 / 4).as_secs().unsigned_abs() + 1;
    (delay <= LONG_DELAY).then(|| Step::wait("Nomad has restarted the task", seconds))
}

fn evaluate(group: Group, flags: &[&str]) -> Step {
    let key = group.job_key();
    let words = key.command(&["job", "eval"], &[flags, &["-detach", &key.id]].concat());
    Step::run(Risk::Safe, words).to("make Nomad try again now")
}

fn restarts_forever(group: Group, failure: &TaskFailure) -> bool {
    let policy = group.task(failure.task).and_then(|task| task.restart_policy.as_ref());
    policy.is_some_and(|it| it.mode == "delay")
}

/// In the mode `delay`, a task that has used up its attempts waits until the interval ends.
fn waits_long(group: Group, failure: &TaskFailure) -> bool {
    let policy = group.task(failure.task).and_then(|task| task.restart_policy.as_ref());
    let longest = policy.map_or(0, |it| {
        let is_used_up = i64::try_from(failure.state.restarts).is_ok_and(|used| used > it.attempts);
        if it.mode == "delay" && is_used_up { it.interval } else { it.delay }
    });
    failure.alloc.is_live()
        && failure.state.state == "pending"
        && SignedDuration::from_nanos(longest) > LONG_DELAY
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the crashing task is pending, and has this restart block.
    fn commands(attempts: i64, delay_seconds: i64, mode: &str, deployment: &str) -> Vec<String> {
        let policy = json!({
            "Attempts": attempts, "Delay": delay_seconds * 1_000_000_000, "Mode": mode,
            "Interval": 1_800_000_000_000_i64,
        });
        let fixture = Fixture::recorded("workloads-1")
            .edit_group("ledger-sync", |it| it["Tasks"][0]["RestartPolicy"] = policy.clone())
            .edit_each("nomad /v1/deployments", |it| it["Status"] = deployment.into())
            .edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
                alloc["TaskStates"]["main"]["State"] = "pending".into();
            });
        let steps = fixture.ask(|cluster| {
            Retry::of_failed(cluster, cluster.groups().next().unwrap()).map(|it| it.steps)
        });
        let commands = steps.into_iter().flatten().filter_map(|step| step.command);
        commands.map(|command| command.split(" -detach").next().unwrap().to_owned()).collect()
    }

    #[test]
    fn an_allocation_is_stopped_only_if_its_task_would_wait_long() {
        assert_eq!(commands(500, 2, "delay", "successful"), [""; 0]);
        assert_eq!(commands(1, 2, "delay", "successful"), ["nomad alloc stop"]);
        assert_eq!(commands(9, 120, "fail", "successful"), ["nomad alloc stop"]);
        assert_eq!(commands(9, 15, "fail", "successful"), ["nomad job eval -force-reschedule"]);
    }

    #[test]
    fn a_failed_deployment_needs_a_new_version_although_its_task_restarts() {
        assert_eq!(commands(500, 2, "delay", "failed"), ["nomad job run"]);
    }
}
