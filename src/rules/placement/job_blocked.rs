use crate::facts::JobKey;
use crate::model::placement::{Demand, Placement};
use crate::rules::prelude::*;
use crate::rules::unplaced::{nodes_out_of_service, severity};

pub const RULE: Rule = Rule {
    id: "job-blocked",
    title: "A group has allocations that no node takes",
    fault: "The scheduler found no node for some of a group's allocations, or a system job skips \
        nodes that it is meant for. This is usually listed as the effect of the rule that names the \
        cause. It stands alone where nclu's answer differs from the scheduler's, as it does for \
        quotas, and then shows both.",
    not_a_fault: "Failures that old evaluations keep after a fix. Nodes that a system job's own \
        datacenters, pool or constraints leave out, or that never had its driver, volume or device.",
    fix: "`nclu why JOB` shows every node against every requirement.",
    check: |cluster| for_each::group(cluster, check),
};

fn check(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    let fault = match Placement::of(cluster, group) {
        Ok(None) => return Ok(None),
        Ok(Some(placement)) if placement.is_short() || placement.demand.blocked.is_some() => {
            explained(cluster, group, &placement)
        }
        Ok(Some(_)) => return Ok(None),
        // The scheduler's word is enough to know that it is blocked, if not why.
        Err(_) => match Demand::of(cluster, group)? {
            Some(demand @ Demand { blocked: Some((since, _)), .. }) => {
                quoting_scheduler(Fault::error(group, waiting(group, &demand)), &demand)
                    .cause("the scheduler finds no node, and nclu could not see enough to say why")
                    .note_while(cluster.is_fresh(since))
            }
            _ => return Ok(None),
        },
    };
    let key = JobKey::origin(group.job);
    let fault = fault
        .in_job_file(group.job, group.path())
        .merge((), "jobs {names} cannot be placed in full")
        .caused_by([State::Unplaced(group.into())])
        .explains([State::NotRunning(group.into())])
        .fix(Risk::Safe, "see every node against every requirement")
        .command(["nclu", "why", "--namespace", &key.namespace, &key.id]);
    Ok(Some(fault))
}

fn explained(cluster: &Cluster, group: Group, placement: &Placement) -> Fault {
    let (demand, proposed) = (&placement.demand, group.job.proposed);
    let summary = match demand.wanted {
        Some(wanted) if proposed => {
            let short = count(wanted.saturating_sub(placement.room()), noun(demand));
            format!("{group} would have no node for {short}")
        }
        Some(_) => waiting(group, demand),
        None if placement.runs_nowhere() => format!("system {group} has no node to run on"),
        None => {
            let meant = placement.rows.iter().filter(|row| row.is_meant());
            let served = demand.served.len() + meant.clone().filter(|row| row.room > 0).count();
            let all = count(demand.served.len() + meant.count(), "node");
            format!(
                "system {group} {} on {served} of {all}",
                if proposed { "would run" } else { "runs" }
            )
        }
    };
    let fault =
        quoting_scheduler(Fault::new(severity(cluster, group, placement), group, summary), demand)
            .caused_by(nodes_out_of_service(cluster, group, placement));
    let out_of_service: Vec<_> = placement.out_of_service().map(|row| &row.name).collect();
    match placement.blame().first() {
        _ if !placement.is_short() => fault
            .likely()
            .cause("nclu finds room for it and the scheduler does not: the reason is one that nclu does not model, such as a quota, a dynamic volume's state or free dynamic ports")
            .seen("nclu", format!("{} would take it", list(placement.rows.iter().filter(|row| row.room > 0).map(|row| &row.name)))),
        Some(blame) => fault.cause(format!("it needs {}", blame.need)),
        None if out_of_service.is_empty() => fault.cause("the cluster has no client nodes").seen(nomad::nodes(), "the list is empty"),
        None => fault
            .cause("every node that suits it is out of service")
            .seen(nomad::nodes(), format!("{} would suit it", list(&out_of_service)))
            .also(out_of_service.into_iter().map(|name| Subject::node(name))),
    }
}

fn noun(demand: &Demand) -> &'static str {
    if demand.canaries { "canary allocation" } else { "allocation" }
}

fn waiting(group: Group, demand: &Demand) -> String {
    let wanted = count(demand.wanted.unwrap_or_default(), noun(demand));
    format!(
        "{group} is blocked: no node for {wanted}, {} of {} running",
        demand.running, group.count
    )
}

fn quoting_scheduler(fault: Fault, demand: &Demand) -> Fault {
    fault.with(demand.blocked.as_ref(), |fault, (_, account)| {
        fault.seen("/v1/job/:id/evaluations", format!("the scheduler says: {account}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn names_the_nodes_that_would_suit_were_they_in_service() {
        let fault =
            Fixture::recorded("nodes-1").fires(&RULE, &["tape-index", "archive-1 would suit"]);
        assert!(fault.caused_by.iter().any(|state| matches!(state, State::NodeTakesNoWork(_))));
    }

    #[test]
    fn shows_both_answers_where_they_differ() {
        let fits = Fixture::recorded("placement-basics-7").edit_group("report-builder", |group| {
            group["Tasks"][0]["Resources"]["MemoryMB"] = 10.into()
        });
        let fault = fits.later(60).fires(&RULE, &["memory exhausted", "node-1 would take it"]);
        assert_eq!(fault.confidence, crate::finding::Confidence::Likely);
    }

    #[test]
    fn takes_the_schedulers_word_when_nodes_cannot_be_read() {
        Fixture::recorded("placement-basics-7")
            .deny(nomad::nodes())
            .fires(&RULE, &["memory exhausted"]);
    }

    #[test]
    fn old_failures_and_a_system_job_that_selects_its_nodes_are_no_fault() {
        Fixture::recorded("placement-basics-8").silent(&RULE);
        Fixture::recorded("healthy-but-odd-1").silent(&RULE);
    }
}
