//! Where a group could run. Compares every node with every requirement, as the scheduler does.

mod blame;
mod capacity;
mod constraint;
mod demand;
mod device;
mod displaced;
mod distinct;
mod eviction;
mod fit;
mod host_volume;
mod need;
mod offers;
mod outcome;
mod packing;
mod ports;
mod relocation;
mod suitable;
mod supply;
mod volume;

use std::rc::Rc;

pub use blame::Blame;
pub use constraint::{Test, resolve};
pub use demand::{Demand, waits_for_disk};
pub use displaced::{Displaced, Replacement, migrated_at_once};
pub use eviction::may_evict;
pub use need::{Actual, CsiProblem, Dependency, Need, Resource, Unmet, VolumeProblem, Written};
pub use outcome::{Fit, Outcome, Relocation, Rivalry, Usage};
pub use relocation::Planner;
pub use suitable::suitable_nodes;
use supply::Share;
pub use supply::Supply;

use crate::facts::{Cluster, Group, Seen, all_seen};
use crate::parse::version::at_least;
use crate::snapshot::nomad::NodeStub;

pub struct Placement {
    pub demand: Demand,
    /// For a system job, only the nodes that do not run the job.
    pub rows: Vec<Row>,
}

/// The result for one node.
pub struct Row {
    pub id: String,
    pub name: String,
    pub unmet: Vec<Unmet>,
    /// How many more allocations fit on the node.
    pub room: usize,
    /// What prevents more than `room` allocations from fitting.
    pub limits: Vec<Unmet>,
}

impl Placement {
    /// `None` for a group that is not waiting for a node.
    pub fn of(cluster: &Cluster, group: Group) -> Seen<Option<Rc<Self>>> {
        // Proposed jobs can share an ID, so a group is identified by its memory address.
        let found = cluster.cached(&format!("placement {:p}", group.spec), || {
            let Some(demand) = Demand::of(cluster, group)? else { return Ok(None) };
            let placement = Self::evaluate(cluster, group, demand)?;
            let canaries = match placement.lacks_room() {
                false => Demand::of_next_canaries(cluster, group)?,
                true => None,
            };
            let canaries =
                canaries.map(|demand| Self::evaluate(cluster, group, demand)).transpose()?;
            Ok(Some(Rc::new(canaries.filter(Self::lacks_room).unwrap_or(placement))))
        });
        // No other check shows whether an unsubmitted job would run, so this data is required.
        let found = found.inspect_err(|gap| {
            if group.job.proposed {
                cluster.require(gap);
            }
        })?;
        Ok((*found).clone())
    }

    fn evaluate(cluster: &Cluster, group: Group, demand: Demand) -> Seen<Self> {
        let version = cluster.server_version().ok();
        let request = PlacementRequest { cluster, group, demand: &demand, version, index: None };
        let needs = fit::Needs::of(&request)?;
        let nodes = cluster.nodes()?.iter().filter(|node| !demand.served.contains(&node.id));
        let mut rows = all_seen(nodes.map(|node| request.row(&needs, node)))?;
        rows.sort_by(|a, b| a.name.cmp(&b.name));
        distinct::apply_property_limits(&request, &mut rows)?;
        Ok(Self { demand, rows })
    }

    pub fn room(&self) -> usize {
        self.rows.iter().fold(0, |sum, row| row.room.saturating_add(sum))
    }

    /// Whether nclu finds that at least one allocation cannot be placed.
    pub fn lacks_room(&self) -> bool {
        match self.demand.wanted {
            Some(wanted) => self.room() < wanted,
            None => {
                self.runs_nowhere()
                    || self.rows.iter().any(|row| row.is_targeted() && row.room == 0)
            }
        }
    }

    pub fn runs_nowhere(&self) -> bool {
        self.demand.running == 0 && self.demand.served.is_empty() && self.room() == 0
    }
}

impl Row {
    /// Whether one more allocation of any group would fit on one node.
    pub fn of(cluster: &Cluster, group: Group, node: &NodeStub) -> Seen<Self> {
        let demand = Demand { wanted: Some(1), ..Demand::default() };
        let version = cluster.server_version().ok();
        let request = PlacementRequest { cluster, group, demand: &demand, version, index: None };
        request.row(&fit::Needs::of(&request)?, node)
    }

    fn without_room(node: &NodeStub, unmet: Vec<Unmet>) -> Self {
        Self { id: node.id.clone(), name: node.name.clone(), unmet, room: 0, limits: vec![] }
    }

    /// Whether a system job is clearly intended to run on this node.
    pub fn is_targeted(&self) -> bool {
        !self.unmet.iter().any(|unmet| unmet.need.selects() || unmet.by_design)
    }

    fn lacks(&self, test: impl Fn(&Need) -> bool) -> usize {
        self.unmet.iter().filter(|unmet| test(&unmet.need)).count()
    }
}

/// A group that needs nodes, with the context to evaluate them.
struct PlacementRequest<'a> {
    cluster: &'a Cluster<'a>,
    group: Group<'a>,
    demand: &'a Demand,
    version: Option<&'a str>,
    /// The index of the one allocation to place. `None` for any index that is open.
    index: Option<usize>,
}

impl PlacementRequest<'_> {
    /// Whether the scheduler is at least this release. An unknown version counts as the newest.
    fn since(&self, release: [u64; 3]) -> bool {
        self.version.is_none_or(|version| at_least(version, release))
    }

    fn is_cluster_large(&self) -> bool {
        self.cluster.nodes().is_ok_and(|nodes| nodes.len() > 100)
            && !self.cluster.scope.asks_every_node
    }

    fn row(&self, needs: &fit::Needs, stub: &NodeStub) -> Seen<Row> {
        let mut row = Row::without_room(stub, needs.of_stub(stub));
        // A healthy system job skips nodes on purpose. Avoid one API request per skipped node.
        let is_excluded = |row: &Row| self.demand.wanted.is_none() && !row.is_targeted();
        if is_excluded(&row) && !self.demand.served.is_empty() {
            return Ok(row);
        }
        let node = self.cluster.node(&stub.id)?;
        row.unmet.extend(needs.of_node(node)?);
        if !is_excluded(&row) {
            let bounds = match self.is_cluster_large() && !row.unmet.is_empty() {
                // What runs on an unsuitable node changes nothing, and is the costliest read.
                true => capacity::bounds_beside(&[], self, node)?,
                false => capacity::bounds(self, node)?,
            };
            let least = bounds.iter().map(|bound| bound.room).min().unwrap_or(usize::MAX);
            let tightest =
                bounds.into_iter().filter(|bound| bound.room == least).map(|bound| bound.unmet);
            if least == 0 {
                row.unmet.extend(tightest)
            } else {
                row.limits.extend(tightest)
            }
            row.room = if row.unmet.is_empty() { least } else { 0 };
        }
        row.unmet.shrink_to_fit();
        Ok(row)
    }
}
