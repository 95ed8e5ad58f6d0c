//! Finds where the cluster uses something that a release changes.

mod agents;
mod group;
mod jobs;
mod tokens;

pub use jobs::JobUse;

use super::table::Uses;
use super::{Agent, Change, Upgrade};
use crate::facts::{Group, Seen};
use crate::parse::policy::Flaw;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::Token;
use crate::snapshot::{Failure, FailureKind};
use crate::text::location::Location;
use group::InGroup;

/// One place that a change affects.
pub struct Use<'a> {
    pub place: Place<'a>,
    /// The name or value that replaces `{}` in the row's sentences.
    pub name: String,
    /// The evidence, and the endpoint that it comes from.
    pub seen: String,
    pub source: String,
    /// False if nclu could not read something that would rule the use out.
    pub is_certain: bool,
    /// Whether the use is a setting with its default value, so that the change does no harm.
    pub is_harmless: bool,
    /// Whether only the job's submitted file shows the use. The servers replace that file only
    /// when the job itself changes.
    pub is_only_in_file: bool,
}

pub enum Place<'a> {
    Cluster,
    /// `key` is dotted. `at` is the line or the flag, for an agent on this host.
    Agent {
        agent: &'a Agent<'a>,
        key: Option<String>,
        at: Option<Location>,
    },
    /// `path` is the place in the job, and `nodes` names the nodes on which the change matters.
    Job {
        group: Group<'a>,
        task: Option<&'a str>,
        path: String,
        nodes: Vec<&'a str>,
    },
    Policy(&'a str),
}

impl<'a> Place<'a> {
    fn of(agent: &'a Agent<'a>) -> Self {
        Self::Agent { agent, key: None, at: None }
    }
}

impl<'a> Use<'a> {
    fn new(place: Place<'a>, source: impl ToString, seen: impl ToString) -> Self {
        let (source, seen) = (source.to_string(), seen.to_string());
        Self {
            place,
            name: String::new(),
            seen,
            source,
            is_certain: true,
            is_harmless: false,
            is_only_in_file: false,
        }
    }

    fn named(self, name: impl ToString) -> Self {
        Self { name: name.to_string(), ..self }
    }

    fn certain_if(self, is_certain: bool) -> Self {
        Self { is_certain: self.is_certain && is_certain, ..self }
    }
}

impl Upgrade<'_, '_> {
    /// What is unknown about one agent or job does not hide the others.
    pub fn uses<'a>(&'a self, change: &'a Change) -> Vec<Use<'a>> {
        let Some(uses) = &change.uses else { return Vec::new() };
        match uses {
            Uses::Always => {
                let seen = "the cluster does not run this release yet";
                vec![Use::new(Place::Cluster, nomad::members(), seen)]
            }
            Uses::Driver(_)
            | Uses::Attributes(_)
            | Uses::Functions(_)
            | Uses::RemovedJobKeys(_)
            | Uses::CountOver(_)
            | Uses::Job(_) => {
                // A periodic or dispatched run is a copy of its parent.
                let groups = self.cluster.groups().filter(|group| group.job.parent_id.is_empty());
                let groups = groups.map(|group| InGroup { upgrade: self, change, group });
                groups.flat_map(|group| group.find(uses)).flatten().collect()
            }
            _ if self.cluster.scope.is_about_jobs() => Vec::new(),
            Uses::Policy(flaw) => self.in_policies(*flaw).unwrap_or_default(),
            Uses::ClientsBefore(first) => self.clients_before(first.0[0]),
            _ => {
                let agents = self.agents_before(change);
                agents.flat_map(|agent| agents::find(self.cluster, agent, uses)).flatten().collect()
            }
        }
    }

    fn clients_before(&self, first: [u64; 3]) -> Vec<Use<'_>> {
        let old =
            self.agents.iter().filter(|agent| agent.release < first && agent.server.is_none());
        let found = old.filter_map(|agent| {
            let seen = format!("{} runs {}", agent.name, agent.node?.version);
            Some(Use::new(Place::of(agent), nomad::nodes(), seen))
        });
        found.collect()
    }

    fn in_policies(&self, flaw: Flaw) -> Seen<Vec<Use<'_>>> {
        let cluster = self.cluster;
        let Some(policies) = cluster.find(nomad::own_policies())? else { return Ok(Vec::new()) };
        let sees_all = |it: &Token| it.r#type == "management" || it.accessor == Token::ACLS_OFF;
        if !cluster.find(nomad::token()).is_ok_and(|token| token.is_none_or(sees_all)) {
            let failure =
                Failure::new(FailureKind::Denied, "the Nomad token sees only its own policies");
            cluster
                .mark_not_checked("Nomad's ACL policies", failure.remedy("use a management token"));
        }
        let found = policies.iter().filter_map(|policy| {
            let flaws = cluster.get(nomad::policy_flaws(&policy.name)).ok()?;
            let (_, line) = flaws.0.iter().find(|(found, _)| *found == flaw)?;
            let seen = format!("policy {} has this on line {line}", policy.name);
            Some(Use::new(Place::Policy(&policy.name), nomad::policy(&policy.name), seen))
        });
        Ok(found.collect())
    }
}
