//! With every cause rule switched off, the signs of life still give the right verdict.

use itertools::Itertools;
use jiff::SignedDuration;

use super::Rule;
use super::testing::{Fixture, recordings};
use crate::finding::{About, Fault, Hidden, Policy, Report, Severity, View};

/// Recordings with an error in which everything runs and passes its checks. What is wrong is
/// traffic, a file's content or the next start, and only a cause rule can see that.
const WRONG_BUT_UP: &[&str] = &[
    "address-loopback-1",
    "address-node-local-2",
    "consul-catalog-desync-1",
    "limits-disk-1",
    "limits-rate-1",
    "mesh-3",
    "mesh-7",
    "service-orphaned-1",
    "service-orphaned-2",
    "sidecar-target-1",
];

/// Recordings of an agent that refuses every token, so that only its log shows the fault.
const DENIED: &[&str] = &["joining-consul-leftovers-6"];

const MANUAL: &str = include_str!("../../docs/health.md");

fn is_in_table(text: &str, rule: &str) -> bool {
    text.lines().any(|line| line.starts_with('|') && line.contains(&format!("`{rule}`")))
}

/// The rules in the manual's tables of the signs of life.
fn is_sign(rule: &str) -> bool {
    is_in_table(MANUAL, rule)
}

/// The signs that nclu must see for a verdict.
pub fn is_required_sign(rule: &str) -> bool {
    is_in_table(MANUAL.split_once("### Where nclu can see them").unwrap().0, rule)
}

/// Whether a fault has no cause, and does not say what was ruled out or what to run next.
pub fn is_dead_end(fault: &Fault) -> bool {
    (fault.ruled_out.as_ref()).is_some_and(|it| it.is_empty() || fault.fix.commands.is_empty())
}

fn report(fixture: &Fixture, is_on: impl Fn(&&Rule) -> bool) -> Report {
    fixture.ask(|cluster| {
        let faults = super::all().filter(is_on).flat_map(|rule| rule.run(cluster)).collect_vec();
        let policy = Policy { fail_on: Severity::Warning, strict: false };
        let (about, hidden) = (About::default(), Hidden::default());
        Report::new(about, &faults, &cluster.gaps(), hidden, View::default(), policy)
    })
}

#[test]
fn the_signs_alone_fail_every_cluster_that_is_down_and_pass_every_healthy_one() {
    let mut mistakes = Vec::new();
    for name in recordings() {
        let mut fixture = Fixture::recorded(&name);
        let whole = report(&fixture, |_| true);
        let expected = match whole.status.exit_code() {
            0 => 0,
            _ if whole.summary.errors == 0 => continue,
            // Only this host's files show the fault of an agent that does not answer.
            _ if fixture.ask(|cluster| cluster.agent().is_err() && cluster.nodes().is_err()) => 3,
            _ if DENIED.contains(&name.as_str()) => 3,
            _ if WRONG_BUT_UP.contains(&name.as_str()) => 0,
            _ => {
                // A proven cause needs no settle time, so some recordings are only seconds old.
                fixture.scope.settle = SignedDuration::ZERO;
                1
            }
        };
        let code = report(&fixture, |rule| is_sign(rule.id)).status.exit_code();
        if code != expected {
            mistakes.push(format!("{name} exits with {code}, not {expected}"));
        }
    }
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
}

#[test]
fn the_manual_lists_only_rules_that_exist() {
    let rows = MANUAL.lines().filter(|line| line.starts_with('|'));
    let named = rows.flat_map(|row| row.split('`').skip(1).step_by(2)).collect_vec();
    let unknown = named.iter().filter(|name| super::family_of(name).is_none()).collect_vec();
    assert!(!named.is_empty() && unknown.is_empty(), "{unknown:?}");
}

#[test]
fn a_fault_without_a_cause_says_what_was_ruled_out_and_gives_a_command() {
    let mut mistakes = Vec::new();
    for name in recordings() {
        // Some faults show only after a deadline.
        for fixture in [Fixture::recorded(&name), Fixture::recorded(&name).later(900)] {
            let faults =
                fixture.ask(|cluster| super::all().flat_map(|it| it.run(cluster)).collect_vec());
            let dead_ends = faults.iter().filter(|fault| is_dead_end(fault));
            mistakes.extend(dead_ends.map(|it| format!("{name}: {}: {}", it.rule, it.cause)));
        }
    }
    assert!(mistakes.is_empty(), "{}", mistakes.iter().unique().join("\n"));
}
