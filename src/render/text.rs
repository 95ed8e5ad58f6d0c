//! The text form, which reads like a compiler's errors: worst first, and long lists cut short.

use std::time::Duration;

use itertools::Itertools;

use super::style::{self, BOLD, DIM, GOOD, GUTTER, HELP, paint, wrap};
use super::table;
use crate::finding::{
    About, Confidence, Evidence, Finding, NotChecked, Report, Risk, Severity, Status,
};
use crate::syntax::prose::{count, list};

/// How many lines of each kind a finding shows. The JSON form has them all.
const SHOWN: usize = 4;

pub struct Layout {
    pub width: usize,
    /// Whether notes are shown, or only counted.
    pub notes: bool,
    pub elapsed: Duration,
}

pub fn render(report: &Report, layout: &Layout) -> String {
    let width = layout.width;
    let shown =
        report.findings.iter().filter(|finding| layout.notes || finding.severity > Severity::Note);
    let parts = about(&report.about, width)
        .into_iter()
        .chain(report.view.tables.iter().map(|table| table::render(table, width)))
        .chain(shown.map(|shown| finding(shown, width)))
        .chain(not_checked(&report.not_checked, width))
        .chain([closing(report, layout)]);
    parts.collect_vec().join("\n\n") + "\n"
}

fn about(about: &About, width: usize) -> Option<String> {
    let product = |name: &str, version: &Option<String>, address: &Option<String>| {
        let version = version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        address.as_ref().map(|address| format!("{name}{version} at {address}"))
    };
    let parts = [
        product("Nomad", &about.nomad_version, &about.nomad_address),
        about.region.as_ref().map(|region| format!("region {region}")),
        product("Consul", &about.consul_version, &about.consul_address),
        matches!(about.source, "snapshot" | "demo")
            .then(|| format!("{} of {}", about.source, about.taken)),
    ];
    let line = parts.into_iter().flatten().join(" · ");
    (!line.is_empty()).then(|| paint(DIM, wrap(&line, 0, 0, width)))
}

fn finding(finding: &Finding, width: usize) -> String {
    let colour = style::of(finding.severity);
    let head = format!("{}[{}]", format!("{:?}", finding.severity).to_lowercase(), finding.rule);
    let summary = wrap(&format!(": {}", finding.summary), head.len(), 2, width);
    let mut lines = vec![paint(colour, head) + &paint(BOLD, summary)];

    let (in_files, seen): (Vec<_>, Vec<_>) =
        finding.evidence.iter().partition(|seen| seen.location.is_some());
    let of_effects = finding
        .effects
        .iter()
        .flat_map(|effect| &effect.evidence)
        .filter(|seen| seen.location.is_some());
    lines.extend(
        in_files.into_iter().chain(of_effects).take(SHOWN).filter_map(|seen| excerpt(seen, colour)),
    );

    let mut field = |name: &str, texts: Vec<String>| {
        let more = texts.len().saturating_sub(SHOWN);
        let texts = texts
            .into_iter()
            .take(SHOWN)
            .chain((more > 0).then(|| format!("and {more} more (--format json has all)")));
        lines.extend(texts.map(|text| {
            format!("  {} {:7} {}", paint(GUTTER, "="), name, wrap(&text, 12, 12, width))
        }));
    };
    field(
        if finding.confidence == Confidence::Likely { "likely:" } else { "cause:" },
        vec![finding.cause.clone()],
    );
    field("seen:", seen.iter().map(|seen| format!("{} ({})", seen.text, seen.source)).collect());
    field("effect:", finding.effects.iter().map(|effect| effect.summary.clone()).collect());

    let risk = match finding.fix.risk {
        Risk::Safe => "safe",
        Risk::RestartsTasks => "restarts tasks",
        Risk::RisksData => "RISKS DATA",
    };
    lines.push(format!(
        "{}: {}",
        paint(HELP, "help"),
        wrap(&format!("{} [{risk}]", finding.fix.text), 6, 6, width)
    ));
    let commands = &finding.fix.commands;
    lines.extend(
        commands.iter().take(SHOWN).map(|command| format!("      {}", paint(BOLD, command))),
    );
    lines.extend(
        (commands.len() > SHOWN).then(|| format!("      # and {} more", commands.len() - SHOWN)),
    );
    lines.join("\n")
}

