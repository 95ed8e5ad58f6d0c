use itertools::Itertools;

use super::job_edits::{JobFix, change_listener, change_port, check_path, remove, set_in_port};
use super::{port_unreachable, sockets_fault, unused_to};
use crate::model::address::{Destination, Listening, Number, Suspect};
use crate::rules::prelude::*;
use crate::snapshot::host::sockets::Listener;
use crate::text::prose::socket;

pub const RULE: Rule = Rule {
    id: "task-listens-elsewhere",
    title: "A task listens on another address or port than its service leads to",
    fault: "The task listens only on loopback, on its own default port instead of the one that \
        Nomad gave it, on a port other than `to`, or only for UDP while its check needs TCP. nclu \
        compares the job with the task's sockets, so it sees this only when it runs as root on the \
        allocation's node.",
    not_a_fault: "A service whose check passes. A task on loopback behind a sidecar that listens \
        on the port, and a task in the mesh. A port that the group declares for another purpose. \
        The finding is a note while the task starts, and while another instance passes.",
    fix: "Make the task listen on 0.0.0.0 at `NOMAD_PORT_<label>`. Or set the port's `to` to the \
        task's port, or `static` in host networking.",
    check: |cluster| {
        for_each::of(cluster.versioned_services(), |service| {
            Ok(Suspect::all(cluster, service)?.iter().filter_map(check).collect::<Vec<_>>())
        })
    },
};

fn check(suspect: &Suspect) -> Option<Fault> {
    let fault = match suspect.listening() {
        Listening::OtherAddress(listener) => other_address(suspect, listener),
        Listening::OnlyUdp(listener) => only_udp(suspect, listener),
        Listening::OtherPorts(listeners) => other_ports(suspect, &listeners),
        Listening::Yes(_) | Listening::OtherNetwork(..) | Listening::Nothing => return None,
    };
    let (service, group) = (suspect.placed.service, suspect.placed.service.group);
    let fails_check = suspect.failed.as_ref().map(|_| State::ChecksCannotPass(group.into()));
    Some(fault.explains([port_unreachable(service)]).explains(fails_check))
}

fn fault(suspect: &Suspect, listener: &Listener, actual: &str, expected: &str) -> Fault {
    let group = suspect.placed.service.group;
    let task = listener.task_in(&suspect.alloc().id).unwrap_or_default();
    let summary = format!("task \"{task}\" of {group} listens {actual}, but {expected}");
    // A standby may keep its port closed on purpose. If a rollout waits, its fault is an effect.
    let severity = if suspect.is_served { Severity::Note } else { Severity::Error };
    sockets_fault(severity, suspect, summary)
        .in_job_file(group.job, format!("{}/Tasks/{task}", group.path()))
}

fn expected(suspect: &Suspect) -> String {
    let (label, Destination { network, ip, port, .. }) =
        (suspect.choice.label, &suspect.destination);
    let ip = ip.or(network.addresses.first().copied()).map(|ip| ip.to_string());
    format!("port \"{label}\" leads to {}", socket(&ip.unwrap_or_default(), *port))
}

fn other_address(suspect: &Suspect, listener: &Listener) -> Fault {
    let ip = listener.address.ip();
    let (cause, everywhere) = match suspect.destination.ip {
        None => (
            format!(
                "the task binds {ip}. A connection from outside the task's network never arrives \
                 on loopback"
            ),
            "0.0.0.0",
        ),
        Some(_) if ip.is_unspecified() => {
            ("the task listens only for IPv4, and the port has an IPv6 address".to_owned(), "[::]")
        }
        Some(wanted) => (
            format!("the task binds {ip}, and Nomad gave the port another address of the node"),
            if wanted.is_ipv6() { "[::]" } else { "0.0.0.0" },
        ),
    };
    let on_host = suspect.destination.ip.and(suspect.choice.port);
    let fix = format!(
        "in the application's settings, arguments or `env`, replace {ip} with {everywhere}{}",
        on_host.map(|it| format!(" or ${{NOMAD_IP_{}}}", it.label)).unwrap_or_default()
    );
    let place = format!("only on {}", listener.address);
    let fault = fault(suspect, listener, &place, &expected(suspect)).cause(cause);
    JobFix::new(fix, [rebind(suspect, listener, everywhere)])
        .add_to(fault, suspect.placed.service.group)
}

fn rebind(suspect: &Suspect, listener: &Listener, address: &str) -> Step {
    let task = listener.task_in(&suspect.alloc().id).unwrap_or_default();
    change_listener(suspect.placed.service.group, task, &listener.address.ip().to_string(), address)
}

