//! A service's addresses in one allocation: the job's choices, with the numbers filled in.

use super::{Choice, DriverNetwork, Number, Place, Unusable};
use crate::facts::{Cluster, DeclaredService, Seen};
use crate::model::registry::Listing;
use crate::snapshot::nomad::{Alloc, Reservation, ServiceCheck};
use crate::text::prose::socket;

#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub service: DeclaredService<'a>,
    pub driver: DriverNetwork,
    /// Both are `None` for a job that does not run.
    pub reservation: Option<&'a Reservation>,
    pub listing: Option<Listing<'a>>,
}

impl<'a> Placed<'a> {
    pub fn without_alloc(service: DeclaredService<'a>) -> Self {
        Self {
            service,
            driver: DriverNetwork::of(service.group, service.task),
            reservation: None,
            listing: None,
        }
    }

    /// The service in one allocation. This costs a request.
    pub fn of(
        cluster: &Cluster<'a>,
        service: DeclaredService<'a>,
        alloc: &Alloc,
        listing: Option<Listing<'a>>,
    ) -> Seen<Self> {
        let reservation = cluster.addresses_of(service.group, alloc)?;
        let mut placed =
            Self { reservation: Some(reservation), listing, ..Self::without_alloc(service) };
        // The registry shows whether an unknown driver advertises its own address.
        let reserved = reservation.host_port(&service.port_label).map(|(host, _)| host);
        let differs = listing.zip(reserved).is_some_and(|(listing, host)| listing.host() != host);
        if placed.driver == DriverNetwork::Unknown && service.address.is_empty() && differs {
            placed.driver = if service.address_mode == "driver" {
                DriverNetwork::Private
            } else {
                DriverNetwork::Advertised
            };
        }
        Ok(placed)
    }

    pub fn choice(&self) -> Result<Choice<'a>, Unusable> {
        Choice::of_service(self.service, self.driver)
    }

    pub fn choice_of(&self, check: &'a ServiceCheck) -> Result<Choice<'a>, Unusable> {
        Choice::of_check(self.service, check, self.driver)
    }

    /// Whether a port of the host reaches the task only if something maps it.
    pub fn is_isolated(&self) -> bool {
        self.service.group.has_own_network() || self.driver.is_own()
    }

    /// The driver's address shows only where a service is registered with it.
    pub fn driver_host(&self) -> Option<&'a str> {
        let is_drivers = self.choice().is_ok_and(|choice| choice.place == Place::Driver);
        self.listing.filter(|_| is_drivers).map(Listing::host)
    }

    /// The address that the registry has, or else the address that it would have.
    pub fn advertised(&self) -> Option<String> {
        self.listing.map(Listing::socket).or_else(|| Some(self.describe(&self.choice().ok()?)))
    }

    /// The address and port if they are known, and else a description.
    pub fn describe(&self, choice: &Choice) -> String {
        self.resolve(choice).unwrap_or_else(|| choice.to_string())
    }

    fn resolve(&self, choice: &Choice) -> Option<String> {
        let reservation = self.reservation?;
        let reserved = reservation.host_port(choice.label);
        let host = match choice.place {
            Place::Host => reserved?.0,
            Place::Unset => &self.listing?.instance()?.node.address,
            Place::Alloc => &reservation.network_status.address,
            Place::AllocIpv6 => &reservation.network_status.address_ipv6,
            Place::Driver => self.driver_host()?,
            Place::Written(address) if address.contains("${") => self.listing?.host(),
            Place::Written(address) => address,
        };
        let port = match choice.number {
            Number::None => 0,
            Number::Reserved => reserved?.1,
            Number::Fixed(port) => port,
        };
        (!host.is_empty()).then(|| socket(host, port))
    }
}

impl Reservation {
    /// The address and port that the scheduler reserved, for the group or, in older jobs, a task.
    pub fn host_port(&self, label: &str) -> Option<(&str, i64)> {
        let resources = &self.allocated_resources;
        let of_group = resources.shared.ports.iter().map(|port| (port, &port.host_ip));
        let networks = resources.tasks.values().flat_map(|task| &task.networks);
        let of_tasks = networks.flat_map(|network| network.ports().map(|port| (port, &network.ip)));
        let (port, host) = of_group.chain(of_tasks).find(|(port, _)| port.label == label)?;
        Some((host, port.value))
    }
}
