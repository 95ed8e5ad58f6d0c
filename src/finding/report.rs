//! The report that every format renders, and its verdict. These types are the JSON form.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Confidence, Evidence, Fault, Fix, Hidden, Moment, RecentChange, Severity, Subject, View, fold,
};
use crate::facts::Gaps;
use crate::snapshot::FailureKind;
use crate::text::location::Location;
use crate::text::prose::plain;

const SCHEMA: u32 = 1;

/// What `nclu --format json` prints. Later releases add fields, and change none.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Report {
    #[schemars(extend("const" = SCHEMA))]
    pub schema: u32,
    pub status: Status,
    pub policy: Policy,
    pub about: About,
    pub summary: Summary,
    /// The signs of life that nclu saw, such as "3 nodes are ready". For `doctor` and `why`.
    pub seen_well: Vec<String>,
    pub findings: Vec<Finding>,
    pub not_checked: Vec<NotChecked>,
    pub hidden: Hidden,
    #[serde(flatten)]
    pub view: View,
    /// What a command that runs no rule has listed, such as "3 changes". Replaces "no problems".
    #[serde(skip)]
    pub listed: Option<String>,
}

/// The same verdict as the exit code: 0, 1 and 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Healthy,
    Problems,
    Incomplete,
}

/// The cluster that a report is about. An unknown value is null.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct About {
    /// `live`, `snapshot`, `demo` or `offline`.
    pub source: &'static str,
    pub taken: String,
    /// The age of a saved snapshot, at the time of this run.
    #[serde(skip)]
    pub age: Option<jiff::SignedDuration>,
    pub nomad_address: Option<String>,
    pub nomad_version: Option<String>,
    pub region: Option<String>,
    pub consul_address: Option<String>,
    pub consul_version: Option<String>,
    /// How many nodes were checked.
    pub nodes: usize,
    pub jobs: usize,
    pub files: usize,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Summary {
    pub errors: usize,
    pub warnings: usize,
    pub notes: usize,
    /// Findings that are ignored, or in the baseline.
    pub hidden: usize,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Finding {
    pub rule: &'static str,
    /// The highest severity of the finding and its effects.
    pub severity: Severity,
    /// Whether this is a failure that counts as a note for now, because it has only just begun.
    pub too_new: bool,
    pub confidence: Confidence,
    pub summary: String,
    pub cause: String,
    /// False if nclu found only a symptom. The fix then says where to look next.
    pub cause_found: bool,
    /// If no cause was found, the causes that nclu checked and did not find.
    pub ruled_out: Vec<String>,
    /// The earliest time at which nclu can show that the fault existed. Null if it has no record.
    pub since: Option<Moment>,
    /// What happened just before to the job, node or file concerned. If `since` is null, what
    /// happened in the last hour.
    pub changed: Vec<RecentChange>,
    pub subjects: Vec<Subject>,
    /// One fingerprint for each subject. Fingerprints do not change with restarts or rescheduling.
    pub fingerprints: Vec<String>,
    pub evidence: Vec<Evidence>,
    pub fix: Fix,
    pub effects: Vec<Effect>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Effect {
    pub rule: &'static str,
    pub severity: Severity,
    pub summary: String,
    pub subjects: Vec<Subject>,
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct NotChecked {
    pub what: Vec<String>,
    pub reason: String,
    /// The permission, flag or command that would let nclu read the data.
    pub remedy: Option<String>,
    /// Whether this gap prevents a verdict.
    pub core: bool,
    /// Whether this gap leaves the exit code alone, even with `--strict`.
    pub optional: bool,
    /// The rules that needed the data.
    pub rules: BTreeSet<&'static str>,
}

/// What fails a run.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Policy {
    pub fail_on: Severity,
    pub strict: bool,
}

impl Policy {
    pub fn fails(self, finding: &Finding) -> bool {
        finding.severity >= self.fail_on
    }

    /// Whether the gap prevents a verdict.
    pub fn needs(self, gap: &NotChecked) -> bool {
        gap.core || (self.strict && !gap.optional)
    }
}

impl Finding {
    /// The evidence that points at a line of a file: first the finding's, then its effects'.
    pub fn places(&self) -> impl Iterator<Item = (&Location, &Evidence)> {
        let of_effects = self.effects.iter().flat_map(|effect| &effect.evidence);
        let all = self.evidence.iter().chain(of_effects);
        all.filter_map(|seen| Some((seen.location.as_ref()?, seen))).unique_by(|(at, _)| *at)
    }
}

impl Report {
    pub fn new(
        about: About,
        faults: &[Fault],
        gaps: &Gaps,
        hidden: Hidden,
        view: View,
        policy: Policy,
    ) -> Self {
        let (findings, not_checked) = (fold(faults), not_checked(gaps));
        let status = if findings.iter().any(|finding| policy.fails(finding)) {
            Status::Problems
        } else if not_checked.iter().any(|gap| policy.needs(gap)) {
            Status::Incomplete
        } else {
            Status::Healthy
        };
        let count =
            |severity| findings.iter().filter(|finding| finding.severity == severity).count();
        let summary = Summary {
            errors: count(Severity::Error),
            warnings: count(Severity::Warning),
            notes: count(Severity::Note),
            hidden: hidden.ignored + hidden.known,
        };
        Self {
            schema: SCHEMA,
            status,
            policy,
            about,
            summary,
            seen_well: Vec::new(),
            findings,
            not_checked,
            hidden,
            view,
            listed: None,
        }
    }
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Problems => "problems",
            Self::Incomplete => "incomplete",
        }
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Healthy => 0,
            Self::Problems => 1,
            Self::Incomplete => 3,
        }
    }
}

/// One entry for each reason. Entries that prevent a verdict come first.
fn not_checked(gaps: &Gaps) -> Vec<NotChecked> {
    let mut entries = IndexMap::<&str, NotChecked>::new();
    let mut gaps: Vec<_> = gaps.iter().collect();
    gaps.sort_by_key(|(gap, _)| (!gap.is_core(), gap.failure.kind == FailureKind::Skipped));
    for (gap, rules) in gaps {
        let entry = entries.entry(&gap.failure.reason).or_insert_with(|| NotChecked {
            what: Vec::new(),
            reason: plain(&gap.failure.reason),
            remedy: gap.failure.remedy.as_ref().map(plain),
            core: gap.is_core(),
            optional: true,
            rules: BTreeSet::new(),
        });
        entry.what.push(plain(&gap.what));
        entry.optional &= gap.is_optional();
        entry.rules.extend(rules);
    }
    // A long list is cut, and the short names are the general ones, such as "jobs".
    entries.values_mut().for_each(|entry| entry.what.sort_by_key(String::len));
    entries.into_values().collect()
}

#[cfg(test)]
mod tests {
    use schemars::generate::SchemaSettings;

    use super::*;

    #[test]
    fn the_published_schema_is_current() {
        let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
        let schema = generator.into_root_schema_for::<Report>().to_value();
        crate::generated::assert_current("docs/report.schema.json", &format!("{schema:#}\n"));
    }
}
