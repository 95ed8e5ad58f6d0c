use std::time::Duration;

use anstream::adapter::strip_str;
use clap::ValueEnum;
use itertools::Itertools;
use serde_json::{Value, json};

use super::*;
use crate::facts::{Cluster, Gaps};
use crate::finding::{
    About, Edit, Fault, Hidden, Kind, Place, Policy, Risk, Severity, State, Step, Subject, Table,
};
use crate::snapshot::{Failure, FailureKind};
use crate::text::location::{Location, Source};

const HOSTILE: &str =
    "\u{ffff}x\u{1b}[2J\r\n::error::a ##[error]b <b>&\"'` ``` *c* [d](e) @f |g {0} 5% \\ http://h";

const LAYOUT: Layout = Layout { width: 80, notes: false, full: false, elapsed: Duration::ZERO };

fn gap(text: &str) -> Gaps {
    let (snapshot, scope) = Default::default();
    let cluster = Cluster::new(&snapshot, &scope);
    cluster.mark_not_checked(text, Failure::new(FailureKind::Denied, text).remedy(text));
    cluster.gaps()
}

fn report(faults: &[Fault], gaps: &Gaps, tables: Vec<Table>, strict: bool) -> Report {
    let about = About { taken: "2030-01-01T00:00:00Z".into(), ..About::default() };
    let policy = Policy { fail_on: Severity::Warning, strict };
    Report::new(about, faults, gaps, Hidden::default(), tables.into(), policy)
}

fn shown(report: &Report, format: Format) -> String {
    strip_str(&render(report, format, &LAYOUT).unwrap()).to_string()
}

fn down(name: &str) -> Fault {
    Fault {
        rule: "node-down",
        ..Fault::warning(Subject::node(name), format!("node {name} is down"))
    }
    .cause("no heartbeat")
    .seen("/v1/nodes", name)
    .fix(Risk::Safe, "start it")
    .command(["nomad", "node", "status", name])
}

/// A report in which every text is [`HOSTILE`].
fn hostile_report() -> Report {
    let at = Location {
        file: HOSTILE.into(),
        line: 1,
        column: 1,
        width: 1,
        text: HOSTILE.into(),
        skipped: 0,
    };
    let fault =
        down(HOSTILE).cause(HOSTILE).at(&at, HOSTILE).corrected(HOSTILE).fix(Risk::Safe, HOSTILE);
    let mut table = Table::new("odd", HOSTILE, &["name"]);
    table.row([HOSTILE]);
    table.note("::error::a");
    report(&[fault], &gap(HOSTILE), vec![table], false)
}

#[test]
fn every_format_holds_the_finding_the_gap_and_the_same_verdict() {
    let broken = report(&[down("worker-1")], &gap("leases"), vec![], false);
    let incomplete = report(&[], &gap("leases"), vec![], true);
    let note = Fault { severity: Severity::Note, ..down("worker-1") };
    let healthy = report(&[note], &gap("leases"), vec![], false);
    for &format in Format::value_variants() {
        let verdicts = match format {
            Format::Text => ["1 warning", "no verdict", "no problems"],
            Format::Json => ["\"problems\"", "\"incomplete\"", "\"healthy\""],
            Format::Sarif => ["\"exitCode\": 1", "\"exitCode\": 3", "\"exitCode\": 0"],
            Format::Junit => ["<failure", "<error", "name=\"healthy\""],
            Format::Github => ["::warning", "::error", "%3A healthy"],
            Format::Markdown => ["nclu: problems", "nclu: incomplete", "nclu: healthy"],
            Format::Prometheus => ["\"problems\"} 1", "\"incomplete\"} 1", "\"healthy\"} 1"],
        };
        for (report, verdict) in [&broken, &incomplete, &healthy].into_iter().zip(verdicts) {
            let text = shown(report, format);
            assert_eq!(
                verdicts.iter().filter(|said| text.contains(*said)).collect_vec(),
                [&verdict],
                "{text}"
            );
            assert!(text.contains("leases"), "{text}");
        }
        assert!(["node-down", "worker-1"].iter().all(|word| shown(&broken, format).contains(word)));
    }
}

#[test]
fn a_failure_within_the_settle_time_is_shown_and_is_not_called_no_problem() {
    let fresh = report(&[down("worker-1").note_while(true)], &Gaps::default(), vec![], false);
    assert_eq!(fresh.status.exit_code(), 0);
    for format in [Format::Text, Format::Markdown, Format::Github] {
        let text = shown(&fresh, format);
        assert!(text.contains("too new to judge") && text.contains("worker-1 is down"), "{text}");
        assert!(!text.contains("no problems"), "{text}");
    }
}

