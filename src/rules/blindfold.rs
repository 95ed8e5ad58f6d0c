//! Every rule, on every recorded cluster, with each read failed in turn.

use std::fs;

use crate::finding::{Confidence, Fault};
use crate::model::{Cluster, Scope};
use crate::snapshot::{Failure, FailureKind, Outcome, Snapshot};

fn faults(snapshot: &Snapshot) -> Vec<Fault> {
    let scope = Scope::default();
    let cluster = Cluster::new(snapshot, &scope);
    super::all().flat_map(|rule| rule.run(&cluster)).collect()
}

/// Where a problem's cause is hidden, another rule may still report what is broken, as likely.
fn follows_from(fault: &Fault, earlier: &Fault) -> bool {
    let is_symptom = fault.confidence == Confidence::Likely
        && earlier.is_problem()
        && earlier.subjects[0].name == fault.subjects[0].name;
    fault.rule == earlier.rule || is_symptom
}

#[test]
fn what_could_not_be_seen_raises_nothing() {
    let mut raised = Vec::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap() {
        let entry = entry.unwrap();
        let mut snapshot = Snapshot::from_json(fs::read(entry.path()).unwrap()).unwrap();
        let before = faults(&snapshot);
        for key in snapshot.reads.keys().cloned().collect::<Vec<_>>() {
            let denied = Outcome::Unknown(Failure::new(FailureKind::Denied, "denied"));
            let seen = snapshot.reads.insert(key.clone(), denied).unwrap();
            for fault in faults(&snapshot) {
                if !before.iter().any(|earlier| follows_from(&fault, earlier)) {
                    raised.push(format!("{} in {:?} without {key}", fault.rule, entry.file_name()));
                }
            }
            snapshot.reads.insert(key, seen);
        }
    }
    assert!(raised.is_empty(), "{raised:#?}");
}
