//! The Consul cluster that Nomad uses, and catalog lookups that never mistake hidden for missing.

mod enterprise;
mod keys;
mod ownership;
mod passing;
mod rights;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use super::{Cluster, DeclaredService, Gap, Group, Seen, Unknown, Weight};
use crate::snapshot::consul::{self as catalog, Agent, Instance};
use crate::snapshot::endpoints::consul;
use crate::snapshot::nomad::Node;
use crate::snapshot::{Failure, FailureKind, Product};
use crate::text::prose::socket;

/// One datacenter of Consul.
#[derive(Clone, Copy)]
pub struct Consul<'a> {
    pub cluster: &'a Cluster<'a>,
    /// Empty for the datacenter of the agent that nclu talks to.
    pub dc: &'a str,
}

impl Cluster<'_> {
    /// Known only if the Consul that nclu talks to is shown to be the Consul that Nomad's nodes
    /// use.
    pub fn consul(&self) -> Seen<Consul<'_>> {
        let consul = Consul { cluster: self, dc: "" };
        self.cached("this Consul is ours", || consul.belongs()).map(|_| consul)
    }
}

impl<'a> Consul<'a> {
    pub fn agent(self) -> Seen<&'a Agent> {
        self.cluster.get(consul::agent())
    }

    /// The agent's own datacenter comes first.
    pub fn datacenters(self) -> Seen<&'a [String]> {
        Ok(self.cluster.get(consul::datacenters())?)
    }

    pub fn in_datacenter(self, dc: &'a str) -> Seen<Self> {
        Ok(Self { dc: if self.is_own(dc)? { "" } else { dc }, ..self })
    }

    /// The agent names its own datacenter too, so an outage there is found without the list.
    fn is_own(self, dc: &str) -> Seen<bool> {
        if dc.is_empty() {
            return Ok(true);
        }
        match self.datacenters() {
            Err(_) if self.agent().is_ok_and(|agent| agent.config.datacenter == dc) => Ok(true),
            all => Ok(all?.first().is_some_and(|own| own == dc)),
        }
    }

    fn is_federated_with(self, dc: &str) -> Seen<bool> {
        Ok(self.is_own(dc)? || self.datacenters()?.iter().any(|known| known == dc))
    }

    fn has_one_datacenter(self) -> bool {
        self.datacenters().is_ok_and(|all| all.len() == 1)
    }

    /// The datacenter of this node's Consul agent. One Nomad region can span several.
    pub fn of_node(self, node_id: &str) -> Seen<Self> {
        if self.has_one_datacenter() {
            return Ok(self);
        }
        self.used_by(self.cluster.node(node_id)?)
    }

    /// Like `of_node`, and unknown for a node whose Consul is not federated with this one.
    pub fn used_by(self, node: &'a Node) -> Seen<Self> {
        self.require_partition(node.attribute("consul.partition").unwrap_or_default())?;
        let dc = node.attribute("consul.datacenter").unwrap_or_default();
        if self.is_federated_with(dc)? {
            return self.in_datacenter(dc);
        }
        Err(self.not_read(
            &format!("datacenter \"{dc}\""),
            "set CONSUL_HTTP_ADDR to an agent in that datacenter",
        ))
    }

    /// The datacenter in which this group runs, or else the datacenter of the agent that nclu talks
    /// to.
    pub fn of_group(self, group: Group) -> Seen<Self> {
        self.require_block(group.consul.as_ref())?;
        if self.has_one_datacenter() {
            return Ok(self);
        }
        let allocs = self.cluster.allocs_of(group)?;
        let live = allocs.iter().find(|alloc| alloc.is_live());
        live.map_or(Ok(self), |alloc| self.of_node(&alloc.node_id))
    }

    /// Where this service is registered.
    pub fn of_service(self, service: DeclaredService) -> Seen<Self> {
        self.require_cluster(&service.cluster)?;
        self.require_task_block(service.task)?;
        self.of_group(service.group)
    }

    fn not_read(self, place: &str, remedy: &str) -> Unknown {
        let failure =
            Failure::new(FailureKind::Other, format!("nclu does not read Consul {place}"));
        self.cluster.mark_not_checked("some jobs' services", failure.remedy(remedy))
    }

    /// The URL of a node's own agent, assuming that it is configured like the agent that nclu talks
    /// to. `None` if the two are the same agent.
    pub fn url_of(self, node: &catalog::Node) -> Seen<Option<String>> {
        let agent = self.agent()?;
        if agent.config.node_name == node.name && self.dc.is_empty() {
            return Ok(None);
        }
        if !node.address.parse().is_ok_and(|ip: IpAddr| !ip.is_loopback()) {
            let reason =
                format!("node {} has no IP address that nclu can use from this host", node.name);
            let failure = Failure::new(FailureKind::Unreachable, reason)
                .remedy("run nclu on the node itself");
            return Err(self.cluster.mark_not_checked("a node's Consul agent", failure));
        }
        let (scheme, port) = match agent.debug_config.https_port {
            port @ 1.. => ("https", port),
            _ => ("http", agent.debug_config.http_port),
        };
        if scheme == "https" && agent.debug_config.demands_client_cert() {
            self.cluster.require_client_cert(crate::snapshot::Product::Consul)?;
        }
        Ok(Some(format!("{scheme}://{}", socket(&node.address, port))))
    }

    /// The service names that the token may see. A service that is not listed may still exist.
    pub fn service_names(self) -> Seen<impl Iterator<Item = &'a str>> {
        Ok(self.cluster.get_some(consul::services(self.dc))?.0.keys().map(String::as_str))
    }

    /// `None` if nclu cannot tell, because only the servers' setting counts. If the mesh is off,
    /// Consul logs an error for a request for intentions.
    pub fn has_mesh(self) -> Option<bool> {
        let agent = self.agent().ok();
        let is_on = agent.and_then(|agent| agent.debug_config.connect_enabled);
        if is_on == Some(true) || is_on.is_some() && agent.is_some_and(|it| it.config.server) {
            return is_on;
        }
        self.service_names().ok()?.any(|name| name.ends_with("-sidecar-proxy")).then_some(true)
    }

    /// Every instance of a service, healthy or not. Empty only if the service has no instances.
    pub fn instances(self, name: &str) -> Seen<&'a [Instance]> {
        self.if_complete(name, self.cluster.visible_instances(name, self.dc)?)
    }

    /// The sidecars, native instances and gateways through which the mesh reaches a service.
    pub fn mesh_instances(self, name: &str) -> Seen<&'a [Instance]> {
        let instances = self.cluster.get(consul::mesh_instances(name, self.dc))?;
        self.if_complete(name, instances)?;
        self.if_complete(&format!("{name}-sidecar-proxy"), instances)
    }

    fn gap(self, failure: Failure) -> Unknown {
        let what = "Consul's services and checks".to_owned();
        self.cluster.unknown(Gap {
            what,
            failure,
            weight: Weight::Core,
            product: Some(Product::Consul),
        })
    }
}
