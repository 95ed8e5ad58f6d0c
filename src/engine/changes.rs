//! `nclu changes`, which reads the cluster's history and runs no rule.

use jiff::SignedDuration;

use super::{Found, Gate, Question, Session, Verdict, about};
use crate::facts::{Cluster, Scope};
use crate::snapshot::Snapshot;
use crate::views::changes::Changes;

pub struct Listing<'a> {
    pub since: Option<SignedDuration>,
    pub against: Option<&'a Snapshot>,
    pub full: bool,
}

impl Listing<'_> {
    pub fn read(&self, session: &mut Session, scope: Scope, gate: &Gate) -> Verdict {
        let (scope, source) = (gate.apply_strict(scope), session.source);
        let (found, counted) = session.ask(&scope, |cluster| {
            let other = self.against.map(|snapshot| Cluster::new(snapshot, &scope));
            let changes = Changes { since: self.since, against: other.as_ref(), full: self.full };
            let (view, counted) = changes.view(cluster);
            let about = about::of_connection(cluster, source);
            (Found { about, faults: Vec::new(), gaps: cluster.gaps(), view }, counted)
        });
        let question = Question { families: &[], ..Question::about(scope) };
        let mut verdict = gate.judge(session, &question, found);
        verdict.report.listed = Some(counted);
        verdict
    }
}