#[test]
fn a_symptom_says_that_its_cause_was_not_found_and_what_was_ruled_out() {
    let symptom = down("worker-1").cause_not_found("heartbeats stopped", ["a drain"]);
    let report = report(&[symptom], &Gaps::default(), vec![], false);
    let text = shown(&report, Format::Text);
    assert!(text.contains("cause:  not found") && text.contains("ruled out: a drain"), "{text}");
    assert!(shown(&report, Format::Json).contains("\"cause_found\": false"));
}

#[test]
fn no_format_lets_cluster_text_command_a_terminal_or_a_runner() {
    for &format in Format::value_variants() {
        let raw = render(&hostile_report(), format, &LAYOUT).unwrap();
        assert!(!raw.contains("\u{1b}[2J") && !raw.contains('\r'), "{raw}");
        let text = shown(&hostile_report(), format);
        let commands = text.lines().filter(|line| line.trim_start().starts_with("::"));
        let expected = if format == Format::Github { 3 } else { 0 };
        assert!(commands.count() == expected && !text.contains("##["), "{text}");
    }
}

#[test]
fn json_keeps_the_text_that_it_spells_differently() {
    let json: Value = serde_json::from_str(&shown(&hostile_report(), Format::Json)).unwrap();
    assert_eq!(json["findings"][0]["cause"], crate::text::prose::plain(HOSTILE));
}

#[test]
fn sarif_has_no_placeholder_link_or_raw_path() {
    let sarif: Value = serde_json::from_str(&shown(&hostile_report(), Format::Sarif)).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    assert!(result["message"]["text"].as_str().unwrap().contains("[d] (e) @f |g {{0}}"));
    let uri =
        result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].as_str().unwrap();
    assert!(!uri.contains([' ', ':', '#', '\\']), "{uri}");
}

#[test]
fn junit_has_no_element_from_the_cluster() {
    let xml = shown(&hostile_report(), Format::Junit);
    assert!(
        !xml.contains("<b>") && !xml.contains('\u{ffff}') && xml.contains("&lt;b&gt;&amp;&quot;"),
        "{xml}"
    );
}

#[test]
fn an_annotation_keeps_its_properties_and_its_message_apart() {
    let text = shown(&hostile_report(), Format::Github);
    let (properties, message) = text.lines().next().unwrap()[2..].split_once("::").unwrap();
    assert!(properties.ends_with(",line=1,col=1,endColumn=1"), "{properties}");
    assert!(message.contains("5%25") && message.contains("%0Acause: "), "{message}");
}

#[test]
fn a_finding_in_two_files_is_annotated_in_both() {
    let at = |file| Source::new(file, "text").locate(0..4);
    let fault = down("a").at(&at("./a.hcl"), "").at(&at("b.hcl"), "");
    let text = shown(&report(&[fault], &Gaps::default(), vec![], false), Format::Github);
    assert!(text.contains(",file=a.hcl,") && text.contains(",file=b.hcl,"), "{text}");
}

