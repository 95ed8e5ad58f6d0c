//! Fixtures of a task that keeps failing, with events that a test can edit.

use serde_json::{Value, json};

use crate::parse::error::log;
use crate::rules::testing::Fixture;
use crate::snapshot::endpoints::{local, nomad};

/// Edited: each exit of the crashing task of job "ledger-sync" is changed.
pub fn failing_with(change: impl Fn(&mut Value)) -> Fixture {
    Fixture::recorded("workloads-1").edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
        let events = alloc["TaskStates"]["main"]["Events"].as_array_mut().unwrap();
        events.iter_mut().filter(|event| event["Type"] == "Terminated").for_each(&change);
    })
}

pub fn failing_to_start(kind: &str, message: &str) -> Fixture {
    failing_with(|event| (event["Type"], event["DisplayMessage"]) = (kind.into(), message.into()))
}

/// One job of a recording in which many jobs fail, each in another way.
pub fn recorded(scenario: &str, job: &str) -> Fixture {
    let fixture = Fixture::recorded(&format!("{scenario}-1"));
    fixture.edit(&format!("nomad /v1/job/{job}?"), |_| ()).about(job)
}

/// Edited: nclu runs on another host than the node.
pub fn from_laptop(fixture: Fixture) -> Fixture {
    fixture.answer(local::host(), json!({"name": "laptop"}))
}

/// Edited: every log has this text.
pub fn with_log(fixture: Fixture, text: &str) -> Fixture {
    let errors = json!({"errors": log::errors(text)});
    let ids: Vec<_> =
        fixture.ask(|cluster| cluster.allocs().unwrap().iter().map(|it| it.id.clone()).collect());
    let reads = ids.iter().flat_map(|id| {
        ["stderr", "stdout"].map(|stream| nomad::task_log(id, "main", stream, "default"))
    });
    reads.fold(fixture, |fixture, read| fixture.answer(read, errors.clone()))
}

/// Edited: every task that failed to start has this error.
pub fn with_event(fixture: Fixture, message: &str) -> Fixture {
    fixture.edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
        let events = alloc["TaskStates"]["main"]["Events"].as_array_mut().into_iter().flatten();
        let failures = events.filter(|event| event["Type"].as_str().unwrap().contains("Fail"));
        failures.for_each(|event| event["DisplayMessage"] = message.into());
    })
}
