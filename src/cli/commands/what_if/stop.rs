//! `nclu what-if stop`

use anyhow::Result;

use super::{Common, answer};
use crate::facts::{Scope, WhatIf};

const EXAMPLES: &str = "\
Examples:
  nclu what-if stop orders-db && nomad job stop orders-db";

/// Find who uses a job's services, CSI plugin or gateway, and what would happen to them
#[derive(clap::Args)]
#[group(id = "stop")]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A job ID or ID prefix
    #[arg(value_name = "JOB")]
    job: String,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut session = self.common.open()?;
        let mut scope = self.common.scope.resolve(&mut session, &[self.job], &[])?;
        let job = scope.jobs.remove(0);
        // --namespace only selects the job, whose users can be in any namespace.
        answer(&self.common, &mut session, Scope { namespace: None, ..scope }, WhatIf::Stop(job))
    }
}
