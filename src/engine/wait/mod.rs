//! `doctor --wait`: repeats the checks until the scope is healthy and its deployments finish.

mod rollout;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use jiff::SignedDuration;

use super::{Gate, Question, Session, Verdict, confirm, run_rules};
use crate::facts::{Cluster, Gaps, Scope, Seen, all_seen};
use crate::finding::{Evidence, Fault, Finding, Graph, Severity, Status};
use crate::rules::deployment::reverted;
use crate::rules::task::failing;
use crate::snapshot::nomad::Job;
use rollout::Rollout;

const PAUSE: Duration = Duration::from_secs(1);
/// A permanent fault ends the wait after this many rounds in a row. The first rounds may still show
/// the version that is being replaced.
const PERMANENT_ROUNDS: usize = 3;

pub struct Wait<'a> {
    pub gate: &'a Gate,
    pub limit: Duration,
    /// The timeout for each round of checks.
    pub timeout: Duration,
    /// Called with a description of what nclu waits for, whenever the description changes.
    pub on_change: &'a dyn Fn(&str),
}

impl Wait<'_> {
    pub fn until_healthy(
        &self,
        session: &mut Session,
        resolve: impl Fn(&mut Session) -> Result<Scope>,
    ) -> Result<Verdict> {
        let deadline = session.began + self.limit;
        let question =
            Question::about(self.gate.apply_strict(self.scope(session, resolve, deadline)?));
        let scope = &question.scope;
        let (mut pinned, mut recent) = (None, [Vec::new(), Vec::new()]);
        let (mut awaited_before, mut permanent_rounds) = (Some(String::new()), 0);
        loop {
            let began = Instant::now();
            session.restart(self.timeout);
            pinned = pinned.or_else(|| session.ask(scope, newest_versions).ok());
            // Read rollouts first, so that the faults are not older than the end of a deployment.
            let waited = session.began.elapsed().try_into()?;
            let (rollouts, unread) =
                session.ask(scope, |cluster| progress(cluster, pinned.as_deref(), waited));
            let is_last =
                rollouts.iter().any(|rollout| rollout.has_failed) || Instant::now() >= deadline;
            let may_be_last = is_last || permanent_rounds >= PERMANENT_ROUNDS;
            let mut found = run_rules(session, &question, &[]);
            // The search for a cause reads the whole cluster, which is too much during a rollout.
            if may_be_last || rollouts.is_empty() {
                found = confirm(session, &question, found);
            }
            found.gaps.merge(unread);
            if is_last {
                add_rollouts(&mut found.faults, &rollouts, &recent);
            }
            recent = [found.faults.clone(), std::mem::take(&mut recent[0])];

            let verdict = self.gate.judge(session, &question, found);
            let awaited = awaited(&verdict, &rollouts);
            // Require two healthy rounds, because a newly submitted job has no deployment yet.
            let is_healthy = awaited.is_none() && awaited_before.is_none();
            if is_last || is_healthy || (may_be_last && verdict.is_permanent) {
                return Ok(verdict);
            }
            permanent_rounds = if verdict.is_permanent { permanent_rounds + 1 } else { 0 };
            if let Some(message) = awaited.as_ref().filter(|_| awaited != awaited_before) {
                (self.on_change)(message);
            }
            awaited_before = awaited;
            // Pause at least as long as the round took, to limit the load on the cluster.
            sleep(
                began.elapsed().max(PAUSE).min(deadline.saturating_duration_since(Instant::now())),
            );
        }
    }

    /// Resolves names once the job list is readable. Retries once, so that a follower can catch up.
    fn scope(
        &self,
        session: &mut Session,
        resolve: impl Fn(&mut Session) -> Result<Scope>,
        deadline: Instant,
    ) -> Result<Scope> {
        let mut retries = 1;
        loop {
            let scope = resolve(session);
            let jobs_unreadable = scope
                .as_ref()
                .is_ok_and(|scope| session.ask(scope, |cluster| cluster.job_stubs().is_err()));
            match scope {
                Err(_) if retries > 0 => retries -= 1,
                Ok(_) if jobs_unreadable && Instant::now() + PAUSE < deadline => {}
                // No settle time is needed, because the wait already gives jobs time to start.
                scope => return Ok(Scope { settle: SignedDuration::ZERO, ..scope? }),
            }
            sleep(PAUSE);
            session.restart(self.timeout);
        }
    }
}

/// The named jobs, as they were last submitted to the leader.
fn newest_versions(cluster: &Cluster) -> Seen<Vec<Job>> {
    let submitted = |key| rollout::last_submitted(cluster, cluster.job_from_leader(key)?);
    all_seen(cluster.scope.jobs.iter().map(submitted))
}

/// The rollouts, or the gaps that hide them. Without the rollouts, deployments have no verdict.
fn progress(
    cluster: &Cluster,
    pinned: Option<&[Job]>,
    waited: SignedDuration,
) -> (Vec<Rollout>, Gaps) {
    match rollouts(cluster, pinned, waited) {
        Ok(rollouts) => (rollouts, Gaps::default()),
        Err(_) => (Vec::new(), cluster.gaps().all_core()),
    }
}

