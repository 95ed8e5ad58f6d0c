//! Nomad's client nodes.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::{Cluster, Seen};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Node, NodeStub};

impl<'s> Cluster<'s> {
    /// Every node, whatever the scope.
    pub fn nodes(&self) -> Seen<&'s [NodeStub]> {
        self.or_empty(self.get(nomad::nodes()))
    }

    /// `None` for a node that Nomad has forgotten.
    pub fn node_stub(&self, id: &str) -> Seen<Option<&'s NodeStub>> {
        let nodes = self.nodes()?;
        let index = self.cached("nodes by id", || {
            Ok(nodes
                .iter()
                .enumerate()
                .map(|(at, node)| (node.id.clone(), at))
                .collect::<HashMap<_, _>>())
        })?;
        Ok(index.get(id).map(|&at| &nodes[at]))
    }

    /// This makes one request per node, so call it only for suspect nodes.
    pub fn node(&self, id: &str) -> Seen<&'s Node> {
        self.get(nomad::node(id))
    }

    /// Like `node`, but a node that Nomad has forgotten is `None`.
    pub fn node_if_exists(&self, id: &str) -> Seen<Option<&'s Node>> {
        self.find(nomad::node(id))
    }

    /// Like `node`, for a node that the scope names, or that is one of the few in its state that
    /// changed last. This finds recent events without a request for each node.
    pub fn node_if_recent(&self, node: &NodeStub) -> Seen<Option<&'s Node>> {
        const FOR_EACH_STATE: usize = 16;
        let recent = self.cached("nodes that changed last", || {
            let nodes = self.visible_nodes()?.iter();
            let by_state = nodes.into_group_map_by(|node| (&node.status, node.takes_work()));
            let recent = by_state.into_values().flat_map(|nodes| {
                nodes.into_iter().map(|it| (it.modify_index, &it.id)).k_largest(FOR_EACH_STATE)
            });
            Ok(recent.map(|(_, id)| id.clone()).collect::<HashSet<_>>())
        })?;
        let is_read = recent.contains(&node.id) || self.scope.nodes.contains(&node.name);
        if is_read { self.find(nomad::node(&node.id)) } else { Ok(None) }
    }

    /// The nodes that could be read, in any scope. The missing part is listed as not checked.
    pub fn visible_nodes(&self) -> Seen<&'s [NodeStub]> {
        self.or_empty(self.get_some(nomad::nodes()))
    }

    /// The nodes that node rules check. Empty for a question about jobs alone.
    pub fn nodes_in_scope(&self) -> Seen<Vec<&'s NodeStub>> {
        if self.scope.has_surroundings {
            let (nodes, ids) = (self.visible_nodes(), self.nodes_of_jobs()?);
            return Ok(nodes?.iter().filter(|node| ids.contains(&node.id)).collect());
        }
        let nodes = if self.scope.is_about_jobs() { &[] } else { self.visible_nodes()? };
        let named = &self.scope.nodes;
        Ok(nodes.iter().filter(|node| named.is_empty() || named.contains(&node.name)).collect())
    }

    /// How many nodes there are, if the list has been read. This makes no request.
    pub fn nodes_read(&self) -> usize {
        self.already_read(nomad::nodes()).map_or(0, Vec::len)
    }

    /// Like `node`, but this makes no request.
    pub fn node_if_read(&self, id: &str) -> Option<&'s Node> {
        self.already_read(nomad::node(id))
    }

    pub fn has_ready_node_named(&self, name: &str) -> Seen<bool> {
        let names = self.cached("names of ready nodes", || {
            let ready = self.nodes()?.iter().filter(|node| node.is_ready());
            Ok(ready.map(|node| node.name.clone()).collect::<HashSet<_>>())
        })?;
        Ok(names.contains(name))
    }
}
