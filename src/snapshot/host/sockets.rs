//! The sockets that listen on this host, in its own network and in the networks of its tasks.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use crate::snapshot::Answer;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sockets {
    pub networks: Vec<Network>,
}

/// A network namespace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    /// Whether nclu itself runs in this network.
    pub is_host: bool,
    /// Without loopback and link-local addresses.
    pub addresses: Vec<IpAddr>,
    pub listeners: Vec<Listener>,
    /// The processes of Nomad's tasks, one for each task and process name.
    pub processes: Vec<Owner>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listener {
    pub protocol: Protocol,
    pub address: SocketAddr,
    /// `None` for a socket of the kernel, or of a process that nclu may not inspect.
    pub owner: Option<Owner>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Tcp,
    Udp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Owner {
    pub pid: i32,
    /// The kernel's name for the process: at most 15 bytes, and no arguments.
    pub name: String,
    /// The systemd service that runs the process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskId>,
    /// How many processes of the task's own control group the kernel has killed for memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oom_kills: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TaskId {
    pub alloc: String,
    pub name: String,
}

impl Owner {
    /// The name of the process's task, if the process belongs to this allocation.
    pub fn task_in(&self, alloc_id: &str) -> Option<&str> {
        self.task.as_ref().filter(|task| task.alloc == alloc_id).map(|task| task.name.as_str())
    }
}

impl Listener {
    pub fn port(&self) -> i64 {
        self.address.port().into()
    }

    /// The name of the owner's task, if the owner belongs to this allocation.
    pub fn task_in(&self, alloc_id: &str) -> Option<&str> {
        self.owner.as_ref()?.task_in(alloc_id)
    }

    /// Whether the socket takes connections to this address. By default, `::` takes IPv4 too.
    pub fn accepts(&self, ip: IpAddr) -> bool {
        let own = self.address.ip();
        own == ip || own.is_unspecified() && (own.is_ipv6() || ip.is_ipv4())
    }
}

impl Network {
    /// Whether connections to this address end in this network.
    pub fn has_address(&self, ip: IpAddr) -> bool {
        self.addresses.contains(&ip) || self.is_host && ip.is_loopback()
    }
}

impl Sockets {
    pub fn of_host(&self) -> Option<&Network> {
        self.networks.iter().find(|network| network.is_host)
    }

    /// The network in which a task of this allocation runs.
    pub fn of_task(&self, alloc_id: &str, task: &str) -> Option<&Network> {
        let is_task = |process: &Owner| process.task_in(alloc_id) == Some(task);
        self.networks.iter().find(|network| network.processes.iter().any(is_task))
    }
}

/// `0.0.0.0:80 (nginx)`, `[::]:53/udp (dnsmasq)`.
impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.address, if self.protocol == Protocol::Udp { "/udp" } else { "" })?;
        self.owner.iter().try_for_each(|owner| write!(f, " ({})", owner.name))
    }
}

impl Answer for Sockets {}
