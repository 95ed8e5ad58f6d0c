//! Compares `nclu config` with how real agents read the files in `agent-cases/`.
//!
//! Each case has a `conf/` folder, and in `expected.json` the verdict of Nomad 1.11.3 or Consul
//! 1.7.3: `refused`, or the `files` that it loaded and some `values` (`null` for unset).
#![cfg(test)]
#![cfg(unix)]

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

/// For files that are only a part of an agent's configuration.
const PART: &str = "--ignore=config-incomplete";

fn config(folder: &Path, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nclu"));
    command.current_dir(folder).args(["config", "--offline"]).args(arguments).output().unwrap()
}

fn check(agent: &str, case: &Path) {
    let expected: Value =
        serde_json::from_slice(&fs::read(case.join("expected.json")).unwrap()).unwrap();
    let scratch = tempfile::tempdir().unwrap();
    assert!(
        Command::new("cp")
            .arg("-R")
            .arg(case.join("conf"))
            .arg(scratch.path())
            .status()
            .unwrap()
            .success()
    );
    for (name, target) in expected["symlinks"].as_object().into_iter().flatten() {
        std::os::unix::fs::symlink(
            target.as_str().unwrap(),
            scratch.path().join("conf").join(name),
        )
        .unwrap();
    }
    let output = config(scratch.path(), &["--agent", agent, "conf", "--format", "json"]);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();

    let refused = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .any(|finding| finding["rule"] == "config-invalid");
    assert_eq!(refused, expected.get("refused").is_some(), "{case:?}: {:#}", report["findings"]);
    if refused {
        return assert_eq!(output.status.code(), Some(1), "{case:?}");
    }
    let files = report["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| &file.as_str().unwrap()["conf/".len()..]);
    assert_eq!(files.collect::<Value>(), expected["files"], "{case:?}");
    for (key, value) in expected["values"].as_object().unwrap() {
        assert_eq!(report["values"][key]["value"], *value, "{case:?}: {key}");
    }
}

#[test]
fn reads_every_case_as_the_real_agent_does() {
    for agent in ["nomad", "consul"] {
        let cases = fs::read_dir(
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/agent-cases").join(agent),
        )
        .unwrap();
        assert!(cases.map(|case| check(agent, &case.unwrap().path())).count() >= 10);
    }
}

#[test]
fn a_value_names_its_line_and_what_it_overrode() {
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("nomad-1.hcl"), "datacenter = \"a\"").unwrap();
    fs::write(scratch.path().join("nomad-2.hcl"), "\r\ndatacenter = \"b\"").unwrap();
    let output = config(scratch.path(), &["nomad-1.hcl", "nomad-2.hcl", PART, "--format", "json"]);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let overrides = [serde_json::json!({"value": "a", "file": "nomad-1.hcl", "line": 1})];
    let expected =
        serde_json::json!({"value": "b", "file": "nomad-2.hcl", "line": 2, "overrides": overrides});
    assert_eq!((output.status.code(), &report["values"]["datacenter"]), (Some(0), &expected));
}

#[test]
fn a_missing_path_or_an_unnamed_agent_is_bad_usage() {
    let scratch = tempfile::tempdir().unwrap();
    for (arguments, cause) in
        [(&["--agent", "nomad", "gone"][..], "cannot read gone"), (&["."], "--agent")]
    {
        let output = config(scratch.path(), arguments);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause));
    }
}

#[test]
fn a_named_file_that_is_too_large_has_no_verdict() {
    let scratch = tempfile::tempdir().unwrap();
    fs::File::create(scratch.path().join("nomad.hcl")).unwrap().set_len(5 << 20).unwrap();
    assert_eq!(config(scratch.path(), &["nomad.hcl"]).status.code(), Some(3));
}

#[test]
fn a_file_has_one_name_and_no_report_replaces_it() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("nomad.hcl");
    fs::write(&path, "client {").unwrap();
    let output = config(scratch.path(), &[path.to_str().unwrap(), "-o", "nomad.hcl"]);
    assert!(String::from_utf8_lossy(&output.stdout).contains("--> nomad.hcl:1"));
    assert_eq!((output.status.code(), fs::read(&path).unwrap()), (Some(2), b"client {".into()));
}

