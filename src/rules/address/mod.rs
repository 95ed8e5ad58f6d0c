//! The addresses of services and checks.

pub mod binds_host_address;
pub mod check_mismatch;
pub mod check_protocol;
pub mod listens_elsewhere;
pub mod loopback;
pub mod mode_unusable;
pub mod node_local;
pub mod not_forwarded;
pub mod not_listening;
pub mod port_in_use;
pub mod sidecar_target;
#[cfg(test)]
pub mod testing;
pub mod views_differ;
pub mod wrong_interface;

use itertools::Itertools;

use super::Family;
use crate::facts::{Cluster, DeclaredService};
use crate::model::address::{BindFailure, DefaultAddress, Suspect, sockets_on};
use crate::model::settings::AgentSettings;
use crate::rules::prelude::*;
use crate::snapshot::endpoints::local;
use crate::snapshot::nomad::Port;

pub const FAMILY: Family = Family {
    name: "address",
    title: "Addresses of services and checks",
    rules: &[
        mode_unusable::RULE,
        port_in_use::RULE,
        binds_host_address::RULE,
        not_forwarded::RULE,
        listens_elsewhere::RULE,
        not_listening::RULE,
        sidecar_target::RULE,
        check_mismatch::RULE,
        check_protocol::RULE,
        node_local::RULE,
        loopback::RULE,
        wrong_interface::RULE,
        views_differ::RULE,
    ],
    prefetch,
};

/// How many nodes are asked for details when many have the same fault.
const MAX_DETAILED_NODES: usize = 3;

fn prefetch(cluster: &Cluster) {
    for group in cluster.groups() {
        let has_own_checks = group
            .all_services()
            .any(|service| !service.is_in_consul() && !service.checks.is_empty());
        for alloc in cluster.shown_allocs(group).unwrap_or_default() {
            if group.ports().next().is_some() {
                sockets_on(cluster, &alloc.node_id);
            }
            if group.has_own_network() {
                cluster.reservation(alloc).ok();
            }
            if has_own_checks {
                cluster.get(nomad::alloc_checks(&alloc.id, &alloc.namespace)).ok();
            }
        }
    }
}

/// The service's registered name, or else its name as written in the job.
fn name_of(service: DeclaredService) -> String {
    service.registered_name().unwrap_or_else(|| service.name.clone())
}

/// A fault in how a job declares a service.
fn service_fault(
    severity: Severity,
    service: DeclaredService,
    part: &str,
    summary: String,
) -> Fault {
    let name = name_of(service);
    let subject = Subject::from(service.group).part(&name);
    Fault::new(severity, if part.is_empty() { subject } else { subject.part(part) }, summary)
        .also([Subject::service(&name)])
}

fn port_unreachable(service: DeclaredService) -> State {
    State::PortUnreachable(service.group.into(), name_of(service))
}

/// A fault that an allocation's sockets show, with those sockets as evidence.
fn sockets_fault(severity: Severity, suspect: &Suspect, summary: String) -> Fault {
    let (service, alloc, local) =
        (suspect.placed.service, suspect.alloc(), suspect.destination.local);
    let sockets = match local.listeners().collect_vec() {
        none if none.is_empty() => format!("runs {}, with no listener", list(local.programs())),
        listeners => format!("listens on {}", list(listeners)),
    };
    service_fault(severity, service, "", summary)
        .also([Subject::node(&alloc.node_name)])
        .seen(local::sockets(), format!("{} on {} {sockets}", alloc.short_id(), alloc.node_name))
        .with(suspect.failed.as_ref(), |fault, (source, text)| fault.seen(source, text))
        .note_while(suspect.is_starting)
}

/// A fault that keeps a task from opening its port. The task's failure, as its effect, decides
/// whether the finding is an error.
fn bind_fault(cluster: &Cluster, bind: &BindFailure, summary: String) -> Fault {
    let (group, task) = (bind.group, &bind.task.name);
    let logged = bind.log.and_then(|log| Some((log.source(), log.last_error()?)));
    Fault::warning(Subject::from(group).part(task), summary)
        .also([Subject::node(&bind.failure.alloc.node_name)])
        .seen(nomad::allocs(), bind.failure.describe(cluster))
        .with(logged, |fault, (source, error)| fault.seen(source, format!("ends with: {error}")))
        .in_job_file(group.job, format!("{}/Tasks/{task}", group.path()))
        .note_while(bind.failure.is_settling(cluster))
        .explains([State::TasksCannotRun(group.into())])
}

/// The cause and the fix for a port that has `to` although no task has a network of its own.
fn unused_to(port: &Port) -> (String, String) {
    let (label, to) = (&port.label, port.to);
    let cause = format!(
        "`to` has no effect in host networking, except that it sets NOMAD_PORT_{label} to {to}. \
         The service is registered with the host's port"
    );
    (cause, format!("remove `to` from port \"{label}\", or use static = {to} instead"))
}

/// A fault in the address that a node gives its ports.
fn node_fault(severity: Severity, node_address: &DefaultAddress) -> Fault {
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

/// Adds the node's current default address as evidence. This costs a request.
fn with_interface(cluster: &Cluster, fault: Fault, node_address: &DefaultAddress) -> Fault {
    let current = cluster.node(node_address.node_id).ok().and_then(|node| node.default_address());
    let Some((device, address)) = current else { return fault };
    let seen =
        format!("{} allocates ports on {address}, from interface {device}", node_address.node_name);
    let mut fault = fault.seen(nomad::node(node_address.node_id), seen);
    if fault.is_problem() {
        const KEY: &str = "client.network_interface";
        let name = node_address.node_name;
        let settings = AgentSettings::of_nearby_node(cluster, node_address.node_id, name);
        fault = match settings.is_complete() && settings.value(KEY).is_none() {
            true => fault.seen(nomad::agent(), format!("{name} does not set {KEY}")),
            false => fault.set_by(&settings, [KEY]),
        };
    }
    match node_address.registered {
        Some((alloc, _)) if address.parse() != Ok(node_address.address) => fault
            .cause(
                "the node's address has changed since the allocation was placed. An allocation \
                 keeps its original address",
            )
            .fix(Risk::RestartsTasks, "replace the allocations that still have the old address")
            .command(
                node_address
                    .service
                    .group
                    .job_key()
                    .command(&["alloc", "stop"], &[alloc.short_id()]),
            ),
        _ => fault,
    }
}
