//! The faults that were known at one time, so that only new ones fail a run.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::added_rules::is_in_first_release;
use super::{About, Coverage, Fault, Severity, Subject};
use crate::text::prose::plain;

const FORMAT: u32 = 1;

#[derive(Clone, Debug)]
pub struct Baseline {
    /// The sources that were read for the baseline: `nomad`, `consul` and `files`.
    read: BTreeSet<String>,
    /// The rules that ran for the baseline, besides those of the first release.
    added_rules: BTreeSet<String>,
    worst: BTreeMap<(String, Subject), Severity>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BaselineEntry {
    pub rule: String,
    pub subject: Subject,
    pub severity: Severity,
}

#[derive(Deserialize)]
struct Version {
    nclu_baseline: u32,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    nclu_baseline: u32,
    read: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    added_rules: BTreeSet<String>,
    findings: Vec<BaselineEntry>,
}

impl Baseline {
    /// A baseline of these faults, plus the entries of `earlier` that this run could not check.
    pub fn of(faults: &[Fault], coverage: &Coverage, earlier: Option<&Self>) -> Self {
        let found = faults.iter().map(|fault| BaselineEntry {
            rule: fault.rule.to_owned(),
            subject: fault.subjects[0].clone(),
            severity: fault.severity,
        });
        let unchecked = earlier.into_iter().flat_map(|earlier| {
            earlier.entries().filter(|entry| !earlier.is_checked(entry, coverage))
        });
        let unchecked: Vec<_> = unchecked.collect();
        let mut read = sources(coverage.about);
        read.extend(
            earlier.filter(|_| !unchecked.is_empty()).into_iter().flat_map(|e| e.read.clone()),
        );
        let added = coverage.rules.iter().filter(|rule| !is_in_first_release(rule));
        let known_earlier = earlier.into_iter().flat_map(|earlier| earlier.added_rules.clone());
        let added = added.map(|&rule| rule.to_owned()).chain(known_earlier).collect();
        Self::new(read, added, found.chain(unchecked))
    }

    fn new(
        read: BTreeSet<String>,
        added_rules: BTreeSet<String>,
        entries: impl IntoIterator<Item = BaselineEntry>,
    ) -> Self {
        let mut worst = BTreeMap::new();
        for BaselineEntry { rule, subject, severity } in entries {
            let known = worst.entry((rule, subject)).or_insert(severity);
            *known = severity.max(*known);
        }
        Self { read, added_rules, worst }
    }

    pub fn from_json(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let Version { nclu_baseline } =
            serde_json::from_str(text).context("this is not a file that --write-baseline wrote")?;
        ensure!(
            nclu_baseline == FORMAT,
            "the file has baseline format {nclu_baseline}, but this version of nclu reads format \
             {FORMAT}: upgrade nclu"
        );
        let Saved { read, added_rules, findings, .. } = serde_json::from_str(text)?;
        let entries = findings.into_iter().map(|entry| {
            let Subject { kind, namespace, name, part } = entry.subject;
            let (namespace, part) = (namespace.map(plain), part.map(plain));
            let subject = Subject { kind, namespace, name: plain(name), part };
            BaselineEntry { rule: current_rule(plain(entry.rule), &subject), subject, ..entry }
        });
        Ok(Self::new(read, added_rules, entries))
    }

    /// Sorted and without a date, so that the file changes only with the findings or the rules.
    pub fn to_json(&self) -> Result<String> {
        let (read, added_rules) = (self.read.clone(), self.added_rules.clone());
        let findings = self.entries().collect();
        let saved = Saved { nclu_baseline: FORMAT, read, added_rules, findings };
        Ok(serde_json::to_string_pretty(&saved)? + "\n")
    }

    /// Whether the baseline was written by a release that had this rule.
    pub fn knows_rule(&self, rule: &str) -> bool {
        is_in_first_release(rule) || self.added_rules.contains(rule)
    }

