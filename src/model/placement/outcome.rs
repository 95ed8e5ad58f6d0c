//! What becomes of displaced allocations, and what keeps them from the other nodes.

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexSet;
use itertools::Itertools;

use super::offers::{Move, Offers};
use super::packing::{Contest, Packing};
use super::{Demand, Displaced, Need, Placement, Resource, Row, Supply, distinct, fit};
use crate::facts::{Cluster, JobKey, Outage, Seen, all_seen};
use crate::text::prose::{count, list};

pub struct Relocation {
    /// For each [`Displaced`]. `None` if Nomad does not replace its allocations.
    pub outcomes: Vec<Option<Outcome>>,
    /// One of the ways in which the scheduler could place the allocations.
    pub example: Vec<NodeLoad>,
}

#[derive(Clone)]
pub struct Outcome {
    pub fit: Fit,
    /// Nodes that have room for at least one allocation.
    pub node_ids: Vec<String>,
    /// False if the answer was clear before all nodes were read.
    pub has_all_nodes: bool,
}

/// From best to worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// Whichever nodes the scheduler chooses, each allocation finds one.
    AnyOrder,
    /// There is room for all, but some of the scheduler's choices leave an allocation without it.
    IfPackedWell(Rivalry),
    Undecided(Rivalry),
    /// There is room only if the scheduler evicts allocations of some of these jobs.
    ByEviction(Vec<JobKey>),
    /// The group fits alone, but not together with its rivals.
    NotTogether(Rivalry),
    /// `index` is that of an allocation whose own volume keeps it from being placed.
    No {
        missing: usize,
        index: Option<usize>,
    },
}

/// Groups that compete for the same room.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rivalry {
    pub groups: Vec<String>,
    pub supplies: Vec<String>,
    pub deficit: Option<Deficit>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Deficit {
    pub unit: String,
    pub asked: i64,
    pub free: i64,
    /// See [`super::packing::Shortage::pieces`].
    pub pieces: Option<(i64, i64)>,
}

pub struct NodeLoad {
    pub name: String,
    /// The position of each [`Displaced`] that the node gets allocations of, and their number.
    pub takes: BTreeMap<usize, usize>,
    pub memory: Usage,
    pub cpu: Usage,
}

pub struct Usage {
    pub before: i64,
    pub after: i64,
    pub total: i64,
}

impl Fit {
    pub fn is_impossible(&self) -> bool {
        matches!(self, Self::NotTogether(_) | Self::No { .. })
    }
}

impl Outcome {
    pub(super) fn new(fit: Fit) -> Self {
        Self { fit, node_ids: Vec::new(), has_all_nodes: true }
    }

    /// Combines the outcomes of two allocations of one group.
    pub(super) fn and(self, other: Self) -> Self {
        let fit = match (self.fit, other.fit) {
            (Fit::No { missing, index }, Fit::No { missing: more, .. }) => {
                Fit::No { missing: missing + more, index }
            }
            (one, other) => one.max(other),
        };
        let node_ids = self.node_ids.into_iter().chain(other.node_ids).unique().collect();
        Self { fit, node_ids, has_all_nodes: self.has_all_nodes && other.has_all_nodes }
    }
}

impl Rivalry {
    pub(super) fn of(contest: &Contest, moves: &[Move], supplies: &IndexSet<Supply>) -> Self {
        let groups = contest.kinds.iter().map(|&kind| moves[kind].group.to_string());
        let scarce =
            contest.shortage.as_ref().map_or(contest.supplies.clone(), |it| vec![it.supply]);
        Self {
            groups: groups.unique().collect(),
            supplies: scarce.into_iter().map(|at| supplies[at].to_string()).unique().collect(),
            deficit: contest.shortage.as_ref().map(|it| Deficit {
                unit: supplies[it.supply].unit(),
                asked: it.asked,
                free: it.free,
                pieces: it.pieces,
            }),
        }
    }
}

impl fmt::Display for Rivalry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let groups = list(&self.groups);
        match &self.deficit {
            None => write!(f, "the allocations of {groups} compete for {}", list(&self.supplies)),
            Some(Deficit { unit, asked, free, pieces: None }) => write!(
                f,
                "the allocations of {groups} need {asked} {unit}. Their suitable nodes have \
                 {free} free, which is {} too little",
                asked - free
            ),
            Some(Deficit { unit, pieces: Some((size, pieces)), .. }) => write!(
                f,
                "the allocations of {groups} each need at least {size} {unit}. Their suitable \
                 nodes have that much free for only {}",
                count(*pieces as usize, "allocation")
            ),
        }
    }
}

impl NodeLoad {
    /// `owners` has the position of the [`Displaced`] of each kind to place.
    pub(super) fn example(
        cluster: &Cluster,
        offers: &Offers,
        packing: &Packing,
        owners: &[usize],
    ) -> Seen<Vec<Self>> {
        let placed = packing.example(&(0..owners.len()).collect_vec());
        let by_node = placed.into_iter().into_group_map_by(|(_, offer)| offer.node);
        let loads = by_node.into_iter().map(|(node, placed)| {
            let node = cluster.node(&offers.nodes[node].id)?;
            let (all, reserved) = (&node.node_resources, &node.reserved_resources);
            let usage = |resource, total: i64| {
                let claims = placed.iter().flat_map(|(_, offer)| &offer.claims);
                let claims = claims.map(|&(stock, amount)| (&packing.stocks[stock], amount));
                let claims = claims
                    .filter(|(it, _)| offers.supplies[it.supply] == Supply::Resource(resource));
                let (free, added) =
                    claims.fold((total, 0), |(_, sum), (it, amount)| (it.free, sum + amount));
                Usage { before: total - free, after: total - free + added, total }
            };
            Ok(Self {
                name: node.name.clone(),
                takes: placed.iter().counts_by(|&(kind, _)| owners[kind]).into_iter().collect(),
                memory: usage(Resource::Memory, all.memory.mb.saturating_sub(reserved.memory.mb)),
                cpu: usage(
                    Resource::Cpu,
                    all.cpu.cpu_shares.saturating_sub(reserved.cpu.cpu_shares),
                ),
            })
        });
        Ok(all_seen(loads)?.into_iter().sorted_by(|a, b| a.name.cmp(&b.name)).collect())
    }
}

impl Placement {
    /// Compares the nodes that an outage leaves with a displaced group, as if no other group moved.
    pub fn after(
        cluster: &Cluster,
        outage: &Outage,
        displaced: &Displaced,
        index: Option<usize>,
    ) -> Seen<Self> {
        let count = if index.is_some() { 1 } else { displaced.allocs.len() };
        let replaced = cluster.allocs_in(outage)?.iter().map(|alloc| alloc.id.clone()).collect();
        let demand = Demand { wanted: Some(count), replaced, ..Demand::default() };
        let moved = Move { group: displaced.group, index, count };
        let request = moved.request(cluster, &demand, cluster.server_version().ok());
        let needs = fit::Needs::of(&request)?;
        // A node that the list already rules out is not worth a request.
        let (mut rows, mut ruled_out) = (Vec::new(), Vec::new());
        for node in cluster.nodes()?.iter().filter(|it| !outage.has_node(&it.id) && !it.is_down()) {
            let unmet = needs.of_stub(node);
            match unmet.iter().all(|unmet| unmet.need == Need::InService) {
                true => rows.push(request.row(&needs, node)),
                false => ruled_out.push(Row::without_room(node, unmet)),
            }
        }
        let mut rows = all_seen(rows)?;
        distinct::apply_property_limits(&request, &mut rows)?;
        rows.extend(ruled_out);
        rows.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self { demand, rows })
    }
}
