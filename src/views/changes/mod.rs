//! `nclu changes`: the timeline, and the differences from an earlier snapshot.

#[cfg(test)]
mod tests;

use indexmap::IndexMap;
use itertools::Itertools;
use jiff::SignedDuration;
use serde_json::{Map, Value, json};

use crate::facts::Cluster;
use crate::finding::{ChangedField, Table, View};
use crate::model::changes::against::{Comparison, Difference};
use crate::model::changes::release::RECENT;
use crate::model::changes::{Event, Records, timeline};
use crate::snapshot::Time;
use crate::text::prose::{count, duration, list, plain};

/// How many changed fields a row has, unless `--full` is given.
const MAX_FIELDS: usize = 8;

const LIMITS: &str = "By default, Nomad keeps 6 versions of a job and 10 events of a node, and \
    deletes a finished deployment after 1 h and a stopped job after 4 h. Only the last change of a \
    variable or a file is known, and the last start of an agent.";

pub struct Changes<'a> {
    /// By default, the time since the other reading, or else an hour.
    pub since: Option<SignedDuration>,
    pub against: Option<&'a Cluster<'a>>,
    pub full: bool,
}

impl<'a> Changes<'a> {
    /// The tables, and a phrase that counts their rows.
    pub fn view(&self, cluster: &'a Cluster<'a>) -> (View, String) {
        let comparison = self.against.map(|other| Comparison::of(cluster, other));
        let since_other = self.against.map(|other| cluster.age(other.snapshot.taken));
        let span = self.since.or(since_other.filter(|it| it.is_positive())).unwrap_or(RECENT);
        let start = cluster.snapshot.taken.0.checked_sub(span).map_or(Time::default(), Time);
        let upgrades = comparison.as_ref().map(Comparison::upgrades).unwrap_or_default();
        let records = timeline::records(cluster, start, &upgrades);
        let events = records.events.iter().filter(|event| event.time >= start).collect_vec();

        let mut tables = vec![self.timeline(cluster, span, &events)];
        memory(cluster, &records, start).into_iter().for_each(|note| tables[0].note(note));
        let mut fields = Map::new();
        fields.insert("changes".into(), events.iter().copied().map(event_json).collect());
        let complete_since = records.forgotten.iter().map(|(_, time)| *time).max();
        fields.insert("complete_since".into(), json!(complete_since.map(|it| it.to_string())));
        let mut counted =
            format!("{} in the last {}", count(events.len(), "change"), duration(span));
        if let Some(comparison) = &comparison {
            let differences = &comparison.differences;
            tables.push(self.differences(comparison));
            fields.insert("differences".into(), differences.iter().map(difference_json).collect());
            counted += &format!(" · {}", count(differences.len(), "difference"));
        }
        (View { tables, fields }, counted)
    }

    fn timeline(&self, cluster: &Cluster, span: SignedDuration, events: &[&Event]) -> Table {
        let of_job = cluster.scope.jobs.first().map(|job| format!(" to {job} and its nodes"));
        let title = format!("changes{} in the last {}", of_job.unwrap_or_default(), duration(span));
        let mut table = Table::new("changes", title, &["time", "kind", "subject", "change"]);
        let now = cluster.snapshot.taken.to_string();
        let today = now.split_inclusive('T').next().unwrap_or_default();
        for Event { time, kind, subject, summary, fields } in events {
            let time = time.to_string();
            let time = time.strip_prefix(today).unwrap_or(&time).to_owned();
            table.row([&time, &kind.name(), subject, summary]);
            let shown = if self.full { fields.len() } else { fields.len().min(MAX_FIELDS) };
            fields[..shown].iter().for_each(|field| table.line("change", format!("- {field}")));
            if shown < fields.len() {
                table.line("change", format!("- and {} more (--full)", fields.len() - shown));
            }
        }
        table
    }

    /// The same difference on many subjects is one row.
    fn differences(&self, comparison: &Comparison) -> Table {
        let [before, after] = comparison.sides.map(|side| side.snapshot.taken);
        let title = format!("differences between {before} and {after}");
        let columns = &["kind", "subject", "key", "before", "after"];
        let mut table = Table::new("differences", title, columns);
        let mut rows = IndexMap::<_, Vec<_>>::new();
        for Difference { kind, subject, key, before, after } in &comparison.differences {
            rows.entry((*kind, key, before, after)).or_default().push(subject);
        }
        for ((kind, key, before, after), subjects) in rows {
            let [before, after] = [before, after].map(|it| it.as_deref().unwrap_or("(not set)"));
            let subjects = if self.full { subjects.iter().join(", ") } else { list(subjects) };
            table.row([kind, &subjects, key, before, after]);
        }
        if table.rows.is_empty() {
            table.note("Nothing differs in what both readings could see.");
        }
        table
    }
}

/// How far back the cluster remembers.
fn memory(cluster: &Cluster, records: &Records, start: Time) -> Vec<String> {
    let when = |time: Time| format!("{time} ({} ago)", duration(cluster.age(time)));
    let oldest = records
        .events
        .first()
        .map(|event| format!("The oldest record that nclu read is from {}.", when(event.time)));
    let lost = records.forgotten.iter().filter(|(_, time)| *time > start).collect_vec();
    let complete = lost.iter().map(|(_, time)| *time).max().map(|time| {
        let what = list(lost.iter().map(|(what, _)| what).unique());
        format!("Nomad remembers {what} in full only back to {}.", when(time))
    });
    complete.into_iter().chain(oldest).chain([LIMITS.to_owned()]).collect()
}

fn event_json(event: &Event) -> Value {
    json!({
        "time": event.time.to_string(),
        "kind": event.kind.name(),
        "subject": plain(&event.subject),
        "summary": plain(&event.summary),
        "fields": event.fields.iter().map(ChangedField::from).collect_vec(),
    })
}

fn difference_json(difference: &Difference) -> Value {
    json!({
        "kind": difference.kind,
        "subject": plain(&difference.subject),
        "key": plain(&difference.key),
        "before": difference.before.as_ref().map(plain),
        "after": difference.after.as_ref().map(plain),
    })
}
