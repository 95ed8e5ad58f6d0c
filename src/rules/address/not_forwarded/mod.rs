use super::job_edits::{JobFix, publish, remove};
use super::{name_of, port_unreachable, service_fault, unused_to};
use crate::facts::DeclaredService;
use crate::model::address::{Listening, Place, Placed, Route, Suspect, TaskNetwork, sockets_on};
use crate::model::registry::DeployedService;
use crate::rules::prelude::*;
use crate::snapshot::endpoints::local;
use crate::snapshot::nomad::{Port, Task};

pub const RULE: Rule = Rule {
    id: "port-not-forwarded",
    title: "A service is on a port of the host that leads to no task",
    fault: "Nomad reserves the port and registers the service, but nothing forwards the port. A \
        Docker task does not list the port in `ports`. Or its `network_mode` takes it out of the \
        group's bridge network, or out of every network. Or the port has `to` in host networking, \
        where `to` only changes `NOMAD_PORT_<label>`. Without a check, the service looks healthy.",
    not_a_fault: "A service whose check passes, or at whose port something listens. A Docker task \
        without `ports` in a bridge group or with `network_mode = \"host\"`. A port that another \
        task publishes, and a service that is registered with the container's address.",
    fix: "Add the port's label to `ports` in the task's config. In a bridge group, remove the \
        task's `network_mode`. In host networking, remove `to`, or use `static`.",
    check: |cluster| for_each::of(cluster.versioned_services(), |service| check(cluster, service)),
};

/// The setting that keeps the port from reaching a task.
struct Flaw {
    cause: String,
    fix: JobFix,
    path: String,
    /// Whether the job shows that a task is meant to get the port's connections.
    is_certain: bool,
}

fn check<'a>(cluster: &'a Cluster<'a>, service: DeclaredService<'a>) -> Seen<Option<Fault>> {
    let (placed, group) = (Placed::without_alloc(service), service.group);
    let is_plain = service.connect.is_none() && !service.task.is_some_and(Task::is_one_off);
    let choice = placed
        .choice()
        .ok()
        .filter(|choice| is_plain && [Place::Host, Place::Alloc].contains(&choice.place));
    let Some(port) = choice.and_then(|choice| choice.port) else { return Ok(None) };
    let declared = declared_flaw(service, port);
    if group.job.proposed {
        // Without a running task, nothing else shows that the port is meant to be used.
        let severity =
            |flaw: &Flaw| if flaw.is_certain { Severity::Warning } else { Severity::Note };
        return Ok(declared.map(|flaw| fault(severity(&flaw), &placed, port, flaw)));
    }

    let suspects = Suspect::all(cluster, service).unwrap_or_default();
    let seen = suspects.iter().find(|suspect| suspect.choice.label == port.label);
    match seen.map(|suspect| (suspect, suspect.listening())) {
        Some((suspect, Listening::OtherNetwork(task, listener))) => {
            let flaw = Flaw { is_certain: true, ..cut_off(group, task, port) };
            let (node, alloc) = (&suspect.alloc().node_name, suspect.alloc().short_id());
            let text =
                format!("{alloc} on {node} listens on {listener}, in the task's own network");
            let fault = fault(Severity::Error, &suspect.placed, port, flaw);
            return Ok(Some(fault.also([Subject::node(node)]).seen(local::sockets(), text)));
        }
        // With the sockets, other rules know better than the job.
        Some((_, Listening::Yes(_))) => return Ok(None),
        Some((suspect, _)) if suspect.destination.local.is_idle() => return Ok(None),
        Some(_) if matches!(Route::of(group, port), Route::Direct) => return Ok(None),
        _ => {}
    }

    let Some(flaw) = declared else { return Ok(None) };
    let Some(deployed) = DeployedService::of(cluster, service)? else { return Ok(None) };
    let Some((alloc, listing)) = deployed.listed().next() else { return Ok(None) };
    let failed =
        if placed.is_checked() { deployed.failing_everywhere(cluster)? } else { Vec::new() };
    let unanswered = failed.iter().find(|result| !result.reached_task());
    if placed.is_checked() && unanswered.is_none() {
        return Ok(None);
    }
    // A process outside Nomad may serve a static port, and a task may read NOMAD_HOST_PORT.
    let may_work = port.value > 0 || matches!(Route::of(group, port), Route::Direct);
    let severity = match () {
        _ if flaw.is_certain => Severity::Error,
        _ if may_work && unanswered.is_none() && seen.is_none() => {
            // The sockets may show that the port works, but nclu could not follow the port.
            if sockets_on(cluster, &alloc.node_id).is_some() {
                return Ok(None);
            }
            Severity::Note
        }
        _ => Severity::Warning,
    };
    let is_starting = !flaw.is_certain && deployed.is_starting(cluster, alloc);
    let fault = fault(severity, &Placed { listing: Some(listing), ..placed }, port, flaw)
        .also([Subject::node(&alloc.node_name)])
        .with(unanswered, |fault, result| {
            fault.seen(&result.source, format!("on {}, {result}", alloc.node_name))
        });
    Ok(Some(fault.note_while(is_starting)))
}