fn only_udp(suspect: &Suspect, listener: &Listener) -> Fault {
    let service = suspect.placed.service;
    let is_on_port = |check| {
        suspect.placed.choice_of(check).is_ok_and(|probe| probe.label == suspect.choice.label)
    };
    // The last first, so that the others keep their numbers.
    let checks = service.spec.checks.iter().positions(is_on_port).rev();
    let edits = checks.map(|index| remove(service.group, &check_path(service, index)));
    let fix = JobFix::new("remove the check", edits)
        .or("give the check a port on which the task listens for TCP");
    let fix = if service.is_in_consul() { fix.or("use a script check") } else { fix };
    let fault = fault(suspect, listener, "only for UDP", "its check uses TCP")
        .cause("a check of type tcp, http or grpc connects over TCP")
        .in_job_file(service.group.job, format!("{}/Checks", service.path()));
    fix.add_to(fault, service.group)
}

fn other_ports(suspect: &Suspect, listeners: &[&Listener]) -> Fault {
    let (service, choice) = (suspect.placed.service, suspect.choice);
    let (group, label) = (service.group, choice.label);
    // Of several, the one that callers could reach is the most likely to be meant for them.
    let likeliest = |it: &&&Listener| {
        (choice.port.is_none_or(|port| port.to != it.port()), it.address.ip().is_loopback())
    };
    let listener = listeners.iter().min_by_key(likeliest).unwrap_or(&listeners[0]);
    let (actual, is_inside) = (listener.port(), suspect.destination.ip.is_none());
    let set_on_port = |port, key: &str| {
        let edit = set_in_port(group, port, json!({ key: actual }));
        JobFix::new(format!("set {key} = {actual} on port \"{label}\""), [edit])
    };
    let (cause, fix, path) = match choice.port {
        None => (
            format!("the job names port {label}, and the application uses {actual}"),
            JobFix::new(
                format!("set port = \"{actual}\" on the service and its checks"),
                change_port(service, label, &actual.to_string()),
            ),
            format!("{}/PortLabel", service.path()),
        ),
        Some(port) if is_inside && port.to > 0 => (
            format!("port \"{label}\" has to = {}, and the application uses {actual}", port.to),
            set_on_port(port, "to"),
            format!("{}/To", port.path(group)),
        ),
        Some(port) if is_inside => (
            format!(
                "port \"{label}\" has no `to`, so the host's port number applies inside too. The \
                 application uses {actual}"
            ),
            set_on_port(port, "to"),
            port.path(group),
        ),
        Some(port) if port.to == actual => {
            let (cause, fix) = unused_to(group, port);
            (cause, fix, format!("{}/To", port.path(group)))
        }
        Some(port) => {
            let cause = format!(
                "the application uses its own port {actual}, not the {} port that Nomad gave it",
                if port.value > 0 { "static" } else { "dynamic" }
            );
            let mut fix = set_on_port(port, "static")
                .or(&format!("make the application listen on ${{NOMAD_PORT_{label}}}"));
            if port.to > 0 {
                let edit = remove(group, &format!("{}/To", port.path(group)));
                fix = fix.and(JobFix::new("remove `to` from the port", [edit]));
            }
            (cause, fix, port.path(group))
        }
    };
    let is_loopback = listener.address.ip().is_loopback()
        && suspect.destination.ip.is_none_or(|ip| !listener.accepts(ip));
    let bind =
        format!("make the application listen on 0.0.0.0 instead of {}", listener.address.ip());
    let fix = match is_loopback {
        true => fix.and(JobFix::new(bind, [rebind(suspect, listener, "0.0.0.0")])),
        false => fix,
    };
    let place = format!("on {}", list(listeners.iter().map(|listener| listener.address)));
    let fault = fault(suspect, listener, &place, &expected(suspect))
        .cause(cause)
        .in_job_file(group.job, path);
    let fault = fix.add_to(fault, group);
    // The listener may be a debug port, or another task's, while the server has not started.
    let is_only_one = listeners.len() == 1 && suspect.destination.tasks().count() == 1;
    // The node's own firewall may redirect a static port, and no check shows that it does not.
    let may_be_redirected =
        !is_inside && suspect.failed.is_none() && choice.number != Number::Reserved;
    match is_only_one && !may_be_redirected {
        true => fault,
        false if suspect.failed.is_some() => fault.likely(),
        false => Fault { severity: fault.severity.min(Severity::Warning), ..fault.likely() },
    }
}

#[cfg(test)]
mod tests;
