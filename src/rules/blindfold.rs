//! Every rule, on every recorded cluster, with each read failed in turn.

use std::collections::BTreeSet;
use std::fs;

use crate::model::{Cluster, Scope};
use crate::snapshot::{Failure, FailureKind, Outcome, Snapshot};

fn rules_that_fire(snapshot: &Snapshot) -> BTreeSet<&'static str> {
    let scope = Scope::default();
    let cluster = Cluster::new(snapshot, &scope);
    super::all().flat_map(|rule| rule.run(&cluster)).map(|fault| fault.rule).collect()
}

#[test]
fn what_could_not_be_seen_raises_nothing() {
    let mut raised = Vec::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap() {
        let entry = entry.unwrap();
        let mut snapshot = Snapshot::from_json(&fs::read_to_string(entry.path()).unwrap()).unwrap();
        let before = rules_that_fire(&snapshot);
        for key in snapshot.reads.keys().cloned().collect::<Vec<_>>() {
            let denied = Outcome::Unknown(Failure::new(FailureKind::Denied, "denied"));
            let seen = snapshot.reads.insert(key.clone(), denied).unwrap();
            let new = &rules_that_fire(&snapshot) - &before;
            raised
                .extend(new.iter().map(|rule| {
                    format!("{rule} in {} without {key}", entry.file_name().display())
                }));
            snapshot.reads.insert(key, seen);
        }
    }
    assert!(raised.is_empty(), "{raised:#?}");
}
