use crate::parse::error::ErrorKind;
use crate::rules::prelude::*;
use crate::snapshot::Time;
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
    let act = last_act(cluster, node);
    let since = act.map(|(_, time)| format!(" since {time}")).unwrap_or_default();
    let fault =
        Fault::note(node, format!("node {} is ready, but ineligible for new work", node.name))
            .merge((), "nodes {names} are ready, but ineligible for new work")
            .cause_not_found(
                "the node is ineligible, and no event that nclu read says why",
                ["a drain"],
            )
            .with(act, |fault, (cause, _)| fault.cause(cause))
            .seen(
                nomad::nodes(),
                format!("{} has SchedulingEligibility \"ineligible\"{since}", node.name),
            )
            .fix(Risk::Safe, "if the node should run allocations again, make the node eligible")
            .command(["nomad", "node", "eligibility", "-enable", &node.id])
            .explains([State::NodeTakesNoWork(node.id.clone())]);
    Ok(Some(fault))
}

/// The act that made the node ineligible, and its time. Nomad does not record who acted.
fn last_act(cluster: &Cluster, node: &NodeStub) -> Option<(&'static str, Time)> {
    let drained = node.last_drain.as_ref().map(|drain| match drain.status.as_str() {
        "canceled" => ("a drain was canceled, and the node was kept ineligible", drain.updated_at),
        _ => ("a drain ended, and a node stays ineligible after a drain", drain.updated_at),
    });
    let events = cluster.node_if_recent(node).ok().flatten().map_or(&[][..], |node| &node.events);
    let marked = events.iter().rfind(|event| event.message.is(ErrorKind::MarkedIneligible));
    let marked = marked.map(|event| match event.message.is(ErrorKind::PlansRejected) {
        true => (
            "server.plan_rejection_tracker marked the node as ineligible, because the leader \
             rejected too many plans for the node",
            event.timestamp,
        ),
        false => ("an operator or a tool marked the node as ineligible", event.timestamp),
    });
    drained.into_iter().chain(marked).max_by_key(|(_, time)| *time)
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

    /// Edited: an event after the drain.
    #[test]
    fn names_the_latest_act() {
        let after = |message: &str| {
            let event =
                serde_json::json!({"Message": message, "Timestamp": "2100-01-01T00:00:00Z"});
            Fixture::recorded("nodes-1")
                .edit("nomad /v1/node/", |node| node["Events"] = serde_json::json!([event]))
        };
        let marked = "Node marked as ineligible for scheduling";
        after(marked).fires(&RULE, &["an operator or a tool", "since 2100-01-01"]);
        after(&format!("{marked} due to multiple plan rejections, refer to"))
            .fires(&RULE, &["plan_rejection_tracker"]);
    }
}
