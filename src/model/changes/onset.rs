//! Since when something has been failing. Nomad drops old events, so a failure may be older still.

use std::collections::HashMap;

use itertools::Itertools;

use super::release::{JUST_BEFORE, reverted};
use crate::facts::{Cluster, Group, Seen};
use crate::model::task::failure::{TaskFailure, failures, task_failures};
use crate::parse::error::ErrorKind;
use crate::snapshot::Time;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Alloc, Node, NodeStub};

/// Since when the deployment of the group's current version has not become healthy.
pub fn of_release(cluster: &Cluster, group: Group) -> Seen<Option<Time>> {
    let deployment = cluster.deployment_of(group.job)?;
    let current = deployment.filter(|it| it.job_version == group.job.version);
    let progress = current.filter(|it| it.status != "successful");
    let progress = progress.and_then(|it| it.task_groups.get(&group.name));
    let Some(progress) = progress else { return Ok(None) };
    if progress.healthy_allocs == 0 {
        return Ok(match group.job.stable {
            Some(true) => reverted(cluster, group.job)?.map(|revert| revert.time),
            _ => Some(group.job.submit_time),
        });
    }
    let unhealthy = cluster.allocs_of(group)?.into_iter().filter(|alloc| {
        alloc.job_version == group.job.version && alloc.deployment_status.healthy == Some(false)
    });
    Ok(unhealthy.map(|alloc| alloc.create_time).min())
}

/// Since when the group's tasks fail, or wait to start.
pub fn of_tasks(cluster: &Cluster, group: Group) -> Seen<Option<Time>> {
    let has_started = |alloc: &Alloc| alloc.task_states.values().any(|it| it.started_at.is_set());
    let waiting = cluster
        .allocs_of(group)?
        .into_iter()
        .filter(|alloc| alloc.is_live() && alloc.client_status == "pending" && !has_started(alloc));
    // An allocation that was only just placed is not what is wrong.
    let waiting = waiting.map(|alloc| alloc.create_time).filter(|time| !cluster.is_fresh(*time));
    let (failing, allocs) = (task_failures(cluster, group)?, cluster.allocs_of(group)?);
    let by_id = allocs.into_iter().map(|alloc| (alloc.id.as_str(), alloc)).collect();
    Ok(failing.iter().filter_map(|it| start_of_loop(it, &by_id)).chain(waiting).min())
}

/// The first of the failures and replacements that follow each other without a long pause.
fn start_of_loop(failure: &TaskFailure, allocs: &HashMap<&str, &Alloc>) -> Option<Time> {
    let replacements = &failure.alloc.reschedule_tracker.events;
    let replaced = replacements.iter().filter_map(|it| allocs.get(it.previous.as_str()));
    let earlier = replaced
        .filter(|alloc| alloc.job_version == failure.alloc.job_version)
        .filter_map(|alloc| alloc.task_states.get(failure.task))
        .flat_map(|state| failures(state, !state.failed));
    let failed = earlier.chain(failure.failures.iter().copied()).map(|event| event.time);
    let times = failed.chain(replacements.iter().map(|it| it.reschedule_time)).sorted();
    times.rev().reduce(|start, time| if start.since(time) < JUST_BEFORE { time } else { start })
}

/// Since when the scheduler finds no node for the group.
pub fn of_placement(cluster: &Cluster, group: Group) -> Seen<Option<Time>> {
    let key = group.job_key();
    let evaluations = cluster.get(nomad::job_evaluations(&key.id, &key.namespace))?.iter();
    Ok(evaluations.filter(|it| it.status == "blocked").map(|it| it.create_time).min())
}

/// Since when the node is down, draining or ineligible.
pub fn of_node(stub: &NodeStub, node: &Node) -> Option<Time> {
    let last = |kind| node.times_of(kind).next();
    match &node.drain_strategy {
        _ if stub.is_down() => last(ErrorKind::HeartbeatMissed),
        Some(drain) => Some(drain.started_at),
        None if stub.takes_work() => None,
        None => {
            last(ErrorKind::MarkedIneligible).max(stub.last_drain.as_ref().map(|it| it.updated_at))
        }
    }
}
