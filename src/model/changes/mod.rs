//! What changed, and when: from the cluster's own records, and from an earlier snapshot.

pub mod against;
pub mod agents;
pub mod field;
pub mod jobs;
pub mod nodes;
pub mod onset;
pub mod release;
pub mod timeline;

use field::FieldChange;

use crate::snapshot::Time;

/// One change at a known time.
#[derive(Clone, Debug)]
pub struct Event {
    /// On the cluster's clock.
    pub time: Time,
    pub kind: EventKind,
    /// Such as `job "web"` or `node worker-1`.
    pub subject: String,
    pub summary: String,
    pub fields: Vec<FieldChange>,
}

/// Events with the same time are listed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EventKind {
    Deployment,
    Version,
    Revert,
    Scaling,
    Config,
    Agent,
    Upgrade,
    Leader,
    Node,
    Variable,
}

impl EventKind {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Event {
    fn new(time: Time, kind: EventKind, subject: impl ToString, summary: impl ToString) -> Self {
        let (subject, summary) = (subject.to_string(), summary.to_string());
        Self { time, kind, subject, summary, fields: Vec::new() }
    }
}

/// The events of one source.
#[derive(Default)]
pub struct Records {
    pub events: Vec<Event>,
    /// What Nomad has dropped, such as `the versions of job "web"`, and the time before which.
    pub forgotten: Vec<(String, Time)>,
}

impl Records {
    fn add(&mut self, other: Self) {
        self.events.extend(other.events);
        self.forgotten.extend(other.forgotten);
    }
}
