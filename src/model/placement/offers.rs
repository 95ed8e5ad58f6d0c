//! Finds the nodes that have room for a group, and reads no more nodes than the caller asks for.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use indexmap::IndexSet;
use itertools::Itertools;

use super::packing::{Kind, Offer, Packing, Stock};
use super::{Demand, PlacementRequest, Supply, capacity, device, distinct, fit};
use crate::facts::{Cluster, Group, Outage, Seen, all_seen};
use crate::snapshot::nomad::{Alloc, NodeStub, TaskGroup};

/// Allocations of one group that need new nodes.
#[derive(Clone, Copy)]
pub(super) struct Move<'a> {
    pub group: Group<'a>,
    /// The allocation's index, if each allocation has its own volume.
    pub index: Option<usize>,
    pub count: usize,
}

type MoveKey = (*const TaskGroup, Option<usize>);

/// A [`super::Share`], with the supply's position in [`Offers::supplies`].
#[derive(Clone, Copy)]
struct Portion {
    supply: usize,
    free: i64,
    asked: i64,
}

/// The nodes with room among the first few candidates.
pub(super) struct Sample {
    pub nodes: Vec<usize>,
    pub has_all: bool,
}

/// What a node offers a group does not depend on the outage, so many outages share these results.
pub(super) struct Offers<'a> {
    cluster: &'a Cluster<'a>,
    version: Option<&'a str>,
    demand: Rc<Demand>,
    /// The nodes that take work. Those with few allocations come first, as they may have room.
    pub nodes: Vec<&'a NodeStub>,
    pub supplies: IndexSet<Supply>,
    portions: HashMap<(MoveKey, usize), Seen<Option<Vec<Portion>>>>,
    samples: HashMap<(MoveKey, usize), Seen<Rc<Sample>>>,
}

impl<'a> Offers<'a> {
    /// The room of the `evicted` allocations counts as free.
    pub fn new(cluster: &'a Cluster<'a>, evicted: HashSet<String>) -> Seen<Self> {
        let allocs = cluster.allocs()?.iter().filter(|alloc| !alloc.has_ended());
        let load = allocs.counts_by(|alloc| &alloc.node_id);
        let nodes = cluster.nodes()?.iter().filter(|node| node.takes_work());
        Ok(Self {
            cluster,
            version: cluster.server_version().ok(),
            demand: Rc::new(Demand { wanted: Some(1), replaced: evicted, ..Demand::default() }),
            nodes: nodes.sorted_by_cached_key(|node| (load.get(&node.id), &node.name)).collect(),
            supplies: IndexSet::new(),
            portions: HashMap::new(),
            samples: HashMap::new(),
        })
    }

    /// Reads at most `limit` nodes, and only those that the list of nodes does not rule out.
    pub fn sample(&mut self, moved: Move<'a>, limit: usize) -> Seen<Rc<Sample>> {
        let key = (moved.key(), limit);
        if !self.samples.contains_key(&key) {
            let sample = self.read_sample(moved, limit).map(Rc::new);
            self.samples.insert(key, sample);
        }
        self.samples[&key].clone()
    }

