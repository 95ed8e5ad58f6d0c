//! A problem must show twice and its cause is searched for, without reading a large cluster twice.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::recording::Recording;
use crate::run::{items, nclu};
use crate::server::{Response, Server};

const BLOCKED: &str = "/v1/job/report-builder?";
const IDLE_JOB: &str = "/v1/job/idle-7?";
const ALL_ALLOCS: &str = "/v1/allocations?namespace=*&stale";
const SOME_ALLOCS: &str = "/v1/allocations?filter=";
const NODES: &str = "/v1/nodes?";

/// Edited: there are 30 more jobs with a count of 0, and each job lists its own allocations.
fn with_many_jobs(fixture: &str) -> Recording {
    let mut recording = Recording::read(format!("tests/fixtures/{fixture}.json").as_ref());
    let key = |job: &str, rest: &str| format!("nomad /v1/job/{job}{rest}?namespace=default&stale");
    let mut job = recording.0[&key(&recording.jobs()[0], "")].clone().unwrap();
    job["TaskGroups"][0]["Count"] = 0.into();
    for name in (0..30).map(|number| format!("idle-{number}")) {
        let stubs = recording.0.get_mut("nomad /v1/jobs?namespace=*&stale").unwrap();
        let stubs = stubs.as_mut().and_then(Value::as_array_mut).unwrap();
        stubs.push(json!({"ID": name, "Namespace": "default", "Type": "service"}));
        (job["ID"], job["Name"]) = (name.as_str().into(), name.as_str().into());
        recording.0.insert(key(&name, ""), Some(job.clone()));
    }
    let allocs = recording.0[&format!("nomad {ALL_ALLOCS}")].clone().unwrap();
    for job in recording.jobs() {
        let own = items(&allocs).iter().filter(|alloc| alloc["JobID"] == job).cloned().collect();
        recording.0.insert(key(&job, "/allocations"), Some(own));
    }
    recording
}

/// The first answer for `path` comes from `before`, and all later ones from `after`.
fn changing(before: Recording, after: Recording, path: &'static str) -> Server {
    let was_read = AtomicBool::new(false);
    Server::start_at(before.taken(), move |request| {
        let is_later = request.target.starts_with(path) && was_read.swap(true, SeqCst);
        if is_later { &after } else { &before }.answer(request)
    })
}

/// The rules of the problems that have no cause.
fn problems(server: &Server, command: &[&str]) -> Vec<String> {
    let report = nclu(command).args(&["--format=json", "--settle=0s"]).against(server).run().json();
    let problems = items(&report["findings"]).iter().filter(|it| it["severity"] != "note");
    problems.map(|it| it["rule"].as_str().unwrap().to_owned()).collect()
}

fn reads<const N: usize>(server: &Server, paths: [&str; N]) -> [usize; N] {
    paths.map(|path| server.requests().iter().filter(|it| it.target.starts_with(path)).count())
}

#[test]
fn a_problem_of_one_job_is_confirmed_by_reading_only_that_job() {
    let server = with_many_jobs("placement-basics-7").serve();
    assert_eq!(problems(&server, &["doctor"]), ["resources-exhausted"]);
    assert_eq!(reads(&server, [BLOCKED, IDLE_JOB]), [2, 1]);
}

#[test]
fn a_problem_that_has_gone_makes_nclu_read_everything_again() {
    let before = with_many_jobs("placement-basics-7");
    let after = before.clone().edit(&format!("nomad {BLOCKED}"), |object| {
        if object.get("Count").is_some() {
            object["Count"] = 0.into();
        }
    });
    let server = changing(before, after, BLOCKED);
    assert!(!problems(&server, &["doctor"]).contains(&"resources-exhausted".into()));
    assert_eq!(reads(&server, [IDLE_JOB]), [2]);
}

#[test]
fn a_problem_of_a_node_is_confirmed_without_reading_jobs_or_allocations() {
    let server = with_many_jobs("node-disconnected-1").serve();
    assert_eq!(problems(&server, &["doctor"]), ["node-down"]);
    assert_eq!(reads(&server, [IDLE_JOB, ALL_ALLOCS]), [1, 1]);
    assert!(reads(&server, [NODES]) >= [2]);
}

#[test]
fn a_node_that_is_back_makes_nclu_read_everything_again() {
    let before = with_many_jobs("node-disconnected-1");
    let after = before.clone().edit(&format!("nomad {NODES}"), |it| it["Status"] = "ready".into());
    let server = changing(before, after, NODES);
    problems(&server, &["doctor"]);
    assert_eq!(reads(&server, [IDLE_JOB]), [2]);
}

#[test]
fn a_cause_on_a_node_of_the_job_is_found_without_reading_other_jobs() {
    let recording = with_many_jobs("node-disconnected-1");
    let allocs = recording.0[&format!("nomad {ALL_ALLOCS}")].clone().unwrap().to_string();
    let server = Server::start_at(recording.taken(), move |request| {
        match request.target.starts_with(SOME_ALLOCS) {
            true => Response::Status(200, allocs.clone()),
            false => recording.answer(request),
        }
    });
    assert_eq!(problems(&server, &["why", "pinned"]), ["node-down"]);
    assert_eq!(reads(&server, [IDLE_JOB, ALL_ALLOCS, SOME_ALLOCS]), [0, 0, 1]);
    assert!(server.requests().len() <= 100);
}

#[test]
fn a_refused_filter_is_replaced_by_the_whole_list() {
    let server = with_many_jobs("node-disconnected-1").serve();
    assert_eq!(problems(&server, &["why", "pinned"]), ["node-down"]);
    assert_eq!(reads(&server, [IDLE_JOB, ALL_ALLOCS, SOME_ALLOCS]), [0, 1, 1]);
}

/// Edited: the service has no instances. Any job on the node could show why.
#[test]
fn a_cause_that_other_jobs_may_show_is_searched_for_in_all_jobs() {
    let mut recording = with_many_jobs("template-empty-range-1");
    recording.0.insert("consul /v1/health/service/orders-api?stale".into(), Some(json!([])));
    let server = recording.serve();
    assert!(!problems(&server, &["why", "shop"]).is_empty());
    assert_eq!(reads(&server, [IDLE_JOB]), [1]);
}
