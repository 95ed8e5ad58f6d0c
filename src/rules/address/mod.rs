//! The addresses of services and checks.

pub mod check_mismatch;
pub mod loopback;
pub mod mode_unusable;
#[cfg(test)]
pub mod testing;
pub mod views_differ;
pub mod wrong_interface;

use itertools::Itertools;

use super::Family;
use crate::facts::{Cluster, DeclaredService};
use crate::model::address::DefaultAddress;
use crate::rules::prelude::*;

pub const FAMILY: Family = Family {
    name: "address",
    title: "Addresses of services and checks",
    rules: &[
        mode_unusable::RULE,
        check_mismatch::RULE,
        loopback::RULE,
        wrong_interface::RULE,
        views_differ::RULE,
    ],
    prefetch,
};

/// How many nodes are asked for details when many have the same fault.
const DETAILED: usize = 3;

fn prefetch(cluster: &Cluster) {
    for group in cluster.groups() {
        let has_own_checks = group
            .all_services()
            .any(|service| !service.is_in_consul() && !service.checks.is_empty());
        for alloc in cluster.shown_allocs(group).unwrap_or_default() {
            if group.has_own_network() {
                cluster.reservation(alloc).ok();
            }
            if has_own_checks {
                cluster.get(nomad::alloc_checks(&alloc.id, &alloc.namespace)).ok();
            }
        }
    }
}

/// The name as it is registered, or else as it is written.
fn name_of(service: DeclaredService) -> String {
    service.registered_name().unwrap_or_else(|| service.name.clone())
}

/// A fault in how a job declares a service.
fn of_service(severity: Severity, service: DeclaredService, part: &str, summary: String) -> Fault {
    let name = name_of(service);
    let subject = Subject::from(service.group).part(&name);
    Fault::new(severity, if part.is_empty() { subject } else { subject.part(part) }, summary)
        .also([Subject::service(&name)])
}

/// A fault in the address that a node gives its ports.
fn of_node(severity: Severity, default: &DefaultAddress) -> Fault {
    let DefaultAddress { node_name, address, service, registered, .. } = default;
    let names = default.services().map(name_of).unique().collect_vec();
    let verb = if registered.is_some() { "advertises" } else { "would advertise" };
    let summary = format!(
        "{node_name} {verb} {} at {address}",
        list(names.iter().map(|name| format!("\"{name}\"")))
    );
    Fault::new(severity, Subject::node(node_name), summary)
        .also(default.services().map(|service| Subject::from(service.group)).unique())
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

/// Adds the node's own view of its default address, which costs a request.
fn with_interface(cluster: &Cluster, fault: Fault, default: &DefaultAddress) -> Fault {
    let current = cluster.node(default.node_id).ok().and_then(|node| node.default_address());
    let Some((device, address)) = current else { return fault };
    let seen = format!("{} gives ports {address}, of interface {device}", default.node_name);
    let fault = fault.seen(nomad::node(default.node_id), seen);
    match default.registered {
        Some((alloc, _)) if address.parse() != Ok(default.address) => fault
            .cause("the node's address has changed since, and an allocation keeps the one that it was given")
            .fix(Risk::RestartsTasks, "replace the allocations on that node")
            .command(default.service.group.job_key().command(&["alloc", "stop"], &[alloc.short_id()])),
        _ => fault,
    }
}
