//! `nclu lint`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::ValueHint;
use itertools::Itertools;

use super::Common;
use crate::cli::examine::{Examination, Inquiry};
use crate::cli::job_files::{self, VariableArgs};
use crate::cli::session::{Session, Source};
use crate::cli::terminal;
use crate::model::job_file::Submission;
use crate::model::{JobKey, Scope};
use crate::rules::job_file::pointing;
use crate::syntax::job::{JobFile, ProblemKind};

const EXAMPLES: &str = "\
Examples:
  nclu lint web.nomad.hcl                     Against the cluster, with read-only tokens
  nclu lint --from nightly.json jobs/         In CI, against a snapshot
  nclu lint --offline --var tag=1.2 web.hcl   What the file alone shows
  nomad job run -output web.hcl | nclu lint -";

/// Will this job work on this cluster, before it is submitted?
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Job files in HCL or JSON, folders of them, or - for standard input
    #[arg(value_name = "FILE", required = true, value_hint = ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// Print each job as evaluated, with its secrets, instead of checking it
    #[arg(long)]
    print_job: bool,
    #[command(flatten)]
    variables: VariableArgs,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let files = self.variables.read(&self.files)?;
        if self.print_job && files.iter().all(|(_, file)| is_printable(file)) {
            return print_jobs(&files);
        }
        let mut session = self.common.source.open()?;
        let scope = self.common.scope.as_typed(&mut session)?;
        let files = job_files::submit(files, &mut session, &scope);
        let found = examine(&files, &mut session, &scope);
        self.common.output.report(&session, found)
    }
}

fn is_printable(file: &JobFile) -> bool {
    file.problems.iter().all(|p| !matches!(p.kind, ProblemKind::Invalid | ProblemKind::Unsupported))
}

fn print_jobs(files: &[(String, JobFile)]) -> Result<u8> {
    for job in files.iter().flat_map(|(_, file)| &file.job) {
        terminal::print(&format!("{:#}\n", serde_json::json!({"Job": job.to_json()})))?;
    }
    Ok(0)
}

/// The files count as deployed together. But several files for one job replace each other, so
/// each further one is judged in a round of its own, beside the first file of the other jobs.
fn examine(files: &[Arc<Submission>], session: &mut Session, scope: &Scope) -> Examination {
    let by_job = files.iter().into_group_map_by(|file| JobKey::from(&file.job));
    let by_job = by_job.into_values().sorted_by_key(|files| &files[0].file).collect_vec();
    let mut round = |number: usize| {
        let judged = by_job.iter().filter_map(|files| files.get(number).copied().cloned());
        let mut scope = Scope { namespace: None, ..scope.clone() }.proposing(judged.collect());
        // Without a cluster nothing can be called missing, so the others make no difference.
        if session.source != Source::Offline {
            let others = by_job.iter().filter(|files| files.len() <= number);
            scope.proposed.extend(others.map(|files| files[0].job.clone()));
        }
        let mut found = Inquiry::of(&scope).examine(session);
        found.faults = pointing::for_proposal(found.faults, &scope);
        found
    };
    let mut found = round(0);
    for later in (1..by_job.iter().map(Vec::len).max().unwrap_or(0)).map(round) {
        found.faults.extend(later.faults);
        found.gaps.merge(later.gaps);
    }
    (found.about.jobs, found.about.files) = (by_job.len(), files.len());
    found.scope = found.scope.proposing(files.to_vec());
    found
}
