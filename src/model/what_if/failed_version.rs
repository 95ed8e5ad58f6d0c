//! A replacement runs the job's newest version, even if that version's deployment has failed.

use crate::facts::{Cluster, Seen};
use crate::model::placement::{Displaced, Replacement};
use crate::snapshot::nomad::GroupProgress;

pub struct FailedVersion<'a> {
    /// The version that the displaced allocations run.
    pub working: u64,
    /// `None` if Nomad has removed the deployment, which it does an hour after its end.
    pub progress: Option<&'a GroupProgress>,
    /// Whether the deployment has failed, and no allocation of its version is healthy.
    pub is_certain: bool,
}

impl<'a> FailedVersion<'a> {
    pub fn of(cluster: &Cluster<'a>, displaced: &Displaced<'a>) -> Seen<Option<Self>> {
        let (group, version) = (displaced.group, displaced.group.job.version);
        let older =
            displaced.allocs.iter().filter(|it| it.is_running() && it.job_version < version);
        let older = older.max_by_key(|alloc| alloc.job_version);
        let (Some(older), Replacement::OnAnotherNode) = (older, displaced.replacement) else {
            return Ok(None);
        };
        let mut newest = displaced.live_allocs(cluster)?;
        newest.retain(|alloc| alloc.job_version == version);
        let working = older.job_version;
        let deployment = cluster.deployment_of(group.job)?.filter(|it| it.job_version == version);
        let Some(deployment) = deployment else {
            let has_failed = newest.is_empty()
                && group.job.stable == Some(false)
                && cluster.group_of(older)?.is_some_and(|it| it.job.stable == Some(true));
            return Ok(has_failed.then_some(Self { working, progress: None, is_certain: false }));
        };
        let has_failed = deployment.status == "failed";
        // The deployment may have failed for another group, or by an operator's command.
        let progress = deployment.task_groups.get(&group.name).filter(|it| {
            it.unhealthy_allocs > 0
                || (has_failed && it.placed_allocs > 0 && it.healthy_allocs == 0)
        });
        let is_certain =
            has_failed && newest.iter().all(|alloc| alloc.deployment_status.healthy != Some(true));
        Ok(progress.map(|_| Self { working, progress, is_certain }))
    }
}
