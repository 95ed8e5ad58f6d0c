//! `nclu address`: for each port, every address that something holds for it.

use itertools::Itertools;

use crate::finding::Table;
use crate::model::address::{Choice, DriverNetwork, Number, Place, Placed, Unusable, socket};
use crate::model::registry::{FailedCheck, Listing, Offer};
use crate::model::{Cluster, DeclaredService, Group};
use crate::snapshot::nomad::{Alloc, Port, Reservation, ServiceCheck};

const COLUMNS: &[&str] = &["view", "address", "chosen_by"];

/// Narrows the jobs in scope.
#[derive(Default)]
pub struct Focus {
    pub alloc: Option<String>,
    pub service: Option<String>,
}

pub fn tables(cluster: &Cluster, focus: &Focus) -> Vec<Table> {
    let tables = cluster.groups().flat_map(|group| of_group(cluster, group, focus)).collect_vec();
    match &focus.service {
        _ if !tables.is_empty() => tables,
        Some(name) => vec![registered(cluster, name)],
        None => vec![Table::new(
            "addresses",
            "Nothing here has a port or a service, or is meant to run.",
            COLUMNS,
        )],
    }
}

/// A service that no job declares has only the registry's view.
pub fn registered(cluster: &Cluster, name: &str) -> Table {
    let mut table = Table::new(
        "addresses",
        format!("service \"{name}\", which no job declares by that name"),
        COLUMNS,
    );
    for instance in cluster.consul().and_then(|ours| ours.instances(name)).unwrap_or_default() {
        let chosen_by = if instance.service.address.is_empty() {
            "no address given: its node's"
        } else {
            "its registration"
        };
        let health = if instance.is_passing() { "" } else { " (not passing)" };
        table.row([
            format!("Consul, on {}", instance.node.name),
            Listing::Consul(instance).socket() + health,
            chosen_by.into(),
        ]);
    }
    table.note("Clients should use a passing instance, as Consul's DNS hands them out.");
    table
}

fn of_group<'a>(cluster: &'a Cluster<'a>, group: Group<'a>, focus: &Focus) -> Vec<Table> {
    let all = cluster.allocs_of(group).unwrap_or_default();
    let shown = match &focus.alloc {
        Some(id) => all.iter().copied().filter(|alloc| alloc.id == *id).collect(),
        None => cluster.shown_allocs(group).unwrap_or_default(),
    };
    if shown.is_empty() && focus.alloc.is_none() {
        return Ports { cluster, group, alloc: None, reservation: None }.tables(focus);
    }
    let mut tables = Vec::new();
    for &alloc in &shown {
        let group = cluster.group_of(alloc).ok().flatten().unwrap_or(group);
        let reservation = cluster.addresses_of(alloc).ok();
        tables.extend(Ports { cluster, group, alloc: Some(alloc), reservation }.tables(focus));
    }
    let running = all.iter().filter(|alloc| alloc.is_running()).count();
    if let Some(last) = tables.last_mut().filter(|_| focus.alloc.is_none() && running > shown.len())
    {
        last.note(format!(
            "These are {} of {running} allocations. Name another by its ID.",
            shown.len()
        ));
    }
    tables
}

/// The ports of one allocation, or of a group that has none running.
struct Ports<'a> {
    cluster: &'a Cluster<'a>,
    group: Group<'a>,
    alloc: Option<&'a Alloc>,
    reservation: Option<&'a Reservation>,
}

/// A service on a port, and those of its checks that fail if that is known.
type Entry<'a> = (Placed<'a>, Option<Vec<FailedCheck>>);

impl<'a> Ports<'a> {
    fn tables(&self, focus: &Focus) -> Vec<Table> {
        let wanted = |service: &DeclaredService| {
            focus.service.is_none() || service.registered_name() == focus.service
        };
        let services = self.group.all_services().filter(wanted).collect_vec();
        let declared =
            self.group.ports().map(|port| port.label.as_str()).filter(|_| focus.service.is_none());
        let labels =
            declared.chain(services.iter().map(|&service| self.label_of(service))).unique();
        let table = |label| {
            let on_port = services.iter().filter(|&&service| self.label_of(service) == label);
            self.table(label, &on_port.map(|&service| self.entry(service)).collect_vec())
        };
        labels.map(table).collect()
    }

