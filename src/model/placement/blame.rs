//! Selects the unmet needs that actually prevent the group from being placed.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Actual, Need, Placement, Row, Unmet};

/// One need, and the nodes on which the need blocks placement.
pub struct Blame<'a> {
    pub need: &'a Need,
    pub nodes: Vec<(&'a Row, &'a Unmet)>,
}

impl Blame<'_> {
    /// Whether the group could fit after other allocations have stopped.
    pub fn is_temporary(&self) -> bool {
        self.nodes.iter().any(|(_, unmet)| unmet.temporary)
    }

    /// Each value that the nodes have instead, most common first, with the nodes' names.
    pub fn values(&self) -> Vec<(&Actual, Vec<&str>)> {
        let mut values = IndexMap::<&Actual, Vec<&str>>::new();
        self.nodes
            .iter()
            .for_each(|(row, unmet)| values.entry(&unmet.has).or_default().push(&row.name));
        values.into_iter().sorted_by_key(|(_, nodes)| Reverse(nodes.len())).collect()
    }
}

impl Row {
    fn permanent_unmet(&self) -> impl Iterator<Item = &Unmet> {
        self.unmet.iter().filter(|unmet| !unmet.temporary)
    }

    /// How far the node is from being suitable. The job's selectors say which nodes were intended,
    /// so a failed selector weighs the most.
    pub fn distance(&self) -> [usize; 5] {
        let out_of_service = self.lacks(|need| *need == Need::InService);
        [
            self.lacks(|need| matches!(need, Need::Datacenter(_) | Need::Pool(_))),
            self.lacks(|need| matches!(need, Need::Constraint(_))),
            self.permanent_unmet().count() - out_of_service,
            out_of_service,
            self.unmet.len(),
        ]
    }

    fn is_only_out_of_service(&self) -> bool {
        self.distance()[..4] == [0, 0, 0, 1]
    }
}

impl Placement {
    /// Empty if everything can be placed, or if the suitable nodes are only out of service.
    pub fn blame(&self) -> Vec<Blame<'_>> {
        if !self.lacks_room() {
            return Vec::new();
        }
        if self.demand.wanted.is_none() && !self.runs_nowhere() {
            return group_by_need(
                self.rows.iter().filter(|row| row.is_targeted()).flat_map(obstacles),
            );
        }
        let suitable =
            self.rows.iter().filter(|row| row.permanent_unmet().next().is_none()).collect_vec();
        if !suitable.is_empty() {
            return self.blame_capacity(&suitable);
        }
        let Some(closest) = self.closest().filter(|row| !row.is_only_out_of_service()) else {
            return Vec::new();
        };
        // The other unmet needs of a node in the wrong datacenter or pool are not relevant.
        let is_location = |need: &Need| matches!(need, Need::Datacenter(_) | Need::Pool(_));
        let blamed = obstacles(closest)
            .map(|(_, unmet)| &unmet.need)
            .filter(|need| **need != Need::InService);
        let blamed =
            blamed.filter(|need| closest.distance()[0] == 0 || is_location(need)).collect_vec();
        let peers = self.rows.iter().filter(|row| row.distance()[..2] == closest.distance()[..2]);
        let peers = peers.filter(|row| row.distance()[3] <= closest.distance()[3]);
        group_by_need(peers.flat_map(obstacles).filter(|(_, unmet)| blamed.contains(&&unmet.need)))
    }

    fn blame_capacity<'a>(&'a self, suitable: &[&'a Row]) -> Vec<Blame<'a>> {
        let tightest = |row: &&'a Row| {
            if row.room == 0 { &row.unmet } else { &row.limits }
                .iter()
                .map(|unmet| (*row, unmet))
                .collect_vec()
        };
        let limits = group_by_need(suitable.iter().flat_map(tightest));
        let Some(limit) = limits.into_iter().min_by_key(|blame| Reverse(blame.nodes.len())) else {
            return Vec::new();
        };
        // With one allocation per node, the cause is the nodes without the network, not the limit.
        let without_network = self
            .rows
            .iter()
            .filter(|row| row.unmet.iter().all(|unmet| matches!(unmet.need, Need::HostNetwork(_))));
        let without_network = group_by_need(without_network.flat_map(obstacles));
        let is_own_limit = self.demand.running + self.room() > 0
            && matches!(limit.need, Need::Distinct(_) | Need::Port(_));
        if is_own_limit && !without_network.is_empty() { without_network } else { vec![limit] }
    }

    pub fn closest(&self) -> Option<&Row> {
        self.rows.iter().filter(|row| row.room == 0).min_by_key(|row| row.distance())
    }

    /// The nodes that would be suitable if they were in service.
    pub fn out_of_service(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.is_only_out_of_service())
    }
}

/// Temporary shortages do not matter on a node that has a permanent unmet need.
fn obstacles(row: &Row) -> impl Iterator<Item = (&Row, &Unmet)> {
    let has_permanent_unmet = row.permanent_unmet().next().is_some();
    row.unmet
        .iter()
        .filter(move |unmet| unmet.temporary != has_permanent_unmet)
        .map(move |unmet| (row, unmet))
}

fn group_by_need<'a>(found: impl Iterator<Item = (&'a Row, &'a Unmet)>) -> Vec<Blame<'a>> {
    let mut by_need = IndexMap::<&Need, Vec<_>>::new();
    found.for_each(|(row, unmet)| by_need.entry(&unmet.need).or_default().push((row, unmet)));
    by_need.into_iter().map(|(need, nodes)| Blame { need, nodes }).collect()
}
