//! The addresses of services and checks.

pub mod binds_host_address;
pub mod check_mismatch;
pub mod check_protocol;
pub(super) mod job_edits;
pub mod listens_elsewhere;
pub mod loopback;
pub mod mode_unusable;
mod node_address;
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

use self::job_edits::{JobFix, set_in_port};
use super::Family;
use crate::facts::{Cluster, DeclaredService};
use crate::model::address::{BindFailure, Suspect, sockets_on};
use crate::rules::prelude::*;
use crate::snapshot::endpoints::local;
use crate::snapshot::nomad::{Alloc, Port};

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
fn unused_to(group: Group, port: &Port) -> (String, JobFix) {
    let (label, to) = (&port.label, port.to);
    let cause = format!(
        "`to` has no effect in host networking, except that it sets NOMAD_PORT_{label} to {to}. \
         The service is registered with the host's port"
    );
    let edit = set_in_port(group, port, json!({"static": to}));
    let fix = JobFix::new(format!("set static = {to} on port \"{label}\""), [edit]);
    (cause, fix.or(&format!("remove `to` if the task listens on NOMAD_PORT_{label}")))
}

/// The node of an allocation, as the place of a step.
fn node_of(cluster: &Cluster, alloc: &Alloc) -> Place {
    AgentSteps::of_node(cluster, &alloc.node_id, &alloc.node_name).place
}

/// Shows the end of a task's log.
fn read_log(group: Group, alloc: &Alloc, task: &str) -> Step {
    Step::look(group.job_key().command(&["alloc", "logs"], &["-stderr", alloc.short_id(), task]))
}

/// Replaces running allocations of a group with new ones.
pub(super) fn replace_allocs<'a>(
    group: Group,
    allocs: impl IntoIterator<Item = &'a Alloc>,
) -> Vec<Step> {
    let job = group.job_key();
    let stop = |alloc: &Alloc| {
        Step::run(Risk::RestartsTasks, job.command(&["alloc", "stop"], &[alloc.short_id()]))
            .to(format!("replace the allocation of {group} on {}", alloc.node_name))
    };
    // Stopping an allocation of a system job does not always place another.
    let evaluate = Step::run(Risk::Safe, job.command(&["job", "eval"], &["-detach", &job.id]));
    let place = [Step::wait("the allocation has stopped", 10), evaluate];
    allocs
        .into_iter()
        .map(stop)
        .chain(place.into_iter().filter(|_| group.job.is_system()))
        .collect()
}