    /// A service on a port number belongs with the port that is mapped to it.
    fn label_of(&self, service: DeclaredService<'a>) -> &'a str {
        let mapped = self.group.ports().find(|port| service.port_label.parse() == Ok(port.to));
        mapped.map_or(&service.spec.port_label, |port| &port.label)
    }

    fn entry(&self, service: DeclaredService<'a>) -> Entry<'a> {
        let Some(alloc) = self.alloc else { return (Placed::nowhere(service), None) };
        let offer = Offer::of(self.cluster, service).ok().flatten();
        let listing = offer
            .iter()
            .flat_map(Offer::listed)
            .find(|(listed, _)| listed.id == alloc.id)
            .map(|(_, listing)| listing);
        let failed = offer
            .zip(listing)
            .and_then(|(offer, listing)| offer.failing_in(self.cluster, alloc, listing).ok());
        let placed = Placed::of(self.cluster, service, alloc, listing);
        (placed.unwrap_or(Placed { listing, ..Placed::nowhere(service) }), failed)
    }

    fn table(&self, label: &str, entries: &[Entry]) -> Table {
        let port = self.group.ports().find(|port| port.label == label);
        let which = match port {
            Some(_) => format!("port \"{label}\""),
            None if label.is_empty() => "no port".to_owned(),
            None => format!("port {label}"),
        };
        let whose = self.alloc.map_or("not running".to_owned(), |alloc| {
            format!("allocation {} on {}", alloc.short_id(), alloc.node_name)
        });
        let mut table =
            Table::new("addresses", format!("{} · {which} · {whose}", self.group), COLUMNS);
        let reserved = self.reservation.and_then(|held| held.host_port(label));
        table.row(scheduler_row(port, reserved));
        if self.group.has_own_network() {
            table.row(self.network_row(label, port, reserved));
        }
        if let Some(row) = entries.iter().find_map(|(placed, _)| driver_row(placed)) {
            table.row(row);
        }
        for (placed, failed) in entries {
            table.row(registry_row(placed));
            let checks = placed.service.spec.checks.iter().filter(|check| check.dials());
            checks.for_each(|check| table.row(check_row(placed, check, failed.as_deref())));
            table.note(advice(placed, reserved));
        }
        if entries.is_empty() && label.starts_with("connect-") {
            table.note("This is the mesh's own port, for other sidecars.");
        } else if entries.is_empty() {
            table.note(
                "No service is registered on this port. Clients use the scheduler's address.",
            );
        }
        table
    }

    fn network_row(
        &self,
        label: &str,
        port: Option<&Port>,
        reserved: Option<(&str, i64)>,
    ) -> [String; 3] {
        let mapped = port.map(|port| port.to).filter(|&to| to > 0);
        let inside = mapped.or(reserved.map(|(_, port)| port)).or(label.parse().ok()).unwrap_or(0);
        let status = self.reservation.map(|held| &held.network_status);
        let hosts = status
            .iter()
            .flat_map(|status| [&status.address, &status.address_ipv6])
            .filter(|host| !host.is_empty());
        let address = Some(hosts.unique().map(|host| socket(host, inside)).join(" "))
            .filter(|known| !known.is_empty());
        let to = mapped.map(|to| format!(", to = {to}")).unwrap_or_default();
        [
            "network".into(),
            address.unwrap_or("not known".into()),
            format!("mode = \"{}\"{to}", self.group.network_mode()),
        ]
    }
}

fn scheduler_row(port: Option<&Port>, reserved: Option<(&str, i64)>) -> [String; 3] {
    let Some(port) = port else {
        return ["scheduler", "none", "no port is declared for it"].map(String::from);
    };
    let network = match port.host_network.as_str() {
        "" | "default" => "client.network_interface".to_owned(),
        name => format!("host_network = \"{name}\""),
    };
    let number = if port.value > 0 { format!(", static = {}", port.value) } else { String::new() };
    let address = reserved.map_or("not known".to_owned(), |(host, port)| socket(host, port));
    ["scheduler".into(), address, network + &number]
}

fn driver_row(placed: &Placed) -> Option<[String; 3]> {
    let task =
        placed.service.task.filter(|_| placed.driver.is_own() || placed.driver_host().is_some())?;
    let address =
        placed.driver_host().and(placed.advertised()).unwrap_or("known only to the node".into());
    let network = task.config.get("network_mode").and_then(|mode| mode.as_str());
    let network = network.map(|mode| format!(", network_mode = \"{mode}\"")).unwrap_or_default();
    Some(["driver".into(), address, format!("driver = \"{}\"{network}", task.driver)])
}

fn registry_row(placed: &Placed) -> [String; 3] {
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
            (_, Ok(Place::Blank)) => {
                format!("port = \"{}\", which gives no address", service.port_label)
            }
            ("" | "auto", Ok(Place::Driver)) => "auto: the driver advertises".to_owned(),
            ("" | "auto", _)
                if placed.driver == DriverNetwork::Unknown && placed.listing.is_none() =>
            {
                "auto: the host, unless the driver advertises".to_owned()
            }
            ("" | "auto", _) => "auto: the host".to_owned(),
            (mode, _) => format!("address_mode = \"{mode}\""),
        };
    [
        format!("{registry} \"{}\"", service.registered_name().as_ref().unwrap_or(&service.name)),
        address,
        chosen_by,
    ]
}

fn check_row<'a>(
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
        "" => "default: the host".to_owned(),
        mode => format!("address_mode = \"{mode}\""),
    };
    let port = if check.port_label.is_empty() || check.expose {
        String::new()
    } else {
        format!(", port = \"{}\"", check.port_label)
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

fn advice(placed: &Placed, reserved: Option<(&str, i64)>) -> String {
    let (service, choice) = (placed.service, placed.choice().ok());
    let usable = choice.filter(|choice| choice.number != Number::None || choice.label.is_empty());
    let Some(address) =
        placed.advertised().filter(|_| usable.is_some() || placed.listing.is_some())
    else {
        return "Clients have no address to use.".into();
    };
    if service.connect.as_ref().is_some_and(|connect| connect.sidecar_service.is_some()) {
        return "Clients should come through the mesh, by an upstream.".into();
    }
    let on_host = reserved.map(|(host, port)| socket(host, port));
    let caveat = match (choice.map(|choice| choice.place), on_host) {
        _ if address.starts_with("127.") || address.starts_with("[::1]") => {
            " Only this machine reaches it.".into()
        }
        (Some(Place::Alloc), Some(on_host)) if service.group.network_mode() == "bridge" => {
            format!(" Only this node reaches Nomad's bridge: other machines need {on_host}.")
        }
        (Some(Place::Alloc), None) if service.group.network_mode() == "bridge" => {
            " Only its own node reaches Nomad's bridge.".into()
        }
        (Some(Place::Driver), Some(on_host)) => {
            format!(
                " `nomad alloc status` shows {on_host}, the scheduler's reservation: the driver's address never reaches the servers."
            )
        }
        _ => String::new(),
    };
    format!("Clients should use {address}, from the registry.{caveat}")
}
