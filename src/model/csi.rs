//! A CSI plugin's instances, recounted from jobs and allocations.

use std::collections::BTreeMap;
use std::fmt;

use crate::facts::{Cluster, Group, JobKey, Seen, all_seen};
use crate::model::task::failure::unreplaced_allocs;
use crate::snapshot::nomad::Plugin;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PluginType {
    Controller,
    Node,
}

impl fmt::Display for PluginType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Controller { "controller" } else { "node" })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Counts {
    pub healthy: i64,
    pub expected: i64,
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.healthy, self.expected)
    }
}

/// The counts for either the controllers or the nodes of one plugin.
pub struct PluginCount<'s> {
    pub side: PluginType,
    pub stored: Counts,
    pub real: Counts,
    /// How many of the plugin's allocations run, whether or not they are healthy.
    pub running: i64,
    /// The groups that currently declare the plugin.
    pub groups: Vec<Group<'s>>,
    /// For each job, the count that Nomad has stored and the real count. Nomad before 0.12.4
    /// stores no count.
    pub by_job: BTreeMap<JobKey, (Option<i64>, i64)>,
    /// Instances are being deployed or stopped, so the counts will change.
    pub is_changing: bool,
    /// An instance has just been placed, and may not have registered yet.
    pub is_fresh: bool,
}

impl PluginCount<'_> {
    pub fn is_down(&self) -> bool {
        self.real.healthy < self.real.expected
    }

    pub fn is_stale(&self) -> bool {
        !self.groups.is_empty() && !self.is_changing && !self.is_down() && self.stored != self.real
    }
}

/// A plugin's job can be in any namespace, so all namespaces must be readable.
pub fn plugin_count<'s>(cluster: &Cluster<'s>, plugin: &Plugin) -> Seen<[PluginCount<'s>; 2]> {
    cluster.sees_namespace(None)?;
    Ok([
        count_side(cluster, plugin, PluginType::Controller)?,
        count_side(cluster, plugin, PluginType::Node)?,
    ])
}

fn count_side<'s>(
    cluster: &Cluster<'s>,
    plugin: &Plugin,
    side: PluginType,
) -> Seen<PluginCount<'s>> {
    let (healthy, expected, instances, jobs) = match side {
        PluginType::Controller => (
            plugin.controllers_healthy,
            plugin.controllers_expected,
            &plugin.controllers,
            &plugin.controller_jobs,
        ),
        PluginType::Node => {
            (plugin.nodes_healthy, plugin.nodes_expected, &plugin.nodes, &plugin.node_jobs)
        }
    };
    // A monolith whose plugin has no controller service never shows as a controller.
    let is_absent =
        side == PluginType::Controller && !plugin.controller_required && instances.is_empty();
    let declares = |group: &Group| {
        let mut declared = group
            .tasks
            .iter()
            .filter_map(|task| task.csi_plugin.as_ref())
            .filter(|task| task.id == plugin.id);
        declared.any(|task| {
            task.r#type == side.to_string() || (task.r#type == "monolith" && !is_absent)
        })
    };
    let groups: Vec<_> =
        cluster.all_jobs()?.into_iter().flat_map(Group::all_of).filter(declares).collect();

    let stored = jobs.iter().flat_map(|(namespace, jobs)| {
        jobs.iter().map(|(id, job)| (JobKey::new(namespace, id), (Some(job.expected), 0)))
    });
    let mut by_job: BTreeMap<_, _> = stored.collect();
    let (mut is_changing, mut is_fresh) = (false, false);
    let mut running = 0;
    for &group in &groups {
        let allocs = cluster.allocs_of(group)?;
        let wanted = match group.job.is_system() {
            true => {
                allocs.iter().filter(|alloc| alloc.is_live()).count()
                    + unreplaced_allocs(cluster, group)?.len()
            }
            false => group.count,
        };
        by_job.entry(group.job_key()).or_default().1 += wanted as i64;
        running += allocs.iter().filter(|alloc| alloc.is_running()).count() as i64;
        is_fresh |=
            allocs.iter().any(|alloc| alloc.is_live() && cluster.is_fresh(alloc.create_time));
        is_changing |= allocs.iter().any(|alloc| !alloc.has_ended() && !alloc.is_live())
            || cluster.deployment_of(group.job)?.is_some_and(|deployment| deployment.is_active());
    }

    let healthy_allocs = all_seen(
        instances
            .values()
            .filter(|instance| instance.healthy)
            .map(|instance| cluster.alloc(&instance.alloc_id)),
    )?;
    let serving = healthy_allocs
        .into_iter()
        .flatten()
        .filter(|alloc| alloc.client_status == "running")
        .count();
    let real =
        Counts { healthy: serving as i64, expected: by_job.values().map(|(_, real)| real).sum() };
    Ok(PluginCount {
        side,
        stored: Counts { healthy, expected },
        real,
        running,
        groups,
        by_job,
        is_changing,
        is_fresh,
    })
}
