//! Turns the faults into a verdict: which findings count, and which fail the run.

use itertools::Itertools;
use jiff::tz::Offset;

use super::settings::Settings;
use super::{Found, Question, Session, Source, changed, well, well_in_consul};
use crate::facts::{Cluster, Scope};
use crate::finding::{
    Baseline, Coverage, Fault, Filter, Finding, Policy, Purpose, Report, Rules, Severity, Step,
    only_new,
};
use crate::rules::config::before_restart;
use crate::rules::{upgrade, what_if};

pub struct Gate {
    pub policy: Policy,
    /// Empty for all rules.
    pub selected: Vec<Rules>,
    pub deselected: Vec<Rules>,
    pub settings: Settings,
    pub baseline: Option<Baseline>,
    pub writes_baseline: bool,
}

pub struct Verdict {
    pub report: Report,
    /// The baseline for `--write-baseline`. `None` if the run has no verdict.
    pub baseline: Option<Baseline>,
    /// Whether any counted fault is a note only because it has not settled yet.
    pub is_unsettled: bool,
    /// Whether the run fails for a fault that waiting cannot fix.
    pub is_permanent: bool,
}

impl Gate {
    /// With `--strict`, a check that is skipped to save time would leave no verdict.
    pub(super) fn apply_strict(&self, scope: Scope) -> Scope {
        Scope { asks_every_node: self.policy.strict, ..scope }
    }

    pub(super) fn judge(
        &self,
        session: &mut Session,
        question: &Question,
        found: Found,
    ) -> Verdict {
        let Found { about, faults, mut gaps, view } = found;
        let (faults, scope) = (question.on_subject(faults), &question.scope);

        let cluster = Cluster::new(&session.snapshot, scope);
        let jobs = cluster.jobs();
        let top_level = jobs.iter().filter(|job| job.parent_id.is_empty());
        let opt_outs = top_level.flat_map(|job| self.settings.opt_outs(job));
        let (opt_outs, refused): (Vec<_>, Vec<_>) = opt_outs.partition_result();
        let filter = Filter {
            selected: self.selected.clone(),
            deselected: self.deselected.clone(),
            severities: self.settings.severities.clone(),
            ignores: [self.settings.ignores.clone(), opt_outs].concat(),
            // An ignore expires by today's date, however old the snapshot is.
            today: Offset::UTC.to_datetime(jiff::Timestamp::now()).date(),
        };
        // What one step would break says nothing about the findings of another step.
        let rules = question.rules().map(|rule| rule.id);
        let rules = rules
            .filter(|rule| !what_if::FAMILY.has(rule) && !upgrade::FAMILY.has(rule))
            .collect_vec();
        let coverage = Coverage { about: &about, scope, rules: &rules, gaps: &gaps };
        let (mut counted, mut hidden) = filter.apply(&faults, &coverage);
        hidden.idle_ignores.extend(refused);

        let has_verdict = !gaps.iter().any(|(gap, _)| gap.is_core());
        // The earlier entries of a rule that the flags leave out stay, as if it had not run.
        let wanted = rules.iter().copied().filter(|rule| filter.wants(rule)).collect_vec();
        let recorded = Coverage { rules: &wanted, ..coverage };
        let baseline = (self.writes_baseline && has_verdict)
            .then(|| Baseline::of(&counted, &recorded, self.baseline.as_ref()));
        if let Some(known) = self.baseline.as_ref().or(baseline.as_ref()) {
            hidden.gone = known.gone(&faults, &coverage);
            (counted, hidden.known) = only_new(&counted, known);
        }

        let shows_signs = question.judges_health() && question.subject.is_none();
        let mut seen_well = Vec::new();
        if shows_signs {
            seen_well = well::seen_well(&cluster, &faults, &gaps);
            seen_well.extend(well_in_consul::seen_well(&cluster));
        }
        filter.drop_unwanted(&mut gaps);
        gaps.merge(changed::add(session, scope, &mut counted));
        let mut report = Report::new(about, &counted, &gaps, hidden, view, self.policy);
        let cluster = Cluster::new(&session.snapshot, scope);
        for finding in &mut report.findings {
            before_restart::make_safe(&cluster, &mut finding.fix);
        }
        if scope.overlay.is_empty() && session.source != Source::Offline {
            let acts = |it: &Finding| it.fix.steps.iter().any(|step| step.purpose == Purpose::Fix);
            let can_be_fixed = |it: &&mut Finding| acts(it) && it.severity > Severity::Note;
            for finding in report.findings.iter_mut().filter(can_be_fixed) {
                // A doctor cannot tell whether a step has become safe.
                let same_question = scope.overlay.what_if.iter().map(|step| step.command());
                if finding.fix.steps.iter().all(|step| step.purpose != Purpose::Check) {
                    finding.fix.steps.extend(same_question.map(Step::check));
                }
                finding.fix.end_with_check(&finding.subjects);
            }
        }
        let fails = |fault: &&Fault| fault.severity >= self.policy.fail_on;
        Verdict {
            report: Report { seen_well, ..report },
            baseline,
            is_unsettled: counted.iter().any(|fault| fault.unsettled),
            is_permanent: counted.iter().filter(fails).any(|fault| fault.is_permanent),
        }
    }
}
