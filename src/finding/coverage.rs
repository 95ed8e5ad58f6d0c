//! What a run checked, and so where the absence of a fault means that the fault is gone.

use super::{About, Kind, Subject};
use crate::facts::{Gaps, JobKey, Scope};
use crate::text::prose::plain;

pub struct Coverage<'a> {
    pub about: &'a About,
    pub scope: &'a Scope,
    /// The rules that ran.
    pub rules: &'a [&'static str],
    pub gaps: &'a Gaps,
}

impl Coverage<'_> {
    pub fn saw_all_for(&self, rule: &str) -> bool {
        self.rules.contains(&rule)
            && !self.gaps.iter().any(|(gap, rules)| gap.is_core() || rules.contains(rule))
    }

    /// Whether every fault with this main subject is in scope.
    pub fn includes(&self, subject: &Subject) -> bool {
        let scope = self.scope;
        if !scope.is_about_jobs() {
            return scope.nodes.is_empty()
                || (subject.kind == Kind::Node && scope.nodes.contains(&subject.name));
        }
        let proposed = scope.overlay.jobs.iter().map(JobKey::from);
        let jobs: Vec<_> = scope.jobs.iter().cloned().chain(proposed).collect();
        let is_subject = |job: &JobKey| {
            subject.namespace.as_ref() == Some(&job.namespace) && plain(&job.id) == subject.name
        };
        let is_named = match &jobs[..] {
            [] => subject.namespace == scope.namespace,
            jobs => jobs.iter().any(is_subject),
        };
        subject.kind == Kind::Job && scope.nodes.is_empty() && is_named
    }
}
