//! A job's namespace and ID.

use std::fmt;

use crate::snapshot::nomad::{Alloc, Job, JobStub};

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

    /// Builds a command in the job's namespace: `["job", "stop"]` and `["-purge", "web"]` give
    /// `nomad job stop -purge web`.
    pub fn command(&self, verb: &[&str], arguments: &[&str]) -> Vec<String> {
        let namespace =
            (self.namespace != "default").then(|| format!("-namespace={}", self.namespace));
        let words = |words: &[&str]| words.iter().map(|word| word.to_string()).collect::<Vec<_>>();
        let mut arguments = arguments.to_vec();
        // Nomad reads flags up to the first other word, so a job ID could be read as a flag.
        let mut flags = arguments.iter().take_while(|word| word.starts_with('-'));
        if let Some(at) = flags.position(|word| *word == self.id) {
            arguments.insert(at, "--");
        }
        [words(&["nomad"]), words(verb), Vec::from_iter(namespace), words(&arguments)].concat()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_id_never_becomes_a_flag() {
        let stop = |id| JobKey::new("", id).command(&["job", "stop"], &["-purge", id]).join(" ");
        assert_eq!(stop("-web"), "nomad job stop -purge -- -web");
        assert_eq!(stop("web"), "nomad job stop -purge web");
    }
}