fn excerpt(seen: &Evidence, colour: anstyle::Style) -> Option<String> {
    let at = seen.location.as_ref()?;
    let margin = " ".repeat(at.line.to_string().len());
    let bar = paint(GUTTER, format!("{margin} |"));
    let length = at.text.chars().count() + 1;
    let underline =
        " ".repeat(at.column.clamp(1, length) - 1) + &"^".repeat(at.width.clamp(1, length));
    let mut lines = vec![
        format!("{} {}:{}", paint(GUTTER, format!("{margin}-->")), seen.source, at.column),
        bar.clone(),
        format!("{} {}", paint(GUTTER, format!("{} |", at.line)), at.text),
        format!("{bar} {}", paint(colour, format!("{underline} {}", seen.text).trim_end())),
    ];
    if let Some(corrected) = &seen.corrected {
        lines.push(paint(style::of(Severity::Error), format!("{} - {}", at.line, at.text)));
        lines.push(paint(GOOD, format!("{} + {corrected}", at.line)));
    }
    lines.push(bar);
    Some(lines.join("\n"))
}

fn not_checked(entries: &[NotChecked], width: usize) -> Option<String> {
    let entry = |entry: &NotChecked| {
        let text = wrap(&format!("{}: {}", list(&entry.what), entry.reason), 4, 4, width);
        let remedy = entry.remedy.as_ref().map(|remedy| {
            format!("\n    {} {}", paint(HELP, "help:"), wrap(remedy, 10, 10, width))
        });
        format!("  - {text}{}", remedy.unwrap_or_default())
    };
    let most = 2 * SHOWN;
    let more = (entries.len() > most)
        .then(|| format!("  - and {} more (--format json has all)", entries.len() - most));
    let lines = entries.iter().take(most).map(entry).chain(more).join("\n");
    (!entries.is_empty()).then(|| format!("{}\n{lines}", paint(BOLD, "not checked:")))
}

fn closing(report: &Report, layout: &Layout) -> String {
    let counted = |counts: [(usize, &str); 3]| {
        counts.iter().filter(|(n, _)| *n > 0).map(|&(n, noun)| count(n, noun)).join(", ")
    };
    let (summary, about) = (&report.summary, &report.about);
    let found = counted([
        (summary.errors, "error"),
        (summary.warnings, "warning"),
        (summary.notes, "note"),
    ]);
    let checked = counted([(about.nodes, "node"), (about.jobs, "job"), (about.files, "file")]);
    let has_problems = summary.errors + summary.warnings > 0;
    let worst = report.findings.first().filter(|_| has_problems);
    let (colour, verdict) = match report.status {
        Status::Incomplete => {
            (style::of(Severity::Warning), "no verdict: nclu could not see enough")
        }
        Status::Healthy if !has_problems => (GOOD, "no problems"),
        _ => (style::of(worst.map_or(Severity::Note, |finding| finding.severity)), ""),
    };
    let hidden = if summary.notes > 0 && !layout.notes { " (--notes)" } else { "" };
    let parts = [
        verdict.to_owned(),
        found + hidden,
        if checked.is_empty() {
            checked
        } else {
            format!("{checked} checked in {:.1} s", layout.elapsed.as_secs_f32())
        },
    ];
    let line = paint(
        colour,
        wrap(&parts.iter().filter(|part| !part.is_empty()).join(" · "), 0, 0, layout.width),
    );
    line + &worst
        .map(|finding| paint(DIM, format!("\nmore: nclu explain {}", finding.rule)))
        .unwrap_or_default()
}
