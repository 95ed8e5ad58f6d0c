//! What a group needs of a node, and what a node has instead.

use std::fmt;

use super::Share;
use crate::facts::JobKey;
use crate::snapshot::nomad::{Alloc, Allocated, Constraint};
use crate::text::prose::{count, list};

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
        problem: CsiProblem,
    },
    Device(String),
    Resource(Resource, i64),
    Port(i64),
    DynamicPorts(usize),
    Distinct(Written),
}

/// A constraint, and its path in the job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Written {
    pub constraint: Constraint,
    pub path: String,
}

/// The dependency behind an implicit constraint, which the servers add to a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dependency {
    Consul,
    ConsulGrpc,
    Vault,
    CniPlugins,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CsiProblem {
    NotFound,
    ControllerDown,
    NodePlugin,
    Topology,
    Claimed,
}

/// Why a group cannot use a host volume that a node has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum VolumeProblem {
    /// The servers do not have the dynamic volume in the job's namespace.
    NotInNamespace,
    /// With the volume's state.
    NotReady(String),
    /// Each mode is an access mode and an attachment mode, as text.
    NoCapability {
        wanted: String,
        offered: Vec<String>,
    },
    /// The request's `read_only` contradicts this access mode.
    ReadOnlyDiffers(String),
    StickyOnStatic,
    /// The volume allows one writer. With the job that writes, if any job does.
    OneWriter(Option<JobKey>),
}

impl fmt::Display for VolumeProblem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotInNamespace => f.write_str("dynamic, and not in the job's namespace"),
            Self::NotReady(state) => write!(f, "dynamic, and in state {state}"),
            Self::NoCapability { offered, .. } => write!(f, "only for {}", list(offered)),
            Self::ReadOnlyDiffers(mode) => write!(f, "dynamic, and read_only does not suit {mode}"),
            Self::StickyOnStatic => f.write_str("static, so it cannot be sticky"),
            Self::OneWriter(Some(job)) => write!(f, "for one writer, and in use by {job}"),
            Self::OneWriter(None) => f.write_str("for only one writer"),
        }
    }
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
    pub has: Actual,
    /// Only the allocations that now run on the node block the need.
    pub temporary: bool,
    /// The node was never set up for the need. This is a common way to exclude a node from a
    /// system job.
    pub by_design: bool,
    /// How much the node has free, if the need is for a resource.
    pub free: Option<i64>,
}

/// What a node has instead of what is needed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Actual {
    /// The value of a constraint's attribute.
    Value(String),
    NotSet,
    /// The node's datacenter or node pool.
    Name(String),
    PortHeld {
        alloc: String,
        job: JobKey,
    },
    /// The number of the node's addresses on which the port is free.
    PortFree(usize),
    /// With the key of the client's setting that reserves the port.
    PortReserved(String),
    Volume(VolumeProblem),
    /// A driver that the client's config turns off, and how Nomad describes it.
    DriverDisabled(String),
    /// A description for the reader. No rule parses this text.
    Text(String),
}

impl Actual {
    pub fn of_attribute(value: Option<&str>) -> Self {
        value.map_or(Self::NotSet, |value| Self::Value(value.to_owned()))
    }

    /// The value or name, as a job would have to write it.
    pub fn value(&self) -> Option<&str> {
        match self {
            Self::Value(value) | Self::Name(value) => Some(value),
            _ => None,
        }
    }
}

impl<T: Into<String>> From<T> for Actual {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

impl fmt::Display for Actual {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Value(value) => write!(f, "\"{value}\""),
            Self::NotSet => f.write_str("not set"),
            Self::Name(text) | Self::DriverDisabled(text) | Self::Text(text) => f.write_str(text),
            Self::PortHeld { alloc, job } => write!(f, "held by allocation {alloc} of {job}"),
            Self::PortReserved(_) => f.write_str("reserved in the client's configuration"),
            Self::Volume(problem) => write!(f, "{problem}"),
            Self::PortFree(room) => write!(f, "free for only {}", count(*room, "allocation")),
        }
    }
}

impl Need {
    pub fn unmet(&self, has: impl Into<Actual>) -> Unmet {
        Unmet {
            need: self.clone(),
            has: has.into(),
            temporary: false,
            by_design: false,
            free: None,
        }
    }

    /// Whether the need selects nodes, rather than stating what the selected nodes must have.
    pub fn selects(&self) -> bool {
        matches!(
            self,
            Self::InService
                | Self::Datacenter(_)
                | Self::Pool(_)
                | Self::Constraint(_)
                | Self::Distinct(_)
        )
    }
}

/// This text is part of subjects and fingerprints, which baselines store. It must not change.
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
            Self::DynamicPorts(number) => f.write_str(&count(*number, "dynamic port")),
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

/// How many more allocations one need allows on a node, and what blocks the next allocation.
pub struct Bound {
    pub room: usize,
    pub unmet: Unmet,
    pub share: Share,
}

/// An allocation that reserves part of a node's resources.
pub type Holder<'a> = (&'a Alloc, &'a Allocated);
