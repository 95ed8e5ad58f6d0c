//! Whether a job that does not fit would make room by preemption.

use std::collections::BTreeSet;

use super::{Demand, Need, Placement, Resource};
use crate::facts::{Cluster, Group, JobKey, Seen, all_seen};
use crate::snapshot::nomad::Job;

/// Whether `other`'s priority is so much lower that `job` may evict its allocations.
pub fn may_evict(job: &Job, other: &Job) -> bool {
    other.priority.saturating_add(10) <= job.priority
}

impl Placement {
    /// The jobs that a proposed group could evict. Empty unless the group needs that to fit, and
    /// then does fit.
    pub fn evictions(&self, cluster: &Cluster, group: Group) -> Seen<Vec<JobKey>> {
        use Resource::{Cpu, Disk, Memory};
        let blame = if group.job.proposed { self.blame() } else { Vec::new() };
        let can_be_freed = blame.iter().all(|it| {
            it.is_temporary()
                && matches!(it.need, Need::Resource(Cpu | Memory | Disk, _) | Need::Device(_))
        });
        if blame.is_empty() || !can_be_freed || !cluster.preempts(group.job) {
            return Ok(Vec::new());
        }
        let mut holders = Vec::new();
        for (row, _) in blame.iter().flat_map(|it| &it.nodes) {
            let allocs = cluster.allocs_on(&row.id)?.into_iter().filter(|it| !it.has_ended());
            holders.extend(allocs.filter(|alloc| JobKey::from(*alloc) != group.job_key()));
        }
        let jobs = all_seen(holders.iter().map(|&alloc| cluster.job(&alloc.into())))?;
        let is_lower = |job: Option<&Job>| job.is_some_and(|other| may_evict(group.job, other));
        let victims = holders.into_iter().zip(jobs).filter(|(_, job)| is_lower(*job));
        let victims: Vec<_> = victims.map(|(alloc, _)| alloc).collect();
        let mut replaced = self.demand.replaced.clone();
        replaced.extend(victims.iter().map(|alloc| alloc.id.clone()));
        let served = self.demand.served.clone();
        let demand = Demand { replaced, served, blocked: None, ..self.demand };
        let after = Self::evaluate(cluster, group, demand)?;
        let gaining = self.rows.iter().zip(&after.rows).filter(|(old, new)| new.room > old.room);
        let gaining: BTreeSet<_> = gaining.map(|(row, _)| &row.id).collect();
        let victims = victims.into_iter().filter(|alloc| gaining.contains(&alloc.node_id));
        let jobs: BTreeSet<_> = victims.map(JobKey::from).collect();
        Ok(if after.lacks_room() { Vec::new() } else { jobs.into_iter().collect() })
    }
}
