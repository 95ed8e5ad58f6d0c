//! Batch runs that have ended.

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::IndexMap;
use jiff::SignedDuration;

use crate::facts::{Cluster, JobKey, Seen};
use crate::snapshot::nomad::{Job, JobStub};

/// How long a failed run is reported if the user did not name its job.
const RECENT: SignedDuration = SignedDuration::from_hours(1);

/// How many runs in a row must fail before a periodic or parameterized job counts as failing.
pub const FAILED_LAUNCHES: usize = 3;

/// The last finished run of a batch job. The run has a failed allocation, but a retry may have
/// succeeded.
pub struct LastRun<'s> {
    pub job: &'s Job,
    /// The periodic or parameterized job that launched the run.
    pub parent: Option<&'s Job>,
    /// Whether the parent's last [`FAILED_LAUNCHES`] runs have all failed, and it can run again.
    pub keeps_failing: bool,
}

impl LastRun<'_> {
    /// Whether the parent job has changed since the run, so that the next run may succeed.
    pub fn is_outdated(&self) -> bool {
        self.parent.is_some_and(|parent| parent.submit_time > self.job.submit_time)
    }
}

/// The readable last runs in scope. A run in progress does not hide a failure, as it may fail too.
pub fn last_runs<'s>(cluster: &Cluster<'s>) -> Vec<LastRun<'s>> {
    let mut by_origin = IndexMap::<_, Vec<&JobStub>>::new();
    for run in cluster.job_stubs_in_scope().filter(|job| job.has_ended() && !job.stop) {
        let origin = if run.parent_id.is_empty() { &run.id } else { &run.parent_id };
        by_origin.entry((&run.namespace, origin)).or_default().push(run);
    }
    by_origin.values_mut().for_each(|runs| runs.sort_by_key(|run| Reverse(run.submit_time)));
    by_origin.values().filter_map(|runs| last_run(cluster, runs).ok()?).collect()
}

/// `runs` are newest first.
fn last_run<'s>(cluster: &Cluster<'s>, runs: &[&JobStub]) -> Seen<Option<LastRun<'s>>> {
    let run = runs[0];
    let (key, is_named) = (JobKey::from(run), !cluster.scope.jobs.is_empty());
    let is_suspect = cluster
        .allocs_of_key(&key)?
        .iter()
        .any(|alloc| alloc.has_failed() && (is_named || cluster.age(alloc.modify_time) < RECENT));
    let all_failed = runs.get(..FAILED_LAUNCHES).is_some_and(|latest| {
        latest.iter().all(|run| has_failed(cluster, run).unwrap_or_default())
    });
    if !is_suspect && !all_failed {
        return Ok(None);
    }
    let parent = match run.parent_id.as_str() {
        "" => None,
        id => cluster.job(&JobKey::new(&run.namespace, id))?,
    };
    if parent.is_some_and(|parent| parent.stop) && !cluster.scope.jobs.contains(&key) {
        return Ok(None);
    }
    let keeps_failing = all_failed
        && parent.is_some_and(|parent| {
            parent.periodic.as_ref().is_none_or(|periodic| periodic.enabled)
                && parent.submit_time <= run.submit_time
        });
    if !is_suspect && !keeps_failing {
        return Ok(None);
    }
    Ok(cluster.job(&key)?.map(|job| LastRun { job, parent, keeps_failing }))
}

/// Whether the run has a failed allocation that Nomad did not reschedule.
fn has_failed(cluster: &Cluster, run: &JobStub) -> Seen<bool> {
    let allocs = cluster.allocs_of_key(&run.into())?;
    let reschedules = allocs.iter().flat_map(|alloc| &alloc.reschedule_tracker.events);
    let replaced: HashSet<_> = reschedules.map(|event| &event.previous).collect();
    Ok(allocs.iter().any(|alloc| alloc.has_failed() && !replaced.contains(&alloc.id)))
}
