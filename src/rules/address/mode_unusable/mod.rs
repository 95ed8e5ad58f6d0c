use itertools::Itertools;

use super::job_edits::{
    JobFix, addresses, change_port, declare_port, publish_missing, set, set_in_port,
    use_host_address,
};
use super::{name_of, port_unreachable, service_fault};
use crate::facts::DeclaredService;
use crate::model::address::{Choice, DriverNetwork, Number, Place, Placed, Unusable};
use crate::model::registry::DeployedService;
use crate::parse::error::ErrorKind;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "address-mode-unusable",
    title: "A service or check asks for an address that its job cannot have",
    fault: "Nomad's servers accept the job, but the client then finds no address. This happens \
        with `driver` mode and a driver that creates no network, with `alloc` mode in host \
        networking, and with a port label that no network declares. The allocation fails, or runs \
        without its services. In three other cases, the registered address does not work. `driver` \
        mode with a port that has no `to` registers port 0. `driver` mode for a Docker task in a \
        bridge group registers no address. A port number that exists only inside \
        a bridge network is registered with the host's address.",
    not_a_fault: "A Connect service on a port number, a port number in host networking with \
        Consul, and an explicit `address`.",
    fix: "Use `host` mode with a port label. Or use `alloc` mode with bridge or CNI networking. Or \
        use `driver` mode with a container network and `to`.",
    check: |cluster| for_each::service(cluster, check),
};

const PORT: &str = "<PORT>";
const USE_HOST: &str = "set address_mode = \"host\" on the service and its checks";

/// What is wrong with one `service` or `check` block.
struct Flaw {
    /// Whether the client gives up. Otherwise it registers an address that does not work.
    is_fatal: bool,
    field: &'static str,
    summary: String,
    cause: String,
    fix: JobFix,
}

fn check(cluster: &Cluster, service: DeclaredService) -> Seen<Option<Fault>> {
    let (placed, group) = (Placed::without_alloc(service), service.group);
    let own = shared_network_flaw(&placed, placed.choice(), &service.address_mode)
        .or_else(|| flaw(&placed, placed.choice(), &service.port_label))
        .or_else(|| numeric_port_flaw(&placed));
    let of_checks = service.spec.checks.iter().enumerate().filter_map(|(index, check)| {
        let flaw = shared_network_flaw(&placed, placed.choice_of(check), &check.address_mode)
            .or_else(|| flaw(&placed, placed.choice_of(check), &check.port_label))?;
        Some((
            format!("a check of service \"{}\"", name_of(service)),
            format!("/Checks/{index}"),
            flaw,
        ))
    });
    let who = format!("service \"{}\"", name_of(service));
    let declared =
        own.map(|flaw| (who.clone(), String::new(), flaw)).into_iter().chain(of_checks).next();
    let (who, path, flaw) = match declared {
        Some(declared) => declared,
        None if group.job.proposed => return Ok(None),
        None => match runtime_flaw(cluster, &placed)? {
            Some(flaw) => (who, String::new(), flaw),
            None => return Ok(None),
        },
    };
    let is_broken = flaw.is_fatal && group.count > 0 && !is_still_served(cluster, service);
    let severity = if is_broken { Severity::Error } else { Severity::Warning };
    let settings = format!(
        "{group} has network mode {}. The service has address_mode \"{}\" and port \"{}\"",
        group.network_mode(),
        service.address_mode,
        service.port_label
    );
    let state = if flaw.is_fatal { State::TasksCannotRun } else { State::ChecksCannotPass };
    let fault = service_fault(severity, service, "", format!("{who} {}", flaw.summary))
        .cause(flaw.cause)
        .seen(nomad::job(&group.job.id, ""), settings)
        .in_job_file(group.job, format!("{}{path}/{}", service.path(), flaw.field))
        .explains([state(group.into()), port_unreachable(service)]);
    Ok(Some(flaw.fix.add_to(fault, group)))
}

