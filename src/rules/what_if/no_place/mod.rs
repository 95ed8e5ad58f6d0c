use super::{Case, for_each_displaced};
use crate::model::placement::{Blame, Fit, Need, Placement, Replacement, Rivalry, Supply};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "what-if-no-place",
    title: "Allocations would find no other node",
    fault: "After a drain or the loss of a node, no other node meets the group's requirements, or \
            the other nodes have too little room, however the scheduler packs them. A drain stops \
            the allocation anyway, and the replacement stays blocked. A canary that finds no node \
            also blocks the replacements of its group.",
    not_a_fault: "Allocations that are blocked already. A system job that also runs on other \
                  nodes. A group that fits by preemption.",
    fix: "Before the step, add a suitable node, make one eligible, or free what is missing.",
    check: |cluster| for_each_displaced(cluster, check),
};

fn check(case: &Case) -> Seen<Option<Fault>> {
    let fault = match case.fit() {
        Some(&Fit::No { missing, index }) => alone(case, missing, index)?,
        Some(Fit::NotTogether(rivalry)) => together(case, rivalry),
        None if case.displaced.replacement == Replacement::Forbidden => forbidden(case),
        None if case.displaced.replacement == Replacement::BehindBlockedCanary => {
            behind_canary(case)
        }
        None if case.displaced.would_run_nowhere(case.cluster)? => system_job(case),
        _ => return Ok(None),
    };
    Ok(Some(fault.explains([State::Unplaced(case.group.into())])))
}

fn alone(case: &Case, missing: usize, index: Option<usize>) -> Seen<Fault> {
    let Case { cluster, outage, group, .. } = *case;
    let missing = count(missing, "allocation");
    let fault = case
        .fault(Severity::Error, format!("after {outage}, {missing} of {group} would find no place"))
        .merge((), format!("after {outage}, allocations of jobs {{names}} would find no place"));
    if let Some(volume) = case.displaced.sticky_volume() {
        let name = &volume.source;
        let claims = group
            .job_key()
            .command(&["volume", "claim", "list"], &[&format!("-job={}", group.job.id)]);
        return Ok(fault
            .cause(format!(
                "host volume \"{name}\" is sticky, so a replacement must run on the same node"
            ))
            .seen(case.job_source(), format!("the volume block for \"{name}\" has sticky = true"))
            .fix(
                Risk::RisksData,
                "plan for the job to be down. To move the job, copy the data to a volume on \
                 another node, and delete the job's volume claim",
            )
            .look(claims));
    }
    let placement = Placement::after(cluster, outage, case.displaced, index)?;
    let blame = placement.blame();
    let fault = match &blame[..] {
        [] => fault
            .cause("no other suitable node is ready and eligible")
            .fix(Risk::Safe, "first add a node that suits the job"),
        [Blame { need: Need::Resource(resource, _), .. }] => {
            let supply = Supply::Resource(*resource);
            fault.cause(format!("the other suitable nodes do not have enough {supply} free")).fix(
                Risk::Safe,
                format!("first add a node, or stop or shrink other jobs to free {supply}"),
            )
        }
        all => {
            let needs = list(all.iter().map(|blame| blame.need));
            let cause = match all[0].need {
                _ if !all.iter().all(Blame::is_temporary) => {
                    format!("no other node meets the requirement of {needs}")
                }
                Need::Distinct(_) => {
                    format!("{needs} allows no more allocations on the other suitable nodes")
                }
                _ => format!("too few of the other suitable nodes have {needs} free"),
            };
            let fix = format!(
                "first add a suitable node, or change the job so that it does not need {needs}"
            );
            fault.cause(cause).fix(Risk::Safe, fix)
        }
    };
    // Without the scheduler's settings, preemption cannot be ruled out.
    let may_preempt =
        blame.iter().any(Blame::is_temporary) && cluster.get(nomad::scheduler()).is_err();
    let fault = if may_preempt { fault.likely() } else { fault };
    let fault = blame.iter().fold(fault, |fault, blame| with_evidence(fault, case, blame));
    with_ineligible_nodes(fault, cluster, &placement)
}

