use itertools::Itertools;
use jiff::civil::date;

use super::*;
use crate::facts::{Cluster, Gaps, JobKey, Scope};
use crate::finding::{About, Kind, State, Subject};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::{Failure, FailureKind, Snapshot};

fn down(node: &str) -> Fault {
    Fault { rule: "down", ..Fault::warning(Subject::node(node), node) }
        .merge((), "{names}")
        .explains([State::NodeDown(node.into())])
}

fn blocked(job: &str, by: &[&str]) -> Fault {
    let subject = Subject::new(Kind::Job, job).in_namespace("default");
    Fault { rule: "blocked", ..Fault::error(subject, job) }
        .caused_by(by.iter().map(|&node| State::NodeDown(node.into())))
}

fn rules(name: &str, ids: &[&'static str]) -> Rules {
    Rules { name: name.into(), ids: ids.into() }
}

fn ignoring(pattern: &str, expires: Option<Date>) -> Filter {
    let (rules, target) = (rules("down", &["down"]), Target::Pattern(pattern.into()));
    let ignore = Ignore { rules, target, expires, source: "nclu.toml:1".into() };
    Filter { ignores: vec![ignore], today: date(2030, 6, 15), ..Filter::default() }
}

struct Run {
    about: About,
    scope: Scope,
    gaps: Gaps,
}

impl Run {
    fn whole() -> Self {
        let about = About { nomad_address: Some("nomad".into()), ..About::default() };
        Self { about, scope: Scope::default(), gaps: Gaps::default() }
    }

    fn with_gap(look: impl Fn(&Cluster)) -> Self {
        let (snapshot, scope) = Default::default();
        let cluster = Cluster::new(&snapshot as &Snapshot, &scope);
        look(&cluster);
        Self { gaps: cluster.gaps(), ..Self::whole() }
    }

    fn coverage(&self) -> Coverage<'_> {
        Coverage {
            about: &self.about,
            scope: &self.scope,
            rules: &["down", "blocked"],
            gaps: &self.gaps,
        }
    }
}

fn names(faults: &[Fault]) -> String {
    faults.iter().map(|fault| &fault.summary).join(" ")
}

fn apply(filter: &Filter, faults: &[Fault]) -> (String, Hidden) {
    let (kept, hidden) = filter.apply(faults, &Run::whole().coverage());
    (names(&kept), hidden)
}

fn baseline(faults: &[Fault]) -> Baseline {
    Baseline::of(faults, &Run::whole().coverage(), None)
}

#[test]
fn ignoring_a_cause_hides_only_its_own_effects() {
    let faults = [
        down("a"),
        down("b"),
        blocked("own", &["a"]),
        blocked("both", &["a", "b"]),
        blocked("apart", &[]),
    ];
    let (kept, hidden) = apply(&ignoring("a", None), &faults);
    assert_eq!((kept.as_str(), hidden.ignored), ("b both apart", 1));
    assert!(hidden.idle_ignores.is_empty());
}

#[test]
fn ignoring_an_effect_leaves_its_cause() {
    let filter = Filter { deselected: vec![rules("blocked", &["blocked"])], ..Filter::default() };
    assert_eq!(apply(&filter, &[down("a"), blocked("web", &["a"])]).0, "a");
}

#[test]
fn a_selected_fault_brings_its_cause_and_no_unrelated_fault() {
    let filter = Filter { selected: vec![rules("blocked", &["blocked"])], ..Filter::default() };
    let (kept, hidden) = apply(&filter, &[down("a"), down("b"), blocked("web", &["a"])]);
    assert_eq!((kept.as_str(), hidden.ignored), ("a web", 1));
}

#[test]
fn an_ignore_holds_through_its_last_day_and_is_reported_after() {
    assert_eq!(apply(&ignoring("a", Some(date(2030, 6, 15))), &[down("a")]).0, "");
    let (kept, hidden) = apply(&ignoring("a", Some(date(2030, 6, 14))), &[down("a")]);
    assert_eq!(kept, "a");
    assert_eq!(hidden.idle_ignores[0].why, "the ignore expired on 2030-06-14");
}

#[test]
fn an_ignore_that_matches_nothing_is_reported_unless_the_scope_is_narrow() {
    let filter = ignoring("b", None);
    assert_eq!(apply(&filter, &[down("a")]).1.idle_ignores[0].why, "the ignore matches nothing");
    let mut narrow = Run::whole();
    narrow.scope.nodes.push("a".into());
    assert!(filter.apply(&[down("a")], &narrow.coverage()).1.idle_ignores.is_empty());
}

#[test]
fn a_rule_beats_its_family_and_a_fresh_fault_stays_a_note() {
    let severities = vec![
        (rules("down", &["down"]), Severity::Error),
        (rules("family", &["down", "blocked"]), Severity::Warning),
    ];
    let faults = [down("a"), blocked("web", &[]), down("b").note_while(true)];
    let (kept, _) =
        Filter { severities, ..Filter::default() }.apply(&faults, &Run::whole().coverage());
    let severities = kept.iter().map(|fault| fault.severity).collect_vec();
    assert_eq!(severities, [Severity::Error, Severity::Warning, Severity::Note]);
}

