//! GitHub-flavoured Markdown, for a ticket or a job summary.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::layout::{Layout, MAX_SHOWN};
use super::steps::{self, ShownStep};
use super::wording;
use crate::finding::{Evidence, Finding, Report, Table};
use crate::text::location::Location;
use crate::text::secret::pattern;

pub fn render(report: &Report, layout: &Layout) -> String {
    let (in_full, brief) = layout.findings(report);
    let gaps = report.not_checked.iter().map(wording::gap_with_remedy).collect_vec();
    let lists = [
        (wording::BRIEF_HEADING, brief),
        (wording::TOO_NEW_HEADING, layout.too_new(report)),
        ("not checked", layout.truncate(gaps, 5 * MAX_SHOWN, "")),
    ]
    .into_iter()
    .chain(layout.stale_entries(report));
    let lists = lists.filter(|(_, lines)| !lines.is_empty()).map(|(heading, lines)| {
        format!(
            "### {heading}\n\n{}",
            lines.iter().map(|line| format!("- {}", escape(line))).join("\n")
        )
    });
    let parts = [format!("## nclu: {}", report.status.name()), escape(&layout.closing(report))]
        .into_iter()
        .chain(wording::seen_well(report).as_deref().map(escape))
        .chain(wording::cluster(&report.about).as_deref().map(escape))
        .chain(report.view.tables.iter().map(table))
        .chain(in_full.into_iter().map(|shown| finding(shown, layout)))
        .chain(lists);
    parts.collect_vec().join("\n\n") + "\n"
}

fn finding(finding: &Finding, layout: &Layout) -> String {
    let details = layout.details(finding).into_iter();
    let details = details.map(|(label, text)| format!("- **{label}:** {}", escape(&text)));
    let help = format!("- **help:** {}", escape(&wording::fix(&finding.fix)));
    let steps = (1..).zip(steps::of(&finding.fix, layout)).map(numbered);
    [format!("### {} `{}`: {}", finding.severity.name(), finding.rule, escape(&finding.summary))]
        .into_iter()
        .chain(layout.truncate(finding.places().map(excerpt).collect(), 2 * MAX_SHOWN, ""))
        .chain([details.chain([help]).join("\n")])
        .chain(steps)
        .join("\n\n")
}

fn numbered((number, step): (usize, ShownStep)) -> String {
    let marker = format!("{number}. ");
    let code = match step.code.is_empty() {
        true => String::new(),
        false => fenced(if step.is_command { "sh" } else { "" }, &step.code.join("\n")),
    };
    if step.sentence.is_empty() {
        return code;
    }
    let code = code.lines().map(|line| format!("\n{:indent$}{line}", "", indent = marker.len()));
    format!("{marker}{}{}", escape(&step.sentence), code.format(""))
}

fn excerpt((at, seen): (&Location, &Evidence)) -> String {
    let lines = match &seen.corrected {
        Some(corrected) => fenced("diff", &format!("-{}\n+{corrected}", at.text)),
        None => fenced("", &at.text),
    };
    format!("{}\n\n{lines}", escape(&format!("{at}: {}", seen.text)).trim_end())
}

fn table(table: &Table) -> String {
    let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let cell = |text: &String| text.lines().map(escape).join("<br>");
    let head = [
        row(table.columns.iter().map(|column| column.replace('_', " ")).collect()),
        row(vec!["---".to_owned(); table.columns.len()]),
    ];
    let rows = table.rows.iter().map(|cells| row(cells.values().map(cell).collect()));
    [format!("### {}", escape(&table.title))]
        .into_iter()
        .chain((!table.rows.is_empty()).then(|| head.into_iter().chain(rows).join("\n")))
        .chain(table.notes.iter().map(|note| escape(note)))
        .join("\n\n")
}

/// The fence is longer than any run of backticks inside it.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// Nothing becomes markup, a link or a mention. Mentions ignore backslashes, but not a word joiner.
fn escape(text: &str) -> String {
    static SPECIAL: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\\`*_\[\]<>&|~#$]|://"));
    static LEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(\d*)([-+=.):])"));
    let text = SPECIAL.replace_all(text.trim_start(), r"\$0");
    LEADING.replace(&text, r"$1\$2").replace("www.", r"www\.").replace('@', "@&#8288;")
}
