//! `nclu address`: for each port, the address that the scheduler, the driver, the registry and each
//! check use, and what listens there.

mod listening;
mod rows;
#[cfg(test)]
mod tests;

use itertools::Itertools;

use crate::facts::{Cluster, DeclaredService, Group};
use crate::finding::Table;
use crate::model::address::{LocalAlloc, Placed, Route, TaskNetwork};
use crate::model::registry::{DeployedService, FailedCheck, Listing};
use crate::snapshot::nomad::{Alloc, Port, Reservation, Task};
use crate::text::prose::{list, socket};

const COLUMNS: &[&str] = &["view", "address", "chosen_by", "listening"];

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
            "Nothing in scope has a port or a service, or is meant to run.",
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
    for instance in
        cluster.consul().and_then(|local_dc| local_dc.instances(name)).unwrap_or_default()
    {
        let chosen_by = if instance.service.address.is_empty() {
            "the node's address, by default"
        } else {
            "the service's registration"
        };
        let health = if instance.is_passing() { "" } else { " (not passing)" };
        table.row([
            format!("Consul, on {}", instance.node.name),
            Listing::Consul(instance).socket() + health,
            chosen_by.into(),
            String::new(),
        ]);
    }
    table.note("Clients should use a passing instance, as returned by Consul DNS.");
    table
}

fn of_group<'a>(cluster: &'a Cluster<'a>, group: Group<'a>, focus: &Focus) -> Vec<Table> {
    let all = cluster.allocs_of(group).unwrap_or_default();
    let shown = match &focus.alloc {
        Some(id) => all.iter().copied().filter(|alloc| alloc.id == *id).collect(),
        None => cluster.shown_allocs(group).unwrap_or_default(),
    };
    if shown.is_empty() && focus.alloc.is_none() {
        return Ports { cluster, group, alloc: None, reservation: None, local: None }.tables(focus);
    }
    let (mut tables, mut unseen) = (Vec::new(), Vec::new());
    for &alloc in &shown {
        let group = cluster.group_of(alloc).ok().flatten().unwrap_or(group);
        let reservation = cluster.addresses_of(group, alloc).ok();
        let has_address = group.ports().next().is_some() || group.all_services().next().is_some();
        let is_listening = alloc.is_running() && has_address;
        let local = is_listening.then(|| LocalAlloc::of(cluster, group, alloc)).flatten();
        unseen.extend((is_listening && local.is_none()).then_some(&alloc.node_name));
        let ports = Ports { cluster, group, alloc: Some(alloc), reservation, local };
        tables.extend(ports.tables(focus));
    }
    if let Some(last) = tables.last_mut().filter(|_| !unseen.is_empty()) {
        let nodes = list(unseen.into_iter().unique());
        last.note(format!("To see what listens, run nclu as root on {nodes}."));
    }
    let running = all.iter().filter(|alloc| alloc.is_running()).count();
    if let Some(last) = tables.last_mut().filter(|_| focus.alloc.is_none() && running > shown.len())
    {
        last.note(format!(
            "Showing {} of {running} allocations. To see another allocation, give its ID.",
            shown.len()
        ));
    }
    tables
}

/// The ports of one allocation, or of a group that has no running allocation.
struct Ports<'a> {
    cluster: &'a Cluster<'a>,
    group: Group<'a>,
    alloc: Option<&'a Alloc>,
    reservation: Option<&'a Reservation>,
    /// Set if the allocation's sockets can be seen.
    local: Option<LocalAlloc<'a>>,
}

