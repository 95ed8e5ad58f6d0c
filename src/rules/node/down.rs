use crate::rules::prelude::*;
use crate::snapshot::nomad::NodeStub;

pub const RULE: Rule = Rule {
    id: "node-down",
    title: "A node has stopped sending heartbeats",
    fault: "The servers have not heard from a client within its heartbeat time: its agent is dead, \
        cut off or overloaded. They mark its allocations lost and place them elsewhere if they can.",
    not_a_fault: "A node that was drained before it went, and an old ID of a node that is back under \
        the same name. One that held no work, or went over an hour ago, is a note unless a job still \
        waits for it.",
    fix: "Restore the agent or its network. If the machine is gone for good, `nomad system gc` forgets it.",
    check: |cluster| for_each::node(cluster, check),
};

/// After this, whatever still suffers shows as an effect, and the node itself is history.
const RECENT: jiff::SignedDuration = jiff::SignedDuration::from_hours(1);

fn check(cluster: &Cluster, node: &NodeStub) -> Seen<Option<Fault>> {
    if !node.is_down() || cluster.has_ready_node_named(&node.name)? {
        return Ok(None);
    }
    let allocs = cluster.allocs_on(&node.id).unwrap_or_default();
    let lost =
        allocs.iter().filter(|alloc| matches!(alloc.client_status.as_str(), "lost" | "unknown"));
    let just_lost = lost.filter(|alloc| cluster.age(alloc.modify_time) < RECENT).count();
    let retired = node.scheduling_eligibility == "ineligible";
    let severity = if just_lost == 0 || retired { Severity::Note } else { Severity::Warning };
    let fault = Fault::new(severity, node, format!("node {} is {}", node.name, node.status))
        .merge(severity, if severity == Severity::Note { "nodes {names} are gone" } else { "nodes {names} are down" })
        .cause("the servers get no heartbeat: the Nomad agent is dead, cut off from port 4647, or overloaded")
        .seen(nomad::nodes(), format!("{} ({}) has Status \"{}\"", node.name, node.address, node.status))
        .fix(Risk::Safe, "check that the machine is up, and read its Nomad agent's log")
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
    fn a_dead_node_with_lost_work_is_a_warning_until_it_is_history() {
        let dead = Fixture::recorded("nodes-3");
        assert_eq!(dead.fires(&RULE, &["archive-1"]).severity, Severity::Warning);
        assert_eq!(dead.later(7200).fires(&RULE, &[]).severity, Severity::Note);
    }

    #[test]
    fn an_old_id_with_a_ready_namesake_is_no_fault() {
        Fixture::recorded("nodes-3")
            .edit_each("nomad /v1/nodes", |node| node["Name"] = "same".into())
            .silent(&RULE);
    }
}
