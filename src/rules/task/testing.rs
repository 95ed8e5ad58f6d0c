//! Fixtures of a task that keeps failing, with events that a test can edit.

use serde_json::Value;

use crate::rules::testing::Fixture;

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
