use std::net::{IpAddr, SocketAddr};

use crate::model::agent::connected_suspect;
use crate::model::config::{Identity, Local, local_agents};
use crate::rules::agent::fixes::{connected_steps, with_next_step};
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::nomad::{Agent, NodeStub, short_id};

pub const RULE: Rule = Rule {
    id: "agent-identity-differs",
    title: "The cluster lists an agent under another name, ID or address",
    fault: "Two Nomad clients that start from copies of one data directory have the same node ID. \
        Both send heartbeats and run the same allocations, but the cluster lists only the client \
        that registered last. Consul's catalog keeps one ID and address for each name, and refuses \
        the updates of another agent with that name. nclu checks the agents on this host, and the \
        agents that it talks to.",
    not_a_fault: "An agent that has just started with a new name or address.",
    fix: "Give each agent its own data directory and name. Do not put a data directory in a \
        machine image.",
    check: |cluster| for_each::cluster(cluster, check),
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let connected = cluster.agent().and_then(|agent| check_connected(cluster, agent));
    let mut faults = for_each::of(local_agents(cluster).unwrap_or_default(), |local| {
        let started = local.agent.process.as_ref().and_then(|process| process.started);
        let age = started.map(|started| local.host.age(started, cluster.snapshot));
        let fault = match local.identity {
            Identity::Node(node) => check_local_client(cluster, &local, node),
            _ => None,
        };
        Ok(fault.map(|it| it.note_while(age.is_some_and(|age| age < cluster.scope.settle))))
    })?;
    faults.extend(connected.ok().flatten());
    faults.extend(check_consul(cluster).ok().flatten());
    Ok(faults)
}

fn advertised_ip(agent: &Agent) -> Option<IpAddr> {
    agent.config.advertise_addrs.http.parse().ok().map(|address: SocketAddr| address.ip())
}

fn check_connected(cluster: &Cluster, agent: &Agent) -> Seen<Option<Fault>> {
    let Some(id) = agent.node_id().filter(|_| !cluster.is_cut_off()) else { return Ok(None) };
    let (Some(node), Some(ip)) = (cluster.node_stub(id)?, advertised_ip(agent)) else {
        return Ok(None);
    };
    let name = &agent.config.node_name;
    let differs = node.address.parse().is_ok_and(|listed: IpAddr| listed != ip)
        || (!name.is_empty() && *name != node.name);
    let own = if name.is_empty() { format!("at {ip}") } else { format!("{name} ({ip})") };
    Ok(differs.then(|| {
        let steps = connected_steps(cluster, Product::Nomad);
        shared_id(cluster, node, &own, &steps, |other| advertised_ip(other) != Some(ip))
            .seen(nomad::agent(), format!("the client {own} has the node ID {id}"))
    }))
}

/// A host can be renamed while its agent runs, and can advertise an address that it does not have.
/// So both must differ.
fn check_local_client(cluster: &Cluster, local: &Local, node: &NodeStub) -> Option<Fault> {
    local.agent.process.as_ref().filter(|it| !it.in_container && local.is_complete())?;
    let is_own = |ip: IpAddr| local.host.addresses.iter().any(|own| own.ip == ip);
    let name = local.config.text("name").unwrap_or(&local.host.name);
    let differs = !name.eq_ignore_ascii_case(&node.name)
        && node.address.parse().is_ok_and(|ip| !is_own(ip))
        && local.config.get("advertise.http").is_none();
    differs.then(|| {
        let is_other = |other: &Agent| advertised_ip(other).is_some_and(|ip| !is_own(ip));
        shared_id(cluster, node, name, &AgentSteps::of_local(local), is_other)
            .seen("this host", format!("the client's data directory has the node ID {}", node.id))
    })
}

