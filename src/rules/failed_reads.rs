//! Every rule, on every recorded cluster, with each read failed in turn.

use std::fs;

use crate::facts::{Cluster, Gaps, Scope};
use crate::finding::{Confidence, Fault, Severity};
use crate::snapshot::{Failure, FailureKind, Outcome, Snapshot};

/// The key prefixes of the reads that `docs/gate.md` says are required for a verdict.
const CORE_READS: [&str; 12] = [
    "nomad /v1/nodes?",
    "nomad /v1/node/",
    "nomad /v1/jobs?",
    "nomad /v1/job/",
    "nomad /v1/allocations?",
    "nomad /v1/deployments?",
    "nomad /v1/service",
    "nomad /v1/status/leader",
    "consul /v1/status/leader",
    "consul /v1/catalog/",
    "consul /v1/health/service/",
    "consul /v1/health/state/",
];

struct Run {
    faults: Vec<Fault>,
    gaps: Gaps,
    uses_consul: bool,
}

fn run(snapshot: &Snapshot) -> Run {
    let scope = Scope::default();
    let cluster = Cluster::new(snapshot, &scope);
    let faults = super::all().flat_map(|rule| rule.run(&cluster)).collect();
    Run { faults, gaps: cluster.gaps(), uses_consul: cluster.uses_consul() }
}

/// Whether this is the same fault, with no higher severity or confidence than with all the data.
fn is_same(fault: &Fault, earlier: &Fault) -> bool {
    fault.identity() == earlier.identity()
        && fault.severity <= earlier.severity
        && fault.confidence <= earlier.confidence
}

/// If a problem's cause is hidden, another rule may still report the symptom, as "likely".
fn is_symptom(fault: &Fault, earlier: &Fault) -> bool {
    let (subject, known) = (&fault.subjects[0], &earlier.subjects[0]);
    fault.confidence == Confidence::Likely
        && earlier.is_problem()
        && (subject.kind, &subject.namespace, &subject.name)
            == (known.kind, &known.namespace, &known.name)
}

/// What is wrong with the run in which the read with this key failed.
fn mistakes(before: &Run, after: &Run, key: &str) -> Vec<String> {
    let mut mistakes = Vec::new();
    for fault in &after.faults {
        let accounts_for = |earlier: &Fault| is_same(fault, earlier) || is_symptom(fault, earlier);
        if !before.faults.iter().any(accounts_for) {
            mistakes.push(format!("raised {} for {}", fault.rule, fault.subjects[0]));
        }
    }
    let has_no_verdict = after.gaps.iter().any(|(gap, _)| gap.core);
    // A Consul that no job uses is optional.
    if has_no_verdict || (key.starts_with("consul ") && !before.uses_consul) {
        return mistakes;
    }
    let problems = || after.faults.iter().filter(|fault| fault.is_problem());
    for earlier in before.faults.iter().filter(|earlier| earlier.is_problem()) {
        let is_kept = problems().any(|fault| fault.identity() == earlier.identity());
        if !is_kept && !after.gaps.iter().any(|(_, rules)| rules.contains(earlier.rule)) {
            mistakes.push(format!("lost {} for {} unlisted", earlier.rule, earlier.subjects[0]));
        }
    }
    let was_broken = before.faults.iter().any(|earlier| earlier.severity == Severity::Error);
    if was_broken && problems().count() == 0 && CORE_READS.iter().any(|it| key.starts_with(it)) {
        mistakes.push("called a broken cluster healthy".into());
    }
    mistakes
}

#[test]
fn a_failed_read_adds_no_fault_and_hides_none_silently() {
    let mut all = Vec::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap() {
        let entry = entry.unwrap();
        let mut snapshot = Snapshot::from_json(fs::read(entry.path()).unwrap()).unwrap();
        let (name, before) = (entry.file_name(), run(&snapshot));
        for key in snapshot.reads.keys().cloned().collect::<Vec<_>>() {
            let denied = Outcome::Unknown(Failure::new(FailureKind::Denied, "denied"));
            let seen = snapshot.reads.insert(key.clone(), denied).unwrap();
            for mistake in mistakes(&before, &run(&snapshot), &key) {
                all.push(format!("{}, without {key}: {mistake}", name.display()));
            }
            snapshot.reads.insert(key, seen);
        }
    }
    all.sort();
    assert!(all.is_empty(), "{}", all.join("\n"));
}
