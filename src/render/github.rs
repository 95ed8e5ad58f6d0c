//! Annotations for GitHub Actions, and keeping cluster text from becoming one.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::layout::Layout;
use super::wording;
use crate::finding::{Finding, Report, Severity};
use crate::text::location::Location;
use crate::text::secret::pattern;

pub fn render(report: &Report, layout: &Layout) -> String {
    let titled = |level, title: &str, text: &str| {
        annotation(level, &[("title", format!("nclu: {title}"))], text)
    };
    let is_shown = |it: &&Finding| layout.notes || it.too_new || it.severity > Severity::Note;
    let findings = report.findings.iter().filter(is_shown);
    let gaps = report.not_checked.iter().map(|gap| {
        let level = if report.policy.needs(gap) { "error" } else { "notice" };
        titled(level, "not checked", &wording::gap_with_remedy(gap))
    });
    let stale_entries = layout
        .stale_entries(report)
        .into_iter()
        .map(|(heading, lines)| titled("notice", heading, &lines.join("\n")));
    let closing = [wording::cluster(&report.about), wording::seen_well(report)];
    let closing = closing.into_iter().flatten().chain([layout.closing(report)]).join("\n");
    (findings.map(|shown| finding(shown, layout)))
        .chain(gaps)
        .chain(stale_entries)
        .chain([titled("notice", report.status.name(), &closing)])
        .collect()
}

/// One annotation for each line that the finding points at, or else one annotation without a file.
fn finding(finding: &Finding, layout: &Layout) -> String {
    let level = if finding.severity == Severity::Note { "notice" } else { finding.severity.name() };
    let (title, message) =
        (("title", format!("nclu: {}", finding.rule)), layout.description(finding));
    let in_file = |at: &Location| {
        let properties = [
            title.clone(),
            ("file", at.file.trim_start_matches("./").to_owned()),
            ("line", at.line.to_string()),
            ("col", at.column.to_string()),
            ("endColumn", (at.column + at.width.saturating_sub(1)).to_string()),
        ];
        annotation(level, &properties, &message)
    };
    let in_files = finding
        .places()
        .map(|(at, _)| at)
        .unique_by(|at| (&at.file, at.line))
        .map(in_file)
        .join("");
    if in_files.is_empty() { annotation(level, &[title], &message) } else { in_files }
}

fn annotation(level: &str, properties: &[(&str, String)], message: &str) -> String {
    let data = |text: &str| {
        defuse(text, r"\[").replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
    };
    let property = |(name, value): &(&str, String)| {
        format!("{name}={}", data(value).replace(':', "%3A").replace(',', "%2C"))
    };
    format!("::{level} {}::{}\n", properties.iter().map(property).join(","), data(message))
}

/// Runners obey `::name::` at the start of a line, and `##[name]` or `##vso[name]` anywhere in it.
pub fn defuse(text: &str, bracket: &str) -> String {
    static LEADING_COMMAND: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?m)^((?:\s|\x1b\[[\d;]*m)*)(::.*::)"));
    let text = LEADING_COMMAND.replace_all(text, r"$1\$2");
    text.replace("##[", &format!("##{bracket}")).replace("##vso[", &format!("##vso{bracket}"))
}