/// After an update in place, Consul keeps the earlier registration.
fn is_still_served(cluster: &Cluster, service: DeclaredService) -> bool {
    let deployed = cluster.without_gaps(|| DeployedService::of(cluster, service)).flatten();
    deployed.is_some_and(|deployed| deployed.has_passing_alloc())
}

/// The group's one port, if no other service has it. Nomad adds the ports of sidecars by itself.
fn only_unused_port(service: DeclaredService<'_>) -> Option<&str> {
    let labels = service.group.ports().map(|port| port.label.as_str());
    let label = labels.filter(|it| !it.starts_with("connect-")).exactly_one().ok()?;
    service.group.all_services().all(|other| other.port_label != label).then_some(label)
}

fn flaw(placed: &Placed, choice: Result<Choice, Unusable>, label: &str) -> Option<Flaw> {
    let service = placed.service;
    match choice {
        Err(Unusable::NoDriverNetwork) => Some(no_driver_network(placed)),
        Err(Unusable::NoAllocNetwork) => Some(Flaw {
            is_fatal: true,
            field: "AddressMode",
            summary: "asks for the allocation's address, but the allocation has no address of its \
                own"
            .into(),
            cause: "address_mode = \"alloc\" needs bridge or CNI networking, but the group uses \
                host networking"
                .into(),
            fix: JobFix::new(USE_HOST, use_host_address(placed))
                .or("set mode = \"bridge\" in the group's network"),
        }),
        Err(Unusable::UnknownLabel) => {
            let labels = || service.group.ports().map(|port| port.label.as_str());
            Some(Flaw {
                is_fatal: true,
                field: "PortLabel",
                summary: format!("uses port \"{label}\", which the group does not declare"),
                cause: format!(
                    "the servers accept the job, because only the client looks up the port label. \
                     The group's ports are: {}",
                    list(labels())
                ),
                fix: match nearest(label, labels()).or_else(|| only_unused_port(service)) {
                    Some(near) => JobFix::new(
                        format!("change the port to \"{near}\""),
                        change_port(service, label, near),
                    ),
                    None => add_port(service, label),
                },
            })
        }
        Ok(Choice { number: Number::None, port: Some(port), .. }) => Some(Flaw {
            is_fatal: false,
            field: "PortLabel",
            summary: "gets port 0".into(),
            cause: format!(
                "with the driver's address, Nomad registers the port inside the task. Port \"{}\" \
                 is not mapped to a port inside the task",
                port.label
            ),
            fix: JobFix::new(
                format!("set `to` on port \"{}\"", port.label),
                [set_in_port(service.group, port, json!({"to": PORT}))
                    .blank(PORT, "the port on which the task listens")],
            )
            .or("use the port number instead of the label"),
        }),
        Ok(_) | Err(Unusable::NotJudged) => None,
    }
}

fn add_port(service: DeclaredService, label: &str) -> JobFix {
    // Anything else is no label that was meant, and may be a misplaced secret.
    let is_word = label.chars().all(|c| c.is_ascii_lowercase() || "_-".contains(c));
    let edits = [declare_port(service.group, label, json!({}))]
        .into_iter()
        .chain(publish_missing(service, &[label.to_owned()]));
    JobFix::new(format!("add port \"{label}\" to the group's network"), edits.filter(|_| is_word))
}

fn no_driver_network(placed: &Placed) -> Flaw {
    let reason = placed.service.task.map_or("a group service has no driver".to_owned(), |task| {
        format!("the {} driver does not create a network", task.driver)
    });
    Flaw {
        is_fatal: true,
        field: "AddressMode",
        summary: "asks for the driver's address, but no driver network exists".into(),
        cause: format!("address_mode = \"driver\" needs a driver network, but {reason}"),
        fix: JobFix::new(USE_HOST, use_host_address(placed))
            .or("use address_mode = \"alloc\" on a group service in a bridge network"),
    }
}

