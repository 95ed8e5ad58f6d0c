use jiff::SignedDuration;

use crate::model::settings::AgentSettings;
use crate::parse::error::ErrorKind;
use crate::rules::agent::fixes::{connected_steps, diagnose_on};
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::nomad::NodeStub;

pub const RULE: Rule = Rule {
    id: "node-flapping",
    title: "A node keeps going down and coming back",
    fault: "The node missed its heartbeat three times in 30 minutes. Each time, the servers mark \
        its allocations as lost and replace them. Between those times the node looks healthy. nclu \
        reads the events of the 16 nodes in each state that changed last, because a node that \
        flaps is usually among them.",
    not_a_fault: "One or two restarts. A node that has since stayed up, or down, for twice as long \
        as between its missed heartbeats. A node that is ineligible.",
    fix: "Read the client's log around the missed heartbeats. On a slow network, raise \
        `heartbeat_grace` on the servers.",
    check: |cluster| for_each::node(cluster, check),
};

const WINDOW: SignedDuration = SignedDuration::from_mins(30);
const GRACE_KEY: &str = "server.heartbeat_grace";
const DEFAULT_GRACE: SignedDuration = SignedDuration::from_secs(10);

fn check(cluster: &Cluster, node: &NodeStub) -> Seen<Option<Fault>> {
    if node.scheduling_eligibility == "ineligible" {
        return Ok(None);
    }
    let Some(details) = cluster.node_if_recent(node)? else { return Ok(None) };
    let missed = details.times_of(ErrorKind::HeartbeatMissed);
    let missed: Vec<_> = missed.filter(|time| cluster.age(*time) < WINDOW).collect();
    let [last, second, third, ..] = missed[..] else { return Ok(None) };
    let interval = last.since(second).max(second.since(third));
    if cluster.age(last) > interval.saturating_mul(2) {
        return Ok(None);
    }
    let fault = Fault::warning(node, format!("node {} keeps going down", node.name))
        .merge((), "nodes {names} keep going down")
        .likely()
        .cause_not_found("heartbeats stop and come back", ["a single restart", "a drain"])
        .seen(
            nomad::node(&node.id),
            format!("{} missed its heartbeat at {}", node.name, list(missed.iter().rev())),
        )
        .fix(Risk::Safe, "read the log of the node's Nomad agent around these times")
        .step(diagnose_on(&node.name))
        .caused_by([State::AgentMissing(Product::Nomad, node.name.clone())])
        .explains([State::NodeFlaps(node.id.clone()), State::NodeDown(node.id.clone())]);
    let server = AgentSettings::of_connected(cluster, Product::Nomad);
    let grace = server.value(GRACE_KEY).and_then(|it| it.as_i64());
    let grace = grace.map(SignedDuration::from_nanos).filter(|grace| *grace < DEFAULT_GRACE);
    Ok(Some(fault.with(grace, |fault, grace| {
        let steps = connected_steps(cluster, Product::Nomad);
        fault
            .cause(format!("server.heartbeat_grace is only {grace:#}, and the default is 10s"))
            .set_by(&server, server.written(GRACE_KEY).map(|_| GRACE_KEY))
            .without_fix()
            .fix(Risk::Safe, "raise heartbeat_grace on each server, and restart one at a time")
            .steps([steps.set(GRACE_KEY, format!("{DEFAULT_GRACE:#}")), steps.restart_server()])
    })))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the node missed its heartbeat so many minutes ago.
    fn missed(minutes: &[i64]) -> Fixture {
        let fixture = Fixture::recorded("workloads-1");
        let now = fixture.snapshot().taken.0;
        let times = minutes.iter().map(|minutes| now - SignedDuration::from_mins(*minutes));
        let events =
            times.map(|time| json!({"Message": "Node heartbeat missed", "Timestamp": time}));
        let events: Value = events.collect();
        fixture.edit("nomad /v1/node/", |node| node["Events"] = events.clone())
    }

    #[test]
    fn three_recent_misses_are_a_problem_without_a_known_cause() {
        let fault = missed(&[9, 5, 1]).fires(&RULE, &["node-1 keeps going down"]);
        assert!(fault.is_problem() && fault.ruled_out.is_some());
    }

    #[test]
    fn a_short_grace_time_is_the_likely_cause() {
        missed(&[9, 5, 1])
            .edit("nomad /v1/agent/self", |agent| {
                agent["Settings"]["values"]["server.heartbeat_grace"] = 1_000_000_000.into()
            })
            .fires(&RULE, &["heartbeat_grace is only 1s"]);
    }

    #[test]
    fn restarts_and_old_flaps_are_history() {
        for minutes in [&[5, 1][..], &[600, 300, 1], &[12, 11, 10], &[90, 70, 50]] {
            missed(minutes).silent(&RULE);
        }
    }

    /// Edited: many more nodes are listed, which changed earlier and whose details are not there.
    #[test]
    fn a_large_cluster_is_checked_by_the_nodes_that_changed_last() {
        let large = missed(&[9, 5, 1]).edit("nomad /v1/nodes", |nodes| {
            let quiet = (0..100).map(|at| json!({"ID": format!("q{at}"), "Status": "ready"}));
            nodes[0]["ModifyIndex"] = 7.into();
            nodes.as_array_mut().unwrap().extend(quiet);
        });
        let requests = large.ask(|cluster| {
            let nodes = cluster.nodes().unwrap().iter();
            nodes.filter(|node| !matches!(cluster.node_if_recent(node), Ok(None))).count()
        });
        assert_eq!(requests, 16);
        large.fires(&RULE, &["node-1"]);
    }
}
