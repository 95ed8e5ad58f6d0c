//! What a group needs of a node, and what a node has instead.

use std::fmt;

use crate::snapshot::nomad::Constraint;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    /// Ready, eligible and not draining.
    InService,
    Datacenter(Vec<String>),
    Pool(String),
    Constraint(Written),
    Driver(String),
    Dependency(Dependency),
    NetworkMode(String),
    HostNetwork(String),
    HostVolume(String),
    CsiVolume {
        id: String,
        plugin: String,
        snag: CsiSnag,
    },
    Device(String),
    Resource(Resource, i64),
    Port(i64),
    Distinct(Written),
}

/// A constraint, and its place in the job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Written {
    pub constraint: Constraint,
    pub path: String,
}

/// What a constraint that the servers inject stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dependency {
    Consul,
    ConsulGrpc,
    Vault,
    CniPlugins,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CsiSnag {
    NotFound,
    ControllerDown,
    NodePlugin,
    Topology,
    Claimed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    Cpu,
    Cores,
    Memory,
    Disk,
    Allocations,
}

#[derive(Clone, Debug)]
pub struct Unmet {
    pub need: Need,
    /// The node's real value.
    pub has: String,
    /// Only what runs there now is in the way.
    pub for_now: bool,
    /// The node was never given it, which for a system job is a usual way to leave a node out.
    pub by_design: bool,
}

impl Need {
    pub fn but(&self, has: impl Into<String>) -> Unmet {
        Unmet { need: self.clone(), has: has.into(), for_now: false, by_design: false }
    }

    /// Whether it says which nodes are meant, rather than what those must have.
    pub fn selects(&self) -> bool {
        matches!(self, Self::InService | Self::Datacenter(_) | Self::Pool(_) | Self::Constraint(_))
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::InService => write!(f, "ready and eligible"),
            Self::Datacenter(patterns) => write!(f, "datacenter {}", patterns.join(" or ")),
            Self::Pool(pool) => write!(f, "node pool {pool}"),
            Self::Distinct(written) if written.constraint.operand == "distinct_hosts" => {
                write!(f, "distinct_hosts")
            }
            Self::Constraint(written) | Self::Distinct(written) => {
                write!(f, "{}", written.constraint)
            }
            Self::Driver(name) => write!(f, "driver {name}"),
            Self::Dependency(Dependency::Consul) => write!(f, "a Consul agent"),
            Self::Dependency(Dependency::ConsulGrpc) => write!(f, "Consul's gRPC port"),
            Self::Dependency(Dependency::Vault) => write!(f, "Vault"),
            Self::Dependency(Dependency::CniPlugins) => write!(f, "the CNI plugins"),
            Self::NetworkMode(mode) => write!(f, "network mode {mode}"),
            Self::HostNetwork(name) => write!(f, "host network \"{name}\""),
            Self::HostVolume(name) => write!(f, "host volume \"{name}\""),
            Self::CsiVolume { id, .. } => write!(f, "CSI volume \"{id}\""),
            Self::Device(request) => write!(f, "device {request}"),
            Self::Resource(Resource::Allocations, _) => write!(f, "a place under node_max_allocs"),
            Self::Resource(resource, amount) => write!(f, "{amount} {}", resource.unit()),
            Self::Port(port) => write!(f, "port {port}"),
        }
    }
}

impl Resource {
    pub fn unit(self) -> &'static str {
        match self {
            Self::Cpu => "MHz of cpu",
            Self::Cores => "cores",
            Self::Memory => "MB of memory",
            Self::Disk => "MB of disk",
            Self::Allocations => "allocations",
        }
    }
}
