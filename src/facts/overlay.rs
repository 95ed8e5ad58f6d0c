//! Proposed changes. A `Cluster` answers as if the changes had been applied.

use std::sync::Arc;

use super::{Cluster, WhatIf};
use crate::parse::job::{NeededInputs, Node, Problem, ProblemKind, Secrets, Span};
use crate::snapshot::nomad::Job;

#[derive(Clone, Debug, Default)]
pub struct Overlay {
    /// Jobs that count as submitted, each in place of the stored job with its ID.
    pub jobs: Vec<Job>,
    /// The files that those jobs come from. The files are checked too.
    pub job_files: Vec<Arc<Submission>>,
    /// How many of the jobs only wrap a file of `nclu template --file`.
    pub template_files: usize,
    /// The step that `nclu what-if` asks about.
    pub what_if: Option<WhatIf>,
}

impl Overlay {
    pub fn submitting(job_files: Vec<Arc<Submission>>) -> Self {
        let jobs = job_files.iter().map(|file| file.job.clone()).collect();
        Self { jobs, job_files, ..Self::default() }
    }

    /// Whether no job is proposed.
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }
}

/// A job file, as the servers would store it.
#[derive(Clone, Debug)]
pub struct Submission {
    pub file: String,
    /// Has only a name if the file defines no job.
    pub job: Job,
    /// The same job, with the place that each value came from.
    pub tree: Option<Node>,
    pub problems: Vec<Problem>,
    pub unknown_values: Vec<UnknownValue>,
    pub secrets: Secrets,
    pub inputs: NeededInputs,
    /// False if parts of the file were skipped, so the job may be missing something that the file
    /// has.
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
    /// The path in the API's form of the job. List elements are given by name where they have one.
    pub path: String,
    pub span: Span,
    /// Whether the value is omitted from the job. A string is kept, with a marker for the unknown
    /// part.
    pub is_left_out: bool,
}

impl<'s> Cluster<'s> {
    /// The jobs that are checked before they are submitted.
    pub fn proposed_jobs(&self) -> &'s [Job] {
        &self.scope.overlay.jobs
    }

    pub fn proposed_files(&self) -> &'s [Arc<Submission>] {
        &self.scope.overlay.job_files
    }
}
