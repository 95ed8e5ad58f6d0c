//! Every rule, on every recorded cluster, with each read failed in turn.

use std::fs;
use std::path::{Path, PathBuf};

use crate::facts::{Cluster, Gaps, Scope};
use crate::finding::{Confidence, Fault};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::{Failure, FailureKind, Outcome, Snapshot};

struct Run {
    faults: Vec<Fault>,
    gaps: Gaps,
    uses_consul: bool,
    has_sockets: bool,
}

fn run(snapshot: &Snapshot) -> Run {
    let scope = Scope::default();
    let cluster = Cluster::new(snapshot, &scope);
    let faults = super::all().flat_map(|rule| rule.run(&cluster)).collect();
    let has_sockets = snapshot.reads.contains_key("host sockets");
    Run { faults, gaps: cluster.gaps(), uses_consul: cluster.uses_consul(), has_sockets }
}

impl Run {
    fn is_healthy(&self) -> bool {
        !self.faults.iter().any(|fault| fault.is_problem() || fault.unsettled)
            && !self.gaps.iter().any(|(gap, _)| gap.is_core())
    }

    fn fails_a_sign_of_life(&self) -> bool {
        self.faults
            .iter()
            .any(|fault| fault.is_problem() && super::signs::is_required_sign(fault.rule))
    }
}

fn run_without(snapshot: &mut Snapshot, key: &str, kind: FailureKind) -> Run {
    let failed = Outcome::Unknown(Failure::new(kind, "failed"));
    let seen = snapshot.reads.insert(key.to_owned(), failed).unwrap();
    let after = run(snapshot);
    snapshot.reads.insert(key.to_owned(), seen);
    after
}

/// If the list of all reservations fails, a live run asks for single allocations. A recording does
/// not have those answers, so they are made from the list.
fn with_single_allocs(snapshot: &Snapshot) -> Snapshot {
    let scope = Scope::default();
    let cluster = Cluster::new(snapshot, &scope);
    let allocs = cluster.already_read(nomad::allocs()).map_or(&[][..], Vec::as_slice);
    let mut reads = snapshot.reads.clone();
    for reservation in cluster.already_read(nomad::reservations()).into_iter().flatten() {
        let Some(alloc) = allocs.iter().find(|alloc| alloc.id == reservation.id) else { continue };
        let request = nomad::alloc(&alloc.id, &alloc.namespace).request;
        let answer = request.outcome(&serde_json::to_vec(reservation).unwrap());
        reads.entry(request.key()).or_insert(answer);
    }
    Snapshot { taken: snapshot.taken, connection: snapshot.connection.clone(), reads }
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
    // Sockets are out of reach from most places. They are then not listed as not checked, and what
    // only they could rule out is a note.
    let hides_sockets = before.has_sockets && ["host agents", "host sockets"].contains(&key);
    for fault in after.faults.iter().filter(|fault| fault.is_problem() || !hides_sockets) {
        let accounts_for = |earlier: &Fault| is_same(fault, earlier) || is_symptom(fault, earlier);
        if !before.faults.iter().any(accounts_for) {
            mistakes.push(format!("raised {} for {}", fault.rule, fault.subjects[0]));
        }
    }
    let has_no_verdict = after.gaps.iter().any(|(gap, _)| gap.is_core());
    // A Consul that no job uses is optional.
    if has_no_verdict || (key.starts_with("consul ") && !before.uses_consul) {
        return mistakes;
    }
    if hides_sockets {
        return mistakes;
    }
    let problems = || after.faults.iter().filter(|fault| fault.is_problem());
    for earlier in before.faults.iter().filter(|earlier| earlier.is_problem()) {
        let is_kept = problems().any(|fault| fault.identity() == earlier.identity());
        if !is_kept && !after.gaps.iter().any(|(_, rules)| rules.contains(earlier.rule)) {
            mistakes.push(format!("lost {} for {} unlisted", earlier.rule, earlier.subjects[0]));
        }
    }
    mistakes
}

fn mistakes_in(recording: &Path) -> Vec<String> {
    let mut snapshot = Snapshot::from_json(fs::read(recording).unwrap()).unwrap();
    let (before, mut all) = (run(&snapshot), Vec::new());
    let mut live = with_single_allocs(&snapshot);
    for key in snapshot.reads.keys().cloned().collect::<Vec<_>>() {
        let after = run_without(&mut snapshot, &key, FailureKind::Denied);
        let mut found = mistakes(&before, &after, &key);
        // This host, the agents on the nodes and logs may always be out of reach.
        let is_log = ["/fs/logs/", "/fs/readat/", "path=alloc%2Flogs"].map(|it| key.contains(it));
        let is_of_cluster = ["nomad /v1/", "consul /v1/"].iter().any(|it| key.starts_with(it))
            && !is_log.contains(&true);
        if is_of_cluster && before.faults.iter().any(Fault::is_problem) && after.is_healthy() {
            let is_in_use = before.uses_consul || key.starts_with("nomad ");
            if is_in_use && before.fails_a_sign_of_life() {
                found.push("a denial made a failed sign of life healthy".into());
            }
            if run_without(&mut live, &key, FailureKind::Failed).is_healthy() {
                found.push("a failure made a broken cluster healthy".into());
            }
        }
        all.extend(found.iter().map(|it| format!("{}, without {key}: {it}", recording.display())));
    }
    all
}

#[test]
fn a_failed_read_adds_no_fault_and_hides_none_silently() {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap();
    let recordings: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    let check = |part: &[PathBuf]| part.iter().flat_map(|it| mistakes_in(it)).collect::<Vec<_>>();
    let all: Vec<_> = std::thread::scope(|threads| {
        let parts = recordings.chunks(recordings.len().div_ceil(8));
        let running: Vec<_> = parts.map(|part| threads.spawn(move || check(part))).collect();
        running.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(all.is_empty(), "{}", all.join("\n"));
}
