//! The cause and the fix, from the process that has the port.

use crate::model::address::{BindFailure, sockets_on};
use crate::rules::address::job_edits::{JobFix, change_listener, set_in_port};
use crate::rules::address::node_of;
use crate::rules::prelude::*;
use crate::snapshot::endpoints::local;
use crate::snapshot::host::sockets::{Listener, Owner};
use crate::snapshot::nomad::{Port, short_id};

const DOCKER_PROXY: &str = "docker-proxy";
/// Stopping one of these would take the node's other work, or the operator's login, with it. As
/// systemd services, they also hold processes that they have started.
const VITAL: [&str; 6] = ["nomad", "consul", "docker", "containerd", "ssh", "systemd"];

pub fn with_cause(
    cluster: &Cluster,
    fault: Fault,
    bind: &BindFailure,
    listener: &Listener,
    declared: Option<&Port>,
) -> Fault {
    let (group, alloc, port) = (bind.group, bind.failure.alloc, listener.port());
    let (node, free) = (&alloc.node_name, free_port(cluster, &alloc.node_id, port));
    let fault = fault.seen(local::sockets(), format!("on {node}, {listener} is open"));
    let move_task = |task: &str| {
        let edit = change_listener(group, task, &port.to_string(), &free.to_string());
        JobFix::new(format!("make task \"{task}\" listen on another port, such as {free}"), [edit])
    };
    let move_port = match declared {
        Some(declared) => {
            let label = &declared.label;
            let edit = set_in_port(group, declared, json!({"static": free}))
                .to(format!("the task must listen on NOMAD_PORT_{label}"));
            let text = format!("give port \"{label}\" another `static` number, such as {free}");
            JobFix::new(text, [edit])
        }
        None => move_task(&bind.task.name),
    };
    let Some(owner @ Owner { pid, name, .. }) = &listener.owner else {
        let cause = format!("the kernel, or a process that nclu cannot inspect, has port {port}");
        return move_port.add_to(fault.cause(cause), group);
    };
    let Some(task) = &owner.task else {
        return outside_nomad(cluster, fault, bind, (owner, port), move_port);
    };
    let holder = format!("{name} (pid {pid}), of task \"{}\"", task.name);
    let id = short_id(&task.alloc);
    let (cause, fix) = match cluster.alloc(&task.alloc) {
        _ if task.alloc == alloc.id => {
            // The group's services most likely lead to its main task.
            let is_helper = group.task(&task.name).is_some_and(|it| it.lifecycle.is_some());
            (
                format!("{holder} in the same group, has port {port}. The tasks share a network"),
                move_task(if is_helper { &task.name } else { &bind.task.name }),
            )
        }
        Ok(Some(other)) if !other.has_ended() => (
            format!("{holder} of job \"{}\", has port {port}", other.job_id),
            move_port.or(&format!(
                "declare static = {port} in each group that needs the port, so that the scheduler \
                 keeps the tasks apart"
            )),
        ),
        Ok(Some(_)) => {
            return fault
                .cause(format!("{holder}, is left over from allocation {id}, and has port {port}"))
                .fix(Risk::MayInterrupt, format!("on {node}, stop that process"))
                .step(kill(*pid).on(node_of(cluster, alloc)));
        }
        // The token may not see the allocation's namespace.
        _ => (
            format!("{holder} in allocation {id}, has port {port}"),
            move_port.or("stop the other task"),
        ),
    };
    fix.add_to(fault.cause(cause), group)
}

fn outside_nomad(
    cluster: &Cluster,
    fault: Fault,
    bind: &BindFailure,
    (Owner { pid, name, unit, .. }, port): (&Owner, i64),
    move_port: JobFix,
) -> Fault {
    let (alloc, is_vital) =
        (bind.failure.alloc, |it: &str| VITAL.iter().any(|v| it.starts_with(v)));
    let node = &alloc.node_name;
    let (cause, stop, step) = match unit.as_ref().filter(|unit| !is_vital(unit)) {
        _ if name == DOCKER_PROXY => (
            format!("another container publishes port {port}"),
            "stop that container",
            Step::run(
                Risk::MayInterrupt,
                ["sh", "-c", &format!("docker stop $(docker ps --filter=publish={port} --quiet)")],
            ),
        ),
        Some(unit) => (
            format!("{name} (pid {pid}), of the systemd service {unit}, has port {port}"),
            "stop and disable that service",
            Step::run(Risk::MayInterrupt, ["systemctl", "disable", "--now", unit]),
        ),
        None => (
            format!("{name} (pid {pid}), which is not a task of Nomad, has port {port}"),
            "stop that process",
            kill(*pid),
        ),
    };
    let fault = fault.cause(cause);
    if name == "systemd-resolve" {
        let free_it = format!(
            "on {node}, set DNSStubListener=no in /etc/systemd/resolved.conf, link \
             /etc/resolv.conf to /run/systemd/resolve/resolv.conf, and restart systemd-resolved"
        );
        return move_port.or(&free_it).add_to(fault, bind.group);
    }
    if name != DOCKER_PROXY && (*pid == 1 || is_vital(name)) {
        return move_port.add_to(fault, bind.group);
    }
    let fix = format!(
        "on {node}, {stop}. Or keep it, {}, and add {port} to client.reserved.reserved_ports on \
         {node}",
        move_port.text
    );
    let step = step.on(node_of(cluster, alloc)).to(format!("{stop}, if nothing needs it"));
    fault.fix(Risk::MayInterrupt, fix).step(step)
}

fn kill(pid: i32) -> Step {
    Step::run(Risk::MayInterrupt, ["kill".to_owned(), pid.to_string()])
}

/// A port on which nothing listens on the node, and whose number recalls the one that is taken.
fn free_port(cluster: &Cluster, node_id: &str, taken: i64) -> i64 {
    let networks = sockets_on(cluster, node_id).map_or(&[][..], |sockets| &sockets.networks);
    let is_free =
        |port: &i64| networks.iter().flat_map(|it| &it.listeners).all(|it| it.port() != *port);
    (taken + 1000..=i64::from(u16::MAX)).chain(1024..).find(is_free).unwrap_or(taken)
}