/// Checked with `nomad config validate` 1.11.3 and `consul validate` 1.8.7, except that Consul
/// accepts `bootstrap_expect` alone only with the `-server` flag.
#[test]
fn a_value_is_refused_only_where_the_agent_refuses_it() {
    let scratch = tempfile::tempdir().unwrap();
    for (agent, text, wrong, right) in [
        ("nomad", "client { node_pool = \"?\" }", "my pool", "my-pool"),
        ("nomad", "client { node_pool = \"?\" }", "all", "default"),
        ("nomad", "client { max_dynamic_port = ? }", "65537", "65536"),
        ("nomad", "client { min_dynamic_port = ? }", "40000", "30000"),
        ("nomad", "server { encrypt = \"?\" }", "a b", "abcd"),
        ("nomad", "? { enabled = true } plugin \"exec\" { config { a = 1 } }", "client", "server"),
        ("nomad", "? = \"prod\"", "environment", "region"),
        ("consul", "datacenter = \"?\"", "eu.1", "EU_1"),
        ("consul", "?\nbootstrap_expect = 3", "server = false", ""),
        ("consul", "server = true\nbootstrap = true\nbootstrap_expect = ?", "3", "1"),
        ("consul", "advertise_addr = \"?\"", "::", "192.0.2.1"),
        ("consul", "encrypt = \"?\"", "hunter2", "AB==\\n"),
    ] {
        for (value, code) in [(wrong, 1), (right, 0)] {
            fs::write(scratch.path().join("a.hcl"), text.replace('?', value)).unwrap();
            let output = config(scratch.path(), &["--agent", agent, "a.hcl", PART]);
            assert_eq!(output.status.code(), Some(code), "{text} with {value}");
            assert!(!String::from_utf8_lossy(&output.stdout).contains("hunter2"));
        }
    }
}

#[test]
fn a_single_file_that_is_plainly_a_part_needs_no_data_dir() {
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("metrics.hcl"), "telemetry { prometheus_metrics = true }")
        .unwrap();
    let code = |path| config(scratch.path(), &["--agent=nomad", path]).status.code();
    assert_eq!([code("metrics.hcl"), code(".")], [Some(0), Some(1)]);
}

#[test]
fn paths_without_any_setting_have_no_verdict() {
    let scratch = tempfile::tempdir().unwrap();
    let code = || config(scratch.path(), &["--agent", "nomad", "."]).status.code();
    assert_eq!(code(), Some(3));
    fs::write(scratch.path().join("a.hcl"), "\n").unwrap();
    assert_eq!(code(), Some(3));
    fs::write(scratch.path().join("b.hcl"), "region = \"eu\"").unwrap();
    assert_eq!(code(), Some(1), "no data_dir, and neither a server nor a client");
    fs::write(scratch.path().join("c.hcl"), SOUND).unwrap();
    assert_eq!(code(), Some(0));
}

const SOUND: &str = "data_dir = \"/opt/nomad\"\nclient { enabled = true }\n";

#[test]
fn keys_are_judged_by_the_given_version_or_else_by_the_newest() {
    let scratch = tempfile::tempdir().unwrap();
    let text = format!("{SOUND}tls {{ tls_prefer_server_cipher_suites = true }}");
    fs::write(scratch.path().join("nomad.hcl"), text).unwrap();
    let code =
        |version| config(scratch.path(), &["nomad.hcl", "--agent-version", version]).status.code();
    assert_eq!(["1.8.4", "1.9.0", "1.9"].map(code), [Some(0), Some(1), Some(2)]);
    let output = config(scratch.path(), &["nomad.hcl", "--format", "json"]);
    assert!(String::from_utf8_lossy(&output.stdout).contains("assumes Nomad 2.0"));
}

#[test]
fn strict_gives_no_verdict_on_a_key_that_a_newer_version_may_have() {
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("nomad.hcl"), format!("{SOUND}quantum = true")).unwrap();
    let code =
        |flag| config(scratch.path(), &["nomad.hcl", "--agent-version=9.0.0", flag]).status.code();
    assert_eq!(["--notes", "--strict"].map(code), [Some(0), Some(3)]);
}
