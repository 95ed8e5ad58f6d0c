//! Runs the program as a script would, on the demo cluster.

#![cfg(test)]

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

const FORMATS: [&str; 7] = ["text", "json", "sarif", "junit", "github", "markdown", "prometheus"];

/// An old snapshot with no reads.
const EMPTY_SNAPSHOT: &str = concat!(
    r#"{"nclu_snapshot":1,"taken":"2020-01-01T00:00:00Z","#,
    r#""connection":{"nomad":"n","consul":"c","consul_named":false},"reads":{}}"#,
);

/// An empty folder to run nclu in.
struct Folder(TempDir);

struct Run {
    code: i32,
    out: String,
    err: String,
}

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nclu"));
        command.current_dir(&self.0).env_clear();
        command
    }

    fn doctor(&self, flags: &[&str]) -> Run {
        run(self.command().args(["doctor", "--demo"]).args(flags))
    }

    fn report(&self, flags: &[&str]) -> Value {
        serde_json::from_str(&self.doctor(&[flags, &["--format", "json"]].concat()).out).unwrap()
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.0.path().join(file), text).unwrap();
    }
}

fn run(command: &mut Command) -> Run {
    let done = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: done.status.code().unwrap(), out: text(done.stdout), err: text(done.stderr) }
}

fn rules(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings.map(|finding| finding["rule"].as_str().unwrap()).collect()
}

#[test]
fn a_finding_and_its_verdict_reach_every_format_while_the_terminal_gets_text() {
    let folder = Folder::new();
    let (report, text) = (folder.report(&[]), folder.doctor(&[]).out);
    for format in FORMATS {
        let printed = folder.doctor(&["--format", format]);
        let written = folder.doctor(&["--format", format, "--output", "report"]);
        assert_eq!((printed.code, written.code, &written.out), (1, 1, &text), "{format}");
        for form in [printed.out, folder.read("report")] {
            assert!(form.contains(rules(&report)[0]) && !form.contains('\u{1b}'), "{form}");
        }
    }
}

#[test]
fn a_file_that_cannot_be_written_is_exit_2_after_the_report() {
    let done = Folder::new().doctor(&["--output", "missing/report"]);
    assert!(
        done.code == 2
            && done.err.contains("cannot write missing/report")
            && done.out.contains("error[")
    );
}

#[test]
fn a_baseline_passes_what_it_holds_fails_the_rest_and_lists_what_is_gone() {
    let folder = Folder::new();
    assert_eq!(folder.doctor(&["--write-baseline", "known"]).code, 0);
    let same = folder.doctor(&["--baseline", "known"]);
    assert!(same.code == 0 && same.out.contains("no new problems"), "{}", same.out);

    let (report, known) = (folder.report(&[]), folder.read("known"));
    let mut other: Value = serde_json::from_str(&known).unwrap();
    for entry in other["findings"].as_array_mut().unwrap() {
        entry["subject"]["name"] = "retired".into();
    }
    folder.write("known", &other.to_string());
    let changed = folder.report(&["--baseline", "known"]);
    assert_eq!((rules(&changed), &changed["status"]), (rules(&report), &report["status"]));
    assert_eq!(changed["hidden"]["gone"][0]["subject"]["name"], "retired");
}

#[test]
fn a_run_that_sees_nothing_leaves_the_baseline_alone() {
    let folder = Folder::new();
    folder.doctor(&["--write-baseline", "known"]);
    let known = folder.read("known");
    folder.write("empty", EMPTY_SNAPSHOT);
    let flags = ["doctor", "--from", "empty", "--baseline", "known", "--write-baseline", "known"];
    let incomplete = run(folder.command().args(flags));
    assert!(
        incomplete.code == 3
            && !incomplete.out.contains("gone")
            && incomplete.err.contains("not written")
    );
    assert_eq!(folder.read("known"), known);
}

