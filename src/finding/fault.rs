//! What one rule reports about one subject. Control characters in all text are escaped here.

use std::fmt::Display;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fix, Moment, RecentChange, State, Subject};
use crate::facts::JobKey;
use crate::snapshot::nomad::Job;
use crate::text::location::Location;
use crate::text::prose::plain;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Advice, or something that works but is surprising.
    Note,
    /// Degraded, wrong, or going to break at the next restart or placement.
    Warning,
    /// Broken now.
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    Likely,
    Proven,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Evidence {
    /// An endpoint, or a file and line.
    pub source: String,
    pub text: String,
    /// Set when the evidence is a line of a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// The corrected line, if there is one obvious edit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub corrected: Option<String>,
}

/// A place in a job, which becomes a file and line if nclu has the job's file.
#[derive(Clone, Debug)]
pub struct JobLocation {
    pub job: JobKey,
    /// The path in the API's form of the job. A list element is given by name, label or index.
    pub path: String,
    /// The text to underline at that path, and its replacement.
    pub text: Option<String>,
    pub replacement: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub rule: &'static str,
    pub severity: Severity,
    /// Whether this is a problem that counts as a note for now, because it may still resolve
    /// itself.
    pub unsettled: bool,
    /// Whether the fault stays until someone acts, so that `--wait` need not wait for it.
    pub is_permanent: bool,
    pub confidence: Confidence,
    /// The first subject is the main subject.
    pub subjects: Vec<Subject>,
    pub summary: String,
    pub cause: String,
    /// Set when the rule found only a symptom: the causes that it checked and did not find.
    pub ruled_out: Option<Vec<String>>,
    pub evidence: Vec<Evidence>,
    pub fix: Fix,
    pub job_location: Option<JobLocation>,
    /// The engine sets these two, for the faults of every rule.
    pub since: Option<Moment>,
    pub changed: Vec<RecentChange>,
    pub explains: Vec<State>,
    pub caused_by: Vec<State>,
    pub merge: Option<Merge>,
    /// Compared instead of the cause and the fix, when those name the subject.
    pub cause_key: Option<Key>,
}

/// What makes faults of one rule the same fault on several subjects.
#[derive(Clone, Debug)]
pub struct Merge {
    pub key: Key,
    /// The summary of the merged faults, with `{names}` in place of their subjects.
    pub summary: String,
}

/// A hash of values of any type, used only for comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u64);

impl Key {
    pub fn of(values: impl Hash) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one(values))
    }
}

impl Fault {
    pub fn new(severity: Severity, subject: impl Into<Subject>, summary: impl Display) -> Self {
        Self {
            rule: "",
            severity,
            unsettled: false,
            is_permanent: false,
            confidence: Confidence::Proven,
            subjects: vec![subject.into()],
            summary: plain(summary),
            cause: String::new(),
            ruled_out: None,
            evidence: Vec::new(),
            fix: Fix::default(),
            job_location: None,
            since: None,
            changed: Vec::new(),
            explains: Vec::new(),
            caused_by: Vec::new(),
            merge: None,
            cause_key: None,
        }
    }

    pub fn error(subject: impl Into<Subject>, summary: impl Display) -> Self {
        Self::new(Severity::Error, subject, summary)
    }

    pub fn warning(subject: impl Into<Subject>, summary: impl Display) -> Self {
        Self::new(Severity::Warning, subject, summary)
    }

    pub fn note(subject: impl Into<Subject>, summary: impl Display) -> Self {
        Self::new(Severity::Note, subject, summary)
    }

    /// Further subjects, such as the nodes on which a job's fault shows.
    pub fn also<S: Into<Subject>>(mut self, subjects: impl IntoIterator<Item = S>) -> Self {
        self.subjects.extend(subjects.into_iter().map(Into::into));
        self
    }

    pub fn cause(self, cause: impl Display) -> Self {
        Self { cause: plain(cause), ruled_out: None, ..self }
    }

    /// In place of `cause`, for a symptom. `known` follows "nclu sees only that". Each of
    /// `ruled_out` was checked and is not the cause, such as "a full disk".
    pub fn cause_not_found(
        self,
        known: impl Display,
        ruled_out: impl IntoIterator<Item = impl Display>,
    ) -> Self {
        let cause = format!("not found. nclu sees only that {}", plain(known));
        Self { cause, ruled_out: Some(ruled_out.into_iter().map(plain).collect()), ..self }
    }

