//! Every fault that a rule's test produces is also compared in full with `tests/snapshots/rules/`.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;

use crate::finding::{Fault, Risk, fold};
use crate::render::{Layout, text};
use crate::text::secret::pattern;

const RISKY_COMMANDS: &[&str] = &[
    "systemctl restart",
    "systemctl stop",
    "nomad alloc stop",
    "nomad alloc restart",
    "nomad job stop",
    "nomad job restart",
    "nomad job revert",
    "nomad job run",
    "nomad system gc",
    "rm ",
];

thread_local! {
    /// How many snapshots this test has taken. Each test has a thread of its own.
    static TAKEN: Cell<usize> = const { Cell::new(0) };
}

fn folder(rule: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots/rules").join(rule)
}

pub fn assert_snapshots(faults: &[Fault]) {
    let Some(first) = faults.first() else { return };
    faults.iter().for_each(assert_steps_are_sound);
    faults.iter().for_each(assert_is_no_dead_end);
    let thread = std::thread::current();
    let test = thread.name().unwrap().rsplit("::").next().unwrap();
    TAKEN.set(TAKEN.get() + 1);
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(folder(first.rule));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let shown = faults.iter().map(shown).join("\n\n");
    settings.bind(|| insta::assert_snapshot!(format!("{test}-{}", TAKEN.get()), shown));
}

fn assert_steps_are_sound(fault: &Fault) {
    let fix = fold(std::slice::from_ref(fault)).remove(0).fix;
    assert_eq!(fix.risk, fault.fix.risk, "no step has the fix's risk: {fix:?}");
    for step in &fix.steps {
        let command = step.command.as_deref().unwrap_or_default();
        let is_risky = RISKY_COMMANDS.iter().any(|risky| command.starts_with(risky));
        assert!(step.risk != Risk::Safe || !is_risky, "called safe: {step:?}");

        let pasted = step.edit.as_ref().map_or(command, |edit| &edit.text);
        let marked = pattern("<[A-Z_]+>").find_iter(pasted).map(|it| it.as_str()).collect_vec();
        let explained = step.blanks.iter().map(|blank| blank.name.as_str()).collect_vec();
        let (marked, explained) = (BTreeSet::from_iter(marked), BTreeSet::from_iter(explained));
        assert_eq!(marked, explained, "each blank needs its meaning: {step:?}");
    }
}

fn assert_is_no_dead_end(fault: &Fault) {
    assert!(!super::signs::is_dead_end(fault), "nothing ruled out, or no command: {fault:?}");
}

fn shown(fault: &Fault) -> String {
    let layout = Layout { width: 100, notes: true, full: true, elapsed: Duration::ZERO };
    let finding = fold(std::slice::from_ref(fault)).remove(0);
    let text = anstream::adapter::strip_str(&text::finding(&finding, &layout)).to_string();
    format!("{text}\nsubjects: {}", finding.subjects.iter().join(", "))
}

#[test]
fn every_rule_has_a_snapshot() {
    let has_none = |rule: &&str| folder(rule).read_dir().map_or(0, Iterator::count) == 0;
    let missing = super::all().map(|rule| rule.id).filter(has_none).collect_vec();
    assert!(missing.is_empty(), "no test makes these rules fire: {missing:?}");
}
