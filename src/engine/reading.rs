//! One reading of the cluster: the rules run, and the session reads what they ask for.

use itertools::Itertools;

use super::{Question, Session, Source, about};
use crate::facts::{Cluster, Gaps, JobKey, Overlay, Scope};
use crate::finding::{About, Fault, View};
use crate::model::agent::point_to_local_agents;
use crate::rules;
use crate::rules::job_file::pointing;
use crate::snapshot::FailureKind;

/// What the rules found, before anything is hidden or folded.
pub struct Found {
    pub about: About,
    pub faults: Vec<Fault>,
    pub gaps: Gaps,
    pub view: View,
}

/// `elsewhere` holds the faults of the whole cluster, which may be causes of the faults in scope.
pub fn run_rules(session: &mut Session, question: &Question, elsewhere: &[Fault]) -> Found {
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

pub fn all_rules(cluster: &Cluster) -> Vec<Fault> {
    rules::all().flat_map(|rule| rule.run(cluster)).collect()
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
