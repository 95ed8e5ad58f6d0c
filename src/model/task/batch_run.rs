//! Batch runs that have ended.

use indexmap::IndexMap;
use jiff::SignedDuration;

use crate::facts::{Cluster, JobKey, Seen};
use crate::snapshot::nomad::{Job, JobStub};

/// How long a failed run is reported if the user did not name its job.
const RECENT: SignedDuration = SignedDuration::from_hours(1);

/// The last finished run of a batch job. The run has a failed allocation, but a retry may have
/// succeeded.
pub struct LastRun<'s> {
    pub job: &'s Job,
    /// The periodic or parameterized job that launched the run.
    pub parent: Option<&'s Job>,
}

impl LastRun<'_> {
    /// Whether the parent job has changed since the run, so that the next run may succeed.
    pub fn is_outdated(&self) -> bool {
        self.parent.is_some_and(|parent| parent.submit_time > self.job.submit_time)
    }
}

/// The readable last runs in scope. A run in progress does not hide a failure, as it may fail too.
pub fn last_runs<'s>(cluster: &Cluster<'s>) -> Vec<LastRun<'s>> {
    let mut newest = IndexMap::<_, &JobStub>::new();
    for run in cluster.job_stubs_in_scope().filter(|job| job.has_ended() && !job.stop) {
        let origin = if run.parent_id.is_empty() { &run.id } else { &run.parent_id };
        let known = newest.entry((&run.namespace, origin)).or_insert(run);
        *known = std::cmp::max_by_key(*known, run, |run| run.submit_time);
    }
    newest.into_values().filter_map(|run| last_run(cluster, run).ok()?).collect()
}

fn last_run<'s>(cluster: &Cluster<'s>, run: &JobStub) -> Seen<Option<LastRun<'s>>> {
    let (key, is_named) = (JobKey::from(run), !cluster.scope.jobs.is_empty());
    let is_suspect = cluster.allocs_of_key(&key)?.iter().any(|alloc| {
        alloc.client_status == "failed" && (is_named || cluster.age(alloc.modify_time) < RECENT)
    });
    if !is_suspect {
        return Ok(None);
    }
    let parent = match run.parent_id.as_str() {
        "" => None,
        id => cluster.job(&JobKey::new(&run.namespace, id))?,
    };
    if parent.is_some_and(|parent| parent.stop) && !cluster.scope.jobs.contains(&key) {
        return Ok(None);
    }
    Ok(cluster.job(&key)?.map(|job| LastRun { job, parent }))
}
