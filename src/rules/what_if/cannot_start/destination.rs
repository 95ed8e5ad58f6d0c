//! Nodes that the scheduler would choose, although their Consul or Vault does not work. The
//! scheduler itself avoids a node with an unhealthy driver.

use itertools::Itertools;

use super::{Case, because_of, not_starting};
use crate::facts::JobKey;
use crate::model::placement::Row;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Job;

/// Each suspect costs a request, and a few of them are enough for a finding.
const MOST_SUSPECTS: usize = 32;

/// The jobs whose pending allocations may show that a node cannot connect to Vault.
pub fn vault_users<'a>(cluster: &Cluster<'a>, moving: &[Group]) -> Vec<&'a Job> {
    if !moving.iter().copied().any(uses_vault) {
        return Vec::new();
    }
    let allocs = cluster.allocs().unwrap_or_default().iter();
    let pending = allocs.filter(|alloc| alloc.is_live() && !alloc.is_running());
    let jobs = pending.map(JobKey::from).unique().filter_map(|key| cluster.job(&key).ok()?);
    jobs.filter(|job| Group::all_of(job).any(uses_vault)).take(MOST_SUSPECTS).collect()
}

fn uses_vault(group: Group) -> bool {
    group.tasks.iter().any(|task| task.vault.is_some())
}

pub fn check(case: &Case, known: &[Fault]) -> Seen<Vec<Fault>> {
    let Case { cluster, outage, group, .. } = *case;
    let Some(outcome) = case.outcome.filter(|it| !it.node_ids.is_empty()) else {
        return Ok(Vec::new());
    };
    let states = known.iter().flat_map(|fault| fault.explains.iter().map(move |it| (fault, it)));
    let suspects = states.filter_map(|(fault, state)| match state {
        State::ConsulUnusable(id) if group.uses_consul() => Some((fault, id)),
        State::VaultOutOfReach(id) if uses_vault(group) => Some((fault, id)),
        _ => None,
    });
    let suspects = suspects.filter(|(_, id)| !outage.has_node(id)).unique_by(|(_, id)| *id);
    let nodes = suspects.filter_map(|(fault, id)| Some((fault, cluster.node_stub(id).ok()??)));
    let nodes = nodes.filter(|(_, node)| node.takes_work()).take(MOST_SUSPECTS);
    let mut broken = all_seen(nodes.map(|(it, node)| Ok((it, Row::of(cluster, group, node)?))))?;
    broken.retain(|(_, row)| row.room > 0);
    let is_certain = outcome.has_all_nodes
        && outcome.node_ids.iter().all(|id| broken.iter().any(|(_, row)| row.id == *id));
    let fault = |(cause, row): &(&Fault, Row)| {
        let mut fault = because_of(not_starting(case, is_certain), case, cause);
        fault.subjects[0] = Subject::from(group).part(&row.name);
        let choice = if is_certain { "has no better node than" } else { "may choose" };
        let cause = format!("{}. The scheduler {choice} {}", fault.cause, row.name);
        fault.cause(cause).seen(nomad::node(&row.id), format!("{} has room for {group}", row.name))
    };
    Ok(broken.iter().map(fault).collect())
}
