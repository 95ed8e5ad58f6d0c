//! What a step does to the work of each allocation.

use std::collections::HashMap;

use itertools::Itertools;

use crate::facts::{Cluster, Group, Outage, Seen, all_seen};
use crate::model::placement::{Displaced, Fit, Relocation, Replacement, migrated_at_once};
use crate::snapshot::nomad::Alloc;

/// From worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Ends,
    /// The work stops until a replacement has started.
    Pauses,
    /// The allocation stays, or its group moves a few allocations at a time.
    Continues,
}

pub struct Fates<'a> {
    leaving: Vec<&'a Alloc>,
    by_id: HashMap<&'a str, Fate>,
}

impl<'a> Fates<'a> {
    /// `cannot_start` says whether the replacements of a displaced group would fail to start.
    pub fn of(cluster: &Cluster<'a>, cannot_start: impl Fn(Group) -> bool) -> Seen<Self> {
        let mut fates = Vec::new();
        match cluster.outage() {
            None => {
                fates.extend(cluster.superseded_allocs()?.into_iter().map(|it| (it, Fate::Ends)))
            }
            Some(outage) => {
                let (all, relocation) =
                    (Displaced::by(cluster, outage), Relocation::of(cluster, outage));
                for (at, displaced) in all?.iter().enumerate() {
                    let outcome = relocation.as_ref().ok().and_then(|it| it.outcomes[at].as_ref());
                    let fate = match cannot_start(displaced.group) {
                        true => Fate::Ends,
                        false => fate(cluster, outage, displaced, outcome.map(|it| &it.fit))?,
                    };
                    fates.extend(displaced.allocs.iter().map(|&alloc| (alloc, fate)));
                }
            }
        }
        fates.retain(|(_, fate)| *fate != Fate::Continues);
        Ok(Self {
            by_id: fates.iter().map(|(alloc, fate)| (alloc.id.as_str(), *fate)).collect(),
            leaving: fates.into_iter().map(|(alloc, _)| alloc).collect(),
        })
    }

    pub fn of_alloc(&self, id: &str) -> Fate {
        self.by_id.get(id).copied().unwrap_or(Fate::Continues)
    }

    /// The groups whose work pauses or ends somewhere, in the versions that run.
    pub fn groups(&self, cluster: &Cluster<'a>) -> Seen<Vec<Group<'a>>> {
        let allocs = self.leaving.iter();
        let versions =
            allocs.unique_by(|it| (&it.namespace, &it.job_id, &it.task_group, it.job_version));
        Ok(all_seen(versions.map(|alloc| cluster.group_of(alloc)))?.into_iter().flatten().collect())
    }
}

fn fate(
    cluster: &Cluster,
    outage: &Outage,
    displaced: &Displaced,
    fit: Option<&Fit>,
) -> Seen<Fate> {
    let has_no_place =
        matches!(fit, Some(Fit::No { missing, .. }) if *missing == displaced.allocs.len());
    // At the drain's deadline, no old allocation is left to ask for a canary.
    if displaced.replacement == Replacement::BehindBlockedCanary && outage.is_drain {
        return Ok(Fate::Pauses);
    }
    if displaced.replacement != Replacement::OnAnotherNode || has_no_place {
        return Ok(Fate::Ends);
    }
    if !outage.is_drain || displaced.group.job.is_batch() {
        return Ok(Fate::Pauses);
    }
    // If the drain cannot move any allocation, it stops them all at its deadline.
    let (at_once, live) =
        (migrated_at_once(cluster, displaced.group)?, displaced.live_allocs(cluster)?);
    Ok(if (1..live.len()).contains(&at_once) { Fate::Continues } else { Fate::Pauses })
}
