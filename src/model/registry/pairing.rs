//! Which Consul agent each Nomad client uses.
//!
//! Only a node's attributes name its agent, and each node costs one request. Matching by name and
//! address pairs nearly all nodes without a request, so only a few nodes must be read.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use itertools::Itertools;

use super::DeployedService;
use crate::facts::{Cluster, Seen, all_seen};
use crate::snapshot::endpoints::consul;
use crate::snapshot::nomad::{Node, NodeStub};

/// The most unmatched nodes that are read.
const MAX_NODES_READ: usize = 16;

pub struct Pairing {
    /// By Consul node, the IDs of the Nomad nodes that have its name or its address.
    nomad_nodes: HashMap<String, Vec<String>>,
    /// The IDs of ready nodes that match no Consul node or share one, the most suspect first.
    suspect_ids: Vec<String>,
    /// The IDs of the nodes on which a running allocation has no entry in Consul.
    pub unlisted: Vec<String>,
}

impl Pairing {
    pub fn of(cluster: &Cluster) -> Seen<Rc<Self>> {
        cluster.cached("Nomad's and Consul's nodes, paired", || {
            cluster.consul()?.sees_all_nodes()?;
            let catalog = cluster.get(consul::nodes(""))?;
            let by_name: HashMap<_, _> =
                catalog.iter().map(|node| (host_name(&node.name), &node.name)).collect();
            let by_address: HashMap<_, _> =
                catalog.iter().map(|node| (&*node.address, &node.name)).collect();
            let consul_node_of = |node: &NodeStub| {
                by_name.get(host_name(&node.name)).or(by_address.get(&node.address))
            };

            let nodes = cluster.visible_nodes()?;
            let nomad_nodes = nodes
                .iter()
                .filter_map(|node| Some((consul_node_of(node)?.to_string(), node.id.clone())));
            let ready = nodes.iter().filter(|node| node.is_ready());
            let sharing = ready.clone().filter_map(consul_node_of).counts();
            let unlisted = nodes_with_unlisted_allocs(cluster);
            let affected: HashSet<_> = unlisted.iter().collect();
            let suspect_ids = ready.filter(|node| {
                affected.contains(&node.id)
                    || consul_node_of(node).is_none_or(|name| sharing[name] > 1)
            });
            let suspect_ids = suspect_ids
                .sorted_by_key(|node| (!affected.contains(&node.id), &node.name))
                .take(MAX_NODES_READ);
            let suspect_ids = suspect_ids.map(|node| node.id.clone()).collect();
            Ok(Self { nomad_nodes: nomad_nodes.into_group_map(), suspect_ids, unlisted })
        })
    }

    /// The Nomad nodes, in any state, that seem to be on this Consul node's machine.
    pub fn nomad_nodes<'s>(&self, cluster: &Cluster<'s>, consul_node: &str) -> Vec<&'s NodeStub> {
        let ids = self.nomad_nodes.get(consul_node).into_iter().flatten();
        ids.filter_map(|id| cluster.node_stub(id).ok()?).collect()
    }

    /// The ready nodes whose Consul agent may be gone or shared.
    pub fn suspects<'s>(&self, cluster: &Cluster<'s>) -> Seen<Vec<&'s Node>> {
        all_seen(self.suspect_ids.iter().map(|id| cluster.node(id)))
    }
}

/// The first label of a host name, because one agent may use the full name and the other may not.
pub(super) fn host_name(name: &str) -> &str {
    name.split('.').next().filter(|first| first.parse::<u8>().is_err()).unwrap_or(name)
}

fn nodes_with_unlisted_allocs(cluster: &Cluster) -> Vec<String> {
    let in_consul =
        DeployedService::all(cluster).filter(|deployed| deployed.service.is_in_consul());
    let unlisted =
        in_consul.flat_map(|deployed| deployed.members).filter(|member| member.listing.is_none());
    let settled = unlisted.filter(|member| !cluster.is_fresh(member.alloc.modify_time));
    settled.map(|member| member.alloc.node_id.clone()).sorted().dedup().collect()
}
