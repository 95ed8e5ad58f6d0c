mod holder;

use itertools::Itertools;

use super::{bind_fault, node_of};
use crate::model::address::{BindFailure, LocalAlloc, Route, TaskNetwork};
use crate::parse::error::ErrorKind;
use crate::rules::prelude::*;
use crate::snapshot::host::sockets::Listener;
use crate::snapshot::nomad::Port;

pub const RULE: Rule = Rule {
    id: "port-in-use",
    title: "A task fails because another process holds its port",
    fault: "The scheduler knows only the ports that it has given out, and the node's \
        `reserved_ports`. So it places a task on a node where a system service, a container or a \
        task that ignores its own port already listens. nclu names that process when it runs as \
        root on the node.",
    not_a_fault: "A task that runs. A port that Nomad's bridge forwards, which needs no socket on \
        the host. A listener on another address of the node, unless the task's error is about it.",
    fix: "Stop the other process, or change the port. If the process must stay, add its port to \
        `client.reserved.reserved_ports`, so that the scheduler avoids the node.",
    check: |cluster| {
        for_each::group(cluster, |cluster, group| {
            let failures = BindFailure::all(cluster, group)?;
            Ok(failures.iter().filter_map(|failure| check(cluster, failure)).collect_vec())
        })
    },
};

fn check(cluster: &Cluster, bind: &BindFailure) -> Option<Fault> {
    let (group, alloc, task) = (bind.group, bind.failure.alloc, &bind.task.name);
    let is_reported = bind.is(ErrorKind::AddressInUse);
    let holder = LocalAlloc::of(cluster, group, alloc).map(|local| holder(local, bind));
    let (port, node) = (holder.flatten().map(Listener::port).or(bind.port()), &alloc.node_name);
    let which = port.map_or("its port".to_owned(), |port| format!("port {port}"));
    let summary = format!("task \"{task}\" of {group} cannot open {which} on {node}");
    let declared = group.ports().find(|it| Some(it.value) == port);
    let fault = bind_fault(cluster, bind, summary)
        .with(declared, |fault, port| fault.in_job_file(group.job, port.path(group)));
    let fault = match holder {
        Some(Some(listener)) => holder::with_cause(cluster, fault, bind, listener, declared),
        None if is_reported && bind.is_on_host() => fault
            .cause_not_found(
                format!("another socket on {node} has {which}"),
                ["a port conflict that the scheduler knows of"],
            )
            .with(static_ports(group), |fault, it| fault.seen(nomad::job(&group.job.id, ""), it))
            .fix(Risk::Safe, format!("run nclu as root on {node}, to see which process has it"))
            .step(Step::look(["ss", "-lntup"]).on(node_of(cluster, alloc))),
        _ => return None,
    };
    Some(if is_reported { fault } else { fault.likely() })
}

fn static_ports(group: Group) -> Option<String> {
    let ports = group.ports().map(|port| port.value).filter(|&number| number > 0).collect_vec();
    (!ports.is_empty()).then(|| format!("the group's static ports: {}", list(ports)))
}

/// The listener that has the port in the task's error, or else one of the allocation's ports.
fn holder<'a>(local: LocalAlloc<'a>, bind: &BindFailure) -> Option<&'a Listener> {
    let (group, id) = (local.group, &local.alloc.id);
    let is_reported = bind.is(ErrorKind::AddressInUse);
    let network = match TaskNetwork::of(group, bind.task) {
        TaskNetwork::Group if is_reported => local.group_network()?,
        // A task that ends with another error did not get as far as its port.
        _ if bind.is_on_host() && (is_reported || bind.error.is_none()) => {
            local.sockets.of_host()?
        }
        _ => return None,
    };
    let has = |listener: &Listener, port: &Port| {
        let Some((host, number)) = local.reservation.host_port(&port.label) else { return false };
        let ip = host.parse().ok().filter(|ip| network.has_address(*ip));
        let is_direct = matches!(Route::of(group, port), Route::Direct) && !port.ignore_collision;
        match network.is_host {
            false => listener.port() == if port.to > 0 { port.to } else { number },
            true if is_reported => listener.port() == number,
            true => {
                listener.port() == number && is_direct && ip.is_some_and(|it| listener.accepts(it))
            }
        }
    };
    let in_the_way = network.listeners.iter().filter(|listener| {
        let is_wanted = match bind.port() {
            Some(port) => listener.port() == port,
            None => group.ports().any(|port| has(listener, port)),
        };
        is_wanted
            && match listener.task_in(id) {
                Some(sibling) => is_reported && sibling != bind.task.name,
                None => is_reported || listener.owner.is_some(),
            }
    });
    in_the_way.min_by_key(|listener| listener.protocol)
}

#[cfg(test)]
mod tests;
