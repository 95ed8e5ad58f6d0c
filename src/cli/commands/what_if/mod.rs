//! `nclu what-if`

mod drain;
mod lose;
mod stop;
mod upgrade;

use anyhow::Result;

use super::Common;
use crate::engine::{Question, Session};
use crate::facts::{Cluster, Overlay, Scope, WhatIf};
use crate::rules;
use crate::views::what_if::view;

const EXAMPLES: &str = "\
Examples:
  nclu what-if drain worker-3             Find what a drain would break, and where the work could \
                        go
  nclu what-if lose --datacenter dc2      Do the same for a datacenter that fails, with the quorum
  nclu what-if lose --each                Find the nodes that the cluster cannot afford to lose
  nclu what-if stop orders-db             Find who uses the job's services, plugin or gateway
  nclu what-if upgrade 1.11.3             Find what that release of Nomad would refuse or ignore";

/// Find what a planned step would break, before you take the step
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    Drain(drain::Args),
    Lose(lose::Args),
    Stop(stop::Args),
    Upgrade(upgrade::Args),
}

impl Args {
    pub fn run(self) -> Result<u8> {
        match self.verb {
            Verb::Drain(args) => args.run(),
            Verb::Lose(args) => args.run(),
            Verb::Stop(args) => args.run(),
            Verb::Upgrade(args) => args.run(),
        }
    }
}

/// Reports the problems that the step would add.
fn answer(common: &Common, session: &mut Session, scope: Scope, step: WhatIf) -> Result<u8> {
    let families = match step {
        WhatIf::Upgrade(_) => &[rules::upgrade::FAMILY],
        _ => &[rules::what_if::FAMILY],
    };
    let scope = Scope { overlay: Overlay { what_if: Some(step), ..Overlay::default() }, ..scope };
    let view = &|cluster: &Cluster, _: &[_]| view(cluster);
    common.answer(session, &Question { families, view, ..Question::about(scope) })
}
