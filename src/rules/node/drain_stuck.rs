use itertools::Itertools;

use crate::model::placement::Demand;
use crate::rules::prelude::*;
use crate::snapshot::nomad::NodeStub;

pub const RULE: Rule = Rule {
    id: "drain-stuck",
    title: "A node drain does not finish",
    fault: "Nomad migrates a group's next allocation only when the previous replacement is \
        healthy. If the replacement cannot be placed or never becomes healthy, the drain waits \
        until its deadline. Nomad then kills the remaining allocations.",
    not_a_fault: "A drain that makes steady progress. Batch jobs, which may run until the \
        deadline. System jobs, which Nomad stops last.",
    fix: "Fix what blocks the replacement allocation, or stop the drain.",
    check: |cluster| for_each::node(cluster, check),
};

/// A migration's default healthy_deadline.
const HEALTHY_DEADLINE: jiff::SignedDuration = jiff::SignedDuration::from_mins(5);

fn check(cluster: &Cluster, node: &NodeStub) -> Seen<Option<Fault>> {
    if !node.drain || !node.is_ready() {
        return Ok(None);
    }
    let Some(drain) = &cluster.node(&node.id)?.drain_strategy else { return Ok(None) };
    let allocs = cluster.allocs_on(&node.id)?;
    let last_migration = allocs
        .iter()
        .filter(|alloc| !alloc.is_live())
        .map(|alloc| alloc.modify_time)
        .fold(drain.started_at, Ord::max);
    let is_stalled = cluster.age(last_migration) > HEALTHY_DEADLINE * 2;
    let mut stuck_groups = Vec::new();
    for alloc in allocs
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
            stuck_groups.extend((is_blocked || is_stalled).then_some((group, is_blocked)));
        }
    }
    let Some(&(group, is_blocked)) = stuck_groups.iter().max_by_key(|(_, is_blocked)| is_blocked)
    else {
        return Ok(None);
    };
    let keys = || stuck_groups.iter().map(|(group, _)| (*group).into());
    let deadline = match drain.force_deadline.is_set() {
        true => format!("the remaining allocations will be killed at {}", drain.force_deadline),
        false => "the drain has no deadline".to_owned(),
    };
    let fault = Fault::warning(node, format!("the drain of node {} is stuck", node.name))
        .also(stuck_groups.iter().map(|(group, _)| *group))
        .cause(format!(
            "{group} cannot migrate, because its replacement allocation {}",
            if is_blocked { "cannot be placed" } else { "does not become healthy" }
        ))
        .seen(
            nomad::node(&node.id),
            format!("draining for {}; {deadline}", duration(cluster.age(drain.started_at))),
        )
        .fix(Risk::Safe, "make room for the replacement allocation, or stop the drain")
        .nclu_command("why", &[("--namespace", &group.job_key().namespace)], Some(&group.job.id))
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

    /// Edited: the node is draining. One allocation of a job runs on it, and another is unplaced.
    fn draining() -> Fixture {
        let fixture = Fixture::recorded("placement-ports-and-hosts-3");
        let began = serde_json::json!({"StartedAt": fixture.snapshot().taken});
        fixture
            .edit_each("nomad /v1/nodes", |node| node["Drain"] = true.into())
            .edit("nomad /v1/node/", |node| node["DrainStrategy"] = began.clone())
            .later(60)
    }

    #[test]
    fn an_unplaced_replacement_blocks_the_drain() {
        draining().fires(&RULE, &["quote-cache", "cannot be placed", "no deadline"]);
    }

    #[test]
    fn a_recent_drain_whose_jobs_are_not_blocked_is_no_fault() {
        draining()
            .edit_each("nomad /v1/job/quote-cache/evaluations", |evaluation| {
                evaluation["Status"] = "complete".into()
            })
            .silent(&RULE);
    }
}
