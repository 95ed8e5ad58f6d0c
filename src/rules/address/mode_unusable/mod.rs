use super::{name_of, of_service};
use crate::facts::DeclaredService;
use crate::model::address::{Choice, DriverNetwork, Number, Place, Placed, Unusable};
use crate::model::registry::DeployedService;
use crate::parse::error::ErrorKind;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "address-mode-unusable",
    title: "A service or check asks for an address that its job cannot have",
    fault: "Nomad's servers accept the job, and its client then finds no address: `driver` mode with a \
        driver that makes no network, `alloc` mode in host networking, or a port label that no network \
        declares. The allocation fails, or runs without its services. Or the address leads nowhere: \
        port 0, for `driver` mode and a port without `to`, or the host with a port number that exists \
        only inside a bridge.",
    not_a_fault: "A Connect service on a port number, a port number in host networking with Consul, and \
        an explicit `address`.",
    fix: "Use `host` mode with a port's label, or `alloc` with bridge or CNI networking, or `driver` \
        with a container's network and `to`.",
    check: |cluster| for_each::service(cluster, check),
};

/// What is wrong with one `service` or `check` block.
struct Flaw {
    /// Whether the client gives up, rather than registering an address that leads nowhere.
    is_fatal: bool,
    field: &'static str,
    summary: String,
    cause: String,
    fix: String,
}

fn check(cluster: &Cluster, service: DeclaredService) -> Seen<Option<Fault>> {
    let (placed, group) = (Placed::nowhere(service), service.group);
    let own = flaw(&placed, placed.choice(), &service.port_label).or_else(|| dead_end(&placed));
    let of_checks = service.spec.checks.iter().enumerate().filter_map(|(index, check)| {
        let flaw = flaw(&placed, placed.choice_of(check), &check.port_label)?;
        Some((
            format!("a check of service \"{}\"", name_of(service)),
            format!("/Checks/{index}"),
            flaw,
        ))
    });
    let who = format!("service \"{}\"", name_of(service));
    let written =
        own.map(|flaw| (who.clone(), String::new(), flaw)).into_iter().chain(of_checks).next();
    let (who, path, flaw) = match written {
        Some(written) => written,
        None if group.job.proposed => return Ok(None),
        None => match observed(cluster, &placed)? {
            Some(flaw) => (who, String::new(), flaw),
            None => return Ok(None),
        },
    };
    let severity =
        if flaw.is_fatal && group.count > 0 { Severity::Error } else { Severity::Warning };
    let settings = format!(
        "{group} has network mode {}; the service has address_mode \"{}\" and port \"{}\"",
        group.network_mode(),
        service.address_mode,
        service.port_label
    );
    let stage = if flaw.is_fatal { State::TasksCannotRun } else { State::ChecksCannotPass };
    let fault = of_service(severity, service, "", format!("{who} {}", flaw.summary))
        .cause(flaw.cause)
        .seen(nomad::job(&group.job.id, ""), settings)
        .fix(Risk::RestartsTasks, flaw.fix)
        .in_job_file(group.job, format!("{}{path}/{}", service.path(), flaw.field))
        .explains([stage(group.into())]);
    Ok(Some(fault))
}

fn flaw(placed: &Placed, choice: Result<Choice, Unusable>, label: &str) -> Option<Flaw> {
    let service = placed.service;
    match choice {
        Err(Unusable::NoDriverNetwork) => Some(no_driver_network(service)),
        Err(Unusable::NoAllocNetwork) => Some(Flaw {
            is_fatal: true,
            field: "AddressMode",
            summary: "asks for the allocation's address, and it has none".into(),
            cause: "address_mode = \"alloc\" needs bridge or CNI networking, and the group is on the host's network".into(),
            fix: "remove address_mode, or give the group network { mode = \"bridge\" }".into(),
        }),
        Err(Unusable::UnknownLabel) => {
            let labels = || service.group.ports().map(|port| port.label.as_str());
            Some(Flaw {
                is_fatal: true,
                field: "PortLabel",
                summary: format!("names port \"{label}\", which the group does not have"),
                cause: format!("only the client looks the label up; the group's ports are: {}", list(labels())),
                fix: nearest(label, labels()).map_or(format!("add port \"{label}\" to the group's network"), |near| format!("write \"{near}\"")),
            })
        }
        Ok(Choice { number: Number::None, port: Some(port), .. }) => Some(Flaw {
            is_fatal: false,
            field: "PortLabel",
            summary: "gets port 0".into(),
            cause: format!("with the driver's address Nomad takes the port inside the task, and \"{}\" is not mapped to one", port.label),
            fix: format!("give port \"{}\" a `to`, or write the port's number", port.label),
        }),
        Ok(_) | Err(Unusable::NotJudged) => None,
    }
}

