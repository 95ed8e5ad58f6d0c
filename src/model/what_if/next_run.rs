//! Periodic and parameterized jobs need a node for their next run, even if nothing runs now.

use crate::facts::{Cluster, Group, Outage, Seen};
use crate::model::placement::suitable_nodes;
use crate::snapshot::nomad::NodeStub;

pub struct NextRun<'a> {
    pub group: Group<'a>,
}

impl<'a> NextRun<'a> {
    pub fn all(cluster: &Cluster<'a>) -> impl Iterator<Item = Self> + use<'a> {
        let launches = |group: &Group| {
            let is_disabled = group.job.periodic.as_ref().is_some_and(|it| !it.enabled);
            group.job.is_parent() && !is_disabled && group.count > 0
        };
        cluster.groups().filter(launches).map(|group| Self { group })
    }

    /// A suitable node of the outage, if no other node is suitable. An operator often makes a node
    /// ineligible before its drain, so such a node counts.
    pub fn last_node_in(
        &self,
        cluster: &Cluster<'a>,
        outage: &Outage,
    ) -> Seen<Option<&'a NodeStub>> {
        let nodes = cluster.nodes()?.iter();
        let leaving = nodes.clone().filter(|node| node.is_ready() && outage.has_node(&node.id));
        let Some(node) = suitable_nodes(cluster, self.group, leaving, 1)?.pop() else {
            return Ok(None);
        };
        let staying = nodes.filter(|node| node.takes_work() && !outage.has_node(&node.id));
        Ok(suitable_nodes(cluster, self.group, staying, 1)?.is_empty().then_some(node))
    }

    pub fn only_node(&self, cluster: &Cluster<'a>) -> Seen<Option<&'a NodeStub>> {
        let working = cluster.nodes()?.iter().filter(|node| node.takes_work());
        let mut nodes = suitable_nodes(cluster, self.group, working, 2)?;
        Ok(nodes.pop().filter(|_| nodes.is_empty()))
    }
}
