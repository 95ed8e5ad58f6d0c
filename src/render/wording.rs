//! The sentences that the formats share, with long lists truncated.

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;

use super::layout::{Layout, MAX_SHOWN};
use super::{changed, steps};
use crate::finding::{
    About, Confidence, Effect, Finding, Fix, NotChecked, Report, Severity, Status, Subject,
};
use crate::parse::job::{KNOWN_RELEASES, dotted};
use crate::text::prose::{count, duration, list};

/// The heading of the findings that a long report lists on one line each.
pub const BRIEF_HEADING: &str = "more findings, each with its own cause (--full)";

pub const TOO_NEW_HEADING: &str = "failing, but too new to judge (--settle)";

impl Layout {
    /// The findings to show in full, and one line for each other finding. A long report shows in
    /// full the worst finding of each rule, and the findings that point at a line of a file.
    pub fn findings<'a>(&self, report: &'a Report) -> (Vec<&'a Finding>, Vec<String>) {
        let wanted = report
            .findings
            .iter()
            .filter(|finding| self.notes || finding.severity > Severity::Note);
        let is_long = !self.full && wanted.clone().count() > 2 * MAX_SHOWN;
        let (mut in_full, mut brief) = (Vec::new(), IndexMap::<_, Vec<String>>::new());
        for finding in wanted {
            match brief.get_mut(finding.rule) {
                Some(lines) if is_long && finding.places().next().is_none() => {
                    lines.push(format!("{}: {}", label(finding), finding.summary));
                }
                _ => {
                    brief.entry(finding.rule).or_default();
                    in_full.push(finding);
                }
            }
        }
        let cut = |(rule, lines)| self.truncate(lines, MAX_SHOWN + 1, &format!("{rule}: "));
        (in_full, brief.into_iter().flat_map(cut).collect())
    }

    /// The lines between a finding's summary and its fix, each with its label.
    pub fn details(&self, finding: &Finding) -> Vec<(&'static str, String)> {
        let is_likely = finding.cause_found && finding.confidence == Confidence::Likely;
        let cause = if is_likely { "likely" } else { "cause" };
        let ruled_out = (!finding.ruled_out.is_empty()).then(|| finding.ruled_out.join("; "));
        let seen = finding.evidence.iter().filter(|seen| seen.location.is_none());
        let seen = self.truncate(
            seen.map(|seen| format!("{} ({})", seen.text, seen.source)).collect(),
            MAX_SHOWN + 1,
            "",
        );
        let labelled = [
            (cause, vec![finding.cause.clone()]),
            ("ruled out", ruled_out.into_iter().collect()),
            ("since", Vec::from_iter(finding.since.and_then(changed::since))),
            ("changed", changed::lines(finding, |lines| self.truncate(lines, 2 * MAX_SHOWN, ""))),
            ("seen", seen),
            ("effect", self.effects(finding)),
        ];
        labelled
            .into_iter()
            .flat_map(|(label, lines)| lines.into_iter().map(move |line| (label, line)))
            .collect()
    }

    /// A long list of effects becomes one line per rule, so that every kind of effect is still
    /// shown.
    fn effects(&self, finding: &Finding) -> Vec<String> {
        if self.full || finding.effects.len() <= MAX_SHOWN + 1 {
            return finding.effects.iter().map(|effect| effect.summary.clone()).collect();
        }
        let mut by_rule = IndexMap::<_, Vec<&Effect>>::new();
        for effect in &finding.effects {
            by_rule.entry(effect.rule).or_default().push(effect);
        }
        let line = |mut same: Vec<&Effect>| {
            same.sort_by_key(|effect| Reverse(effect.severity));
            let first = same[0];
            match (same.len() - 1, others(first, &same[1..])) {
                (0, _) => first.summary.clone(),
                (more, None) => format!("{} (and {more} more of this kind)", first.summary),
                (_, Some(others)) => format!("{}; the same applies to {others}", first.summary),
            }
        };
        by_rule.into_values().map(line).collect()
    }

    /// A finding as plain lines, for the formats that have only one text field per finding.
    pub fn description(&self, finding: &Finding) -> String {
        let places = finding
            .places()
            .map(|(at, seen)| format!("at: {at} {}", seen.text).trim_end().to_owned());
        let details =
            self.details(finding).into_iter().map(|(label, text)| format!("{label}: {text}"));
        let steps = (1..).zip(steps::of(&finding.fix, self)).flat_map(|(number, step)| {
            let sentence =
                (!step.sentence.is_empty()).then(|| format!("  {number}. {}", step.sentence));
            sentence.into_iter().chain(step.code.into_iter().map(|line| format!("     {line}")))
        });
        [finding.summary.clone()]
            .into_iter()
            .chain(self.truncate(places.collect(), MAX_SHOWN, "at: "))
            .chain(details)
            .chain([format!("help: {}", fix(&finding.fix))])
            .chain(steps)
            .join("\n")
    }

    /// The verdict, the counts, and how much was checked. `cli/written.rs` recognises a text report
    /// by the start of this line.
    pub fn closing(&self, report: &Report) -> String {
        let counted = |counts: [(usize, &str); 3]| {
            counts.iter().filter(|(n, _)| *n > 0).map(|&(n, noun)| count(n, noun)).join(", ")
        };
        let (summary, about, hidden) = (&report.summary, &report.about, &report.hidden);
        let too_new = report.findings.iter().filter(|finding| finding.too_new).count();
        let too_new_verdict = format!("too new to judge: {}", count(too_new, "failure"));
        let verdict = match report.status {
            Status::Incomplete => "no verdict: nclu could not see enough",
            Status::Healthy if summary.errors + summary.warnings > 0 => "passed (--fail-on error)",
            Status::Healthy if too_new > 0 => &too_new_verdict,
            Status::Healthy if hidden.known > 0 => "no new problems",
            Status::Healthy => report.listed.as_deref().unwrap_or("no problems"),
            Status::Problems => "",
        };
        let found = counted([
            (summary.errors, "error"),
            (summary.warnings, "warning"),
            (summary.notes, "note"),
        ]);
        let checked = counted([(about.nodes, "node"), (about.jobs, "job"), (about.files, "file")]);
        let time = format!(" in {:.1} s", self.elapsed.as_secs_f32());
        let parts = [
            (true, verdict.to_owned()),
            (true, found + if summary.notes > 0 && !self.notes { " (--notes)" } else { "" }),
            (hidden.ignored > 0, format!("{} ignored", hidden.ignored)),
            (hidden.known > 0, format!("{} in the baseline", hidden.known)),
            (
                !checked.is_empty(),
                format!("{checked} checked{}", if about.source == "live" { &time } else { "" }),
            ),
        ];
        parts
            .into_iter()
            .filter(|(applies, part)| *applies && !part.is_empty())
            .map(|(_, part)| part)
            .join(" · ")
    }

    /// One line for each failure that is too new to judge, unless it is shown in full as a note.
    pub fn too_new(&self, report: &Report) -> Vec<String> {
        let hidden = report.findings.iter().filter(|finding| finding.too_new && !self.notes);
        let lines = hidden.map(|finding| format!("{} [{}]", finding.summary, finding.rule));
        self.truncate(lines.collect(), MAX_SHOWN + 1, "")
    }

    /// The baseline entries and the ignores that no longer match anything, each under a heading.
    pub fn stale_entries(&self, report: &Report) -> Vec<(&'static str, Vec<String>)> {
        let gone =
            report.hidden.gone.iter().map(|entry| format!("{} on {}", entry.rule, entry.subject));
        let idle = report
            .hidden
            .idle_ignores
            .iter()
            .map(|idle| format!("{} in {}: {}", idle.rule, idle.source, idle.why));
        [
            ("gone since the baseline", gone.collect_vec()),
            ("ignores that hide nothing", idle.collect()),
        ]
        .into_iter()
        .filter(|(_, lines)| !lines.is_empty())
        .map(|(heading, lines)| (heading, self.truncate(lines, 2 * MAX_SHOWN, "")))
        .collect()
    }
}

