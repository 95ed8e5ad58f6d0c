use crate::model::config::local_agents;
use crate::model::settings::is_on_this_host;
use crate::parse::error::ErrorKind;
use crate::rules::agent::fixes::{diagnose_on, start_on};
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::nomad::{Node, NodeStub};

pub const RULE: Rule = Rule {
    id: "node-down",
    title: "A node has stopped sending heartbeats",
    fault: "The servers got no heartbeat from a client within its heartbeat time. The client agent \
        is dead, unreachable or overloaded. The servers mark the node's allocations as lost, and \
        place them on other nodes if possible.",
    not_a_fault: "A node that was drained before it went down. An old ID of a node that has \
        registered again with the same name. A node that went down more than an hour ago is a \
        note unless a job still waits for the node. So is a node without allocations, for the \
        settle time.",
    fix: "Restore the agent or its network. If the machine is permanently gone, Nomad removes the \
        node after a day. `nomad system gc` does so at once, but also deletes every dead job, \
        allocation and evaluation for good.",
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
    let details = cluster.node_if_recent(node).ok().flatten();
    let missed = details.and_then(|node| node.times_of(ErrorKind::HeartbeatMissed).next());
    let is_recent = recently_lost > 0 || missed.is_some_and(|time| cluster.age(time) < RECENT);
    // A disconnected node is not history, because Nomad still waits for it.
    let is_problem =
        (is_recent || node.status == "disconnected") && node.scheduling_eligibility != "ineligible";
    let (severity, state) =
        if is_problem { (Severity::Warning, "down") } else { (Severity::Note, "gone") };
    let fault = Fault::new(severity, node, format!("node {} is {}", node.name, node.status))
        .merge(severity, format!("nodes {{names}} are {state}"))
        .cause_not_found(
            "the servers get no heartbeat",
            (node.scheduling_eligibility != "ineligible")
                .then_some("a drain")
                .into_iter()
                .chain(["a new registration under the same name"]),
        )
        .seen(
            nomad::nodes(),
            format!("{} ({}) has Status \"{}\"", node.name, node.address, node.status),
        )
        .with(missed, |fault, time| {
            let text = format!("{} missed its heartbeat at {time}", node.name);
            fault.seen(nomad::node(&node.id), text)
        })
        .fix(Risk::Safe, "check that the machine is up, and start its Nomad agent")
        .steps(details.and_then(|node| start_failed_consul(cluster, node)))
        .steps([start_on(Product::Nomad, &node.name), diagnose_on(&node.name)])
        .note_while(recently_lost == 0 && missed.is_some_and(|time| cluster.is_fresh(time)))
        .caused_by([State::AgentCannotStart(node.id.clone()), State::NodeFlaps(node.id.clone())])
        .caused_by([State::AgentMissing(Product::Nomad, node.name.clone())])
        .explains([State::NodeDown(node.id.clone()), State::NodeTakesNoWork(node.id.clone())]);
    let is_stopped_here = is_on_this_host(cluster, &node.id)
        && local_agents(cluster).is_ok_and(|locals| {
            locals.iter().any(|it| it.node_id() == Some(&node.id) && it.agent.process.is_none())
        });
    Ok(Some(match is_stopped_here {
        true => fault
            .cause("the node is this host, and nclu finds no Nomad agent running here")
            .without_fix()
            .fix(Risk::Safe, "start the Nomad agent")
            .step(AgentSteps::of_node(cluster, &node.id, &node.name).start()),
        false => fault,
    }))
}

/// A machine that went down has lost its Consul agent too.
fn start_failed_consul(cluster: &Cluster, node: &Node) -> Option<Step> {
    let name = node.consul_name()?;
    let checks = cluster.without_gaps(|| cluster.get_some(consul::critical_checks("")))?;
    let has_failed = checks.iter().any(|check| check.is_of_gossip() && check.node == name);
    has_failed.then(|| start_on(Product::Consul, &node.name))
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

    /// Edited: the node ran nothing.
    #[test]
    fn an_idle_node_is_a_problem_after_the_settle_time_unless_it_was_drained() {
        let idle = Fixture::recorded("nodes-3")
            .edit("nomad /v1/allocations?", |allocs| *allocs = serde_json::json!([]));
        assert!(idle.fires(&RULE, &["missed its heartbeat at"]).unsettled);
        let idle = idle.later(60);
        assert!(idle.fires(&RULE, &[]).is_problem());
        let drained = idle.edit_each("nomad /v1/nodes", |node| {
            node["SchedulingEligibility"] = "ineligible".into()
        });
        assert!(!drained.fires(&RULE, &[]).is_problem());
    }

    /// Edited: the node is disconnected instead of down.
    #[test]
    fn a_disconnected_node_stays_a_problem() {
        let disconnected = Fixture::recorded("nodes-3").edit_each("nomad /v1/nodes", |node| {
            if node["Status"] == "down" {
                node["Status"] = "disconnected".into();
            }
        });
        assert!(disconnected.later(7200).fires(&RULE, &["is disconnected"]).is_problem());
    }
}
