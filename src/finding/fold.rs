//! One fault, one finding: effects go under their causes, and equal faults are merged.

use std::cmp::Reverse;
use std::hash::Hash;

use indexmap::IndexMap;
use itertools::Itertools;

use super::{
    Confidence, Effect, Fault, Finding, Fix, Graph, Key, Severity, Subject, broken_agents,
};
use crate::text::prose;

/// The findings, worst first. Then come those with a cause, and agents before their workloads.
pub fn fold(faults: &[Fault]) -> Vec<Finding> {
    let mut graph = Graph::new(faults);
    broken_agents::link(&mut graph, faults);
    let same_symptom = group_by(faults, graph.roots(), symptom);
    let findings = same_symptom.flat_map(|same| group_by(faults, same, diagnosis)).map(|roots| {
        let effects = graph.with_effects(roots.iter().copied()).split_off(roots.len());
        let is_unsettled = roots.iter().chain(&effects).any(|&index| faults[index].unsettled);
        let effects = group_by(faults, effects, symptom).map(|same| worst_first(faults, &same));
        finding(&worst_first(faults, &roots), &effects.collect_vec(), is_unsettled)
    });
    findings
        .sorted_by_key(|finding| {
            let Finding { severity, cause_found, .. } = *finding;
            let is_workload = finding.subjects[0].kind.is_workload();
            Reverse((severity, cause_found, !is_workload, finding.effects.len()))
        })
        .collect()
}

/// Without a merge key, faults are grouped by subject. All runs of a periodic job share a subject.
fn symptom(fault: &Fault) -> impl Hash + Eq {
    (fault.rule, fault.merge.as_ref().map(|merge| merge.key).ok_or(&fault.subjects[0]))
}

/// A finding has one cause and one fix.
fn diagnosis(fault: &Fault) -> impl Hash + Eq {
    (fault.fix.risk, fault.cause_key.unwrap_or_else(|| Key::of((&fault.cause, &fault.fix.text))))
}

fn group_by<'a, K: Hash + Eq>(
    faults: &'a [Fault],
    chosen: Vec<usize>,
    key: fn(&'a Fault) -> K,
) -> impl Iterator<Item = Vec<usize>> {
    let mut groups = IndexMap::<K, Vec<usize>>::new();
    chosen.into_iter().for_each(|at| groups.entry(key(&faults[at])).or_default().push(at));
    groups.into_values()
}

/// The first fault's text. If the other faults' texts differ, they only name other subjects.
fn shared_text(same: &[&Fault], text: fn(&Fault) -> &String) -> String {
    let is_shared = same.iter().map(|fault| text(fault)).all_equal();
    format!("{}{}", text(same[0]), if is_shared { "" } else { " (the same applies to the others)" })
}

/// The chosen faults, worst first. The first fault supplies the finding's text.
fn worst_first<'a>(faults: &'a [Fault], chosen: &[usize]) -> Vec<&'a Fault> {
    chosen
        .iter()
        .map(|&index| &faults[index])
        .sorted_by_key(|fault| Reverse(fault.severity))
        .collect()
}

