//! Whether a second allocation would keep a service up during a drain, or only block the drain.

use itertools::Itertools;

use crate::facts::{Cluster, Group, Outage, Seen};
use crate::model::placement::{Displaced, Fit, Outcome, Planner, Relocation};

/// Whether two allocations of a group with `count = 1` fit on the nodes that stay, without taking
/// the room of another group. All groups for which this holds can be scaled together.
pub fn fits_twice(cluster: &Cluster, outage: &Outage, group: Group) -> Seen<bool> {
    let all = Displaced::by(cluster, outage)?;
    let scalable = cluster.cached("groups that fit twice", || {
        let (before, mut planner) = (Relocation::of(cluster, outage)?, Planner::new(cluster)?);
        let mut plan = |chosen: &[usize]| planner.plan(outage, &doubled(&all, chosen), false);
        let mut chosen = all.iter().positions(may_scale).collect_vec();
        let mut after = plan(&chosen)?.outcomes;
        if chosen.iter().any(|&at| !fits(after[at].as_ref())) {
            chosen.retain(|&at| fits(after[at].as_ref()));
            after = plan(&chosen)?.outcomes;
        }
        let mut pairs = before.outcomes.iter().zip(&after);
        let does_harm = pairs.any(|(old, new)| fits(old.as_ref()) && !fits(new.as_ref()));
        Ok(if does_harm { Vec::new() } else { chosen })
    })?;
    let is_same = |it: Group| it.job_key() == group.job_key() && it.name == group.name;
    Ok(scalable.iter().any(|&at| is_same(all[at].group)))
}

fn fits(outcome: Option<&Outcome>) -> bool {
    outcome.is_some_and(|outcome| outcome.fit == Fit::AnyOrder)
}

/// A second allocation would need a volume of its own, unless both only read.
fn may_scale(Displaced { group, .. }: &Displaced) -> bool {
    group.count == 1
        && group.all_services().next().is_some()
        && group.volumes.values().all(|volume| volume.read_only && !volume.per_alloc)
}

fn doubled<'a>(all: &[Displaced<'a>], chosen: &[usize]) -> Vec<Displaced<'a>> {
    let times = |at| if chosen.contains(&at) { 2 } else { 1 };
    let all = all.iter().enumerate();
    all.map(|(at, it)| Displaced { allocs: it.allocs.repeat(times(at)), ..*it }).collect()
}
