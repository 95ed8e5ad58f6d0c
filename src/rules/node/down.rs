use crate::rules::prelude::*;
use crate::snapshot::nomad::NodeStub;

pub const RULE: Rule = Rule {
    id: "node-down",
    title: "A node has stopped sending heartbeats",
    fault: "The servers got no heartbeat from a client within its heartbeat time. The client agent \
        is dead, unreachable or overloaded. The servers mark the node's allocations as lost, and \
        place them on other nodes if possible.",
    not_a_fault: "A node that was drained before it went down. An old ID of a node that has \
        registered again with the same name. A node that ran no allocations, or went down more \
        than an hour ago, is a note unless a job still waits for the node.",
    fix: "Restore the agent or its network. If the machine is permanently gone, `nomad system gc` \
        removes the node.",
    check: |cluster| for_each::node(cluster, check),
};

/// After this time the node itself is only a note. Remaining problems show as its effects.
const RECENT: jiff::SignedDuration = jiff::SignedDuration::from_hours(1);

fn check(cluster: &Cluster, node: &NodeStub) -> Seen<Option<Fault>> {
    if !node.is_down() || cluster.has_ready_node_named(&node.name)? {
        return Ok(None);
    }
    let allocs = cluster.allocs_on(&node.id).unwrap_or_default();
    let lost =
        allocs.iter().filter(|alloc| matches!(alloc.client_status.as_str(), "lost" | "unknown"));
    let recently_lost = lost.filter(|alloc| cluster.age(alloc.modify_time) < RECENT).count();
    let is_ineligible = node.scheduling_eligibility == "ineligible";
    let severity =
        if recently_lost == 0 || is_ineligible { Severity::Note } else { Severity::Warning };
    let fault = Fault::new(severity, node, format!("node {} is {}", node.name, node.status))
        .merge(
            severity,
            if severity == Severity::Note {
                "nodes {names} are gone"
            } else {
                "nodes {names} are down"
            },
        )
        .cause(
            "the servers get no heartbeat. The Nomad agent is dead, cannot reach port 4647, or is \
             overloaded",
        )
        .seen(
            nomad::nodes(),
            format!("{} ({}) has Status \"{}\"", node.name, node.address, node.status),
        )
        .fix(Risk::Safe, "check that the machine is up, and read the log of its Nomad agent")
        .command(["nomad", "node", "status", "-verbose", &node.id])
        .caused_by([State::AgentCannotStart(node.id.clone())])
        .explains([State::NodeDown(node.id.clone()), State::NodeTakesNoWork(node.id.clone())]);
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_dead_node_with_lost_work_is_a_warning_only_while_recent() {
        let dead = Fixture::recorded("nodes-3");
        assert_eq!(dead.fires(&RULE, &["archive-1"]).severity, Severity::Warning);
        assert_eq!(dead.later(7200).fires(&RULE, &[]).severity, Severity::Note);
    }

    #[test]
    fn an_old_id_is_no_fault_if_a_ready_node_has_the_same_name() {
        Fixture::recorded("nodes-3")
            .edit_each("nomad /v1/nodes", |node| node["Name"] = "same".into())
            .silent(&RULE);
    }
}
