//! The differences in Nomad's nodes: their number, their meta and their attributes.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Comparison, VERSION, Values, values};
use crate::facts::{Cluster, Seen};
use crate::model::changes::{nodes, timeline};
use crate::snapshot::Answer;
use crate::snapshot::nomad::{Node, NodeStub};

/// Attributes that differ at each fingerprint, or that only repeat the node's version.
const NOT_COMPARED: [&str; 4] =
    ["cpu.frequency", "unique.storage.bytesfree", "nomad.version", "nomad.revision"];

impl<'a> Comparison<'a> {
    pub(super) fn nodes(&mut self) {
        let is_about_jobs = self.own.scope.is_about_jobs();
        let of_jobs = is_about_jobs.then(|| timeline::nodes_in_scope(self.own).unwrap_or_default());
        let is_wanted =
            |name: &str| of_jobs.as_ref().is_none_or(|all| all.iter().any(|it| it.name == name));
        let Some(sides) = self.both("nodes", |side| by_name(side, is_wanted)) else { return };
        let described = sides.each_ref().map(|nodes| {
            nodes.iter().map(|(name, node)| (nodes::subject(name), describe(node))).collect()
        });
        self.subjects("node", described);
        for (name, before) in &sides[0] {
            let Some(after) = sides[1].get(name) else { continue };
            let is_untouched = before.modify_index.is_some()
                && (&before.id, before.modify_index) == (&after.id, after.modify_index);
            if !is_untouched {
                self.node(name, [before, after]);
            }
        }
    }

    fn node(&mut self, name: &str, stubs: [&NodeStub; 2]) {
        let older = self.sides[0];
        let Some(mut sides) = self.both("a node's attributes", |side| {
            side.node(&stubs[usize::from(!std::ptr::eq(side, older))].id).cloned()
        }) else {
            return;
        };
        // An older nclu may have masked less.
        sides.iter_mut().for_each(Node::scrub);
        let ([before, after], subject) = (&sides, nodes::subject(name));
        self.values("meta", &subject, [&before.meta, &after.meta]);
        self.values("attribute", &subject, [&attributes(before), &attributes(after)]);
        self.values("node", &subject, [&host_resources(before), &host_resources(after)]);
    }
}

/// A node that was replaced stays in the list as down, under the same name.
fn by_name<'a>(
    cluster: &Cluster<'a>,
    is_wanted: impl Fn(&str) -> bool,
) -> Seen<BTreeMap<&'a str, &'a NodeStub>> {
    let nodes = cluster.nodes()?.iter().filter(|node| is_wanted(&node.name));
    let nodes = nodes.sorted_by_key(|node| (!node.is_down(), &node.id));
    Ok(nodes.map(|node| (node.name.as_str(), node)).collect())
}

fn describe(node: &NodeStub) -> Values {
    values([
        ("id", &node.id),
        (VERSION, &node.version),
        ("address", &node.address),
        ("datacenter", &node.datacenter),
        ("class", &node.node_class),
        ("pool", &node.node_pool),
        ("status", &node.status),
        ("eligibility", &node.scheduling_eligibility),
    ])
}

/// A client reports lists, such as `os.signals`, in any order.
fn attributes(node: &Node) -> Values {
    let compared = node.attributes.iter().filter(|(key, _)| !NOT_COMPARED.contains(&key.as_str()));
    values(compared.map(|(key, value)| (key, value.split(',').sorted().join(","))))
}

fn host_resources(node: &Node) -> Values {
    let volumes = node.host_volumes.iter().map(|(name, volume)| {
        let access = if volume.read_only { " (read-only)" } else { "" };
        (format!("host_volume.{name}"), format!("{}{access}", volume.path))
    });
    let networks = node.host_networks.iter().map(|(name, network)| {
        let place = format!("{} {}", network.cidr, network.interface);
        (format!("host_network.{name}"), place.trim().to_owned())
    });
    values(volumes.chain(networks))
}