#[test]
fn the_ignore_flag_and_the_settings_file_hide_the_same_findings() {
    let folder = Folder::new();
    let all = folder.report(&[]);
    let worst = rules(&all)[0];
    let by_flag = folder.report(&["--ignore", worst]);
    assert!(!rules(&by_flag).contains(&worst) && by_flag["summary"]["hidden"] != 0);

    let ignore = format!("[[ignore]]\nrule = '{worst}'\nreason = 'known'\n");
    folder.write("nclu.toml", &format!("{ignore}{ignore}subject = 'nothing'"));
    assert_eq!(folder.report(&[])["findings"], by_flag["findings"]);
    assert!(folder.doctor(&[]).out.contains("nclu.toml:4: the ignore matches nothing"));
}

#[test]
fn a_mistyped_rule_is_exit_2_with_the_nearest() {
    let done = Folder::new().doctor(&["--select", "node-dwon"]);
    assert!(done.code == 2 && done.err.contains("nearest: node-down"), "{}", done.err);
}

#[test]
fn the_flag_decides_colour_before_no_color_does() {
    let is_coloured = |flag, variables: &[&str]| {
        let folder = Folder::new();
        let mut command = folder.command();
        command
            .args(["doctor", "--demo", "--color", flag])
            .envs(variables.iter().map(|name| (name, "1")));
        run(&mut command).out.contains('\u{1b}')
    };
    assert!(!is_coloured("auto", &[]) && is_coloured("auto", &["CLICOLOR_FORCE"]));
    assert!(
        !is_coloured("auto", &["CLICOLOR_FORCE", "NO_COLOR"])
            && is_coloured("always", &["NO_COLOR"])
    );
    assert!(!is_coloured("never", &["CLICOLOR_FORCE"]));
}

#[test]
fn a_closed_pipe_changes_nothing() {
    let folder = Folder::new();
    for (flags, code) in
        [(&["doctor", "--demo"][..], 1), (&["snapshot", "--demo", "-"], 0), (&["explain"], 0)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let done = run(folder.command().args(flags).stdout(Stdio::from(writer)));
        assert_eq!(done.code, code, "{}", done.err);
    }
}

#[test]
fn a_run_that_sees_nothing_leaves_an_earlier_snapshot_alone() {
    let folder = Folder::new();
    folder.write("empty", EMPTY_SNAPSHOT);
    run(folder.command().args(["snapshot", "--demo", "good"]));
    let earlier = folder.read("good");
    let save = |file| run(folder.command().args(["snapshot", "--from", "empty", file])).code;
    assert_eq!((save("good"), save("new")), (3, 3));
    assert!(folder.read("good") == earlier && folder.read("new").contains("nclu_snapshot"));
}

#[test]
fn an_old_snapshot_says_how_old_it_is() {
    let folder = Folder::new();
    folder.write("empty", EMPTY_SNAPSHOT);
    assert!(run(folder.command().args(["doctor", "--from", "empty"])).out.contains("days old"));
}

#[test]
fn a_job_whose_placement_cannot_be_judged_has_no_verdict() {
    let folder = Folder::new();
    let mut saved: Value =
        serde_json::from_str(&run(folder.command().args(["snapshot", "--demo", "-"])).out).unwrap();
    let task = "driver = \"raw_exec\"\nconfig { command = \"true\" }";
    folder.write("a.nomad", &format!("job \"a\" {{\ntask \"t\" {{\n{task}\n}}\n}}\n"));
    let lint = |saved: &Value| {
        folder.write("saved", &saved.to_string());
        run(folder.command().args(["lint", "--from", "saved", "a.nomad"])).code
    };
    assert_eq!(lint(&saved), 0);
    saved["reads"].as_object_mut().unwrap().retain(|key, _| !key.contains("/v1/node/"));
    assert_eq!(lint(&saved), 3);
}

#[cfg(unix)]
#[test]
fn a_report_to_standard_output_adds_to_the_log_behind_it() {
    let folder = Folder::new();
    folder.write("log", "earlier\n");
    let log = fs::File::options().append(true).open(folder.0.path().join("log")).unwrap();
    run(folder
        .command()
        .args(["doctor", "--demo", "--format=json", "-o", "/dev/stdout"])
        .stdout(log));
    assert!(folder.read("log").starts_with("earlier\n{"));
}

