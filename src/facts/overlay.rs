//! Changes that have not happened yet. A `Cluster` answers as if they had.

use std::sync::Arc;

use super::Cluster;
use crate::parse::job::{Node, Problem, ProblemKind, Secrets, Span};
use crate::snapshot::nomad::Job;

#[derive(Clone, Debug, Default)]
pub struct Overlay {
    /// Jobs that count as submitted, each in place of the stored job with its ID.
    pub jobs: Vec<Job>,
    /// The files that those jobs come from, which are judged too.
    pub job_files: Vec<Arc<Submission>>,
    /// How many of the jobs only wrap a file of `nclu template --file`.
    pub template_files: usize,
}

impl Overlay {
    pub fn submitting(job_files: Vec<Arc<Submission>>) -> Self {
        let jobs = job_files.iter().map(|file| file.job.clone()).collect();
        Self { jobs, job_files, template_files: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }
}

/// A job file, as the servers would store it.
#[derive(Clone, Debug)]
pub struct Submission {
    pub file: String,
    /// Empty, but for its name, if the file gives no job.
    pub job: Job,
    /// The same job, with the place that each value came from.
    pub tree: Option<Node>,
    pub problems: Vec<Problem>,
    pub unknown_values: Vec<UnknownValue>,
    pub secrets: Secrets,
    /// False if parts of the file were left out, so that the job may lack what its author wrote.
    pub is_whole: bool,
}

impl Submission {
    pub fn problems(&self, kind: ProblemKind) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(move |problem| problem.kind == kind)
    }
}

/// A value that a rule may read, and that is not known.
#[derive(Clone, Debug)]
pub struct UnknownValue {
    /// In the API's shape, with names for the steps into lists where there are any.
    pub path: String,
    pub span: Span,
    /// The job lacks it altogether. A text stays, with a mark in the place of what is not known.
    pub is_left_out: bool,
}

impl<'s> Cluster<'s> {
    /// The jobs that are judged before they are submitted.
    pub fn proposed_jobs(&self) -> &'s [Job] {
        &self.scope.overlay.jobs
    }

    pub fn proposed_files(&self) -> &'s [Arc<Submission>] {
        &self.scope.overlay.job_files
    }
}
