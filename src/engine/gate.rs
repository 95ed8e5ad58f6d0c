//! From what was found to the verdict: which findings count, and which fail the run.

use itertools::Itertools;
use jiff::tz::Offset;

use super::settings::Settings;
use super::{Found, Question, Session};
use crate::facts::Cluster;
use crate::finding::{Baseline, Coverage, Filter, Policy, Report, Rules, only_new};

pub struct Gate {
    pub policy: Policy,
    /// Empty for all.
    pub selected: Vec<Rules>,
    pub deselected: Vec<Rules>,
    pub settings: Settings,
    pub baseline: Option<Baseline>,
    pub writes_baseline: bool,
}

pub struct Verdict {
    pub report: Report,
    /// For `--write-baseline`. A run that could not see the cluster gives none.
    pub baseline: Option<Baseline>,
    /// Whether a fault that counts is a note only for now.
    pub is_unsettled: bool,
}

impl Gate {
    pub(super) fn judge(&self, session: &Session, question: &Question, found: Found) -> Verdict {
        let Found { about, faults, mut gaps, view } = found;
        let (faults, scope) = (question.on_subject(faults), &question.scope);

        let jobs = Cluster::new(&session.snapshot, scope).jobs();
        let written = jobs.iter().filter(|job| job.parent_id.is_empty());
        let opt_outs = written.flat_map(|job| self.settings.opt_outs(job));
        let (opt_outs, refused): (Vec<_>, Vec<_>) = opt_outs.partition_result();
        let filter = Filter {
            selected: self.selected.clone(),
            deselected: self.deselected.clone(),
            severities: self.settings.severities.clone(),
            ignores: [self.settings.ignores.clone(), opt_outs].concat(),
            // An ignore expires by the operator's calendar, however old the snapshot is.
            today: Offset::UTC.to_datetime(jiff::Timestamp::now()).date(),
        };
        let rules = question.rules().map(|rule| rule.id).collect_vec();
        let coverage = Coverage { about: &about, scope, rules: &rules, gaps: &gaps };
        let (mut counted, mut hidden) = filter.apply(&faults, &coverage);
        hidden.idle_ignores.extend(refused);

        let has_verdict = !gaps.iter().any(|(gap, _)| gap.core);
        let baseline = (self.writes_baseline && has_verdict)
            .then(|| Baseline::of(&counted, &coverage, self.baseline.as_ref()));
        if let Some(known) = self.baseline.as_ref().or(baseline.as_ref()) {
            hidden.gone = known.gone(&faults, &coverage);
            (counted, hidden.known) = only_new(&counted, known);
        }

        filter.drop_unwanted(&mut gaps);
        let report = Report::new(about, &counted, &gaps, hidden, view, self.policy);
        Verdict { report, baseline, is_unsettled: counted.iter().any(|fault| fault.unsettled) }
    }
}
