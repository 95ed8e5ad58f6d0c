//! The limits in `docs/limits.md`, each tried under a cap on memory and processor time.

use std::fs::{self, File};
use std::time::Duration;

use crate::recording::Recording;
use crate::run::{Nclu, in_parallel, nclu_after};
use crate::server::{Listener, Response, Server};

fn capped(arguments: &[&str]) -> Nclu {
    nclu_after("ulimit -d 400000; ulimit -t 20", arguments)
}

fn nested(open: &str, close: &str) -> String {
    open.repeat(100_000) + &close.repeat(100_000)
}

#[test]
fn an_answer_past_a_limit_is_refused() {
    let flood = Response::Endless(Duration::ZERO);
    let announced = Response::Raw("HTTP/1.1 200 OK\r\nContent-Length: 9000000000\r\n\r\n");
    let deep = format!(r#"{{"config": {}}}"#, nested("[", "]"));
    let mut cases = vec![
        ("/v1/agent/self", flood.clone(), "larger than 64 MiB"),
        ("/v1/nodes?", flood.clone(), "larger than 64 MiB in one entry"),
        ("/v1/nodes?", announced, "larger than 1024 MiB"),
        ("/v1/agent/self", Response::Status(200, deep), "not in the format"),
        ("/v1/nodes?", Response::Status(200, nested("[", "]")), "1 of the entries"),
    ];
    // Other systems ignore the cap.
    cases.extend(cfg!(target_os = "linux").then_some((
        "/v1/plugin/csi/",
        flood,
        "larger than the free memory",
    )));
    for (route, response, words) in cases {
        let demo = Recording::demo();
        let server = Server::start_at(demo.taken(), move |request| {
            match request.listener == Listener::Nomad && request.target.starts_with(route) {
                true => response.clone(),
                false => demo.answer(request),
            }
        });
        let ran = capped(&["snapshot", "-"]).against(&server).run();
        assert!(ran.stdout.contains(words), "{words}: {}", ran.stderr);
    }
}

const CONFIG: &[&str] = &["config", "--offline", "--agent=nomad"];
const JOB: &[&str] = &["lint", "--offline"];
const TEMPLATE: &[&str] = &["template", "--demo", "--file"];
const SNAPSHOT: &[&str] = &["doctor", "--from"];
const BASELINE: &[&str] = &["doctor", "--demo", "--baseline"];
const SETTINGS: &[&str] = &["doctor", "--demo", "--settings"];

#[test]
fn a_huge_file_is_refused_without_being_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("huge.hcl");
    File::create(&path).unwrap().set_len(8 << 30).unwrap();
    let cases =
        [(CONFIG, 4), (JOB, 8), (TEMPLATE, 2), (SNAPSHOT, 1024), (BASELINE, 256), (SETTINGS, 1)];
    in_parallel(cases, |(command, mib)| {
        let ran = capped(command).args(&[path.to_str().unwrap()]).run();
        assert!(
            ran.code.is_some() && ran.all().contains(&format!("{mib} MiB")),
            "{command:?}: {}",
            ran.all()
        );
    });
}

#[test]
fn an_answer_in_a_snapshot_that_is_nested_too_deeply_is_not_checked() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("deep.json");
    let read = format!(r#""nomad /v1/nodes?stale":{{"known":{}}}"#, nested("[", "]"));
    let demo = fs::read_to_string("src/demo.json").unwrap();
    fs::write(&path, demo.replace("\n}}\n", &format!(",\n{read}\n}}}}\n"))).unwrap();
    let ran = capped(SNAPSHOT).args(&[path.to_str().unwrap(), "--select=server"]).run();
    ran.assert_exit(3, "damaged");
}

#[test]
fn deep_nesting_is_refused() {
    let (lists, objects) = (nested("[", "]"), nested(r#"{"a":"#, "}"));
    let cases = [
        (CONFIG, "a.hcl", format!("a = {lists}"), "deep"),
        (CONFIG, "a.json", objects.clone(), "deep"),
        (JOB, "a.nomad", format!("job \"a\" {{ b = {lists} }}"), "nesting depth"),
        (JOB, "a.nomad", nested("a {\n", "}\n"), "nesting depth"),
        (JOB, "a.json", format!(r#"{{"Job": {objects}}}"#), "recursion limit"),
        (TEMPLATE, "a.tpl", format!("{{{{ {} }}}}", nested("(", ")")), "deep"),
        (SNAPSHOT, "a.json", objects.clone(), "not a file that"),
        (BASELINE, "a.json", objects, "cannot read"),
        (SETTINGS, "a.toml", format!("a = {lists}"), "error"),
    ];
    in_parallel(cases, |(command, name, text, words)| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        fs::write(&path, text).unwrap();
        let ran = capped(command).args(&[path.to_str().unwrap()]).run();
        let start: String = ran.all().chars().take(1000).collect();
        assert!(
            ran.code.is_some() && ran.all().contains(words),
            "{command:?} {name}: {:?} {start}",
            ran.code
        );
        assert!(ran.all().len() < 20_000, "{command:?} {name} prints {} bytes", ran.all().len());
    });
}
