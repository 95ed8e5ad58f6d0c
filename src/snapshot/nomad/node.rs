//! Client nodes. The list gives stubs; attributes and capacity cost a request for each node.

use std::collections::{BTreeMap, HashMap};
use std::sync::{LazyLock, Mutex, PoisonError};

use indexmap::IndexMap;

use super::{NodePlugin, NodeResources, mask_meta};
use crate::parse::error::{ErrorKind, Message};
use crate::snapshot::{Answer, Interned, Time};
use crate::text::secret;

kept! {
    pub struct NodeStub {
        #[serde(rename = "ID")]
        pub id: String,
        pub name: String,
        pub address: String,
        pub datacenter: String,
        pub node_class: String,
        /// Empty before 1.6.
        pub node_pool: String,
        pub version: String,
        pub status: String,
        pub scheduling_eligibility: String,
        pub drain: bool,
        pub last_drain: Option<LastDrain>,
        pub modify_index: Option<u64>,
        /// Only the drivers that have stopped working, and Docker if its daemon does not answer.
        pub drivers: Option<BTreeMap<String, Driver>>,
    }

    pub struct LastDrain {
        pub status: String,
        pub updated_at: Time,
    }

    pub struct Node {
        #[serde(rename = "ID")]
        pub id: String,
        pub name: String,
        pub datacenter: String,
        pub node_class: String,
        pub node_pool: String,
        #[serde(rename = "HTTPAddr")]
        pub http_addr: String,
        #[serde(rename = "TLSEnabled")]
        pub tls_enabled: bool,
        pub attributes: BTreeMap<Interned, Interned>,
        pub meta: BTreeMap<String, String>,
        pub drivers: IndexMap<String, Driver>,
        /// The configured host networks, whether or not they matched an address.
        pub host_networks: IndexMap<String, HostNetwork>,
        pub host_volumes: IndexMap<String, HostVolume>,
        pub node_resources: NodeResources,
        pub reserved_resources: NodeResources,
        pub node_max_allocs: usize,
        #[serde(rename = "CSINodePlugins")]
        pub csi_plugins: IndexMap<String, NodePlugin>,
        pub drain_strategy: Option<Drain>,
        /// The last ten, oldest first.
        pub events: Vec<NodeEvent>,
        /// In seconds since 1970.
        pub status_updated_at: Option<i64>,
    }

    pub struct Driver {
        pub detected: bool,
        pub healthy: bool,
        pub health_description: Message,
        /// On the node's clock.
        pub update_time: Option<Time>,
    }

    pub struct HostNetwork {
        pub name: String,
        #[serde(rename = "CIDR")]
        pub cidr: String,
        pub interface: String,
    }

    pub struct HostVolume {
        /// Set for a dynamic volume.
        #[serde(rename = "ID")]
        pub id: String,
        pub name: String,
        pub path: String,
        pub read_only: bool,
    }

    /// A dynamic host volume as the servers store it. Its parameters are never decoded.
    pub struct DynamicVolume {
        #[serde(rename = "ID")]
        pub id: String,
        pub namespace: String,
        pub state: String,
        /// Only when one volume is read.
        pub requested_capabilities: Vec<VolumeCapability>,
    }

    pub struct VolumeCapability {
        pub access_mode: String,
        pub attachment_mode: String,
    }

    pub struct Drain {
        pub started_at: Time,
        pub force_deadline: Time,
    }

    pub struct NodeEvent {
        pub message: Message,
        pub timestamp: Time,
        pub subsystem: Option<String>,
    }

    pub struct NodeUsage {
        pub alloc_dir_stats: Option<DiskUsage>,
    }

    pub struct DiskUsage {
        pub size: u64,
        pub available: u64,
        pub used_percent: f64,
        pub inodes_used_percent: f64,
    }
}

impl NodeStub {
    pub fn is_ready(&self) -> bool {
        self.status == "ready"
    }

    pub fn is_down(&self) -> bool {
        matches!(self.status.as_str(), "down" | "disconnected")
    }

    /// Whether the scheduler considers the node for placements.
    pub fn takes_work(&self) -> bool {
        self.is_ready() && !self.drain && self.scheduling_eligibility != "ineligible"
    }
}

impl Node {
    /// The name of the Consul agent that this client found.
    pub fn consul_name(&self) -> Option<&str> {
        self.attribute("unique.consul.name")
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(|value| value.as_str())
    }

    /// When the node's events of this kind happened, newest first.
    pub fn times_of(&self, kind: ErrorKind) -> impl Iterator<Item = Time> {
        let events = self.events.iter().rev().filter(move |event| event.message.is(kind));
        events.map(|event| event.timestamp)
    }

    /// When the node's status last changed, or else when its last event happened.
    pub fn status_since(&self) -> Option<Time> {
        let updated = self.status_updated_at.and_then(|it| jiff::Timestamp::from_second(it).ok());
        updated.map(Time).or(self.events.last().map(|event| event.timestamp))
    }
}

impl Answer for NodeStub {
    fn scrub(&mut self) {
        // A new map, because `retain` would keep a kilobyte for each node.
        let drivers = self.drivers.take().into_iter().flatten().filter(|(_, driver)| {
            let has_no_daemon = || driver.health_description.is(ErrorKind::DockerUnreachable);
            !driver.healthy && (driver.detected || has_no_daemon())
        });
        self.drivers = Some(drivers.collect());
    }

    fn is_valid(&self) -> bool {
        !self.id.is_empty()
    }
}

impl Answer for Node {
    fn scrub(&mut self) {
        mask_meta(&mut self.meta);
        self.attributes.iter_mut().for_each(|(key, value)| *value = masked_attribute(key, value));
        self.drivers.shrink_to_fit();
        self.host_networks.shrink_to_fit();
        self.events.shrink_to_fit();
    }

    fn is_valid(&self) -> bool {
        !self.id.is_empty()
    }
}

fn masked_attribute(key: &Interned, value: &Interned) -> Interned {
    // Thousands of nodes have nearly the same attributes, and masking is slow.
    static MASKED: LazyLock<Mutex<HashMap<[Interned; 2], Interned>>> =
        LazyLock::new(Mutex::default);
    let mut known = MASKED.lock().unwrap_or_else(PoisonError::into_inner);
    let masked = known.entry([key.clone(), value.clone()]).or_insert_with(|| {
        // A cloud machine's metadata holds start-up scripts and keys.
        let is_script = key.contains("gce.attr.") && value.contains(char::is_whitespace);
        match secret::is_cloud_meta(key) {
            true if is_script || secret::looks_secret(key) => secret::MASK.into(),
            _ => secret::mask_label(key, value).as_str().into(),
        }
    });
    masked.clone()
}

impl Answer for DynamicVolume {
    fn is_valid(&self) -> bool {
        !self.id.is_empty()
    }
}

impl Answer for NodeUsage {}
