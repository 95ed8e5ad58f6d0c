//! What a step would break. These rules find nothing unless the overlay has a step or a job file.

pub mod data_left;
pub mod drain_waits;
pub mod no_place;
pub mod node_critical;
pub mod place_unsure;
pub mod plugin_lost;
pub mod quorum_lost;
pub mod service_lost;
#[cfg(test)]
pub mod testing;
pub mod user_affected;

use super::Family;
use super::for_each::Faults;
use super::prelude::*;
use crate::facts::{Outage, WhatIf};
use crate::model::placement::{Displaced, Fit, Relocation};
use crate::model::what_if::Fates;

pub const FAMILY: Family = Family {
    name: "what-if",
    title: "Planned steps",
    rules: &[
        quorum_lost::RULE,
        node_critical::RULE,
        no_place::RULE,
        place_unsure::RULE,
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
    fit: Option<&'a Fit>,
}

fn for_each_displaced<F: Faults>(
    cluster: &Cluster,
    check: fn(&Case) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    let Some(outage) = cluster.outage() else { return Ok(Vec::new()) };
    let relocation = Relocation::of(cluster, outage).ok();
    for_each::of(Displaced::by(cluster, outage)?.iter().enumerate(), |(at, displaced)| {
        let fit = relocation.as_ref().and_then(|it| Some(&it.outcomes[at].as_ref()?.fit));
        check(&Case { cluster, outage, displaced, group: displaced.group, fit })
    })
}

impl Case<'_> {
    /// A fault of the group, with its allocations on the nodes as evidence.
    fn fault(&self, severity: Severity, summary: String) -> Fault {
        let allocs = count(self.displaced.allocs.len(), "allocation");
        let running = format!("{} has {allocs} on {}", self.group, list(self.displaced.nodes()));
        Fault::new(severity, self.group, summary)
            .also(self.displaced.nodes().map(Subject::node))
            .seen(nomad::allocs(), running)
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
        _ => check(&Fates::of(cluster)?),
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
