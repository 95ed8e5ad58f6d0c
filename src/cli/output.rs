//! From what was found to the printed report and the exit code.

use anyhow::Result;
use clap::Args;

use super::examine::Examination;
use super::session::Session;
use super::terminal;
use crate::finding::{Policy, Report, Severity};
use crate::render::{Format, Layout, render};

#[derive(Args, Clone)]
#[command(next_help_heading = "Report")]
pub struct OutputArgs {
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The least severity that makes the exit code 1
    #[arg(long, value_enum, value_name = "SEVERITY", default_value = "warning")]
    fail_on: Severity,
    /// Exit with 3 if anything at all was not checked
    #[arg(long)]
    strict: bool,
    /// Show notes in full, where the text form would only count them
    #[arg(long)]
    notes: bool,
}

impl OutputArgs {
    /// Prints the report, and returns the exit code.
    pub fn report(&self, session: &Session, found: Examination) -> Result<u8> {
        let policy = Policy { fail_on: self.fail_on, strict: self.strict };
        let notes = self.notes || self.fail_on == Severity::Note;
        let report = Report::new(found.about, &found.faults, &found.gaps, found.view, policy);
        let layout = Layout { width: terminal::width(), notes, elapsed: session.began.elapsed() };
        terminal::print(&render(&report, self.format, &layout)?)?;
        Ok(report.status.exit_code())
    }
}
