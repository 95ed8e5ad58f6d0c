use itertools::Itertools;

use crate::facts::JobKey;
use crate::model::placement::{Demand, Need, Placement};
use crate::rules::prelude::*;
use crate::rules::unplaced::{nodes_out_of_service, unplaced_fault};
use crate::snapshot::nomad::PlacementFailure;

pub const RULE: Rule = Rule {
    id: "job-blocked",
    title: "A group has allocations that cannot be placed",
    fault: "The scheduler found no node for some of a group's allocations, or a system job skips \
        nodes that it should run on. nclu usually lists this fault as an effect of the rule that \
        names the cause. If nclu's result differs from the scheduler's result, \
        nclu reports this fault separately and shows both results.",
    not_a_fault: "Placement failures that remain in old evaluations after a fix. Nodes that a \
        system job excludes by its datacenters, node pool or constraints. Nodes that never had a \
        system job's driver, volume or device.",
    fix: "Run `nclu why JOB` to compare every node with every requirement.",
    check: |cluster| for_each::group(cluster, check),
};

fn check(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    let fault = match Placement::of(cluster, group) {
        Ok(None) => return Ok(None),
        Ok(Some(it)) if it.evictions(cluster, group).is_ok_and(|jobs| !jobs.is_empty()) => {
            return Ok(None);
        }
        Ok(Some(placement)) if placement.lacks_room() || placement.demand.blocked.is_some() => {
            placement_fault(cluster, group, &placement)
        }
        Ok(Some(_)) => return Ok(None),
        // The evaluation proves that the group is blocked, even if the reason is unknown.
        Err(_) => match Demand::of(cluster, group)? {
            Some(demand @ Demand { blocked: Some((since, _)), .. }) => with_scheduler_evidence(
                Fault::error(group, blocked_summary(group, &demand)),
                group,
                &demand,
            )
            .cause_not_found(
                "the scheduler finds no node. Some data could not be read",
                ["an evaluation that no scheduler takes"].into_iter().chain(
                    failure(&demand)
                        .filter(|failure| failure.quota_exhausted.is_empty())
                        .map(|_| "an exhausted quota"),
                ),
            )
            .note_while(cluster.is_fresh(since)),
            _ => return Ok(None),
        },
    };
    let key = JobKey::origin(group.job);
    let fault = fault
        .in_job_file(group.job, group.path())
        .merge((), "jobs {names} have allocations that cannot be placed")
        .caused_by([State::Unplaced(group.into())])
        .explains([State::NotRunning(group.into())])
        .fix(Risk::Safe, "compare every node with every requirement of the job")
        .nclu_command("why", &[("--namespace", &key.namespace)], Some(&key.id));
    Ok(Some(fault))
}

fn placement_fault(cluster: &Cluster, group: Group, placement: &Placement) -> Fault {
    let (demand, proposed) = (&placement.demand, group.job.proposed);
    let summary = match demand.wanted {
        Some(wanted) if proposed => {
            let short = count(wanted.saturating_sub(placement.room()), allocation_noun(demand));
            format!("{group} would have no node for {short}")
        }
        Some(_) => blocked_summary(group, demand),
        None if placement.runs_nowhere() => format!("system {group} has no node to run on"),
        None => {
            let meant = placement.rows.iter().filter(|row| row.is_targeted());
            let served = demand.served.len() + meant.clone().filter(|row| row.room > 0).count();
            let all = count(demand.served.len() + meant.count(), "node");
            format!(
                "system {group} {} on {served} of {all}",
                if proposed { "would run" } else { "runs" }
            )
        }
    };
    let fault = with_scheduler_evidence(
        unplaced_fault(cluster, group, placement, group, summary),
        group,
        demand,
    )
    .caused_by(nodes_out_of_service(cluster, group, placement));
    let out_of_service: Vec<_> = placement.out_of_service().map(|row| &row.name).collect();
    let states = placement.out_of_service().flat_map(|row| &row.unmet);
    let states = states.filter(|it| it.need == Need::InService).map(|it| &it.has).unique();
    let quotas = failure(demand).map_or(&[][..], |failure| &failure.quota_exhausted);
    match placement.blame().first() {
        _ if !placement.lacks_room() && !quotas.is_empty() => {
            fault.cause(format!("the quota of the job's namespace is used up: {}", list(quotas)))
        }
        _ if !placement.lacks_room() && matches!(demand.blocked, Some((_, None))) => {
            fault.likely().cause(
                "nclu finds room for the allocations, so the leader probably rejects the \
                 scheduler's plans. The leader's log names the node of each rejected plan",
            )
        }
        _ if !placement.lacks_room() => fault
            .likely()
            .cause_not_found(
                "the scheduler finds no node, although nclu finds room",
                ["the job's datacenters and node pool", "a missing driver", "an exhausted quota"],
            )
            .seen(
                "nclu",
                format!(
                    "there is room on {}",
                    list(placement.rows.iter().filter(|row| row.room > 0).map(|row| &row.name))
                ),
            ),
        Some(blame) => fault.cause(format!("the job needs {}", blame.need)),
        None if out_of_service.is_empty() => fault
            .cause("the cluster has no client nodes")
            .seen(nomad::nodes(), "the node list is empty"),
        None => fault
            .cause(format!("every suitable node is {}", states.format(" or ")))
            .seen(nomad::nodes(), format!("{} would be suitable", list(&out_of_service)))
            .also(out_of_service.into_iter().map(|name| Subject::node(name))),
    }
}

