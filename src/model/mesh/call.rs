//! The services that a member sends requests to.

use itertools::Itertools;

use super::chain::Chain;
use super::{Access, Member, Reach, destination, intention};
use crate::facts::{Cluster, Consul, Seen};
use crate::model::registry::DnsName;
use crate::snapshot::consul::Intention;
use crate::snapshot::endpoints::consul;
use crate::snapshot::nomad::{Backend, Listener, Task, Upstream};
use crate::snapshot::{Failure, FailureKind};

#[derive(Clone)]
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
    /// A transparent proxy, to which this task connects by a `NAME.virtual.consul` name.
    Transparent(&'a Task, &'a str),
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

    /// The written calls, and those that the group's tasks make through a transparent proxy.
    pub fn all_calls(&self, cluster: &Cluster) -> Vec<Call<'a>> {
        let mut calls = self.calls();
        if self.sidecar().is_none_or(|sidecar| sidecar.proxy.transparent_proxy.is_none()) {
            return calls;
        }
        let group = self.group();
        for task in &group.spec.tasks {
            for name in DnsName::all_of(cluster, task).filter(|name| name.is_virtual) {
                let to = name.service.to_ascii_lowercase();
                if name.datacenter.is_none() && calls.iter().all(|call| call.to != to) {
                    let path = format!("{}/Tasks/{}", group.path(), task.name);
                    let via = Via::Transparent(task, name.text);
                    calls.push(Call { from: self.clone(), to, via, path });
                }
            }
        }
        if calls.is_empty() {
            let reason = "the job has no upstream, and no NAME.virtual.consul name";
            let failure = Failure::new(FailureKind::Other, reason)
                .remedy("test each destination with `consul intention check`");
            cluster.mark_not_checked("calls through a transparent proxy", failure);
        }
        calls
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
                Reach::Passing { .. } | Reach::Failing(_) | Reach::Planned | Reach::EmptySubset(_)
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
        let reaches_service = || {
            let targets = Chain::of(consul, &self.to)?.targets();
            Seen::Ok(targets.iter().any(|target| target.service.is_none()))
        };
        Ok((!access.is_denied() || reaches_service()?).then_some(access))
    }

    /// The intentions that name the destination itself, and not `*`.
    pub fn intentions(&self, cluster: &'a Cluster) -> Seen<Vec<&'a Intention>> {
        let Some(consul) = self.consul(cluster)? else { return Ok(Vec::new()) };
        let all = cluster.get(consul::intentions(&self.to, consul.dc))?.values().flatten();
        Ok(all.filter(|intention| intention.destination_name == self.to).collect())
    }

    /// The other services to which a router or a splitter sends this call's requests, each with the
    /// kind of that config entry.
    pub fn rerouted(&self, cluster: &'a Cluster) -> Seen<Vec<(Self, &'static str)>> {
        let consul = self.consul(cluster)?.filter(|_| !matches!(self.via, Via::Link));
        let Some(consul) = consul else { return Ok(Vec::new()) };
        let targets = Chain::of(consul, &self.to)?.targets().into_iter();
        let others = targets.filter_map(|target| Some((target.service?, target.kind)));
        let call = |(to, kind): (&str, _)| (Self { to: to.to_owned(), ..self.clone() }, kind);
        Ok(others.unique_by(|(to, _)| *to).map(call).collect())
    }

    /// Whether a config entry may send the requests to another service or datacenter.
    pub fn is_redirected(&self, cluster: &'a Cluster) -> Seen<bool> {
        let consul = self.consul(cluster)?.filter(|_| !matches!(self.via, Via::Link));
        consul.map_or(Ok(false), |it| Ok(Chain::of(it, &self.to)?.redirected_by().is_some()))
    }

    /// The destination's datacenter, if Consul has it.
    pub fn consul(&self, cluster: &'a Cluster) -> Seen<Option<Consul<'a>>> {
        let own = self.from.consul(cluster)?;
        if let Via::Upstream(upstream) = self.via {
            own.require_namespace(&upstream.destination_namespace)?;
            own.require_partition(&upstream.destination_partition)?;
            let is_query = upstream.destination_type == "prepared_query";
            if is_query || !upstream.destination_peer.is_empty() {
                let reason = "they name a peer or a prepared query";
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