#[test]
fn markdown_escapes_prose_and_uses_a_longer_fence_for_code() {
    let text = shown(&hostile_report(), Format::Markdown);
    assert!(
        text.contains(r#"\<b\>\&"'\` \`\`\` \*c\* \[d\](e) @&#8288;f \|g {0} 5% \\ http\://h"#),
        "{text}"
    );
    assert!(text.contains("\n````sh\n") && text.contains("\n````diff\n"), "{text}");
}

#[test]
fn prometheus_escapes_labels_and_repeats_no_series() {
    assert!(
        shown(&hostile_report(), Format::Prometheus)
            .contains(r#"<b>&\"'` ``` *c* [d](e) @f |g {0} 5% \\ http://h"} 1"#)
    );
    let twice = report(
        &[down("a").merge(1, "one"), down("a").merge(2, "two")],
        &Gaps::default(),
        vec![],
        false,
    );
    assert_eq!(shown(&twice, Format::Prometheus).matches("node:a").count(), 1);
}

#[test]
fn each_step_has_a_number_a_place_and_its_text_to_paste() {
    let edit = Edit::set(json!({"client": {"enabled": true}})).in_file("/etc/a.hcl");
    let restart = Step::run(Risk::MayInterrupt, ["restart", "<UNIT>"]).blank("<UNIT>", "the unit");
    let steps = [Step::edit(edit), restart].map(|step| step.on(Place::node("*a*")));
    let fault = down("a").without_fix().fix(Risk::Safe, "start it").steps(steps);
    let report = report(&[fault], &Gaps::default(), vec![], false);

    let text = shown(&report, Format::Text);
    let expected = "help: start it [may interrupt service]
   1. on *a*, in /etc/a.hcl, set this
        client {
          enabled = true
        }
   2. on *a*, run this. <UNIT> is the unit [may interrupt service]
        restart '<UNIT>'
";
    assert!(text.contains(expected), "{text}");

    let markdown = shown(&report, Format::Markdown);
    let expected = "1. on \\*a\\*, in /etc/a.hcl, set this\n   ```\n   client {\n";
    assert!(markdown.contains(expected), "{markdown}");
}

fn outage() -> Report {
    let nodes = (0..1000).map(|n| format!("worker-{n}"));
    let nodes = nodes.map(|name| {
        down(&name).merge((), "nodes {names} are down").explains([State::NodeDown(name)])
    });
    let job = |rule, n| {
        let subject = Subject::new(Kind::Job, format!("job-{n}")).in_namespace("default");
        Fault {
            rule,
            severity: Severity::Error,
            subjects: vec![subject],
            summary: format!("job-{n}: {rule}"),
            ..down("")
        }
    };
    let effects =
        ["job-blocked", "service-down", "template-empty"].into_iter().cartesian_product(0..400);
    let effects =
        effects.map(|(rule, n)| job(rule, n).caused_by([State::NodeDown(format!("worker-{n}"))]));
    let apart = ["no-room", "task-failing"]
        .into_iter()
        .cartesian_product(400..700)
        .map(|(rule, n)| job(rule, n));
    report(&nodes.chain(effects).chain(apart).collect_vec(), &gap("agents"), vec![], false)
}

#[test]
fn a_thousand_dead_nodes_and_hundreds_of_jobs_fit_two_screens() {
    let text = shown(&outage(), Format::Text);
    assert!(
        text.lines().count() <= 48 && text.lines().all(|line| line.chars().count() <= 80),
        "{text}"
    );
    for said in ["996 more", "job-blocked", "service-down", "template-empty", "no-room", "297 more"]
    {
        assert!(text.contains(said), "no {said} in {text}");
    }
}

#[test]
fn a_long_report_lists_every_finding_and_keeps_their_causes_apart() {
    let of_rule = |rule| (0..5).map(move |n| Fault { rule, ..down(&format!("{rule}-{n}")) });
    let faults = of_rule("a").chain(of_rule("b")).collect_vec();
    let text = shown(&report(&faults, &Gaps::default(), vec![], false), Format::Text);
    let (whole, brief) = text.split_once("more findings").unwrap();
    assert_eq!([whole, brief].map(|part| part.matches("warning[").count()), [2, 8], "{text}");
    assert!(brief.contains("10 warnings") && !brief.contains("no heartbeat"), "{text}");
}

#[test]
fn many_effects_are_named_by_kind_and_namespace() {
    let effect = |n| {
        let subject = Subject::service(&format!("s{n}")).in_namespace("shop");
        Fault { rule: "b", ..Fault::error(subject, "s0 is gone") }
            .caused_by([State::DnsBroken("a".into())])
    };
    let faults = (0..6)
        .map(effect)
        .chain([down("a").explains([State::DnsBroken("a".into())])])
        .collect_vec();
    let text = shown(&report(&faults, &Gaps::default(), vec![], false), Format::Text);
    assert!(
        text.contains("s0 is gone; the same applies to services s1 (shop), s2 (shop),"),
        "{text}"
    );
}

#[test]
fn full_leaves_nothing_out() {
    let text = render(&outage(), Format::Text, &Layout { full: true, ..LAYOUT }).unwrap();
    assert!(
        ["status worker-999", "job-399: service-down", "job-699: no-room"]
            .iter()
            .all(|said| text.contains(said))
    );
}

#[test]
fn the_mark_stands_under_its_text_in_a_long_line_and_after_wide_characters() {
    let marked = |text: String| {
        let start = text.find("typo").unwrap();
        let fault = down("a").at(&Source::new("job.json", text).locate(start..start + 4), "here");
        let text = shown(&report(&[fault], &Gaps::default(), vec![], false), Format::Text);
        text.lines().skip(3).take(2).map(str::to_owned).collect_vec()
    };
    assert_eq!(marked("名前 = typo".into()), ["1 | 名前 = typo", "  |        ^^^^ here"]);
    let long = marked(format!("{0}typo{0}", "-".repeat(5000)));
    assert_eq!(long[0].chars().count(), 80);
    assert_eq!(long[0].chars().position(|c| c == 't'), long[1].find('^'));
}
