//! Job files for tests, checked without a cluster.

use std::sync::Arc;

use super::pointing;
use crate::facts::{Cluster, Scope, Submission};
use crate::finding::Fault;
use crate::model::job_file::Destination;
use crate::parse::job::{Inputs, read};
use crate::rules::Rule;
use crate::rules::snapshots::assert_snapshots;
use crate::rules::testing::Fixture;
use crate::snapshot::Snapshot;

/// A job with these lines in its group from line 3 on, and a task after them.
pub fn in_group(lines: &str) -> String {
    format!("job \"j\" {{\ngroup \"g\" {{\n{lines}\ntask \"t\" {{ driver = \"java\" }}\n}}\n}}\n")
}

pub fn submission(text: &str) -> Arc<Submission> {
    submission_to(&Destination::default(), text)
}

/// The job, proposed to a recorded server. Edited: the server has this version.
pub fn on_release(version: &str, text: &str) -> Fixture {
    let mut fixture = Fixture::recorded("mesh-2").edit("nomad /v1/agent/self", |agent| {
        agent["config"]["Version"]["Version"] = version.into()
    });
    let file = submission_to(&fixture.ask(Destination::of), text);
    fixture.scope.overlay = crate::facts::Overlay::submitting(vec![file]);
    fixture
}

fn submission_to(to: &Destination, text: &str) -> Arc<Submission> {
    submission_with(to, text, &Inputs::default())
}

pub fn submission_with(to: &Destination, text: &str, inputs: &Inputs) -> Arc<Submission> {
    let read_file = |path: &str| match path {
        "jobs/beside" => Ok(String::new()),
        _ => Err("no such file".to_owned()),
    };
    let file = read("jobs/j.nomad", text, inputs, &read_file);
    Arc::new(Submission::new("jobs/j.nomad", file, to))
}

pub fn lint<'r>(rules: impl IntoIterator<Item = &'r Rule>, text: &str) -> Vec<Fault> {
    let scope = Scope {
        overlay: crate::facts::Overlay::submitting(vec![submission(text)]),
        ..Scope::default()
    };
    let snapshot = Snapshot::default();
    let cluster = Cluster::new(&snapshot, &scope);
    let faults = rules.into_iter().flat_map(|rule| rule.run(&cluster)).collect();
    let faults = pointing::at_job_files(faults, &scope);
    assert_snapshots(&faults);
    faults
}

/// The line, summary and fix of the only fault. Panics unless there is exactly one fault.
#[track_caller]
pub fn only(rule: &Rule, text: &str) -> (usize, String) {
    let [fault] = &lint([rule], text)[..] else { panic!("{text}\n{:#?}", lint([rule], text)) };
    let line = fault.evidence[0].location.as_ref().unwrap().line;
    (line, format!("{}: {}", fault.summary, fault.fix.text))
}
