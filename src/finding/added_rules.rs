//! A better diagnosis must not fail a gate that passed. So a rule that is newer than an ignore or a
//! baseline is hidden where it only adds a cause or an effect to what is hidden already.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use itertools::Itertools;

use super::{Fault, Graph};

/// Whether release 0.1 had the rule. Every ignore and every baseline knows those rules.
pub fn is_in_first_release(rule: &str) -> bool {
    static RULES: LazyLock<HashSet<&str>> =
        LazyLock::new(|| include_str!("first_rules.txt").split_whitespace().collect());
    RULES.contains(rule)
}

/// The faults of unknown rules whose effects are all hidden. For a fault without effects, its
/// causes decide. Only the effects and causes of known rules count.
pub fn details_of_hidden(
    faults: &[Fault],
    is_known: impl Fn(&Fault) -> bool,
    is_hidden: impl Fn(usize) -> bool,
) -> BTreeSet<usize> {
    let (known, unknown): (Vec<_>, Vec<_>) =
        (0..faults.len()).partition(|&index| is_known(&faults[index]));
    if unknown.is_empty() || !known.into_iter().any(&is_hidden) {
        return BTreeSet::new();
    }
    let graph = Graph::new(faults);
    let is_of_known_rule = |index: &usize| is_known(&faults[*index]);
    let is_detail = |&index: &usize| {
        let mut related = graph.with_effects([index]);
        related.retain(is_of_known_rule);
        if related.is_empty() {
            related = graph.with_causes([index]).into_iter().filter(is_of_known_rule).collect_vec();
        }
        !related.is_empty() && related.into_iter().all(&is_hidden)
    };
    unknown.into_iter().filter(is_detail).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rules_are_those_of_release_0_1() {
        let released = include_str!("../../tests/frozen/release-0.1/rules.tsv").lines();
        let released = released.map(|line| line.split_once('\t').unwrap().1).sorted();
        itertools::assert_equal(released, include_str!("first_rules.txt").split_whitespace());
    }
}
