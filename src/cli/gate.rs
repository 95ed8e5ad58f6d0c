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
    /// Exit with 1 if a finding has this severity or higher
    #[arg(long, value_enum, value_name = "SEVERITY", default_value = "warning")]
    pub fail_on: Severity,
    /// Exit with 3 if anything was not checked, except optional evidence such as logs
    #[arg(long)]
    strict: bool,
    /// Report only these rules or families, with their causes and effects
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = rules_named)]
    select: Vec<Rules>,
    /// Hide these rules or families, and the effects that have no other cause
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = rules_named)]
    ignore: Vec<Rules>,
    /// A file of severities and ignores [default: nclu.toml in the current directory, if present]
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    settings: Option<PathBuf>,
    /// Fail only on findings that are not in this baseline file
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Save the current findings as a baseline file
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
