use itertools::Itertools;

use super::retry::Retry;
use crate::model::task::failure::abandoned_allocs;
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

const NODE_IS_GONE: &str = "the node is gone, and no other node has taken over its allocations";

fn check(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    let unreplaced = abandoned_allocs(cluster, group)?;
    if unreplaced.is_empty() {
        return Ok(None);
    }
    let are_lost = unreplaced.iter().all(|alloc| alloc.client_status == "lost");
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
        .note_while(are_lost && unreplaced.iter().all(|alloc| cluster.is_fresh(alloc.modify_time)))
        .caused_by(unreplaced.iter().map(|alloc| State::NodeDown(alloc.node_id.clone())))
        .caused_by([
            State::NotRunning(group.into()),
            State::SchedulingPaused(Product::Nomad),
            State::NoLeader(Product::Nomad),
        ])
        .explains([State::NotRunning(group.into())]);
    let fault = match are_lost {
        true => {
            let fault = fault.cause(NODE_IS_GONE).fix(Risk::Safe, "fix the cause of the loss");
            Retry::of_missing(cluster, group).after(fault)
        }
        false => why_not_rescheduled(cluster, group, fault)?
            .fix(Risk::Safe, "fix the cause of the failure")
            .with(Retry::of_failed(cluster, group), |fault, retry| retry.after(fault)),
    };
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

fn why_not_rescheduled(cluster: &Cluster, group: Group, fault: Fault) -> Seen<Fault> {
    let at =
        |fault: Fault, block| fault.in_job_file(group.job, format!("{}/{block}", group.path()));
    if group.job.is_system() {
        let read = nomad::job(&group.job.id, &group.job.namespace).to_string();
        let policies = group.tasks.iter().filter_map(|task| task.restart_policy.as_ref());
        let policies = policies.map(|policy| format!("restart has {policy}")).unique();
        let fault = policies.fold(fault, |fault, text| fault.seen(&read, text));
        return Ok(at(fault, "RestartPolicy").cause(
            "the attempts of the restart block are used up, and Nomad does not reschedule a \
             system job's allocation",
        ));
    }
    let deployment = cluster.deployment_of(group.job)?;
    Ok(match &group.reschedule_policy {
        _ if deployment.is_some_and(|deployment| deployment.status != "successful") => fault
            .cause("Nomad does not reschedule allocations while the deployment has not succeeded"),
        Some(policy) if !policy.unlimited => at(fault, "ReschedulePolicy").cause(format!(
            "the reschedule block has attempts = {}, and no attempt is left",
            policy.attempts
        )),
        _ => fault
            .cause_not_found(
                "the job has no pending evaluation",
                ["the limits of the reschedule block", "an unfinished deployment"],
            )
            .look(group.job_key().command(&["job", "status", "-evals"], &[&group.job.id])),
    })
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

    /// Edited: the deployment has this status, and the job allows reschedules.
    #[test]
    fn after_a_failed_deployment_only_a_new_version_helps() {
        let failed = Fixture::recorded("connect-proxy-start-5").later(60);
        let with_status = |status: &str| {
            let fixture = failed.clone().edit_each("nomad /v1/deployments", |deployment| {
                deployment["Status"] = status.into()
            });
            let retrying = fixture.edit("nomad /v1/job/", |job| {
                if let Some(policy) = job.pointer_mut("/TaskGroups/0/ReschedulePolicy") {
                    *policy = serde_json::json!({"Attempts": 2});
                }
            });
            retrying.fires(&RULE, &[]).fix
        };
        let fix = with_status("failed");
        assert!(fix.commands[0].contains("job run") && fix.text.contains("new version"), "{fix:?}");
        assert!(with_status("successful").commands[0].contains("-force-reschedule"));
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
