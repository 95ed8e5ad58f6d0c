//! What a command wants to know, and which faults belong in the answer.

use std::collections::HashSet;

use crate::facts::{Cluster, JobKey, Scope};
use crate::finding::{Fault, Graph, Kind, Subject, View};
use crate::rules::{FAMILIES, Family, Rule};
use crate::text::prose::plain;

pub struct Question<'a> {
    pub scope: Scope,
    /// The rules to run. Rules of other families run only to search for a cause.
    pub families: &'a [Family],
    /// Only the faults of this service or plugin, with their causes and effects.
    pub subject: Option<Subject>,
    /// Builds the command's tables from the faults and their causes.
    pub view: &'a dyn Fn(&Cluster, &[Fault]) -> View,
}

impl Question<'_> {
    /// The question that runs every rule on this scope.
    pub fn about(scope: Scope) -> Self {
        Self { scope, families: FAMILIES, subject: None, view: &|_, _| View::default() }
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = &'static Rule> {
        self.families.iter().flat_map(|family| family.rules)
    }

    fn has_all_rules(&self) -> bool {
        self.families.len() == FAMILIES.len()
    }

    /// Whether the answer says if the cluster, or a part of it, is healthy.
    pub(super) fn judges_health(&self) -> bool {
        self.has_all_rules() && self.scope.overlay.is_empty()
    }

    pub(super) fn is_about_everything(&self) -> bool {
        self.scope.is_whole() && self.has_all_rules()
    }

    /// Reads the lists that a verdict needs, whether or not any rule asks for them.
    pub(super) fn require_core_lists(&self, cluster: &Cluster) {
        let scope = &self.scope;
        if !self.judges_health() {
            return;
        }
        if scope.jobs.is_empty() {
            cluster.sees_namespace(scope.namespace.as_deref()).ok();
            cluster.allocs().ok();
        }
        if !scope.is_about_jobs() {
            cluster.nodes().ok();
        }
        if cluster.uses_consul() {
            cluster.consul().ok();
        }
        if cluster.is_consul_alone() {
            cluster.require_consul_alone().ok();
        }
    }

    /// Adds the causes of these faults, and their effects within the scope.
    pub(super) fn with_relatives(&self, mut faults: Vec<Fault>, elsewhere: &[Fault]) -> Vec<Fault> {
        let own = 0..faults.len();
        let known: HashSet<_> = faults.iter().map(Fault::identity).collect();
        faults.extend(elsewhere.iter().filter(|fault| !known.contains(&fault.identity())).cloned());
        let graph = Graph::new(&faults);
        let mut kept = graph.with_causes(own.clone());
        let is_wanted = |&at: &usize| !self.scope.is_about_jobs() || self.is_in_scope(&faults[at]);
        kept.extend(graph.with_effects(own).into_iter().filter(is_wanted));
        let faults = faults.into_iter().enumerate().filter(|(at, _)| kept.contains(at));
        faults.map(|(_, fault)| fault).collect()
    }

    /// If the question has a subject, drops the faults that are unrelated to the subject.
    pub(super) fn on_subject(&self, faults: Vec<Fault>) -> Vec<Fault> {
        let Some(subject) = &self.subject else { return faults };
        let graph = Graph::new(&faults);
        let about = (0..faults.len()).filter(|&at| faults[at].is_about(subject));
        let related = graph.with_causes(graph.with_effects(about));
        related.into_iter().map(|at| faults[at].clone()).collect()
    }

    /// False for a fault that is in the answer only as a cause or an effect.
    pub(super) fn asks_for(&self, fault: &Fault) -> bool {
        self.is_in_scope(fault) && self.rules().any(|rule| rule.id == fault.rule)
    }

    pub(super) fn is_in_scope(&self, fault: &Fault) -> bool {
        let Scope { jobs, nodes, namespace, overlay, .. } = &self.scope;
        let any = |test: &dyn Fn(&Subject) -> bool| fault.subjects.iter().any(test);
        let of_jobs = jobs.is_empty() || any(&|it| jobs.iter().any(|job| is_job(it, job)));
        let of_namespace = namespace.is_none() || any(&|it| it.namespace == *namespace);
        // The files of an agent that has never registered belong to no node.
        let has_files = !self.scope.local_agents.is_empty();
        let of_nodes = nodes.is_empty()
            || any(&|it| it.kind == Kind::Node && nodes.contains(&it.name))
            || (has_files && any(&|it| it.kind == Kind::File));
        let concerns_all = any(&|it| it.kind == Kind::Cluster);
        concerns_all || !overlay.is_empty() || (of_jobs && of_namespace && of_nodes)
    }
}

/// The subject of a periodic or dispatched run is its parent.
fn is_job(subject: &Subject, job: &JobKey) -> bool {
    let id = plain(&job.id);
    let rest = id.strip_prefix(&subject.name);
    subject.kind == Kind::Job
        && subject.namespace.as_ref() == Some(&job.namespace)
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
