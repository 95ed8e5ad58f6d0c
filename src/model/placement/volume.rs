//! A group's volume requests, and the rules for CSI volumes.

use itertools::Itertools;

use super::constraint::is_known;
use super::{CsiProblem, Need, PlacementRequest, Share, Supply, Unmet, host_volume};
use crate::facts::{JobKey, Seen, all_seen};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Node, Topology, Volume, VolumeRequest};

/// Each volume request, with its possible source names. A node must have one of the names.
pub struct Volumes<'a> {
    placement: &'a PlacementRequest<'a>,
    requests: Vec<(&'a VolumeRequest, Vec<String>)>,
}

impl<'a> Volumes<'a> {
    pub(super) fn of(placement: &'a PlacementRequest<'a>) -> Seen<Self> {
        let requests =
            placement.group.spec.volumes.values().filter(|request| is_known(&request.source));
        let requests =
            all_seen(requests.map(|request| Ok((request, sources(placement, request)?))))?;
        Ok(Self { placement, requests })
    }

    pub fn unmet_on(&self, node: &Node) -> Seen<Vec<Unmet>> {
        let mut unmet = Vec::new();
        for (request, sources) in &self.requests {
            let problems = all_seen(sources.iter().map(|source| match request.r#type.as_str() {
                "csi" => self.csi(request, source, node),
                _ => Ok(host_volume::unmet(self.placement, request, source, node)),
            }))?;
            let problems: Option<Vec<_>> = problems.into_iter().collect();
            unmet.extend(problems.into_iter().flatten().next());
        }
        Ok(unmet)
    }

    /// How many more volumes each of the group's CSI plugins allows on a node that suits the group.
    pub fn plugin_limits(&self, node: &Node) -> Seen<Vec<Share>> {
        let requests = self.requests.iter().filter(|(request, _)| request.r#type == "csi");
        let sources = requests.filter_map(|(_, sources)| sources.first());
        let volumes = all_seen(sources.map(|id| csi_volume(self.placement, id)))?;
        let plugins = volumes.into_iter().flatten().map(|volume| &volume.plugin_id).sorted();
        all_seen(plugins.dedup_with_count().map(|(volumes, id)| {
            let limit = node.csi_plugins.get(id).map_or(0, |it| it.node_info.max_volumes);
            let free = limit.saturating_sub(self.mounted_count(id, node)?).max(1);
            let asked = free.min(volumes as i64);
            Ok(Share { supply: Supply::CsiVolumes(id.clone()), free, asked })
        }))
    }

    fn csi(&self, request: &VolumeRequest, id: &str, node: &Node) -> Seen<Option<Unmet>> {
        let need = |plugin: &str, problem| Need::CsiVolume {
            id: id.to_owned(),
            plugin: plugin.to_owned(),
            problem,
        };
        let Some(volume) = csi_volume(self.placement, id)? else {
            return Ok(Some(need("", CsiProblem::NotFound).unmet("the volume does not exist")));
        };
        let name = &volume.plugin_id;
        let (problem, has) = match node.csi_plugins.get(name) {
            None => (CsiProblem::NodePlugin, format!("no node plugin \"{name}\"")),
            Some(plugin) if !plugin.healthy => {
                (CsiProblem::NodePlugin, format!("node plugin \"{name}\" is unhealthy"))
            }
            Some(_) if !volume.schedulable => {
                (CsiProblem::ControllerDown, format!("plugin \"{name}\" has no healthy controller"))
            }
            Some(plugin) if !self.reaches(volume, &plugin.node_info.accessible_topology) => {
                (CsiProblem::Topology, plugin.node_info.accessible_topology.to_string())
            }
            Some(plugin) if self.mounted_count(name, node)? >= plugin.node_info.max_volumes => (
                CsiProblem::NodePlugin,
                format!("at its limit of {} volumes", plugin.node_info.max_volumes),
            ),
            Some(_) => match self.other_writer(request, volume)? {
                Some(writer) => (CsiProblem::Claimed, format!("claimed by {writer}")),
                None => return Ok(None),
            },
        };
        Ok(Some(need(name, problem).unmet(has)))
    }

    fn reaches(&self, volume: &Volume, node: &Topology) -> bool {
        let within = |zone: &Topology| match self.placement.since([1, 9, 4]) {
            true => zone.segments.iter().all(|(key, value)| node.segments.get(key) == Some(value)),
            false => zone.segments == node.segments,
        };
        volume.topologies.iter().flatten().next().is_none()
            || volume.topologies.iter().flatten().any(within)
    }

    fn mounted_count(&self, plugin: &str, node: &Node) -> Seen<i64> {
        let cluster = self.placement.cluster;
        let in_use = cluster
            .get(nomad::volumes())?
            .iter()
            .filter(|v| v.plugin_id == plugin && v.is_claimed());
        let volumes = all_seen(
            in_use.map(|volume| cluster.get(nomad::volume(&volume.id, &volume.namespace))),
        )?;
        let here = cluster.allocs_on(&node.id)?;
        let here: Vec<_> = here
            .iter()
            .filter(|alloc| alloc.is_live() && !self.placement.demand.replaced.contains(&alloc.id))
            .collect();
        let is_here =
            |volume: &&&Volume| volume.claims().any(|id| here.iter().any(|alloc| alloc.id == id));
        Ok(volumes.iter().filter(is_here).count() as i64)
    }

    /// The scheduler ignores a job's own claims. The client handles those claims.
    fn other_writer(&self, request: &VolumeRequest, listed: &Volume) -> Seen<Option<String>> {
        if request.read_only
            || listed.access_mode == "multi-node-multi-writer"
            || !listed.is_claimed()
        {
            return Ok(None);
        }
        let cluster = self.placement.cluster;
        for id in cluster.get(nomad::volume(&listed.id, &listed.namespace))?.write_allocs.keys() {
            match cluster.alloc(id)? {
                Some(alloc) if JobKey::from(alloc) == self.placement.group.job_key() => {}
                Some(alloc) => {
                    return Ok(Some(format!(
                        "{} allocation {} of {}",
                        alloc.client_status,
                        alloc.short_id(),
                        JobKey::from(alloc)
                    )));
                }
                None => return Ok(Some("an allocation that no longer exists".to_owned())),
            }
        }
        Ok(None)
    }
}

