//! The full text and JSON of every recorded cluster, view and job file, for reviewing the wording.
//!
//! `INSTA_UPDATE=always cargo test` rewrites the files in `tests/snapshots/`. Read their diff.

#![cfg(test)]

use std::fs;
use std::process::Command;

use itertools::Itertools;
use serde_json::Value;

/// A topic command, and the start of the names of the recordings on that topic.
const VIEWS: &[(&str, &[&str])] = &[
    ("why JOB", &["placement-", "host-network-", "nodes-", "workloads-", "failed-runs-", "csi-"]),
    ("address JOB", &["address-", "service-", "dev-agents-", "healthy-but-odd-consul-"]),
    ("template", &["template-", "healthy-but-odd-"]),
    ("connect", &["connect-", "mesh-", "gateway-"]),
    ("csi", &["csi-"]),
    ("config", &["config-elsewhere-", "config-production-3", "host-network-in-subfolder-1"]),
];

#[test]
fn doctor() {
    for recording in names_in("tests/fixtures") {
        let command = format!("doctor --from tests/fixtures/{recording}.json");
        assert_reports("doctor", &recording, &[command]);
    }
    assert_reports("doctor", "demo", &["doctor --demo".into()]);
}

#[test]
fn views() {
    for (view, topics) in VIEWS {
        let is_on_topic = |name: &String| topics.iter().any(|topic| name.starts_with(topic));
        for recording in names_in("tests/fixtures").filter(is_on_topic) {
            let file = format!("tests/fixtures/{recording}.json");
            let commands = jobs_in(&file).into_iter().map(|job| view.replace("JOB", &job));
            let commands = commands.unique().map(|command| format!("{command} --from {file}"));
            let mut commands = commands.collect_vec();
            if commands.is_empty() && !view.contains("JOB") {
                commands.push(format!("{view} --from {file}"));
            }
            assert_reports(view.trim_end_matches(" JOB"), &recording, &commands);
        }
    }
}

#[test]
fn what_if() {
    let steps =
        ["drain node-2", "lose node-1", "lose --datacenter dc2", "lose --each", "stop ledger"];
    let mistakes = ["drain nod-2", "lose server", "lose --datacenter dc3", "stop ledgr"];
    let command = |step: &&str| format!("what-if {step} --from tests/fixtures/what-if-1.json");
    assert_reports(
        "what-if",
        "what-if-1",
        &steps.iter().chain(&mistakes).map(command).collect_vec(),
    );
}

#[test]
fn lint() {
    for case in names_in("tests/job-cases").filter(|name| !name.starts_with('.')) {
        let file = format!("tests/job-cases/{case}/job.nomad.hcl");
        let command = format!("lint {file} --from tests/fixtures/dev-agents-1.json");
        assert_reports("lint", &case, &[command]);
    }
    for source in ["--offline", "--demo"] {
        let command = format!("lint tests/faulty-jobs {source}");
        assert_reports("lint", &format!("faulty-jobs{}", &source[1..]), &[command]);
    }
}

fn names_in(folder: &str) -> impl Iterator<Item = String> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned()).sorted()
}

/// The arguments that name each job of a recording, without periodic and dispatched runs.
fn jobs_in(file: &str) -> Vec<String> {
    let recording: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let jobs = recording["reads"]["nomad /v1/jobs?namespace=*&stale"]["known"].as_array();
    let jobs = jobs.into_iter().flatten().filter(|job| job["ParentID"] == "");
    jobs.map(|job| match (job["ID"].as_str().unwrap(), job["Namespace"].as_str().unwrap()) {
        (id, "default") => id.to_owned(),
        (id, namespace) => format!("{id} --namespace {namespace}"),
    })
    .collect()
}

/// A recording has its own clock. Only its age and the time of an offline run vary, and are
/// filtered.
fn assert_reports(folder: &str, name: &str, commands: &[String]) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(format!("snapshots/{folder}"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.add_filter(r"( · |\n)\d+ (h|days) old\n", "\n");
    settings.add_filter(r#"("source": "offline",\s+"taken": )"[^"]+""#, r#"$1"now""#);
    for format in ["text", "json"] {
        let reports = commands.iter().map(|command| report(command, format)).join("\n");
        assert!(!reports.contains(" 1. check that the fix"), "a fix is only its check: {reports}");
        settings.bind(|| insta::assert_snapshot!(format!("{name}.{format}"), reports));
    }
}

fn report(command: &str, format: &str) -> String {
    let mut nclu = Command::new(env!("CARGO_BIN_EXE_nclu"));
    nclu.env_clear().args(command.split(' ')).args(["--notes", "--format", format]);
    let output = nclu.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    format!("$ nclu {command}\n{err}{out}(exit {})\n", output.status.code().unwrap())
}
