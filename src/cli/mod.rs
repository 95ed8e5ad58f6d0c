//! The command line: arguments, one file for each command, and all printing.

mod commands;
mod complete;
mod connection;
mod files;
mod gate;
mod job_files;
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
  nclu doctor                  What is wrong with this cluster, and why?
  nclu doctor --demo           The same, on a recording of a broken cluster
  nclu why web                 Why is this job not running as written?
  nclu lint web.nomad.hcl      Will this job work here?

nclu reads the same variables as the nomad and consul commands, and changes nothing.

Exit codes:
  0  no finding at or above --fail-on      2  bad usage, or a file cannot be read or written
  1  at least one such finding             3  no verdict: nclu could not see enough";

/// Finds where Nomad, Consul and their files disagree, and explains the cause and the fix
#[derive(Parser)]
#[command(name = "nclu", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// When to use colour; auto heeds NO_COLOR and pipes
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