    /// The problem of placing all `moves` on these nodes.
    pub fn packing(
        &mut self,
        moves: &[Move<'a>],
        nodes: &BTreeSet<usize>,
        is_leaving: &dyn Fn(&Alloc) -> bool,
    ) -> Seen<Packing> {
        let nodes = nodes.iter().copied().collect_vec();
        all_seen(moves.iter().map(|&moved| self.evaluate(moved, &nodes)))?;
        let (mut packing, mut stocks) = (Packing::default(), HashMap::new());
        for moved in moves {
            let limits = distinct::property_limits(self.cluster, moved.group, is_leaving)?;
            let limits =
                limits.into_iter().map(|it| (self.supplies.insert_full(it.supply()).0, it));
            let limits = limits.collect_vec();
            let mut offers = Vec::new();
            'nodes: for &node in &nodes {
                let Some(portions) =
                    self.portions[&(moved.key(), node)].as_ref().map_err(Clone::clone)?
                else {
                    continue;
                };
                let mut places = portions.iter().map(|&it| (Place::Node(node), it)).collect_vec();
                for (supply, limit) in &limits {
                    let left =
                        self.cluster.required(|| limit.left_on(self.cluster, self.nodes[node]))?;
                    let Some((value, free @ 1..)) = left else { continue 'nodes };
                    let portion = Portion { supply: *supply, free: free as i64, asked: 1 };
                    places.push((Place::Value(value), portion));
                }
                let claims = places.into_iter().map(|(place, Portion { supply, free, asked })| {
                    let stock = stocks.entry((place, supply)).or_insert_with(|| {
                        let is_shared = matches!(place, Place::Value(_));
                        let is_overstated = self.supplies[supply].is_overstated();
                        packing.stocks.push(Stock { supply, free, is_shared, is_overstated });
                        packing.stocks.len() - 1
                    });
                    (*stock, asked)
                });
                offers.push(Offer { node, claims: claims.collect() });
            }
            packing.kinds.push(Kind { count: moved.count, offers });
        }
        Ok(packing)
    }

    pub fn is_in(&self, outage: &Outage, node: usize) -> bool {
        outage.has_node(&self.nodes[node].id)
    }

    fn read_sample(&mut self, moved: Move<'a>, limit: usize) -> Seen<Sample> {
        let (cluster, demand) = (self.cluster, self.demand.clone());
        let request = moved.request(cluster, &demand, self.version);
        let needs = cluster.required(|| fit::Needs::of(&request))?;
        let candidates = self.nodes.iter().positions(|node| needs.of_stub(node).is_empty());
        let candidates = candidates.take(limit).collect_vec();
        // While any node is still being read, evaluating the others would be wasted.
        cluster
            .required(|| all_seen(candidates.iter().map(|&at| cluster.node(&self.nodes[at].id))))?;
        self.evaluate(moved, &candidates)?;
        let has_all = candidates.len() < limit;
        let mut nodes = Vec::new();
        for node in candidates {
            let portions = self.portions[&(moved.key(), node)].as_ref().map_err(Clone::clone)?;
            nodes.extend(portions.is_some().then_some(node));
        }
        Ok(Sample { nodes, has_all })
    }

    fn evaluate(&mut self, moved: Move<'a>, nodes: &[usize]) -> Seen<()> {
        let is_new = |&&node: &&usize| !self.portions.contains_key(&(moved.key(), node));
        let new = nodes.iter().filter(is_new).collect_vec();
        if new.is_empty() {
            return Ok(());
        }
        let (cluster, demand) = (self.cluster, self.demand.clone());
        let request = moved.request(cluster, &demand, self.version);
        let needs = cluster.required(|| fit::Needs::of(&request))?;
        for &node in new {
            let portions = cluster.required(|| self.portions_on(&request, &needs, node));
            self.portions.insert((moved.key(), node), portions);
        }
        Ok(())
    }

    /// `None` if not even one allocation fits on the node.
    fn portions_on(
        &mut self,
        request: &PlacementRequest,
        needs: &fit::Needs,
        node: usize,
    ) -> Seen<Option<Vec<Portion>>> {
        if !needs.of_stub(self.nodes[node]).is_empty() {
            return Ok(None);
        }
        let node = self.cluster.node(&self.nodes[node].id)?;
        if !needs.of_node(node)?.is_empty() {
            return Ok(None);
        }
        let bounds = capacity::bounds(request, node)?;
        if bounds.iter().any(|bound| bound.room == 0) {
            return Ok(None);
        }
        let shares = bounds.into_iter().map(|bound| bound.share);
        let shares = shares.chain(device::mixed_models(request.group, node));
        let mut portions: Vec<Portion> = Vec::new();
        for share in shares.chain(needs.volumes.plugin_limits(node)?) {
            let supply = self.supplies.insert_full(share.supply).0;
            match portions.iter_mut().find(|portion| portion.supply == supply) {
                Some(portion) => portion.asked = portion.asked.saturating_add(share.asked),
                None => portions.push(Portion { supply, free: share.free, asked: share.asked }),
            }
        }
        Ok(Some(portions))
    }
}

/// Where a stock is: on one node, or on all nodes with one value of a property.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place<'a> {
    Node(usize),
    Value(&'a str),
}

impl<'a> Move<'a> {
    fn key(self) -> MoveKey {
        (self.group.spec, self.index)
    }

    pub fn request(
        self,
        cluster: &'a Cluster<'a>,
        demand: &'a Demand,
        version: Option<&'a str>,
    ) -> PlacementRequest<'a> {
        PlacementRequest { cluster, group: self.group, demand, version, index: self.index }
    }
}
