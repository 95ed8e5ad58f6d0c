//! Nomad's client nodes.

use std::collections::HashMap;

use super::{Cluster, Seen};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Node, NodeStub};

impl<'s> Cluster<'s> {
    /// Every node, whatever the scope.
    pub fn nodes(&self) -> Seen<&'s [NodeStub]> {
        Ok(self.get(nomad::nodes())?)
    }

    /// `None` for a node that Nomad has forgotten.
    pub fn node_stub(&self, id: &str) -> Seen<Option<&'s NodeStub>> {
        let nodes = self.nodes()?;
        let index = self.derive("nodes by id", || {
            Ok(nodes
                .iter()
                .enumerate()
                .map(|(at, node)| (node.id.clone(), at))
                .collect::<HashMap<_, _>>())
        })?;
        Ok(index.get(id).map(|&at| &nodes[at]))
    }

    /// One request for each node, so ask it of suspects only.
    pub fn node(&self, id: &str) -> Seen<&'s Node> {
        self.get(nomad::node(id))
    }
}