fn failure(demand: &Demand) -> Option<&PlacementFailure> {
    demand.blocked.as_ref()?.1.as_ref()
}

fn allocation_noun(demand: &Demand) -> &'static str {
    if demand.canaries { "canary allocation" } else { "allocation" }
}

fn blocked_summary(group: Group, demand: &Demand) -> String {
    let wanted = count(demand.wanted.unwrap_or_default(), allocation_noun(demand));
    format!(
        "{group} is blocked: no node for {wanted}, {} of {} running",
        demand.running, group.count
    )
}

fn with_scheduler_evidence(fault: Fault, group: Group, demand: &Demand) -> Fault {
    fault.with(demand.blocked.as_ref(), |fault, (_, failure)| {
        let text = match failure {
            Some(failure) => format!("the scheduler says: {failure}"),
            None => "an evaluation is blocked, and names no placement failure".to_owned(),
        };
        fault.seen(nomad::job_evaluations(&group.job.id, ""), text)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn names_suitable_nodes_that_are_out_of_service() {
        let fault = Fixture::recorded("nodes-1")
            .fires(&RULE, &["tape-index", "archive-1 would be suitable"]);
        assert!(fault.caused_by.iter().any(|state| matches!(state, State::NodeTakesNoWork(_))));
    }

    #[test]
    fn shows_both_answers_where_they_differ() {
        let fits = Fixture::recorded("placement-basics-7").edit_group("report-builder", |group| {
            group["Tasks"][0]["Resources"]["MemoryMB"] = 10.into()
        });
        let fault =
            fits.clone().later(60).fires(&RULE, &["memory exhausted", "there is room on node-1"]);
        assert_eq!(fault.confidence, crate::finding::Confidence::Likely);
        assert!(fault.ruled_out.is_some());
        let quota = serde_json::json!({"QuotaExhausted": ["memory"]});
        fits.edit_each("nomad /v1/job/report-builder/evaluations", |evaluation| {
            let failures = evaluation["FailedTGAllocs"].as_object_mut().into_iter();
            failures.flat_map(|it| it.values_mut()).for_each(|it| *it = quota.clone());
        })
        .fires(&RULE, &["quota of the job's namespace"]);
    }

    #[test]
    fn quotes_the_scheduler_when_nodes_cannot_be_read() {
        Fixture::recorded("placement-basics-7")
            .deny(nomad::nodes())
            .fires(&RULE, &["memory exhausted"]);
    }

    #[test]
    fn old_failures_and_a_system_job_that_selects_its_nodes_are_no_fault() {
        Fixture::recorded("placement-basics-8").silent(&RULE);
        Fixture::recorded("healthy-but-odd-1").silent(&RULE);
    }

    /// Edited: the job fits, and no evaluation has a placement failure.
    #[test]
    fn a_blocked_evaluation_needs_no_placement_failure() {
        const EVALUATIONS: &str = "nomad /v1/job/report-builder/evaluations";
        let rejected = Fixture::recorded("placement-basics-7")
            .edit_group("report-builder", |it| it["Tasks"][0]["Resources"]["MemoryMB"] = 10.into())
            .edit_each(EVALUATIONS, |it| it["FailedTGAllocs"] = serde_json::json!({}))
            .later(60);
        assert!(rejected.fires(&RULE, &["rejects the scheduler's plans"]).is_problem());
        rejected.edit_each(EVALUATIONS, |it| it["Status"] = "complete".into()).silent(&RULE);
    }
}