fn declared_flaw(service: DeclaredService, port: &Port) -> Option<Flaw> {
    let group = service.group;
    let is_on_host = |task| TaskNetwork::of(group, task) == TaskNetwork::Host;
    let mut tasks = group.spec.tasks.iter().filter(|task| !task.is_one_off());
    let is_joined =
        |task| [TaskNetwork::Group, TaskNetwork::Unknown].contains(&TaskNetwork::of(group, task));
    match Route::of(group, port) {
        // What Docker publishes is not at the allocation's address.
        Route::Docker(task) if service.address_mode == "alloc" && !tasks.clone().any(is_joined) => {
            Some(cut_off(group, task, port))
        }
        Route::Nowhere(first) => Some(cut_off(group, service.task.unwrap_or(first), port)),
        Route::Direct if port.is_mapped() && tasks.all(is_on_host) => {
            let (cause, fix) = unused_to(group, port);
            Some(Flaw { cause, fix, path: format!("{}/To", port.path(group)), is_certain: false })
        }
        _ => None,
    }
}

/// Why the port does not lead into this task's network.
fn cut_off(group: Group, task: &Task, port: &Port) -> Flaw {
    let (name, label, mode) = (&task.name, &port.label, task.network_mode());
    let config = format!("{}/Tasks/{name}/Config", group.path());
    let text = match task.config.contains_key("ports") {
        true => format!("add \"{label}\" to `ports` in the config of task \"{name}\""),
        false => format!("add ports = [\"{label}\"] to the config of task \"{name}\""),
    };
    let publish = JobFix::new(text, [publish(group, task, &[label])]);
    let text = format!("remove network_mode from the config of task \"{name}\"");
    let remove = JobFix::new(text, [remove(group, &format!("{config}/network_mode"))]);
    let (cause, fix, key) = if group.has_own_network() {
        let cause = format!(
            "the port leads into the group's {} network, but network_mode = \"{mode}\" puts task \
             \"{name}\" in another network",
            group.network_mode()
        );
        (cause, remove, "network_mode")
    } else if mode == "none" {
        let fix = if task.publishes(label) { remove } else { remove.and(publish) };
        (format!("network_mode = \"none\" gives task \"{name}\" no network"), fix, "network_mode")
    } else {
        let cause = format!(
            "Docker publishes only the ports in a task's `ports`, and no task lists \"{label}\""
        );
        (cause, publish, "ports")
    };
    let is_certain = port.to > 0 || group.has_own_network();
    Flaw { cause, fix, path: format!("{config}/{key}"), is_certain }
}

fn fault(severity: Severity, placed: &Placed, port: &Port, flaw: Flaw) -> Fault {
    let (service, group, label) = (placed.service, placed.service.group, &port.label);
    let at = placed.listing.map(|listing| format!(" ({})", listing.socket())).unwrap_or_default();
    let summary = format!(
        "service \"{}\" is on port \"{label}\"{at}, which is not forwarded to its task",
        name_of(service)
    );
    let to = if port.to > 0 { format!("to = {}", port.to) } else { "no `to`".to_owned() };
    let settings =
        format!("{group} has network mode {}, and port \"{label}\" has {to}", group.network_mode());
    let fault = service_fault(severity, service, "", summary)
        .cause(flaw.cause)
        .seen(nomad::job(&group.job.id, ""), settings)
        .in_job_file(group.job, flaw.path)
        .explains([port_unreachable(service)])
        .explains(placed.is_checked().then(|| State::ChecksCannotPass(group.into())));
    let fault = flaw.fix.add_to(fault, group);
    if flaw.is_certain { fault.permanent() } else { fault.likely() }
}

#[cfg(test)]
mod tests;
