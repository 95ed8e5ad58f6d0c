//! The states through which one fault causes another. A rule names these, and never another rule.

use crate::facts::{Group, JobKey};
use crate::snapshot::Product;

/// Nodes go by their ID, but for Consul's, which go by name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum State {
    NoLeader(Product),
    SchedulingPaused,
    /// The node's Nomad agent is not running, and would refuse its files.
    AgentCannotStart(String),
    /// The node is dead, so that what ran on it is lost.
    NodeDown(String),
    /// The node takes no new work: it is down, draining or ineligible.
    NodeOut(String),
    DiskFull(String),
    /// The node reports far less CPU or disk than it has.
    CapacityMisread(String),
    /// The agent at hand is refused by the others.
    HandshakeFails,
    /// The node's Consul agent is dead, shared, or out of step with the catalog.
    ConsulAgentFaulty(String),
    /// The node's agent lacks a setting that its files have, by dotted key: `client.host_network.NAME`,
    /// `client.host_volume.NAME`, `client.meta.KEY`, `plugin.NAME` and so on.
    SettingLost {
        node: String,
        key: String,
    },
    PluginDown(String),
    /// An allocation that is gone still holds this CSI volume.
    VolumeClaimed(String),
    /// `.consul` names do not resolve.
    DnsBroken,

    // A group's life, in order. Each stage can cause the next.
    /// Some of its allocations have no node.
    Unplaced(GroupKey),
    /// Something keeps its tasks from starting or staying up.
    TaskHindered(GroupKey),
    /// Fewer allocations run than should.
    NotRunning(GroupKey),
    /// Something keeps its checks from passing, or its services from being registered.
    CheckHindered(GroupKey),
    /// It runs, but its checks fail.
    Unhealthy(GroupKey),

    /// Clients find no passing instance of this service, in either provider.
    ServiceDown(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupKey(JobKey, String);

impl From<Group<'_>> for GroupKey {
    fn from(group: Group) -> Self {
        Self(group.job_key(), group.name.clone())
    }
}

impl State {
    pub fn setting_lost(node_id: &str, key: impl Into<String>) -> Self {
        Self::SettingLost { node: node_id.to_owned(), key: key.into() }
    }
}
