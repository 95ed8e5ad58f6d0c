//! The states through which one fault causes another. A rule names states, never another rule.

use super::Subject;
use crate::facts::{Group, JobKey};
use crate::snapshot::Product;

/// A Nomad node's ID.
pub type NodeId = String;

/// Each state has a subject, so that one subject's fault cannot explain another subject's symptom.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum State {
    NoLeader(Product),
    SchedulingPaused(Product),
    /// By the server's name, without its region.
    ServerMissing(Product, String),
    /// The gossip member with this name keeps failing and coming back.
    MemberFlaps(Product, String),
    /// The server with this Raft address is a peer without a vote.
    ServerNotVoting(Product, String),
    /// This Consul datacenter cannot reach the datacenter with this name.
    DatacenterUnreachable(String),
    /// Other agents refuse the certificate of the agent that nclu talks to.
    CertificateRefused(Product),

    /// The cluster refuses the agent with this name, or the agent refuses the cluster.
    AgentRefused(Product, String),
    /// The agent with this name is not running, or is out of its cluster.
    AgentMissing(Product, String),
    /// Consul's catalog refuses the updates of the agent with this name.
    CatalogRefuses(String),
    /// An agent advertises this IP address, which does not lead to the agent.
    AddressWrong(Product, String),
    /// Fewer servers have joined than a first election needs.
    ServersApart(Product),
    /// The node's Nomad client cannot use Consul or Vault.
    NotDetected(NodeId, Product),

    /// The node's Nomad agent is not running, and would refuse its files.
    AgentCannotStart(NodeId),
    /// The node is down, so its allocations are lost.
    NodeDown(NodeId),
    /// The node keeps going down and coming back.
    NodeFlaps(NodeId),
    /// The node is down, draining or ineligible.
    NodeTakesNoWork(NodeId),
    DiskFull(NodeId),
    /// A task driver does not work on the node.
    DriverDown {
        node: NodeId,
        driver: String,
    },
    /// The node reports far less CPU or disk than it should.
    FingerprintWrong(NodeId),
    /// The node's Consul agent is dead, shared, or out of step with the catalog.
    ConsulUnusable(NodeId),
    /// The node cannot resolve `.consul` names.
    DnsBroken(NodeId),
    /// The node's agent runs without a setting that its files have. The key is dotted, such as
    /// `client.host_network.NAME`, `client.meta.KEY` or `plugin.NAME`.
    SettingMissing {
        node: NodeId,
        key: String,
    },

    /// By the name of the node in Consul.
    ConsulAgentDown(String),
    /// The DNS port of the Consul agent with this name does not resolve passing services.
    ConsulDnsFails(String),
    /// The catalog keeps entries that the Consul agent with this name has removed.
    CatalogStale(String),
    /// The proxy of this mesh service gets no configuration from Consul.
    ProxyUnconfigured(Subject),
    /// A template of the group cannot render.
    TemplateBlocked(GroupKey),
    /// By the CSI plugin's ID.
    PluginDown(String),
    /// An allocation that is gone still holds this CSI volume.
    VolumeClaimed(Subject),
    /// Clients find no passing instance. Only a service in Nomad's registry has a namespace.
    ServiceDown(Subject),
    /// A Consul token of one of the group's allocations no longer exists.
    TokenLost(GroupKey),
    /// A Consul token of the group no longer exists, or does not allow what the group needs.
    TokenUnusable(GroupKey),
    /// An expression in one of the group's templates fails.
    TemplateFails(GroupKey),
    /// Vault is sealed, or the group's node cannot reach Vault.
    VaultUnusable(GroupKey),
    /// The Vault token of one of the group's tasks was revoked, or expires while the task runs.
    VaultTokenLost(GroupKey),

    /// The node's Nomad client cannot connect to Vault.
    VaultOutOfReach(NodeId),
    /// A new allocation of the group would not start on any node, even if the old ones still run.
    /// By the job's version. A rule that explains this belongs in `what_if/cannot_start`.
    CannotStart(GroupKey, u64),

    /// Connections to a service's address do not arrive at its task. By group and service name.
    PortUnreachable(GroupKey, String),
    /// A service that the group uses has no instance for the group, or refuses its calls. This
    /// explains only a failure of the group for which no other cause was found.
    UsedServiceFails(GroupKey),

    // The stages of a group's lifecycle, in order. Each stage can cause the next.
    /// Some of the group's allocations have no node.
    Unplaced(GroupKey),
    /// Something keeps the group's tasks from starting or staying up.
    TasksCannotRun(GroupKey),
    /// Fewer allocations run than should.
    NotRunning(GroupKey),
    /// Something keeps the group's checks from passing, or its services from being registered.
    ChecksCannotPass(GroupKey),
    /// The group runs, but its checks fail.
    Unhealthy(GroupKey),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupKey(JobKey, String);

impl From<Group<'_>> for GroupKey {
    fn from(group: Group) -> Self {
        Self(group.job_key(), group.name.clone())
    }
}

impl GroupKey {
    /// For a run of a periodic or parameterized job, the same group in the parent job.
    pub fn as_written(group: Group) -> Self {
        Self(JobKey::origin(group.job), group.name.clone())
    }

    pub fn job(&self) -> &JobKey {
        &self.0
    }
}

impl State {
    pub fn used_service_fails(group: Group) -> Self {
        Self::UsedServiceFails(GroupKey::as_written(group))
    }

    pub fn cannot_start(group: Group) -> Self {
        Self::CannotStart(group.into(), group.job.version)
    }

    pub fn setting_missing(node_id: &str, key: impl Into<String>) -> Self {
        Self::SettingMissing { node: node_id.to_owned(), key: key.into() }
    }
}
