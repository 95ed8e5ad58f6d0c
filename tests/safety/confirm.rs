//! A problem must show twice, and a large cluster need not be read twice for that.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::recording::Recording;
use crate::run::nclu;
use crate::server::Server;

const BLOCKED: &str = "/v1/job/report-builder";

/// Edited: beside the blocked job, there are 30 jobs with a count of 0.
fn with_many_jobs() -> Recording {
    let mut recording = Recording::read("tests/fixtures/placement-basics-7.json".as_ref());
    let mut job = recording.0[&format!("nomad {BLOCKED}?namespace=default&stale")].clone().unwrap();
    job["TaskGroups"][0]["Count"] = 0.into();
    for name in (0..30).map(|number| format!("idle-{number}")) {
        let stubs = recording.0.get_mut("nomad /v1/jobs?namespace=*&stale").unwrap();
        let stubs = stubs.as_mut().and_then(Value::as_array_mut).unwrap();
        stubs.push(stubs[0].clone());
        for copy in [stubs.last_mut().unwrap(), &mut job] {
            (copy["ID"], copy["Name"]) = (name.as_str().into(), name.as_str().into());
        }
        let key = format!("nomad /v1/job/{name}?namespace=default&stale");
        recording.0.insert(key, Some(job.clone()));
    }
    let allocs = format!("nomad {BLOCKED}/allocations?namespace=default&stale");
    recording.0.insert(allocs, Some(json!([])));
    recording
}

/// Whether the blocked job is reported, and how often another job was read.
fn doctor(server: &Server) -> (bool, usize) {
    let report = nclu(&["doctor", "--format=json", "--settle=0s"]).against(server).run().json();
    let reads = server.requests().into_iter().filter(|it| it.target.starts_with("/v1/job/idle-7?"));
    (report["findings"].to_string().contains("resources-exhausted"), reads.count())
}

#[test]
fn a_problem_of_one_job_is_confirmed_by_reading_only_that_job() {
    assert_eq!(doctor(&with_many_jobs().serve()), (true, 1));
}

#[test]
fn a_problem_that_has_gone_makes_nclu_read_everything_again() {
    let (before, was_read) = (with_many_jobs(), AtomicBool::new(false));
    let after = before.clone().edit(&format!("nomad {BLOCKED}?"), |object| {
        if object.get("Count").is_some() {
            object["Count"] = 0.into();
        }
    });
    let server = Server::start_at(before.taken(), move |request| {
        let is_job = request.target.starts_with(&format!("{BLOCKED}?"));
        if is_job && was_read.swap(true, SeqCst) { &after } else { &before }.answer(request)
    });
    assert_eq!(doctor(&server), (false, 2));
}
