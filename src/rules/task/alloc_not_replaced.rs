use itertools::Itertools;

use super::retry::Retry;
use crate::model::task::failure::{is_planned, unreplaced_allocs};
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "alloc-not-replaced",
    title: "An allocation has failed or was lost, and nothing replaces it",
    fault: "The job is below its count, and still reads as running. System jobs are never \
        rescheduled; others stop when their attempts are used up or their deployment has failed.",
    not_a_fault: "A failed allocation that has a successor, or a reschedule that is waiting out \
        its delay.",
    fix: "Mend the cause, then `nomad job eval` or submit a new version. Give system jobs the \
        restart mode `delay`.",
    check: |cluster| for_each::group(cluster, check),
};

fn check(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    let unreplaced_allocs =
        if group.job.is_batch() { Vec::new() } else { unreplaced_allocs(cluster, group)? };
    let unreplaced_allocs =
        unreplaced_allocs.into_iter().filter(|alloc| !alloc.deployment_status.canary).collect_vec();
    let are_lost = unreplaced_allocs.iter().all(|alloc| alloc.client_status == "lost");
    if unreplaced_allocs.is_empty() || (!are_lost && is_planned(cluster, group)?) {
        return Ok(None);
    }
    let cause = match &group.reschedule_policy {
        _ if are_lost => "the node went away, and no other has taken its work",
        _ if group.job.is_system() => {
            "Nomad does not reschedule a system job's allocation once its restarts are used up"
        }
        _ if cluster
            .deployment_of(group.job)?
            .is_some_and(|deployment| deployment.status != "successful") =>
        {
            "nothing is rescheduled while the deployment has not succeeded"
        }
        Some(policy) if !policy.unlimited && policy.attempts == 0 => {
            "its reschedule block allows no attempt"
        }
        Some(policy) if !policy.unlimited => "the attempts of its reschedule block are used up",
        _ => "no evaluation is planned for it",
    };
    let runs = cluster.allocs_of(group)?.iter().any(|alloc| alloc.is_running());
    let nodes = list(unreplaced_allocs.iter().map(|alloc| &alloc.node_name).unique());
    let summary = format!(
        "{group} {} {} on {nodes}, with no replacement",
        if are_lost { "lost" } else { "is short of" },
        count(unreplaced_allocs.len(), "allocation")
    );
    let fault = Fault::new(if runs { Severity::Warning } else { Severity::Error }, group, summary)
        .merge(
            are_lost,
            format!(
                "jobs {{names}} have {} allocations with no replacement",
                if are_lost { "lost" } else { "failed" }
            ),
        )
        .also(unreplaced_allocs.iter().map(|alloc| Subject::node(&alloc.node_name)))
        .cause(cause)
        .note_while(
            are_lost && unreplaced_allocs.iter().all(|alloc| cluster.is_fresh(alloc.modify_time)),
        )
        .caused_by(unreplaced_allocs.iter().map(|alloc| State::NodeDown(alloc.node_id.clone())))
        .caused_by([
            State::NotRunning(group.into()),
            State::SchedulingPaused(Product::Nomad),
            State::NoLeader(Product::Nomad),
        ])
        .explains([State::NotRunning(group.into())]);
    let retry = if are_lost { Retry::of_lost(group) } else { Retry::of_failed(group) };
    let fault = retry.after("mend the cause", fault);
    Ok(Some(unreplaced_allocs.iter().fold(fault, |fault, alloc| {
        fault.seen(
            nomad::allocs(),
            format!(
                "{} has been {} for {}",
                alloc.short_id(),
                alloc.client_status,
                duration(cluster.age(alloc.modify_time))
            ),
        )
    })))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_dead_system_allocation_stays_dead() {
        Fixture::recorded("workloads-3")
            .fires(&RULE, &["log-shipper", "node-1", "does not reschedule"]);
    }

    #[test]
    fn a_lost_allocation_follows_from_its_node() {
        let fault = Fixture::recorded("nodes-3").fires(&RULE, &["lost 1 allocation on archive-1"]);
        assert!(fault.caused_by.iter().any(|state| matches!(state, State::NodeDown(_))));
    }

    #[test]
    fn one_that_has_a_successor_or_a_planned_one_is_no_fault() {
        Fixture::recorded("workloads-7").silent(&RULE);
        Fixture::recorded("workloads-3")
            .edit_each("nomad /v1/job/log-shipper/evaluations", |evaluation| {
                evaluation["Status"] = "pending".into()
            })
            .silent(&RULE);
    }
}
