//! What only an upgrade check reads. The text of a job file or a policy is never kept.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Policy;
use crate::parse::job::{Written, written};
use crate::parse::policy::{Flaw, flaws};
use crate::snapshot::Answer;

kept! {
    /// The file that a job was submitted with. The servers store it from Nomad 1.6.
    pub struct JobSource {
        #[serde(skip_serializing)]
        pub source: String,
        /// `hcl1`, `hcl2` or `json`.
        pub format: String,
        /// `None` for JSON.
        pub keys: Option<Vec<Written>>,
    }

    pub struct AllocUsage {
        pub tasks: BTreeMap<String, TaskUsage>,
    }

    pub struct TaskUsage {
        /// By process ID.
        pub pids: BTreeMap<String, ResourceUsage>,
    }

    pub struct ResourceUsage {
        pub memory_stats: MemoryUsage,
    }

    pub struct MemoryUsage {
        /// In bytes.
        #[serde(rename = "RSS")]
        pub rss: i64,
    }
}

/// Each flaw has its line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PolicyFlaws(pub Vec<(Flaw, usize)>);

impl TaskUsage {
    /// In MB. Processes share memory, so a sum would be too high. The oldest process is Nomad's
    /// executor, which does not count against the task's limit.
    pub fn largest_process(&self) -> Option<i64> {
        let oldest = self.pids.keys().min_by_key(|pid| (pid.len(), *pid));
        let own = self.pids.iter().filter(|(pid, _)| Some(*pid) != oldest);
        own.map(|(_, usage)| usage.memory_stats.rss >> 20).max()
    }
}

impl Answer for JobSource {
    fn scrub(&mut self) {
        let source = std::mem::take(&mut self.source);
        self.keys = self.format.starts_with("hcl").then(|| written(&source));
    }

    fn is_valid(&self) -> bool {
        ["hcl1", "hcl2", "json"].contains(&self.format.as_str())
    }
}

impl Answer for PolicyFlaws {
    fn decode(body: &[u8]) -> Option<(Self, usize)> {
        let (policy, _) = Policy::decode(body)?;
        Some((Self(flaws(&policy.rules)?), 0))
    }
}

impl Answer for AllocUsage {}
