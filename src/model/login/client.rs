//! The Nomad client that makes a login. Its config names the auth method.

use crate::facts::{Cluster, Group, Seen};
use crate::model::placement::Placement;
use crate::snapshot::nomad::{AgentConfig, DEFAULT_AUTH_PATH, Node, VaultLink};

pub const DEFAULT_METHOD: &str = "nomad-workloads";

#[derive(Clone, Copy)]
pub struct Client<'a> {
    config: Option<&'a AgentConfig>,
    /// `None` if it is not known which client makes the login.
    pub node: Option<&'a Node>,
    /// False if the config of the agent that nclu talks to stands in for the client's.
    pub is_exact: bool,
}

impl<'a> Client<'a> {
    /// This connects to no node.
    pub fn assumed(cluster: &Cluster<'a>) -> Self {
        Self {
            config: cluster.agent().ok().map(|agent| &agent.config),
            node: None,
            is_exact: false,
        }
    }

    /// This connects to the node, so call it only for a suspect.
    pub fn on(cluster: &Cluster<'a>, node_id: &str) -> Self {
        let Ok(node) = cluster.node(node_id) else { return Self::assumed(cluster) };
        match cluster.client_agent(node) {
            Ok(agent) => Self { config: Some(&agent.config), node: Some(node), is_exact: true },
            Err(_) => Self { node: Some(node), ..Self::assumed(cluster) },
        }
    }

    /// The client of the group's newest allocation, or a client that has room for a proposed group.
    pub fn of(cluster: &Cluster<'a>, group: Group) -> Seen<Self> {
        let node_id = if group.job.proposed {
            let placement = Placement::of(cluster, group)?;
            let mut rows = placement.iter().flat_map(|placement| &placement.rows);
            rows.find(|row| row.room > 0).map(|row| row.id.clone())
        } else {
            let allocs = cluster.allocs_of(group)?.into_iter();
            let newest = allocs.max_by_key(|alloc| (alloc.is_live(), alloc.create_time));
            newest.map(|alloc| alloc.node_id.clone())
        };
        Ok(node_id.map_or_else(|| Self::assumed(cluster), |id| Self::on(cluster, &id)))
    }

    pub fn consul_method(self, for_service: bool) -> &'a str {
        let named = self.config.and_then(AgentConfig::consul).map(|link| match for_service {
            true => &link.service_identity_auth_method,
            false => &link.task_identity_auth_method,
        });
        named.filter(|name| !name.is_empty()).map_or(DEFAULT_METHOD, String::as_str)
    }

    pub fn vault(self) -> Option<&'a VaultLink> {
        self.config?.vault()
    }

    pub fn vault_method(self) -> &'a str {
        let path = self.vault().and_then(|link| link.auth_path.as_deref());
        path.filter(|path| !path.is_empty()).unwrap_or(DEFAULT_AUTH_PATH).trim_matches('/')
    }
}
