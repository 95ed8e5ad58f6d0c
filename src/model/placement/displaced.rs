//! The allocations that an outage takes from their nodes, and whether Nomad replaces them.

use indexmap::IndexMap;
use itertools::Itertools;

use super::Demand;
use crate::facts::{Cluster, Group, Outage, Seen, all_seen};
use crate::parse::version::at_least;
use crate::snapshot::nomad::{Alloc, VolumeRequest};

/// The allocations of one group.
pub struct Displaced<'a> {
    /// The version of the group that the replacements would run.
    pub group: Group<'a>,
    pub allocs: Vec<&'a Alloc>,
    pub replacement: Replacement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    OnAnotherNode,
    /// A system job's allocation belongs to its node.
    NoneForSystemJob,
    /// From Nomad 1.11, a batch allocation that a drain stops does not run again.
    NoneForBatchJob,
    /// The group's `disconnect` block has `replace = false`.
    Forbidden,
    /// The scheduler tries a group's canary first. If that fails, it skips the rest of the group.
    BehindBlockedCanary,
}

impl<'a> Displaced<'a> {
    pub fn by(cluster: &Cluster<'a>, outage: &Outage) -> Seen<Vec<Self>> {
        let found = cluster.required(|| {
            let allocs = cluster.allocs_in(outage)?.into_iter();
            let allocs = allocs.sorted_by_key(|it| (&it.namespace, &it.job_id, &it.name, &it.id));
            all_seen(allocs.map(|alloc| Ok(next_group(cluster, alloc)?.map(|it| (it, alloc)))))
        })?;
        let mut by_group = IndexMap::new();
        for (group, alloc) in found.into_iter().flatten() {
            let new =
                || Self { group, allocs: vec![], replacement: replacement(cluster, outage, group) };
            by_group.entry(std::ptr::from_ref(group.spec)).or_insert_with(new).allocs.push(alloc);
        }
        let mut all = by_group.into_values().collect_vec();
        let blocked = all.iter().map(|it| it.is_behind_blocked_canary(cluster, outage));
        for (is_blocked, it) in cluster.required(|| all_seen(blocked))?.into_iter().zip(&mut all) {
            if is_blocked {
                it.replacement = Replacement::BehindBlockedCanary;
            }
        }
        Ok(all)
    }

    /// The names of the nodes that the allocations run on.
    pub fn nodes(&self) -> impl Iterator<Item = &'a str> {
        self.allocs.iter().map(|alloc| alloc.node_name.as_str()).sorted().dedup()
    }

    /// A replacement must get the same sticky volume, which exists only on the old node.
    pub fn sticky_volume(&self) -> Option<&'a VolumeRequest> {
        let mut volumes = self.group.spec.volumes.values();
        volumes.find(|volume| volume.r#type != "csi" && volume.sticky == Some(true))
    }

    /// The group's allocations that should run, on any node.
    pub fn live_allocs(&self, cluster: &Cluster<'a>) -> Seen<Vec<&'a Alloc>> {
        let mut allocs = cluster.allocs_of(self.group)?;
        allocs.retain(|alloc| alloc.is_live());
        Ok(allocs)
    }

    /// Whether this is a system job that runs on no other node.
    pub fn would_run_nowhere(&self, cluster: &Cluster<'a>) -> Seen<bool> {
        Ok(self.group.job.r#type == "system"
            && self.live_allocs(cluster)?.len() == self.allocs.len())
    }

    fn is_behind_blocked_canary(&self, cluster: &Cluster<'a>, outage: &Outage) -> Seen<bool> {
        let job = cluster.job(&self.group.job_key())?;
        // Only the canaries make a replacement run an older version.
        let job = job.filter(|job| job.version != self.group.job.version);
        let newest = job.and_then(|job| Group::of_alloc(job, self.allocs[0]));
        let (Some(newest), Replacement::OnAnotherNode) = (newest, self.replacement) else {
            return Ok(false);
        };
        // Nomad asks for a canary only while an old allocation stays to be updated.
        let live = self.live_allocs(cluster)?;
        let old = live.iter().filter(|alloc| alloc.job_version != newest.job.version).count();
        let leaving = match outage.is_drain {
            true => migrated_at_once(cluster, self.group)?.min(self.allocs.len()),
            false => self.allocs.len(),
        };
        let is_running =
            cluster.deployment_of(newest.job)?.is_some_and(|it| it.status == "running");
        let canaries = newest.update.as_ref().map_or(0, |update| update.canary);
        Ok(old > leaving
            && is_running
            && live.len() - old < canaries
            && Demand::of(cluster, newest)?.is_some_and(|demand| demand.canaries))
    }
}

/// How many allocations a drain stops at a time. It keeps `count - max_parallel` of them, so the
/// answer is 0 for a group that is already that far below its count.
pub fn migrated_at_once(cluster: &Cluster, group: Group) -> Seen<usize> {
    let max_parallel = group.migrate.as_ref().map_or(1, |it| it.max_parallel.max(0));
    let live = cluster.allocs_of(group)?.iter().filter(|alloc| alloc.is_live()).count();
    Ok((live + max_parallel as usize).saturating_sub(group.count))
}

/// `None` if the allocation is about to stop anyway.
fn next_group<'a>(cluster: &Cluster<'a>, alloc: &Alloc) -> Seen<Option<Group<'a>>> {
    let Some(job) = cluster.job(&alloc.into())?.filter(|job| !job.stop) else { return Ok(None) };
    let newest = Group::of_alloc(job, alloc).filter(|group| group.count > 0 || job.is_system());
    if newest.is_none() || alloc.job_version == job.version {
        return Ok(newest);
    }
    // Until the canaries are promoted, the other allocations are replaced by their own version.
    let progress =
        cluster.deployment_of(job)?.and_then(|it| it.task_groups.get(&*alloc.task_group));
    match progress.is_some_and(|progress| progress.desired_canaries > 0 && !progress.promoted) {
        true => Ok(cluster.group_of(alloc)?.or(newest)),
        false => Ok(newest),
    }
}

fn replacement(cluster: &Cluster, outage: &Outage, group: Group) -> Replacement {
    let is_forbidden = group.disconnect.as_ref().is_some_and(|it| it.replace == Some(false))
        || group.prevent_reschedule_on_lost == Some(true);
    let is_before_1_11 = || cluster.server_version().is_ok_and(|it| !at_least(it, [1, 11, 0]));
    match outage.is_drain {
        _ if group.job.is_system() => Replacement::NoneForSystemJob,
        true if group.job.is_batch() && !is_before_1_11() => Replacement::NoneForBatchJob,
        false if is_forbidden => Replacement::Forbidden,
        _ => Replacement::OnAnotherNode,
    }
}
