//! Namespaces, and what they allow.

use crate::snapshot::Answer;

kept! {
    pub struct Namespace {
        /// Always empty, but a part of the snapshot's format.
        #[serde(rename = "ID")]
        pub id: String,
        pub name: String,
        pub capabilities: Option<NamespaceCapabilities>,
    }

    pub struct NamespaceCapabilities {
        pub enabled_task_drivers: Vec<String>,
        pub disabled_task_drivers: Vec<String>,
        pub enabled_network_modes: Vec<String>,
        pub disabled_network_modes: Vec<String>,
    }
}

impl Answer for Namespace {
    fn scrub(&mut self) {
        self.capabilities.get_or_insert_default();
    }
}
