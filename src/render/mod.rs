//! A report in each format. No I/O, and no format changes the verdict.

pub mod explanation;
mod style;
mod table;
mod text;

pub use text::Layout;

use crate::finding::Report;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn render(report: &Report, format: Format, layout: &Layout) -> anyhow::Result<String> {
    Ok(match format {
        Format::Text => text::render(report, layout),
        Format::Json => serde_json::to_string_pretty(report)? + "\n",
    })
}
