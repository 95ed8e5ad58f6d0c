//! From what was found to the verdict: which findings count, and which fail the run.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use itertools::Itertools;
use jiff::tz::Offset;

use super::examine::Examination;
use super::files;
use super::session::Session;
use super::settings::{Settings, rules_named};
use crate::finding::{Baseline, Coverage, Policy, Report, Rules, Severity, Sieve, only_new};
use crate::model::Cluster;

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

/// The flags, with the files that they name.
pub struct Gate<'a> {
    args: &'a GateArgs,
    settings: Settings,
    baseline: Option<Baseline>,
}

pub struct Verdict {
    pub report: Report,
    /// For `--write-baseline`. A run that could not see the cluster gives none.
    pub baseline: Option<Baseline>,
    /// Whether a fault that counts is a note only for now.
    pub is_unsettled: bool,
}

impl GateArgs {
    pub fn open(&self) -> Result<Gate<'_>> {
        let baseline = self.baseline.as_deref().map(|path| {
            Baseline::from_json(&files::read(path, 256)?)
                .with_context(|| format!("cannot read {}", path.display()))
        });
        Ok(Gate {
            args: self,
            settings: Settings::load(self.settings.as_deref())?,
            baseline: baseline.transpose()?,
        })
    }
}

impl Gate<'_> {
    pub fn judge(&self, session: &Session, found: Examination) -> Verdict {
        let Examination { about, faults, mut gaps, view, scope, rules } = found;
        let jobs = Cluster::new(&session.snapshot, &scope).jobs();
        let opt_outs = jobs
            .iter()
            .filter(|job| job.parent_id.is_empty())
            .flat_map(|job| self.settings.opt_outs(job));
        let (opt_outs, refused): (Vec<_>, Vec<_>) = opt_outs.partition_result();
        let sieve = Sieve {
            selected: self.args.select.clone(),
            deselected: self.args.ignore.clone(),
            severities: self.settings.severities.clone(),
            ignores: [self.settings.ignores.clone(), opt_outs].concat(),
            today: Offset::UTC.to_datetime(jiff::Timestamp::now()).date(),
        };
        let coverage = Coverage { about: &about, scope: &scope, rules: &rules, gaps: &gaps };
        let (mut counted, mut hidden) = sieve.sift(&faults, &coverage);
        hidden.idle_ignores.extend(refused);

        let is_blind = gaps.iter().any(|(gap, _)| gap.core);
        let baseline = (self.args.write_baseline.is_some() && !is_blind)
            .then(|| Baseline::of(&counted, &coverage, self.baseline.as_ref()));
        if let Some(known) = self.baseline.as_ref().or(baseline.as_ref()) {
            hidden.gone = known.gone(&faults, &coverage);
            (counted, hidden.known) = only_new(&counted, known);
        }

        sieve.drop_unwanted(&mut gaps);
        let policy = Policy { fail_on: self.args.fail_on, strict: self.args.strict };
        let report = Report::new(about, &counted, &gaps, hidden, view, policy);
        Verdict { report, baseline, is_unsettled: counted.iter().any(|fault| fault.unsettled) }
    }
}
