//! Of all that nodes lack, what keeps the group from being placed.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Actual, Need, Placement, Row, Unmet};

/// One need, and the nodes on which it is in the way.
pub struct Blame<'a> {
    pub need: &'a Need,
    pub nodes: Vec<(&'a Row, &'a Unmet)>,
}

impl Blame<'_> {
    /// Whether it could fit once something else has gone.
    pub fn is_for_now(&self) -> bool {
        self.nodes.iter().any(|(_, unmet)| unmet.for_now)
    }

    /// Each value that the nodes have instead, the commonest first, with those nodes' names.
    pub fn values(&self) -> Vec<(&Actual, Vec<&str>)> {
        let mut values = IndexMap::<&Actual, Vec<&str>>::new();
        self.nodes
            .iter()
            .for_each(|(row, unmet)| values.entry(&unmet.has).or_default().push(&row.name));
        values.into_iter().sorted_by_key(|(_, nodes)| Reverse(nodes.len())).collect()
    }
}

impl Row {
    fn lasting(&self) -> impl Iterator<Item = &Unmet> {
        self.unmet.iter().filter(|unmet| !unmet.for_now)
    }

    /// What a job selects by says which nodes were meant, so missing that weighs the most.
    pub fn distance(&self) -> [usize; 5] {
        let out = self.lacks(|need| *need == Need::InService);
        [
            self.lacks(|need| matches!(need, Need::Datacenter(_) | Need::Pool(_))),
            self.lacks(|need| matches!(need, Need::Constraint(_))),
            self.lasting().count() - out,
            out,
            self.unmet.len(),
        ]
    }

    fn would_suit(&self) -> bool {
        self.distance()[..4] == [0, 0, 0, 1]
    }
}

impl Placement {
    /// Empty where nothing is short, and where the nodes that suit are only out of service.
    pub fn blame(&self) -> Vec<Blame<'_>> {
        if !self.is_short() {
            return Vec::new();
        }
        if self.demand.wanted.is_none() && !self.runs_nowhere() {
            return gather(self.rows.iter().filter(|row| row.is_meant()).flat_map(obstacles));
        }
        let suited = self.rows.iter().filter(|row| row.lasting().next().is_none()).collect_vec();
        if !suited.is_empty() {
            return self.blame_capacity(&suited);
        }
        let Some(closest) = self.closest().filter(|row| !row.would_suit()) else {
            return Vec::new();
        };
        // Whatever else a node in the wrong place lacks says nothing about the nodes that were meant.
        let is_place = |need: &Need| matches!(need, Need::Datacenter(_) | Need::Pool(_));
        let blamed = obstacles(closest)
            .map(|(_, unmet)| &unmet.need)
            .filter(|need| **need != Need::InService);
        let blamed =
            blamed.filter(|need| closest.distance()[0] == 0 || is_place(need)).collect_vec();
        let peers = self.rows.iter().filter(|row| row.distance()[..2] == closest.distance()[..2]);
        let peers = peers.filter(|row| row.distance()[3] <= closest.distance()[3]);
        gather(peers.flat_map(obstacles).filter(|(_, unmet)| blamed.contains(&&unmet.need)))
    }

    fn blame_capacity<'a>(&'a self, suited: &[&'a Row]) -> Vec<Blame<'a>> {
        let tightest = |row: &&'a Row| {
            if row.room == 0 { &row.unmet } else { &row.limits }
                .iter()
                .map(|unmet| (*row, unmet))
                .collect_vec()
        };
        let limits = gather(suited.iter().flat_map(tightest));
        let Some(limit) = limits.into_iter().min_by_key(|blame| Reverse(blame.nodes.len())) else {
            return Vec::new();
        };
        // At one to a node, it is the nodes that lack the network that are short, not the limit.
        let lack_network = self
            .rows
            .iter()
            .filter(|row| row.unmet.iter().all(|unmet| matches!(unmet.need, Need::HostNetwork(_))));
        let lack_network = gather(lack_network.flat_map(obstacles));
        let is_own = self.demand.running + self.room() > 0
            && matches!(limit.need, Need::Distinct(_) | Need::Port(_));
        if is_own && !lack_network.is_empty() { lack_network } else { vec![limit] }
    }

    pub fn closest(&self) -> Option<&Row> {
        self.rows.iter().filter(|row| row.room == 0).min_by_key(|row| row.distance())
    }

    /// The nodes that would suit it, were they in service.
    pub fn out_of_service(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.would_suit())
    }
}

/// What is only taken for now does not matter on a node that lacks something for good.
fn obstacles(row: &Row) -> impl Iterator<Item = (&Row, &Unmet)> {
    let is_lasting = row.lasting().next().is_some();
    row.unmet.iter().filter(move |unmet| unmet.for_now != is_lasting).map(move |unmet| (row, unmet))
}

fn gather<'a>(found: impl Iterator<Item = (&'a Row, &'a Unmet)>) -> Vec<Blame<'a>> {
    let mut by_need = IndexMap::<&Need, Vec<_>>::new();
    found.for_each(|(row, unmet)| by_need.entry(&unmet.need).or_default().push((row, unmet)));
    by_need.into_iter().map(|(need, nodes)| Blame { need, nodes }).collect()
}
