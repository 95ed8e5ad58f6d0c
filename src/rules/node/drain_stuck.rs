use itertools::Itertools;

use crate::model::placement::Demand;
use crate::rules::prelude::*;
use crate::snapshot::nomad::NodeStub;

pub const RULE: Rule = Rule {
    id: "drain-stuck",
    title: "A drain does not end",
    fault: "The drainer moves a group's next allocation only when the last replacement is healthy. \
        If that cannot be placed or never becomes healthy, the drain waits until its deadline, and \
        then kills what is left.",
    not_a_fault: "Steady progress. Batch work, which may run until the deadline, and system jobs, \
        which leave last.",
    fix: "Unblock the replacement, or stop the drain.",
    check: |cluster| for_each::node(cluster, check),
};

/// A migration's default healthy_deadline.
const STANDSTILL: jiff::SignedDuration = jiff::SignedDuration::from_mins(5);

fn check(cluster: &Cluster, node: &NodeStub) -> Seen<Option<Fault>> {
    if !node.drain || !node.is_ready() {
        return Ok(None);
    }
    let Some(drain) = &cluster.node(&node.id)?.drain_strategy else { return Ok(None) };
    let here = cluster.allocs_on(&node.id)?;
    let last_move = here
        .iter()
        .filter(|alloc| !alloc.is_live())
        .map(|alloc| alloc.modify_time)
        .fold(drain.started_at, Ord::max);
    let stands_still = cluster.age(last_move) > STANDSTILL * 2;
    let mut held = Vec::new();
    for alloc in here
        .iter()
        .filter(|alloc| alloc.is_live())
        .unique_by(|alloc| (&alloc.namespace, &alloc.job_id, &alloc.task_group))
    {
        let groups = cluster
            .job(&(*alloc).into())?
            .filter(|job| job.r#type == "service")
            .into_iter()
            .flat_map(Group::all_of);
        for group in groups.filter(|group| group.name == alloc.task_group) {
            let is_blocked = Demand::of(cluster, group)?.is_some();
            held.extend((is_blocked || stands_still).then_some((group, is_blocked)));
        }
    }
    let Some(&(group, is_blocked)) = held.iter().max_by_key(|(_, is_blocked)| is_blocked) else {
        return Ok(None);
    };
    let keys = || held.iter().map(|(group, _)| (*group).into());
    let deadline = match drain.force_deadline.is_set() {
        true => format!("what is left is killed at {}", drain.force_deadline),
        false => "it has no deadline".to_owned(),
    };
    let fault = Fault::warning(node, format!("the drain of node {} is stuck", node.name))
        .also(held.iter().map(|(group, _)| *group))
        .cause(format!(
            "{group} cannot leave: its replacement {}",
            if is_blocked { "has no node" } else { "does not become healthy" }
        ))
        .seen(
            nomad::node(&node.id),
            format!("draining for {}; {deadline}", duration(cluster.age(drain.started_at))),
        )
        .fix(Risk::Safe, "make room for the replacement, or stop the drain")
        .command(["nclu", "why", "--namespace", &group.job_key().namespace, &group.job.id])
        .command(["nomad", "node", "drain", "-disable", &node.id])
        .note_while(cluster.is_fresh(drain.started_at))
        .caused_by(keys().map(State::TasksCannotRun).chain(keys().map(State::ChecksCannotPass)))
        .explains([State::NodeTakesNoWork(node.id.clone())]);
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the node drains, while one allocation of a job runs there and the other has no node.
    fn draining() -> Fixture {
        let fixture = Fixture::recorded("placement-ports-and-hosts-3");
        let began = serde_json::json!({"StartedAt": fixture.snapshot().taken});
        fixture
            .edit_each("nomad /v1/nodes", |node| node["Drain"] = true.into())
            .edit("nomad /v1/node/", |node| node["DrainStrategy"] = began.clone())
            .later(60)
    }

    #[test]
    fn a_replacement_without_a_node_holds_the_drain() {
        draining().fires(&RULE, &["quote-cache", "has no node", "no deadline"]);
    }

    #[test]
    fn a_young_drain_whose_jobs_are_not_blocked_is_no_fault() {
        draining()
            .edit_each("nomad /v1/job/quote-cache/evaluations", |evaluation| {
                evaluation["Status"] = "complete".into()
            })
            .silent(&RULE);
    }
}
