//! Which Consul agent each Nomad client uses.
//!
//! Only a node's attributes say so, at a request each. Names and addresses pair off nearly all
//! nodes for free, and leave a few to be asked.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use itertools::Itertools;

use super::DeployedService;
use crate::facts::{Cluster, Seen, all_seen};
use crate::snapshot::endpoints::consul;
use crate::snapshot::nomad::{Node, NodeStub};

/// How many of the nodes that do not pair off are asked.
const ASKED: usize = 16;

pub struct Pairing {
    /// By Consul node, the IDs of the Nomad nodes that have its name or its address.
    twins: HashMap<String, Vec<String>>,
    /// Ready nodes with no twin or with the same as another, the most suspect first.
    odd: Vec<String>,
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
                catalog.iter().map(|node| (&node.address, &node.name)).collect();
            let twin = |node: &NodeStub| {
                by_name.get(host_name(&node.name)).or(by_address.get(&node.address))
            };

            let nodes = cluster.visible_nodes()?;
            let twins =
                nodes.iter().filter_map(|node| Some((twin(node)?.to_string(), node.id.clone())));
            let ready = nodes.iter().filter(|node| node.is_ready());
            let sharing = ready.clone().filter_map(twin).counts();
            let unlisted = nodes_with_unlisted_allocs(cluster);
            let hurt: HashSet<_> = unlisted.iter().collect();
            let odd = ready.filter(|node| {
                hurt.contains(&node.id) || twin(node).is_none_or(|name| sharing[name] > 1)
            });
            let odd = odd.sorted_by_key(|node| (!hurt.contains(&node.id), &node.name)).take(ASKED);
            let odd = odd.map(|node| node.id.clone()).collect();
            Ok(Self { twins: twins.into_group_map(), odd, unlisted })
        })
    }

    /// The Nomad nodes, in any state, that seem to be on this Consul node's machine.
    pub fn twins<'s>(&self, cluster: &Cluster<'s>, consul_node: &str) -> Vec<&'s NodeStub> {
        let ids = self.twins.get(consul_node).into_iter().flatten();
        ids.filter_map(|id| cluster.node_stub(id).ok()?).collect()
    }

    /// The ready nodes whose Consul agent may be gone or shared.
    pub fn suspects<'s>(&self, cluster: &Cluster<'s>) -> Seen<Vec<&'s Node>> {
        all_seen(self.odd.iter().map(|id| cluster.node(id)))
    }
}

/// One agent may go by the machine's full name and the other by its first part.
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
