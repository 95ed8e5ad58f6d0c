//! What can be said of a refused check for which the job shows no cause.

use super::{JobFix, Mismatch, expose};
use crate::facts::DeclaredService;
use crate::finding::nclu_words;
use crate::model::address::{Choice, Listening, Number, Placed, Suspect};
use crate::model::registry::DeployedService;
use crate::rules::address::job_edits::set_in_port;
use crate::rules::address::{node_of, read_log, replace_allocs};
use crate::rules::prelude::*;
use crate::snapshot::host::sockets::Listener;

const READ_LOG: &str = "read the task's log for why the task has not opened the port";
const ELSEWHERE: &[&str] = &["a listener on loopback", "a listener on another port"];

pub(super) fn mismatch<'a>(
    cluster: &'a Cluster<'a>,
    deployed: &DeployedService<'a>,
    placed: &Placed,
    index: usize,
    probe: &Choice,
) -> Mismatch {
    if placed.service.connect.is_some() {
        // With a number for the sidecar, the task listens there, and not on the node's port.
        if let Some(port) = probe.port.filter(|port| port.to <= 0)
            && let Some(inside) = local_service_port(placed.service).filter(|it| *it != port.value)
        {
            let (label, group) = (&port.label, placed.service.group);
            let cause = format!("port \"{label}\" has no `to`, but the task listens on {inside}");
            let edit = set_in_port(group, port, json!({"to": inside}));
            let fix = JobFix::new(format!("set to = {inside} on port \"{label}\""), [edit]);
            return Mismatch::likely(cause, fix);
        }
        let cause = "a task in the mesh listens only on its loopback address";
        return Mismatch::likely(cause, expose(placed.service, index));
    }
    let suspects = Suspect::all(cluster, deployed.service).unwrap_or_default();
    let seen = suspects.iter().find(|it| it.failed.is_some() && it.choice.label == probe.label);
    match seen.map(|suspect| (suspect, suspect.listening())) {
        Some((suspect, Listening::Yes(listener))) => listens(cluster, suspect, listener),
        Some((suspect, Listening::Nothing)) => {
            let known =
                format!("the task runs, and has not opened port {}", suspect.destination.port);
            let (known, fix) = match suspect.destination.local.listeners().collect::<Vec<_>>() {
                none if none.is_empty() => (known, READ_LOG.to_owned()),
                others => (
                    format!("{known}. The allocation listens on {}", list(others)),
                    format!("{READ_LOG}. Or give the check the label of the task's own port"),
                ),
            };
            let (group, tasks) = (placed.service.group, suspect.destination.tasks());
            let logs = tasks.map(|task| read_log(group, suspect.alloc(), &task.name));
            not_found(known, ELSEWHERE, fix, logs.chain([show_addresses(placed)]).collect())
        }
        _ => {
            let alloc = deployed.listed().next().map(|(alloc, _)| alloc);
            let node = alloc.map_or("", |alloc| &alloc.node_name);
            let fix = format!(
                "run nclu as root on {node}, to see where the task listens. {}",
                requirement(placed, probe)
            );
            let known = "the task runs, and the check's connection is refused";
            let place = alloc.map_or(Place::Shell, |alloc| node_of(cluster, alloc));
            let steps = vec![show_addresses(placed).on(place).to("run this as root")];
            not_found(known.into(), &["a task that is not running"], fix, steps)
        }
    }
}

fn not_found(
    known: String,
    ruled_out: &'static [&'static str],
    fix: String,
    steps: Vec<Step>,
) -> Mismatch {
    Mismatch { ruled_out: Some(ruled_out), steps, ..Mismatch::likely(known, JobFix::new(fix, [])) }
}

fn show_addresses(placed: &Placed) -> Step {
    let service = placed.service;
    let name = service.registered_name().unwrap_or_else(|| service.group.job.id.clone());
    Step::look(nclu_words("address", &[], Some(&name)))
}

/// The task listens where it should, so the connection is refused on its way.
fn local_service_port(service: DeclaredService) -> Option<i64> {
    let sidecar = service.connect.as_ref()?.sidecar_service.as_ref()?;
    Some(sidecar.proxy.local_service_port).filter(|port| *port > 0)
}

fn listens(cluster: &Cluster, suspect: &Suspect, listener: &Listener) -> Mismatch {
    let (node, is_on_host) = (&suspect.alloc().node_name, suspect.destination.ip.is_some());
    let is_forwarded = !is_on_host && !suspect.choice.is_inside();
    let known = format!("the task listens on {listener}, but the connection is refused");
    let fix = match listener.address {
        _ if is_forwarded => format!(
            "look for the port's rule in `iptables -t nat -S` on {node}. A reload of the firewall \
             deletes such rules. If the rule is missing, replace the allocation. If Docker's own \
             chains are missing too, restart Docker first"
        ),
        address if address.is_ipv6() && address.ip().is_unspecified() => format!(
            "make the task listen on 0.0.0.0 too, because its socket may take only IPv6. \
             Otherwise, look for a firewall rule on {node} that rejects the connection"
        ),
        _ => format!("look for a firewall rule on {node} that rejects the connection"),
    };
    let table = if is_forwarded { "nat" } else { "filter" };
    let rules = Step::look(["iptables", "-t", table, "-S"]).on(node_of(cluster, suspect.alloc()));
    let forwarded = is_forwarded.then(|| suspect.alloc());
    let group = suspect.placed.service.group;
    let replacement = forwarded.into_iter().flat_map(|alloc| replace_allocs(group, [alloc]));
    not_found(known, ELSEWHERE, fix, [rules].into_iter().chain(replacement).collect())
}

fn requirement(placed: &Placed, probe: &Choice) -> String {
    let label = probe.label;
    match probe.listening_port(placed.service) {
        Number::Fixed(number) => {
            format!("The task must listen on 0.0.0.0:{number}")
        }
        _ => format!(
            "The task must listen on 0.0.0.0 at $NOMAD_PORT_{label}, or port \"{label}\" needs \
             `{}` with the task's own port number",
            if placed.is_isolated() { "to" } else { "static" }
        ),
    }
}
