//! The addresses at which nodes advertise services when the job does not choose an address.

use std::net::IpAddr;

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Place, Placed};
use crate::facts::{Cluster, DeclaredService, Group, Seen, all_seen};
use crate::model::placement::Placement;
use crate::model::registry::{DeployedService, Listing};
use crate::snapshot::nomad::{Alloc, Node};

/// One node's default address, and the services in scope that use it or would use it.
pub struct DefaultAddress<'a> {
    pub node_id: &'a str,
    pub node_name: &'a str,
    pub address: IpAddr,
    /// The first of those services.
    pub service: DeclaredService<'a>,
    /// Where the first service is registered. `None` if its job is only proposed.
    pub registered: Option<(&'a Alloc, Listing<'a>)>,
    pub others: Vec<DeclaredService<'a>>,
    /// The allocation of each entry that has this address.
    pub allocs: Vec<(Group<'a>, &'a Alloc)>,
}

impl<'a> DefaultAddress<'a> {
    /// The default addresses for which `is_wanted` is true.
    pub fn all(cluster: &'a Cluster<'a>, is_wanted: fn(&IpAddr) -> bool) -> Vec<Self> {
        let mut by_node = IndexMap::<_, Self>::new();
        let services =
            cluster.versioned_services().filter(|&service| takes_default_address(service));
        let addresses = services.flat_map(|service| Self::of(cluster, service)).flatten();
        for found in addresses.filter(|found| is_wanted(&found.address)) {
            let add = |first: &mut Self| {
                first.others.push(found.service);
                first.allocs.extend(&found.allocs);
            };
            by_node.entry((found.node_id, found.address)).and_modify(add).or_insert(found);
        }
        let order = |found: &Self| (found.node_name, found.node_id, found.address);
        by_node.into_values().sorted_unstable_by_key(order).collect()
    }

    fn of(cluster: &'a Cluster<'a>, service: DeclaredService<'a>) -> Seen<Vec<Self>> {
        let at = |node_id, node_name, address: &str, registered: Option<(&'a Alloc, _)>| {
            Some(Self {
                node_id,
                node_name,
                address: address.parse().ok()?,
                service,
                registered,
                others: Vec::new(),
                allocs: registered.iter().map(|&(alloc, _)| (service.group, alloc)).collect(),
            })
        };
        if service.group.job.proposed {
            let placement = Placement::of(cluster, service.group)?;
            let fitting =
                placement.iter().flat_map(|placement| &placement.rows).filter(|row| row.room > 0);
            let nodes = all_seen(fitting.map(|row| cluster.node(&row.id)))?.into_iter();
            return Ok(nodes
                .filter_map(|node| at(&node.id, &node.name, node.default_address()?.1, None))
                .collect());
        }
        let Some(deployed) = DeployedService::of(cluster, service)? else { return Ok(Vec::new()) };
        let listed = deployed.listed();
        Ok(listed
            .filter_map(|(alloc, listing)| {
                at(&alloc.node_id, &alloc.node_name, listing.host(), Some((alloc, listing)))
            })
            .collect())
    }

    pub fn services(&self) -> impl Iterator<Item = DeclaredService<'a>> {
        [self.service].into_iter().chain(self.others.iter().copied())
    }

    /// False if a driver that nclu does not know has registered its own address instead of the
    /// host's.
    pub fn is_host_address(&self, cluster: &Cluster<'a>) -> Seen<bool> {
        match self.registered {
            Some((alloc, listing))
                if Placed::without_alloc(self.service).driver == super::DriverNetwork::Unknown =>
            {
                Ok(Placed::of(cluster, self.service, alloc, Some(listing))?.driver_host().is_none())
            }
            _ => Ok(true),
        }
    }
}

fn takes_default_address(service: DeclaredService) -> bool {
    Placed::without_alloc(service).choice().is_ok_and(|choice| {
        choice.place == Place::Host
            && choice.port.is_some_and(|port| matches!(port.host_network.as_str(), "" | "default"))
    })
}

impl Node {
    /// The interface and address that a port gets when it names no host network.
    pub fn default_address(&self) -> Option<(&str, &str)> {
        let (interface, address) =
            self.node_resources.addresses().find(|(_, address)| address.alias == "default")?;
        Some((&interface.device, &address.address))
    }
}
