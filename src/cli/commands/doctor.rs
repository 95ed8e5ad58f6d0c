//! `nclu doctor`

use std::time::Duration;

use anyhow::Result;

use super::Common;
use crate::cli::job_files::JobFilesArgs;
use crate::cli::source::duration;
use crate::cli::terminal;
use crate::engine::wait::Wait;
use crate::engine::{Question, examine};

const EXAMPLES: &str = "\
Examples:
  nclu doctor                          Check the whole cluster, and this host's agent files
  nclu doctor --job web --job api      Check these jobs, and what they depend on
  nclu doctor --job web --wait 5m      After `nomad job run`, wait until the job is healthy
  nclu doctor --baseline known.json    Fail only on new findings
  nclu doctor --format json --strict   For scripts: also fail if anything was not checked
  nclu doctor --demo                   Check a recording of a real, broken cluster";

/// Find what is wrong with the cluster, and why
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Check only this job and what the job depends on (repeatable)
    #[arg(long = "job", value_name = "JOB")]
    job: Vec<String>,
    /// Check only this node, by name or ID (repeatable)
    #[arg(long = "node", value_name = "NODE")]
    node: Vec<String>,
    /// Check again until the scope is healthy and its deployments have finished, for at most this
    /// long
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    #[arg(conflicts_with_all = ["from", "demo", "offline", "settle"])]
    wait: Option<Duration>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    job_files: JobFilesArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let Common { scope, output, source } = &self.common;
        let (gate, mut session) = (output.gate.open()?, self.common.open()?);
        let resolve = |session: &mut _| {
            self.job_files.add_to(scope.resolve(session, &self.job, &self.node)?, session)
        };
        let verdict = match self.wait {
            Some(limit) => {
                let on_change = &|awaited: &str| terminal::log(format!("waiting: {awaited}"));
                let wait = Wait { gate: &gate, limit, timeout: source.timeout, on_change };
                wait.until_healthy(&mut session, resolve)?
            }
            None => {
                let question = Question::about(resolve(&mut session)?);
                examine(&mut session, &question, &gate)
            }
        };
        output.publish(&session, &verdict)
    }
}
