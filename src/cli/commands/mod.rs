//! One file for each command. Each has `Args`, whose `run` returns the exit code.

use anyhow::Result;

use super::output::OutputArgs;
use super::scope::ScopeArgs;
use super::session::SourceArgs;

/// Declares the commands' modules, and `Command`.
macro_rules! commands {
    ($($name:ident: $module:ident,)*) => {
        $(mod $module;)*

        #[derive(clap::Subcommand)]
        pub enum Command {
            $($name(Box<$module::Args>),)*
        }

        impl Command {
            pub fn run(self) -> Result<u8> {
                match self {
                    $(Self::$name(args) => args.run(),)*
                }
            }
        }
    };
}

commands! {
    Doctor: doctor,
    Why: why,
    Config: config,
    Address: address,
    Connect: connect,
    Template: template,
    Csi: csi,
    Lint: lint,
    Snapshot: snapshot,
    Explain: explain,
    Policy: policy,
    Completions: completions,
}

// The flags of every command that reports. A doc comment here would replace the commands' own.
#[derive(clap::Args, Clone)]
pub struct Common {
    #[command(flatten)]
    pub scope: ScopeArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub source: SourceArgs,
}
