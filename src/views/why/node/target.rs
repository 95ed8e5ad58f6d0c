//! The node that a name refers to: a node of the cluster, or the client agent on this host.

use anyhow::Result;
use itertools::Itertools;

use crate::facts::names::{matching, only};
use crate::facts::{Cluster, Scope};
use crate::model::config;
use crate::snapshot::Product;
use crate::snapshot::endpoints::local;
use crate::snapshot::nomad::NodeStub;

#[derive(Clone, Debug)]
pub struct Target {
    pub name: String,
    /// `None` for an agent on this host that the cluster does not list.
    pub id: Option<String>,
}

/// A Nomad client that runs or is configured on this host.
pub struct LocalClient<'s> {
    pub name: String,
    pub host_name: &'s str,
    pub ids: &'s [String],
    pub pid: Option<u32>,
}

pub fn local_clients<'s>(cluster: &Cluster<'s>) -> Vec<LocalClient<'s>> {
    let Some(host) = cluster.without_gaps(|| cluster.get(local::host())) else { return Vec::new() };
    let agents = host.agents.iter().filter(|agent| agent.product == Product::Nomad);
    let clients = agents.filter_map(|agent| {
        let config = config::load(agent);
        // Files that are invalid or unreadable may not say what the agent is.
        let is_only_server = config.is_on("server.enabled") && !config.is_on("client.enabled");
        (!is_only_server).then(|| LocalClient {
            name: config.text("name").unwrap_or(&host.name).to_owned(),
            host_name: &host.name,
            ids: &agent.ids,
            pid: agent.process.as_ref().map(|process| process.pid),
        })
    });
    clients.collect()
}

impl Target {
    /// The node with exactly this name or ID.
    pub fn exactly(cluster: &Cluster, typed: &str) -> Option<Self> {
        let nodes = cluster.visible_nodes().unwrap_or_default().iter();
        let listed = nodes.filter(|node| node.name == typed || node.id == typed);
        // A machine that was set up again leaves its old ID behind, under the same name.
        let newest = listed.max_by_key(|node| (!node.is_down(), node.modify_index));
        newest.map(Self::from).or_else(|| {
            let mut here = local_clients(cluster).into_iter();
            Some(Self::local(cluster, &here.find(|it| [&it.name, it.host_name].contains(&typed))?))
        })
    }

    /// Like `exactly`, and else the only node whose name or ID starts with the text.
    pub fn named(cluster: &Cluster, typed: &str) -> Result<Option<Self>> {
        const ADVICE: &str = "type a longer prefix";
        if let Some(target) = Self::exactly(cluster, typed) {
            return Ok(Some(target));
        }
        let nodes = cluster.visible_nodes().unwrap_or_default();
        let names = matching(typed, nodes, |node| &node.name).into_iter().map(|node| &node.name);
        let ids = matching(typed, nodes, |node| &node.id).into_iter().map(|node| &node.id);
        let whole = match only(typed, names.unique().collect(), ADVICE)? {
            None => only(typed, ids.collect(), ADVICE)?,
            name => name,
        };
        Ok(whole.and_then(|whole| Self::exactly(cluster, whole)).or_else(|| {
            let mut here = local_clients(cluster).into_iter();
            let client = here.find(|it| !matching(typed, it.ids, |id| id).is_empty())?;
            Some(Self::local(cluster, &client))
        }))
    }

    fn local(cluster: &Cluster, client: &LocalClient) -> Self {
        let mut nodes = cluster.visible_nodes().unwrap_or_default().iter();
        let listed = nodes.find(|node| node.name == client.name && client.ids.contains(&node.id));
        listed.map_or_else(|| Self { name: client.name.clone(), id: None }, Self::from)
    }

    /// The scope that has this node's faults.
    pub fn scope(&self, cluster: &Cluster) -> Scope {
        let mut scope = Scope { nodes: vec![self.name.clone()], ..cluster.scope.widened() };
        if self.id.is_none() {
            // A rule may know an agent that never registered only by its host's name.
            scope.nodes.extend(self.on_this_host(cluster).map(|it| it.host_name.to_owned()));
            scope.nodes.dedup();
            scope.local_agents = Product::AGENTS.into();
        }
        scope
    }

    pub(super) fn on_this_host<'s>(&self, cluster: &Cluster<'s>) -> Option<LocalClient<'s>> {
        local_clients(cluster).into_iter().find(|client| match &self.id {
            // Only root can read the IDs.
            Some(id) if !client.ids.is_empty() => client.ids.contains(id),
            _ => client.name == self.name,
        })
    }
}

impl From<&NodeStub> for Target {
    fn from(node: &NodeStub) -> Self {
        Self { name: node.name.clone(), id: Some(node.id.clone()) }
    }
}
