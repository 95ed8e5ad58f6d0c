//! `nclu lint`

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueHint;

use super::Common;
use crate::cli::job_files::{self, JobFiles, VariableArgs};
use crate::cli::terminal;
use crate::engine::Question;
use crate::facts::{Overlay, Scope};
use crate::parse::job::{JobFile, ProblemKind};

const EXAMPLES: &str = "\
Examples:
  nclu lint web.nomad.hcl                     Check against the cluster, with read-only tokens
  nclu lint --from nightly.json jobs/         Check against a snapshot, for example in CI
  nclu lint --offline --var tag=1.2 web.hcl   Check the file alone, without a cluster
  nomad job run -output web.hcl | nclu lint -";

/// Check whether a job will work on the cluster, before you submit the job
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Job files in HCL or JSON, directories of job files, or - for standard input
    #[arg(value_name = "FILE", required = true, value_hint = ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// Print each job as evaluated, secrets included, instead of checking the job
    #[arg(long, conflicts_with = "output")]
    print_job: bool,
    #[command(flatten)]
    variables: VariableArgs,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let JobFiles { files, skipped } = self.variables.read(&self.files)?;
        if self.print_job && files.iter().all(|(_, file)| is_printable(file)) {
            return print_jobs(&files);
        }
        let mut session = self.common.open()?;
        let scope = self.common.scope.as_typed(&mut session)?;
        let overlay = Overlay::submitting(job_files::submit(files, &mut session, &scope));
        // Here --namespace is only the default for a file that sets no namespace.
        let namespace = scope.namespace.iter().map(|name| format!("--namespace={name}"));
        let recheck_arguments = self.common.source.flag().into_iter().chain(namespace).collect();
        let scope =
            Scope { overlay, namespace: None, skipped_files: skipped, recheck_arguments, ..scope };
        self.common.answer(&mut session, &Question::about(scope))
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
