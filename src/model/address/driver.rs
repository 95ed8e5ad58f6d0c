//! The network that a task's driver creates. The servers never learn its address.

use serde_json::Value;

use crate::facts::Group;
use crate::snapshot::nomad::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriverNetwork {
    /// The driver reports no network.
    Absent,
    /// The driver reports a network without an address: the task uses the host's or the group's
    /// network.
    Shared,
    Private,
    /// `address_mode = "auto"` registers the driver's address.
    Advertised,
    /// A driver that nclu does not know. Only the registry shows which address the driver gave.
    Unknown,
}

impl DriverNetwork {
    /// A service of the group has no task, and so no driver.
    pub fn of(group: Group, task: Option<&Task>) -> Self {
        let Some(task) = task else { return Self::Absent };
        match task.driver.as_str() {
            "raw_exec" | "exec" | "exec2" | "java" => Self::Absent,
            "docker" => Self::of_docker(group, task),
            _ => Self::Unknown,
        }
    }

    fn of_docker(group: Group, task: &Task) -> Self {
        let wants_ipv6 = task
            .config
            .get("advertise_ipv6_address")
            .is_some_and(|set| *set == true || *set == "true");
        match task.network_mode() {
            mode if mode.contains("${") => Self::Unknown,
            "" if group.network_mode() != "host" => Self::Shared,
            mode if matches!(mode, "host" | "none") || mode.starts_with("container:") => {
                Self::Shared
            }
            "" | "default" | "bridge" | "nat" if !wants_ipv6 => Self::Private,
            _ => Self::Advertised,
        }
    }

    /// Whether the task is known to have an address other than its host's.
    pub fn is_own(self) -> bool {
        matches!(self, Self::Private | Self::Advertised)
    }
}

impl Task {
    /// The driver's `network_mode`, or nothing.
    pub fn network_mode(&self) -> &str {
        self.config.get("network_mode").and_then(Value::as_str).unwrap_or_default()
    }

    /// The port inside the task for a label, from the older `port_map`: a map, or a list of maps.
    pub fn mapped_port(&self, label: &str) -> Option<i64> {
        let map = self.config.get("port_map")?;
        let port = map
            .as_array()
            .map_or(map.get(label), |maps| maps.iter().find_map(|map| map.get(label)))?;
        port.as_i64().or_else(|| port.as_str()?.parse().ok())
    }

    /// Whether Docker forwards this host port into the container.
    pub fn publishes(&self, label: &str) -> bool {
        let may_match =
            |port: &Value| port.as_str().is_none_or(|port| port == label || port.contains("${"));
        let is_listed =
            |ports: &Value| ports.as_array().is_none_or(|ports| ports.iter().any(may_match));
        self.config.get("ports").is_some_and(is_listed)
            || self
                .resources
                .networks
                .iter()
                .flat_map(|network| network.ports())
                .any(|port| port.label == label)
    }
}
