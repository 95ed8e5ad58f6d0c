use itertools::Itertools;

use crate::model::placement::Need;
use crate::rules::prelude::*;
use crate::rules::unplaced::{Case, each_case};

pub const RULE: Rule = Rule {
    id: "host-network-missing",
    title: "A job's port names a host network that nodes do not have",
    fault: "A port has `host_network = \"NAME\"`, and nodes that the job is meant for define no \
        such network: the name is misspelt, the block was never written, or it is in a file that \
        the agent has not loaded. A system job skips those nodes and says nothing.",
    not_a_fault: "Nodes that the job's datacenters, pool or constraints leave out, and a service \
        job that has enough other nodes.",
    fix: "Correct the name, or define the block and restart the client. A reload adds no host \
        network. Run on such a node, nclu finds the file.",
    check: |cluster| each_case(cluster, check),
};

fn check(case: &Case) -> Seen<Option<Fault>> {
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
    let has_it = |id: &str| {
        cluster
            .node_if_read(id)
            .is_some_and(|node| node.node_resources.addresses().any(|(_, a)| a.alias == *name))
    };
    let others = case.placement.rows.iter().filter(|row| has_it(&row.id)).map(|row| &row.name);
    let having: Vec<_> = running
        .filter(|_| case.placement.demand.wanted.is_none())
        .chain(others)
        .unique()
        .sorted()
        .collect();
    let defined = case.on_any_node(|node| node.host_networks.keys().map(String::as_str));
    let meant = nearest(name, defined).filter(|_| having.is_empty());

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
        .with((!having.is_empty()).then_some(&having), |fault, having| {
            fault.seen("/v1/node/:id", format!("{}: defined", list(having)))
        })
        .caused_by(case.lost(format!("client.host_network.{name}")));
    Ok(Some(match meant {
        _ if name == "default" => fault
            .cause("up to Nomad 1.6.1, a host_network on the default interface takes the place of \"default\"")
            .fix(Risk::RestartsClient, "upgrade Nomad, or add host_network \"default\" on that interface and restart the client"),
        Some(meant) => fault
            .cause(format!("the name is misspelt in the job: the nodes have \"{meant}\""))
            .fix(Risk::Safe, format!("write host_network = \"{meant}\", and run the job again")),
        None => fault
            .cause("those agents have loaded no such host_network block: it was never written, it is in a file that they do not read, or they have not been restarted since")
            .fix(Risk::RestartsClient, format!("add host_network \"{name}\" to the client block there, and restart the agent; on one of those nodes, nclu shows whether a file has it already"))
            .command(["nclu", "config"]),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn on_the_server() -> Fixture {
        Fixture::recorded("host-network-in-subfolder-1")
    }

    #[test]
    fn names_the_nodes_that_lack_it_and_those_that_have_it() {
        let fault = on_the_server()
            .fires(&RULE, &["private-1", "worker-1 and worker-2: not defined", "server: defined"]);
        assert_eq!(fault.severity, Severity::Warning);
    }

    #[test]
    fn suggests_the_name_that_was_meant() {
        let typo = |group: &mut serde_json::Value| {
            group["Networks"][0]["DynamicPorts"][0]["HostNetwork"] = "backplain".into()
        };
        Fixture::recorded("host-network-cidr-matches-nothing-1")
            .edit_group("replicator", typo)
            .fires(&RULE, &["misspelt", "= \"backplane\""]);
    }

    #[test]
    fn nodes_that_the_job_leaves_out_are_no_fault() {
        let only = serde_json::json!([{"LTarget": "${attr.unique.hostname}", "Operand": "=", "RTarget": "server"}]);
        on_the_server()
            .edit_group("exporter", |group| group["Constraints"] = only.clone())
            .silent(&RULE);
    }
}
