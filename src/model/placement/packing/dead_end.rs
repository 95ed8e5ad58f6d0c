//! Whether the scheduler can reach a dead end: a state in which an allocation fits on no node.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use itertools::Itertools;

use super::{Free, MAX_SEARCHED_ALLOCS, Offer, Packing};

/// The most that all allocations together could take from each stock.
pub struct Pressure<'a> {
    packing: &'a Packing,
    free: Free,
    stocks: Vec<StockPressure>,
    by_supply: HashMap<usize, i64>,
    allocs: usize,
}

#[derive(Clone, Default)]
struct StockPressure {
    total: i64,
    largest: i64,
    smallest: Option<i64>,
    /// Each kind that claims the stock, with the position of its offer.
    offers: Vec<(usize, usize)>,
}

impl<'a> Pressure<'a> {
    pub fn of(packing: &'a Packing) -> Self {
        let mut stocks = vec![StockPressure::default(); packing.stocks.len()];
        let (mut by_supply, mut allocs) = (HashMap::<usize, i64>::new(), 0);
        for (number, kind) in packing.kinds.iter().enumerate().filter(|(_, it)| it.count > 0) {
            let of_all = |amount: i64| amount.saturating_mul(kind.count as i64);
            for (at, offer) in kind.offers.iter().enumerate() {
                for &(stock, amount) in &offer.claims {
                    let on = &mut stocks[stock];
                    if on.offers.last().is_none_or(|&(last, _)| last != number) {
                        on.total = on.total.saturating_add(of_all(amount));
                    }
                    on.largest = on.largest.max(amount);
                    on.smallest = Some(on.smallest.map_or(amount, |least| least.min(amount)));
                    on.offers.push((number, at));
                }
            }
            for (supply, amount) in largest_claims(packing, number) {
                let total = by_supply.entry(supply).or_default();
                *total = total.saturating_add(of_all(amount));
            }
            allocs += if kind.offers.is_empty() { 0 } else { kind.count };
        }
        Self { packing, free: packing.at_worst(), stocks, by_supply, allocs }
    }

    /// A quick proof that the last allocation of a kind finds a node, wherever all the others go.
    /// The proof also holds if there are more nodes than the packing has. False proves nothing.
    pub fn always_fits(&self, kind: usize) -> bool {
        let offers = &self.packing.kinds[kind].offers;
        let open = offers.iter().filter(|offer| self.free.fits(offer)).collect_vec();
        let needed = open.iter().map(|offer| self.allocs_to_close(offer, &self.free));
        needed.fold(0, usize::saturating_add) >= self.allocs.max(1)
            || self.most_closed(kind, &open) < open.len()
    }

    /// `None` if that is not known after so many steps.
    pub(super) fn has_dead_end(&self, kind: usize, steps: usize) -> Option<bool> {
        if self.always_fits(kind) {
            return Some(false);
        }
        let mut left = self.packing.kinds.iter().map(|kind| kind.count).collect_vec();
        left[kind] -= 1;
        let (free, seen) = (self.packing.at_worst(), HashSet::new());
        let mut search = Search { pressure: self, kind, free, left, seen, steps };
        let allocs = Some(self.allocs.saturating_sub(1)).filter(|&n| n < MAX_SEARCHED_ALLOCS)?;
        let is_found = search.close_all(allocs, 0)?;
        let is_overstated = |stock: usize| self.packing.stocks[stock].is_overstated;
        (!is_found || !self.scarce_stocks(kind).any(is_overstated)).then_some(is_found)
    }

    /// The stocks of a kind that cannot serve all the allocations that may come.
    pub(super) fn scarce_stocks(&self, kind: usize) -> impl Iterator<Item = usize> {
        let offers = self.packing.kinds[kind].offers.iter();
        offers.flat_map(|offer| self.scarce_claims(offer)).map(|(stock, _)| stock)
    }

    /// Groups these kinds, and the kinds that they compete with, into independent sets.
    pub(super) fn rivals_of(&self, kinds: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
        let (mut sets, mut seen_kinds, mut seen_stocks) = (vec![], HashSet::new(), HashSet::new());
        for first in kinds {
            let (mut set, mut next) =
                (Vec::from_iter(seen_kinds.insert(first).then_some(first)), 0);
            while let Some(&kind) = set.get(next) {
                let stocks = self.scarce_stocks(kind).filter(|&stock| seen_stocks.insert(stock));
                let rivals = stocks.flat_map(|stock| &self.stocks[stock].offers);
                set.extend(rivals.map(|&(kind, _)| kind).filter(|&kind| seen_kinds.insert(kind)));
                next += 1;
            }
            sets.extend((!set.is_empty()).then(|| set.into_iter().sorted().collect()));
        }
        sets
    }

