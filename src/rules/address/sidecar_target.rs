use std::net::Ipv4Addr;

use super::job_edits::{JobFix, change_listener, change_port, set};
use super::{name_of, port_unreachable, service_fault};
use crate::facts::DeclaredService;
use crate::model::address::{Listening, LocalAlloc, local_nodes};
use crate::rules::identity::nomad_steps;
use crate::rules::prelude::*;
use crate::snapshot::endpoints::local;

pub const RULE: Rule = Rule {
    id: "sidecar-target-elsewhere",
    title: "A sidecar forwards to a port on which the app does not listen",
    fault: "A sidecar hands each request to 127.0.0.1, at the service's port. If the application \
        listens on another port or address, the sidecar's own check passes, and every request \
        through the mesh fails. nclu sees this only when it runs as root on the allocation's node.",
    not_a_fault: "A sidecar with upstreams or a transparent proxy, whose task may only make calls. \
        A task with no listener at all. The finding is a note while the task starts.",
    fix: "Set the service's `port` to the application's port, and make the application listen on \
        127.0.0.1.",
    check: |cluster| for_each::service(cluster, check),
};

fn check(cluster: &Cluster, service: DeclaredService) -> Seen<Option<Fault>> {
    let sidecar = service.connect.as_ref().and_then(|connect| connect.sidecar_service.as_ref());
    let proxy = sidecar.map(|sidecar| &sidecar.proxy).filter(|proxy| {
        proxy.upstreams.is_empty()
            && proxy.transparent_proxy.is_none()
            && ["", "127.0.0.1"].contains(&proxy.local_service_address.as_str())
    });
    let Some(proxy) = proxy else { return Ok(None) };
    let (port, setting, path) = match (proxy.local_service_port, service.port_label.parse()) {
        (0, Ok(port)) => (port, "port", "PortLabel"),
        (0, Err(_)) => return Ok(None),
        (port, _) => (port, "local_service_port", "Connect/SidecarService/Proxy/LocalServicePort"),
    };
    let group = service.group;
    let mut running = cluster.allocs_of(group)?.into_iter().filter(|alloc| {
        alloc.is_running()
            && alloc.job_version == group.job.version
            && local_nodes(cluster).contains(&alloc.node_id)
    });
    let local = running.find_map(|alloc| LocalAlloc::of(cluster, group, alloc));
    let Some(mut target) = local.and_then(|local| local.in_group(port)) else { return Ok(None) };
    target.ip = Some(Ipv4Addr::LOCALHOST.into());

    let listening = target.listening(true);
    // Only a new allocation registers its sidecar with another local_service_port.
    let needs_new_allocs =
        proxy.local_service_port != 0 && matches!(listening, Listening::OtherPorts(_));
    let (listeners, cause, fix) = match listening {
        Listening::OtherAddress(listener) => {
            let ip = listener.address.ip().to_string();
            let task = listener.task_in(&target.local.alloc.id).unwrap_or_default();
            // The application's present callers keep their address.
            let edit = change_listener(group, task, &ip, "0.0.0.0");
            let fix = JobFix::new("make the application listen on 0.0.0.0", [edit]);
            let fix = fix.or("on 127.0.0.1 if only the sidecar connects to it");
            (vec![listener], format!("the application binds only {ip}"), fix)
        }
        Listening::OtherPorts(listeners) => {
            let actual = listeners[0].port();
            let cause =
                format!("the job has {setting} = {port}, and the application uses {actual}");
            let edits = match path.rsplit_once('/') {
                Some((proxy, _)) => {
                    let proxy = format!("{}/{proxy}", service.path());
                    vec![set(group, &proxy, json!({ setting: actual }))]
                }
                None => change_port(service, &service.port_label, &actual.to_string()),
            };
            let fix = JobFix::new(format!("change {setting} from {port} to {actual}"), edits);
            (listeners, cause, fix)
        }
        _ => return Ok(None),
    };
    let (alloc, is_only_one) = (target.local.alloc, listeners.len() == 1);
    let summary = format!(
        "the sidecar of \"{}\" forwards to 127.0.0.1:{port}, where nothing listens",
        name_of(service)
    );
    let seen =
        format!("{} on {} listens on {}", alloc.short_id(), alloc.node_name, list(listeners));
    let fault = service_fault(Severity::Error, service, "", summary)
        .also([Subject::node(&alloc.node_name)])
        .cause(cause)
        .seen(local::sockets(), seen)
        .in_job_file(group.job, format!("{}/{path}", service.path()))
        .note_while(alloc.task_states.values().any(|task| cluster.is_fresh(task.started_at)))
        .explains([port_unreachable(service)])
        .explains(service.checks.first().map(|_| State::ChecksCannotPass(group.into())));
    let replace = needs_new_allocs.then(|| nomad_steps::replace_all(cluster, group));
    let fault = fix.add_to(fault, group).with(replace, Fault::steps);
    Ok(Some(if is_only_one { fault } else { fault.likely() }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::address::testing::edit_listeners;
    use crate::rules::testing::Fixture;

    fn moved_to(address: &'static str) -> Fixture {
        Fixture::recorded("sidecar-target-1").edit("host sockets", |sockets| {
            let text = sockets.to_string().replace("127.0.0.1:9090", address);
            *sockets = serde_json::from_str(&text).unwrap();
        })
    }

    #[test]
    fn the_apps_own_port_is_named_and_the_sidecars_is_not() {
        Fixture::recorded("sidecar-target-1").fires(&RULE, &["change port from 8080 to 9090"]);
    }

    /// Edited: the application listens on the right port.
    #[test]
    fn loopback_and_wildcards_are_right_and_the_bridges_address_is_not() {
        moved_to("127.0.0.1:8080").silent(&RULE);
        moved_to("[::]:8080").silent(&RULE);
        moved_to("172.26.64.2:8080").fires(&RULE, &["binds only 172.26.64.2"]);
    }

    /// Edited: the task has an upstream, and then has no listener.
    #[test]
    fn a_task_that_only_makes_calls_is_silent() {
        let caller = Fixture::recorded("sidecar-target-1").edit_group("payments", |group| {
            group["Services"][0]["Connect"]["SidecarService"]["Proxy"]["Upstreams"] =
                json!([{"DestinationName": "db", "LocalBindPort": 5432}]);
        });
        caller.silent(&RULE);
        edit_listeners(Fixture::recorded("sidecar-target-1"), |_| false).silent(&RULE);
    }
}