/// The subjects of `rest` that `first` does not have, such as `jobs api and web (shop)`.
fn others(first: &Effect, rest: &[&Effect]) -> Option<String> {
    let kind = first.subjects[0].kind;
    let labels = |effect: &Effect| {
        effect.subjects.iter().filter(|it| it.kind == kind).map(Subject::label).collect_vec()
    };
    let already_named: HashSet<_> = labels(first).into_iter().collect();
    let names =
        rest.iter().flat_map(|effect| labels(effect)).filter(|name| !already_named.contains(name));
    let names = names.unique().collect_vec();
    let plural = if names.len() > 1 { "s" } else { "" };
    (!names.is_empty()).then(|| format!("{}{plural} {}", kind.noun(), list(&names)))
}

/// The first line of a text report. `cli/written.rs` recognises a report by its start.
pub fn cluster(about: &About) -> Option<String> {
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
        about.age.filter(|age| age.as_hours() > 1).map(|age| format!("{} old", duration(age))),
        (about.source == "offline").then(|| "offline: no cluster was contacted".into()),
        (about.source == "offline" && about.jobs > 0)
            .then(|| format!("jobs checked as for Nomad {}", dotted(*KNOWN_RELEASES.end()))),
    ];
    Some(parts.into_iter().flatten().join(" · ")).filter(|line| !line.is_empty())
}

/// What a healthy report rests on.
pub fn seen_well(report: &Report) -> Option<String> {
    (report.status == Status::Healthy && !report.seen_well.is_empty())
        .then(|| format!("seen to be well: {}", report.seen_well.join(" · ")))
}

/// `error[node-down]`
pub fn label(finding: &Finding) -> String {
    format!("{}[{}]", finding.severity.name(), finding.rule)
}

pub fn fix(fix: &Fix) -> String {
    format!("{} [{}]", fix.text, steps::risk(fix.risk))
}

pub fn gap(gap: &NotChecked) -> String {
    format!("{}: {}", list(&gap.what), gap.reason)
}

pub fn gap_with_remedy(entry: &NotChecked) -> String {
    [gap(entry)]
        .into_iter()
        .chain(entry.remedy.iter().map(|remedy| format!("help: {remedy}")))
        .join("; ")
}