    fn scarce_claims(&self, offer: &Offer) -> impl Iterator<Item = (usize, i64)> {
        let claims = offer.claims.iter().copied();
        claims.filter(|&(stock, _)| self.stocks[stock].total > self.free.0[stock])
    }

    /// The fewest allocations that must go to the offer's node before the offer no longer fits.
    fn allocs_to_close(&self, offer: &Offer, free: &Free) -> usize {
        let needed = self.scarce_claims(offer).map(|(stock, amount)| {
            match self.packing.stocks[stock].is_shared {
                true => 0,
                false => ((free.0[stock] - amount) / self.stocks[stock].largest) as usize + 1,
            }
        });
        needed.min().unwrap_or(usize::MAX)
    }

    /// The most offers that the other allocations could close, going by their total size.
    fn most_closed(&self, kind: usize, open: &[&Offer]) -> usize {
        let mut closable = HashMap::<usize, (i64, usize)>::new();
        for (stock, amount) in open.iter().flat_map(|offer| self.scarce_claims(offer)) {
            let cost =
                (self.free.0[stock] - amount + 1).max(self.stocks[stock].smallest.unwrap_or(1));
            closable.entry(stock).or_insert((cost, 0)).1 += 1;
        }
        let supply = |(stock, closable): (usize, _)| (self.packing.stocks[stock].supply, closable);
        let own = largest_claims(self.packing, kind);
        let closed = closable.into_iter().map(supply).into_group_map().into_iter();
        let closed = closed.map(|(supply, stocks)| {
            let mut left = self.by_supply[&supply] - own[&supply];
            let costs = stocks.iter().map(|&(cost, _)| cost).sorted();
            let affordable = costs.take_while(|cost| {
                left -= cost;
                left >= 0
            });
            stocks.iter().map(|&(_, offers)| offers).k_largest(affordable.count()).sum::<usize>()
        });
        closed.sum()
    }
}

fn largest_claims(packing: &Packing, kind: usize) -> HashMap<usize, i64> {
    let claims = packing.kinds[kind].offers.iter().flat_map(|offer| &offer.claims);
    claims.map(|&(stock, amount)| (packing.stocks[stock].supply, amount)).into_grouping_map().max()
}

/// Plays the worst scheduler, which keeps one allocation of `kind` for last.
struct Search<'a> {
    pressure: &'a Pressure<'a>,
    kind: usize,
    free: Free,
    left: Vec<usize>,
    seen: HashSet<u64>,
    steps: usize,
}

impl Search<'_> {
    /// `state` is the same for the same placements in any order.
    fn close_all(&mut self, allocs: usize, state: u64) -> Option<bool> {
        let (pressure, kinds) = (self.pressure, &self.pressure.packing.kinds);
        let offers = &kinds[self.kind].offers;
        self.steps = self.steps.checked_sub(offers.len())?;
        let open = offers.iter().filter(|offer| self.free.fits(offer));
        let open = open.map(|it| (pressure.allocs_to_close(it, &self.free), it)).collect_vec();
        let Some(&(_, hardest)) = open.iter().max_by_key(|(needed, _)| needed) else {
            return Some(true);
        };
        if open.iter().fold(0, |sum, (needed, _)| needed.saturating_add(sum)) > allocs {
            return Some(false);
        }
        let stocks = pressure.scarce_claims(hardest).map(|(stock, _)| &pressure.stocks[stock]);
        for &(kind, at) in stocks.flat_map(|stock| &stock.offers) {
            self.steps = self.steps.checked_sub(1)?;
            let offer = &kinds[kind].offers[at];
            if self.left[kind] == 0 || !self.free.fits(offer) {
                continue;
            }
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((kind, at));
            if self.seen.insert(state.wrapping_add(hash)) {
                self.free.take(offer);
                self.left[kind] -= 1;
                if self.close_all(allocs - 1, state.wrapping_add(hash))? {
                    return Some(true);
                }
                self.left[kind] += 1;
                self.free.give_back(offer);
            }
        }
        Some(false)
    }
}