fn shared_id(
    cluster: &Cluster,
    node: &NodeStub,
    own: &str,
    own_steps: &AgentSteps,
    is_other: impl Fn(&Agent) -> bool,
) -> Fault {
    let listed = format!("{} ({})", node.name, node.address);
    let fault = Fault::error(node, format!("the cluster lists the Nomad client {own} as {listed}"))
        .cause(format!(
            "two clients have the node ID {} in the file client-id of their data directories",
            short_id(&node.id)
        ))
        .seen(nomad::nodes(), format!("node {} is {listed}", node.id));
    let fault = with_new_id(cluster, fault, node, own_steps);
    let other = cluster.node(&node.id).and_then(|node| {
        let scheme = if node.tls_enabled { "https" } else { "http" };
        cluster.get(nomad::agent().at(Some(&format!("{scheme}://{}", node.http_addr))))
    });
    match other.is_ok_and(|other| other.node_id() == Some(&node.id) && is_other(other)) {
        true => fault.seen(nomad::agent(), format!("{listed} reports the same node ID")),
        false => fault.likely(),
    }
}

/// The client that registered last is the one that the cluster lists, and is usually the copy.
pub(super) fn with_new_id(
    cluster: &Cluster,
    fault: Fault,
    listed: &NodeStub,
    other: &AgentSteps,
) -> Fault {
    let copy = AgentSteps::named(cluster, Product::Nomad, &listed.name);
    let text = format!(
        "start {} without its client state, and stop the tasks that it leaves behind. If the other \
         machine has the copy, swap the two machines in these steps",
        listed.name
    );
    let move_state = copy.move_away(Risk::RisksData, None, "client");
    fault.fix(Risk::Safe, text).steps([copy.stop(), move_state, copy.start(), other.restart()])
}

fn check_consul(cluster: &Cluster) -> Seen<Option<Fault>> {
    let local = connected_suspect(cluster, Product::Consul);
    if !cluster.uses_consul() && !cluster.snapshot.connection.consul_named && local.is_none() {
        return Ok(None);
    }
    cluster.consul()?;
    let agent = cluster.get(consul::agent())?;
    let (name, id) = (&agent.config.node_name, &agent.config.node_id);
    let address = &agent.debug_config.advertise_addr;
    let catalog = cluster.get_some(consul::nodes(""))?;
    let by_name = catalog.iter().find(|node| node.name.eq_ignore_ascii_case(name));
    let Some(listed) = by_name.or(catalog.iter().find(|node| !id.is_empty() && node.id == *id))
    else {
        return Ok(None);
    };
    let ips = [&listed.address, address].map(|text| text.parse::<IpAddr>());
    let what = match ips {
        _ if by_name.is_none() => "name",
        _ if !listed.id.is_empty() && !id.is_empty() && listed.id != *id => "ID",
        [Ok(listed), Ok(own)] if listed != own => "address",
        _ => return Ok(None),
    };
    let fault = Fault::warning(
        Subject::node(name).part("consul"),
        format!("Consul's catalog lists the agent {name} under another {what}"),
    )
    .cause_not_found("the catalog's entry does not match the agent", ["a missing entry"])
    .seen(consul::agent(), format!("the agent is {name} ({address}), with the ID {id}"))
    .seen(
        consul::nodes(""),
        format!("the entry is {} ({}), with the ID {}", listed.name, listed.address, listed.id),
    )
    .note_while(local.as_ref().is_some_and(|local| local.is_fresh(cluster)))
    .caused_by([State::CatalogRefuses(name.clone())]);
    Ok(Some(with_next_step(fault, local.as_ref(), name, address)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Confidence;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_copied_data_directory_is_proven_by_the_other_client() {
        let fault = Fixture::recorded("node-identity-1").fires(&RULE, &["worker-2", "client-id"]);
        assert_eq!((fault.severity, fault.confidence), (Severity::Error, Confidence::Proven));
    }

    #[test]
    fn the_id_on_disk_is_enough_when_nclu_talks_to_a_server() {
        let fault = Fixture::recorded("node-identity-2").later(60).fires(&RULE, &["worker-1 as"]);
        assert!(fault.is_problem());
    }

    /// Edited: the catalog has another address for the agent's name.
    #[test]
    fn consuls_catalog_must_agree_with_the_agent() {
        let healthy = Fixture::recorded("dead-node-1").later(60);
        healthy.silent(&RULE);
        healthy
            .edit_each("consul /v1/catalog/nodes", |node| node["Address"] = "10.9.0.1".into())
            .fires(&RULE, &["under another address"]);
    }
}
