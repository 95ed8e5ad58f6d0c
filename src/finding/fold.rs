//! One fault, one finding: effects go under their causes, and faults that are alike go together.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Confidence, Effect, Fault, Finding, Fix, State, Subject};
use crate::text::prose;

/// Which fault causes which, by their places in a list.
pub struct Graph {
    causes: Vec<Vec<usize>>,
    effects: Vec<Vec<usize>>,
}

impl Graph {
    pub fn new(faults: &[Fault]) -> Self {
        let mut explainers = HashMap::<&State, Vec<usize>>::new();
        for (index, fault) in faults.iter().enumerate() {
            fault
                .explains
                .iter()
                .for_each(|state| explainers.entry(state).or_default().push(index));
        }
        let mut graph =
            Self { causes: vec![vec![]; faults.len()], effects: vec![vec![]; faults.len()] };
        for (effect, fault) in faults.iter().enumerate() {
            let causes = fault.caused_by.iter().filter_map(|state| explainers.get(state)).flatten();
            for &cause in causes.unique().filter(|&&cause| cause != effect) {
                graph.causes[effect].push(cause);
                graph.effects[cause].push(effect);
            }
        }
        graph
    }

    /// These faults and all that leads to them.
    pub fn with_causes(&self, faults: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        reach(&self.causes, faults).into_iter().collect()
    }

    /// These faults and all that follows from them, nearest first.
    pub fn with_effects(&self, faults: impl IntoIterator<Item = usize>) -> Vec<usize> {
        reach(&self.effects, faults)
    }

    /// These faults, their causes and their effects.
    pub fn with_relatives(&self, faults: &[usize]) -> BTreeSet<usize> {
        let mut relatives = self.with_causes(faults.iter().copied());
        relatives.extend(self.with_effects(faults.iter().copied()));
        relatives
    }

    /// What is left without the hidden faults, and without those that follow from them alone.
    pub fn without(&self, is_hidden: impl Fn(usize) -> bool) -> BTreeSet<usize> {
        let hidden: Vec<_> = (0..self.effects.len()).map(is_hidden).collect();
        let shown = |faults: &Vec<usize>| {
            faults.iter().copied().filter(|&fault| !hidden[fault]).collect_vec()
        };
        let effects = self.effects.iter().map(shown).collect_vec();
        reach(&effects, shown(&self.roots())).into_iter().collect()
    }

    /// The faults that nothing causes, and one of each circle of faults that cause one another.
    pub fn roots(&self) -> Vec<usize> {
        let all = 0..self.causes.len();
        let mut roots: Vec<_> =
            all.clone().filter(|&fault| self.causes[fault].is_empty()).collect();
        let mut covered: BTreeSet<_> =
            self.with_effects(roots.iter().copied()).into_iter().collect();
        for fault in all {
            if !covered.contains(&fault) {
                let effects: BTreeSet<_> = self.with_effects([fault]).into_iter().collect();
                if self.with_causes([fault]).is_subset(&effects) {
                    roots.push(fault);
                    covered.extend(effects);
                }
            }
        }
        roots
    }
}

fn reach(edges: &[Vec<usize>], from: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut reached: indexmap::IndexSet<_> = from.into_iter().collect();
    let mut next = 0;
    while let Some(&fault) = reached.get_index(next) {
        reached.extend(&edges[fault]);
        next += 1;
    }
    reached.into_iter().collect()
}

/// The findings, worst first.
pub fn fold(faults: &[Fault]) -> Vec<Finding> {
    let graph = Graph::new(faults);
    let findings = alike(faults, graph.roots()).flat_map(|same| by_story(faults, same));
    let findings = findings.map(|roots| {
        let effects = graph.with_effects(roots.iter().copied()).split_off(roots.len());
        let effects = alike(faults, effects).map(|same| effect(&pick(faults, &same))).collect();
        finding(&pick(faults, &roots), effects)
    });
    findings
        .sorted_by_key(|finding| (Reverse(finding.severity), Reverse(finding.effects.len())))
        .collect()
}

/// Groups faults that say they are alike, and a parent job's children.
fn alike(faults: &[Fault], chosen: Vec<usize>) -> impl Iterator<Item = Vec<usize>> {
    let mut groups = IndexMap::<_, Vec<usize>>::new();
    for index in chosen {
        let fault = &faults[index];
        groups
            .entry((fault.rule, fault.alike.as_ref().ok_or(&fault.subjects[0])))
            .or_default()
            .push(index);
    }
    groups.into_values().collect::<Vec<_>>().into_iter()
}

/// A finding has one cause and one fix, so these may differ only in the subjects that they name.
fn by_story(faults: &[Fault], same: Vec<usize>) -> impl Iterator<Item = Vec<usize>> {
    let subjects = same.iter().flat_map(|&index| &faults[index].subjects);
    let names: HashSet<_> = subjects.map(|subject| subject.name.as_str()).collect();
    let mut groups = IndexMap::<_, Vec<usize>>::new();
    for index in same {
        let Fault { cause, fix, .. } = &faults[index];
        let story = [cause, &fix.text].map(|text| {
            let words = text.split([' ', '"', '\'', ',', ';', ':', '(', ')']);
            words.map(|word| (!names.contains(word)).then_some(word)).collect_vec()
        });
        groups.entry((story, fix.risk)).or_default().push(index);
    }
    groups.into_values()
}

