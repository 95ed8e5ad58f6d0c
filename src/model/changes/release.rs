//! How the versions of a job fared: which version was good, and which one Nomad reverted.

use std::collections::HashMap;

use jiff::SignedDuration;

use super::field;
use crate::facts::{Cluster, JobKey, Seen};
use crate::model::task::failure::failures;
use crate::parse::error::ErrorKind;
use crate::snapshot::Time;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Alloc, Deployment, Evaluation, Job, JobHistory, JobVersion};

/// A change counts as "just before" a failure if it is at most this much older.
pub const JUST_BEFORE: SignedDuration = SignedDuration::from_mins(15);
/// How long a change counts as recent.
pub const RECENT: SignedDuration = SignedDuration::from_hours(1);

/// Nomad's return to the last stable version. The new version is a plain copy, which is marked as
/// stable and has the submit time of the original.
pub struct Revert<'s> {
    /// Of the version that failed.
    pub deployment: &'s Deployment,
    pub time: Time,
}

/// The revert that made the job's current version, if it is recent.
pub fn reverted<'s>(cluster: &Cluster<'s>, job: &Job) -> Seen<Option<Revert<'s>>> {
    if job.proposed || job.stop || job.version == 0 {
        return Ok(None);
    }
    let deployments = cluster.get(nomad::deployments())?;
    let by_version = cluster.cached("reverted deployments", || {
        let reverted = deployments.iter().enumerate().filter(|(_, it)| was_reverted(it));
        let key = |it: &Deployment| (JobKey::new(&it.namespace, &it.job_id), it.job_version);
        Ok(reverted.map(|(at, it)| (key(it), at)).collect::<HashMap<_, _>>())
    })?;
    let Some(&at) = by_version.get(&(job.into(), job.version - 1)) else { return Ok(None) };
    let deployment = &deployments[at];
    let time = last_progress(cluster, deployment)?.filter(|time| cluster.age(*time) <= RECENT);
    Ok(time.map(|time| Revert { deployment, time }))
}

/// When the deployment last changed. Where Nomad does not record that, the evaluation that followed
/// the change has the time.
pub fn last_progress(cluster: &Cluster, deployment: &Deployment) -> Seen<Option<Time>> {
    if let Some(time) = deployment.modify_time.filter(|time| time.is_set()) {
        return Ok(Some(time));
    }
    let key = JobKey::new(&deployment.namespace, &deployment.job_id);
    let evaluations = cluster.get(nomad::job_evaluations(&key.id, &key.namespace))?;
    let is_own = |it: &&Evaluation| it.deployment_id.as_ref() == Some(&deployment.id);
    let watched = || evaluations.iter().filter(|it| it.is_of_deployment_watcher());
    if !was_reverted(deployment) {
        return Ok(watched().filter(is_own).map(|it| it.create_time).max());
    }
    // The scheduler moves the evaluation of a revert to the deployment that it starts.
    let last = evaluations.iter().filter(is_own).map(|it| it.create_time).max();
    let later = watched().map(|it| it.create_time).filter(|time| Some(*time) > last);
    Ok(last.map(|last| later.min().unwrap_or(last)))
}

pub fn was_reverted(deployment: &Deployment) -> bool {
    deployment.status == "failed" && deployment.status_description.is(ErrorKind::RollingBack)
}

/// The newest version before `current` that worked, unless it has the same content as `current`.
///
/// If that version failed too before it was replaced, the failure is older than the change. There
/// is then no version to go back to.
pub fn last_good<'h>(
    cluster: &Cluster,
    job: &Job,
    history: &'h JobHistory,
    current: &JobVersion,
) -> Seen<Option<&'h JobVersion>> {
    let (allocs, has_deployments) = (cluster.allocs_of_job(job)?, cluster.deployment_of(job)?);
    let mut replaced = current.submit_time;
    for version in history.versions.iter().filter(|it| it.version < current.version) {
        let of_version = || allocs.iter().filter(|it| it.job_version == version.version);
        let failed_at_the_end = |alloc: &&Alloc| {
            let mut events = alloc.task_states.values().flat_map(|state| failures(state, true));
            events.any(|event| replaced.since(event.time) < JUST_BEFORE)
        };
        let has_started = |alloc: &&Alloc| {
            let mut tasks = alloc.task_states.values();
            !alloc.has_failed() && tasks.len() > 0 && tasks.all(|it| it.started_at.is_set())
        };
        // Only a deployment marks a version as stable.
        let has_worked =
            version.stable || (has_deployments.is_none() && of_version().any(has_started));
        if has_worked && !version.stop {
            let is_good = !of_version().any(failed_at_the_end);
            return Ok((is_good && !field::between(version, current).is_empty()).then_some(version));
        }
        replaced = version.submit_time;
    }
    Ok(None)
}
