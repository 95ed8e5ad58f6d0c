//! The services that a member sends requests to.

use super::member::is_default;
use super::{Access, Member, Reach, destination, intention};
use crate::facts::{Cluster, Consul, Seen};
use crate::snapshot::endpoints::consul;
use crate::snapshot::nomad::{Backend, Listener, Upstream};
use crate::snapshot::{Failure, FailureKind};

pub struct Call<'a> {
    pub from: Member<'a>,
    pub to: String,
    pub via: Via<'a>,
    /// Where the destination's name is in the job.
    pub path: String,
}

#[derive(Clone, Copy)]
pub enum Via<'a> {
    Upstream(&'a Upstream),
    Listener(&'a Listener, &'a Backend),
    /// A terminating gateway's link to a service outside the mesh.
    Link,
}

impl<'a> Member<'a> {
    /// Leaves out wildcards, and names that differ from one allocation to the next.
    pub fn calls(&self) -> Vec<Call<'a>> {
        let mut declared = Vec::new();
        for (index, upstream) in
            self.sidecar().iter().flat_map(|sidecar| &sidecar.proxy.upstreams).enumerate()
        {
            let path = format!("/SidecarService/Proxy/Upstreams/{index}/DestinationName");
            declared.push((&upstream.destination_name, Via::Upstream(upstream), path));
        }
        for (number, listener) in self.listeners().iter().enumerate() {
            for (index, backend) in listener.services.iter().enumerate() {
                let path = format!("/Gateway/Ingress/Listeners/{number}/Services/{index}/Name");
                declared.push((&backend.name, Via::Listener(listener, backend), path));
            }
        }
        let terminating = self.connect.gateway.iter().flat_map(|gateway| &gateway.terminating);
        for (index, backend) in terminating.flat_map(|gateway| &gateway.services).enumerate() {
            declared.push((
                &backend.name,
                Via::Link,
                format!("/Gateway/Terminating/Services/{index}/Name"),
            ));
        }
        let call = |(name, via, path): (&String, _, String)| {
            let to = self.group().interpolate(None, name).filter(|name| name != "*")?;
            Some(Call { from: self.clone(), to, via, path: self.path(&path) })
        };
        declared.into_iter().filter_map(call).collect()
    }
}

impl<'a> Call<'a> {
    /// The destination's datacenter. Empty if it is the caller's own datacenter.
    pub fn datacenter(&self) -> &'a str {
        match self.via {
            Via::Upstream(upstream) => &upstream.datacenter,
            _ => "",
        }
    }

    pub fn reach(&self, cluster: &'a Cluster) -> Seen<Reach<'a>> {
        let Some(consul) = self.consul(cluster)? else {
            return Ok(Reach::NoDatacenter(cluster.consul()?.datacenters()?));
        };
        match self.via {
            Via::Link => destination::outside(consul, &self.to),
            _ => Reach::of(consul, &self.to),
        }
    }

    /// `None` if intentions do not apply, or if the destination is not known.
    pub fn access(&self, cluster: &'a Cluster) -> Seen<Option<Access<'a>>> {
        if matches!(self.via, Via::Link)
            || !matches!(
                self.reach(cluster)?,
                Reach::Passing { .. } | Reach::Failing(_) | Reach::Planned
            )
        {
            return Ok(None);
        }
        self.access_by_name(cluster)
    }

    /// Intentions match on names, so they apply even if the destination does not exist.
    pub fn access_by_name(&self, cluster: &'a Cluster) -> Seen<Option<Access<'a>>> {
        let Some(consul) = self.consul(cluster)? else { return Ok(None) };
        let access = intention::access(consul, &self.from.name, &self.to)?;
        Ok((!access.is_denied() || !destination::is_routed_elsewhere(consul, &self.to)?)
            .then_some(access))
    }

    /// The destination's datacenter, if Consul has it.
    fn consul(&self, cluster: &'a Cluster) -> Seen<Option<Consul<'a>>> {
        let own = self.from.consul(cluster)?;
        if let Via::Upstream(upstream) = self.via {
            let places = [&upstream.destination_namespace, &upstream.destination_partition];
            let is_query = upstream.destination_type == "prepared_query";
            if is_query
                || !upstream.destination_peer.is_empty()
                || !places.iter().all(|place| is_default(place))
            {
                let reason = "they name a peer, a partition, a namespace or a prepared query";
                return Err(cluster
                    .mark_not_checked("some upstreams", Failure::new(FailureKind::Other, reason)));
            }
        }
        match self.datacenter() {
            "" => Ok(Some(own)),
            dc if dc.contains("${") => Ok(Some(own)),
            dc if own.datacenters()?.iter().any(|known| known == dc) => {
                own.in_datacenter(dc).map(Some)
            }
            _ => Ok(None),
        }
    }
}

/// The protocol that Consul assumes for a service, and the kind of config entry that sets it.
pub fn protocol_of<'a>(consul: Consul<'a>, name: &str) -> Seen<(&'a str, Option<&'static str>)> {
    let entries = |kind| consul.cluster.get(consul::config_entries(kind, consul.dc));
    let (services, proxies) = (entries("service-defaults"), entries("proxy-defaults"));
    let own = services?
        .iter()
        .filter(|entry| entry.name == name)
        .map(|entry| (&entry.protocol, "service-defaults"));
    let global = proxies?
        .iter()
        .filter_map(|entry| Some((&entry.config.understood()?.protocol, "proxy-defaults")));
    let set = own.chain(global).find(|(protocol, _)| !protocol.is_empty());
    Ok(set.map_or(("tcp", None), |(protocol, kind)| (protocol, Some(kind))))
}
