//! Static and dynamic host volumes. A node lists both kinds, and a dynamic volume has an ID.

use itertools::Itertools;

use super::constraint::is_known;
use super::need::{Bound, Holder};
use super::{Actual, Need, PlacementRequest, Supply, Unmet, VolumeProblem};
use crate::facts::{JobKey, Seen};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{DynamicVolume, Node, VolumeRequest};
use crate::text::prose::list;

const READER: &str = "single-node-reader-only";
const WRITER: &str = "single-node-writer";
const SINGLE_WRITER: &str = "single-node-single-writer";

pub(super) fn unmet(
    placement: &PlacementRequest,
    request: &VolumeRequest,
    name: &str,
    node: &Node,
) -> Option<Unmet> {
    let need = Need::HostVolume(name.to_owned());
    let Some(volume) = node.host_volumes.get(name) else {
        let has = format!("not defined (available: {})", list(node.host_volumes.keys().sorted()));
        return Some(Unmet { by_design: true, ..need.unmet(has) });
    };
    let problem = if !volume.id.is_empty() {
        // A volume that cannot be read is listed as not checked, and excludes no node.
        let read = nomad::host_volume(&volume.id, &placement.group.job_key().namespace);
        match placement.cluster.find(read).ok()? {
            Some(stored) => dynamic_problem(request, stored)?,
            None => VolumeProblem::NotInNamespace,
        }
    } else if request.sticky == Some(true) && placement.since([1, 10, 0]) {
        VolumeProblem::StickyOnStatic
    } else {
        return (volume.read_only && !request.read_only).then(|| need.unmet("read-only"));
    };
    // Another namespace may use the same name on nodes that a system job is not meant for.
    let by_design = problem == VolumeProblem::NotInNamespace;
    Some(Unmet { by_design, ..need.unmet(Actual::Volume(problem)) })
}

fn dynamic_problem(request: &VolumeRequest, stored: &DynamicVolume) -> Option<VolumeProblem> {
    if stored.state != "ready" {
        return Some(VolumeProblem::NotReady(stored.state.clone()));
    }
    let access = access_mode(request);
    let attachment = request.attachment_mode.as_deref().filter(|mode| !mode.is_empty());
    let describe = |access: &str, attachment: &str| format!("{access} as a {attachment}");
    let wanted = describe(access, attachment.unwrap_or("file-system"));
    let offered = stored.requested_capabilities.iter();
    let offered = offered.map(|it| describe(&it.access_mode, &it.attachment_mode)).collect_vec();
    if is_known(&wanted) && !offered.contains(&wanted) {
        return Some(VolumeProblem::NoCapability { wanted, offered });
    }
    let contradicting = if request.read_only { WRITER } else { READER };
    (access == contradicting).then(|| VolumeProblem::ReadOnlyDiffers(access.to_owned()))
}

fn access_mode(request: &VolumeRequest) -> &str {
    let written = request.access_mode.as_deref().filter(|mode| !mode.is_empty());
    written.unwrap_or(if request.read_only { READER } else { WRITER })
}

/// A request for a single writer needs a dynamic volume that no allocation writes to.
pub(super) fn writer_bounds(
    placement: &PlacementRequest,
    node: &Node,
    holders: &[Holder],
) -> Seen<Vec<Bound>> {
    let mut bounds = Vec::new();
    for request in placement.group.volumes.values() {
        let name = &request.source;
        let is_dynamic = node.host_volumes.get(name).is_some_and(|volume| !volume.id.is_empty());
        let is_plain = request.r#type != "csi" && !request.per_alloc;
        if !is_dynamic || !is_plain || access_mode(request) != SINGLE_WRITER {
            continue;
        }
        let writes = |other: &VolumeRequest| other.source == *name && !other.read_only;
        let mut writer = None;
        for (alloc, _) in holders {
            let group = placement.cluster.group_of(alloc)?;
            if group.is_some_and(|group| group.volumes.values().any(writes)) {
                writer = Some(JobKey::from(*alloc));
            }
        }
        if writer.is_some() || !request.read_only {
            let room = writer.is_none().into();
            let has = Actual::Volume(VolumeProblem::OneWriter(writer));
            let unmet = Unmet { temporary: true, ..Need::HostVolume(name.clone()).unmet(has) };
            let share = Supply::VolumeWriter(name.clone()).for_each_alloc(room);
            bounds.push(Bound { room, unmet, share });
        }
    }
    Ok(bounds)
}
