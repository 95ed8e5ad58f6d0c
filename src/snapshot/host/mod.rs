//! The machine that nclu runs on: its agents, their files and its addresses.

pub mod agent;
pub mod files;
pub mod network;
mod reported;
pub mod sockets;
pub mod usage;
pub mod vault;

use std::net::IpAddr;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

pub use reported::{Reported, reports_reloads};

use super::{Answer, Product, Snapshot, Time};
use crate::parse::agent::flags::Flag;
use crate::parse::agent::{Document, SyntaxError};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    pub name: String,
    pub addresses: Vec<Address>,
    pub agents: Vec<LocalAgent>,
    /// When the host was read, on the same clock as the times of its processes and files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_at: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address {
    pub interface: String,
    pub ip: IpAddr,
    pub prefix: u8,
}

/// What an agent on this host would read if it started now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalAgent {
    pub product: Product,
    pub process: Option<Process>,
    /// The agent's configuration files and directories, in order.
    pub paths: Vec<String>,
    pub paths_from: PathsFrom,
    /// The files that the agent loads, in load order, and the files that it skips.
    pub files: Vec<ConfigFile>,
    /// The IDs in the agent's data directory, which identify the agent to the cluster.
    pub ids: Vec<String>,
    /// Paths that the agent's settings name and that do not exist.
    pub absent: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PathsFrom {
    Process,
    Operator,
    /// The operator gave the paths, and the agent that runs on this host reads other paths.
    Unrelated,
    /// No process was found, so the paths are the defaults of the official packages.
    Convention,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub started: Option<Time>,
    pub flags: Vec<Flag>,
    /// If true, the process's paths are paths inside the container.
    pub in_container: bool,
    /// The systemd service that runs the process.
    pub unit: Option<String>,
    /// The ports that Consul's files turn on, and on which nothing listens in Consul's network.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub closed_ports: Vec<u16>,
    /// Whether a signal such as SIGSTOP has paused the process.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_paused: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConfigFile {
    pub path: String,
    pub skipped: Option<Skip>,
    /// When the file, or a link or directory that leads to the file, last changed.
    pub changed: Option<Time>,
    /// When the file itself or its link last changed. `None` in older snapshots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited: Option<Time>,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    Subfolder,
    Extension,
    /// Consul checks the extension of a link's target, not of the link.
    TargetExtension,
    EditorFile,
    /// Near the agent's paths, but not in any of them.
    Outside,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Parsed(Document),
    Invalid(SyntaxError),
    Missing,
    Unreadable(String),
    /// A skipped file that is not configuration for this agent. Its content is not kept.
    Other,
}

/// The name of a piece of configuration that Consul is given with `-hcl`.
pub const HCL_FLAG: &str = "-hcl";

impl LocalAgent {
    pub fn flags(&self) -> &[Flag] {
        self.process.as_ref().map_or(&[], |process| &process.flags)
    }

    pub fn is_dev(&self) -> bool {
        self.flags().iter().any(|flag| flag.name == "dev" || flag.name.starts_with("dev-"))
    }

    pub fn loaded(&self) -> impl Iterator<Item = &ConfigFile> {
        self.files.iter().filter(|file| file.skipped.is_none())
    }

    /// True only when the running process is known to have read this file as it is now.
    pub fn started_with(&self, path: &str) -> bool {
        let started = self.process.as_ref().and_then(|process| process.started);
        let changed = self.loaded().find(|file| file.path == path).and_then(|file| file.changed);
        self.paths_from == PathsFrom::Process
            && changed.zip(started).is_some_and(|(changed, started)| changed < started)
    }
}

impl Host {
    pub fn has_address(&self, ip: &str) -> bool {
        ip.parse().is_ok_and(|ip: IpAddr| self.addresses.iter().any(|own| own.ip == ip))
    }

    /// The age of a timestamp from this host's clock, which may differ from the cluster's clock.
    pub fn age(&self, time: Time, snapshot: &Snapshot) -> SignedDuration {
        // A snapshot without `read_at` was taken by this host's clock.
        self.read_at.unwrap_or(snapshot.taken).since(time)
    }

    /// How many configuration files were read.
    pub fn file_count(&self) -> usize {
        let files = self.agents.iter().flat_map(|agent| &agent.files);
        files
            .filter(|file| matches!(file.content, Content::Parsed(_) | Content::Invalid(_)))
            .count()
    }
}

impl Answer for Host {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_on_this_host_does_not_depend_on_the_clusters_clock() {
        let at = |second| Time(jiff::Timestamp::from_second(second).unwrap());
        let snapshot = Snapshot { taken: at(3700), ..Snapshot::default() };
        let age = |read_at| Host { read_at, ..Host::default() }.age(at(90), &snapshot).as_secs();
        assert_eq!([age(Some(at(100))), age(None)], [10, 3610]);
    }
}
