//! One step of a path. A step is broken only if a rule says so, and good only if nclu saw it work.

use crate::facts::{Cluster, Seen};
use crate::finding::{Fault, Subject};
use crate::rules::Rule;

pub struct Hop {
    pub name: &'static str,
    pub state: State,
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Good,
    Broken,
    NotSeen,
}

impl State {
    pub fn word(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Broken => "broken",
            Self::NotSeen => "not seen",
        }
    }

    pub fn good_if(is_shown: bool) -> Self {
        if is_shown { Self::Good } else { Self::NotSeen }
    }
}

impl Hop {
    pub fn new(name: &'static str, state: State, detail: impl Into<String>) -> Self {
        Self { name, state, detail: detail.into() }
    }

    pub fn of(name: &'static str, seen: Seen<(State, String)>) -> Self {
        let (state, detail) =
            seen.unwrap_or_else(|error| (State::NotSeen, error.failure().reason.clone()));
        Self { name, state, detail }
    }

    /// Shows the fault's summary if there is a fault, and else what was seen.
    pub fn judged(
        name: &'static str,
        fault: Option<&Fault>,
        seen: impl FnOnce() -> Seen<(State, String)>,
    ) -> Self {
        match fault {
            Some(fault) if fault.is_problem() => Self::new(name, State::Broken, &fault.summary),
            Some(note) => Self::new(name, State::NotSeen, &note.summary),
            None => Self::of(name, seen()),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Diagnosis<'a> {
    pub cluster: &'a Cluster<'a>,
    pub faults: &'a [Fault],
}

impl<'a> Diagnosis<'a> {
    pub fn fault(self, rule: &Rule, subject: impl Into<Subject>) -> Option<&'a Fault> {
        let subject = subject.into();
        self.faults.iter().find(|fault| fault.rule == rule.id && fault.subjects[0] == subject)
    }
}
