//! CSI plugins and volumes. Secrets, parameters and context are never decoded.

use std::collections::BTreeMap;

use crate::parse::error::Message;
use crate::snapshot::{Answer, Keys};

kept! {
    pub struct PluginStub {
        #[serde(rename = "ID")]
        pub id: String,
    }

    pub struct Plugin {
        #[serde(rename = "ID")]
        pub id: String,
        pub controller_required: bool,
        pub controllers_healthy: i64,
        pub controllers_expected: i64,
        pub nodes_healthy: i64,
        pub nodes_expected: i64,
        /// By node ID.
        pub controllers: BTreeMap<String, NodePlugin>,
        pub nodes: BTreeMap<String, NodePlugin>,
        /// By namespace and job ID.
        pub controller_jobs: BTreeMap<String, BTreeMap<String, PluginJob>>,
        pub node_jobs: BTreeMap<String, BTreeMap<String, PluginJob>>,
    }

    pub struct PluginJob {
        pub expected: i64,
    }

    pub struct NodePlugin {
        #[serde(rename = "AllocID")]
        pub alloc_id: String,
        pub healthy: bool,
        pub health_description: Message,
        pub node_info: NodePluginInfo,
    }

    pub struct NodePluginInfo {
        pub max_volumes: i64,
        pub accessible_topology: Topology,
    }

    pub struct Topology {
        pub segments: BTreeMap<String, String>,
    }

    pub struct Volume {
        #[serde(rename = "ID")]
        pub id: String,
        pub name: String,
        pub namespace: String,
        #[serde(rename = "PluginID")]
        pub plugin_id: String,
        pub schedulable: bool,
        /// Empty while the volume has no claims.
        pub access_mode: String,
        pub topologies: Vec<Option<Topology>>,
        /// Only in the list.
        pub current_readers: usize,
        pub current_writers: usize,
        /// By allocation ID. Only when one volume is read.
        pub read_allocs: Keys,
        pub write_allocs: Keys,
    }
}

impl Volume {
    /// A claim that outlives its allocation shows in the list only as an access mode.
    pub fn is_claimed(&self) -> bool {
        self.current_readers + self.current_writers > 0 || !self.access_mode.is_empty()
    }

    /// The IDs of the allocations that claim the volume.
    pub fn claims(&self) -> impl Iterator<Item = &str> {
        self.write_allocs.keys().chain(self.read_allocs.keys()).map(String::as_str)
    }
}

impl std::fmt::Display for Topology {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let segments = self.segments.iter().map(|(key, value)| format!("{key}={value}"));
        f.write_str(&crate::text::prose::list(segments))
    }
}

impl Answer for PluginStub {
    fn is_valid(&self) -> bool {
        !self.id.is_empty()
    }
}

impl Answer for Plugin {
    fn is_valid(&self) -> bool {
        !self.id.is_empty()
    }
}

impl Answer for Volume {
    fn is_valid(&self) -> bool {
        !self.id.is_empty()
    }
}
