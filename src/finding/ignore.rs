//! Faults that the operator has said do not count, by rule and subject.

use itertools::Itertools;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Fault, Kind, Subject};
use crate::parse::glob;
use crate::text::prose::plain;

/// The name of a rule or a family, and the rules that the name stands for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rules {
    pub name: String,
    pub ids: Vec<&'static str>,
}

impl Rules {
    pub fn any_has(named: &[Self], rule: &str) -> bool {
        named.iter().any(|rules| rules.ids.contains(&rule))
    }
}

#[derive(Clone, Debug)]
pub struct Ignore {
    pub rules: Rules,
    pub target: Target,
    /// The last day on which the ignore applies.
    pub expires: Option<Date>,
    /// Where the ignore is defined.
    pub source: String,
}

#[derive(Clone, Debug)]
pub enum Target {
    /// `*` stands for any text.
    Pattern(String),
    /// A job can ignore only its own faults, even if its name contains a `*`.
    Job(Subject),
}

/// An ignore that hides nothing.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct IdleIgnore {
    /// A file and line, or a job.
    pub source: String,
    /// A rule or a family.
    pub rule: String,
    pub why: String,
}

impl Ignore {
    /// Matches the fault's main subject, or all its subjects of one kind. So an ignore for one node
    /// does not hide a fault that affects other nodes too.
    pub fn matches(&self, fault: &Fault) -> bool {
        let all_of = |kind: Kind| {
            let mut subjects = fault.subjects.iter().filter(|subject| subject.kind == kind);
            subjects.all(|subject| self.target.matches(subject))
        };
        self.rules.ids.contains(&fault.rule)
            && (self.target.matches(&fault.subjects[0])
                || fault.subjects.iter().map(|subject| subject.kind).unique().any(all_of))
    }

    pub fn idle(&self, why: impl Into<String>) -> IdleIgnore {
        IdleIgnore { source: plain(&self.source), rule: plain(&self.rules.name), why: why.into() }
    }
}

impl Target {
    fn matches(&self, subject: &Subject) -> bool {
        let whole = subject.whole();
        match self {
            Self::Job(job) => whole == *job,
            Self::Pattern(pattern) => [&subject.to_string(), &whole.to_string(), &subject.name]
                .iter()
                .any(|form| glob::matches(pattern, form)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(name: &str) -> Subject {
        Subject::new(Kind::Job, name).in_namespace("shop")
    }

    fn hides(target: Target, nodes: &[&str]) -> bool {
        let fault = Fault { rule: "a", ..Fault::error(job("web").part("app"), "") }
            .also(nodes.iter().map(|name| Subject::node(name)));
        let rules = Rules { name: "a".into(), ids: vec!["a"] };
        Ignore { rules, target, expires: None, source: String::new() }.matches(&fault)
    }

    #[test]
    fn a_pattern_is_a_name_or_a_subject_with_or_without_its_part() {
        for pattern in ["web", "w*", "job:shop/web", "job:shop/web#app", "job:*/web", "*"] {
            assert!(hides(Target::Pattern(pattern.into()), &[]), "{pattern}");
        }
        for pattern in ["we", "node:web", "job:default/web", "job:shop/web#cache"] {
            assert!(!hides(Target::Pattern(pattern.into()), &[]), "{pattern}");
        }
    }

    #[test]
    fn an_ignore_for_some_nodes_leaves_a_fault_that_shows_on_others() {
        let spare = || Target::Pattern("node:spare-*".into());
        assert!(hides(spare(), &["spare-1", "spare-2"]));
        assert!(!hides(spare(), &["spare-1", "worker-1"]));
        assert!(!hides(spare(), &[]));
    }

    #[test]
    fn a_job_opts_out_for_itself_alone() {
        assert!(hides(Target::Job(job("web")), &["worker-1"]));
        assert!(!hides(Target::Job(job("*")), &[]));
    }
}