fn with_evidence(fault: Fault, case: &Case, blame: &Blame) -> Fault {
    let mut needs = format!("{} needs {}", case.group, blame.need);
    let roomiest = blame.nodes.iter().filter_map(|(row, unmet)| Some((unmet.free?, row)));
    if let Need::Resource(resource, asked @ 2..) = *blame.need
        && let Some((left, row)) =
            roomiest.map(|(free, row)| (free % asked, row)).max_by_key(|(left, _)| *left)
    {
        let (short, unit) = (asked - left, resource.unit());
        needs += &format!(
            " for each allocation. One more would fit on {} with another {short} {unit}",
            row.name
        );
    }
    blame.values().into_iter().fold(fault.seen(case.job_source(), needs), |fault, (has, nodes)| {
        let first = blame.nodes.iter().find(|(_, unmet)| unmet.has == *has);
        let source =
            first.map_or(nomad::nodes().to_string(), |(row, _)| nomad::node(&row.id).to_string());
        fault.seen(source, format!("{}: {has}", list(nodes)))
    })
}

/// A node that is only ineligible is the quickest way out.
fn with_ineligible_nodes(fault: Fault, cluster: &Cluster, placement: &Placement) -> Seen<Fault> {
    for row in placement.out_of_service().filter(|row| row.unmet.len() == 1) {
        if cluster.node_stub(&row.id)?.is_some_and(|node| node.is_ready() && !node.drain) {
            return Ok(fault
                .seen(nomad::nodes(), format!("{} has room, but is ineligible", row.name))
                .fix(
                    Risk::Safe,
                    format!("first make {} eligible, or add another suitable node", row.name),
                )
                .step(Step::run(
                    Risk::Safe,
                    ["nomad", "node", "eligibility", "-enable", &row.id],
                )));
        }
    }
    Ok(fault)
}

fn together(case: &Case, rivalry: &Rivalry) -> Fault {
    let summary =
        format!("after {}, {} would not all find a place", case.outage, list(&rivalry.groups));
    let scarce = list(&rivalry.supplies);
    case.fault(Severity::Error, summary.clone())
        .merge(rivalry, summary)
        .cause(format!("each group fits alone, but {rivalry}"))
        .fix(Risk::Safe, format!("first add a suitable node, or free {scarce} on the other nodes"))
}

fn forbidden(case: &Case) -> Fault {
    let Case { outage, group, .. } = *case;
    case.fault(
        Severity::Warning,
        format!("after {outage}, Nomad would not replace the allocations of {group}"),
    )
    .cause("the group's disconnect block has replace = false")
    .seen(case.job_source(), "Disconnect.Replace is false")
    .fix(
        Risk::Safe,
        "set replace = true, unless two copies of an allocation must never run at the same time",
    )
    .edit_job(
        group.job,
        &format!("{}/Disconnect", group.path()),
        Edit::set(json!({"replace": true})),
    )
}

fn behind_canary(case: &Case) -> Fault {
    let Case { outage, group, .. } = *case;
    let key = group.job_key();
    let summary = format!("after {outage}, Nomad would not replace the allocations of {group}");
    let fault = case
        .fault(Severity::Error, summary)
        .cause(
            "the canary of the job's new version finds no node. The scheduler tries the canary \
             first, and then gives up on the whole group",
        )
        .seen(
            nomad::job_evaluations(&key.id, &key.namespace),
            "the canary's evaluation is blocked",
        );
    case.with_revert(fault, group.job.version)
}

fn system_job(case: &Case) -> Fault {
    let Case { outage, group, .. } = *case;
    case.fault(Severity::Warning, format!("after {outage}, {group} would run on no node"))
        .merge("system", format!("after {outage}, jobs {{names}} would run on no node"))
        .cause("Nomad does not move a system job, and the job runs on no other node")
        .fix(Risk::Safe, "if the job must keep running, first add a node that suits the job")
}

#[cfg(test)]
mod tests;
