//! The history of a job: what it costs, and that neither side of a change shows a secret.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::planting::planted;
use crate::recording::Recording;
use crate::run::{RunOutput, in_parallel, items, nclu};
use crate::server::{Response, Server};

const JOB: &str = "nomad /v1/job/tickets?namespace=default&stale";
const HISTORY: &str = "/v1/job/tickets/versions?diffs=false";

/// Version 3 of the job "tickets" has failed, and version 2 was good.
fn bad_release() -> Recording {
    Recording::read("tests/fixtures/changes-3.json".as_ref())
}

fn answer<'a>(recording: &'a mut Recording, key: &str) -> &'a mut Value {
    recording.0.get_mut(key).unwrap().as_mut().unwrap()
}

fn serve(recording: Recording, history: Response) -> Server {
    Server::start_at(recording.taken(), move |request| match request.target.starts_with(HISTORY) {
        true => history.clone(),
        false => recording.answer(request),
    })
}

/// A history in which version 3 has replaced each text of version 2 in this way.
fn history(mut recording: Recording, old: &str, new: &str) -> Response {
    let mut good = answer(&mut recording, JOB).clone();
    let bad = serde_json::from_str::<Value>(&good.to_string().replace(old, new)).unwrap();
    (good["Version"], good["Stable"]) = (json!(2), json!(true));
    Response::Status(200, json!({"Versions": [bad, good]}).to_string())
}

fn each_command(server: &Server, check: impl Fn(RunOutput) + Sync) {
    let commands: [&[&str]; 3] =
        [&["changes", "tickets", "--full"], &["doctor", "--full"], &["snapshot", "-"]];
    in_parallel(commands, |command| check(nclu(command).against(server).run()));
}

#[test]
fn neither_side_of_a_change_shows_a_secret() {
    let server = serve(bad_release(), history(planted(bad_release()), "HUSH0", "HUSH1"));
    each_command(&server, |ran| {
        let all = ran.all();
        assert!(all.contains("PLAIN") && !all.contains("HUSH"), "{all}");
    });
}

#[test]
fn a_changed_value_stays_text() {
    let hostile = r"\u001b[2J\u202e\n::error::x";
    let server = serve(bad_release(), history(bad_release(), "raw_exec", hostile));
    in_parallel(["changes", "doctor"], |command| {
        let all = nclu(&[command]).against(&server).run().all();
        assert!(all.contains("driver") && !all.contains(['\u{1b}', '\u{202e}']), "{all}");
        assert!(!all.lines().any(|line| line.trim_start().starts_with("::error::x")), "{all}");
    });
}

#[test]
fn a_history_that_cannot_be_read_leaves_the_verdict_alone() {
    let server = serve(bad_release(), Response::Status(500, "rpc error".into()));
    let report =
        nclu(&["doctor", "--format=json", "--fail-on=error"]).against(&server).run().json();
    let is_of_history = |gap: &&Value| gap["what"].to_string().contains("what changed");
    let gap = items(&report["not_checked"]).iter().find(is_of_history).unwrap();
    assert!(gap["optional"] == true && gap["core"] == false, "{gap}");
    assert!(items(&report["findings"]).iter().any(|finding| finding["since"].is_string()));
}

#[test]
fn a_cluster_without_a_problem_is_not_asked_for_its_history() {
    let server = Recording::read("tests/fixtures/workloads-7.json".as_ref()).serve();
    nclu(&["doctor"]).against(&server).run();
    let requests = server.requests().into_iter().map(|request| request.target).collect_vec();
    assert!(requests.len() > 10 && !requests.iter().any(|it| it.contains("diffs")), "{requests:?}");
}

/// Edited: the job runs on each of this many nodes, beside as many other jobs and runs of its own.
fn requests_for_one_job(size: usize) -> usize {
    let mut recording = bad_release();
    let lists = [
        ("nomad /v1/nodes?stale", "ID"),
        ("nomad /v1/jobs?namespace=*&stale", "ID"),
        ("nomad /v1/allocations?namespace=*&stale", "NodeID"),
    ];
    for (key, field) in lists {
        let list = answer(&mut recording, key).as_array_mut().unwrap();
        let first = list[0].clone();
        list.extend((0..size).map(|number| {
            let mut copy = first.clone();
            (copy[field], copy["JobID"]) = (json!(format!("copy-{number}")), json!("tickets"));
            copy["ParentID"] = json!(["", "tickets"][number % 2]);
            copy
        }));
    }
    let allocs = Some(answer(&mut recording, lists[2].0).clone());
    recording.0.insert("nomad /v1/job/tickets/allocations?namespace=default&stale".into(), allocs);
    let server = Server::start_at(recording.taken(), move |request| {
        match request.target.starts_with("/v1/node/") {
            true => Response::Status(404, "node not found".into()),
            false => recording.answer(request),
        }
    });
    nclu(&["changes", "tickets"]).against(&server).run().assert_exit(0, "version 3");
    server.requests().len()
}

#[test]
fn the_changes_of_one_job_cost_the_same_in_a_cluster_of_any_size() {
    let [small, large] = [20, 2000].map(requests_for_one_job);
    assert!(small == large && small <= 20, "{small} and {large} requests");
}
