use crate::rules::prelude::*;
use crate::snapshot::nomad::NodeStub;

pub const RULE: Rule = Rule {
    id: "node-ineligible",
    title: "A ready node is ineligible for scheduling",
    fault: "A node stays ineligible after a drain has finished, after `drain_on_shutdown`, and \
        after repeated plan rejections. A restart does not make the node eligible.",
    not_a_fault: "A drain that is in progress. A node that is ineligible on purpose is a note \
        until a job waits for the node.",
    fix: "Run `nomad node eligibility -enable`.",
    check: |cluster| for_each::node(cluster, check),
};

fn check(cluster: &Cluster, node: &NodeStub) -> Seen<Option<Fault>> {
    if !node.is_ready() || node.drain || node.takes_work() {
        return Ok(None);
    }
    let (cause, since) = match node.last_drain.as_ref().filter(|drain| drain.status == "complete") {
        Some(drain) => (
            "a drain ended, and a node stays ineligible after a drain",
            format!(", and was drained {} ago", duration(cluster.age(drain.updated_at))),
        ),
        None => (
            "either an operator marked the node as ineligible, or the servers did so after too \
             many plan rejections",
            String::new(),
        ),
    };
    let fault =
        Fault::note(node, format!("node {} is ready, but ineligible for new work", node.name))
            .merge((), "nodes {names} are ready, but ineligible for new work")
            .cause(cause)
            .seen(
                nomad::nodes(),
                format!("{} has SchedulingEligibility \"ineligible\"{since}", node.name),
            )
            .fix(Risk::Safe, "if the node should run allocations again, make the node eligible")
            .command(["nomad", "node", "eligibility", "-enable", &node.id])
            .explains([State::NodeTakesNoWork(node.id.clone())]);
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn an_ineligible_node_is_an_error_once_a_job_waits_for_it() {
        let drained = Fixture::recorded("nodes-1");
        drained.fires(&RULE, &["archive-1", "a drain ended"]);
        let finding = &drained.findings()[0];
        assert_eq!(
            (finding.rule, finding.severity, finding.effects[0].rule),
            (RULE.id, Severity::Error, "job-blocked")
        );
    }

    #[test]
    fn a_drain_that_is_under_way_is_no_fault() {
        Fixture::recorded("nodes-1")
            .edit_each("nomad /v1/nodes", |node| node["Drain"] = true.into())
            .silent(&RULE);
    }
}