#[test]
fn a_known_dead_node_does_not_hide_a_new_one() {
    let (new, known) = only_new(&[down("a"), down("b")], &baseline(&[down("a")]));
    assert_eq!((names(&new).as_str(), known), ("b", 1));
}

#[test]
fn a_known_fault_is_new_when_it_grows_worse_and_not_when_it_moves() {
    let on = |node| blocked("web", &[]).also([Subject::node(node)]);
    assert!(only_new(&[on("b")], &baseline(&[on("a")])).0.is_empty());
    let milder = Fault { severity: Severity::Warning, ..on("a") };
    assert_eq!(only_new(&[on("a")], &baseline(&[milder])).0.len(), 1);
}

#[test]
fn a_new_effect_of_a_known_cause_is_shown_under_it_at_its_own_severity() {
    let earlier = [down("a"), blocked("old", &["a"])];
    let fresh = blocked("new", &["a"]).note_while(true);
    let (new, _) = only_new(&[&earlier[..], &[fresh]].concat(), &baseline(&earlier));
    assert_eq!(names(&new), "a new");
    assert_eq!(fold(&new)[0].severity, Severity::Note);
}

#[test]
fn only_what_was_checked_is_gone() {
    let earlier = baseline(&[down("a"), blocked("web", &[])]);
    let gone =
        |run: Run| earlier.gone(&[], &run.coverage()).iter().map(|e| &e.subject.name).join(" ");
    let one_rule_unchecked = Run::with_gap(|cluster| {
        let denied = Failure::new(FailureKind::Denied, "denied");
        cluster
            .cached_for_rule::<()>("down", || Err(cluster.mark_not_checked("nodes", denied)))
            .unwrap_err();
    });
    let one_job = Scope { jobs: vec![JobKey::new("default", "web")], ..Scope::default() };
    let other_namespace = Scope { namespace: Some("shop".into()), ..Scope::default() };
    assert_eq!(gone(Run::whole()), "web a");
    assert_eq!(gone(one_rule_unchecked), "web");
    assert_eq!(gone(Run::with_gap(|cluster| drop(cluster.get(nomad::nodes())))), "");
    assert_eq!(gone(Run { scope: one_job, ..Run::whole() }), "web");
    assert_eq!(gone(Run { scope: other_namespace, ..Run::whole() }), "");
    assert_eq!(gone(Run { about: About::default(), ..Run::whole() }), "");
}

#[test]
fn a_renewed_baseline_drops_what_is_gone_and_keeps_what_was_not_checked() {
    let earlier = baseline(&[down("a"), down("b")]);
    let mut run = Run::whole();
    run.scope.nodes.push("a".into());
    let renewed = Baseline::of(&[], &run.coverage(), Some(&earlier));
    assert!(!renewed.knows(&down("a")) && renewed.knows(&down("b")));
}

/// A cause and an effect from rules that came later, around a fault of the first release.
fn with_added_rules() -> [Fault; 3] {
    let (cause, effect) = (State::NodeDown("a".into()), State::PluginDown("p".into()));
    let old = Fault { rule: "job-blocked", ..blocked("web", &["a"]) }.explains([effect.clone()]);
    let added = |rule| Fault { rule, ..Fault::error(Subject::node(rule), rule) };
    [added("new-cause").explains([cause]), old, added("new-effect").caused_by([effect])]
}

#[test]
fn an_added_rule_does_not_fail_a_gate_that_ignores_all_of_its_effects() {
    let deselected = vec![rules("job-blocked", &["job-blocked"])];
    let filter = Filter { deselected, ..Filter::default() };
    let faults = with_added_rules();
    assert_eq!(apply(&filter, &faults).0, "");
    let not_ignored = Fault { rule: "task-failing", ..blocked("api", &["a"]) };
    assert_eq!(apply(&filter, &[&faults[..], &[not_ignored]].concat()).0, "new-cause api");
    let released_cause = Fault { rule: "node-down", ..down("a") };
    assert_eq!(apply(&filter, &[released_cause, faults[1].clone()]).0, "a");
}

#[test]
fn an_added_rule_is_new_only_to_a_baseline_that_knew_the_rule() {
    let faults = with_added_rules();
    let written_with = |rules| {
        let run = Run::whole();
        let baseline = Baseline::of(&faults[1..2], &Coverage { rules, ..run.coverage() }, None);
        Baseline::from_json(&baseline.to_json().unwrap()).unwrap()
    };
    let older = written_with(&["job-blocked"]);
    assert_eq!(names(&only_new(&faults, &older).0), "");
    assert_eq!(names(&only_new(&faults[..1], &older).0), "new-cause");
    let newer = written_with(&["job-blocked", "new-cause"]);
    assert!(names(&only_new(&faults, &newer).0).starts_with("new-cause"));
}
