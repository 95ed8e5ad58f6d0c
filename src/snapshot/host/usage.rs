//! How much of its limits an agent on this host uses.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::sockets::Owner;
use crate::snapshot::Answer;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentUsage {
    pub open_files: Option<OpenFiles>,
    /// The TCP listeners on the agent's API, RPC and gossip ports.
    pub listeners: Vec<SocketAddr>,
    /// For each of those ports, the address with the most connections. nclu's own do not count.
    pub callers: Vec<Caller>,
    pub disks: Vec<Disk>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OpenFiles {
    pub count: u64,
    /// The soft limit.
    pub limit: u64,
    #[serde(default)]
    pub hard_limit: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub port: u16,
    pub ip: IpAddr,
    pub connections: u64,
}

/// A process on this host that has connections to an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub owner: Owner,
    pub connections: usize,
}

/// The file system under one of the agent's directories, as the agent sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Disk {
    /// The setting that names the directory.
    pub key: String,
    pub mount_point: Option<String>,
    pub size: u64,
    pub available: u64,
    /// `None` for a file system without a fixed number of inodes.
    pub free_inodes: Option<u64>,
    pub is_read_only: bool,
}

impl Answer for AgentUsage {}
impl Answer for Holder {}
