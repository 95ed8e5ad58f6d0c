//! A whole examination: run the rules, read the data that they need, confirm, filter and fold.

mod about;
mod changed;
pub mod changes;
mod gate;
mod question;
mod session;
pub mod settings;
pub mod snapshot;
pub mod wait;
mod well;
mod well_in_consul;

use std::collections::HashSet;

use itertools::Itertools;

pub use gate::{Gate, Verdict};
pub use question::Question;
pub use session::{Session, Source};

use crate::facts::{Cluster, Gaps, JobKey, Overlay, Scope};
use crate::finding::{About, Fault, View};
use crate::model::agent::point_to_local_agents;
use crate::rules::{self, job_file::pointing};
use crate::snapshot::FailureKind;

/// Answers a question about the cluster. `--wait` repeats the same steps in [`wait`].
pub fn examine(session: &mut Session, question: &Question, gate: &Gate) -> Verdict {
    let scope = gate.apply_strict(question.scope.clone());
    let question = &Question { scope, subject: question.subject.clone(), ..*question };
    // 1. Run the rules on the scope alone. The session reads whatever they ask for.
    let found = run_rules(session, question, &[]);
    // 2. If they find a problem, read again to confirm it, and look for its cause everywhere.
    let found = confirm(session, question, found);
    // 3. Apply the ignores and the baseline, put effects under their causes, and decide.
    gate.judge(session, question, found)
}

/// What the rules found, before anything is hidden or folded.
struct Found {
    about: About,
    faults: Vec<Fault>,
    gaps: Gaps,
    view: View,
}

/// `elsewhere` holds the faults of the whole cluster, which may be causes of the faults in scope.
fn run_rules(session: &mut Session, question: &Question, elsewhere: &[Fault]) -> Found {
    let source = session.source;
    let mut faults = Vec::new();
    let (mut gaps, mut view) = (Gaps::default(), View::default());
    if source == Source::Snapshot && question.is_about_everything() {
        session.decode_largest_answers();
    }
    let mut about = About::default();
    for scope in rounds(&question.scope, source) {
        let round = session.ask(&scope, |cluster| {
            question.require_core_lists(cluster);
            let own = question.rules().flat_map(|rule| rule.run(cluster));
            let own = own.filter(|fault| question.is_in_scope(fault)).collect();
            let faults = pointing::at_job_files(question.with_relatives(own, elsewhere), &scope);
            let view = (question.view)(cluster, &faults);
            let about = about::of(cluster, source, &question.scope.overlay);
            Found { about, faults, gaps: point_to_local_agents(cluster, cluster.gaps()), view }
        });
        faults.extend(round.faults);
        gaps.merge(round.gaps);
        (about, view) = (round.about, round.view);
    }
    // With --offline, the operator already knows that the cluster is not checked.
    gaps.retain(|gap| source != Source::Offline || gap.failure.kind != FailureKind::Skipped);
    Found { about, faults, gaps, view }
}

/// The scopes to check in turn. There is one, unless several proposed files define the same job.
///
/// Proposed files count as deployed together, but two versions of a job replace each other. So
/// each further version has a round of its own, beside the first version of the other jobs.
fn rounds(scope: &Scope, source: Source) -> Vec<Scope> {
    let files = &scope.overlay.job_files;
    let by_job = files.iter().into_group_map_by(|file| JobKey::from(&file.job));
    let by_job = by_job.into_values().sorted_by_key(|files| &files[0].file).collect_vec();
    let Some(round_count) = by_job.iter().map(Vec::len).max() else { return vec![scope.clone()] };
    let round = |number: usize| {
        let judged = by_job.iter().filter_map(|files| files.get(number).copied().cloned());
        let mut overlay = Overlay::submitting(judged.collect());
        // Offline, no rule can report anything as missing, so the other jobs make no difference.
        if source != Source::Offline {
            let others = by_job.iter().filter(|files| files.len() <= number);
            overlay.jobs.extend(others.map(|files| files[0].job.clone()));
        }
        Scope { overlay, ..scope.clone() }
    };
    (0..round_count).map(round).collect()
}

/// Reads are not atomic, so on a live cluster a problem must show twice in a row.
fn confirm(session: &mut Session, question: &Question, first: Found) -> Found {
    let has_problem = first.faults.iter().any(Fault::is_problem);
    let overlay = &question.scope.overlay;
    if !has_problem || !overlay.is_empty() || overlay.what_if.is_some() {
        return first;
    }
    let may_find_more = match session.source {
        Source::Live => session.start_reading_again(),
        _ => !question.is_about_everything(),
    };
    if !may_find_more {
        return first;
    }

    let all_rules = |cluster: &Cluster| rules::all().flat_map(|rule| rule.run(cluster)).collect();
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
