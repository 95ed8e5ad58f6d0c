//! SARIF 2.1.0. Findings are results, and what was not checked is the run's notifications.

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::layout::Layout;
use super::wording;
use crate::finding::{Finding, Report, Subject};
use crate::rules::{self, Rule};
use crate::text::location::Location;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const NOT_IN_A_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

pub fn render(report: &Report, layout: &Layout) -> Value {
    let used =
        rules::all().filter(|rule| report.findings.iter().any(|finding| finding.rule == rule.id));
    let notifications = report.not_checked.iter().map(|gap| {
        json!({
            "level": if report.policy.needs(gap) { "error" } else { "warning" },
            "message": message(&format!("not checked: {}", wording::gap_with_remedy(gap))),
        })
    });
    let is_complete = !report.not_checked.iter().any(|gap| report.policy.needs(gap));
    json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "nclu",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": used.map(rule).collect_vec(),
            }},
            "invocations": [{
                "executionSuccessful": is_complete,
                "exitCode": report.status.exit_code(),
                "toolExecutionNotifications": notifications.collect_vec(),
            }],
            "columnKind": "unicodeCodePoints",
            "results": report.findings.iter().map(|finding| result(finding, layout)).collect_vec(),
            "properties": {
                "status": report.status,
                "about": report.about,
                "hidden": report.hidden,
            },
        }],
    })
}

fn rule(rule: &Rule) -> Value {
    json!({
        "id": rule.id,
        "shortDescription": message(rule.title),
        "fullDescription": message(rule.fault),
        "help": message(rule.fix),
    })
}

fn result(finding: &Finding, layout: &Layout) -> Value {
    let mut places = finding.places();
    let place = places
        .next()
        .map_or_else(|| placeholder_location(&finding.subjects[0]), |(at, _)| file_location(at));
    let subjects = finding.subjects.iter().map(|subject| {
        json!({
            "name": subject.name,
            "fullyQualifiedName": subject.to_string(),
            "kind": "resource",
        })
    });
    let related = places.map(|(at, seen)| {
        json!({ "physicalLocation": file_location(at), "message": message(&seen.text) })
    });
    json!({
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": message(&layout.description(finding)),
        "locations": [{ "physicalLocation": place, "logicalLocations": subjects.collect_vec() }],
        "relatedLocations": related.unique().collect_vec(),
        "partialFingerprints": { "nclu/v1": finding.fingerprints[0] },
        "properties": { "confidence": finding.confidence },
    })
}

fn file_location(at: &Location) -> Value {
    let scheme = if at.file.starts_with('/') { "file://" } else { "" };
    let path = utf8_percent_encode(at.file.trim_start_matches("./"), NOT_IN_A_PATH);
    json!({
        "artifactLocation": { "uri": format!("{scheme}{path}") },
        "region": {
            "startLine": at.line.max(1),
            "startColumn": at.column.max(1),
            "endColumn": at.column.max(1) + at.width,
        },
    })
}

/// Code scanning rejects a result without a file, so the subject is used as a path.
fn placeholder_location(subject: &Subject) -> Value {
    let whole = Subject { part: None, ..subject.clone() }.to_string().replacen(':', "/", 1);
    let uri = format!("cluster/{}", utf8_percent_encode(&whole, NOT_IN_A_PATH));
    json!({ "artifactLocation": { "uri": uri }, "region": { "startLine": 1 } })
}

/// Even in plain text, `{0}` is a placeholder and `[text](target)` a link.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (") })
}
