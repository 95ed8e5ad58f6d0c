//! Whether there is any way to place all allocations.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::{Free, MAX_SEARCHED_ALLOCS, Offer, Packing, STEPS};

/// Kinds that need more of one supply than their nodes have.
#[derive(Debug)]
pub struct Shortage {
    pub kinds: Vec<usize>,
    pub supply: usize,
    pub asked: i64,
    pub free: i64,
    /// Set if enough is free in total, but split over the nodes: the least that each allocation
    /// takes, and the number of such pieces.
    pub pieces: Option<(i64, i64)>,
}

impl Packing {
    /// One way to place as many allocations of these kinds as nclu can: each kind with an offer.
    pub fn example(&self, kinds: &[usize]) -> Vec<(usize, &Offer)> {
        self.pack(kinds, STEPS / 8).flatten().unwrap_or_else(|| self.first_fit(&self.queue(kinds)))
    }

    /// `None` if that is not known after so many steps.
    pub(super) fn can_pack(&self, kinds: &[usize], steps: usize) -> Option<bool> {
        self.pack(kinds, steps).map(|found| found.is_some())
    }

    /// Compares the large allocations alone with their nodes, then adds the smaller ones.
    pub(super) fn shortage(&self, kinds: &[usize]) -> Option<Shortage> {
        let mut by_supply = BTreeMap::<usize, Vec<(i64, usize)>>::new();
        for &kind in kinds {
            for (supply, amount) in self.least_claims(kind) {
                by_supply.entry(supply).or_default().push((amount, kind));
            }
        }
        by_supply.into_iter().find_map(|(supply, mut claims)| {
            claims.sort_by_key(|&(amount, kind)| (Reverse(amount), kind));
            let (mut kinds, mut stocks, mut asked, mut allocs) = (vec![], HashSet::new(), 0, 0);
            for same_size in claims.chunk_by(|a, b| a.0 == b.0) {
                let size = same_size[0].0;
                for &(_, kind) in same_size {
                    let count = self.kinds[kind].count as i64;
                    (asked, allocs) =
                        (size.saturating_mul(count).saturating_add(asked), allocs + count);
                    kinds.push(kind);
                    let claims = self.kinds[kind].offers.iter().flat_map(|offer| &offer.claims);
                    let claimed = claims.map(|&(stock, _)| stock);
                    stocks.extend(claimed.filter(|&stock| self.stocks[stock].supply == supply));
                }
                let amounts = || stocks.iter().map(|&stock| self.stocks[stock].free);
                let free = amounts().fold(0, i64::saturating_add);
                let pieces = amounts().map(|free| free / size).fold(0, i64::saturating_add);
                if asked > free || allocs > pieces {
                    let pieces = (asked <= free).then_some((size, pieces));
                    return Some(Shortage { kinds, supply, asked, free, pieces });
                }
            }
            None
        })
    }

    /// What one allocation takes of each supply, on whichever node it runs.
    fn least_claims(&self, kind: usize) -> impl Iterator<Item = (usize, i64)> {
        let offers = &self.kinds[kind].offers;
        let mut least = HashMap::<usize, (i64, usize)>::new();
        for &(stock, amount) in offers.iter().flat_map(|offer| &offer.claims) {
            if !self.stocks[stock].is_overstated {
                let (known, claims) = least.entry(self.stocks[stock].supply).or_insert((amount, 0));
                (*known, *claims) = (amount.min(*known), *claims + 1);
            }
        }
        let on_every_node = least.into_iter().filter(|(_, (_, claims))| *claims == offers.len());
        on_every_node.map(|(supply, (amount, _))| (supply, amount))
    }

    /// The inner `None` is the proof that there is no way.
    fn pack(&self, kinds: &[usize], steps: usize) -> Option<Option<Vec<(usize, &Offer)>>> {
        let queue = self.queue(kinds);
        let quick = self.first_fit(&queue);
        if quick.len() == queue.len() {
            return Some(Some(quick));
        }
        if self.shortage(kinds).is_some() {
            return Some(None);
        }
        let mut search = Search { packing: self, free: self.at_best(), placed: vec![], steps };
        let is_found = (queue.len() < MAX_SEARCHED_ALLOCS).then(|| search.place(&queue, 0))??;
        Some(is_found.then_some(search.placed))
    }

    /// The kind of each allocation. Those that have the fewest places come first.
    fn queue(&self, kinds: &[usize]) -> Vec<usize> {
        let free = self.at_best();
        let places = |&&kind: &&usize| {
            self.kinds[kind].offers.iter().map(|it| free.room(it)).fold(0, usize::saturating_add)
        };
        let kinds = kinds.iter().sorted_by_cached_key(places);
        kinds.flat_map(|&kind| std::iter::repeat_n(kind, self.kinds[kind].count)).collect()
    }

    fn first_fit(&self, queue: &[usize]) -> Vec<(usize, &Offer)> {
        let mut free = self.at_best();
        let place = |&kind: &usize| {
            let offer = self.kinds[kind].offers.iter().find(|offer| free.fits(offer))?;
            free.take(offer);
            Some((kind, offer))
        };
        queue.iter().filter_map(place).collect()
    }
}

struct Search<'a> {
    packing: &'a Packing,
    free: Free,
    placed: Vec<(usize, &'a Offer)>,
    steps: usize,
}

impl Search<'_> {
    /// Allocations of one kind are alike, so each starts at the offer that the last one took.
    fn place(&mut self, queue: &[usize], first_offer: usize) -> Option<bool> {
        let Some((&kind, rest)) = queue.split_first() else { return Some(true) };
        let packing = self.packing;
        if self.placed.last().is_none_or(|&(last, _)| last != kind) {
            for &waiting in queue.iter().dedup() {
                self.steps = self.steps.checked_sub(packing.kinds[waiting].offers.len())?;
                if packing.room(waiting, &self.free) < packing.kinds[waiting].count {
                    return Some(false);
                }
            }
        }
        for (at, offer) in packing.kinds[kind].offers.iter().enumerate().skip(first_offer) {
            self.steps = self.steps.checked_sub(1)?;
            if self.free.fits(offer) {
                self.free.take(offer);
                self.placed.push((kind, offer));
                if self.place(rest, if rest.first() == Some(&kind) { at } else { 0 })? {
                    return Some(true);
                }
                self.placed.pop();
                self.free.give_back(offer);
            }
        }
        Some(false)
    }
}
