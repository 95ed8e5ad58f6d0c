//! The command line: arguments, one file for each command, and all printing.

mod commands;
mod complete;
mod connection;
mod files;
mod gate;
mod job_files;
mod job_search;
#[cfg(test)]
mod manual;
mod output;
mod scope;
mod source;
mod terminal;
mod usage;
mod written;

use std::process::ExitCode;

use clap::Parser;

const EXAMPLES: &str = "\
Examples:
  nclu doctor                  Find what is wrong with the cluster, and why
  nclu doctor --demo           Do the same for a recording of a broken cluster
  nclu why web                 Explain why a job is not running as written
  nclu lint web.nomad.hcl      Check whether a job will work on the cluster
  nclu what-if drain node-3    Find what a drain would break, before you start it

nclu reads the same environment variables as the nomad and consul commands. It changes nothing.

Exit codes:
  0  no finding at or above --fail-on      2  bad usage, or a file cannot be read or written
  1  a finding at or above --fail-on       3  no verdict: nclu could not see enough";

/// Finds where Nomad, Consul and their files disagree, and explains the cause and the fix
#[derive(Parser)]
#[command(name = "nclu", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// When to use colour. With auto, NO_COLOR or a pipe turns colour off
    #[arg(long, global = true, value_name = "WHEN", default_value_t, help_heading = "Terminal")]
    color: clap::ColorChoice,
}

pub fn main() -> ExitCode {
    let result = run();
    terminal::end_progress();
    ExitCode::from(result.unwrap_or_else(|error| {
        terminal::log(format!("error: {error:#}"));
        2
    }))
}

fn run() -> anyhow::Result<u8> {
    if let Ok(line) = std::env::var(complete::LINE_VARIABLE) {
        let (candidates, code) = complete::answer(&line);
        return terminal::print(&candidates).map(|()| code);
    }
    let cli = Cli::try_parse().unwrap_or_else(|error| usage::hide_value(error).exit());
    terminal::set_colour(cli.color);
    cli.command.run()
}