/// Docker reports no address for a container that joins the group's or the host's network.
fn shared_network_flaw(
    placed: &Placed,
    choice: Result<Choice, Unusable>,
    mode: &str,
) -> Option<Flaw> {
    let (service, group) = (placed.service, placed.service.group);
    let choice = choice.ok().filter(|choice| choice.place == Place::Unset)?;
    let Number::Fixed(number) = choice.number else { return None };
    let is_mapped = group.ports().any(|port| port.value == number);
    let works = service.is_in_consul() && (is_mapped || !group.has_own_network());
    if mode != "driver" || service.connect.is_some() || works {
        return None;
    }
    let result = match service.is_in_consul() {
        true => format!("Consul then uses the node's address with port {number}"),
        false => "Nomad's service registry has no default address".to_owned(),
    };
    let fix = match choice.port {
        Some(_) => USE_HOST.to_owned(),
        None => format!("{USE_HOST}, and use the label of a port that leads to {number}"),
    };
    Some(Flaw {
        is_fatal: false,
        field: "AddressMode",
        summary: "asks for the driver's address, but Docker has none to give".into(),
        cause: format!(
            "with address_mode = \"driver\", Docker reports no address for a task that joins \
             the {} network. {result}",
            if group.has_own_network() { group.network_mode() } else { "host" }
        ),
        fix: JobFix::new(fix, use_host_address(placed)),
    })
}

/// A port number in host mode is registered without an address.
fn numeric_port_flaw(placed: &Placed) -> Option<Flaw> {
    let service = placed.service;
    let Ok(Choice { place: Place::Unset, number: Number::Fixed(number), .. }) = placed.choice()
    else {
        return None;
    };
    let is_mapped = service.group.ports().any(|port| port.value == number);
    let (summary, cause) = if !service.is_in_consul() {
        (
            "is registered without an address".to_owned(),
            "only a port label gives the service an address. Nomad's service registry has no \
             default address",
        )
    } else if service.group.has_own_network() && !is_mapped && service.connect.is_none() {
        (
            format!("is registered at host port {number}, where the task does not listen"),
            "the port exists only inside the allocation's network, and is not mapped to the host",
        )
    } else {
        return None;
    };
    let fix = match service.group.ports().find(|port| [port.to, port.value].contains(&number)) {
        Some(port) => format!("set port = \"{}\" on the service", port.label),
        None if service.group.has_own_network() => {
            format!(
                "declare a port with to = {number} and use its label in the service, or set \
                 address_mode = \"alloc\""
            )
        }
        None => format!("declare a port with static = {number}, and use its label in the service"),
    };
    let fix = JobFix::new(fix, use_host_address(placed));
    Some(Flaw { is_fatal: false, field: "PortLabel", summary, cause: cause.into(), fix })
}

/// Flaws that only running allocations show: an unknown driver that creates no network, and a
/// network without IPv6.
fn runtime_flaw(cluster: &Cluster, placed: &Placed) -> Seen<Option<Flaw>> {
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
        return Ok(refused.then(|| no_driver_network(placed)));
    }
    let deployed =
        if place == Ok(Place::AllocIpv6) { DeployedService::of(cluster, service)? } else { None };
    let is_blank = deployed.is_some_and(|deployed| {
        deployed.listed().any(|(_, listing)| !listing.host().contains(':'))
    });
    let edits = addresses(service)
        .filter(|(_, mode, _)| *mode == "alloc_ipv6")
        .map(|(path, ..)| set(service.group, &path, json!({"address_mode": "alloc"})));
    Ok(is_blank.then(|| Flaw {
        is_fatal: false,
        field: "AddressMode",
        summary: "asks for the allocation's IPv6 address, but the allocation has no IPv6 address"
            .into(),
        cause: "the network gave the allocation no IPv6 address, so the service is registered \
            without an address of its own"
            .into(),
        fix: JobFix::new("use address_mode = \"alloc\"", edits).or(
            "give the network an IPv6 range, with client.bridge_network_subnet_ipv6 or in its CNI \
             config",
        ),
    }))
}

#[cfg(test)]
mod tests;
