//! How many allocations of a group have no node. Old evaluations keep their failures, so only a
//! blocked evaluation counts.

use std::collections::HashSet;

use itertools::Itertools;

use crate::facts::{Cluster, Group, Seen, all_seen};
use crate::snapshot::Time;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Alloc, Job, PlacementFailure};

#[derive(Default)]
pub struct Demand {
    /// `None` for a system job, which wants one allocation on each suitable node.
    pub wanted: Option<usize>,
    pub running: usize,
    /// Whether the wanted allocations are canaries, which run next to the existing allocations.
    pub canaries: bool,
    /// The nodes on which a system job is placed.
    pub served: HashSet<String>,
    /// The allocations that the wanted allocations replace.
    pub replaced: HashSet<String>,
    /// When the evaluation became blocked, and the placement failure that the scheduler reports.
    /// An evaluation that is blocked because its plans were rejected has no placement failure.
    pub blocked: Option<(Time, Option<PlacementFailure>)>,
}

impl Demand {
    pub fn of(cluster: &Cluster, group: Group) -> Seen<Option<Self>> {
        let job = group.job;
        if group.count == 0 || (job.is_parent() && !job.proposed) {
            return Ok(None);
        }
        if job.proposed {
            let replaced = ids(stored_allocs(cluster, job)?);
            return Ok(Some(Self {
                wanted: (!job.is_system()).then_some(group.count),
                replaced,
                ..Self::default()
            }));
        }
        let allocs = cluster.allocs_of(group)?;
        let running = allocs.iter().filter(|alloc| alloc.is_running()).count();
        let summary = cluster
            .job_stub(&group.job_key())?
            .and_then(|stub| stub.job_summary.summary.get(&group.name));
        let queued = summary.map_or(0, |summary| usize::try_from(summary.queued).unwrap_or(0));
        if job.is_system() {
            let placed = allocs
                .iter()
                .filter(|alloc| alloc.is_live() || (job.is_batch() && alloc.has_ended()));
            let served = placed.map(|alloc| alloc.node_id.clone()).collect();
            return Ok((!job.is_batch() || queued > 0).then(|| Self {
                running,
                served,
                ..Self::default()
            }));
        }

        let live: Vec<_> = allocs.into_iter().filter(|alloc| alloc.is_live()).collect();
        if queued == 0 && (job.is_batch() || live.len() >= group.count) {
            return Ok(None);
        }
        let evaluations =
            cluster.get(nomad::job_evaluations(&job.id, &group.job_key().namespace))?;
        let Some(waiting) = evaluations.iter().find(|evaluation| evaluation.status == "blocked")
        else {
            return Ok(None);
        };
        let latest =
            evaluations.iter().filter(|e| !e.failures.is_empty()).max_by_key(|e| e.modify_index);
        let failure = latest.and_then(|evaluation| evaluation.failures.get(&group.name));
        if latest.is_some() && failure.is_none() {
            return Ok(None);
        }

        let progress = cluster
            .deployment_of(job)?
            .and_then(|deployment| deployment.task_groups.get(&group.name));
        let canaries =
            progress.is_some_and(|progress| progress.desired_canaries > 0 && !progress.promoted);
        let (current, older): (Vec<_>, Vec<_>) =
            live.into_iter().partition(|alloc| alloc.job_version == job.version);
        let remaining =
            if canaries || job.is_batch() { 0 } else { group.count.saturating_sub(current.len()) };
        Ok(Some(Self {
            wanted: Some(remaining.max(queued).max(1)),
            running,
            canaries,
            replaced: if canaries { HashSet::new() } else { ids(older) },
            blocked: Some((waiting.create_time, failure.cloned())),
            ..Self::default()
        }))
    }

    /// The canaries with which a proposed job would begin to replace its running version.
    pub(super) fn of_next_canaries(cluster: &Cluster, group: Group) -> Seen<Option<Self>> {
        let canaries = group.update.as_ref().map_or(0, |update| update.canary);
        if !group.job.proposed || group.job.is_system() || canaries == 0 {
            return Ok(None);
        }
        let stored = stored_allocs(cluster, group.job)?;
        let running =
            stored.iter().filter(|alloc| alloc.is_live() && alloc.task_group == group.name).count();
        Ok((running > 0).then(|| Self {
            wanted: Some(canaries),
            running,
            canaries: true,
            ..Self::default()
        }))
    }
}

/// Whether the scheduler lacks disk for any job, in any scope. This reads no node.
pub fn waits_for_disk(cluster: &Cluster) -> Seen<bool> {
    let waiting = (cluster.visible_job_stubs()?.iter())
        .filter(|job| !job.stop && job.job_summary.summary.values().any(|it| it.queued > 0));
    // The runs of a periodic or parameterized job all ask for the same.
    let waiting = waiting.unique_by(|job| match job.parent_id.as_str() {
        "" => (&job.namespace, &job.id),
        _ => (&job.namespace, &job.parent_id),
    });
    let evaluations =
        waiting.map(|job| cluster.get(nomad::job_evaluations(&job.id, &job.namespace)));
    let mut failures = all_seen(evaluations)?.into_iter().flatten().flat_map(|it| &it.failures);
    Ok(failures.any(|(_, failure)| failure.dimension_exhausted.contains_key("disk")))
}

fn stored_allocs<'s>(cluster: &Cluster<'s>, job: &Job) -> Seen<Vec<&'s Alloc>> {
    cluster.allocs_of_job(&Job {
        id: job.id.clone(),
        namespace: job.namespace.clone(),
        ..Job::default()
    })
}

fn ids(allocs: Vec<&Alloc>) -> HashSet<String> {
    allocs.into_iter().map(|alloc| alloc.id.clone()).collect()
}