#[test]
fn a_snapshot_holds_all_that_a_question_about_one_job_asks_for() {
    let folder = Folder::new();
    for name in ["src/demo", "tests/fixtures/mesh-1", "tests/fixtures/healthy-but-odd-consul-1"] {
        let file = format!("{}/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let saved: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        let jobs = saved["reads"]["nomad /v1/jobs?namespace=*&stale"]["known"].as_array().unwrap();
        for job in jobs.iter().map(|job| job["ID"].as_str().unwrap()) {
            for command in ["why", "address", "template", "connect"] {
                let out =
                    run(folder.command().args([command, job, "--format=json", "--from", &file]))
                        .out;
                let report: Value = serde_json::from_str(&out).unwrap();
                let gaps = report["not_checked"].to_string();
                assert!(!gaps.contains("snapshot"), "{command} {job} in {name}: {gaps}");
            }
        }
    }
}

#[test]
fn why_answers_for_every_name_that_completion_offers() {
    let folder = Folder::new();
    for name in ["mesh-1", "healthy-but-odd-1", "service-orphaned-2", "nodes-5", "consul-alone-1"] {
        let file = format!("{}/tests/fixtures/{name}.json", env!("CARGO_MANIFEST_DIR"));
        fs::copy(file, folder.0.path().join("saved")).unwrap();
        // Completion gives up after 0.4 s, which a busy machine can exceed.
        let complete = || run(folder.command().env("NCLU_COMPLETE", "nclu why --from saved ")).out;
        let offered = (0..20).map(|_| complete()).find(|out| !out.is_empty()).unwrap();
        for (offer, _) in offered.lines().filter_map(|line| line.split_once('\t')) {
            let done = run(folder.command().args(["why", offer, "--from", "saved"]));
            assert_ne!(done.code, 2, "why {offer} in {name}: {}", done.err);
        }
    }
}

#[test]
fn the_demo_does_not_replace_a_real_snapshot() {
    let (folder, real) = (Folder::new(), include_str!("fixtures/mesh-1.json"));
    folder.write("prod.json", real);
    assert_eq!(run(folder.command().args(["snapshot", "--demo", "prod.json"])).code, 2);
    assert_eq!(folder.read("prod.json"), real);
    for _ in 0..2 {
        assert_eq!(run(folder.command().args(["snapshot", "--demo", "demo.json"])).code, 0);
    }
}

#[test]
fn a_baseline_keeps_the_entries_of_rules_that_the_flags_leave_out() {
    let folder = Folder::new();
    folder.doctor(&["--write-baseline", "known"]);
    let whole = folder.read("known");
    for flag in ["--select", "--ignore"] {
        let again = folder.doctor(&[flag, "csi", "--baseline=known", "--write-baseline=known"]);
        assert!(again.err.contains("saved"), "{}", again.err);
        assert_eq!(folder.read("known"), whole);
    }
}

#[test]
fn a_slip_in_the_flags_of_lint_prints_no_secret() {
    let folder = Folder::new();
    folder.write("web.hcl", r#"job "web" { meta { password = "Hunter2" } }"#);
    for flags in [["--var", "password", "Hunter2"], ["--print-job", "-o", "job.json"]] {
        let ran = run(folder.command().args(["lint", "--offline", "web.hcl"]).args(flags));
        assert!(ran.code == 2 && !(ran.out + &ran.err).contains("Hunter2"), "{flags:?}");
    }
}

#[test]
fn a_service_that_no_job_declares_is_explained_in_any_namespace() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/service-failing-3.json");
    for command in ["why", "address"] {
        let words = [command, "legacy-db", "--from", fixture, "--namespace=default"];
        let ran = run(Folder::new().command().args(words));
        assert!(ran.code == 1 && ran.out.contains("service-no-passing-instances"), "{command}");
    }
}
