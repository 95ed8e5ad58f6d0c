//! A task's log is read only for a failing task, costs little, and gives away no secret.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::recording::Recording;
use crate::run::{FORMATS, in_parallel, items, nclu};
use crate::server::{Response, Server};

const LOGS: &str = "/v1/client/fs/logs/";
const LAST_LINE: &str = "FATAL: table invoices does not exist";
/// A job of the recording whose task crashes.
const JOB: &str = "no-curl";

fn recording(name: &str) -> Recording {
    Recording::read(format!("tests/fixtures/{name}.json").as_ref())
}

fn frame(text: &str) -> Response {
    Response::Status(200, json!({"Data": BASE64_STANDARD.encode(text)}).to_string())
}

/// Nothing but the job marks `HUSH0plum` as a secret.
fn planted_log() -> Response {
    frame(&format!(
        "signing with HUSH0plum and Authorization: Bearer HUSH0-bearer\n\
         dial postgres://app:HUSH0-url@db/app?key=HUSH0-query: connection refused\n\
         {LAST_LINE} (password=HUSH0-pair)\n"
    ))
}

fn serve(recording: Recording, log: Response) -> Server {
    let env = json!({"SIGNER": "HUSH0plum", "STORE": "/HUSH0/plum", "DB_HOST": "ledger.example"});
    let alloc = json!({"Job": {"ID": JOB, "TaskGroups": [{"Tasks": [{"Env": env}]}]}});
    Server::start_at(recording.taken(), move |request| match &request.target {
        target if target.starts_with(LOGS) => log.clone(),
        target if target.starts_with("/v1/allocation/") => Response::Status(200, alloc.to_string()),
        _ => recording.answer(request),
    })
}

fn log_reads(server: &Server) -> usize {
    server.requests().iter().filter(|request| request.target.starts_with(LOGS)).count()
}

#[test]
fn by_default_no_line_of_a_log_reaches_a_report_or_a_snapshot() {
    let server = serve(recording("task-programs-1"), planted_log());
    let reports = FORMATS.map(|format| vec!["doctor", "--full", "--format", format]);
    in_parallel(reports.into_iter().chain([vec!["snapshot", "-"]]), |arguments| {
        let said = nclu(&arguments).args(&["-v"]).against(&server).run().all();
        assert!(said.contains(LOGS) && !said.contains("HUSH0") && !said.contains("invoices"));
    });
}

/// Each secret has the form of the name that its error expects.
#[test]
fn a_secret_in_place_of_a_name_reaches_no_report_and_no_snapshot() {
    let log = frame(
        "dial tcp: lookup ledger.example: no such host\n\
         dial tcp hush0.example.com:5432: connect: connection refused\n\
         Error: Cannot find module 'hush0'\n\
         sh: 1: /opt/hush0: not found\n\
         open /HUSH0/plum: no such file or directory\n",
    );
    let in_event =
        "unable to start container process: exec: \"hush0\": executable file not found in $PATH";
    let recording = recording("task-programs-1").edit("nomad /v1/allocations", |object| {
        if object.get("Type").is_some_and(|kind| kind == "Driver Failure") {
            object["DisplayMessage"] = in_event.into();
        }
    });
    let server = serve(recording, log);
    let reports = FORMATS.map(|format| vec!["doctor", "--full", "--format", format]);
    in_parallel(reports.into_iter().chain([vec!["snapshot", "-"]]), |arguments| {
        let said = nclu(&arguments).args(&["-v"]).against(&server).run().all().to_lowercase();
        assert!(said.contains(LOGS) && !said.contains("hush0") && !said.contains("plum"), "{said}");
        let kept = ["ledger.example", "/opt/…", r#"exec: \"…\": executable file not found"#];
        assert!(arguments[0] != "snapshot" || kept.iter().all(|it| said.contains(it)), "{said}");
    });
}

#[test]
fn lines_are_quoted_masked_and_only_while_the_flag_is_given() {
    let server = serve(recording("task-programs-1"), planted_log());
    let saved = nclu(&["snapshot", "-", "--logs=always"]).against(&server).run().stdout;
    assert!(saved.contains(LAST_LINE) && !saved.contains("HUSH0"));

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, saved).unwrap();
    let quotes = |arguments: &[&str]| {
        let ran = nclu(arguments).args(&["--from", file.path().to_str().unwrap()]).run();
        ran.stdout.contains(LAST_LINE)
    };
    assert!(quotes(&["why", JOB, "--format=json", "--logs=always"]));
    assert!(!quotes(&["why", JOB, "--format=json"]) && !quotes(&["snapshot", "-"]));
}