fn csi_volume<'a>(placement: &PlacementRequest<'a>, id: &str) -> Seen<Option<&'a Volume>> {
    let namespace = placement.group.job_key().namespace;
    let found = placement
        .cluster
        .get(nomad::volumes())?
        .iter()
        .find(|volume| volume.id == id && volume.namespace == namespace);
    if found.is_none() {
        placement.cluster.sees_namespace(Some(&namespace))?;
    }
    Ok(found)
}

/// With `per_alloc`, each index has its own volume. A missing volume blocks the group.
fn sources(placement: &PlacementRequest, request: &VolumeRequest) -> Seen<Vec<String>> {
    const MAX_INDEXES: usize = 1000;
    if !request.per_alloc {
        return Ok(vec![request.source.clone()]);
    }
    if let Some(index) = placement.index {
        return Ok(vec![format!("{}[{index}]", request.source)]);
    }
    let cluster = placement.cluster;
    let placed = cluster.allocs_of(placement.group)?;
    let placed: Vec<_> = placed
        .iter()
        .filter(|alloc| alloc.is_live() && !placement.demand.replaced.contains(&alloc.id))
        .collect();
    let indexes = (0..placement.group.count.min(MAX_INDEXES)).map(|index| format!("[{index}]"));
    let open = indexes.filter(|index| !placed.iter().any(|alloc| alloc.name.ends_with(index)));
    let names = open.map(|index| format!("{}{index}", request.source)).collect_vec();
    for name in &names {
        let exists = match request.r#type.as_str() {
            "csi" => csi_volume(placement, name)?.is_some(),
            _ => all_seen(cluster.nodes()?.iter().map(|node| cluster.node(&node.id)))?
                .iter()
                .any(|node| node.host_volumes.contains_key(name)),
        };
        if !exists {
            return Ok(vec![name.clone()]);
        }
    }
    Ok(names)
}
