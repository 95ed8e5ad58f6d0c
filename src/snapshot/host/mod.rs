//! The machine that nclu runs on: its agents, their files and its addresses.

mod reported;

use std::net::IpAddr;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

pub use reported::Reported;

use super::{Answer, Product, Snapshot, Time};
use crate::parse::agent::flags::Flag;
use crate::parse::agent::{Document, SyntaxError};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    pub name: String,
    pub addresses: Vec<Address>,
    pub agents: Vec<LocalAgent>,
    /// By this host's clock, as the times of its processes and files are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_at: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address {
    pub interface: String,
    pub ip: IpAddr,
    pub prefix: u8,
}

/// What an agent here would read if it started now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalAgent {
    pub product: Product,
    pub process: Option<Process>,
    /// The files and folders that it is pointed at, in order.
    pub paths: Vec<String>,
    pub paths_from: PathsFrom,
    /// Those that it loads, in that order, and those that it passes over.
    pub files: Vec<ConfigFile>,
    /// The IDs in its data folder, by which the cluster knows it.
    pub ids: Vec<String>,
    /// Paths that its settings name and that do not exist.
    pub absent: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PathsFrom {
    Process,
    Operator,
    /// The operator named them, and the agent that runs here reads others.
    Unrelated,
    /// No process was found, and this is where the packages keep their files.
    Convention,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub started: Option<Time>,
    pub flags: Vec<Flag>,
    /// Then its paths are the container's.
    pub in_container: bool,
    /// The systemd service that runs it.
    pub unit: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConfigFile {
    pub path: String,
    pub skipped: Option<Skip>,
    /// When it, or the name that leads to it, last changed.
    pub changed: Option<Time>,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    Subfolder,
    Extension,
    /// Consul goes by the name of a link's target.
    TargetExtension,
    EditorFile,
    /// Near the agent's paths, and in none of them.
    Outside,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Parsed(Document),
    Invalid(SyntaxError),
    Missing,
    Unreadable(String),
    /// Skipped, and no configuration for this agent: nothing of it is kept.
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
    /// The age of a time that this host's clock gave. That clock may differ from the cluster's.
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
