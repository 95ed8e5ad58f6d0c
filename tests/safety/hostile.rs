//! Names, tags and output stay text in every format and in suggested commands.

use itertools::Itertools;
use serde_json::json;

use crate::recording::Recording;
use crate::run::{each_report, items, nclu};

const HOSTILE: &str =
    "\u{1b}[2J\u{9b}\u{7}\u{202e}\r\n::error::x\n##[error]'\"$(id)`id`; <img src=x>]]>[a](b)|\\";

/// The demo with `HOSTILE` appended to every name, and the name of its first job.
fn hostile() -> (Recording, String) {
    let mut demo = Recording::demo();
    let job = demo.jobs().remove(0) + HOSTILE;
    let named = [
        ("nomad /v1/jobs?", "/ID"),
        ("nomad /v1/nodes?", "/Name"),
        ("nomad /v1/nodes?", "/Version"),
        ("nomad /v1/allocations?", "/TaskGroup"),
        ("nomad /v1/plugins?", "/ID"),
        ("consul /v1/health/service/", "/Service/Service"),
    ];
    for name in
        named.into_iter().flat_map(|(list, field)| demo.list(list, field)).unique().collect_vec()
    {
        demo = demo.rename(&name, &format!("{name}{HOSTILE}"));
    }
    let demo = demo.edit("", |object| {
        for field in ["Output", "DisplayMessage", "StatusDescription", "HealthDescription"] {
            if let Some(text) = object.get_mut(field) {
                *text = json!(format!("{}{HOSTILE}", text.as_str().unwrap()));
            }
        }
        if let Some(tags) = object.get_mut("Tags").and_then(|tags| tags.as_array_mut()) {
            tags.push(json!(HOSTILE));
        }
    });
    (demo, job)
}

#[test]
fn no_format_interprets_hostile_text() {
    let (recording, job) = hostile();
    let server = recording.serve();
    let live = |arguments: &[&str]| nclu(arguments).args(&["-v"]).against(&server).run();
    each_report(&job, live, |command, format, ran| {
        let case = format!("{command:?} as {format}: {}", ran.all());
        assert!(
            command != "doctor" || format == "prometheus" || ran.stdout.contains("2J"),
            "{case}"
        );
        assert!(
            !ran.all().contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
            "{case}"
        );
        assert!(
            !ran.all()
                .lines()
                .any(|line| line.trim_start().starts_with("::error::x") || line.contains("##[")),
            "{case}"
        );
        match format {
            "json" | "sarif" => drop(ran.json()),
            "junit" => {
                assert!(!ran.stdout.contains("<img") && !ran.stdout.contains("]]>"), "{case}")
            }
            "markdown" => assert!(
                !outside_code(&ran.stdout).contains("<img")
                    && !outside_code(&ran.stdout).contains("[a](b)"),
                "{case}"
            ),
            _ => {}
        }
    });
}

/// Without fenced blocks and escaped characters.
fn outside_code(markdown: &str) -> String {
    let mut fenced = false;
    let prose = markdown.lines().filter(|line| {
        fenced ^= line.trim_start().starts_with("```");
        !fenced
    });
    regex::Regex::new(r"\\.")
        .unwrap()
        .replace_all(&prose.collect::<Vec<_>>().join("\n"), "_")
        .into_owned()
}

#[test]
fn a_shell_takes_a_name_for_one_word() {
    let report = nclu(&["doctor", "--format=json"]).against(&hostile().0.serve()).run().json();
    let commands =
        items(&report["findings"]).iter().flat_map(|finding| items(&finding["fix"]["commands"]));
    let commands = commands
        .map(|command| command.as_str().unwrap())
        .filter(|command| command.contains("2J"))
        .collect_vec();
    assert!(!commands.is_empty());
    let quoted = regex::Regex::new(r"'[^']*'|\\'").unwrap();
    for command in commands {
        assert!(
            !quoted.replace_all(command, "").contains(|c| "$`;<>|&()\\\"'\n".contains(c)),
            "{command}"
        );
    }
}
