//! The rows of the address table. Each has a component, its address, and the setting that chose the
//! address.

use crate::model::address::{Choice, DriverNetwork, Number, Place, Placed, Route, Unusable};
use crate::model::registry::FailedCheck;
use crate::snapshot::nomad::{Port, ServiceCheck, Task};
use crate::text::prose::socket;

pub fn scheduler(port: Option<&Port>, reserved: Option<(&str, i64)>) -> [String; 3] {
    let Some(port) = port else {
        return ["scheduler", "none", "the group does not declare this port"].map(String::from);
    };
    let network = match port.host_network.as_str() {
        "" | "default" => "client.network_interface".to_owned(),
        name => format!("host_network = \"{name}\""),
    };
    let number = if port.value > 0 { format!(", static = {}", port.value) } else { String::new() };
    let address = reserved.map_or("not known".to_owned(), |(host, port)| socket(host, port));
    ["scheduler".into(), address, network + &number]
}

pub fn driver(task: &Task, port: Option<&Port>, address: Option<String>) -> [String; 3] {
    let mut settings = vec![format!("driver = \"{}\"", task.driver)];
    if !task.network_mode().is_empty() {
        settings.push(format!("network_mode = \"{}\"", task.network_mode()));
    }
    if let Some(port) = port.filter(|_| task.driver == "docker") {
        settings.extend((port.to > 0).then(|| format!("to = {}", port.to)));
        settings.extend((!task.publishes(&port.label)).then(|| "not in ports".into()));
    }
    ["driver".into(), address.unwrap_or("known only to the node".into()), settings.join(", ")]
}

pub fn registry(placed: &Placed) -> [String; 3] {
    let service = placed.service;
    let registry = if service.is_in_consul() { "Consul" } else { "Nomad" };
    let address = match (placed.listing, placed.choice()) {
        (Some(listing), _) => listing.socket(),
        (None, choice) if placed.reservation.is_some() => describe(placed, choice) + " (expected)",
        (None, choice) => describe(placed, choice),
    };
    let chosen_by =
        match (service.address_mode.as_str(), placed.choice().map(|choice| choice.place)) {
            (_, Ok(Place::Written(address))) => format!("address = \"{address}\""),
            (_, Ok(Place::Unset)) => {
                format!("port = \"{}\", which gives no address", service.port_label)
            }
            ("" | "auto", Ok(Place::Driver)) => "auto: the driver advertises".to_owned(),
            ("" | "auto", _)
                if placed.driver == DriverNetwork::Unknown && placed.listing.is_none() =>
            {
                "auto: host, unless the driver advertises".to_owned()
            }
            ("" | "auto", _) => "auto: host".to_owned(),
            (mode, _) => format!("address_mode = \"{mode}\""),
        };
    [
        format!("{registry} \"{}\"", service.registered_name().as_ref().unwrap_or(&service.name)),
        address,
        chosen_by,
    ]
}

pub fn check<'a>(
    placed: &Placed<'a>,
    check: &'a ServiceCheck,
    failed: Option<&[FailedCheck]>,
) -> [String; 3] {
    let service = placed.service;
    let name =
        service.group.interpolate(service.task, &check.name).unwrap_or_else(|| check.name.clone());
    let health = match failed.map(|failed| failed.iter().any(|failed| failed.name == name)) {
        Some(true) => " (failing)",
        Some(false) => " (passing)",
        None => "",
    };
    let mode = match check.address_mode.as_str() {
        _ if check.expose => "expose = true".to_owned(),
        "" if !service.address.is_empty() => "the service's address".to_owned(),
        "" => "host by default".to_owned(),
        mode => format!("address_mode = \"{mode}\""),
    };
    let port = if check.port_label.is_empty() || check.expose {
        String::new()
    } else {
        format!(", port \"{}\"", check.port_label)
    };
    // Nomad's own name for a check repeats the service's.
    let view = if name.starts_with("service: ") {
        format!("{} check", check.r#type)
    } else {
        format!("check \"{name}\"")
    };
    [view, describe(placed, placed.choice_of(check)) + health, mode + &port]
}

fn describe(placed: &Placed, choice: Result<Choice, Unusable>) -> String {
    match choice {
        Ok(choice) => placed.describe(&choice),
        Err(Unusable::NoDriverNetwork) => "none: no driver network".into(),
        Err(Unusable::NoAllocNetwork) => "none: host networking".into(),
        Err(Unusable::UnknownLabel) => "none: no such port".into(),
        Err(Unusable::NotJudged) => "not known".into(),
    }
}

pub fn advice(placed: &Placed, reserved: Option<(&str, i64)>) -> String {
    let (service, choice) = (placed.service, placed.choice().ok());
    let usable = choice.filter(|choice| choice.number != Number::None || choice.label.is_empty());
    let Some(address) =
        placed.advertised().filter(|_| usable.is_some() || placed.listing.is_some())
    else {
        return "Clients have no address to use.".into();
    };
    if service.connect.as_ref().is_some_and(|connect| connect.sidecar_service.is_some()) {
        return "Clients should connect through the mesh, with an upstream.".into();
    }
    let port = choice.and_then(|choice| choice.port);
    let is_cut_off =
        port.is_some_and(|it| matches!(Route::of(service.group, it), Route::Nowhere(_)));
    let is_docker = service.task.is_some_and(|task| task.driver == "docker");
    let on_host = reserved.map(|(host, port)| socket(host, port));
    let caveat = match (choice.map(|choice| choice.place), on_host) {
        (Some(Place::Host), _) if is_cut_off => {
            return format!("The registry gives {address}, which is not forwarded to any task.");
        }
        (Some(Place::Unset), _) if placed.is_isolated() && service.address_mode == "driver" => {
            return format!("The registry gives {address}, because Docker has no address to give.");
        }
        (Some(Place::Driver), on_host) if placed.driver == DriverNetwork::Private && is_docker => {
            let others = on_host.filter(|_| !is_cut_off);
            let others = others.map(|it| format!(", so other machines need {it}"));
            format!(" Only this node can reach Docker's bridge{}.", others.unwrap_or_default())
        }
        _ if address.starts_with("127.") || address.starts_with("[::1]") => {
            " Only the same machine can reach that address.".into()
        }
        (Some(Place::Alloc), Some(on_host)) if service.group.network_mode() == "bridge" => {
            format!(" Only this node can reach Nomad's bridge, so other machines need {on_host}.")
        }
        (Some(Place::Alloc), None) if service.group.network_mode() == "bridge" => {
            " Nomad's bridge is reachable only from its own node.".into()
        }
        (Some(Place::Driver), Some(on_host)) => {
            format!(
                " `nomad alloc status` shows {on_host}, which the scheduler reserved. Nomad's \
                 servers never learn the driver's address."
            )
        }
        _ => String::new(),
    };
    format!("Clients should use {address}, from the registry.{caveat}")
}