    /// Whether the baseline has the fault. A fault whose severity has risen counts as new.
    pub fn knows(&self, fault: &Fault) -> bool {
        let known = self.worst.get(&(fault.rule.to_owned(), fault.subjects[0].clone()));
        known.is_some_and(|&known| known >= fault.severity)
    }

    /// The entries that this run would have found, and did not.
    pub fn gone(&self, faults: &[Fault], coverage: &Coverage) -> Vec<BaselineEntry> {
        let found: HashSet<_> =
            faults.iter().map(|fault| (fault.rule, &fault.subjects[0])).collect();
        self.entries()
            .filter(|entry| !found.contains(&(entry.rule.as_str(), &entry.subject)))
            .filter(|entry| self.is_checked(entry, coverage))
            .collect()
    }

    /// Also compares the sources, because a run with `--offline` lists no gap for what it skips.
    fn is_checked(&self, entry: &BaselineEntry, coverage: &Coverage) -> bool {
        self.read.is_subset(&sources(coverage.about))
            && coverage.saw_all_for(&entry.rule)
            && coverage.includes(&entry.subject)
    }

    fn entries(&self) -> impl Iterator<Item = BaselineEntry> {
        self.worst.iter().map(|((rule, subject), &severity)| BaselineEntry {
            rule: rule.clone(),
            subject: subject.clone(),
            severity,
        })
    }
}

/// Release 0.1 reported a Docker task's undefined port under another rule.
fn current_rule(rule: String, subject: &Subject) -> String {
    let is_port = subject.part.as_ref().is_some_and(|part| part.ends_with("/ports"));
    if rule == "docker-feature-disabled" && is_port { "job-port-undefined".into() } else { rule }
}

fn sources(about: &About) -> BTreeSet<String> {
    let sources = [
        ("nomad", about.nomad_address.is_some()),
        ("consul", about.consul_address.is_some()),
        ("files", about.files > 0),
    ];
    sources.into_iter().filter(|(_, read)| *read).map(|(name, _)| name.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Kind;

    /// Every later release must read this. Never edit it.
    const FORMAT_1: &str = include_str!("../../tests/frozen/baseline-1.json");

    #[test]
    fn an_undefined_docker_port_stays_known_under_its_new_rule() {
        for (key, rule) in [("ports", "job-port-undefined"), ("volumes", "docker-feature-disabled")]
        {
            let subject = Subject::new(Kind::Job, "web").part("app").part("main").part(key);
            let fault = |rule| Fault { rule, ..Fault::error(subject.clone(), "") };
            let (old, severity) = ("docker-feature-disabled".to_owned(), Severity::Error);
            let entry = BaselineEntry { rule: old, subject: subject.clone(), severity };
            let saved = Baseline::new(BTreeSet::new(), BTreeSet::new(), [entry]).to_json().unwrap();
            assert!(Baseline::from_json(&saved).unwrap().knows(&fault(rule)), "{key}");
        }
    }

    #[test]
    fn reads_and_writes_format_1() {
        let baseline = Baseline::from_json(FORMAT_1).unwrap();
        let web = Subject::new(Kind::Job, "web").in_namespace("shop").part("app");
        assert!(baseline.knows(&Fault { rule: "job-blocked", ..Fault::error(web, "") }));
        assert_eq!(baseline.to_json().unwrap(), FORMAT_1);
    }

    #[test]
    fn a_byte_order_mark_and_crlf_change_nothing() {
        let saved = format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n"));
        assert_eq!(Baseline::from_json(&saved).unwrap().to_json().unwrap(), FORMAT_1);
    }

    #[test]
    fn says_why_a_file_is_not_a_baseline() {
        let error_message = |text| Baseline::from_json(text).unwrap_err().to_string();
        assert!(error_message(r#"{"nclu_baseline": 2}"#).contains("upgrade nclu"));
        assert!(error_message(r#"{"schema": 1, "findings": []}"#).contains("--write-baseline"));
    }
}
