//! What a script or a stored file may rely on, as release 0.1 wrote it to `tests/frozen/`.

#![cfg(test)]

use std::fs;
use std::process::Command;

use itertools::Itertools;
use serde_json::{Value, json};

const RELEASE: &str = "tests/frozen/release-0.1";

fn nclu(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_nclu")).env_clear().args(arguments).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

fn report(arguments: &[&str]) -> Value {
    serde_json::from_str(&nclu(&[arguments, &["--format=json"]].concat())).unwrap()
}

fn rows(file: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(format!("{RELEASE}/{file}")).unwrap();
    text.lines().map(|line| line.split('\t').map(String::from).collect_tuple().unwrap()).collect()
}

fn json_file(path: &str) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn each_command_keeps_its_flags_variables_values_and_defaults() {
    for (command, released) in rows("help.tsv").into_iter().into_group_map() {
        let help = nclu(&[&command, "--help"]).split_whitespace().join(" ");
        let lost = released.iter().filter(|words| !help.contains(*words)).collect_vec();
        assert!(lost.is_empty(), "nclu {command} has lost {lost:?}");
    }
}

#[test]
fn each_rule_keeps_its_id_and_its_family() {
    let rules = report(&["explain"]);
    for (family, id) in rows("rules.tsv") {
        let rule = rules["rules"].as_array().unwrap().iter().find(|rule| rule["id"] == id);
        assert_eq!(rule.map(|rule| &rule["family"]), Some(&json!(family)), "{id}");
    }
}

/// Another test compares `docs/report.schema.json` with the types that write the JSON.
#[test]
fn the_json_keeps_its_fields_types_and_values() {
    fn is_kept(released: &Value, now: &Value) -> bool {
        match (released, now) {
            (Value::Object(fields), _) => {
                fields.iter().all(|(key, field)| key == "description" || is_kept(field, &now[key]))
            }
            (Value::Array(released), Value::Array(now)) => {
                released.iter().all(|item| now.iter().any(|kept| is_kept(item, kept)))
            }
            _ => released == now,
        }
    }
    let released = json_file(&format!("{RELEASE}/report.schema.json"));
    let now = json_file("docs/report.schema.json");
    for (name, definition) in released["$defs"].as_object().unwrap() {
        assert!(is_kept(definition, &now["$defs"][name]), "{name} has changed");
    }
    assert!(is_kept(&released, &now));
}

/// Faults that waiting cannot fix. Release 0.1 called them notes for their first 30 seconds.
const NO_LONGER_NOTES: &[(&str, &str)] = &[
    ("connect-proxy-start-3.json", "identity-login-broken"),
    ("connect-proxy-start-5.json", "connect-bootstrap-failed"),
];

/// This proves that subjects, fingerprints and severities are unchanged, byte for byte.
#[test]
fn each_baseline_still_holds_exactly_the_findings_of_its_recording() {
    let baselines = fs::read_dir(format!("{RELEASE}/baselines")).unwrap().map(Result::unwrap);
    for baseline in baselines {
        let (name, path) = (baseline.file_name().into_string().unwrap(), baseline.path());
        let recording = format!("tests/fixtures/{name}");
        let now = report(&["doctor", "--from", &recording, "--baseline", path.to_str().unwrap()]);
        let new = now["findings"].as_array().unwrap().iter().map(|finding| &finding["rule"]);
        let raised = NO_LONGER_NOTES.iter().filter(|(it, _)| *it == name).map(|(_, rule)| rule);
        assert_eq!(json!(new.collect_vec()), json!(raised.collect_vec()), "{name}");
        assert_eq!(now["hidden"]["gone"], json!([]), "{name} has lost findings");
    }
}

#[test]
fn the_frozen_snapshot_baseline_and_settings_open_together() {
    let now = report(&[
        "doctor",
        "--from=tests/frozen/snapshot-1.json",
        "--baseline=tests/frozen/baseline-1.json",
        "--settings=tests/frozen/nclu-1.toml",
    ]);
    let gone = now["hidden"]["gone"].as_array().unwrap().iter().map(|entry| &entry["rule"]);
    assert!(gone.clone().contains(&json!("job-blocked")), "{:?}", gone.collect_vec());
    let idle = now["hidden"]["idle_ignores"].as_array().unwrap().iter();
    assert_eq!(idle.map(|ignore| &ignore["rule"]).collect_vec(), ["node-down"]);
    assert_eq!(now["hidden"]["ignored"], 1);
    assert_eq!(now["status"], "problems");
}
