//! Which faults count: the one place where selection, severities, ignores and a baseline apply.

use std::collections::BTreeSet;

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::Serialize;

use super::added_rules::{details_of_hidden, is_in_first_release};
use super::{
    Baseline, BaselineEntry, Coverage, Fault, Graph, IdleIgnore, Ignore, Rules, Severity, Target,
    fold,
};
use crate::facts::{Gap, Gaps};

#[derive(Default)]
pub struct Filter {
    /// Empty for all rules.
    pub selected: Vec<Rules>,
    pub deselected: Vec<Rules>,
    pub severities: Vec<(Rules, Severity)>,
    pub ignores: Vec<Ignore>,
    pub today: Date,
}

/// What the report leaves out, and why.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Hidden {
    /// How many findings `--select`, `--ignore`, `nclu.toml` and jobs' `meta` hide.
    pub ignored: usize,
    /// How many findings are already in the baseline.
    pub known: usize,
    /// The baseline's entries that were checked and are no longer found.
    pub gone: Vec<BaselineEntry>,
    pub idle_ignores: Vec<IdleIgnore>,
}

impl Filter {
    /// Whether `--select` and `--ignore` allow this rule.
    pub fn wants(&self, rule: &str) -> bool {
        (self.selected.is_empty() || Rules::any_has(&self.selected, rule))
            && !Rules::any_has(&self.deselected, rule)
    }

    /// The faults that count. A selected fault brings its causes and effects.
    pub fn apply(&self, faults: &[Fault], coverage: &Coverage) -> (Vec<Fault>, Hidden) {
        let graph = Graph::new(faults);
        let ignored = self.ignored(faults);
        let mut kept = graph.without(|index| ignored.contains(&index));
        let selected: Vec<_> =
            kept.iter().copied().filter(|&i| self.wants(faults[i].rule)).collect();
        let related = graph.with_relatives(&selected);
        kept.retain(|index| related.contains(index));
        let (mut kept, left_out) = split(faults, &kept);
        kept.iter_mut().for_each(|fault| fault.severity = self.severity(fault));
        let idle_ignores =
            self.ignores.iter().filter_map(|i| self.idle(i, faults, coverage)).collect();
        (kept, Hidden { ignored: fold(&left_out).len(), idle_ignores, ..Hidden::default() })
    }

    /// Drops the gaps that only deselected rules met, unless a gap prevents a verdict.
    pub fn drop_unwanted(&self, gaps: &mut Gaps) {
        let unwanted = gaps.iter().filter(|(gap, rules)| {
            !gap.is_core() && !rules.is_empty() && !rules.iter().any(|rule| self.wants(rule))
        });
        let key = |gap: &Gap| (gap.what.clone(), gap.failure.reason.clone());
        let unwanted: BTreeSet<_> = unwanted.map(|(gap, _)| key(gap)).collect();
        gaps.retain(|gap| !unwanted.contains(&key(gap)));
    }

    /// An ignore has no date, so it counts as written for the first release.
    fn ignored(&self, faults: &[Fault]) -> BTreeSet<usize> {
        let mut ignored: BTreeSet<_> =
            (0..faults.len()).filter(|&index| self.ignores(&faults[index])).collect();
        if !ignored.is_empty() {
            let is_known = |fault: &Fault| is_in_first_release(fault.rule);
            let shown = Graph::among(faults, is_known).without(|index| ignored.contains(&index));
            ignored.extend(details_of_hidden(faults, is_known, |index| !shown.contains(&index)));
        }
        ignored
    }

    fn ignores(&self, fault: &Fault) -> bool {
        let is_active = |ignore: &&Ignore| ignore.expires.is_none_or(|last| self.today <= last);
        Rules::any_has(&self.deselected, fault.rule)
            || self.ignores.iter().filter(is_active).any(|ignore| ignore.matches(fault))
    }

    /// A rule's own entry overrides its family's entry. An unsettled fault stays a note.
    fn severity(&self, fault: &Fault) -> Severity {
        let entries = self.severities.iter().filter(|(rules, _)| rules.ids.contains(&fault.rule));
        let closest = entries.max_by_key(|(rules, _)| rules.name == fault.rule);
        closest.filter(|_| !fault.unsettled).map_or(fault.severity, |&(_, severity)| severity)
    }

    fn idle(&self, ignore: &Ignore, faults: &[Fault], coverage: &Coverage) -> Option<IdleIgnore> {
        let rules = &ignore.rules.ids;
        let in_scope = coverage.scope.is_whole() || matches!(ignore.target, Target::Job(_));
        let ran = rules.iter().all(|rule| coverage.rules.contains(rule));
        match ignore.expires {
            Some(last) if last < self.today => {
                Some(ignore.idle(format!("the ignore expired on {last}")))
            }
            _ if !in_scope || !ran || faults.iter().any(|fault| ignore.matches(fault)) => None,
            _ if rules.iter().all(|rule| coverage.saw_all_for(rule)) => {
                Some(ignore.idle("the ignore matches nothing"))
            }
            _ => Some(ignore.idle("the ignore matches nothing that could be checked")),
        }
    }
}

/// The new faults with their causes and effects, and how many findings the baseline hides.
pub fn only_new(faults: &[Fault], baseline: &Baseline) -> (Vec<Fault>, usize) {
    let graph = Graph::new(faults);
    let is_known = |index: usize| baseline.knows(&faults[index]);
    let details = details_of_hidden(faults, |fault| baseline.knows_rule(fault.rule), is_known);
    let new: Vec<_> =
        (0..faults.len()).filter(|index| !is_known(*index) && !details.contains(index)).collect();
    let counted: BTreeSet<_> = graph.with_effects(new.iter().copied()).into_iter().collect();
    let shown = graph.with_relatives(&new);
    let (mut kept, known) = split(faults, &shown);
    // A known cause is shown only to explain a new effect, so only the effect's severity counts.
    for (fault, _) in kept.iter_mut().zip(shown).filter(|(_, index)| !counted.contains(index)) {
        fault.severity = Severity::Note;
    }
    (kept, fold(&known).len())
}

fn split(faults: &[Fault], kept: &BTreeSet<usize>) -> (Vec<Fault>, Vec<Fault>) {
    let select = |is_kept: bool| {
        let chosen = (0..faults.len()).filter(|index| kept.contains(index) == is_kept);
        chosen.map(|index| faults[index].clone()).collect()
    };
    (select(true), select(false))
}

#[cfg(test)]
mod tests;
