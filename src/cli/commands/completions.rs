//! `nclu completions`

use anyhow::Result;

use crate::cli::complete::scripts::Shell;
use crate::cli::terminal;

const EXAMPLES: &str = "\
Examples:
  eval \"$(nclu completions bash)\"     In ~/.bashrc
  eval \"$(nclu completions zsh)\"      In ~/.zshrc, after compinit
  nclu completions fish | source      In ~/.config/fish/config.fish";

/// Print a shell completion script, which also completes job, node, service and plugin names
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell to print the script for
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        terminal::print(&self.shell.script()).map(|()| 0)
    }
}
