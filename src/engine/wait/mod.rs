//! `doctor --wait`: looks again until the scope is healthy and its deployments have finished.

mod rollout;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;
use jiff::SignedDuration;

use super::{Gate, Question, Session, Verdict, confirm, run_rules};
use crate::facts::{Cluster, Gaps, Scope, Seen, all_seen};
use crate::finding::{Fault, Graph, Status};
use crate::snapshot::nomad::Job;
use rollout::Rollout;

const PAUSE: Duration = Duration::from_secs(1);

pub struct Wait<'a> {
    pub gate: &'a Gate,
    pub limit: Duration,
    /// For each look.
    pub timeout: Duration,
    /// Is told what is waited for, whenever that changes.
    pub on_change: &'a dyn Fn(&str),
}

impl Wait<'_> {
    pub fn until_healthy(
        &self,
        session: &mut Session,
        resolve: impl Fn(&mut Session) -> Result<Scope>,
    ) -> Result<Verdict> {
        let deadline = session.began + self.limit;
        let question = Question::about(self.scope(session, resolve, deadline)?);
        let scope = &question.scope;
        let (mut pinned, mut recent) = (None, [Vec::new(), Vec::new()]);
        let mut awaited_before = Some(String::new());
        loop {
            let began = Instant::now();
            session.restart(self.timeout);
            pinned = pinned.or_else(|| session.ask(scope, newest_versions).ok());
            // These come first, so that the faults are no older than the end of a deployment.
            let (rollouts, unread) =
                session.ask(scope, |cluster| progress(cluster, pinned.as_deref()));
            let is_last =
                rollouts.iter().any(|rollout| rollout.has_failed) || Instant::now() >= deadline;
            let mut found = run_rules(session, &question, &[]);
            // The search for a cause reads the whole cluster, which is too much during a rollout.
            if is_last || rollouts.is_empty() {
                found = confirm(session, &question, found);
            }
            found.gaps.merge(unread);
            if is_last {
                add_rollouts(&mut found.faults, &rollouts, &recent.concat());
            }
            recent = [found.faults.clone(), std::mem::take(&mut recent[0])];

            let verdict = self.gate.judge(session, &question, found);
            let awaited = awaited(&verdict, &rollouts);
            // Twice in a row, because a job that was just submitted has no deployment yet.
            if is_last || (awaited.is_none() && awaited_before.is_none()) {
                return Ok(verdict);
            }
            if let Some(news) = awaited.as_ref().filter(|_| awaited != awaited_before) {
                (self.on_change)(news);
            }
            awaited_before = awaited;
            // The longer a look takes, the longer the cluster is left in peace.
            sleep(
                began.elapsed().max(PAUSE).min(deadline.saturating_duration_since(Instant::now())),
            );
        }
    }

    /// Names are resolved once the list of jobs can be read, and a follower has had time to catch up.
    fn scope(
        &self,
        session: &mut Session,
        resolve: impl Fn(&mut Session) -> Result<Scope>,
        deadline: Instant,
    ) -> Result<Scope> {
        let mut chances = 1;
        loop {
            let scope = resolve(session);
            let was_blind = scope
                .as_ref()
                .is_ok_and(|scope| session.ask(scope, |cluster| cluster.job_stubs().is_err()));
            match scope {
                Err(_) if chances > 0 => chances -= 1,
                Ok(_) if was_blind && Instant::now() + PAUSE < deadline => {}
                // The wait itself is the time to settle: what has not come up yet is waited for.
                scope => return Ok(Scope { settle: SignedDuration::ZERO, ..scope? }),
            }
            sleep(PAUSE);
            session.restart(self.timeout);
        }
    }
}

/// The named jobs, as the leader has them.
fn newest_versions(cluster: &Cluster) -> Seen<Vec<Job>> {
    all_seen(cluster.scope.jobs.iter().map(|key| cluster.job_from_leader(key).cloned()))
}

/// The rollouts, or else why not: without them there is no verdict on the deployments.
fn progress(cluster: &Cluster, pinned: Option<&[Job]>) -> (Vec<Rollout>, Gaps) {
    match rollouts(cluster, pinned) {
        Ok(rollouts) => (rollouts, Gaps::default()),
        Err(_) => (Vec::new(), cluster.gaps().all_core()),
    }
}

/// Those that have failed or are under way.
fn rollouts(cluster: &Cluster, pinned: Option<&[Job]>) -> Seen<Vec<Rollout>> {
    let rollouts = match pinned {
        // This fails again, for the not-checked list.
        None => return newest_versions(cluster).map(|_| Vec::new()),
        Some([]) if !cluster.scope.nodes.is_empty() => Vec::new(),
        Some([]) => all_seen(cluster.jobs().into_iter().map(|job| Rollout::active(cluster, job)))?,
        Some(jobs) => all_seen(jobs.iter().map(|job| Rollout::of_version(cluster, job)))?,
    };
    Ok(rollouts.into_iter().flatten().collect())
}

/// A revert stops the failed version at once, so its causes may show only in the recent looks.
fn add_rollouts(faults: &mut Vec<Fault>, rollouts: &[Rollout], recent: &[Fault]) {
    let failed =
        rollouts.iter().filter(|rollout| rollout.has_failed).map(|rollout| rollout.fault.clone());
    // A failing check is only a note until the deadline, which may be the moment of the revert.
    let notes_count = rollouts.iter().any(|rollout| rollout.suspects_a_check);
    let counts = |fault: &&Fault| fault.is_problem() || (fault.unsettled && notes_count);
    let past = failed.clone().chain(recent.iter().filter(counts).cloned()).collect_vec();
    let failures = failed.count();
    let causes = Graph::new(&past).with_causes(0..failures).split_off(&failures);
    let causes = causes.into_iter().map(|index| past[index].clone());
    *faults = faults.drain(..).chain(causes).unique_by(Fault::identity).collect();
    for rollout in rollouts {
        let is_told = |fault: &Fault| {
            let (theirs, ours) = (&fault.subjects[0], &rollout.fault.subjects[0]);
            fault.rule == rollout.fault.rule
                && (&theirs.namespace, &theirs.name) == (&ours.namespace, &ours.name)
        };
        // What the rule says of the same deployment becomes part of this fault.
        let told = faults.extract_if(.., |fault| is_told(fault)).collect_vec();
        let evidence =
            rollout.fault.evidence.iter().chain(told.iter().flat_map(|fault| &fault.evidence));
        faults.push(Fault { evidence: evidence.cloned().collect(), ..rollout.fault.clone() });
    }
}

fn awaited(verdict: &Verdict, rollouts: &[Rollout]) -> Option<String> {
    let report = &verdict.report;
    match (report.status, rollouts.first()) {
        (Status::Incomplete, _) => report.not_checked.first().map(|gap| gap.reason.clone()),
        (_, Some(rollout)) => Some(rollout.fault.summary.clone()),
        (Status::Healthy, None) if !verdict.is_unsettled => None,
        _ => report.findings.first().map(|finding| finding.summary.clone()),
    }
}

#[cfg(test)]
mod tests;