/// The first one's text, which stands for the others' where those name other subjects.
fn speaking_for(same: &[&Fault], text: fn(&Fault) -> &String) -> String {
    let is_shared = same.iter().map(|fault| text(fault)).all_equal();
    format!("{}{}", text(same[0]), if is_shared { "" } else { " (likewise for the others)" })
}

/// The worst comes first, and speaks for the others.
fn pick<'a>(faults: &'a [Fault], chosen: &[usize]) -> Vec<&'a Fault> {
    chosen
        .iter()
        .map(|&index| &faults[index])
        .sorted_by_key(|fault| Reverse(fault.severity))
        .collect()
}

fn summary(same: &[&Fault]) -> String {
    let names: Vec<_> =
        same.iter().map(|fault| fault.subjects[0].label()).unique().sorted().collect();
    match &same[0].alike {
        Some(summary) if names.len() > 1 => summary.replace("{names}", &prose::list(names)),
        _ if same.len() > 1 => format!("{} (and {} more like it)", same[0].summary, same.len() - 1),
        _ => same[0].summary.clone(),
    }
}

fn subjects(same: &[&Fault]) -> Vec<Subject> {
    same.iter().flat_map(|fault| &fault.subjects).unique().cloned().collect()
}

fn effect(same: &[&Fault]) -> Effect {
    Effect {
        rule: same[0].rule,
        severity: same[0].severity,
        summary: summary(same),
        subjects: subjects(same),
        evidence: same.iter().flat_map(|fault| &fault.evidence).unique().cloned().collect(),
    }
}

fn finding(same: &[&Fault], effects: Vec<Effect>) -> Finding {
    let Effect { rule, severity, summary, subjects, evidence } = effect(same);
    let commands = same.iter().flat_map(|fault| &fault.fix.commands).unique().cloned().collect();
    Finding {
        rule,
        // A cordoned node is a note until a job waits for it.
        severity: effects.iter().map(|effect| effect.severity).fold(severity, Ord::max),
        confidence: same.iter().map(|fault| fault.confidence).fold(Confidence::Likely, Ord::max),
        summary,
        cause: speaking_for(same, |fault| &fault.cause),
        fingerprints: subjects.iter().map(|subject| subject.fingerprint(rule)).collect(),
        subjects,
        evidence,
        fix: Fix {
            text: speaking_for(same, |fault| &fault.fix.text),
            risk: same[0].fix.risk,
            commands,
        },
        effects,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::{Risk, Severity};

    fn fault(rule: &'static str, name: &str, explains: &str, caused_by: &str) -> Fault {
        let states = |names: &str| {
            names.split_whitespace().map(|n| State::ServiceDown(n.into())).collect::<Vec<_>>()
        };
        Fault { rule, ..Fault::note(Subject::node(name), name) }
            .explains(states(explains))
            .caused_by(states(caused_by))
    }

    fn shape(faults: &[Fault]) -> Vec<String> {
        let rules = |finding: Finding| {
            [finding.rule].into_iter().chain(finding.effects.iter().map(|e| e.rule)).join(">")
        };
        fold(faults).into_iter().map(rules).collect()
    }

    #[test]
    fn a_chain_is_one_finding_and_a_stranger_is_another() {
        let faults = [
            fault("c", "3", "", "y"),
            fault("x", "4", "", "z"),
            fault("b", "2", "y", "w"),
            fault("a", "1", "w", ""),
        ];
        assert_eq!(shape(&faults), ["a>b>c", "x"]);
    }

    #[test]
    fn a_circle_is_reported_once_with_what_hangs_from_it() {
        let faults =
            [fault("tail", "3", "", "y"), fault("a", "1", "x", "y"), fault("b", "2", "y", "x")];
        assert_eq!(shape(&faults), ["a>b>tail"]);
    }

    #[test]
    fn a_cause_is_as_bad_as_its_worst_effect() {
        let effect = Fault { severity: Severity::Error, ..fault("b", "2", "", "x") };
        assert_eq!(fold(&[fault("a", "1", "x", ""), effect])[0].severity, Severity::Error);
    }

    #[test]
    fn the_same_fault_on_400_nodes_is_one_finding_with_400_subjects() {
        let faults: Vec<_> = (100..500)
            .map(|n| fault("a", &n.to_string(), "", "").alike("{names} are down"))
            .collect();
        let [finding] = &fold(&faults)[..] else { panic!("not one finding") };
        assert_eq!(finding.summary, "100, 101, 102, 103 and 396 more are down");
        assert_eq!(finding.subjects.len(), 400);
    }

    #[test]
    fn faults_with_another_cause_or_fix_are_another_finding() {
        let down = |name: &str, cause: &str, fix: &str| {
            let fault = fault("a", name, "", "").alike("{names} are down");
            fault.cause(cause).fix(Risk::Safe, format!("{fix} {name}, and wait"))
        };
        let findings = fold(&[
            down("n1", "dead", "start"),
            down("n2", "cut off", "start"),
            down("n3", "dead", "replace"),
            down("n4", "dead", "start"),
        ]);
        let summaries = findings.iter().map(|finding| &finding.summary).collect_vec();
        assert_eq!(summaries, ["n1 and n4 are down", "n2", "n3"]);
        assert_eq!(findings[0].cause, "dead");
        assert_eq!(findings[0].fix.text, "start n1, and wait (likewise for the others)");
    }

    #[test]
    fn namesakes_keep_their_namespaces() {
        let faults = ["default", "shop"].map(|namespace| {
            Fault::note(Subject::service("api").in_namespace(namespace), "").alike("{names} fail")
        });
        assert_eq!(fold(&faults)[0].summary, "api and api (shop) fail");
    }
}
