//! The things on a node that allocations of different groups compete for.

use std::fmt;

use super::Resource;
use crate::facts::JobKey;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Supply {
    Resource(Resource),
    /// An address is given by its position among the node's addresses.
    Port {
        address: usize,
        port: i64,
    },
    DynamicPorts {
        address: usize,
    },
    /// By the positions of the models among the node's devices.
    Devices(Vec<usize>),
    /// A device type of which the node has several models.
    DeviceType(String),
    /// The constraint at this path of the job.
    DistinctHosts(JobKey, String),
    DistinctProperty(JobKey, String),
    /// By the name of a host volume that allows one writer.
    VolumeWriter(String),
    /// By the ID of a plugin that limits its volumes on a node.
    CsiVolumes(String),
}

/// How much of a supply is free, and how much one allocation takes.
#[derive(Clone, Debug)]
pub struct Share {
    pub supply: Supply,
    pub free: i64,
    pub asked: i64,
}

impl Supply {
    /// For a supply of which each allocation takes one.
    pub fn for_each_alloc(self, room: usize) -> Share {
        Share { supply: self, free: room as i64, asked: 1 }
    }

    /// Whether nclu overstates what an allocation takes, because that depends on the scheduler's
    /// choices. Such a supply can prevent the answer "fits", but never proves "cannot fit".
    pub fn is_overstated(&self) -> bool {
        matches!(self, Self::DeviceType(_) | Self::CsiVolumes(_))
    }

    /// The words after an amount.
    pub fn unit(&self) -> String {
        match self {
            Self::Resource(resource) => resource.unit().to_owned(),
            Self::DynamicPorts { .. } | Self::Devices(_) => self.to_string(),
            _ => format!("of {self}"),
        }
    }
}

impl fmt::Display for Supply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Resource(Resource::Cpu) => f.write_str("cpu"),
            Self::Resource(Resource::Cores) => f.write_str("cores"),
            Self::Resource(Resource::Memory) => f.write_str("memory"),
            Self::Resource(Resource::Disk) => f.write_str("disk"),
            Self::Resource(Resource::Allocations) => f.write_str("places under node_max_allocs"),
            Self::Port { port, .. } => write!(f, "port {port}"),
            Self::DynamicPorts { .. } => f.write_str("dynamic ports"),
            Self::Devices(_) | Self::DeviceType(_) => f.write_str("devices"),
            Self::DistinctHosts(..) => f.write_str("the places that distinct_hosts allows"),
            Self::DistinctProperty(..) => f.write_str("the places that distinct_property allows"),
            Self::VolumeWriter(name) => write!(f, "host volume \"{name}\""),
            Self::CsiVolumes(plugin) => write!(f, "the volumes that plugin \"{plugin}\" allows"),
        }
    }
}
