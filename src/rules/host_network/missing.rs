use itertools::Itertools;
use serde_json::Value;

use crate::model::config::{KeyPath, Local, local_agents};
use crate::model::placement::Need;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::nomad::Node;

pub const RULE: Rule = Rule {
    id: "host-network-missing",
    title: "A job's port names a host network that nodes do not have",
    fault: "A port has `host_network = \"NAME\"`, but nodes that the job should run on do not \
        define that network. Either the name is misspelled, the block was never written, or the \
        block is in a file that the agent has not loaded. A system job skips those nodes without a \
        message.",
    not_a_fault: "Nodes that the job excludes by its datacenters, node pool or constraints. A \
        service job that has enough other nodes.",
    fix: "Correct the name, or define the block and restart the client. A reload does not add a \
        host network. If you run nclu on an affected node, nclu finds the file that has the \
        block.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let (cluster, group) = (case.cluster, case.group);
    let Need::HostNetwork(name) = case.blame.need else { return Ok(None) };
    let Some(case) = case.on_nodes(|node| !node.host_networks.contains_key(name)) else {
        return Ok(None);
    };
    let allocs = cluster.allocs_of(group)?;
    let running = allocs
        .iter()
        .filter(|alloc| alloc.is_live() && alloc.job_version == group.job.version)
        .map(|alloc| &alloc.node_name);
    let has_network = |id: &str| {
        cluster
            .node_if_read(id)
            .is_some_and(|node| node.node_resources.addresses().any(|(_, a)| a.alias == *name))
    };
    let others = case.placement.rows.iter().filter(|row| has_network(&row.id)).map(|row| &row.name);
    let nodes_with_network: Vec<_> = running
        .filter(|_| case.placement.demand.wanted.is_none())
        .chain(others)
        .unique()
        .sorted()
        .collect();
    let defined = case.on_any_node(|node| node.host_networks.keys().map(String::as_str));
    let meant = nearest(name, defined).filter(|_| nodes_with_network.is_empty());

    let fault = case
        .fault(format!(
            "{group} needs host network \"{name}\", which is not defined on {}",
            case.node_names()
        ))
        .merge(
            name,
            format!(
                "jobs {{names}} need host network \"{name}\", which is not defined on their nodes"
            ),
        )
        .in_job_file(group.job, format!("{}/Networks/0", group.path()))
        .underlining(name, meant)
        .with(
            (!nodes_with_network.is_empty()).then_some(&nodes_with_network),
            |fault, nodes_with_network| {
                fault.seen("/v1/node/:id", format!("{}: defined", list(nodes_with_network)))
            },
        )
        .caused_by(case.setting_missing(format!("client.host_network.{name}")));
    Ok(Some(match meant {
        _ if name == "default" => fault
            .cause(
                "up to Nomad 1.6.1, a host_network on the default interface replaces \"default\"",
            )
            .fix(
                Risk::Safe,
                "upgrade Nomad, or add host_network \"default\" on the default interface and \
                 restart the client",
            )
            .steps(case.on_clients(|agent, _| {
                let set = agent.set("client.host_network.default.interface", "<INTERFACE>");
                [set.blank("<INTERFACE>", "the interface of the node's default route")]
            }))
            .steps(super::evaluating(&case))
            .likely(),
        Some(meant) => fault
            .cause(format!("the name is misspelled in the job. The nodes have \"{meant}\""))
            .fix(Risk::Safe, format!("write host_network = \"{meant}\", and run the job again"))
            .replacing_underlined(group.job),
        None => {
            let agents = local_agents(cluster).unwrap_or_default();
            let is_affected = |agent: &&Local| {
                case.blame.nodes.iter().any(|(row, _)| agent.node_id() == Some(&row.id))
            };
            let local = agents.iter().find(is_affected).filter(|agent| agent.is_complete());
            without_block(&case, fault, name, local).steps(super::evaluating(&case))
        }
    }))
}

/// Only the files of an agent on this host show why an agent does not have the block.
fn without_block(case: &UnmetNeed, fault: Fault, name: &str, local: Option<&Local>) -> Fault {
    let block = KeyPath::dotted("client.host_network").join(name);
    let add = format!(
        "add host_network \"{name}\" to the client block on these nodes, and restart the agents"
    );
    let (key, copied) = (block.to_string(), block_of_another_node(case.cluster, name));
    let define = |agent: &AgentSteps, _: &Node| match &copied {
        Some(settings) => [agent.set(&key, settings.clone())],
        None => [agent
            .set(&key, json!({"cidr": "<CIDR>"}))
            .blank("<CIDR>", "a range that holds the node's address in this network")],
    };
    match local.map(|local| (local, local.config.blocks.get(&block))) {
        Some((_, Some(at))) => fault
            .cause(format!("{at} defines the host network, but the running agent has not read it"))
            .at(at, "not in the running agent")
            .fix(Risk::Safe, "restart the agents on these nodes")
            .steps(case.on_clients(|_, _| [])),
        Some((local, None)) => fault
            .cause(format!(
                "host_network \"{name}\" is in none of the files that the agent on this host \
                 loads: {}",
                list(local.agent.loaded().map(|file| &file.path))
            ))
            .fix(Risk::Safe, add)
            .steps(case.on_clients(define)),
        None => fault
            .cause_not_found(
                "the agents on these nodes have not loaded a host_network block with this name",
                ["a similar name on the nodes"],
            )
            .fix(
                Risk::Safe,
                format!(
                    "to see whether a file already has the block, run nclu on one of these nodes. \
                     If no file has the block, {add}"
                ),
            )
            .step(Step::look(["nclu", "config"]).on(Place::node(&case.blame.nodes[0].0.name)))
            .steps(case.on_clients(define)),
    }
}

fn block_of_another_node(cluster: &Cluster, name: &str) -> Option<Value> {
    let mut nodes = cluster.nodes().ok()?.iter();
    let network = nodes.find_map(|it| cluster.node_if_read(&it.id)?.host_networks.get(name))?;
    let settings = [("cidr", network.cidr.as_str()), ("interface", network.interface.as_str())];
    Some(settings.into_iter().filter(|(_, value)| !value.is_empty()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn on_the_server() -> Fixture {
        Fixture::recorded("host-network-in-subfolder-1")
    }

    #[test]
    fn names_the_nodes_with_and_without_the_network() {
        let fault = on_the_server()
            .fires(&RULE, &["private-1", "worker-1 and worker-2: not defined", "server: defined"]);
        assert_eq!(fault.severity, Severity::Warning);
        assert!(fault.ruled_out.is_some());
    }

    #[test]
    fn on_an_affected_node_the_cause_names_the_files() {
        Fixture::recorded("host-network-in-subfolder-2").fires(&RULE, &["in none of the files"]);
        Fixture::recorded("host-network-in-subfolder-3").fires(&RULE, &["has not read it"]);
    }

    #[test]
    fn suggests_the_name_that_was_meant() {
        let typo = |group: &mut serde_json::Value| {
            group["Networks"][0]["DynamicPorts"][0]["HostNetwork"] = "backplain".into()
        };
        Fixture::recorded("host-network-cidr-matches-nothing-1")
            .edit_group("replicator", typo)
            .fires(&RULE, &["misspelled", "= \"backplane\""]);
    }

    #[test]
    fn nodes_that_the_job_leaves_out_are_no_fault() {
        let only = serde_json::json!([
            {"LTarget": "${attr.unique.hostname}", "Operand": "=", "RTarget": "server"}
        ]);
        on_the_server()
            .edit_group("exporter", |group| group["Constraints"] = only.clone())
            .silent(&RULE);
    }
}
