//! The nodes on which a group could run at all, once they have room and take work.

use itertools::Itertools;

use super::{Demand, Need, PlacementRequest, Unmet, fit};
use crate::facts::{Cluster, Group, Seen, all_seen};
use crate::snapshot::nomad::NodeStub;

/// Stops reading nodes when it has found `enough` of them.
pub fn suitable_nodes<'a>(
    cluster: &Cluster,
    group: Group,
    among: impl Iterator<Item = &'a NodeStub>,
    enough: usize,
) -> Seen<Vec<&'a NodeStub>> {
    let demand = Demand { wanted: Some(1), ..Demand::default() };
    let version = cluster.server_version().ok();
    let request = PlacementRequest { cluster, group, demand: &demand, version, index: None };
    let needs = fit::Needs::of(&request)?;
    let may_pass =
        |unmet: &[Unmet]| unmet.iter().all(|it| it.temporary || it.need == Need::InService);
    let mut candidates = among.filter(|node| may_pass(&needs.of_stub(node)));
    let (mut found, mut at_once) = (Vec::new(), enough);
    while found.len() < enough {
        let nodes = candidates.by_ref().take(at_once).collect_vec();
        if nodes.is_empty() {
            break;
        }
        let rows = all_seen(nodes.iter().map(|node| request.row(&needs, node)))?;
        found.extend(nodes.iter().zip(rows).filter(|(_, row)| may_pass(&row.unmet)).map(|it| it.0));
        at_once *= 8;
    }
    Ok(found)
}
