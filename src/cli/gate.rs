//! The flags that say which findings count, and which fail the run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;

use super::files;
use crate::engine::Gate;
use crate::engine::settings::{DEFAULT_FILE, Settings, rules_named};
use crate::finding::{Baseline, Policy, Rules, Severity};
use crate::text::location::Source;

#[derive(Args, Clone)]
#[command(next_help_heading = "Gate")]
pub struct GateArgs {
    /// The least severity that makes the exit code 1
    #[arg(long, value_enum, value_name = "SEVERITY", default_value = "warning")]
    pub fail_on: Severity,
    /// Exit with 3 if anything at all was not checked
    #[arg(long)]
    strict: bool,
    /// Only these rules or families, with their causes and effects
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = rules_named)]
    select: Vec<Rules>,
    /// Not these rules or families, nor what follows from them alone
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = rules_named)]
    ignore: Vec<Rules>,
    /// Severities and ignores [default: nclu.toml, if the current folder has one]
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    settings: Option<PathBuf>,
    /// Fail only on findings that this file does not hold
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Save today's findings as a baseline
    #[arg(long, value_name = "FILE")]
    pub write_baseline: Option<PathBuf>,
}

impl GateArgs {
    /// Reads the files that the flags name.
    pub fn open(&self) -> Result<Gate> {
        let baseline = self.baseline.as_deref().map(|path| {
            Baseline::from_json(&files::read(path, 256)?)
                .with_context(|| format!("cannot read {}", path.display()))
        });
        let default_file = Some(Path::new(DEFAULT_FILE)).filter(|path| path.exists());
        let settings = self.settings.as_deref().or(default_file).map(|path| {
            Settings::parse(&Source::new(path.display().to_string(), files::read(path, 1)?))
        });
        Ok(Gate {
            policy: Policy { fail_on: self.fail_on, strict: self.strict },
            selected: self.select.clone(),
            deselected: self.ignore.clone(),
            settings: settings.transpose()?.unwrap_or_default(),
            baseline: baseline.transpose()?,
            writes_baseline: self.write_baseline.is_some(),
        })
    }
}
