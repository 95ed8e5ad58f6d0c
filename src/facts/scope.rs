//! The part of the cluster that a question is about.

use std::sync::Arc;

use jiff::SignedDuration;

use super::{JobKey, Overlay, Submission};
use crate::snapshot::Product;
use crate::snapshot::nomad::JobStub;

#[derive(Clone, Debug)]
pub struct Scope {
    /// Empty for all jobs. A parent job includes its child jobs.
    pub jobs: Vec<JobKey>,
    /// Whether the servers, the agents and the nodes of those jobs are checked too.
    pub has_surroundings: bool,
    /// Node names. Empty for all nodes.
    pub nodes: Vec<String>,
    pub namespace: Option<String>,
    /// Proposed changes, which are checked as if they had been applied.
    pub overlay: Overlay,
    /// The files of running jobs, so that findings can point at their lines.
    pub job_files: Vec<Arc<Submission>>,
    /// The files in the given directories that seem to hold a job, and were not read.
    pub skipped_files: Vec<String>,
    /// How long something that has just started may fail before that is a problem.
    pub settle: SignedDuration,
    /// The products whose agents on this host are checked, whichever cluster the agents are in. If
    /// empty, only agents of this cluster are checked.
    pub local_agents: Vec<Product>,
    /// The version by which the files of those agents are judged, instead of their own version.
    pub agent_version: Option<String>,
    /// Whether to run the checks that cost a request for each node, even in a large cluster.
    pub asks_every_node: bool,
    /// Whether the question has no answer without Nomad, even if it names no job or node.
    pub is_about_nomad: bool,
    /// The arguments with which `lint` or `config` checks the files again after a fix.
    pub recheck_arguments: Vec<String>,
}

impl Default for Scope {
    fn default() -> Self {
        let (jobs, nodes, namespace, overlay, job_files, local_agents) = Default::default();
        let settle = SignedDuration::from_secs(30);
        Self {
            jobs,
            has_surroundings: false,
            nodes,
            namespace,
            overlay,
            job_files,
            skipped_files: Vec::new(),
            settle,
            local_agents,
            agent_version: None,
            asks_every_node: false,
            is_about_nomad: false,
            recheck_arguments: Vec::new(),
        }
    }
}

impl Scope {
    /// The whole cluster, with the same settle time.
    pub fn widened(&self) -> Self {
        Self { settle: self.settle, ..Self::default() }
    }

    /// Whether the scope selects jobs, so that nodes and agents matter only through those jobs.
    pub fn is_about_jobs(&self) -> bool {
        !self.jobs.is_empty() || !self.overlay.is_empty() || self.namespace.is_some()
    }

    /// Whether the rules on servers, agents and nodes run.
    pub fn has_agents(&self) -> bool {
        self.has_surroundings || !self.is_about_jobs()
    }

    /// A template outside any job is the only overlay that may be for Consul alone.
    pub(super) fn needs_nomad(&self) -> bool {
        self.is_about_nomad
            || self.namespace.is_some()
            || !(self.jobs.is_empty() && self.nodes.is_empty())
            || !(self.job_files.is_empty() && self.overlay.job_files.is_empty())
    }

    pub fn is_whole(&self) -> bool {
        !self.is_about_jobs() && self.nodes.is_empty()
    }

    pub(super) fn holds(&self, job: &JobStub) -> bool {
        let named = |key: &JobKey| {
            key.namespace == job.namespace && [&job.id, &job.parent_id].contains(&&key.id)
        };
        self.namespace.as_ref().is_none_or(|namespace| *namespace == job.namespace)
            && (self.jobs.is_empty() || self.jobs.iter().any(named))
    }
}
