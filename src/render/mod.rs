//! A report in each format. No I/O, and no format changes the verdict.

mod changed;
mod excerpt;
pub mod explanation;
mod github;
mod junit;
mod layout;
mod markdown;
pub mod policy;
mod prometheus;
mod sarif;
mod steps;
mod style;
mod table;
#[cfg(test)]
mod tests;
pub mod text;
mod wording;

pub use github::defuse;
pub use layout::Layout;

use crate::finding::Report;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[default]
    Text,
    /// The complete report, with a published schema
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// JUnit XML, for a CI system's test view
    Junit,
    /// Annotations for GitHub Actions
    Github,
    /// For a ticket or a job summary
    Markdown,
    /// For the node exporter's text file collector
    Prometheus,
}

/// Any format may end up in a CI log, so each format escapes the `[` of a log command in its own
/// way.
pub fn render(report: &Report, format: Format, layout: &Layout) -> anyhow::Result<String> {
    let (text, bracket) = match format {
        Format::Text => (text::render(report, layout), r"\["),
        Format::Json => (serde_json::to_string_pretty(report)? + "\n", r"\u005b"),
        Format::Sarif => (format!("{:#}\n", sarif::render(report, layout)), r"\u005b"),
        Format::Junit => (junit::render(report, layout)?, "&#91;"),
        Format::Github => return Ok(github::render(report, layout)),
        Format::Markdown => (markdown::render(report, layout), r"\["),
        Format::Prometheus => (prometheus::render(report), r"\\["),
    };
    Ok(defuse(&text, bracket))
}