    /// Evidence from an endpoint. A `Read` can be passed as the source.
    pub fn seen(mut self, source: impl Display, text: impl Display) -> Self {
        self.evidence.push(Evidence {
            source: plain(source),
            text: plain(text),
            location: None,
            corrected: None,
        });
        self
    }

    /// Evidence from a file: an underlined line, with a label.
    pub fn at(mut self, location: &Location, label: impl Display) -> Self {
        // Each control character becomes one space, so that the columns stay correct.
        let text =
            location.text.chars().map(|c| if plain(c).len() > c.len_utf8() { ' ' } else { c });
        let location = Location { file: plain(&location.file), text: text.collect(), ..*location };
        let source = location.to_string();
        self.evidence.push(Evidence {
            source,
            text: plain(label),
            location: Some(location),
            corrected: None,
        });
        self
    }

    /// What should replace the text that the last `at` underlined.
    pub fn corrected(mut self, replacement: impl Display) -> Self {
        if let Some(Evidence { location: Some(at), corrected, .. }) = self.evidence.last_mut() {
            let start = at.offset();
            let before: String = at.text.chars().take(start).collect();
            let after: String = at.text.chars().skip(start.saturating_add(at.width)).collect();
            *corrected = Some(before + &plain(replacement) + &after);
        }
        self
    }

    pub fn in_job_file(self, job: &Job, path: impl Into<String>) -> Self {
        let job_location =
            JobLocation { job: job.into(), path: path.into(), text: None, replacement: None };
        Self { job_location: Some(job_location), ..self }
    }

    /// The text to underline at the last `in_job_file`, and its replacement if one is obvious.
    pub fn underlining(mut self, text: &str, replacement: Option<&str>) -> Self {
        if let Some(job_location) = &mut self.job_location {
            (job_location.text, job_location.replacement) =
                (Some(text.to_owned()), replacement.map(str::to_owned));
        }
        self
    }

    pub fn likely(self) -> Self {
        Self { confidence: Confidence::Likely, ..self }
    }

    /// For a proven cause that waiting cannot fix, such as a refused login.
    pub fn permanent(self) -> Self {
        Self { is_permanent: true, ..self }
    }

    /// Lowers the fault to a note while it may still resolve itself.
    pub fn note_while(self, is_fresh: bool) -> Self {
        let unsettled = is_fresh && self.is_problem();
        if unsettled { Self { severity: Severity::Note, unsettled, ..self } } else { self }
    }

    /// Applies `change` only if `value` is `Some`.
    pub fn with<T>(self, value: Option<T>, change: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => change(self, value),
            None => self,
        }
    }

    pub fn explains(mut self, states: impl IntoIterator<Item = State>) -> Self {
        self.explains.extend(states);
        self
    }

    pub fn caused_by(mut self, states: impl IntoIterator<Item = State>) -> Self {
        self.caused_by.extend(states);
        self
    }

    /// Merges the fault with this rule's other faults that have the same `key`. The key holds the
    /// values that `summary` quotes. `{names}` stands for the subjects: "a, b and 398 more".
    pub fn merge(self, key: impl Hash, summary: impl Display) -> Self {
        Self { merge: Some(Merge { key: Key::of(key), summary: plain(summary) }), ..self }
    }

    /// Faults merge only if their cause and fix are equal. Where those name the subject, `key`
    /// holds the other values that they depend on, and is compared instead.
    pub fn same_cause(self, key: impl Hash) -> Self {
        Self { cause_key: Some(Key::of(key)), ..self }
    }

    /// Whether one of the fault's subjects is `whole`, or a part of `whole`.
    pub fn is_about(&self, whole: &Subject) -> bool {
        self.subjects.iter().any(|subject| subject.whole() == *whole)
    }

    pub fn is_problem(&self) -> bool {
        self.severity > Severity::Note
    }

    /// Identifies the same fault across two readings of the cluster.
    pub fn identity(&self) -> (&'static str, Subject) {
        (self.rule, self.subjects[0].clone())
    }
}
