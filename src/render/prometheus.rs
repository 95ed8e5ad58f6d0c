//! Prometheus's text format, for the node exporter's text file collector.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::finding::{Report, Status};

type Sample<'a> = (Vec<(&'a str, String)>, i64);

pub fn render(report: &Report) -> String {
    let (summary, hidden) = (&report.summary, &report.hidden);
    let by =
        |label, (value, number): (&str, usize)| (vec![(label, value.to_owned())], number as i64);
    let statuses = [Status::Healthy, Status::Problems, Status::Incomplete]
        .map(|status| by("status", (status.name(), usize::from(status == report.status))));
    let severities =
        [("error", summary.errors), ("warning", summary.warnings), ("note", summary.notes)];
    let findings = report.findings.iter().map(|finding| {
        let labels = vec![
            ("rule", finding.rule.to_owned()),
            ("severity", finding.severity.name().to_owned()),
            ("subject", finding.subjects[0].to_string()),
        ];
        (labels, finding.subjects.len() as i64)
    });
    let since = report.findings.iter().filter_map(|finding| {
        let subject = finding.subjects[0].to_string();
        let labels = vec![("rule", finding.rule.to_owned()), ("subject", subject)];
        Some((labels, finding.since?.time.0.as_second()))
    });
    // The reason is not a label: it has addresses and error texts, and each would start a new
    // series.
    let gaps = report.not_checked.iter().flat_map(|gap| {
        gap.what
            .iter()
            .map(|what| (vec![("what", what.clone()), ("core", gap.core.to_string())], 1))
    });
    let hidden = [("ignored", hidden.ignored), ("baseline", hidden.known)];
    let taken =
        report.about.taken.parse().map(|taken: jiff::Timestamp| (vec![], taken.as_second()));
    [
        gauge("status", "1 for the status of this run, 0 for the other statuses.", statuses),
        gauge(
            "findings",
            "Findings by severity.",
            severities.map(|counted| by("severity", counted)),
        ),
        gauge(
            "finding_subjects",
            "The number of subjects of each finding. The label has the first subject.",
            findings,
        ),
        gauge(
            "finding_since_timestamp_seconds",
            "The earliest time at which the fault of a finding is known to have existed.",
            since.unique_by(|(labels, _)| labels.clone()),
        ),
        gauge("not_checked", "The number of reasons why the data could not be read.", gaps),
        gauge(
            "hidden_findings",
            "Findings that are ignored or in the baseline.",
            hidden.map(|counted| by("reason", counted)),
        ),
        gauge("report_timestamp_seconds", "When the cluster was read.", taken),
    ]
    .concat()
}

/// Samples with the same labels are added up, because a repeated series fails the whole file.
fn gauge<'a>(name: &str, help: &str, samples: impl IntoIterator<Item = Sample<'a>>) -> String {
    let label = |(name, value): &(&str, String)| {
        format!(
            "{name}=\"{}\"",
            value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
        )
    };
    let mut series = BTreeMap::<String, i64>::new();
    for (labels, value) in samples {
        let labels = if labels.is_empty() {
            String::new()
        } else {
            format!("{{{}}}", labels.iter().map(label).join(","))
        };
        *series.entry(labels).or_default() += value;
    }
    let lines =
        series.iter().map(|(labels, value)| format!("nclu_{name}{labels} {value}\n")).join("");
    format!("# HELP nclu_{name} {help}\n# TYPE nclu_{name} gauge\n{lines}")
}
