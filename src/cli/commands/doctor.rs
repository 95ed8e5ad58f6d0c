//! `nclu doctor`

use anyhow::Result;

use super::Common;
use crate::cli::examine::Inquiry;

const EXAMPLES: &str = "\
Examples:
  nclu doctor                          The whole cluster, and this host's agent files
  nclu doctor --job web --job api      These jobs, and what they depend on
  nclu doctor --format json --strict   For a script that must not miss anything
  nclu doctor --demo                   A recording of a real, broken cluster";

/// What is wrong with this cluster, and why?
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only this job and what it depends on (repeatable)
    #[arg(long = "job", value_name = "JOB")]
    job: Vec<String>,
    /// Only this node, by name or ID (repeatable)
    #[arg(long = "node", value_name = "NODE")]
    node: Vec<String>,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut session = self.common.source.open()?;
        let scope = self.common.scope.resolve(&mut session, &self.job, &self.node)?;
        let found = Inquiry::of(&scope).examine(&mut session);
        self.common.output.report(&session, found)
    }
}
