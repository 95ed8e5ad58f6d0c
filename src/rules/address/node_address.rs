//! The fault and the fix that the rules on a node's default address share.

use std::net::IpAddr;

use itertools::Itertools;

use super::{name_of, replace_allocs};
use crate::model::address::{DefaultAddress, local_nodes};
use crate::model::settings::AgentSettings;
use crate::rules::prelude::*;
use crate::snapshot::endpoints::local;

/// How many nodes are asked for details when many have the same fault.
pub const MAX_DETAILED_NODES: usize = 3;
const KEY: &str = "client.network_interface";
const INTERFACE: &str = "<INTERFACE>";

/// A fault in the address that a node gives its ports.
pub fn node_fault(severity: Severity, node_address: &DefaultAddress) -> Fault {
    let DefaultAddress { node_name, address, service, registered, .. } = node_address;
    let names = node_address.services().map(name_of).unique().collect_vec();
    let verb = if registered.is_some() { "advertises" } else { "would advertise" };
    let summary = format!(
        "{node_name} {verb} {} at {address}",
        list(names.iter().map(|name| format!("\"{name}\"")))
    );
    Fault::new(severity, Subject::node(node_name), summary)
        .also(node_address.services().map(|service| Subject::from(service.group)).unique())
        .also(names.iter().map(|name| Subject::service(name)))
        .in_job_file(service.group.job, service.path())
        .with(*registered, |fault, (alloc, listing)| {
            fault.seen(
                listing.source(),
                format!(
                    "allocation {} on {node_name} is at {}",
                    alloc.short_id(),
                    listing.socket()
                ),
            )
        })
}

/// Moves the node's ports to the interface on which the cluster reaches the node.
pub fn with_fix(cluster: &Cluster, fault: Fault, node_address: &DefaultAddress) -> Fault {
    let DefaultAddress { node_id, node_name, .. } = *node_address;
    let agent = AgentSteps::of_node(cluster, node_id, node_name);
    let node = cluster.without_gaps(|| cluster.node_stub(node_id)).flatten();
    let address = node.and_then(|node| node.address.parse().ok());
    let address = address.filter(|ip: &IpAddr| !ip.is_loopback());
    let edit = match address.and_then(|ip| local_interface(cluster, node_id, ip)) {
        Some(interface) => agent.set(KEY, interface),
        None => {
            let wanted =
                address.map_or("an address that other nodes can reach".into(), |ip| ip.to_string());
            let meaning = format!("the interface that has {wanted} in `ip -brief address`");
            agent.set(KEY, INTERFACE).blank(INTERFACE, meaning)
        }
    };
    let replacements = replace_old_allocs(node_address);
    let wait = Step::wait("the client has registered its new address", 15);
    let fix = format!(
        "set {KEY} to an interface that the services' callers can reach, and restart the client. \
         Then replace the client's allocations"
    );
    fault
        .fix(Risk::RestartsClient, fix)
        .steps([edit, agent.restart()])
        .steps((!replacements.is_empty()).then(|| wait.on(agent.place.clone())))
        .steps(replacements)
}

/// The servers know only the interfaces that have ports, so this needs the node itself.
fn local_interface<'s>(cluster: &Cluster<'s>, node_id: &str, ip: IpAddr) -> Option<&'s str> {
    local_nodes(cluster).iter().find(|id| *id == node_id)?;
    let own = cluster.get(local::host()).ok()?.addresses.iter().find(|own| own.ip == ip)?;
    Some(&own.interface)
}

/// An allocation keeps the address that it was placed with.
fn replace_old_allocs(node_address: &DefaultAddress) -> Vec<Step> {
    let allocs = node_address.allocs.iter().unique_by(|(_, alloc)| &alloc.id);
    allocs.flat_map(|&(group, alloc)| replace_allocs(group, [alloc])).collect()
}

/// Adds the node's current default address as evidence. This costs a request.
pub fn with_interface(cluster: &Cluster, fault: Fault, node_address: &DefaultAddress) -> Fault {
    let current = cluster.node(node_address.node_id).ok().and_then(|node| node.default_address());
    let Some((device, address)) = current else { return fault };
    let seen =
        format!("{} allocates ports on {address}, from interface {device}", node_address.node_name);
    let mut fault = fault.seen(nomad::node(node_address.node_id), seen);
    if fault.is_problem() {
        let name = node_address.node_name;
        let settings = AgentSettings::of_nearby_node(cluster, node_address.node_id, name);
        fault = match settings.is_complete() && settings.value(KEY).is_none() {
            true => fault.seen(nomad::agent(), format!("{name} does not set {KEY}")),
            false => fault.set_by(&settings, [KEY]),
        };
    }
    if node_address.registered.is_none() || address.parse() == Ok(node_address.address) {
        return fault;
    }
    fault
        .cause(
            "the node's address has changed since the allocation was placed. An allocation keeps \
             its original address",
        )
        .without_fix()
        .fix(Risk::RestartsTasks, "replace the allocations that still have the old address")
        .steps(replace_old_allocs(node_address))
}
