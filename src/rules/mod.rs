//! The rules, one to a file, in families. Each is a plain function of a snapshot.

pub mod each;
#[cfg(test)]
mod failed_reads;
#[cfg(test)]
mod risks;
#[cfg(test)]
mod snapshots;
#[cfg(test)]
pub mod testing;
pub mod unplaced;

use crate::finding::Fault;
use crate::model::{Cluster, JobKey, Seen};
use crate::snapshot::endpoints::nomad;
use crate::syntax::prose::plain;

/// Declares the families' modules, and `FAMILIES`.
macro_rules! families {
    ($($family:ident,)*) => {
        $(pub mod $family;)*
        pub const FAMILIES: &[Family] = &[$($family::FAMILY),*];
    };
}

/// Declares a family's rule modules, and `RULES`.
macro_rules! rules {
    ($($rule:ident,)*) => {
        $(mod $rule;)*
        const RULES: &[crate::rules::Rule] = &[$($rule::RULE),*];
    };
}

families! {
    server,
    node,
    config,
    host_network,
    csi,
    placement,
    task,
    deployment,
    address,
    template,
    connect,
    registry,
    job_file,
}

/// What every rule file needs.
pub mod prelude {
    pub use super::{Rule, each};
    pub use crate::finding::{Fault, Kind, Risk, Severity, State, Subject};
    pub use crate::model::{Cluster, Group, Seen, all_seen};
    pub use crate::snapshot::endpoints::{consul, nomad};
    pub use crate::syntax::near::{misspelt, nearest};
    pub use crate::syntax::prose::{count, duration, list};
}

pub struct Family {
    pub name: &'static str,
    pub title: &'static str,
    pub rules: &'static [Rule],
    /// Looks up what its rules could ask of a job that is not there yet, so that a snapshot has it.
    pub foresee: fn(&Cluster),
}

pub struct Rule {
    pub id: &'static str,
    /// One line, without a full stop.
    pub title: &'static str,
    /// What is wrong and why it happens, what looks like it and is fine, and how to mend it.
    pub fault: &'static str,
    pub not_a_fault: &'static str,
    pub fix: &'static str,
    pub check: fn(&Cluster) -> Seen<Vec<Fault>>,
}

impl Rule {
    /// What it could not see is in the cluster's gaps.
    pub fn run(&self, cluster: &Cluster) -> Vec<Fault> {
        let faults = cluster.on_behalf_of(self.id, || (self.check)(cluster)).unwrap_or_default();
        faults
            .iter()
            .map(|fault| Fault { rule: self.id, ..naming_parent(cluster, fault.clone()) })
            .collect()
    }
}

/// A periodic or dispatched run cannot be edited, so advice on its job has to say where that is.
fn naming_parent(cluster: &Cluster, mut fault: Fault) -> Fault {
    let spot = fault.spot.as_ref();
    let job = spot.and_then(|spot| cluster.peek(nomad::job(&spot.job.id, &spot.job.namespace)));
    if let Some(parent) = job.filter(|job| !job.parent_id.is_empty()).map(JobKey::origin) {
        fault.fix.text += &plain(format!(" (a change to the job belongs in its parent, {parent})"));
    }
    fault
}

pub fn all() -> impl Iterator<Item = &'static Rule> {
    FAMILIES.iter().flat_map(|family| family.rules)
}

pub fn family_of(rule: &str) -> Option<&'static Family> {
    FAMILIES.iter().find(|family| family.rules.iter().any(|member| member.id == rule))
}
