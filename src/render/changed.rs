//! The lines that say when a fault began, and what changed just before.

use itertools::Itertools;
use jiff::SignedDuration;

use crate::finding::{ChangedField, Finding, Moment, RecentChange};
use crate::text::prose::duration;

/// `None` for a time within the last seconds, which only says that the fault exists now.
pub fn since(since: Moment) -> Option<String> {
    let says_more = since.age >= SignedDuration::from_secs(5);
    says_more.then(|| format!("{} ({} ago), or earlier", since.time, duration(since.age)))
}

/// `truncate` shortens a long list.
pub fn lines(finding: &Finding, truncate: impl Fn(Vec<String>) -> Vec<String>) -> Vec<String> {
    truncate(finding.changed.iter().map(|change| line(change, finding, &truncate)).collect())
}

fn line(
    change: &RecentChange,
    finding: &Finding,
    truncate: impl Fn(Vec<String>) -> Vec<String>,
) -> String {
    let when = if change.just_before { "just before, " } else { "" };
    let mut line = format!("{when}{} ago: {}", duration(change.time.age), change.summary);
    if let Some(version) = change.compared_with {
        let field = |field: &ChangedField| {
            let mark = if field.at_fault { " (the setting at fault)" } else { "" };
            format!("{}{mark}", field.text)
        };
        let fields = truncate(change.fields.iter().map(field).collect());
        let which = if change.was_good { ", the last that worked" } else { "" };
        line += &match fields.is_empty() {
            true => format!(", which has the same settings as version {version}"),
            false => format!(". Since version {version}{which}: {}", fields.iter().join("; ")),
        };
    }
    match change.revert.as_ref().filter(|command| !finding.fix.commands.contains(command)) {
        Some(command) => format!("{line}. To go back instead of the fix: {command}"),
        None => line,
    }
}
