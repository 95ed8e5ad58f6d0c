//! Data that nclu could not read: as a value, and as the report's "not checked" list.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::snapshot::{Failure, Product};

/// A fact, or the reason why it is not known. Absence is an `Option` or an empty list inside it.
pub type Seen<T> = Result<T, Unknown>;

/// Only [`super::Cluster`] creates an `Unknown`. It lists the gap as not checked, unless the gap
/// is in a product that is not in use.
#[derive(Clone, Debug)]
pub struct Unknown(pub(super) Rc<Gap>);

impl Unknown {
    pub fn failure(&self) -> &Failure {
        &self.0.failure
    }
}

/// Like `collect`, but looks at every item first, so that all misses are fetched together.
pub fn all_seen<T>(items: impl IntoIterator<Item = Seen<T>>) -> Seen<Vec<T>> {
    items.into_iter().collect::<Vec<_>>().into_iter().collect()
}

#[derive(Clone, Debug)]
pub struct Gap {
    pub what: String,
    pub failure: Failure,
    pub weight: Weight,
    pub product: Option<Product>,
}

/// What a gap does to the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// Nothing, even with `--strict`.
    Optional,
    /// It prevents a verdict only with `--strict`.
    Ordinary,
    /// It prevents a verdict.
    Core,
}

impl Weight {
    pub(super) fn core_if(is_core: bool) -> Self {
        if is_core { Self::Core } else { Self::Ordinary }
    }
}

impl Gap {
    pub fn is_core(&self) -> bool {
        self.weight == Weight::Core
    }

    pub fn is_optional(&self) -> bool {
        self.weight == Weight::Optional
    }
}

/// Each gap once, with the rules that met it.
#[derive(Clone, Default)]
pub struct Gaps(BTreeMap<(String, String), (Gap, BTreeSet<&'static str>)>);

impl Gaps {
    pub(super) fn note(&mut self, gap: &Gap, rule: Option<&'static str>) {
        let key = (gap.failure.reason.clone(), gap.what.clone());
        let (known, rules) = self.0.entry(key).or_insert_with(|| (gap.clone(), BTreeSet::new()));
        known.weight = known.weight.max(gap.weight);
        // A gap without a product is listed even if no job uses the product.
        known.product = known.product.and(gap.product);
        rules.extend(rule);
    }

    pub fn merge(&mut self, other: Self) {
        for (gap, rules) in other.0.values() {
            self.note(gap, None);
            rules.iter().for_each(|rule| self.note(gap, Some(rule)));
        }
    }

    pub fn all_core(mut self) -> Self {
        self.0.values_mut().for_each(|(gap, _)| gap.weight = Weight::Core);
        self
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&mut Gap) -> bool) {
        self.0.retain(|_, (gap, _)| keep(gap));
    }

    /// Whether `self` has a gap that `other` does not have.
    pub fn exceeds(&self, other: &Self) -> bool {
        self.0.keys().any(|key| !other.0.contains_key(key))
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Gap, BTreeSet<&'static str>)> {
        self.0.values()
    }
}
