//! Reads are not atomic, so on a live cluster a problem must show twice in a row.

use std::collections::HashSet;

use itertools::Itertools;

use super::reading::{Found, run_rules};
use super::{FEW_JOBS, Question, Session, Source, elsewhere};
use crate::facts::Scope;
use crate::finding::{Fault, Kind, Subject};
use crate::rules;
use crate::snapshot::endpoints::nomad;

/// Reading single jobs again is worth a try if the cluster has this many times as many jobs.
const JOBS_FOR_EACH_SUSPECT: usize = 4;

pub fn confirm(session: &mut Session, question: &Question, first: Found) -> Found {
    let has_problem = first.faults.iter().any(Fault::is_problem);
    let overlay = &question.scope.overlay;
    if !has_problem || !overlay.is_empty() || overlay.what_if.is_some() {
        return first;
    }
    let may_find_more = match session.source {
        Source::Live => {
            !shows_again_by_itself(session, question, &first) && session.start_reading_again()
        }
        _ => !question.is_about_everything(),
    };
    if !may_find_more {
        return first;
    }

    let elsewhere = match question.is_about_everything() {
        true => Vec::new(),
        false => elsewhere::faults(session, question),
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

/// Whether every problem is about a job or a node, and is found again when only its rule reads
/// again. That saves reading a large cluster twice.
fn shows_again_by_itself(session: &mut Session, question: &Question, first: &Found) -> bool {
    let problems = first.faults.iter().filter(|fault| fault.is_problem());
    let (of_nodes, of_jobs): (Vec<_>, Vec<_>) = problems
        .partition(|it| it.subjects[0].kind == Kind::Node && rules::node::FAMILY.has(it.rule));
    let job_of = |fault: &&Fault| fault.subjects.iter().find_map(Subject::job);
    let Some(jobs) = of_jobs.iter().map(job_of).collect::<Option<Vec<_>>>() else { return false };
    let jobs = jobs.into_iter().unique().collect_vec();
    let is_worth_a_try = question.is_about_everything()
        && first.about.jobs > FEW_JOBS
        && first.about.jobs >= jobs.len() * JOBS_FOR_EACH_SUSPECT;
    let around_jobs = Scope { jobs, has_surroundings: true, ..question.scope.clone() };
    // A job's problem may involve thousands of nodes, whose attributes seldom change. A node's
    // problem shows on the node, and its allocations only tell how much the problem matters.
    let allocs = nomad::allocs().request.key();
    is_worth_a_try
        && session.pause()
        && show_again(session, &of_jobs, &around_jobs, nomad::is_node)
        && show_again(session, &of_nodes, &question.scope, |key| key == allocs)
}

/// Runs the rules of these problems in a new reading. `keep` selects the reads that stay.
fn show_again(
    session: &mut Session,
    problems: &[&Fault],
    scope: &Scope,
    keep: impl Fn(&str) -> bool,
) -> bool {
    let ids: HashSet<_> = problems.iter().map(|fault| fault.rule).collect();
    let again: HashSet<_> = session.ask_afresh(scope, keep, |cluster| {
        let faults = rules::all().filter(|it| ids.contains(it.id)).flat_map(|it| it.run(cluster));
        faults.filter(Fault::is_problem).map(|fault| fault.identity()).collect()
    });
    problems.iter().all(|fault| again.contains(&fault.identity()))
}
