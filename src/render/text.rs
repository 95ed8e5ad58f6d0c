//! The text format, which reads like compiler errors: worst first, with long lists truncated.

use itertools::Itertools;

use super::layout::{Layout, MAX_SHOWN};
use super::style::{self, BOLD, DIM, GOOD, GUTTER, HELP, paint, wrap, wrap_parts};
use super::wording;
use super::{excerpt, steps, table};
use crate::finding::{Finding, NotChecked, Report, Severity, Status};

pub fn render(report: &Report, layout: &Layout) -> String {
    let width = layout.width;
    let item = |line: &String| wrap(line, 4, 4, width);
    let (in_full, brief) = layout.findings(report);
    let too_new = layout.too_new(report);
    let stale_entries = layout.stale_entries(report).into_iter();
    let parts = (wording::cluster(&report.about).into_iter())
        .map(|line| paint(DIM, wrap_parts(&line, width)))
        .chain(report.view.tables.iter().map(|table| table::render(table, width)))
        .chain(in_full.into_iter().map(|shown| finding(shown, layout)))
        .chain((!brief.is_empty()).then(|| listing(wording::BRIEF_HEADING, brief.iter().map(item))))
        .chain(
            (!too_new.is_empty())
                .then(|| listing(wording::TOO_NEW_HEADING, too_new.iter().map(item))),
        )
        .chain(not_checked(&report.not_checked, layout))
        .chain(stale_entries.map(|(heading, lines)| listing(heading, lines.iter().map(item))))
        .chain(wording::seen_well(report).map(|line| wrap_parts(&line, width)))
        .chain([closing(report, layout)]);
    parts.collect_vec().join("\n\n") + "\n"
}

pub fn finding(finding: &Finding, layout: &Layout) -> String {
    let (colour, label, width) =
        (style::of(finding.severity), wording::label(finding), layout.width);
    let summary = wrap(&format!(": {}", finding.summary), label.len(), 2, width);
    let mut lines = vec![paint(colour, label) + &paint(BOLD, summary)];

    let excerpts =
        finding.places().map(|(at, seen)| excerpt::render(at, seen, finding.severity, width));
    lines.extend(layout.truncate(excerpts.collect(), 2 * MAX_SHOWN, "  ... "));
    lines.extend(layout.details(finding).into_iter().map(|(label, text)| {
        let label = format!("{:7}", format!("{label}:"));
        format!("  {} {label} {}", paint(GUTTER, "="), wrap(&text, label.len() + 5, 12, width))
    }));
    let help = wrap(&wording::fix(&finding.fix), 6, 6, width);
    lines.push(format!("{}: {help}", paint(HELP, "help")));
    for (number, step) in (1..).zip(steps::of(&finding.fix, layout)) {
        if !step.sentence.is_empty() {
            lines.push(format!("{number:>4}. {}", wrap(&step.sentence, 6, 6, width)));
        }
        lines.extend(step.code.iter().map(|line| format!("        {}", paint(BOLD, line))));
    }
    lines.join("\n")
}

fn not_checked(entries: &[NotChecked], layout: &Layout) -> Option<String> {
    let entry = |entry: &NotChecked| {
        let help = |remedy| {
            format!("\n    {} {}", paint(HELP, "help:"), wrap(remedy, 10, 10, layout.width))
        };
        wrap(&wording::gap(entry), 4, 4, layout.width)
            + &entry.remedy.as_deref().map(help).unwrap_or_default()
    };
    let entries = layout.truncate(entries.iter().map(entry).collect(), 2 * MAX_SHOWN, "");
    (!entries.is_empty()).then(|| listing("not checked", entries.into_iter()))
}

fn listing(heading: &str, items: impl Iterator<Item = String>) -> String {
    paint(BOLD, format!("{heading}:")) + &items.map(|item| format!("\n  - {item}")).join("")
}

fn closing(report: &Report, layout: &Layout) -> String {
    let worst = report
        .findings
        .first()
        .filter(|worst| worst.severity > Severity::Note || report.policy.fails(worst));
    let colour = match worst {
        _ if report.status == Status::Incomplete => style::of(Severity::Warning),
        Some(worst) => style::of(worst.severity),
        None if report.findings.iter().any(|finding| finding.too_new) => {
            style::of(Severity::Warning)
        }
        None => GOOD,
    };
    let more = worst
        .map(|worst| format!("\n{}", paint(DIM, format!("more: nclu explain {}", worst.rule))));
    paint(colour, wrap_parts(&layout.closing(report), layout.width)) + &more.unwrap_or_default()
}
