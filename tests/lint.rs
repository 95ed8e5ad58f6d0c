//! Runs `nclu lint --offline`. Each directory of `job-cases/` has a job, and the result of
//! `nomad job run -output` 1.11.3 for that job: some `values`, or `refused`.
#![cfg(test)]

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

const JOB: &str = r#"job "web" {
  group "app" {
    task "main" {
      driver = "exec"
      config { command = "true" }
    }
  }
}
"#;

fn lint(folder: &Path, args: &[&str], stdin: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nclu"));
    command.current_dir(folder).env_clear().env("NOMAD_VAR_from_env", "7");
    command.args(["lint", "--offline"]).args(args);
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

fn json(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

/// The exit code, and each finding as `rule file:line`.
fn verdict(folder: &Path, args: &[&str], stdin: &str) -> (i32, Vec<String>) {
    let output = lint(folder, &[args, &["--format=json"]].concat(), stdin);
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let line = |found: &Value| text(&found["rule"]) + " " + &text(&found["evidence"][0]["source"]);
    let findings = json(&output)["findings"].as_array().unwrap().iter().map(line).collect();
    (output.status.code().unwrap(), findings)
}

fn sorted(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|e| e.unwrap().path()).collect();
    paths.sort();
    paths
}

fn folder_of(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

#[test]
fn every_case_is_read_as_nomad_reads_it() {
    let mut cases = sorted(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/job-cases"));
    cases.retain(|case| case.is_dir());
    assert!(!cases.is_empty());
    for case in cases {
        let expected = fs::read(case.join("expected.json")).unwrap();
        let expected: Value = serde_json::from_slice(&expected).unwrap();
        let files = sorted(&case);
        let var_files = files.iter().filter_map(|file| file.file_name()?.to_str());
        let mut args = vec!["job.nomad.hcl"];
        args.extend(
            var_files.filter(|name| name.contains(".vars.")).flat_map(|n| ["--var-file", n]),
        );
        let Some(values) = expected["values"].as_object() else {
            let (code, findings) = verdict(&case, &args, "");
            let refused = findings[0].starts_with("job-invalid") || findings[0].contains("unset");
            assert!(code == 1 && refused, "{case:?}: {findings:?}");
            continue;
        };
        args.push("--print-job");
        let printed = json(&lint(&case, &args, ""));
        for (pointer, value) in values {
            assert_eq!(printed["Job"].pointer(pointer), Some(value), "{case:?} {pointer}");
        }
    }
}

#[test]
fn a_folder_gives_its_jobs_and_nothing_else() {
    let broken = JOB.replace("driver", "drivr");
    let folder = folder_of(&[
        ("jobs/a.nomad", JOB),
        ("jobs/deep/same-job.hcl", &broken),
        ("jobs/.terraform/b.nomad", &broken),
        ("jobs/volume.hcl", "id = \"data\"\n"),
        ("jobs/package.json", "{}"),
        ("empty/notes.txt", ""),
    ]);
    let found = vec!["job-invalid jobs/deep/same-job.hcl:4".to_owned()];
    assert_eq!(verdict(folder.path(), &["jobs"], ""), (1, found));
    for nothing in ["empty", "gone.nomad"] {
        assert_eq!(lint(folder.path(), &[nothing], "").status.code(), Some(2));
    }
}

#[test]
fn a_job_that_a_folder_skips_is_listed_as_not_checked() {
    let skipped = ["c.nomad.tpl", ".deploy/b.hcl"];
    let others = ["a.nomad", "README.md", ".terraform/d.nomad"];
    let files: Vec<_> = skipped.iter().chain(&others).map(|name| (*name, JOB)).collect();
    let folder = folder_of(&files);
    let report = json(&lint(folder.path(), &[".", "--format=json"], ""));
    assert_eq!(report["not_checked"][0]["what"], serde_json::json!(skipped));
    assert_eq!(verdict(folder.path(), &[".", "--strict"], "").0, 3);
    assert_eq!(verdict(folder.path(), &[".", "--strict", skipped[0], skipped[1]], "").0, 0);
}

#[test]
fn a_printed_job_can_be_piped_back() {
    let text = format!(
        "variable \"from_env\" {{}}\n{}",
        JOB.replace("task", "count = var.from_env\ntask")
    );
    let folder = folder_of(&[("a.nomad", &text)]);
    let printed = json(&lint(folder.path(), &["--print-job", "a.nomad"], ""));
    assert_eq!(printed["Job"]["TaskGroups"][0]["Count"], 7);
    assert_eq!(verdict(folder.path(), &["-"], &printed.to_string()), (0, vec![]));
}

#[test]
fn a_file_that_nclu_cannot_follow_has_no_verdict() {
    assert_eq!(verdict(Path::new("."), &["-"], r#"{"job": {"web": {}}}"#), (3, vec![]));
}

#[test]
fn a_wrong_value_is_never_repeated() {
    let text = format!("variable \"n\" {{ type = number }}\n{JOB}");
    let folder = folder_of(&[("a.nomad", &text), ("a.vars", "n = \"hunter2\"\n")]);
    for flag in ["--var=n=hunter2", "--var=hunter2", "--var=other=hunter2", "--var-file=a.vars"] {
        let output = lint(folder.path(), &[flag, "a.nomad"], "");
        let printed = [&output.stdout[..], &output.stderr].concat();
        assert!(!output.status.success() && !String::from_utf8_lossy(&printed).contains("hunter2"));
    }
}

#[test]
fn a_file_that_does_not_parse_has_no_verdict_when_its_finding_is_hidden() {
    for flag in ["--ignore=job-invalid", "--select=template"] {
        assert_eq!(verdict(Path::new("."), &[flag, "-"], "job \"web\" {"), (3, vec![]));
    }
}

#[test]
fn a_broken_job_in_a_folder_is_not_skipped() {
    let snapshot = r#"{"reads": {"job": {"TaskGroups": []}}}"#;
    let folder =
        folder_of(&[("a.nomad", JOB), ("cut.json", r#"{"Job": {"ID": "#), ("s.json", snapshot)]);
    assert_eq!(verdict(folder.path(), &["."], ""), (1, vec!["job-invalid cut.json:1".into()]));
    #[cfg(unix)]
    for name in ["link.nomad", "link.hcl"] {
        let folder = folder_of(&[("a.nomad", JOB)]);
        std::os::unix::fs::symlink("gone", folder.path().join(name)).unwrap();
        let output = lint(folder.path(), &["."], "");
        assert!(
            output.status.code() == Some(2)
                && String::from_utf8_lossy(&output.stderr).contains(name)
        );
    }
}

#[test]
fn a_file_has_one_name_however_its_path_is_written() {
    let folder = folder_of(&[("jobs/a.nomad", &JOB.replace("driver", "drivr")), ("ci/a", "")]);
    let whole = folder.path().join("jobs/a.nomad");
    for path in ["./jobs/a.nomad", "jobs//", ".", "ci/../jobs/a.nomad", whole.to_str().unwrap()] {
        assert_eq!(verdict(folder.path(), &[path], "").1, ["job-invalid jobs/a.nomad:4"]);
    }
    let from_beside = verdict(&folder.path().join("ci"), &[whole.to_str().unwrap()], "");
    assert_eq!(from_beside.1, ["job-invalid ../jobs/a.nomad:4"]);
}

#[test]
fn each_file_of_a_job_gets_its_annotation() {
    let text = JOB.replace("    task", "    service { port = \"none\" }\n    task");
    let folder = folder_of(&[("a.nomad", &text), ("b.nomad", &text)]);
    let printed =
        String::from_utf8(lint(folder.path(), &[".", "--format=github"], "").stdout).unwrap();
    assert!(
        printed.contains("file=a.nomad,line=3") && printed.contains("file=b.nomad,line=3"),
        "{printed}"
    );
    assert!(printed.contains("no cluster was contacted") && !printed.contains("/v1/"), "{printed}");
}

#[test]
fn a_report_never_replaces_an_input() {
    let folder = folder_of(&[("a.nomad", JOB), ("a.vars", "\n"), ("nclu.toml", "\n")]);
    for name in ["a.nomad", "./a.vars", "nclu.toml"] {
        let earlier = fs::read(folder.path().join(name)).unwrap();
        for flag in ["--output", "--write-baseline"] {
            let output = lint(folder.path(), &[".", "--var-file=a.vars", flag, name], "");
            assert_eq!(output.status.code(), Some(2));
            assert_eq!(fs::read(folder.path().join(name)).unwrap(), earlier);
        }
    }
    for _ in 0..2 {
        assert!(lint(folder.path(), &[".", "--format=json", "-o", "r.json"], "").status.success());
    }
}

#[test]
fn a_job_in_a_folder_is_found_however_it_is_saved() {
    let utf16 = format!("\u{feff}{JOB}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let curly = JOB.replacen("\"web\"", "“web”", 1).into_bytes();
    let misspelled = JOB.replacen("job", "jbo", 1).into_bytes();
    let large = format!("{JOB}{}", "#".repeat(9 << 20)).into_bytes();
    for (bytes, code) in [(utf16, 1), (curly, 1), (misspelled, 1), (large, 2)] {
        let folder = folder_of(&[("a.nomad", JOB)]);
        fs::write(folder.path().join("b.hcl"), bytes).unwrap();
        assert_eq!(lint(folder.path(), &["."], "").status.code(), Some(code));
    }
}

#[test]
fn a_link_to_a_folder_is_followed_once() {
    let folder = folder_of(&[("jobs/a.nomad", JOB), ("prod/b.nomad", "job {")]);
    std::os::unix::fs::symlink("../prod", folder.path().join("jobs/prod")).unwrap();
    std::os::unix::fs::symlink(".", folder.path().join("jobs/loop")).unwrap();
    assert_eq!(verdict(folder.path(), &["jobs"], "").1, ["job-invalid prod/b.nomad:1"]);
}

#[test]
fn at_least_one_job_must_declare_a_given_variable() {
    let declaring = format!("variable \"tag\" {{}}\n{JOB}");
    let folder = folder_of(&[("a.nomad", &declaring), ("b.nomad", JOB)]);
    assert_eq!(verdict(folder.path(), &[".", "--var=tag=1"], "").0, 0);
    assert_eq!(verdict(folder.path(), &[".", "--var=tag=1", "--var=tga=1"], "").0, 1);
}

#[test]
fn a_finding_quotes_only_a_part_of_a_long_line() {
    let filler = "hunter2 ".repeat(1000);
    let job = format!(r#"{{"ID":"j","Meta":{{"a":"{filler}"}},"Type":"bacth","TaskGroups":[]}}"#);
    let output = lint(Path::new("."), &["-", "--format=json"], &job);
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("bacth") && !printed.contains("hunter"), "{printed}");
    assert!(printed.len() < filler.len(), "{printed}");
}
