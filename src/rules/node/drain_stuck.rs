use itertools::Itertools;
use jiff::SignedDuration;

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

fn healthy_deadline(group: Group) -> SignedDuration {
    let written = group.migrate.as_ref().map(|it| SignedDuration::from_nanos(it.healthy_deadline));
    written.filter(SignedDuration::is_positive).unwrap_or(SignedDuration::from_mins(5))
}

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
            let is_stalled = cluster.age(last_migration) / 2 > healthy_deadline(group);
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
        .seen(
            nomad::node(&node.id),
            format!("the drain was started at {}; {deadline}", drain.started_at),
        )
        .with(group.migrate.as_ref(), |fault, migrate| {
            let text = format!(
                "migrate has max_parallel = {} and healthy_deadline = \"{:#}\"",
                migrate.max_parallel,
                healthy_deadline(group)
            );
            fault.seen(nomad::job(&group.job.id, ""), text)
        })
        .fix(Risk::Safe, "make room for the replacement allocation, or stop the drain")
        .nclu_command("why", &[("--namespace", &group.job_key().namespace)], Some(&group.job.id))
        .step(
            Step::run(Risk::Safe, ["nomad", "node", "drain", "-disable", "-yes", &node.id])
                .to("stop the drain"),
        )
        .note_while(cluster.is_fresh(drain.started_at))
        .caused_by(keys().map(State::TasksCannotRun).chain(keys().map(State::ChecksCannotPass)))
        .explains([State::NodeTakesNoWork(node.id.clone())]);
    let blocked_by = |what| format!("{group} cannot migrate, because {what}");
    Ok(Some(match group.migrate.as_ref().is_some_and(|migrate| migrate.max_parallel == 0) {
        true => fault
            .cause(blocked_by("its migrate block has max_parallel = 0"))
            .fix(Risk::Safe, "raise max_parallel in the job's migrate block, or stop the drain"),
        false if is_blocked => {
            fault.cause(blocked_by("its replacement allocation cannot be placed"))
        }
        false => fault
            .likely()
            .cause(blocked_by("its replacement does not become healthy"))
            .fix(Risk::Safe, "fix what fails in the replacement allocation, or stop the drain"),
    }))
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

    /// Edited: nothing is blocked, and the group has this migrate block.
    #[test]
    fn the_migrate_block_decides_when_a_drain_has_stalled() {
        let with = |parallel: i64, minutes: i64| {
            let deadline = minutes * 60_000_000_000;
            let migrate = serde_json::json!({"MaxParallel": parallel, "HealthyDeadline": deadline});
            draining()
                .edit_each("nomad /v1/job/quote-cache/evaluations", |it| it["Status"] = "".into())
                .edit("nomad /v1/job/", |job| {
                    if job.is_object() {
                        job["TaskGroups"][0]["Migrate"] = migrate.clone();
                    }
                })
                .later(900)
        };
        with(1, 20).silent(&RULE);
        with(1, 2).fires(&RULE, &["does not become healthy", "healthy_deadline = \"2m\""]);
        with(0, 2).fires(&RULE, &["its migrate block has max_parallel = 0"]);
    }
}
