//! Whether the Consul that nclu talks to belongs to this Nomad cluster.
//!
//! A development agent on 127.0.0.1 also answers, and would make every service look missing.

use itertools::Itertools;

use super::Consul;
use crate::facts::{Seen, all_seen};
use crate::snapshot::endpoints::consul;
use crate::snapshot::nomad::Node;
use crate::snapshot::{Failure, FailureKind};

/// How many nodes to read the Consul agent's name from. Any one node may itself be broken.
const SAMPLE_NODES: usize = 3;

impl<'a> Consul<'a> {
    pub(super) fn belongs(self) -> Seen<()> {
        let connection = &self.cluster.snapshot.connection;
        self.cluster.get_some(consul::services(""))?;
        if self.cluster.is_consul_alone() {
            return Ok(());
        }
        let sample_nodes = match self.sample_nodes() {
            Ok(sample_nodes) if !sample_nodes.is_empty() => sample_nodes,
            _ if connection.consul_named => return Ok(()),
            other => other?,
        };
        for node in &sample_nodes {
            if self.knows(node)? {
                return Ok(());
            }
        }
        self.sees_all_nodes()?;
        // An agent that has left is not in the catalog, but the gossip pool still lists it.
        let members = self.cluster.get(consul::members()).map_or(&[][..], Vec::as_slice);
        if members
            .iter()
            .any(|member| sample_nodes.iter().any(|node| node.consul_name() == Some(&member.name)))
        {
            return Ok(());
        }
        let reason = format!(
            "the Consul at {} knows none of the nodes of this Nomad cluster",
            connection.consul
        );
        let remedy = "set CONSUL_HTTP_ADDR to a Consul agent of this cluster";
        Err(self.gap(Failure::new(FailureKind::Other, reason).remedy(remedy)))
    }

    fn knows(self, node: &'a Node) -> Seen<bool> {
        let name = node.consul_name().unwrap_or_default();
        if self.agent().is_ok_and(|agent| agent.config.node_name == name) {
            return Ok(true);
        }
        let dc = node.attribute("consul.datacenter").unwrap_or_default();
        if dc.is_empty() || !self.is_federated_with(dc)? {
            return Ok(false);
        }
        let dc = self.in_datacenter(dc)?.dc;
        // A snapshot contains the node list, but not each node.
        match self.cluster.already_read(consul::nodes(dc)) {
            Some(catalog) => Ok(catalog.iter().any(|node| node.name == name)),
            None => Ok(self.cluster.find(consul::node(name, dc))?.is_some()),
        }
    }

    /// A few Nomad nodes that have a Consul agent, preferably from a list that the scope reads
    /// anyway.
    pub(super) fn sample_nodes(self) -> Seen<Vec<&'a Node>> {
        let mut sources = [Self::ready_nodes, Self::nodes_of_jobs];
        if !self.cluster.scope.jobs.is_empty() {
            sources.reverse();
        }
        for source in sources {
            let ids = source(self)?.into_iter().unique().take(SAMPLE_NODES);
            let mut nodes = all_seen(ids.map(|id| self.cluster.node(id)))?;
            nodes.retain(|node| node.consul_name().is_some());
            if !nodes.is_empty() {
                return Ok(nodes);
            }
        }
        Ok(Vec::new())
    }

    fn ready_nodes(self) -> Seen<Vec<&'a str>> {
        let ready = self.cluster.nodes()?.iter().filter(|node| node.is_ready());
        Ok(ready.map(|node| node.id.as_str()).collect())
    }

    fn nodes_of_jobs(self) -> Seen<Vec<&'a str>> {
        let groups = self.cluster.groups().filter(|group| group.uses_consul());
        let allocs = all_seen(groups.map(|group| self.cluster.allocs_of(group)))?;
        let live = allocs.into_iter().flatten().filter(|alloc| alloc.is_live());
        Ok(live.map(|alloc| alloc.node_id.as_str()).collect())
    }
}