#[test]
fn no_log_is_read_in_a_healthy_cluster_or_with_logs_never() {
    for (name, flag) in [("dev-agents-1", "--logs=always"), ("task-programs-1", "--logs=never")] {
        let server = serve(recording(name), planted_log());
        nclu(&["doctor", "--format=json", flag]).against(&server).run().json();
        assert!(server.requests().len() > 5 && log_reads(&server) == 0, "{name}");
    }
}

#[test]
fn more_failing_allocations_cost_no_more_requests() {
    let requests = |count: usize| {
        let mut recording = recording("task-programs-1");
        let lists = recording.0.iter_mut().filter(|(key, _)| key.contains("allocations?"));
        for allocs in lists.filter_map(|(_, answer)| answer.as_mut()?.as_array_mut()) {
            let failed = allocs.iter().find(|alloc| alloc["JobID"] == JOB).cloned();
            allocs.extend(failed.iter().flat_map(|failed| (1..count).map(|it| copy(failed, it))));
        }
        let recording = recording.edit(&format!("nomad /v1/job/{JOB}?"), |object| {
            if object.get("Count").is_some() {
                object["Count"] = count.into();
            }
        });
        let server = serve(recording, planted_log());
        let report = nclu(&["doctor", "--format=json"]).against(&server).run().stdout;
        assert!(report.contains(&format!("{:08}", count - 1)));
        (log_reads(&server), server.requests().len())
    };
    assert_eq!(requests(200), requests(3));
}

fn copy(alloc: &Value, index: usize) -> Value {
    let mut alloc = alloc.clone();
    alloc["ID"] = format!("{index:08}-0000-0000-0000-000000000000").into();
    alloc["Name"] = format!("{JOB}.app[{index}]").into();
    alloc
}

#[test]
fn a_log_that_is_denied_or_endless_is_not_needed_for_a_verdict() {
    let denied = Response::Status(500, "Permission denied".into());
    let server = serve(recording("task-programs-1"), denied);
    let report = nclu(&["doctor", "--format=json"]).against(&server).run().json();
    let gap = items(&report["not_checked"]).iter().find(|it| it.to_string().contains("task's log"));
    assert!(gap.is_some_and(|it| it["optional"] == true && it.to_string().contains("--deep")));

    let server = serve(recording("task-programs-1"), Response::Endless(Default::default()));
    nclu(&["doctor"]).against(&server).run().assert_exit(1, JOB);
}

#[test]
fn a_sidecars_log_that_is_out_of_reach_is_optional_too() {
    for (status, body) in [(403, "Permission denied"), (500, "No path to node")] {
        let recording = recording("connect-proxy-start-1");
        let server = Server::start_at(recording.taken(), move |request| {
            match request.target.starts_with("/v1/client/fs/") && request.target.contains("logs") {
                true => Response::Status(status, body.into()),
                false => recording.answer(request),
            }
        });
        let report = nclu(&["doctor", "--format=json", "--strict"]).against(&server).run().json();
        let gaps = items(&report["not_checked"]).iter();
        let gaps: Vec<_> = gaps.filter(|gap| gap.to_string().contains("'s files")).collect();
        assert!(!gaps.is_empty() && gaps.iter().all(|gap| gap["optional"] == true), "{report}");
    }
}
