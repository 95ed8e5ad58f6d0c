//! The progress of one job version. The rules ignore a rollout in progress, but `--wait` must
//! follow the rollout to its end.

use std::fmt::Display;

use itertools::Itertools;
use jiff::SignedDuration;
use serde_json::json;

use crate::facts::{Cluster, Group, JobKey, Seen};
use crate::finding::{Confidence, Edit, Fault, Place, Risk, State, Step, Subject};
use crate::model::changes::release;
use crate::model::task::failure::failures;
use crate::model::task::lifecycle::PrestartWait;
use crate::parse::error::EventKind;
use crate::rules::deployment::{failure, stuck};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Alloc, Deployment, Job};

/// A version that is not, or not yet, in service.
pub struct Rollout {
    pub has_failed: bool,
    /// The version failed although its tasks ran.
    pub suspects_a_check: bool,
    /// The version failed because a task exited, or could not start.
    pub has_failed_task: bool,
    /// What to report if the wait ends now.
    pub fault: Fault,
}

impl Rollout {
    fn new(has_failed: bool, fault: Fault) -> Self {
        Self { has_failed, suspects_a_check: false, has_failed_task: false, fault }
    }

    /// The reads are sequential, so that no response is older than the response that led to it.
    pub fn of_version(cluster: &Cluster, job: &Job) -> Seen<Option<Self>> {
        let key = JobKey::from(job);
        let (stored, evaluations) =
            (nomad::job(&key.id, &key.namespace), nomad::job_evaluations(&key.id, &key.namespace));
        let Some(newest) = cluster.job(&key)?.filter(|stored| stored.version >= job.version) else {
            return Ok(Some(
                in_progress(job, "is not on this server")
                    .seen(stored, "the server does not have this job version"),
            ));
        };
        if job.stop || newest.stop {
            return Ok(Some(stopped(job).seen(stored, "Stop is true")));
        }
        if job.task_groups.iter().all(|group| group.count == 0) {
            return Ok(Some(scaled_to_zero(job).seen(stored, "each group has Count 0")));
        }
        let is_queued = cluster
            .get(nomad::job_evaluations(&key.id, &key.namespace))?
            .iter()
            .any(|evaluation| evaluation.status == "pending" && !evaluation.wait_until.is_set());
        let is_of_version = |d: &&Deployment| {
            JobKey::new(&d.namespace, &d.job_id) == key && d.job_version == job.version
        };
        let deployment = cluster
            .get(nomad::deployments())?
            .iter()
            .filter(is_of_version)
            .max_by_key(|d| d.create_index);
        let mut allocs = cluster.allocs_of_job(job)?;
        let has_live_alloc = allocs.iter().any(|alloc| alloc.is_live());
        allocs.retain(|alloc| alloc.job_version == job.version);
        Ok(match deployment {
            Some(deployment) if deployment.is_active() => deploying(job, deployment),
            Some(deployment) if deployment.status == "successful" => None,
            Some(deployment) => Some(failed(job, deployment, &allocs)),
            None if is_queued => Some(
                in_progress(job, "is not scheduled yet")
                    .seen(evaluations, "an evaluation is pending"),
            ),
            None if job.wants_allocs() && allocs.is_empty() && !has_live_alloc => {
                Some(in_progress(job, "has not started yet").seen(
                    nomad::job_allocs(&key.id, &key.namespace),
                    "this version has no allocation",
                ))
            }
            None => allocs.iter().find_map(|alloc| describe_unstarted(job, alloc)).map(|state| {
                let read = nomad::job_allocs(&key.id, &key.namespace);
                in_progress(job, "has not started yet").seen(read, state)
            }),
        })
    }

    /// The job's deployment, if one is in progress or was reverted in the time `waited`.
    pub fn active(cluster: &Cluster, job: &Job, waited: SignedDuration) -> Seen<Option<Self>> {
        if release::reverted(cluster, job)?.is_some_and(|it| cluster.age(it.time) <= waited) {
            return Self::of_version(cluster, &last_submitted(cluster, job)?);
        }
        let deployment = cluster.deployment_of(job)?.filter(|deployment| deployment.is_active());
        Ok(deployment.and_then(|deployment| deploying(job, deployment)))
    }

    fn seen(self, source: impl Display, text: impl Display) -> Self {
        Self { fault: self.fault.seen(source, text), ..self }
    }
}

/// The job as an operator last submitted it. After an automatic revert, that is the version before
/// the newest, unless the good version has been submitted again since.
pub fn last_submitted(cluster: &Cluster, newest: &Job) -> Seen<Job> {
    let key = JobKey::from(newest);
    let Some(revert) = release::reverted(cluster, newest)? else { return Ok(newest.clone()) };
    // A job that has not changed gets an evaluation, but no new version.
    let is_resubmitted =
        cluster.get(nomad::job_evaluations(&key.id, &key.namespace))?.iter().any(|it| {
            it.triggered_by.as_deref() == Some("job-register") && it.create_time > revert.time
        });
    if is_resubmitted {
        return Ok(newest.clone());
    }
    let version = revert.deployment.job_version;
    Ok(cluster.job_version(&key, version)?.cloned().unwrap_or(Job { version, ..newest.clone() }))
}