fn no_driver_network(service: DeclaredService) -> Flaw {
    let owner = service.task.map_or("a service of the group has no driver".to_owned(), |task| {
        format!("the {} driver makes none", task.driver)
    });
    Flaw {
        is_fatal: true,
        field: "AddressMode",
        summary: "asks for the driver's address, and there is none".into(),
        cause: format!("address_mode = \"driver\" needs a driver network, and {owner}"),
        fix: "remove address_mode; for the address in a bridge, use \"alloc\" on a service of the group".into(),
    }
}

/// A port number in host mode is registered without an address.
fn dead_end(placed: &Placed) -> Option<Flaw> {
    let service = placed.service;
    let Ok(Choice { place: Place::Blank, number: Number::Fixed(number), .. }) = placed.choice()
    else {
        return None;
    };
    let is_mapped = service.group.ports().any(|port| port.value == number);
    let (summary, cause) = if !service.is_in_consul() {
        (
            "is registered without an address".to_owned(),
            "only a port's label brings an address with it, and Nomad's registry has no other to fall back on",
        )
    } else if service.group.has_own_network() && !is_mapped && service.connect.is_none() {
        (
            format!("is registered at port {number} of the host, where it does not listen"),
            "that port exists only inside the allocation's network, and nothing maps it to the host",
        )
    } else {
        return None;
    };
    let fix = match service.group.ports().find(|port| [port.to, port.value].contains(&number)) {
        Some(port) => format!("write port = \"{}\"", port.label),
        None if service.group.has_own_network() => format!(
            "declare a port with to = {number} and write its label, or set address_mode = \"alloc\""
        ),
        None => format!("declare a port with static = {number}, and write its label"),
    };
    Some(Flaw { is_fatal: false, field: "PortLabel", summary, cause: cause.into(), fix })
}

/// What only running allocations show: an unknown driver's answer, and a network without IPv6.
fn observed(cluster: &Cluster, placed: &Placed) -> Seen<Option<Flaw>> {
    let (service, place) = (placed.service, placed.choice().map(|choice| choice.place));
    if place == Ok(Place::Driver) && placed.driver == DriverNetwork::Unknown {
        let allocs = cluster.allocs_of(service.group)?.into_iter();
        let current = allocs.filter(|alloc| alloc.job_version == service.group.job.version);
        let tasks = current
            .max_by_key(|alloc| alloc.create_time)
            .into_iter()
            .flat_map(|alloc| alloc.task_states.values());
        let refused = tasks
            .flat_map(|task| &task.events)
            .any(|event| event.message.is(ErrorKind::NoDriverNetwork));
        return Ok(refused.then(|| no_driver_network(service)));
    }
    let deployed =
        if place == Ok(Place::AllocIpv6) { DeployedService::of(cluster, service)? } else { None };
    let is_blank = deployed.is_some_and(|deployed| {
        deployed.listed().any(|(_, listing)| !listing.host().contains(':'))
    });
    Ok(is_blank.then(|| Flaw {
        is_fatal: false,
        field: "AddressMode",
        summary: "asks for the allocation's IPv6 address, and it has none".into(),
        cause: "the network gave it none, so the service is registered without an address of its own".into(),
        fix: "set client.bridge_network_subnet_ipv6, or an IPv6 range in the CNI network; or use \"alloc\"".into(),
    }))
}

#[cfg(test)]
mod tests;
