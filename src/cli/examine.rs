//! Runs the rules for a command: first on its scope alone, then wider if there is something to trace.

use std::collections::HashSet;
use std::time::Duration;

use super::session::{OFFLINE, Session, Source};
use crate::finding::{About, Fault, Graph, Kind, Subject, View};
use crate::model::{Cluster, Gaps, Scope};
use crate::rules::{self, FAMILIES};
use crate::snapshot::endpoints::{consul, nomad};
use crate::syntax::prose::plain;

/// Long enough for a write that was half seen to have ended.
const PAUSE: Duration = Duration::from_millis(500);

pub struct Inquiry<'a> {
    pub scope: &'a Scope,
    /// Empty for all.
    pub families: &'a [&'a str],
    /// It is given the faults, their causes included.
    pub view: &'a dyn Fn(&Cluster, &[Fault]) -> View,
}

/// What was found, before anything is hidden or folded.
pub struct Examination {
    pub about: About,
    pub faults: Vec<Fault>,
    pub gaps: Gaps,
    pub view: View,
    /// What was looked at, and by which rules.
    pub scope: Scope,
    pub rules: Vec<&'static str>,
}

impl<'a> Inquiry<'a> {
    pub fn of(scope: &'a Scope) -> Self {
        Self { scope, families: &[], view: &|_, _| View::default() }
    }

    /// Reads are not atomic, so a problem must show in two looks in a row.
    pub fn examine(&self, session: &mut Session) -> Examination {
        let is_narrow = !self.scope.is_whole() || !self.families.is_empty();
        if session.source == Source::Snapshot && !is_narrow {
            session.unpack();
        }
        let first = self.glance(session);
        if !first.faults.iter().any(Fault::is_problem) || !self.scope.proposed.is_empty() {
            return first;
        }

        if session.source == Source::Live {
            if session.reader.iter().any(|reader| reader.time_left() < PAUSE) {
                return first;
            }
            std::thread::sleep(PAUSE);
            session.forget();
        } else if !is_narrow {
            return first;
        }
        let everything =
            |cluster: &Cluster| rules::all().flat_map(|rule| rule.run(cluster)).collect();
        let wider =
            if is_narrow { session.ask(&self.scope.widened(), everything) } else { Vec::new() };
        let mut second = self.look(session, &wider);
        if second.gaps.exceeds(&first.gaps) {
            return first;
        }
        if !first.gaps.exceeds(&second.gaps) {
            let before: HashSet<_> = first.faults.iter().map(Fault::identity).collect();
            let once = second
                .faults
                .iter_mut()
                .filter(|fault| self.asks_for(fault) && !before.contains(&fault.identity()));
            once.for_each(|fault| *fault = fault.clone().settling(true));
        }
        second
    }

    /// One look, with no search for causes outside the scope.
    pub fn glance(&self, session: &mut Session) -> Examination {
        self.look(session, &[])
    }

    fn look(&self, session: &mut Session, wider: &[Fault]) -> Examination {
        let source = session.source;
        session.ask(self.scope, |cluster| {
            self.require_core_lists(cluster);
            let families = FAMILIES.iter().filter(|family| self.is_about(family.name));
            let rules = families.flat_map(|family| family.rules);
            let faults = rules.clone().flat_map(|rule| rule.run(cluster));
            let faults = self
                .with_relatives(faults.filter(|fault| self.is_in_scope(fault)).collect(), wider);
            let faults = rules::job_file::pointing::for_running(faults, self.scope);
            let view = (self.view)(cluster, &faults);
            let about = about(cluster, source);
            let mut gaps = cluster.gaps();
            gaps.retain(|gap| gap.failure.reason != OFFLINE);
            let (scope, rules) = (self.scope.clone(), rules.map(|rule| rule.id).collect());
            Examination { about, faults, gaps, view, scope, rules }
        })
    }

