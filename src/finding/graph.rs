//! Which fault causes which, by the states that they name.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::{Fault, State};

/// Faults are identified by their index in a list.
pub struct Graph {
    causes: Vec<Vec<usize>>,
    effects: Vec<Vec<usize>>,
}

impl Graph {
    pub fn new(faults: &[Fault]) -> Self {
        Self::among(faults, |_| true)
    }

    /// Links only the chosen faults. The others have no cause and no effect.
    pub fn among(faults: &[Fault], is_chosen: impl Fn(&Fault) -> bool) -> Self {
        let chosen = || faults.iter().enumerate().filter(|(_, fault)| is_chosen(fault));
        let mut explainers = HashMap::<&State, Vec<usize>>::new();
        for (index, fault) in chosen() {
            fault
                .explains
                .iter()
                .for_each(|state| explainers.entry(state).or_default().push(index));
        }
        let mut graph =
            Self { causes: vec![vec![]; faults.len()], effects: vec![vec![]; faults.len()] };
        for (effect, fault) in chosen() {
            let causes = fault.caused_by.iter().filter_map(|state| explainers.get(state)).flatten();
            causes.unique().for_each(|&cause| graph.link(cause, effect));
        }
        graph
    }

    pub(super) fn link(&mut self, cause: usize, effect: usize) {
        if cause != effect {
            self.causes[effect].push(cause);
            self.effects[cause].push(effect);
        }
    }

    /// These faults and all their direct and indirect causes.
    pub fn with_causes(&self, faults: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        reachable(&self.causes, faults).into_iter().collect()
    }

    /// These faults and all their direct and indirect effects, nearest first.
    pub fn with_effects(&self, faults: impl IntoIterator<Item = usize>) -> Vec<usize> {
        reachable(&self.effects, faults)
    }

    /// These faults, their causes and their effects.
    pub fn with_relatives(&self, faults: &[usize]) -> BTreeSet<usize> {
        let mut relatives = self.with_causes(faults.iter().copied());
        relatives.extend(self.with_effects(faults.iter().copied()));
        relatives
    }

    /// The faults that remain without the hidden faults, and without effects that have no other
    /// cause.
    pub fn without(&self, is_hidden: impl Fn(usize) -> bool) -> BTreeSet<usize> {
        let hidden: Vec<_> = (0..self.effects.len()).map(is_hidden).collect();
        let shown = |faults: &Vec<usize>| {
            faults.iter().copied().filter(|&fault| !hidden[fault]).collect_vec()
        };
        let effects = self.effects.iter().map(shown).collect_vec();
        reachable(&effects, shown(&self.roots())).into_iter().collect()
    }

    /// The faults that have no cause, and one fault from each cycle.
    pub fn roots(&self) -> Vec<usize> {
        let all = 0..self.causes.len();
        let mut roots: Vec<_> =
            all.clone().filter(|&fault| self.causes[fault].is_empty()).collect();
        let mut covered: BTreeSet<_> =
            self.with_effects(roots.iter().copied()).into_iter().collect();
        for fault in all {
            if !covered.contains(&fault) {
                let effects: BTreeSet<_> = self.with_effects([fault]).into_iter().collect();
                if self.with_causes([fault]).is_subset(&effects) {
                    roots.push(fault);
                    covered.extend(effects);
                }
            }
        }
        roots
    }
}

fn reachable(edges: &[Vec<usize>], from: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut reached: indexmap::IndexSet<_> = from.into_iter().collect();
    let mut next = 0;
    while let Some(&fault) = reached.get_index(next) {
        reached.extend(&edges[fault]);
        next += 1;
    }
    reached.into_iter().collect()
}
