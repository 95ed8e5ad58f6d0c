//! Who should have removed an entry from Consul: the Nomad client, or the Consul agent.

use crate::model::agent::has_no_agent;
use crate::model::registry::Pairing;
use crate::rules::agent_setting::in_nomad_file;
use crate::rules::prelude::*;
use crate::rules::registry::consul_agent;
use crate::rules::registry::sync_failure::{self, Change, agent_of, with_cause};
use crate::snapshot::consul::{Agent, Instance};
use crate::snapshot::nomad::{Alloc, NodeStub};

/// Sets the cause and the fix. `alloc` is the entry's allocation, if Nomad still knows it.
pub fn in_consul(
    fault: Fault,
    cluster: &Cluster,
    instance: &Instance,
    alloc: Option<&Alloc>,
) -> Fault {
    let node = &instance.node.name;
    let removes = format!("only the Nomad client on {node} removes the entry");
    let deregister = |fault: Fault, first: &str| {
        let fix = format!(
            "deregister the service on {node}, or {first}. If you only remove the entry from the \
             catalog, the Consul agent adds it again"
        );
        let step = sync_failure::deregister(&instance.service);
        fault.fix(Risk::Safe, fix).step(step.on(consul_agent(cluster, node).place))
    };
    let only_in_catalog = |fault: Fault, agent| {
        let fault = fault
            .seen(format!("{} of {node}", consul::agent_services()), "does not have the entry")
            .caused_by([State::CatalogStale(node.clone())]);
        with_cause(fault, cluster, (&instance.node, agent), Change::Removal(&[&instance.service]))
    };
    let not_found = |fault: Fault, ruled_out: &[&str]| {
        let fault = fault.cause_not_found(format!("{removes}, and it has not done so"), ruled_out);
        deregister(fault, "read the Nomad client's log").same_cause(ruled_out)
    };
    let client = match client(cluster, instance, alloc) {
        Ok(Some(client)) if client.is_ready() => client,
        Ok(None) if has_no_agent(cluster, node) => return without_agent(fault, cluster, instance),
        Ok(client) => {
            // The agent refuses to deregister a service that it does not have.
            let on_agent = cluster.without_gaps(|| agent_and_has_entry(cluster, instance));
            if let Some(Some((agent, false))) = on_agent {
                return only_in_catalog(fault, agent);
            }
            let state = if client.is_some() { "is down" } else { "is not in the cluster" };
            let fault = fault.cause(format!("{removes}, and that client {state}"));
            return deregister(fault, "start the Nomad client").same_cause(state);
        }
        Err(_) => return not_found(fault, &["an allocation that still runs"]).likely(),
    };
    // Removing an entry takes a moment, which is no reason to connect to the node.
    if alloc.is_some_and(|alloc| cluster.is_fresh(alloc.modify_time)) {
        return not_found(fault, &["a dead Nomad client"]).likely();
    }
    match agent_and_has_entry(cluster, instance) {
        Ok(Some((agent, false))) => only_in_catalog(fault, agent),
        Ok(Some((agent, true))) if agent.debug_config.acls_enabled => {
            let fault = in_nomad_file(fault, cluster, &client.id, "consul.token")
                .likely()
                .cause(format!("{removes}, and Consul refuses its token"));
            deregister(fault, "give the client's token service:write").same_cause(())
        }
        Ok(Some(_)) => not_found(fault, &["a dead Nomad client", "Consul's ACLs"]),
        _ => not_found(fault, &["a dead Nomad client"]).likely(),
    }
}

/// Consul's CLI has no command for an entry that no agent has.
fn without_agent(fault: Fault, cluster: &Cluster, instance: &Instance) -> Fault {
    const TOKEN: &str = "<TOKEN>";
    let node = &instance.node.name;
    let body = json!({"Node": node, "ServiceID": instance.service.id}).to_string();
    let url = format!("{}/v1/catalog/deregister", cluster.snapshot.connection.consul);
    let has_acls = cluster.consul().is_ok_and(|consul| consul.has_acls());
    let header = has_acls.then(|| format!("-HX-Consul-Token:{TOKEN}"));
    let words = ["curl", "-fsS", "-XPUT", "-d", &body, &url].map(String::from);
    let remove = Step::run(Risk::Safe, words.into_iter().chain(header))
        .blank_if_used(TOKEN, "a Consul token with service:write");
    fault
        .cause(format!("{node} has no Consul agent and no Nomad client to remove the entry"))
        .seen(consul::members(), format!("no member has the name {node}"))
        .same_cause("no agent")
        .fix(Risk::Safe, "remove the entry from the catalog")
        .step(remove)
}

/// The Nomad client that ran the allocation, or else the one on the entry's machine.
fn client<'a>(
    cluster: &Cluster<'a>,
    instance: &Instance,
    alloc: Option<&Alloc>,
) -> Seen<Option<&'a NodeStub>> {
    if let Some(alloc) = alloc {
        return cluster.node_stub(&alloc.node_id);
    }
    let clients = Pairing::of(cluster)?.nomad_nodes(cluster, &instance.node.name);
    Ok(clients.into_iter().max_by_key(|client| client.is_ready()))
}

fn agent_and_has_entry<'a>(
    cluster: &'a Cluster<'a>,
    instance: &Instance,
) -> Seen<Option<(&'a Agent, bool)>> {
    let local_consul = cluster.consul()?;
    // An agent lists the services of the default namespace.
    local_consul.require_namespace("default")?;
    let url = local_consul.url_of(&instance.node)?;
    let services = cluster.get(consul::agent_services().at(url.as_deref()));
    let Some(agent) = agent_of(cluster, &instance.node, url.as_deref())? else { return Ok(None) };
    Ok(Some((agent, services?.contains_key(&instance.service.id))))
}
