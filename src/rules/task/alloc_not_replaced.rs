use itertools::Itertools;

use super::retry::Retry;
use crate::model::task::failure::{has_pending_evaluation, unreplaced_allocs};
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "alloc-not-replaced",
    title: "An allocation has failed or was lost, and nothing replaces it",
    fault: "The job has fewer allocations than its count, but its status is still running. Nomad \
        never reschedules system jobs. For other jobs, Nomad stops rescheduling when the attempts \
        are used up or the deployment has failed.",
    not_a_fault: "A failed allocation that has a replacement, or a reschedule that is waiting for \
        its delay.",
    fix: "Fix the cause, then run `nomad job eval` or submit a new version. Give system jobs the \
        restart mode `delay`.",
    check: |cluster| for_each::group(cluster, check),
};

fn check(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    let unreplaced =
        if group.job.is_batch() { Vec::new() } else { unreplaced_allocs(cluster, group)? };
    let unreplaced =
        unreplaced.into_iter().filter(|alloc| !alloc.deployment_status.canary).collect_vec();
    let are_lost = unreplaced.iter().all(|alloc| alloc.client_status == "lost");
    if unreplaced.is_empty() || (!are_lost && has_pending_evaluation(cluster, group)?) {
        return Ok(None);
    }
    let cause = match &group.reschedule_policy {
        _ if are_lost => "the node is gone, and no other node has taken over its allocations",
        _ if group.job.is_system() => {
            "Nomad does not reschedule a system job's allocation once its restarts are used up"
        }
        _ if cluster
            .deployment_of(group.job)?
            .is_some_and(|deployment| deployment.status != "successful") =>
        {
            "Nomad does not reschedule allocations while the deployment has not succeeded"
        }
        Some(policy) if !policy.unlimited && policy.attempts == 0 => {
            "the reschedule block allows no attempts"
        }
        Some(policy) if !policy.unlimited => "all attempts of the reschedule block are used up",
        _ => "the job has no pending evaluation",
    };
    let runs = cluster.allocs_of(group)?.iter().any(|alloc| alloc.is_running());
    let nodes = list(unreplaced.iter().map(|alloc| &alloc.node_name).unique());
    let summary = format!(
        "{group} {} {} on {nodes}, with no replacement",
        if are_lost { "lost" } else { "is missing" },
        count(unreplaced.len(), "allocation")
    );
    let fault = Fault::new(if runs { Severity::Warning } else { Severity::Error }, group, summary)
        .merge(
            are_lost,
            format!(
                "jobs {{names}} have {} allocations with no replacement",
                if are_lost { "lost" } else { "failed" }
            ),
        )
        .also(unreplaced.iter().map(|alloc| Subject::node(&alloc.node_name)))
        .cause(cause)
        .note_while(are_lost && unreplaced.iter().all(|alloc| cluster.is_fresh(alloc.modify_time)))
        .caused_by(unreplaced.iter().map(|alloc| State::NodeDown(alloc.node_id.clone())))
        .caused_by([
            State::NotRunning(group.into()),
            State::SchedulingPaused(Product::Nomad),
            State::NoLeader(Product::Nomad),
        ])
        .explains([State::NotRunning(group.into())]);
    let retry = if are_lost { Retry::of_lost(group) } else { Retry::of_failed(group) };
    let fault = retry.after(
        if are_lost { "fix the cause of the loss" } else { "fix the cause of the failure" },
        fault,
    );
    Ok(Some(unreplaced.iter().fold(fault, |fault, alloc| {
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
    fn a_replaced_allocation_or_a_pending_reschedule_is_no_fault() {
        Fixture::recorded("workloads-7").silent(&RULE);
        Fixture::recorded("workloads-3")
            .edit_each("nomad /v1/job/log-shipper/evaluations", |evaluation| {
                evaluation["Status"] = "pending".into()
            })
            .silent(&RULE);
    }
}
