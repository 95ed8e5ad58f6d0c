//! The part of the cluster that a question is about.

use std::fmt;
use std::sync::Arc;

use jiff::SignedDuration;

use super::job_file::Submission;
use crate::snapshot::Product;
use crate::snapshot::nomad::{Alloc, Job, JobStub};

#[derive(Clone, Debug)]
pub struct Scope {
    /// Empty for all. A parent stands for its children too.
    pub jobs: Vec<JobKey>,
    /// By name. Empty for all.
    pub nodes: Vec<String>,
    pub namespace: Option<String>,
    /// Jobs from files, which are judged in place of those that run.
    pub proposed: Vec<Job>,
    /// The job files at hand: those of the proposed jobs, or else of jobs that run.
    pub files: Vec<Arc<Submission>>,
    /// How long something that has just started may fail before that is a problem.
    pub settle: SignedDuration,
    /// This host's agents of these products, whichever cluster they are in. Empty for this cluster's.
    pub local_agents: Vec<Product>,
}

impl Default for Scope {
    fn default() -> Self {
        let settle = SignedDuration::from_secs(30);
        Self {
            jobs: vec![],
            nodes: vec![],
            namespace: None,
            proposed: vec![],
            files: vec![],
            settle,
            local_agents: vec![],
        }
    }
}

impl Scope {
    pub fn proposing(self, files: Vec<Arc<Submission>>) -> Self {
        Self { proposed: files.iter().map(|file| file.job.clone()).collect(), files, ..self }
    }

    /// The files that are themselves to be judged.
    pub fn proposed_files(&self) -> &[Arc<Submission>] {
        if self.proposed.is_empty() { &[] } else { &self.files }
    }

    /// The whole cluster, with the same patience.
    pub fn widened(&self) -> Self {
        Self { settle: self.settle, ..Self::default() }
    }

    /// Whether it names jobs, so that nodes and agents matter only through those.
    pub fn is_about_jobs(&self) -> bool {
        !self.jobs.is_empty() || !self.proposed.is_empty() || self.namespace.is_some()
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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobKey {
    pub namespace: String,
    pub id: String,
}

impl JobKey {
    pub fn new(namespace: &str, id: &str) -> Self {
        // Namespaces came with 1.0 outside Enterprise.
        let namespace = if namespace.is_empty() { "default" } else { namespace };
        Self { namespace: namespace.to_owned(), id: id.to_owned() }
    }

    /// The job as it was written, which for a periodic or dispatched run is its parent.
    pub fn origin(job: &Job) -> Self {
        Self::new(&job.namespace, if job.parent_id.is_empty() { &job.id } else { &job.parent_id })
    }

    /// `nomad job stop -purge web` from `["job", "stop"]` and `["-purge", "web"]`, in this namespace.
    pub fn command(&self, verb: &[&str], arguments: &[&str]) -> Vec<String> {
        let namespace =
            (self.namespace != "default").then(|| format!("-namespace={}", self.namespace));
        let words = |words: &[&str]| words.iter().map(|word| word.to_string()).collect::<Vec<_>>();
        [words(&["nomad"]), words(verb), Vec::from_iter(namespace), words(arguments)].concat()
    }
}

impl From<&Job> for JobKey {
    fn from(job: &Job) -> Self {
        Self::new(&job.namespace, &job.id)
    }
}

impl From<&JobStub> for JobKey {
    fn from(job: &JobStub) -> Self {
        Self::new(&job.namespace, &job.id)
    }
}

impl From<&Alloc> for JobKey {
    fn from(alloc: &Alloc) -> Self {
        Self::new(&alloc.namespace, &alloc.job_id)
    }
}

/// `job "web"`, with its namespace unless that is the default.
impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.namespace.as_str() {
            "default" => write!(f, "job \"{}\"", self.id),
            namespace => write!(f, "job \"{}\" ({namespace})", self.id),
        }
    }
}
