//! `distinct_hosts` and `distinct_property`. At the job level, they apply across all groups.

use std::collections::HashMap;

use super::constraint::written;
use super::need::{Bound, Holder};
use super::{Actual, Need, PlacementRequest, Row, Unmet, Written, constraint};
use crate::facts::{Group, JobKey, Seen};
use crate::snapshot::nomad::Alloc;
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
    Some(Bound { room, unmet: Unmet { temporary: true, ..Need::Distinct(written).unmet(has) } })
}

/// Nodes with the same value of a property share the limit for that value.
pub(super) fn apply_property_limits(request: &PlacementRequest, rows: &mut [Row]) -> Seen<()> {
    let (cluster, group) = (request.cluster, request.group);
    for (property, written) in written(group).filter(|(c, _)| c.operand == "distinct_property") {
        let allowed = property.r_target.parse().unwrap_or(1_usize);
        let value_on =
            |node_id: &str| Ok(constraint::resolve(&property.l_target, cluster.node(node_id)?));
        let mut used = HashMap::<&str, usize>::new();
        for alloc in cluster
            .allocs()?
            .iter()
            .filter(|alloc| alloc.is_live() && counts_toward_limit(alloc, group, &written))
        {
            if let (Some(value), false) =
                (value_on(&alloc.node_id)?, request.demand.replaced.contains(&alloc.id))
            {
                *used.entry(value).or_default() += 1;
            }
        }
        let need = Need::Distinct(written);
        for row in rows.iter_mut() {
            let Some(value) = value_on(&row.id)? else {
                row.room = 0;
                row.unmet.push(need.unmet(Actual::NotSet));
                continue;
            };
            if secret::is_unknown(value) {
                let why = "the key or value looks secret, so nclu does not keep the value";
                let what = format!("the constraint on {}", property.l_target);
                cluster.mark_not_checked(what, Failure::new(FailureKind::Other, why));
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
