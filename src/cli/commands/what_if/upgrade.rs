//! `nclu what-if upgrade`

use anyhow::{Result, ensure};
use clap_complete::{ArgValueCandidates, CompletionCandidate};

use super::{Common, answer};
use crate::cli::job_files::JobFilesArgs;
use crate::facts::{Scope, WhatIf};
use crate::model::upgrade::releases;
use crate::parse::agent::keys::Number;

const EXAMPLES: &str = "\
Examples:
  nclu what-if upgrade 1.11.3                Find what would break, and the order of the agents
  nclu what-if upgrade 1.11 --jobs jobs/     The last 1.11 release, with the lines of job files
  nclu what-if upgrade 2.0.5 --strict        For scripts: also fail if a config was not read";

/// Find what a release of Nomad would refuse, ignore or treat differently
#[derive(clap::Args)]
#[group(id = "upgrade")]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A release of Nomad, or a series such as 1.11 for its last release
    #[arg(value_name = "VERSION", value_parser = releases::parse)]
    #[arg(add = ArgValueCandidates::new(known))]
    release: Number,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    job_files: JobFilesArgs,
}

fn known() -> Vec<CompletionCandidate> {
    releases::known().rev().map(releases::dotted).map(CompletionCandidate::new).collect()
}

impl Args {
    pub fn run(self) -> Result<u8> {
        ensure!(!self.common.source.offline, "an upgrade needs a cluster. Remove --offline");
        let mut session = self.common.open()?;
        let scope = self.common.scope.resolve(&mut session, &[], &[])?;
        let scope = self.job_files.add_to(scope, &mut session)?;
        let scope = Scope { is_about_nomad: true, ..scope };
        answer(&self.common, &mut session, scope, WhatIf::Upgrade(self.release))
    }
}
