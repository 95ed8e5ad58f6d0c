//! Reads are not atomic, so on a live cluster a problem must show twice in a row.

use std::collections::HashSet;

use itertools::Itertools;

use super::reading::{Found, run_rules};
use super::{Question, Session, Source};
use crate::facts::{Cluster, JobKey, Scope};
use crate::finding::{Fault, Kind};
use crate::rules;

/// Reading single jobs again is worth a try if the cluster has this many times as many jobs.
const JOBS_FOR_EACH_SUSPECT: usize = 20;

pub fn confirm(session: &mut Session, question: &Question, first: Found) -> Found {
    let has_problem = first.faults.iter().any(Fault::is_problem);
    let overlay = &question.scope.overlay;
    if !has_problem || !overlay.is_empty() || overlay.what_if.is_some() {
        return first;
    }
    let may_find_more = match session.source {
        Source::Live => {
            !shows_again_in_its_jobs(session, question, &first) && session.start_reading_again()
        }
        _ => !question.is_about_everything(),
    };
    if !may_find_more {
        return first;
    }

    let elsewhere = match question.is_about_everything() {
        true => Vec::new(),
        false => session.ask(&question.scope.widened(), all_rules),
    };
    let mut second = run_rules(session, question, &elsewhere);

    // If one reading had more gaps, a fault that only the other reading has is neither gone nor
    // new.
    if second.gaps.exceeds(&first.gaps) {
        return first;
    }
    if !first.gaps.exceeds(&second.gaps) {
        let before: HashSet<_> = first.faults.iter().map(Fault::identity).collect();
        for fault in &mut second.faults {
            let is_seen_once = question.asks_for(fault) && !before.contains(&fault.identity());
            *fault = fault.clone().note_while(is_seen_once);
        }
    }
    second
}

/// Whether every problem is about a job, and is found again when only those jobs are read. That
/// saves reading a large cluster twice.
fn shows_again_in_its_jobs(session: &mut Session, question: &Question, first: &Found) -> bool {
    let mut problems = first.faults.iter().filter(|fault| fault.is_problem());
    let Some(jobs) = problems.clone().map(job_of).collect::<Option<Vec<_>>>() else { return false };
    let jobs = jobs.into_iter().unique().collect_vec();
    if !question.is_about_everything() || jobs.len() * JOBS_FOR_EACH_SUSPECT > first.about.jobs {
        return false;
    }
    let scope = Scope { jobs, ..question.scope.clone() };
    let again = session.ask_afresh(&scope, all_rules).unwrap_or_default();
    let again: HashSet<_> =
        again.iter().filter(|it| it.is_problem()).map(Fault::identity).collect();
    problems.all(|fault| again.contains(&fault.identity()))
}

fn job_of(fault: &Fault) -> Option<JobKey> {
    let job = fault.subjects.iter().find(|subject| subject.kind == Kind::Job)?;
    Some(JobKey::new(job.namespace.as_ref()?, &job.name))
}

fn all_rules(cluster: &Cluster) -> Vec<Fault> {
    rules::all().flat_map(|rule| rule.run(cluster)).collect()
}