    /// A verdict needs these whether or not a rule gets as far as asking for them.
    fn require_core_lists(&self, cluster: &Cluster) {
        let scope = self.scope;
        if !self.families.is_empty() || !scope.proposed.is_empty() {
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
    }

    /// Adds what causes these faults, and what follows from them within the scope.
    fn with_relatives(&self, mut faults: Vec<Fault>, wider: &[Fault]) -> Vec<Fault> {
        let (own, known): (_, HashSet<_>) =
            (faults.len(), faults.iter().map(Fault::identity).collect());
        faults.extend(wider.iter().filter(|fault| !known.contains(&fault.identity())).cloned());
        let graph = Graph::new(&faults);
        let mut kept = graph.with_causes(0..own);
        kept.extend(
            graph
                .with_effects(0..own)
                .into_iter()
                .filter(|&effect| !self.scope.is_about_jobs() || self.is_in_scope(&faults[effect])),
        );
        faults
            .into_iter()
            .enumerate()
            .filter(|(index, _)| kept.contains(index))
            .map(|(_, fault)| fault)
            .collect()
    }

    fn asks_for(&self, fault: &Fault) -> bool {
        self.is_in_scope(fault)
            && rules::family_of(fault.rule).is_some_and(|family| self.is_about(family.name))
    }

    fn is_about(&self, family: &str) -> bool {
        self.families.is_empty() || self.families.contains(&family)
    }

    fn is_in_scope(&self, fault: &Fault) -> bool {
        let scope = self.scope;
        let any = |test: &dyn Fn(&Subject) -> bool| fault.subjects.iter().any(test);
        let is_named_job = |subject: &Subject| {
            let is = |id: &str| {
                id == subject.name
                    || id.strip_prefix(&subject.name).is_some_and(|rest| rest.starts_with('/'))
            };
            subject.kind == Kind::Job
                && scope.jobs.iter().any(|job| {
                    Some(&job.namespace) == subject.namespace.as_ref() && is(&plain(&job.id))
                })
        };
        any(&|subject| subject.kind == Kind::Cluster)
            || !scope.proposed.is_empty()
            || (scope.jobs.is_empty() || any(&is_named_job))
                && (scope.namespace.is_none()
                    || any(&|subject| subject.namespace == scope.namespace))
                && (scope.nodes.is_empty()
                    || any(&|subject| {
                        subject.kind == Kind::Node && scope.nodes.contains(&subject.name)
                    }))
    }
}

/// Only from what the rules have read anyway.
fn about(cluster: &Cluster, source: Source) -> About {
    let connection = &cluster.snapshot.connection;
    let (nomad_agent, consul_agent) = (cluster.peek(nomad::agent()), cluster.peek(consul::agent()));
    let servers = cluster.peek(nomad::members());
    let shown = |address: &String| (!address.is_empty()).then(|| plain(address));
    let read_jobs = cluster.peek(nomad::jobs()).is_some() || !cluster.scope.proposed.is_empty();
    About {
        source: match source {
            Source::Live => "live",
            Source::Snapshot => "snapshot",
            Source::Demo => "demo",
            Source::Offline => "offline",
        },
        taken: cluster.snapshot.taken.to_string(),
        age: (source == Source::Snapshot)
            .then(|| jiff::Timestamp::now().duration_since(cluster.snapshot.taken.0)),
        nomad_address: shown(&connection.nomad),
        nomad_version: nomad_agent.map(|agent| plain(&agent.config.version.version)),
        region: servers
            .map(|pool| &pool.server_region)
            .or(nomad_agent.map(|agent| &agent.config.region))
            .map(plain),
        consul_address: shown(&connection.consul)
            .filter(|_| cluster.peek(consul::services("")).is_some()),
        consul_version: consul_agent.map(|agent| plain(&agent.config.version)),
        nodes: cluster.peek(nomad::nodes()).map_or(0, Vec::len),
        jobs: if read_jobs { cluster.jobs().len() } else { 0 },
        files: cluster.scope.files.len()
            + cluster
                .peek(crate::snapshot::endpoints::local::host())
                .map_or(0, |host| host.file_count()),
    }
}
