//! When a fault began, and what changed before it.

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::Subject;
use crate::model::changes::field::FieldChange;
use crate::snapshot::Time;
use crate::text::prose::plain;

/// A time, with its age when the cluster was read. JSON has only the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct Moment {
    pub time: Time,
    pub age: SignedDuration,
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.time)
    }
}

/// A change to the job, the node or the file that a finding is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct RecentChange {
    pub time: Moment,
    pub subject: Subject,
    /// Such as `version 7 of job "web"`.
    pub summary: String,
    /// Whether the change is known to have come just before the fault. That alone makes it no
    /// cause.
    pub just_before: bool,
    /// The version of the job that `fields` compares with.
    pub compared_with: Option<u64>,
    /// Whether that version is the last one that worked.
    pub was_good: bool,
    pub fields: Vec<ChangedField>,
    /// The command that goes back to the last good version, if that may fix the fault.
    pub revert: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ChangedField {
    /// In the API's form of the job, such as `TaskGroups/app/Tasks/main/Config/image`.
    pub path: String,
    /// Masked like the new value. Null if the field was not set, and empty for a block.
    pub from: Option<String>,
    pub to: Option<String>,
    pub text: String,
    /// In the words of a job file, such as `config.image of task "main"`.
    #[serde(skip)]
    pub name: String,
    /// Whether this is the setting that the finding names as its cause.
    pub at_fault: bool,
    /// Whether the field is in the part of the job that the cause points at, or that the fix edits.
    #[serde(skip)]
    pub is_involved: bool,
}

impl RecentChange {
    pub fn new(time: Moment, subject: Subject, summary: &str, just_before: bool) -> Self {
        let (compared_with, was_good, fields, revert) = Default::default();
        let summary = plain(summary);
        Self { time, subject, summary, just_before, compared_with, was_good, fields, revert }
    }
}

impl From<&FieldChange> for ChangedField {
    fn from(change: &FieldChange) -> Self {
        let [from, to] = [&change.from, &change.to].map(|value| value.as_ref().map(plain));
        let (at_fault, is_involved) = Default::default();
        let (path, name) = (plain(&change.path), plain(&change.name));
        Self { path, from, to, text: plain(change), name, at_fault, is_involved }
    }
}