/// A service on a port, and its failing checks if they are known.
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
        let Some(alloc) = self.alloc else { return (Placed::without_alloc(service), None) };
        let deployed = DeployedService::of(self.cluster, service).ok().flatten();
        let listing = deployed
            .iter()
            .flat_map(DeployedService::listed)
            .find(|(listed, _)| listed.id == alloc.id)
            .map(|(_, listing)| listing);
        let failed = deployed
            .zip(listing)
            .and_then(|(deployed, listing)| deployed.failing_in(self.cluster, alloc, listing).ok());
        let placed = Placed::of(self.cluster, service, alloc, listing);
        (placed.unwrap_or(Placed { listing, ..Placed::without_alloc(service) }), failed)
    }

    fn table(&self, label: &str, entries: &[Entry<'a>]) -> Table {
        let port = self.group.ports().find(|port| port.label == label);
        let which = match port {
            Some(_) => format!("port \"{label}\""),
            None if label.is_empty() => "no port".to_owned(),
            None => format!("port {label}"),
        };
        let whose = self.alloc.map_or("not running".to_owned(), |alloc| {
            let ended = if alloc.has_ended() {
                format!(" ({})", alloc.client_status)
            } else {
                String::new()
            };
            format!("allocation {} on {}{ended}", alloc.short_id(), alloc.node_name)
        });
        let mut table =
            Table::new("addresses", format!("{} · {which} · {whose}", self.group), COLUMNS);
        let reserved = self.reservation.and_then(|reservation| reservation.host_port(label));
        let inner = inner_port(label, port, reserved);
        let behind = self.local.zip(port).and_then(|(local, port)| local.behind(port));
        table.row(listening::add(rows::scheduler(port, reserved), behind));
        if self.group.has_own_network() {
            let inside = self.local.and_then(|local| local.in_group(inner));
            table.row(listening::add(self.network_row(port, inner), inside));
        }
        if let Some((task, placed)) = self.container(port, entries) {
            let inner = task.mapped_port(label).unwrap_or(inner);
            let inside = self.local.and_then(|local| local.in_container(task, inner));
            let registered =
                placed.and_then(|placed| placed.driver_host().and(placed.advertised()));
            let address = registered.or_else(|| listening::address(inside.as_ref()?));
            table.row(listening::add(rows::driver(task, port, address), inside));
        }
        for (placed, failed) in entries {
            let destination = |choice: Result<_, _>| self.local?.destination(placed, &choice.ok()?);
            table.row(listening::add(rows::registry(placed), destination(placed.choice())));
            for check in placed.service.spec.checks.iter().filter(|check| check.has_address()) {
                let probed = destination(placed.choice_of(check)).filter(|_| !check.expose);
                table.row(listening::add(rows::check(placed, check, failed.as_deref()), probed));
            }
            table.note(rows::advice(placed, reserved));
        }
        let mut checks = self.group.all_services().flat_map(|service| &service.spec.checks);
        if entries.is_empty() && label.starts_with("connect-") {
            table.note("This port belongs to the mesh. Other sidecars connect to it.");
        } else if entries.is_empty() && checks.any(|check| check.port_label == label) {
            table.note("No service is registered on this port, but a check uses the port.");
        } else if entries.is_empty() {
            table.note(
                "No service is registered on this port. Clients use the scheduler's address.",
            );
        }
        table
    }

    /// The task with an address of its own that the port is for, and a service of that task.
    fn container(
        &self,
        port: Option<&'a Port>,
        entries: &[Entry<'a>],
    ) -> Option<(&'a Task, Option<Placed<'a>>)> {
        let mut services = entries.iter().map(|(placed, _)| *placed);
        if let Some(placed) = services.find(|it| it.driver.is_own() || it.driver_host().is_some()) {
            return Some((placed.service.task?, Some(placed)));
        }
        let (Route::Docker(task) | Route::Nowhere(task)) = Route::of(self.group, port?) else {
            return None;
        };
        (TaskNetwork::of(self.group, task) == TaskNetwork::Container).then_some((task, None))
    }

    fn network_row(&self, port: Option<&Port>, inside: i64) -> [String; 3] {
        let mapped = port.map(|port| port.to).filter(|&to| to > 0);
        let status = self.reservation.map(|reservation| &reservation.network_status);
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

/// The port's number inside a network that it is forwarded to.
fn inner_port(label: &str, port: Option<&Port>, reserved: Option<(&str, i64)>) -> i64 {
    let mapped = port.map(|port| port.to).filter(|&to| to > 0);
    mapped.or(reserved.map(|(_, port)| port)).or(label.parse().ok()).unwrap_or(0)
}
