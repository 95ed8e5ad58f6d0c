//! Whether allocations of several kinds fit together. This is arithmetic, and knows no cluster.
//!
//! The scheduler places one allocation at a time, on any node that has room, and never moves one
//! to make room for another. So a set can fit in one order and not in another.

mod dead_end;
mod search;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use itertools::Itertools;

pub use dead_end::Pressure;
pub use search::Shortage;

/// The steps that all searches for one answer may take. A count keeps the answer reproducible.
const STEPS: usize = 4_000_000;
/// The searches recurse once for each allocation.
const MAX_SEARCHED_ALLOCS: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct Packing {
    pub stocks: Vec<Stock>,
    pub kinds: Vec<Kind>,
}

/// One supply in one place, such as the memory of one node.
#[derive(Clone, Debug)]
pub struct Stock {
    /// Equal for the same supply in all places.
    pub supply: usize,
    pub free: i64,
    /// Whether several nodes draw on the stock, as with one value of a `distinct_property`.
    pub is_shared: bool,
    pub is_overstated: bool,
}

/// Allocations that are alike.
#[derive(Clone, Debug)]
pub struct Kind {
    pub count: usize,
    pub offers: Vec<Offer>,
}

/// A node that suits a kind, with the amount that one allocation takes from each stock.
#[derive(Clone, Debug)]
pub struct Offer {
    pub node: usize,
    pub claims: Vec<(usize, i64)>,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    AnyOrder,
    IfPackedWell(Rc<Contest>),
    /// The searches ran out of steps.
    Undecided(Rc<Contest>),
    NotTogether(Rc<Contest>),
    /// Even alone, at most this many fit.
    OnlyRoomFor(usize),
}

/// Kinds that compete for the same stocks.
#[derive(Debug)]
pub struct Contest {
    pub kinds: Vec<usize>,
    pub supplies: Vec<usize>,
    pub shortage: Option<Shortage>,
}

/// What is left of each stock.
struct Free(Vec<i64>);

impl Free {
    fn room(&self, offer: &Offer) -> usize {
        let rooms = offer.claims.iter().map(|&(stock, amount)| self.0[stock] / amount);
        rooms.min().map_or(usize::MAX, |room| room.max(0) as usize)
    }

    fn fits(&self, offer: &Offer) -> bool {
        offer.claims.iter().all(|&(stock, amount)| self.0[stock] >= amount)
    }

    fn take(&mut self, offer: &Offer) {
        offer.claims.iter().for_each(|&(stock, amount)| self.0[stock] -= amount);
    }

    fn give_back(&mut self, offer: &Offer) {
        offer.claims.iter().for_each(|&(stock, amount)| self.0[stock] += amount);
    }
}

impl Packing {
    /// The verdict on each of the `asked` kinds. The other kinds only compete for room.
    pub fn judge(&self, asked: &[usize]) -> HashMap<usize, Verdict> {
        if asked.is_empty() {
            return HashMap::new();
        }
        let (mut verdicts, free) = (HashMap::new(), self.at_best());
        for &kind in asked {
            let room = self.room(kind, &free);
            if room < self.kinds[kind].count {
                verdicts.insert(kind, Verdict::OnlyRoomFor(room));
            }
        }
        let (pressure, steps) = (Pressure::of(self), STEPS / asked.len().max(8));
        let mut has_dead_end = HashMap::new();
        for &kind in asked.iter().filter(|kind| !verdicts.contains_key(kind)).collect_vec() {
            match pressure.has_dead_end(kind, steps) {
                Some(false) => drop(verdicts.insert(kind, Verdict::AnyOrder)),
                found => drop(has_dead_end.insert(kind, found.is_some())),
            }
        }
        // A kind that fits in any order can go last, so it never decides whether the others fit.
        for rivals in pressure.rivals_of(has_dead_end.keys().copied().sorted()) {
            let mut open = rivals.clone();
            open.retain(|kind| has_dead_end.contains_key(kind));
            let mut fits = self.can_pack(&open, steps);
            while fits == Some(false) {
                let conflict = self.conflict_in(&open, steps);
                open.retain(|kind| !conflict.contains(kind));
                let contest = self.contest(&pressure, conflict);
                let verdict = |&kind| (kind, Verdict::NotTogether(contest.clone()));
                verdicts.extend(contest.kinds.iter().map(verdict));
                fits = self.can_pack(&open, steps);
            }
            let contest = self.contest(&pressure, rivals);
            verdicts.extend(open.into_iter().map(|kind| match fits {
                Some(_) if has_dead_end[&kind] => (kind, Verdict::IfPackedWell(contest.clone())),
                _ => (kind, Verdict::Undecided(contest.clone())),
            }));
        }
        verdicts
    }

    /// Of kinds that do not fit together, a few that do not fit together either.
    fn conflict_in(&self, kinds: &[usize], steps: usize) -> Vec<usize> {
        const MAX_TRIED: usize = 32;
        let mut conflict = self.shortage(kinds).map_or(kinds.to_vec(), |short| short.kinds);
        if conflict.len() <= MAX_TRIED {
            for kind in conflict.clone().into_iter().rev() {
                let others = conflict.iter().copied().filter(|&other| other != kind).collect_vec();
                if self.can_pack(&others, steps / MAX_TRIED) == Some(false) {
                    conflict = others;
                }
            }
        }
        conflict
    }

    fn contest(&self, pressure: &Pressure, kinds: Vec<usize>) -> Rc<Contest> {
        let stocks = kinds.iter().flat_map(|&kind| pressure.scarce_stocks(kind));
        let supplies: BTreeSet<_> = stocks.map(|stock| self.stocks[stock].supply).collect();
        let shortage = self.shortage(&kinds);
        Rc::new(Contest { kinds, supplies: supplies.into_iter().collect(), shortage })
    }

    /// The most allocations of a kind that could fit, if no other kind took any room.
    fn room(&self, kind: usize, free: &Free) -> usize {
        let Kind { count, offers } = &self.kinds[kind];
        let (mut on_nodes, mut by_stock) = (0, HashMap::<usize, usize>::new());
        for offer in offers {
            let room = free.room(offer).min(*count);
            on_nodes += room;
            let shared = offer.claims.iter().filter(|(stock, _)| self.stocks[*stock].is_shared);
            shared.for_each(|&(stock, _)| *by_stock.entry(stock).or_default() += room);
        }
        let limited = by_stock.into_iter().map(|(stock, room)| {
            (self.stocks[stock].supply, room.min(free.0[stock].max(0) as usize))
        });
        limited.into_grouping_map().sum().into_values().fold(on_nodes, usize::min)
    }

    fn at_worst(&self) -> Free {
        Free(self.stocks.iter().map(|stock| stock.free).collect())
    }

    fn at_best(&self) -> Free {
        let free = |stock: &Stock| if stock.is_overstated { i32::MAX.into() } else { stock.free };
        Free(self.stocks.iter().map(free).collect())
    }
}
