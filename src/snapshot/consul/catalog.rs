//! Consul's catalog: nodes, service instances and their checks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Proxy;
use crate::parse::error::{ErrorKind, Message};
use crate::snapshot::{Answer, Interned, Keys};
use crate::text::secret;

/// The name of every service that the token may see.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ServiceNames(pub Keys);

/// The catalog's entries for one service, in the shape of the health API's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PassingInstances(pub Vec<Instance>);

kept! {
    pub struct Node {
        #[serde(rename = "ID")]
        pub id: Interned,
        #[serde(rename = "Node")]
        pub name: String,
        pub address: Interned,
        /// Only in the list of nodes.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub meta: Option<NodeMeta>,
    }

    pub struct NodeMeta {
        /// Only an agent's update of its own node writes this key.
        #[serde(rename = "consul-network-segment")]
        pub segment: Option<String>,
    }

    pub struct NodeServices {
        pub node: Node,
        pub services: BTreeMap<String, Service>,
    }

    pub struct Instance {
        pub node: Node,
        pub service: Service,
        /// Only the checks that do not pass, including the node's checks.
        pub checks: Vec<Check>,
    }

    pub struct Service {
        #[serde(rename = "ID")]
        pub id: String,
        #[serde(rename = "Service")]
        pub name: String,
        /// Empty, `connect-proxy`, `ingress-gateway` and so on.
        pub kind: Interned,
        pub address: Interned,
        pub port: i64,
        pub tags: Vec<String>,
        pub proxy: Option<Box<Proxy>>,
    }

    pub struct CatalogEntry {
        #[serde(rename = "ID")]
        pub node_id: Interned,
        pub node: String,
        pub address: Interned,
        #[serde(rename = "ServiceID")]
        pub service_id: String,
        pub service_name: String,
        pub service_kind: Interned,
        pub service_address: Interned,
        pub service_port: i64,
        pub service_tags: Vec<String>,
        pub service_proxy: Option<Box<Proxy>>,
    }

    pub struct Check {
        #[serde(rename = "CheckID")]
        pub id: String,
        pub name: String,
        pub node: String,
        pub status: String,
        /// Empty for a check of the node.
        #[serde(rename = "ServiceID")]
        pub service_id: String,
        pub service_name: String,
        pub output: Message,
        pub r#type: String,
    }
}

impl Node {
    /// False for an external node, and for a member that only the leader has registered.
    pub fn is_synced_by_agent(&self) -> Option<bool> {
        self.meta.as_ref().map(|meta| meta.segment.is_some())
    }
}

impl Instance {
    pub fn is_passing(&self) -> bool {
        self.checks.is_empty()
    }

    pub fn is_on_dead_agent(&self) -> bool {
        self.checks.iter().any(Check::is_of_gossip)
    }

    /// The address that clients are given.
    pub fn address(&self) -> &str {
        if self.service.address.is_empty() { &self.node.address } else { &self.service.address }
    }
}

impl Service {
    /// The allocation for which Nomad registered the service.
    pub fn alloc_id(&self) -> Option<&str> {
        let id = self.id.strip_prefix("_nomad-task-")?.get(..36)?;
        (id.matches('-').count() == 4).then_some(id)
    }

    /// Whether a Nomad agent registered the service to advertise itself.
    pub fn is_nomad_agent(&self) -> bool {
        self.is_nomad_client() || self.id.starts_with("_nomad-server-")
    }

    pub fn is_nomad_client(&self) -> bool {
        self.id.starts_with("_nomad-client-")
    }
}

impl Check {
    /// The check's output, as evidence.
    pub fn quote(&self) -> String {
        let state = format!("-state={}", self.status);
        self.output.with_source(&["consul", "watch", "-type=checks", &state])
    }

    /// Whether this is the check that fails when other agents no longer hear from the node's agent.
    pub fn is_of_gossip(&self) -> bool {
        self.id == "serfHealth"
    }

    /// A check that was written straight to the catalog has no type.
    pub fn is_run_by_agent(&self) -> bool {
        !self.r#type.is_empty()
    }

    pub fn is_maintenance(&self) -> bool {
        self.id == "_node_maintenance" || self.id.starts_with("_service_maintenance")
    }
}

impl Answer for ServiceNames {}

impl Answer for Node {
    fn scrub(&mut self) {
        self.meta.get_or_insert_default();
    }

    fn is_valid(&self) -> bool {
        !self.name.is_empty()
    }
}

impl Answer for NodeServices {
    fn scrub(&mut self) {
        self.node.meta = None;
        self.services.scrub();
    }

    fn is_valid(&self) -> bool {
        self.node.is_valid()
    }
}

impl Answer for Instance {
    fn scrub(&mut self) {
        self.node.meta = None;
        self.service.scrub();
        self.checks.retain(|check| check.status != "passing");
        self.checks.shrink_to_fit();
        self.checks.iter_mut().for_each(Check::scrub);
    }

    fn is_valid(&self) -> bool {
        self.node.is_valid() && !self.service.name.is_empty()
    }
}

impl Answer for CatalogEntry {
    fn is_valid(&self) -> bool {
        !self.node.is_empty() && !self.service_name.is_empty()
    }
}

impl Answer for PassingInstances {
    fn decode(body: &[u8]) -> Option<(Self, usize)> {
        let instance = |entry: CatalogEntry| Instance {
            node: Node { id: entry.node_id, name: entry.node, address: entry.address, meta: None },
            service: Service {
                id: entry.service_id,
                name: entry.service_name,
                kind: entry.service_kind,
                address: entry.service_address,
                port: entry.service_port,
                tags: entry.service_tags,
                proxy: entry.service_proxy,
            },
            checks: Vec::new(),
        };
        let (entries, malformed) = Vec::<CatalogEntry>::decode(body)?;
        let mut instances: Vec<_> = entries.into_iter().map(instance).collect();
        instances.scrub();
        Some((Self(instances), malformed))
    }
}

impl Answer for Service {
    fn scrub(&mut self) {
        secret::mask_tags(&mut self.tags);
        self.tags.shrink_to_fit();
        if self.kind.is_empty() {
            self.proxy = None;
        }
    }
}

impl Answer for Check {
    fn scrub(&mut self) {
        // Only Consul's own probes have a known form. A script may print anything.
        let is_probe = !matches!(self.r#type.as_str(), "script" | "docker" | "ttl");
        if self.output.is(ErrorKind::TtlExpired) {
            self.output = "TTL expired".into();
        } else if !(is_probe && self.output.is(ErrorKind::ProbeResult)) {
            self.output = Message::default();
        }
    }
}
