//! A node's resources, and the share that an allocation holds.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Network, Port};
use crate::snapshot::Answer;

kept! {
    pub struct NodeResources {
        pub cpu: Cpu,
        pub memory: Memory,
        pub disk: Disk,
        pub networks: NodeNetworking,
        pub node_networks: Vec<Interface>,
        pub devices: Vec<Device>,
        pub min_dynamic_port: Option<i64>,
        pub max_dynamic_port: Option<i64>,
    }

    pub struct Cpu {
        pub cpu_shares: i64,
        pub total_cpu_cores: i64,
        pub reservable_cpu_cores: Vec<u16>,
        #[serde(alias = "ReservedCpuCores")]
        pub reserved_cores: Vec<u16>,
    }

    pub struct Memory {
        #[serde(rename = "MemoryMB")]
        pub mb: i64,
    }

    pub struct Disk {
        #[serde(rename = "DiskMB")]
        pub mb: i64,
    }

    pub struct NetworkMode {
        pub mode: String,
    }

    pub struct Interface {
        pub device: String,
        pub addresses: Vec<InterfaceAddress>,
    }

    pub struct InterfaceAddress {
        /// The host network that the address belongs to.
        pub alias: String,
        pub address: String,
        pub reserved_ports: String,
    }

    pub struct Device {
        pub vendor: String,
        pub r#type: String,
        pub name: String,
        pub instances: Vec<DeviceInstance>,
        pub attributes: BTreeMap<String, DeviceAttribute>,
    }

    pub struct DeviceInstance {
        #[serde(rename = "ID")]
        pub id: String,
        pub healthy: bool,
    }

    pub struct DeviceAttribute {
        pub int: Option<i64>,
        pub float: Option<f64>,
        pub string: Option<String>,
        pub bool: Option<bool>,
        pub unit: String,
    }

    /// An allocation's share of its node.
    pub struct Reservation {
        #[serde(rename = "ID")]
        pub id: String,
        pub allocated_resources: Allocated,
        /// Set only when one allocation is read. The list does not have this field.
        pub network_status: NetworkStatus,
    }

    pub struct Allocated {
        pub tasks: IndexMap<String, AllocatedTask>,
        pub task_lifecycles: IndexMap<String, Option<super::Lifecycle>>,
        pub shared: AllocatedShared,
    }

    pub struct AllocatedTask {
        pub cpu: Cpu,
        pub memory: Memory,
        /// The older task-level `network` block.
        pub networks: Vec<Network>,
        pub devices: Vec<AllocatedDevice>,
    }

    pub struct AllocatedDevice {
        #[serde(rename = "DeviceIDs")]
        pub ids: Vec<String>,
    }

    pub struct AllocatedShared {
        #[serde(rename = "DiskMB")]
        pub disk_mb: i64,
        pub ports: Vec<Port>,
    }

    pub struct NetworkStatus {
        pub address: String,
        #[serde(rename = "AddressIPv6")]
        pub address_ipv6: String,
    }
}

/// The `Networks` key is a list of modes in a node's resources, and an object in its reserved
/// resources.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum NodeNetworking {
    Modes(Vec<NetworkMode>),
    Reserved {
        #[serde(rename = "ReservedHostPorts", default)]
        ports: String,
    },
}

impl Default for NodeNetworking {
    fn default() -> Self {
        Self::Modes(Vec::new())
    }
}

impl NodeResources {
    /// Each address that ports can be allocated on, with its interface.
    pub fn addresses(&self) -> impl Iterator<Item = (&Interface, &InterfaceAddress)> {
        self.node_networks
            .iter()
            .flat_map(|nic| nic.addresses.iter().map(move |address| (nic, address)))
    }
}

impl Allocated {
    /// Each address and port that no other allocation can have.
    pub fn ports(&self) -> impl Iterator<Item = (&String, i64)> {
        let shared = self.shared.ports.iter().filter(|port| !port.ignore_collision);
        let networks = self.tasks.values().flat_map(|task| &task.networks);
        let of_tasks =
            networks.flat_map(|network| network.ports().map(|port| (&network.ip, port.value)));
        shared.map(|port| (&port.host_ip, port.value)).chain(of_tasks)
    }
}

impl Answer for Reservation {
    fn scrub(&mut self) {
        // There can be 100,000 of these, and spare capacity would double their size.
        let held = &mut self.allocated_resources;
        held.task_lifecycles.retain(|_, lifecycle| lifecycle.is_some());
        held.task_lifecycles.shrink_to_fit();
        held.tasks.shrink_to_fit();
        held.shared.ports.shrink_to_fit();
    }

    fn is_valid(&self) -> bool {
        !self.id.is_empty()
    }
}
