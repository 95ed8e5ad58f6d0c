//! When a periodic job is due, and the runs that it has launched.

use itertools::Itertools;
use jiff::SignedDuration;

use crate::facts::{Cluster, JobKey, Seen};
use crate::parse::cron;
use crate::snapshot::nomad::{Job, JobStub};

/// The longest time between two launches. `None` for a job that does not keep launching.
pub fn longest_gap(job: &Job) -> Option<SignedDuration> {
    let periodic = job.periodic.as_ref().filter(|periodic| periodic.enabled && !job.proposed)?;
    // A parameterized job launches only after it was dispatched.
    if job.parameterized_job.is_some() && !job.dispatched {
        return None;
    }
    let schedules = periodic.specs.iter().chain([&periodic.spec]);
    // The last of six or seven fields can limit a schedule to some years.
    let lasting =
        schedules.filter(|it| it.split_whitespace().count() < 6 || it.trim_end().ends_with(" *"));
    lasting.filter_map(|schedule| cron::longest_gap(schedule)).min()
}

/// The runs that are not garbage collected yet.
pub fn runs_of<'s>(cluster: &Cluster<'s>, parent: &Job) -> Seen<Vec<&'s JobStub>> {
    let stubs = cluster.job_stubs()?;
    let by_parent = cluster.cached("runs by parent", || {
        let runs = stubs.iter().enumerate().filter(|(_, job)| !job.parent_id.is_empty());
        Ok(runs.map(|(at, run)| (JobKey::new(&run.namespace, &run.parent_id), at)).into_group_map())
    })?;
    Ok(by_parent.get(&parent.into()).into_iter().flatten().map(|&at| &stubs[at]).collect())
}
