//! The versions, deployments and scaling events of a job.

use std::collections::HashMap;

use itertools::Itertools;

use super::field;
use super::release::{last_progress, was_reverted};
use super::{Event, EventKind, Records};
use crate::facts::{Cluster, JobKey, Seen};
use crate::snapshot::Time;
use crate::snapshot::nomad::{Deployment, Job, JobHistory, JobVersion, ScalingEvent};

const KEPT_SCALING_EVENTS: usize = 20;
const TIME_UNKNOWN: &str = " (at this time or later)";

/// `deployments` are this job's, oldest first. Without a history, only the last version shows.
pub fn records(cluster: &Cluster, job: &Job, deployments: &[&Deployment]) -> Records {
    let (key, history) = (JobKey::from(job), cluster.history_of(job).ok().flatten());
    let mut records = scaling(cluster, job).unwrap_or_default();
    let submitted = |number| match history.and_then(|it| it.version(number)) {
        Some(version) => Some(version.submit_time),
        None => (number == job.version).then_some(job.submit_time),
    };
    let mut reverts = HashMap::new();
    for deployment in deployments {
        let number = deployment.job_version;
        let ended = match deployment.status.as_str() {
            "cancelled" => submitted(number + 1),
            _ => last_progress(cluster, deployment).ok().flatten(),
        };
        reverts.extend(ended.filter(|_| was_reverted(deployment)).map(|time| (number + 1, time)));
        let began = reverts.get(&number).copied().or_else(|| submitted(number));
        records.events.extend(deployment_event(&key, deployment, began, ended));
    }
    match history {
        Some(history) => add_versions(&mut records, &key, history, &reverts),
        None if reverts.contains_key(&job.version) => {}
        None => {
            let act = if job.stop { "stopped the job" } else { "was submitted" };
            let summary = format!("version {} {act}", job.version);
            records.events.push(Event::new(job.submit_time, EventKind::Version, &key, summary));
        }
    }
    records
}

fn deployment_event(
    key: &JobKey,
    deployment: &Deployment,
    began: Option<Time>,
    ended: Option<Time>,
) -> Option<Event> {
    let groups = || deployment.task_groups.values();
    let healthy: usize = groups().map(|group| group.healthy_allocs).sum();
    let desired: usize = groups().map(|group| group.desired_total).sum();
    let summary = format!(
        "version {}: {}; {healthy} of {desired} healthy{}",
        deployment.job_version,
        deployment.status_description,
        if ended.is_some() { "" } else { TIME_UNKNOWN },
    );
    Some(Event::new(ended.or(began.map(just_after))?, EventKind::Deployment, key, summary))
}

fn just_after(time: Time) -> Time {
    Time(time.0.checked_add(jiff::SignedDuration::from_nanos(1)).unwrap_or(time.0))
}

/// `reverts` has the times of the versions that Nomad made by itself.
fn add_versions(
    records: &mut Records,
    key: &JobKey,
    history: &JobHistory,
    reverts: &HashMap<u64, Time>,
) {
    let scaling = records.events.iter().filter(|event| event.kind == EventKind::Scaling);
    let scaled = scaling.map(|event| event.time).collect_vec();
    for version in history.versions.iter().rev() {
        let event = version_event(key, history, version, reverts.get(&version.version).copied());
        // Scaling creates a version with the time of its event.
        if !scaled.contains(&event.time) || version.stop {
            records.events.push(event);
        }
    }
    // A tagged version stays after its successors are dropped.
    let is_oldest = |it: &&JobVersion| it.version > 0 && history.version(it.version - 1).is_none();
    let oldest = history.versions.iter().find(is_oldest);
    records.forgotten.extend(oldest.map(|it| (format!("the versions of {key}"), it.submit_time)));
}

fn version_event(
    key: &JobKey,
    history: &JobHistory,
    version: &JobVersion,
    reverted: Option<Time>,
) -> Event {
    use EventKind::{Revert, Scaling, Version};
    let (number, time) = (version.version, reverted.unwrap_or(version.submit_time));
    let event =
        |time, kind, act: &str| Event::new(time, kind, key, format!("version {number} {act}"));
    let Some(previous) = number.checked_sub(1).and_then(|number| history.version(number)) else {
        let lost = if number > 0 { ". Nomad no longer has the version before" } else { "" };
        return event(time, Version, &format!("was submitted{lost}"));
    };
    if version.stop {
        let is_dated = version.submit_time != previous.submit_time;
        let act = format!("stopped the job{}", if is_dated { "" } else { TIME_UNKNOWN });
        return event(just_after(time), Version, &act);
    }
    let fields = field::between(previous, version);
    let mut older = history.versions.iter().filter(|it| it.version < previous.version && !it.stop);
    let restored = older.find(|it| !fields.is_empty() && field::between(it, version).is_empty());
    let target = restored.map_or(String::new(), |it| format!(" to version {}", it.version));
    let is_copy = restored.is_some_and(|it| it.submit_time == version.submit_time);
    let is_scaling = !fields.is_empty() && fields.iter().all(|it| it.name.starts_with("count "));
    let event = match () {
        _ if previous.stop => event(time, Version, "started the job again"),
        _ if reverted.is_some() => event(time, Revert, &format!("is Nomad's revert{target}")),
        _ if is_copy => {
            let act = format!("is Nomad's revert{target}{TIME_UNKNOWN}");
            event(just_after(previous.submit_time), Revert, &act)
        }
        _ if is_scaling => event(time, Scaling, "was submitted"),
        _ if restored.is_some() => event(time, Revert, &format!("is a revert{target}")),
        _ => event(time, Version, "was submitted"),
    };
    Event { fields, ..event }
}

fn scaling(cluster: &Cluster, job: &Job) -> Seen<Records> {
    let (key, mut records) = (JobKey::from(job), Records::default());
    for (group, scaling) in cluster.scaling_of(job)?.into_iter().flat_map(|it| &it.task_groups) {
        let summary = |event: &ScalingEvent| match event.count {
            Some(count) => Some(format!(
                "group \"{group}\" was scaled from {} to {count}",
                event.previous_count
            )),
            None => event.error.then(|| format!("scaling of group \"{group}\" reported an error")),
        };
        records.events.extend(scaling.events.iter().filter_map(|event| {
            Some(Event::new(event.time, EventKind::Scaling, &key, summary(event)?))
        }));
        let oldest = scaling.events.iter().map(|event| event.time).min();
        let oldest = oldest.filter(|_| scaling.events.len() >= KEPT_SCALING_EVENTS);
        records.forgotten.extend(oldest.map(|time| (format!("the scaling of {key}"), time)));
    }
    Ok(records)
}
