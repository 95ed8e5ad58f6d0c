use itertools::Itertools;

use super::consul_agent;
use crate::model::registry::Pairing;
use crate::rules::agent_setting::in_nomad_file;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Node;

pub const RULE: Rule = Rule {
    id: "consul-agent-shared",
    title: "Several Nomad clients use one Consul agent",
    fault: "Each Nomad client assumes that it owns every Nomad service on its Consul agent. Every \
        30 seconds, the client removes the services that it does not run. Clients that share an \
        agent keep removing each other's services, so instances appear and disappear.",
    not_a_fault: "A Nomad server that shares an agent with one client, and an old node that is \
        down. The finding is a note while no job uses Consul.",
    fix: "Run a Consul agent with a unique name on each Nomad client. Set the client's \
        `consul.address` to that agent.",
    check: |cluster| for_each::whole_cluster(cluster, check),
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let pairing = Pairing::of(cluster)?;
    let mut nodes = pairing.suspects(cluster)?;
    // The client on the agent's own machine matches by name or address, so it is not a suspect.
    let nomad_nodes = nodes
        .iter()
        .filter_map(|node| node.consul_name())
        .flat_map(|name| pairing.nomad_nodes(cluster, name));
    let nomad_nodes =
        nomad_nodes.filter(|node| node.is_ready()).unique_by(|node| &node.id).take(nodes.len());
    nodes.extend(all_seen(nomad_nodes.map(|node| cluster.node(&node.id)))?);

    let nodes = nodes.into_iter().unique_by(|node| &node.id).sorted_by_key(|node| &node.name);
    let by_agent = nodes.filter_map(|node| {
        Some(((node.consul_name()?, node.attribute("consul.datacenter")), node))
    });
    let shared = by_agent.into_group_map().into_iter().filter(|(_, nodes)| nodes.len() > 1);
    Ok(shared
        .sorted_by_key(|(agent, _)| *agent)
        .map(|((agent, _), nodes)| fault(cluster, &pairing, agent, &nodes))
        .collect())
}

fn fault(cluster: &Cluster, pairing: &Pairing, agent: &str, nodes: &[&Node]) -> Fault {
    let severity = if cluster.uses_consul() { Severity::Error } else { Severity::Note };
    let summary =
        format!("{} share the Consul agent {agent}", list(nodes.iter().map(|node| &node.name)));
    let on_own_machine = pairing.nomad_nodes(cluster, agent);
    let guests = nodes.iter().filter(|node| on_own_machine.iter().all(|own| own.id != node.id));
    let fault = Fault::new(severity, Subject::node(agent), summary)
        .also(nodes.iter().copied())
        .cause(
            "the consul.address of each Nomad client leads to the same Consul agent. Each client \
             removes the services of the other clients from that agent",
        )
        .fix(
            Risk::RestartsClient,
            "give each Nomad client its own Consul agent, with a unique name. Set consul.address \
             to that agent, and restart the Nomad client",
        )
        .steps(guests.flat_map(|node| use_own_agent(cluster, node)))
        .explains(nodes.iter().map(|node| State::ConsulUnusable(node.id.clone())));
    nodes.iter().fold(fault, |fault, node| {
        let seen = format!("{} has unique.consul.name = {agent}", node.name);
        in_nomad_file(fault.seen(nomad::node(&node.id), seen), cluster, &node.id, "consul.address")
    })
}

/// The clients that stay remove this client's old entries from the shared agent.
fn use_own_agent(cluster: &Cluster, node: &Node) -> [Step; 3] {
    let client = AgentSteps::of_node(cluster, &node.id, &node.name);
    let start = consul_agent(cluster, &node.name).start().on(client.place.clone());
    [
        start.to("start a Consul agent that joins the cluster. Install one first if there is none"),
        client.set("consul.address", "127.0.0.1:8500"),
        client.restart(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn two_ready_clients_with_one_agent_are_named() {
        let fault = Fixture::recorded("consul-agent-shared-1")
            .fires(&RULE, &["node-1 and worker-1", "consul-main"]);
        assert!(fault.fix.steps.iter().all(|step| step.place == Place::node("worker-1")));
        Fixture::recorded("address-wrong-interface-1").silent(&RULE);
    }

    #[test]
    fn a_predecessor_that_is_down_shares_nothing() {
        let retire = |node: &mut serde_json::Value| {
            if node["Name"] == "worker-1" {
                node["Status"] = "down".into();
            }
        };
        Fixture::recorded("consul-agent-shared-1")
            .edit_each("nomad /v1/nodes", retire)
            .silent(&RULE);
    }
}
