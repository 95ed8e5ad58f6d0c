use super::{name_of, of_service};
use crate::facts::DeclaredService;
use crate::model::address::{DriverNetwork, Place, Placed};
use crate::model::registry::DeployedService;
use crate::rules::prelude::*;
use crate::text::prose::socket;

pub const RULE: Rule = Rule {
    id: "address-views-differ",
    title: "Nomad shows one address for a service, and the registry another",
    fault: "None, but it surprises. `nomad alloc status` and `NOMAD_ADDR_*` show what the scheduler \
        reserved on the host. With `address_mode` set to `alloc` or `driver`, or a driver that \
        advertises its own network, the registry has the address inside. A driver's address never \
        reaches Nomad's servers.",
    not_a_fault: "All of it, as long as clients can route to the registered address. It is always a note.",
    fix: "Clients should use the registry's address. If they cannot reach it, set `address_mode = \"host\"` \
        and map the port. Checks go to the host unless they have an `address_mode` of their own.",
    check: |cluster| for_each::service(cluster, check),
};

fn check(cluster: &Cluster, service: DeclaredService) -> Seen<Option<Fault>> {
    let mut placed = Placed::nowhere(service);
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
        .and_then(|held| held.host_port(choice.label))
        .map(|(host, port)| socket(host, port));
    let (name, group) = (name_of(service), service.group);
    let summary = format!(
        "service \"{name}\" is advertised at {advertised}, not at {}",
        reserved.as_deref().unwrap_or("its host")
    );
    let setting = match service.address_mode.as_str() {
        "" | "auto" => format!(
            "the {} driver advertises its own network",
            service.task.map_or("", |task| &task.driver)
        ),
        mode => format!("it has address_mode = \"{mode}\""),
    };
    let reach = match choice.place {
        Place::Alloc if group.network_mode() == "bridge" => {
            "only its own node reaches Nomad's bridge, so for other nodes"
        }
        _ => "for those that cannot route to it",
    };
    let fault = of_service(Severity::Note, service, "", summary)
        .cause(format!(
            "{setting}, while `nomad alloc status` shows what the scheduler reserved on the host"
        ))
        .seen(
            placed.listing.map_or(nomad::job(&group.job.id, "").to_string(), |l| l.source()),
            format!("registers {advertised}"),
        )
        .with(alloc.zip(reserved), |fault, (alloc, reserved)| {
            fault.seen(
                nomad::alloc(&alloc.id, ""),
                format!("port \"{}\" is {reserved}", choice.label),
            )
        })
        .fix(
            Risk::Safe,
            format!(
                "clients should use the registry's address; {reach}, set address_mode = \"host\""
            ),
        )
        .command(["nclu", "address", &name])
        .in_job_file(group.job, format!("{}/AddressMode", service.path()));
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::address::testing::{SHAPES, in_group, offline, virtual_machine};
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
            let story = virtual_machine(shape, None);
            story.fires(&RULE, &["at 172.18.0.2:80, not at 127.0.0.1:80", "microvm"]);
            let of_addresses =
                crate::rules::address::FAMILY.rules.iter().flat_map(|rule| story.faults(rule));
            assert_eq!(of_addresses.count(), 1);
        }
    }

    #[test]
    fn a_file_shows_it_too_and_host_mode_does_not() {
        let with = |mode: &str| {
            offline(in_group("bridge", 80, json!({"AddressMode": mode, "PortLabel": "http"})))
        };
        with("alloc").fires(&RULE, &["the allocation's address, port 80"]);
        with("host").silent(&RULE);
        Fixture::recorded("dev-agents-1").silent(&RULE);
    }
}