fn summary(same: &[&Fault]) -> String {
    let names: Vec<_> =
        same.iter().map(|fault| fault.subjects[0].label()).unique().sorted().collect();
    match &same[0].merge {
        Some(merge) if names.len() > 1 => merge.summary.replace("{names}", &prose::list(names)),
        _ if same.len() > 1 => {
            format!("{} (and {} more of this kind)", same[0].summary, same.len() - 1)
        }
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

fn ruled_out_for_all(same: &[&Fault]) -> Vec<String> {
    let holds =
        |cause: &&String| same.iter().all(|it| it.ruled_out.iter().flatten().contains(cause));
    same[0].ruled_out.iter().flatten().filter(holds).cloned().collect()
}

fn finding(same: &[&Fault], effects: &[Vec<&Fault>], is_unsettled: bool) -> Finding {
    let Effect { rule, severity, summary, subjects, evidence } = effect(same);
    let fix = Fix::of(shared_text(same, |fault| &fault.fix.text), same, &effects.concat());
    let effects = effects.iter().map(|same| effect(same)).collect_vec();
    // For example, an ineligible node is only a note until a job waits for the node.
    let severity = effects.iter().map(|effect| effect.severity).fold(severity, Ord::max);
    Finding {
        rule,
        severity,
        too_new: is_unsettled && severity == Severity::Note,
        confidence: same.iter().map(|fault| fault.confidence).fold(Confidence::Proven, Ord::min),
        summary,
        cause: shared_text(same, |fault| &fault.cause),
        cause_found: same.iter().all(|fault| fault.ruled_out.is_none()),
        ruled_out: ruled_out_for_all(same),
        since: same.iter().filter_map(|fault| fault.since).min(),
        changed: (same.iter().flat_map(|fault| &fault.changed))
            .unique_by(|change| &change.summary)
            .cloned()
            .collect(),
        fingerprints: subjects.iter().map(|subject| subject.fingerprint(rule)).collect(),
        subjects,
        evidence,
        fix,
        effects,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::{Risk, State};
    use crate::snapshot::Product;

    fn fault(rule: &'static str, name: &str, explains: &str, caused_by: &str) -> Fault {
        let states = |names: &str| {
            names.split_whitespace().map(|n| State::PluginDown(n.into())).collect::<Vec<_>>()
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
    fn a_chain_is_one_finding_and_an_unrelated_fault_is_another() {
        let faults = [
            fault("c", "3", "", "y"),
            fault("x", "4", "", "z"),
            fault("b", "2", "y", "w"),
            fault("a", "1", "w", ""),
        ];
        assert_eq!(shape(&faults), ["a>b>c", "x"]);
    }

    #[test]
    fn a_cycle_is_reported_once_with_its_effects() {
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
            .map(|n| fault("a", &n.to_string(), "", "").merge((), "{names} are down"))
            .collect();
        let [finding] = &fold(&faults)[..] else { panic!("not one finding") };
        assert_eq!(finding.summary, "100, 101, 102, 103 and 396 more are down");
        assert_eq!(finding.subjects.len(), 400);
    }

    #[test]
    fn faults_with_another_cause_or_fix_are_another_finding() {
        let down = |name: &str, cause: &str, fix: &str| {
            let fault = fault("a", name, "", "").merge((), "{names} are down");
            fault
                .cause(cause)
                .fix(Risk::Safe, format!("{fix} {name}, and wait"))
                .same_cause((cause, fix))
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
        assert_eq!(findings[0].fix.text, "start n1, and wait (the same applies to the others)");
    }

    #[test]
    fn words_do_not_decide_what_merges() {
        let down = |name: &str, key: u8, summary| fault("a", name, "", "").merge(key, summary);
        assert_eq!(fold(&[down("n1", 1, "{names} fail"), down("n2", 2, "{names} fail")]).len(), 2);
        assert_eq!(fold(&[down("n1", 1, "{names} fail"), down("n2", 1, "{names} die")]).len(), 1);
        let blaming = |name: &str| down(name, 1, "{names} fail").cause(format!("{name} is full"));
        assert_eq!(fold(&[blaming("n1"), blaming("n2")]).len(), 2);
    }

    #[test]
    fn a_group_is_as_sure_as_its_least_sure_member() {
        let down = |name| fault("a", name, "", "").merge((), "{names} are down");
        assert_eq!(fold(&[down("n1"), down("n2")])[0].confidence, Confidence::Proven);
        assert_eq!(fold(&[down("n1"), down("n2").likely()])[0].confidence, Confidence::Likely);
    }

    #[test]
    fn subjects_with_the_same_name_keep_their_namespaces() {
        let faults = ["default", "shop"].map(|namespace| {
            Fault::note(Subject::service("api").in_namespace(namespace), "")
                .merge((), "{names} fail")
        });
        assert_eq!(fold(&faults)[0].summary, "api and api (shop) fail");
    }

    #[test]
    fn a_workloads_unproven_fault_follows_from_a_broken_agent_on_its_node() {
        let broken = Fault { rule: "agent", ..Fault::warning(Subject::node("n1"), "") }
            .explains([State::AgentMissing(Product::Consul, "n1".into())]);
        let on = |node: &str| {
            Fault { rule: "job", ..Fault::error(Subject::service("api"), "") }
                .also([Subject::node(node)])
        };
        let unexplained = |node| on(node).cause_not_found("", [""]);
        assert_eq!(shape(&[unexplained("n1"), broken.clone()]), ["agent>job"]);
        assert_eq!(shape(&[on("n1").likely(), broken.clone()]), ["agent>job"]);
        assert_eq!(shape(&[on("n1"), broken.clone()]), ["job", "agent"]);
        assert_eq!(shape(&[unexplained("n2"), broken.clone()]), ["job", "agent"]);
        assert_eq!(shape(&[unexplained("n1"), broken.note_while(true)]), ["job", "agent"]);
    }

    #[test]
    fn of_equally_bad_findings_one_with_a_cause_comes_first_and_then_an_agents() {
        let error = |rule, subject| Fault { rule, ..Fault::error(subject, "") };
        let faults = [
            error("unexplained", Subject::service("a")).cause_not_found("", [""]),
            error("explained", Subject::service("b")),
            error("agent", Subject::node("n1")).cause_not_found("", [""]),
        ];
        assert_eq!(shape(&faults), ["explained", "agent", "unexplained"]);
    }
}
