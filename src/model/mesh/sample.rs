//! Which of a member's proxies run, and which few of them are examined.

use std::collections::HashMap;

use itertools::Itertools;

use super::proxy::{LISTENING_CHECK, grpc_port};
use super::{Member, Proxy, ProxyState, Role};
use crate::facts::{Cluster, Seen, all_seen};
use crate::model::placement::Placement;
use crate::snapshot::consul::Instance;
use crate::snapshot::nomad::Alloc;

/// How many nodes are examined for one member. Each costs several requests and a new connection.
const SAMPLES: usize = 2;

impl<'a> Member<'a> {
    /// The allocations in which the member's proxy runs and is registered in Consul.
    pub fn running(&self, cluster: &'a Cluster) -> Seen<Vec<(&'a Alloc, ProxyState)>> {
        let Some(task) = self.proxy_task() else { return Ok(Vec::new()) };
        let mut allocs = cluster.allocs_of(self.group())?;
        allocs.retain(|alloc| {
            alloc.is_live()
                && alloc.task_states.get(&task.name).is_some_and(|t| t.state == "running")
        });
        if allocs.is_empty() {
            return Ok(Vec::new());
        }
        let registered = self.registered(cluster)?.iter();
        let by_alloc: HashMap<_, _> =
            registered.map(|proxy| (proxy.service.alloc_id(), proxy)).collect();
        let proxy_state = |alloc: &Alloc| Some(self.proxy_state(by_alloc.get(&Some(&alloc.id))?));
        Ok(allocs.into_iter().filter_map(|alloc| Some((alloc, proxy_state(alloc)?))).collect())
    }

    /// A few proxies that are not known to work, each on another node.
    pub fn suspects(&self, cluster: &'a Cluster) -> Seen<Vec<Proxy<'a>>> {
        if self.is_proposed() && self.role != Role::Native {
            return self.planned(cluster);
        }
        let mut running = self.running(cluster)?;
        running.retain(|(_, proxy_state)| *proxy_state != ProxyState::Listening);
        running.sort_by_key(|(alloc, proxy_state)| {
            (*proxy_state != ProxyState::NotListening, alloc.create_time)
        });
        let samples = running.into_iter().unique_by(|(alloc, _)| &alloc.node_id).take(SAMPLES);
        all_seen(samples.map(|(alloc, proxy_state)| self.proxy_in(cluster, alloc, proxy_state)))
    }

    /// One proxy that represents all of them. A suspect proxy is preferred.
    pub fn sample(&self, cluster: &'a Cluster) -> Seen<Option<Proxy<'a>>> {
        if let Some(suspect) = self.suspects(cluster)?.into_iter().next() {
            return Ok(Some(suspect));
        }
        let oldest = self.running(cluster)?.into_iter().min_by_key(|(alloc, _)| alloc.create_time);
        oldest.map(|(alloc, proxy_state)| self.proxy_in(cluster, alloc, proxy_state)).transpose()
    }

    /// Fetches what `nclu connect` shows for the member even when nothing is wrong.
    pub(super) fn prefetch(&self, cluster: &'a Cluster) -> Seen<()> {
        self.registered(cluster)?;
        self.sample(cluster)?.map(|proxy| proxy.link()).transpose().map(drop)
    }

    pub fn proxy_in(
        &self,
        cluster: &'a Cluster,
        alloc: &'a Alloc,
        proxy_state: ProxyState,
    ) -> Seen<Proxy<'a>> {
        let (node, group) = (cluster.node(&alloc.node_id), cluster.group_of(alloc));
        let as_run = group?.into_iter().flat_map(Member::all_of).find(|old| old.name == self.name);
        let member = as_run.unwrap_or_else(|| self.clone());
        Ok(Proxy { cluster, member, node: node?, alloc: Some(alloc), proxy_state })
    }

    /// The member's proxies in Consul's catalog.
    pub fn registered(&self, cluster: &'a Cluster) -> Seen<&'a [Instance]> {
        let consul = self.consul(cluster)?;
        match self.role {
            Role::Sidecar | Role::Native => consul.mesh_instances(&self.name),
            _ => consul.instances(&self.name),
        }
    }

    fn proxy_state(&self, proxy: &Instance) -> ProxyState {
        match self.sidecar() {
            _ if proxy.checks.iter().any(|check| check.name == LISTENING_CHECK) => {
                ProxyState::NotListening
            }
            Some(sidecar) if !sidecar.disable_default_tcp_check => ProxyState::Listening,
            _ => ProxyState::Unchecked,
        }
    }

    fn planned(&self, cluster: &'a Cluster) -> Seen<Vec<Proxy<'a>>> {
        let placement = Placement::of(cluster, self.group())?;
        let rows =
            placement.iter().flat_map(|placement| &placement.rows).filter(|row| row.room > 0);
        let nodes = all_seen(rows.take(SAMPLES).map(|row| cluster.node(&row.id)))?;
        let planned = |node| Proxy {
            cluster,
            member: self.clone(),
            node,
            alloc: None,
            proxy_state: ProxyState::Planned,
        };
        Ok(nodes.into_iter().map(planned).collect())
    }
}

/// Reads the first few clients of each kind, because a new job is most likely judged by them.
pub(super) fn prefetch(cluster: &Cluster) {
    let nodes = cluster.nodes().unwrap_or_default().iter().filter(|node| node.takes_work());
    let nodes = nodes.sorted_by_key(|node| &node.name);
    let kinds =
        nodes.into_group_map_by(|node| (&node.datacenter, &node.node_pool, &node.node_class));
    let samples = kinds.values().flat_map(|nodes| nodes.iter().take(4 * SAMPLES));
    for node in
        samples.flat_map(|node| cluster.node(&node.id)).filter(|node| grpc_port(node).is_some())
    {
        cluster.client_agent(node).ok();
    }
}
