//! `distinct_hosts` and `distinct_property`. At the job level, they apply across all groups.

use std::collections::HashMap;

use itertools::Itertools;

use super::constraint::written;
use super::need::{Bound, Holder};
use super::{Actual, Need, PlacementRequest, Row, Supply, Unmet, Written, constraint};
use crate::facts::{Cluster, Group, JobKey, Seen, Unknown, all_seen};
use crate::snapshot::nomad::{Alloc, NodeStub};
use crate::snapshot::{Failure, FailureKind};
use crate::text::prose::count;
use crate::text::secret;

fn counts_toward_limit(alloc: &Alloc, group: Group, written: &Written) -> bool {
    let spans_job = written.path.starts_with("Constraints");
    (spans_job || alloc.task_group == group.name)
        && alloc.job_id == group.job.id
        && JobKey::from(alloc) == group.job_key()
}

pub fn hosts(group: Group, holders: &[Holder]) -> Option<Bound> {
    let is_off = |value: &str| matches!(value.to_lowercase().as_str(), "false" | "f" | "0");
    let (_, written) =
        written(group).find(|(c, _)| c.operand == "distinct_hosts" && !is_off(&c.r_target))?;
    let (room, has) =
        match holders.iter().find(|(alloc, _)| counts_toward_limit(alloc, group, &written)) {
            Some((alloc, _)) => (0, format!("already runs allocation {}", alloc.short_id())),
            None => (1, "room for only one allocation".to_owned()),
        };
    let share = Supply::DistinctHosts(group.job_key(), written.path.clone()).for_each_alloc(room);
    let unmet = Unmet { temporary: true, ..Need::Distinct(written).unmet(has) };
    Some(Bound { room, unmet, share })
}

/// A `distinct_property` constraint, and how many allocations each value has.
pub(super) struct PropertyLimit<'a> {
    job: JobKey,
    written: Written,
    target: &'a str,
    allowed: usize,
    used: HashMap<&'a str, usize>,
}

pub(super) fn property_limits<'a>(
    cluster: &Cluster<'a>,
    group: Group<'a>,
    is_leaving: &dyn Fn(&Alloc) -> bool,
) -> Seen<Vec<PropertyLimit<'a>>> {
    let properties = written(group).filter(|(c, _)| c.operand == "distinct_property");
    all_seen(properties.map(|(property, written)| {
        let target = property.l_target.as_str();
        let allocs = cluster.allocs_of_key(&group.job_key())?.into_iter();
        let counted = allocs.filter(|alloc| {
            alloc.is_live() && counts_toward_limit(alloc, group, &written) && !is_leaving(alloc)
        });
        let values = all_seen(counted.map(|alloc| value_on(cluster, target, &alloc.node_id)))?;
        let (allowed, used) =
            (property.r_target.parse().unwrap_or(1), values.into_iter().flatten().counts());
        Ok(PropertyLimit { job: group.job_key(), written, target, allowed, used })
    }))
}

impl<'a> PropertyLimit<'a> {
    pub fn supply(&self) -> Supply {
        Supply::DistinctProperty(self.job.clone(), self.written.path.clone())
    }

    /// The node's value, and how many more allocations that value allows.
    pub fn left_on(
        &self,
        cluster: &Cluster<'a>,
        node: &NodeStub,
    ) -> Seen<Option<(&'a str, usize)>> {
        let Some(value) = value_on(cluster, self.target, &node.id)? else { return Ok(None) };
        if secret::is_unknown(value) {
            return Err(mark_masked(cluster, &self.written));
        }
        Ok(Some((value, self.allowed.saturating_sub(self.used.get(value).map_or(0, |n| *n)))))
    }
}

fn value_on<'a>(cluster: &Cluster<'a>, target: &'a str, node_id: &str) -> Seen<Option<&'a str>> {
    match cluster.node_stub(node_id)?.and_then(|node| constraint::resolve_in_stub(target, node)) {
        None => Ok(constraint::resolve(target, cluster.node(node_id)?)),
        listed => Ok(listed),
    }
}

fn mark_masked(cluster: &Cluster, written: &Written) -> Unknown {
    let why = "the key or value looks secret, so nclu does not keep the value";
    let what = format!("the constraint on {}", written.constraint.l_target);
    cluster.mark_not_checked(what, Failure::new(FailureKind::Other, why))
}

/// Nodes with the same value of a property share the limit for that value.
pub(super) fn apply_property_limits(request: &PlacementRequest, rows: &mut [Row]) -> Seen<()> {
    let cluster = request.cluster;
    let is_replaced = |alloc: &Alloc| request.demand.replaced.contains(&alloc.id);
    for limit in property_limits(cluster, request.group, &is_replaced)? {
        let PropertyLimit { written, target, allowed, mut used, .. } = limit;
        let need = Need::Distinct(written.clone());
        for row in rows.iter_mut() {
            let Some(value) = value_on(cluster, target, &row.id)? else {
                row.room = 0;
                row.unmet.push(need.unmet(Actual::NotSet));
                continue;
            };
            if secret::is_unknown(value) {
                mark_masked(cluster, &written);
                continue;
            }
            let used = used.entry(value).or_default();
            let left = allowed.saturating_sub(*used);
            let full = Unmet {
                temporary: true,
                ..need.unmet(format!(
                    "\"{value}\", which allows only {}",
                    count(allowed, "allocation")
                ))
            };
            match left {
                0 => row.unmet.push(full),
                _ if left <= row.room => row.limits = vec![full],
                _ => {}
            }
            row.room = row.room.min(left);
            *used += row.room;
        }
    }
    Ok(())
}
