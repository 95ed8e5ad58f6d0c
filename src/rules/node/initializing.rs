use crate::model::settings::AgentSettings;
use crate::parse::error::ErrorKind;
use crate::rules::agent::fixes::diagnose_on;
use crate::rules::prelude::*;
use crate::snapshot::nomad::NodeStub;

pub const RULE: Rule = Rule {
    id: "node-initializing",
    title: "A node has registered, but does not become ready",
    fault: "The node takes no work while its status is `initializing`. The servers keep that \
        status while the node's node pool does not exist, which happens outside the authoritative \
        region. They also keep it until a node that has reconnected reports its allocations.",
    not_a_fault: "A node that has just registered or reconnected.",
    fix: "Create the node pool, or correct `client.node_pool`. Otherwise read the client's log.",
    check: |cluster| for_each::node(cluster, check),
};

fn check(cluster: &Cluster, node: &NodeStub) -> Seen<Option<Fault>> {
    if node.status != "initializing" {
        return Ok(None);
    }
    let details = cluster.node(&node.id)?;
    let since = details.status_since().unwrap_or_default();
    let fault = Fault::warning(node, format!("node {} is still initializing", node.name))
        .merge((), "nodes {names} are still initializing")
        .seen(nomad::node(&node.id), format!("{} has been initializing since {since}", node.name))
        .note_while(cluster.is_fresh(since))
        .explains([State::NodeTakesNoWork(node.id.clone())]);
    // The event stays after the pool has been created. A node that ran something has had its pool.
    let allocs = cluster.allocs_on(&node.id)?;
    if allocs.is_empty() && details.times_of(ErrorKind::WaitingForNodePool).next().is_some() {
        let settings = AgentSettings::of_nearby_node(cluster, &node.id, &node.name);
        let steps = AgentSteps::of_node(cluster, &node.id, &node.name);
        let fault = fault
            .cause(format!(
                "client.node_pool is \"{}\", and that pool does not exist",
                node.node_pool
            ))
            .set_by(&settings, ["client.node_pool"])
            .fix(
                Risk::RestartsClient,
                "create the pool in the authoritative region with `nomad node pool apply`. Or \
                 correct client.node_pool, and restart the client",
            )
            .step(steps.ask("client.node_pool", "<NODE_POOL>", "a pool in `nomad node pool list`"))
            .step(steps.restart());
        return Ok(Some(fault));
    }
    let fault = fault
        .fix(Risk::Safe, "read the log of the node's Nomad agent")
        .step(diagnose_on(&node.name));
    Ok(Some(match allocs.iter().any(|alloc| !alloc.has_ended()) {
        true => {
            fault.likely().cause("the client has not yet reported the state of its allocations")
        }
        false => fault.cause_not_found(
            "the client has not reported itself as ready",
            ["a missing node pool", "allocations that are not reported yet"],
        ),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the node has this status.
    fn initializing(recording: &str) -> Fixture {
        Fixture::recorded(recording)
            .edit_each("nomad /v1/nodes", |node| node["Status"] = "initializing".into())
    }

    #[test]
    fn names_the_pool_that_does_not_exist() {
        let waiting = Fixture::recorded("node-settings-3").later(60);
        assert!(waiting.fires(&RULE, &["\"gpu\"", "site.hcl:"]).is_problem());
    }

    #[test]
    fn needs_no_cause_but_waits_for_the_settle_time() {
        assert!(initializing("raft-1").fires(&RULE, &[]).unsettled);
        let fault = initializing("raft-1").later(60).fires(&RULE, &["worker-1"]);
        assert!(fault.is_problem() && fault.ruled_out.is_some());
        initializing("workloads-1").later(60).fires(&RULE, &["state of its allocations"]);
        Fixture::recorded("raft-1").later(60).silent(&RULE);
    }
}
