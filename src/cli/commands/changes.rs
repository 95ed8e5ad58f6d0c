//! `nclu changes`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::Common;
use crate::cli::source::{duration, read_snapshot};
use crate::engine::changes::Listing;

const EXAMPLES: &str = "\
Examples:
  nclu changes                                 List what changed in the last hour
  nclu changes web --since 2d                  List the changes to a job and its nodes
  nclu changes --against monday.json           Add what differs from an earlier snapshot
  nclu changes --against a.json --from b.json  Compare two snapshots";

/// List what changed, and when: jobs, deployments, nodes, agents and variables
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A job ID or ID prefix [default: the whole cluster]
    job: Option<String>,
    /// How far to look back [default: 1h, or the age of the snapshot of --against]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    since: Option<Duration>,
    /// Also compare nodes, settings, services and intentions with a file that `nclu snapshot` saved
    #[arg(long, value_name = "SNAPSHOT")]
    against: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let Common { scope, output, .. } = &self.common;
        let against = self.against.as_deref().map(read_snapshot).transpose()?;
        let (gate, mut session) = (output.gate.open()?, self.common.open()?);
        let scope = scope.resolve(&mut session, self.job.as_slice(), &[])?;
        let since = self.since.map(TryInto::try_into).transpose()?;
        let listing = Listing { since, against: against.as_ref(), full: output.full };
        let verdict = listing.read(&mut session, scope, &gate);
        output.publish(&session, &verdict)
    }
}