/// Healthy canaries that need manual promotion end the wait.
fn deploying(job: &Job, deployment: &Deployment) -> Option<Rollout> {
    let groups = || deployment.task_groups.values();
    let others_are_done = groups()
        .filter(|group| group.desired_canaries == 0 || group.promoted)
        .all(|group| group.healthy_allocs >= group.desired_total);
    if deployment.awaits_promotion() && others_are_done {
        return None;
    }
    let healthy: usize = groups().map(|group| group.healthy_allocs).sum();
    let desired: usize = groups().map(|group| group.desired_total).sum();
    let rollout = in_progress(job, &format!("is still deploying: {healthy} of {desired} healthy"));
    Some(rollout.seen(nomad::deployments(), &deployment.status_description))
}

fn describe_unstarted(job: &Job, alloc: &Alloc) -> Option<String> {
    if alloc.is_live() && !alloc.is_running() {
        return Some(format!("{} is {}", alloc.name, alloc.client_status));
    }
    let PrestartWait { task, prestart, .. } =
        PrestartWait::of(Group::of_alloc(job, alloc)?, alloc)?;
    Some(format!("in {}, task \"{task}\" waits for prestart task \"{prestart}\"", alloc.name))
}

fn in_progress(job: &Job, state: &str) -> Rollout {
    let fault = fault(job, state)
        .cause_not_found(
            "the --wait time limit ended before the rollout finished",
            ["a failed deployment"],
        )
        .fix(Risk::Safe, "check what the job is waiting for, or give --wait more time");
    Rollout::new(false, fault)
}

fn stopped(job: &Job) -> Rollout {
    let fault = fault(job, "is stopped")
        .cause("the job was stopped, so Nomad runs none of its allocations")
        .fix(Risk::RestartsTasks, "run the job again")
        .step(Step::run_job(job));
    Rollout::new(true, fault)
}

fn scaled_to_zero(job: &Job) -> Rollout {
    let fault = fault(job, "runs nothing")
        .cause("every group has count = 0, from the job's file or from `nomad job scale`")
        .fix(Risk::Safe, "raise the count. If the job should run nothing, leave out --wait")
        .with(Group::all_of(job).next(), |fault, group| {
            let edit = Step::edit_job(job, &group.path(), Edit::set(json!({"count": "<COUNT>"})));
            fault
                .in_job_file(job, format!("{}/Count", group.path()))
                .step_in_job(job, edit.blank("<COUNT>", "the number of allocations to run"))
        });
    Rollout::new(true, fault)
}

fn failed(job: &Job, deployment: &Deployment, allocs: &[&Alloc]) -> Rollout {
    let description = &deployment.status_description;
    let fault = match deployment.status.as_str() {
        "cancelled" => fault(job, "was cancelled before it was deployed")
            .seen(nomad::deployments(), description)
            .cause(description),
        _ => {
            let fault = fault(job, "failed to deploy").seen(nomad::deployments(), description);
            failure::explain(fault, Some(job), deployment, allocs)
        }
    };
    let mend = Step::by_hand(Risk::Safe, "fix the cause").on(Place::file_of(&JobKey::origin(job)));
    let fault = fault.fix(Risk::RestartsTasks, "fix the cause, and run the job again");
    let mut tasks = allocs.iter().flat_map(|alloc| alloc.task_states.values());
    let has_failed_task = tasks.any(|task| {
        let last = failures(task, false).last().map(|event| event.kind());
        task.failed && matches!(last, Some(EventKind::Exited | EventKind::StartFailed))
    });
    let suspects_a_check = fault.confidence == Confidence::Likely;
    Rollout {
        suspects_a_check,
        has_failed_task,
        ..Rollout::new(true, fault.step_in_job(job, mend))
    }
}

/// The version is part of the subject, so that a baseline does not hide a later version's failure.
fn fault(job: &Job, state: &str) -> Fault {
    let (key, version) = (JobKey::from(job), job.version);
    let states =
        [State::NotRunning, State::TasksCannotRun, State::ChecksCannotPass, State::Unhealthy];
    let causes =
        Group::all_of(job).cartesian_product(states).map(|(group, state)| state(group.into()));
    let subject = Subject::from(job).part(format!("version {version}"));
    Fault {
        rule: stuck::RULE.id,
        ..Fault::error(subject, format!("version {version} of {key} {state}"))
    }
    .caused_by(causes)
    .look(key.command(&["job", "status"], &[&key.id]))
}
