//! The CSI plugins that a step would take away, and the groups that use their volumes.

use itertools::Itertools;

use super::{Fate, Fates};
use crate::facts::{Cluster, Group, Seen};
use crate::model::csi::PluginType;
use crate::parse::job::UNKNOWN;
use crate::snapshot::nomad::{NodePlugin, Plugin, PluginTask, Volume};

pub struct LostPlugin<'a> {
    pub id: &'a str,
    pub side: PluginType,
    /// The group that runs the plugin.
    pub group: Group<'a>,
    /// The volumes that would become unusable, on all nodes or on those of their users.
    pub volumes: Vec<&'a Volume>,
    pub users: Vec<(Group<'a>, &'a Volume)>,
}

impl<'a> LostPlugin<'a> {
    pub fn all(cluster: &Cluster<'a>, fates: &Fates<'a>) -> Seen<Vec<Self>> {
        let mut lost = Vec::new();
        for group in fates.groups(cluster)? {
            for task in plugin_tasks(group) {
                let sides = [PluginType::Controller, PluginType::Node].into_iter();
                let sides =
                    sides.filter(|&side| runs(task, side) && !is_proposed(cluster, task, side));
                for side in sides {
                    let plugin = cluster.plugins()?.into_iter().find(|plugin| plugin.id == task.id);
                    let Some(plugin) = plugin else { continue };
                    lost.extend(check(cluster, fates, plugin, side, group)?);
                }
            }
        }
        Ok(lost.into_iter().unique_by(|it| (it.id, it.side == PluginType::Node)).collect())
    }
}

/// `None` if the plugin keeps working wherever it is needed.
fn check<'a>(
    cluster: &Cluster<'a>,
    fates: &Fates,
    plugin: &'a Plugin,
    side: PluginType,
    group: Group<'a>,
) -> Seen<Option<LostPlugin<'a>>> {
    let ends = |instance: &NodePlugin| fates.of_alloc(&instance.alloc_id) == Fate::Ends;
    let is_lost = match side {
        PluginType::Controller => {
            let healthy = plugin.controllers.values().filter(|instance| instance.healthy);
            plugin.controller_required && healthy.map(ends).all_equal_value() == Ok(true)
        }
        // In an outage, the users leave the node together with its plugin.
        PluginType::Node => cluster.outage().is_none() && plugin.nodes.values().any(ends),
    };
    if !is_lost {
        return Ok(None);
    }
    let is_lost_everywhere = side == PluginType::Controller || plugin.nodes.values().all(ends);
    let (mut volumes, mut users) = (Vec::new(), Vec::new());
    for volume in cluster.volumes_of(&plugin.id)? {
        let known = users.len();
        for group in cluster.users_of(volume)? {
            let allocs = cluster.allocs_of_key(&group.job_key())?;
            let live = allocs.iter().filter(|it| it.is_live() && it.task_group == group.name);
            let is_hit = is_lost_everywhere
                || live.filter_map(|alloc| plugin.nodes.get(&alloc.node_id)).any(ends);
            if is_hit && group.count > 0 && !cluster.would_stop(group) {
                users.push((group, volume));
            }
        }
        volumes.extend((is_lost_everywhere || users.len() > known).then_some(volume));
    }
    Ok(Some(LostPlugin { id: &plugin.id, side, group, volumes, users }))
}

fn plugin_tasks<'a>(group: Group<'a>) -> impl Iterator<Item = &'a PluginTask> {
    group.spec.tasks.iter().filter_map(|task| task.csi_plugin.as_ref())
}

fn runs(task: &PluginTask, side: PluginType) -> bool {
    task.r#type == "monolith" || task.r#type == side.to_string()
}

fn is_proposed(cluster: &Cluster, running: &PluginTask, side: PluginType) -> bool {
    let groups = cluster.proposed_jobs().iter().flat_map(Group::all_of);
    let mut tasks = groups.filter(|group| group.count > 0).flat_map(plugin_tasks);
    tasks.any(|task| (task.id == running.id || task.id.contains(UNKNOWN)) && runs(task, side))
}
