use super::job_edits::{JobFix, use_host_address};
use super::{name_of, port_unreachable, service_fault};
use crate::facts::DeclaredService;
use crate::model::address::{DriverNetwork, Placed};
use crate::model::registry::DeployedService;
use crate::rules::prelude::*;
use crate::text::prose::socket;

pub const RULE: Rule = Rule {
    id: "address-views-differ",
    title: "Nomad and the service registry show different addresses for a service",
    fault: "Nothing is broken, but the two addresses can confuse. `nomad alloc status` and \
        `NOMAD_ADDR_*` show the address that the scheduler reserved on the host. The registry has \
        the address inside the allocation or task if `address_mode` is `alloc` or `driver`, or if \
        the driver advertises its own network. Nomad's servers never learn a driver's address.",
    not_a_fault: "The difference itself, as long as clients can route to the registered address. \
        The finding is always a note.",
    fix: "Clients should use the registry's address. If they cannot reach that address, forward \
        a port of the host, and set `address_mode = \"host\"`. Checks connect to the host unless \
        they have their own `address_mode`.",
    check: |cluster| for_each::service(cluster, check),
};

fn check(cluster: &Cluster, service: DeclaredService) -> Seen<Option<Fault>> {
    let mut placed = Placed::without_alloc(service);
    let is_inside = |placed: &Placed| placed.choice().is_ok_and(|choice| choice.is_inside());
    // The mesh finds a service through its sidecar.
    if service.connect.is_some() || !is_inside(&placed) && placed.driver != DriverNetwork::Unknown {
        return Ok(None);
    }
    let mut alloc = None;
    if let Some(deployed) = DeployedService::of(cluster, service)? {
        let Some((first, listing)) = deployed.listed().next() else { return Ok(None) };
        if listing.instance().is_some_and(|instance| instance.address() == instance.node.address) {
            return Ok(None);
        }
        (placed, alloc) = (Placed::of(cluster, service, first, Some(listing))?, Some(first));
    }
    let (Ok(choice), Some(advertised), true) =
        (placed.choice(), placed.advertised(), is_inside(&placed))
    else {
        return Ok(None);
    };
    let reserved = placed
        .reservation
        .and_then(|reservation| reservation.host_port(choice.label))
        .map(|(host, port)| socket(host, port));
    let (name, group) = (name_of(service), service.group);
    let summary = format!(
        "service \"{name}\" is advertised at {advertised}, not at {}",
        reserved.as_deref().unwrap_or("the host's address")
    );
    let setting = match service.address_mode.as_str() {
        "" | "auto" => format!(
            "the {} driver advertises its own network",
            service.task.map_or("", |task| &task.driver)
        ),
        mode => format!("the service has address_mode = \"{mode}\""),
    };
    let fault = service_fault(Severity::Note, service, "", summary)
        .cause(format!(
            "{setting}. `nomad alloc status` shows the address that the scheduler reserved on the \
             host"
        ))
        .seen(
            placed
                .listing
                .map_or(nomad::job(&group.job.id, "").to_string(), |listing| listing.source()),
            format!("the service registers {advertised}"),
        )
        .with(alloc.zip(reserved), |fault, (alloc, reserved)| {
            fault.seen(
                nomad::alloc(&alloc.id, ""),
                format!("port \"{}\" is {reserved}", choice.label),
            )
        })
        .in_job_file(group.job, format!("{}/AddressMode", service.path()))
        .caused_by([port_unreachable(service)]);
    Ok(Some(with_fix(fault, &placed)))
}

/// Only a bridge is known to forward a port of the host. On any other network, the host's address
/// could break a service that works.
fn with_fix(fault: Fault, placed: &Placed) -> Fault {
    let (group, advice) = (placed.service.group, "clients should use the registry's address");
    let bridge = match placed.driver {
        DriverNetwork::Private if placed.service.task.is_some_and(|it| it.driver == "docker") => {
            "Docker's"
        }
        DriverNetwork::Absent if group.network_mode() == "bridge" => "Nomad's",
        _ => {
            let fix = format!(
                "{advice}. If clients cannot reach that address, give their hosts a route to its \
                 network"
            );
            let name = name_of(placed.service);
            return fault.fix(Risk::Safe, fix).nclu_command("address", &[], Some(&name));
        }
    };
    let fix = format!(
        "{advice}. {bridge} bridge is reachable only from its own node. For clients on other \
         nodes, give the service and its checks address_mode = \"host\", and the label of a port \
         that is forwarded to the task"
    );
    JobFix::new(fix, use_host_address(placed)).add_to(fault, group)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::address::testing::{
        SHAPES, edits, in_group, in_task, offline, virtual_machine,
    };
    use crate::rules::testing::Fixture;

    #[test]
    fn alloc_mode_in_a_bridge_is_a_note_with_both_addresses() {
        let fault =
            Fixture::recorded("address-views-1").fires(&RULE, &["172.26.64.2:8080", "10.0.0.2:"]);
        assert_eq!(fault.severity, Severity::Note);
    }

    #[test]
    fn a_driver_that_advertises_is_a_note_and_nothing_more() {
        for shape in SHAPES {
            let fixture = virtual_machine(shape, None);
            fixture.fires(&RULE, &["at 172.18.0.2:80, not at 127.0.0.1:80", "microvm"]);
            let of_addresses =
                crate::rules::address::FAMILY.rules.iter().flat_map(|rule| fixture.faults(rule));
            assert_eq!(of_addresses.count(), 1);
        }
    }

    #[test]
    fn the_fix_forwards_a_port_and_moves_the_checks_too() {
        let service = |mode: &str| {
            let check = json!({"Type": "tcp", "AddressMode": mode});
            json!({"AddressMode": mode, "PortLabel": "8080", "Checks": [check]})
        };
        let of = |group| edits(&offline(group).fires(&RULE, &[]));
        let (host, port) = ("address_mode = \"host\"", "port \"app_8080\" {\n  to = 8080\n}");
        let moved = |label: &str| format!("{host}\nport = \"{label}\"");
        assert_eq!(of(in_group("bridge", 8080, service("alloc"))), [&moved("http"), host]);
        let of_docker = of(in_task("docker", json!({}), 0, service("driver")));
        assert_eq!(of_docker, [port, &moved("app_8080"), host, "ports = [\"app_8080\"]"]);
        assert!(of(in_group("cni/lan", 8080, service("alloc"))).is_empty());
    }

    #[test]
    fn a_job_file_gets_the_note_unless_it_uses_host_mode() {
        let with = |mode: &str| {
            offline(in_group("bridge", 80, json!({"AddressMode": mode, "PortLabel": "http"})))
        };
        with("alloc").fires(&RULE, &["the allocation's address, port 80"]);
        with("host").silent(&RULE);
        Fixture::recorded("dev-agents-1").silent(&RULE);
    }
}
