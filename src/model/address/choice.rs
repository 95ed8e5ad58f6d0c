//! The address that a `service` or `check` block asks for, as far as the job alone says.

use std::fmt;

use super::DriverNetwork;
use crate::facts::DeclaredService;
use crate::snapshot::nomad::{Port, ServiceCheck};

/// The owner of the address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place<'a> {
    /// The host address on which the scheduler reserved the port.
    Host,
    /// No address is given. Consul then uses its agent's address, and a check connects to the
    /// machine that runs the check.
    Unset,
    Alloc,
    AllocIpv6,
    Driver,
    Written(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    None,
    /// The port that the scheduler picks.
    Reserved,
    Fixed(i64),
}

/// Why Nomad's client finds no address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unusable {
    NoDriverNetwork,
    NoAllocNetwork,
    UnknownLabel,
    /// The servers would refuse the job, or the job has a value that is not known yet.
    NotJudged,
}

#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub place: Place<'a>,
    pub number: Number,
    /// As written: a port's label, a number or nothing.
    pub label: &'a str,
    pub port: Option<&'a Port>,
}

impl<'a> Choice<'a> {
    /// `driver` is the task's network, which [`super::Placed`] may know better than the job.
    pub fn of_service(
        service: DeclaredService<'a>,
        driver: DriverNetwork,
    ) -> Result<Self, Unusable> {
        let spec = service.spec;
        let mode = match spec.address_mode.as_str() {
            "" | "auto" if driver == DriverNetwork::Advertised => "driver",
            "" | "auto" => "host",
            "driver" if service.task.is_none() => return Err(Unusable::NotJudged),
            mode => mode,
        };
        Self::new(service, driver, mode, &spec.port_label)
    }

    /// A check takes its service's port and `address`, but not its `address_mode`.
    pub fn of_check(
        service: DeclaredService<'a>,
        check: &'a ServiceCheck,
        driver: DriverNetwork,
    ) -> Result<Self, Unusable> {
        let mode = if check.address_mode.is_empty() { "host" } else { &check.address_mode };
        let label =
            if check.port_label.is_empty() { &service.spec.port_label } else { &check.port_label };
        if !check.has_address() || !check.address_mode.is_empty() && !service.address.is_empty() {
            return Err(Unusable::NotJudged);
        }
        Self::new(service, driver, mode, label)
    }

    fn new(
        service: DeclaredService<'a>,
        driver: DriverNetwork,
        mode: &str,
        label: &'a str,
    ) -> Result<Self, Unusable> {
        let group = service.group;
        let port = group.ports().find(|port| port.label == label);
        let place = match mode {
            _ if !service.address.is_empty() => Place::Written(&service.spec.address),
            "host" if port.is_none() && !label.is_empty() => Place::Unset,
            "host" => Place::Host,
            "driver" if driver == DriverNetwork::Absent => return Err(Unusable::NoDriverNetwork),
            "driver" if driver == DriverNetwork::Shared => Place::Unset,
            "driver" => Place::Driver,
            "alloc" | "alloc_ipv6" if service.task.is_some() => return Err(Unusable::NotJudged),
            "alloc" | "alloc_ipv6" if group.network_mode() == "host" => {
                return Err(Unusable::NoAllocNetwork);
            }
            "alloc" => Place::Alloc,
            "alloc_ipv6" => Place::AllocIpv6,
            _ => return Err(Unusable::NotJudged),
        };
        let has_variable =
            label.contains("${") || group.ports().any(|port| port.label.contains("${"));
        let number = match port {
            Some(port) if mode == "driver" && service.address.is_empty() => {
                in_driver(service, port, driver)
            }
            Some(port) if matches!(place, Place::Alloc | Place::AllocIpv6) => inside(port),
            Some(port) => on_host(port),
            None if label.is_empty() => Number::None,
            None if service.task.is_some() && mode != "driver" || has_variable => {
                return Err(Unusable::NotJudged);
            }
            None => Number::Fixed(label.parse().map_err(|_| Unusable::UnknownLabel)?),
        };
        Ok(Self { place, number, label, port })
    }

    /// The port on which the task must listen to be reached at this address.
    pub fn listening_port(&self, service: DeclaredService) -> Number {
        match (self.place, self.port) {
            (Place::Host | Place::Written(_), Some(port)) => service
                .task
                .and_then(|task| task.mapped_port(&port.label))
                .map_or(inside(port), Number::Fixed),
            _ => self.number,
        }
    }

    pub fn is_inside(&self) -> bool {
        matches!(self.place, Place::Alloc | Place::AllocIpv6 | Place::Driver)
    }
}

fn on_host(port: &Port) -> Number {
    if port.value > 0 { Number::Fixed(port.value) } else { Number::Reserved }
}

fn inside(port: &Port) -> Number {
    if port.to > 0 { Number::Fixed(port.to) } else { on_host(port) }
}

/// Unlike the other modes, `driver` mode uses a group port's `to` even when `to` is not set.
fn in_driver(service: DeclaredService, port: &Port, driver: DriverNetwork) -> Number {
    let of_group = service
        .group
        .networks
        .iter()
        .flat_map(|network| network.ports())
        .any(|own| own.label == port.label);
    match service.task.and_then(|task| task.mapped_port(&port.label)) {
        Some(mapped) if !of_group => Number::Fixed(mapped),
        _ if port.to != 0 || !of_group && driver == DriverNetwork::Unknown => inside(port),
        _ => Number::None,
    }
}

impl ServiceCheck {
    /// Whether the check connects to an address. A script check does not.
    pub fn has_address(&self) -> bool {
        !self.r#type.eq_ignore_ascii_case("script")
    }
}

/// `the host's address, port "http"`.
impl fmt::Display for Choice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.place {
            Place::Host | Place::Unset => "the host's address",
            Place::Alloc => "the allocation's address",
            Place::AllocIpv6 => "the allocation's IPv6 address",
            Place::Driver => "the driver's address",
            Place::Written(address) => address,
        })?;
        match self.number {
            Number::None => Ok(()),
            Number::Reserved => write!(f, ", dynamic port \"{}\"", self.label),
            Number::Fixed(number) => write!(f, ", port {number}"),
        }
    }
}
