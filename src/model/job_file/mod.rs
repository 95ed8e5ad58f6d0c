//! A job file as the servers would store it.

mod constraints;
mod defaults;
mod projection;
mod refusals;
mod sidecars;

use super::{Cluster, Gap};
use crate::snapshot::nomad::Job;
use crate::snapshot::{Failure, FailureKind};
use crate::syntax::job::{JobFile, Node, Problem, ProblemKind};
pub use projection::Doubt;

/// A version of Nomad.
pub type Release = (u64, u64, u64);

/// What a job is judged by when no server says otherwise.
pub const NEWEST: Release = (u64::MAX, 0, 0);

#[derive(Clone, Debug)]
pub struct Submission {
    pub file: String,
    /// Empty, but for its name, if the file gives no job.
    pub job: Job,
    /// The same job, with the place that each value came from.
    pub tree: Option<Node>,
    pub problems: Vec<Problem>,
    pub doubts: Vec<Doubt>,
    /// False if parts of the file were left out, so that the job may lack what its author wrote.
    pub is_whole: bool,
}

impl Submission {
    /// `namespace` is for a job that names none.
    pub fn new(file: &str, read: JobFile, namespace: &str, release: Release) -> Self {
        let JobFile { job: mut tree, mut problems } = read;
        let breaks =
            |p: &Problem| matches!(p.kind, ProblemKind::Invalid | ProblemKind::Unsupported);
        let is_whole = !problems.iter().any(breaks);
        let (mut job, mut doubts) = (None, Vec::new());
        if let Some(tree) = &mut tree {
            defaults::fill(tree, namespace, release);
            sidecars::inject(tree, release);
            if is_whole {
                problems.extend(refusals::find(tree, release));
            }
            constraints::inject(tree, release);
            (job, doubts) = projection::project(tree, namespace);
            if job.is_none() && !problems.iter().any(breaks) {
                problems.push(*Problem::invalid(&tree.span, "a value in this job is out of range"));
            }
        }
        let is_whole = is_whole && job.is_some();
        let job = job.unwrap_or_else(|| Job { id: file.to_owned(), ..Job::default() });
        let job = Job { proposed: true, ..job };
        Self { file: file.to_owned(), job, tree, problems, doubts, is_whole }
    }

    pub fn problems(&self, kind: ProblemKind) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(move |problem| problem.kind == kind)
    }
}

impl Cluster<'_> {
    /// The servers' version, on which their defaults, constraints and refusals depend.
    pub fn release(&self) -> Release {
        let version = self.server_version().unwrap_or_default();
        let mut numbers = version.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse);
        itertools::Itertools::next_tuple(&mut numbers).unwrap_or(NEWEST)
    }

    /// Lists as not checked what a file leaves unknown. One that nclu cannot follow has no verdict.
    pub fn note_doubts(&self, submission: &Submission) {
        for problem in submission.problems(ProblemKind::Unsupported) {
            let failure = Failure::new(FailureKind::Other, &problem.message);
            let failure = Failure { remedy: problem.help.clone(), ..failure };
            let what = format!("the job in {}", problem.span.locate());
            self.unknown(Gap { what, failure, core: true, product: None });
        }
        for doubt in submission.doubts.iter().filter(|_| submission.is_whole) {
            let failure =
                Failure::new(FailureKind::Other, "it depends on a value that is not known").remedy(
                    "set every variable, or run `nomad job run -output FILE | nclu lint -`",
                );
            self.cannot_judge(doubt.span.locate().to_string(), failure);
        }
    }
}
