//! The command line: arguments, one file for each command, and all printing.

mod commands;
mod connection;
mod examine;
mod files;
mod output;
mod scope;
mod session;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

use crate::syntax::prose::plain;

const EXAMPLES: &str = "\
Examples:
  nclu doctor                  What is wrong with this cluster, and why?
  nclu doctor --demo           The same, on a recording of a broken cluster
  nclu why web                 Why is this job not running as written?
  nclu lint web.nomad.hcl      Will this job work here?

nclu reads the same variables as the nomad and consul commands, and changes nothing.

Exit codes:
  0  no finding at or above --fail-on      2  bad usage, or an input cannot be opened
  1  at least one such finding             3  no verdict: nclu could not see enough";

/// Finds where Nomad, Consul and their files disagree, and explains the cause and the fix
#[derive(Parser)]
#[command(name = "nclu", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

pub fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(code) => ExitCode::from(code),
        Err(error) => {
            terminal::log(format!("error: {}", plain(format!("{error:#}"))));
            ExitCode::from(2)
        }
    }
}
