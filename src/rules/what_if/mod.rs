//! What a step would break. These rules find nothing unless the overlay has a step or a job file.

pub mod cannot_start;
pub mod data_left;
pub mod drain_waits;
pub mod next_run;
pub mod no_place;
pub mod node_critical;
pub mod place_unsure;
pub mod plugin_lost;
pub mod quorum_lost;
pub mod replaced_late;
pub mod service_lost;
#[cfg(test)]
pub mod testing;
pub mod user_affected;

use super::Family;
use super::deployment::revert::skip_delay;
use super::for_each::Faults;
use super::prelude::*;
use crate::facts::{Outage, WhatIf};
use crate::model::placement::{Displaced, Fit, Outcome, Relocation};
use crate::model::what_if::Fates;

pub const FAMILY: Family = Family {
    name: "what-if",
    title: "Planned steps",
    rules: &[
        quorum_lost::RULE,
        node_critical::RULE,
        no_place::RULE,
        cannot_start::RULE,
        place_unsure::RULE,
        replaced_late::RULE,
        next_run::RULE,
        service_lost::RULE,
        plugin_lost::RULE,
        user_affected::RULE,
        data_left::RULE,
        drain_waits::RULE,
    ],
    prefetch: |_| {},
};

/// One group that has to leave the nodes of an outage.
pub struct Case<'a> {
    cluster: &'a Cluster<'a>,
    outage: &'a Outage,
    displaced: &'a Displaced<'a>,
    group: Group<'a>,
    /// `None` if the allocations are not replaced, or if nclu could not read enough.
    outcome: Option<&'a Outcome>,
}

fn for_each_displaced<F: Faults>(
    cluster: &Cluster,
    check: impl Fn(&Case) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    let Some(outage) = cluster.outage() else { return Ok(Vec::new()) };
    let relocation = Relocation::of(cluster, outage).ok();
    for_each::of(Displaced::by(cluster, outage)?.iter().enumerate(), |(at, displaced)| {
        let outcome = relocation.as_ref().and_then(|it| it.outcomes[at].as_ref());
        check(&Case { cluster, outage, displaced, group: displaced.group, outcome })
    })
}

impl Case<'_> {
    fn fit(&self) -> Option<&Fit> {
        self.outcome.map(|outcome| &outcome.fit)
    }

    /// A fault of the group, with its allocations on the nodes as evidence.
    fn fault(&self, severity: Severity, summary: String) -> Fault {
        let allocs = count(self.displaced.allocs.len(), "allocation");
        let running = format!("{} has {allocs} on {}", self.group, list(self.displaced.nodes()));
        Fault::new(severity, self.group, summary)
            .also(self.displaced.nodes().map(Subject::node))
            .seen(nomad::allocs(), running)
    }

    fn with_revert(&self, fault: Fault, version: u64) -> Fault {
        let (key, number) = (self.group.job_key(), version.to_string());
        let text = format!("first go back to version {version}, or deploy a version that works");
        fault
            .fix(Risk::RestartsTasks, text)
            .command(key.command(&["job", "revert"], &["-detach", &key.id, &number]))
            .steps(skip_delay(self.cluster, self.group.job))
    }

    fn job_source(&self) -> String {
        nomad::job(&self.group.job.id, &self.group.job_key().namespace).to_string()
    }
}

/// For the rules on what other jobs depend on. `lose --each` leaves those out.
fn with_fates<'a>(
    cluster: &'a Cluster<'a>,
    check: impl FnOnce(&Fates<'a>) -> Seen<Vec<Fault>>,
) -> Seen<Vec<Fault>> {
    match cluster.what_if() {
        Some(WhatIf::LoseEach | WhatIf::Upgrade(_)) => Ok(Vec::new()),
        None if cluster.proposed_files().is_empty() => Ok(Vec::new()),
        _ => check(&Fates::of(cluster, |group| cannot_start::is_certain(cluster, group))?),
    }
}

/// The step, as the subject of a sentence. `group` is one that the step takes away.
fn step(cluster: &Cluster, group: Option<Group>) -> String {
    match (cluster.what_if(), group) {
        (Some(WhatIf::Outage(outage)), _) => outage.to_string(),
        (Some(WhatIf::Stop(job)), _) => format!("stopping {job}"),
        (_, Some(group)) => format!("the new version of {}", group.job_key()),
        (_, None) => "the step".to_owned(),
    }
}
