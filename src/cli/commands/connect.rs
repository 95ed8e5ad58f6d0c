//! `nclu connect`

use anyhow::Result;

use super::Common;
use crate::engine::Question;
use crate::rules::connect;
use crate::views::connect::view;

const EXAMPLES: &str = "\
Examples:
  nclu connect                    Every sidecar and gateway
  nclu connect dashboard          One job's path: token, gRPC, sidecar, upstreams
  nclu connect --from prod.json   The same, in a snapshot";

/// Hop by hop, where does this mesh path break?
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only this job, by name or prefix
    job: Option<String>,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut session = self.common.source.open()?;
        let scope = self.common.scope.resolve(&mut session, self.job.as_slice(), &[])?;
        let question =
            Question { families: &[connect::FAMILY], view: &view, ..Question::about(scope) };
        self.common.answer(&mut session, &question)
    }
}
