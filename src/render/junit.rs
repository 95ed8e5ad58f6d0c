//! JUnit XML: one test case for each finding and gap. A case fails only if it fails the run.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::layout::Layout;
use super::wording;
use crate::finding::{Finding, NotChecked, Report, Status};

pub fn render(report: &Report, layout: &Layout) -> anyhow::Result<String> {
    let mut suite = TestSuite::new("nclu");
    suite
        .add_property(("status", report.status.name()))
        .add_properties(
            wording::cluster(&report.about).as_deref().map(|cluster| ("cluster", cluster)),
        )
        .add_test_cases(report.findings.iter().map(|shown| finding(shown, report, layout)))
        .add_test_cases(report.not_checked.iter().map(|gap| not_checked(gap, report)))
        .set_system_out(layout.closing(report))
        .set_time(layout.elapsed);
    // Some consumers fail a report that has no test.
    if report.status == Status::Healthy {
        suite.add_test_case(case("nclu", "healthy", TestCaseStatus::success()));
    }
    let mut all = quick_junit::Report::new("nclu");
    // XML has no way to write these two characters.
    Ok(all.add_test_suite(suite).to_string()?.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
}

/// The case is named after the subject, so that a CI system can track it across runs.
fn finding(finding: &Finding, report: &Report, layout: &Layout) -> TestCase {
    let (name, description) = (finding.subjects[0].to_string(), layout.description(finding));
    if !report.policy.fails(finding) {
        let mut passed = case(finding.rule, &name, TestCaseStatus::success());
        passed.set_system_out(description);
        return passed;
    }
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    status
        .set_type(finding.severity.name())
        .set_message(&finding.summary)
        .set_description(description);
    case(finding.rule, &name, status)
}

fn not_checked(gap: &NotChecked, report: &Report) -> TestCase {
    let mut status = match report.policy.needs(gap) {
        true => TestCaseStatus::non_success(NonSuccessKind::Error),
        false => TestCaseStatus::skipped(),
    };
    status.set_message(wording::gap_with_remedy(gap));
    case("not-checked", &wording::gap(gap), status)
}

fn case(class: &str, name: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(name, status);
    case.set_classname(class);
    case
}