/// The rollouts that have failed or are in progress.
fn rollouts(
    cluster: &Cluster,
    pinned: Option<&[Job]>,
    waited: SignedDuration,
) -> Seen<Vec<Rollout>> {
    let rollouts = match pinned {
        // Repeat the failed read, so that it appears in the not-checked list.
        None => return newest_versions(cluster).map(|_| Vec::new()),
        Some([]) if !cluster.scope.nodes.is_empty() => Vec::new(),
        Some([]) => {
            all_seen(cluster.jobs().into_iter().map(|job| Rollout::active(cluster, job, waited)))?
        }
        Some(jobs) => all_seen(jobs.iter().map(|job| Rollout::of_version(cluster, job)))?,
    };
    Ok(rollouts.into_iter().flatten().collect())
}

/// A revert stops the failed version at once, so its causes may show only in recent rounds.
fn add_rollouts(faults: &mut Vec<Fault>, rollouts: &[Rollout], recent: &[Vec<Fault>]) {
    let mut recent = recent.to_vec();
    for rollout in rollouts.iter().filter(|rollout| rollout.has_failed_task) {
        let job = rollout.fault.subjects[0].whole();
        let shows_failure = |reading: &[Fault]| {
            reading.iter().any(|fault| fault.rule == failing::RULE.id && fault.is_about(&job))
        };
        // Such a reading is older than the failure, and shows only that the task was starting.
        for reading in recent.iter_mut().filter(|reading| !shows_failure(reading)) {
            reading.retain(|fault| !fault.is_about(&job));
        }
        // After a revert, the symptoms are those of the restored version's start.
        if !shows_failure(faults) {
            faults.retain(|fault| fault.ruled_out.is_none() || !fault.is_about(&job));
        }
    }
    let recent = recent.concat();
    let failed =
        rollouts.iter().filter(|rollout| rollout.has_failed).map(|rollout| rollout.fault.clone());
    // A failing check is only a note until the deadline, which may be the moment of the revert.
    let include_notes = rollouts.iter().any(|rollout| rollout.suspects_a_check);
    let is_relevant = |fault: &&Fault| fault.is_problem() || (fault.unsettled && include_notes);
    let past = failed.clone().chain(recent.iter().filter(is_relevant).cloned()).collect_vec();
    let failures = failed.count();
    let causes = Graph::new(&past).with_causes(0..failures).split_off(&failures);
    let causes = causes.into_iter().map(|index| past[index].clone());
    *faults = best_readings(faults.drain(..).chain(causes));
    for rollout in rollouts {
        // The note on a revert says the same as this fault.
        faults.retain(|it| it.identity() != (reverted::RULE.id, rollout.fault.subjects[0].clone()));
        let is_same_deployment = |fault: &Fault| {
            let (theirs, ours) = (&fault.subjects[0], &rollout.fault.subjects[0]);
            fault.rule == rollout.fault.rule
                && (&theirs.namespace, &theirs.name) == (&ours.namespace, &ours.name)
        };
        // Merge the rule's evidence about the same deployment into this fault.
        let duplicates = faults.extract_if(.., |fault| is_same_deployment(fault)).collect_vec();
        let evidence = rollout
            .fault
            .evidence
            .iter()
            .chain(duplicates.iter().flat_map(|fault| &fault.evidence));
        faults.push(Fault { evidence: evidence.cloned().collect(), ..rollout.fault.clone() });
    }
}

/// Each fault once, from readings that are newest first. An older reading wins only if the newer
/// one has lost something, because a check's output goes before the check itself does.
fn best_readings(faults: impl Iterator<Item = Fault>) -> Vec<Fault> {
    let knows_more = |older: &Fault, newer: &Fault| {
        let extends = |(old, new): (&Evidence, &Evidence)| {
            old.text != new.text && old.text.starts_with(&new.text)
        };
        match (older.ruled_out.is_none(), newer.ruled_out.is_none()) {
            (had_cause, has_cause) if had_cause != has_cause => had_cause,
            _ => older.evidence.iter().zip(&newer.evidence).any(extends),
        }
    };
    let mut best = IndexMap::new();
    for fault in faults {
        if best.get(&fault.identity()).is_none_or(|newer| knows_more(&fault, newer)) {
            best.insert(fault.identity(), fault);
        }
    }
    best.into_values().collect()
}

fn awaited(verdict: &Verdict, rollouts: &[Rollout]) -> Option<String> {
    let report = &verdict.report;
    match (report.status, rollouts.first()) {
        (Status::Incomplete, _) => report.not_checked.first().map(|gap| gap.reason.clone()),
        (_, Some(rollout)) => Some(rollout.fault.summary.clone()),
        (Status::Healthy, None) if !verdict.is_unsettled => None,
        _ => holding_up(&report.findings).map(|finding| finding.summary.clone()),
    }
}

/// The worst finding that keeps the wait going. Other notes have nothing to do with the wait.
fn holding_up(findings: &[Finding]) -> Option<&Finding> {
    findings.iter().find(|finding| finding.severity > Severity::Note || finding.too_new)
}

#[cfg(test)]
mod tests;
