//! The rules, one to a file, in families. Each is a plain function of a snapshot.

pub mod address;
pub mod agent;
mod agent_setting;
mod agent_steps;
#[cfg(test)]
mod causes;
pub mod config;
pub mod connect;
mod consul_outage;
pub mod csi;
pub mod deployment;
#[cfg(test)]
mod failed_reads;
mod firewall;
#[cfg(test)]
mod followed;
pub mod for_each;
pub mod host_network;
pub mod identity;
pub mod job_file;
pub mod node;
pub mod placement;
pub mod registry;
pub mod server;
mod set_by;
#[cfg(test)]
mod signs;
#[cfg(test)]
mod snapshots;
pub mod task;
pub mod template;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tokens;
mod underlined;
pub mod unplaced;
mod unplaced_steps;
pub mod upgrade;
pub mod what_if;

use crate::facts::{Cluster, Seen};
use crate::finding::Fault;
use crate::text::prose::plain;

/// In the order in which findings of the same weight are reported.
pub const FAMILIES: &[Family] = &[
    server::FAMILY,
    agent::FAMILY,
    node::FAMILY,
    config::FAMILY,
    host_network::FAMILY,
    csi::FAMILY,
    placement::FAMILY,
    task::FAMILY,
    deployment::FAMILY,
    address::FAMILY,
    template::FAMILY,
    connect::FAMILY,
    identity::FAMILY,
    registry::FAMILY,
    job_file::FAMILY,
    what_if::FAMILY,
    upgrade::FAMILY,
];

/// What every rule file needs.
pub mod prelude {
    pub use serde_json::json;

    pub use super::agent_steps::AgentSteps;
    pub use super::{Rule, for_each};
    pub use crate::facts::{Cluster, Group, Seen, all_seen};
    pub use crate::finding::{Edit, Fault, Kind, Place, Risk, Severity, State, Step, Subject};
    pub use crate::snapshot::endpoints::{consul, nomad};
    pub use crate::text::near::{misspelled, nearest};
    pub use crate::text::prose::{count, duration, list};
}

pub struct Family {
    pub name: &'static str,
    pub title: &'static str,
    pub rules: &'static [Rule],
    /// Reads the data that the rules would need for a proposed job, so that a snapshot contains it.
    pub prefetch: fn(&Cluster),
}

impl Family {
    pub fn has(&self, rule: &str) -> bool {
        self.rules.iter().any(|member| member.id == rule)
    }
}

pub struct Rule {
    pub id: &'static str,
    /// One line, without a full stop.
    pub title: &'static str,
    /// These three say what is wrong and why, which similar cases are fine, and how to fix the
    /// fault.
    pub fault: &'static str,
    pub not_a_fault: &'static str,
    pub fix: &'static str,
    pub check: fn(&Cluster) -> Seen<Vec<Fault>>,
}

impl Rule {
    /// Runs the rule. The data that the rule could not read is recorded in the cluster's gaps.
    pub fn run(&self, cluster: &Cluster) -> Vec<Fault> {
        let faults = cluster.cached_for_rule(self.id, || (self.check)(cluster)).unwrap_or_default();
        faults
            .iter()
            .map(|fault| Fault { rule: self.id, ..add_parent_to_fix(cluster, fault.clone()) })
            .collect()
    }
}

/// A periodic or dispatched run cannot be edited, so the fix names the parent job.
fn add_parent_to_fix(cluster: &Cluster, mut fault: Fault) -> Fault {
    if let Some(parent) =
        fault.job_location.as_ref().and_then(|job_location| cluster.parent_of(&job_location.job))
    {
        fault.fix.text +=
            &plain(format!(" (if the job needs a change, edit its parent, {parent})"));
    }
    fault
}

pub fn all() -> impl Iterator<Item = &'static Rule> {
    FAMILIES.iter().flat_map(|family| family.rules)
}

pub fn family_of(rule: &str) -> Option<&'static Family> {
    FAMILIES.iter().find(|family| family.has(rule))
}
