//! Turns a verdict into the printed report, the written files and the exit code.

use std::io::{IsTerminal, stdout};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::gate::GateArgs;
use super::source::ensure_not_input;
use super::written::Kind;
use super::{files, terminal};
use crate::engine::{Session, Verdict};
use crate::finding::Severity;
use crate::render::{Format, Layout, render};

#[derive(Args, Clone)]
#[command(next_help_heading = "Report")]
pub struct OutputArgs {
    /// The report format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write the report to this file in --format, and print the text report to the terminal
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show notes. By default, notes are only counted
    #[arg(long)]
    notes: bool,
    /// Show long lists in full
    #[arg(long)]
    pub full: bool,
    #[command(flatten)]
    pub gate: GateArgs,
}

impl OutputArgs {
    /// Whether the only report is text on a terminal.
    pub fn is_for_terminal(&self) -> bool {
        matches!(self.format, Format::Text) && self.output.is_none() && stdout().is_terminal()
    }

    /// Prints the report, writes the files, and returns the exit code.
    ///
    /// The report is printed first, so that it is not lost if a file cannot be written.
    pub fn publish(&self, session: &Session, verdict: &Verdict) -> Result<u8> {
        let report = &verdict.report;
        let notes = self.notes || self.gate.fail_on == Severity::Note;
        let layout = Layout {
            width: terminal::width(),
            notes,
            full: self.full,
            elapsed: session.began.elapsed(),
        };
        let file = self.output.as_deref().filter(|path| !files::is_stdout(path));
        terminal::print(&render(
            report,
            if file.is_some() { Format::Text } else { self.format },
            &layout,
        )?)?;
        self.ensure_inputs_are_kept(session)?;
        file.iter().try_for_each(|path| Kind::Report.ensure_may_replace(path))?;
        (self.gate.write_baseline.iter())
            .try_for_each(|path| Kind::Baseline.ensure_may_replace(path))?;
        if let Some(path) = file {
            let text = render(report, self.format, &layout)?;
            files::write(path, |out| write!(out, "{}", anstream::adapter::strip_str(&text)))?;
        }
        match (&self.gate.write_baseline, &verdict.baseline) {
            (Some(path), Some(baseline)) => {
                let text = baseline.to_json()?;
                files::write(path, |out| out.write_all(text.as_bytes()))?;
                terminal::log(format!("saved the baseline to {}", path.display()));
            }
            (Some(path), None) => {
                terminal::log(format!(
                    "warning: {} was not written: nclu could not see enough",
                    path.display()
                ));
            }
            (None, _) => {}
        }
        Ok(report.status.exit_code())
    }

    /// No output may overwrite an input, except that a new baseline may replace the old baseline.
    fn ensure_inputs_are_kept(&self, session: &Session) -> Result<()> {
        let GateArgs { baseline: old, write_baseline: new, .. } = &self.gate;
        let is_same_file = |one: &Option<PathBuf>, other: &Option<PathBuf>| {
            one.iter().zip(other).any(|(one, other)| one != "-" && files::is_same(one, other))
        };
        ensure!(
            !is_same_file(&self.output, new),
            "--output and --write-baseline name the same file"
        );
        let mut targets = self.output.iter().chain(new.iter().filter(|_| !is_same_file(old, new)));
        targets.try_for_each(|path| ensure_not_input(session, path))
    }
}
