//! `nclu connect`

use anyhow::Result;

use super::Common;
use crate::engine::Question;
use crate::facts::Scope;
use crate::rules::connect;
use crate::views::connect::view;

const EXAMPLES: &str = "\
Examples:
  nclu connect                    Check every sidecar and gateway
  nclu connect dashboard          Check one job: token, gRPC, sidecar, upstreams
  nclu connect --from prod.json   Check every sidecar and gateway in a snapshot";

/// Find the hop at which a service mesh connection fails
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Check only this job, by name or prefix
    job: Option<String>,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut session = self.common.open()?;
        let scope = self.common.scope.resolve(&mut session, self.job.as_slice(), &[])?;
        let scope = Scope { is_about_nomad: true, ..scope };
        let question =
            Question { families: &[connect::FAMILY], view: &view, ..Question::about(scope) };
        self.common.answer(&mut session, &question)
    }
}
