use crate::facts::Outage;
use crate::model::placement::suitable_nodes;
use crate::model::what_if::NextRun;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "what-if-next-run",
    title: "The next run of a periodic or parameterized job would have no node",
    fault: "Only the drained or lost nodes meet the job's requirements. Nothing has to move now, \
            but the next run stays blocked until such a node is back.",
    not_a_fault: "Another suitable node that is only full at the moment. A job that is stopped or \
                  disabled, or that has no suitable node already.",
    fix: "Add a suitable node or make one eligible, or bring the node back before the next run.",
    check: |cluster| {
        let Some(outage) = cluster.outage() else { return Ok(Vec::new()) };
        for_each::of(NextRun::all(cluster), |run| check(cluster, outage, &run))
    },
};

fn check<'a>(cluster: &Cluster<'a>, outage: &Outage, run: &NextRun<'a>) -> Seen<Option<Fault>> {
    let (group, Some(node)) = (run.group, run.last_node_in(cluster, outage)?) else {
        return Ok(None);
    };
    let summary = format!("after {outage}, the next run of {group} would have no node");
    let fault = Fault::warning(group, summary)
        .also([Subject::node(&node.name)])
        .merge((), format!("after {outage}, the next runs of jobs {{names}} would have no node"))
        .cause("no other node that is ready and eligible meets the job's requirements")
        .seen(nomad::node(&node.id), format!("{} meets the requirements of {group}", node.name));
    let nodes = cluster.nodes()?.iter().filter(|it| !outage.has_node(&it.id));
    let ineligible = nodes.filter(|it| it.is_ready() && !it.drain && !it.takes_work());
    Ok(Some(match suitable_nodes(cluster, group, ineligible, 1)?.first() {
        Some(spare) => fault
            .seen(nomad::nodes(), format!("{} is suitable, but is ineligible", spare.name))
            .fix(Risk::Safe, format!("first make {} eligible, or add a suitable node", spare.name))
            .command(["nomad", "node", "eligibility", "-enable", &spare.id]),
        None => fault.fix(
            Risk::Safe,
            "first add a node that suits the job, or bring the node back before the next run",
        ),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::WhatIf;
    use crate::rules::what_if::node_critical;
    use crate::rules::what_if::testing::replacements;

    #[test]
    fn a_job_that_does_not_run_now_needs_its_only_node() {
        replacements().draining("worker-1").fires(&RULE, &["\"nightly\"", "worker-3 eligible"]);
        replacements().losing(&["worker-2"]).silent(&RULE);
        let each = replacements().what_if(WhatIf::LoseEach);
        let faults = each.ask(|cluster| node_critical::RULE.run(cluster));
        let names = |job| {
            faults
                .iter()
                .any(|it| it.is_about(&Subject::new(Kind::Job, job).in_namespace("default")))
        };
        assert!(names("nightly") && !names("anywhere"));
    }

    /// Edited: worker-3 is eligible, or the schedule is disabled.
    #[test]
    fn another_suitable_node_or_a_disabled_schedule_is_silent() {
        let drain = replacements().draining("worker-1");
        let open = |node: &mut serde_json::Value| node["SchedulingEligibility"] = "eligible".into();
        drain.clone().edit_node("worker-3", open).silent(&RULE);
        let off =
            drain.edit("nomad /v1/job/nightly?", |it| it["Periodic"]["Enabled"] = false.into());
        off.silent(&RULE);
    }
}
