//! The differences between two readings of a cluster, for what Nomad and Consul keep no history of.
//!
//! What either reading could not see is listed as not checked, and is never a difference.

mod agents;
mod nodes;
mod services;

use std::collections::BTreeMap;

use itertools::Itertools;

use super::timeline::{Upgrades, variable_subject, variables_in_scope};
use crate::facts::{Cluster, JobKey, Seen, Unknown};
use crate::snapshot::{Failure, FailureKind};
use crate::text::secret;

/// The key of the difference that says whether the subject exists.
const EXISTS: &str = "exists";
const VERSION: &str = "version";

#[derive(Clone, Debug)]
pub struct Difference {
    pub kind: &'static str,
    pub subject: String,
    pub key: String,
    /// `None` for a key that is not set.
    pub before: Option<String>,
    pub after: Option<String>,
}

/// Values without secrets, by key.
type Values = BTreeMap<String, String>;

pub struct Comparison<'a> {
    /// The reading that the report is about, which lists the gaps of both.
    own: &'a Cluster<'a>,
    /// The older reading, then the newer.
    pub sides: [&'a Cluster<'a>; 2],
    pub differences: Vec<Difference>,
}

impl<'a> Comparison<'a> {
    pub fn of(own: &'a Cluster<'a>, other: &'a Cluster<'a>) -> Self {
        let mut sides = [other, own];
        sides.sort_by_key(|side| side.snapshot.taken);
        let mut comparison = Self { own, sides, differences: Vec::new() };
        if sides.iter().any(|side| !side.is_consul_alone()) {
            comparison.jobs_and_variables();
            comparison.nodes();
            comparison.scheduler();
            comparison.nomad_services();
        }
        if !own.scope.is_about_jobs() {
            comparison.agents();
        }
        comparison.consul();
        comparison
    }

    pub fn upgrades(&self) -> Upgrades {
        let versions = self.differences.iter().filter(|it| it.key == VERSION && it.kind != "meta");
        versions
            .filter_map(|it| Some((it.subject.clone(), [it.before.clone()?, it.after.clone()?])))
            .collect()
    }

    /// Reads the same from both sides.
    fn both<T>(&self, what: &str, read: impl Fn(&'a Cluster<'a>) -> Seen<T>) -> Option<[T; 2]> {
        // The cluster itself lists no gap in a Consul that no job uses.
        let list = |side: &Cluster<'a>, gap: &Unknown| {
            let mut failure = gap.failure().clone();
            if !std::ptr::eq(side, self.own) {
                let reason = format!("in the snapshot of --against, {}", failure.reason);
                failure = Failure::new(failure.kind, reason);
            }
            self.own.mark_not_checked(what, failure);
        };
        let [before, after] =
            self.sides.map(|side| read(side).inspect_err(|gap| list(side, gap)).ok());
        Some([before?, after?])
    }

    fn cannot_compare(&self, what: impl Into<String>, reason: &str) {
        self.own.mark_not_checked(what, Failure::new(FailureKind::Other, reason));
    }

    /// Compares two complete sets of values.
    fn values(&mut self, kind: &'static str, subject: &str, [before, after]: [&Values; 2]) {
        for key in before.keys().merge(after.keys()).dedup() {
            let (before, after) = (before.get(key).cloned(), after.get(key).cloned());
            let is_same = match (&before, &after) {
                (Some(before), Some(after)) => secret::same(before, after),
                _ => Some(false),
            };
            match is_same {
                Some(true) => {}
                Some(false) => {
                    let (subject, key) = (subject.to_owned(), key.clone());
                    self.differences.push(Difference { kind, subject, key, before, after });
                }
                None => self.own.optionally(|| {
                    self.cannot_compare(key, "nclu keeps no secrets, so it cannot compare them");
                }),
            }
        }
    }

    /// Compares two complete sets of subjects. Of a subject that only one side has, only that is
    /// reported.
    fn subjects(&mut self, kind: &'static str, [before, after]: [BTreeMap<String, Values>; 2]) {
        for subject in before.keys().merge(after.keys()).dedup() {
            let sides = [before.get(subject), after.get(subject)];
            if let [Some(before), Some(after)] = sides {
                self.values(kind, subject, [before, after]);
            } else {
                let exists = |side: Option<_>| if side.is_some() { "yes" } else { "no" };
                let [before, after] = sides.map(|side| values([(EXISTS, exists(side))]));
                self.values(kind, subject, [&before, &after]);
            }
        }
    }

    /// A purged job and a deleted variable leave no record.
    fn jobs_and_variables(&mut self) {
        let jobs = self.both("jobs", |side| {
            side.sees_namespace(side.scope.namespace.as_deref())?;
            side.job_stubs()?;
            let jobs = side.job_stubs_in_scope().filter(|job| job.parent_id.is_empty());
            Ok(jobs.map(|job| (JobKey::from(job).to_string(), Values::new())).collect())
        });
        jobs.into_iter().for_each(|jobs| self.subjects("job", jobs));
        let variables = self.both("variables", |side| {
            side.sees_all_variables()?;
            let variables = variables_in_scope(side)?.into_iter();
            Ok(variables.map(|it| (variable_subject(it), Values::new())).collect())
        });
        variables.into_iter().for_each(|variables| self.subjects("variable", variables));
    }
}

/// Leaves out the empty values.
fn values<K: ToString, V: ToString>(entries: impl IntoIterator<Item = (K, V)>) -> Values {
    let entries = entries.into_iter().map(|(key, value)| (key.to_string(), value.to_string()));
    entries.filter(|(_, value)| !value.is_empty()).collect()
}
