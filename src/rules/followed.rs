//! No fix is printed that nobody has tried, unless a list says so and why.

use std::collections::BTreeSet;
use std::fs;

use itertools::Itertools;

use crate::text::secret::pattern;

fn scenarios() -> Vec<String> {
    let files = fs::read_dir("tests/live/scenarios").unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.is_file()).map(|path| fs::read_to_string(path).unwrap()).collect()
}

/// The runner fails a scenario whose list is not what it has followed.
fn followed_by(scenario: &str) -> Vec<&str> {
    let list = pattern(r"(?m)^FOLLOWS = \[[^\]]*\]").find(scenario);
    list.map_or("", |list| list.as_str()).split('"').skip(1).step_by(2).collect()
}

#[test]
fn each_rules_fix_is_followed_or_listed_with_a_reason() {
    let (scenarios, list) =
        (scenarios(), fs::read_to_string("tests/live/not_followed.txt").unwrap());
    let followed: BTreeSet<_> = scenarios.iter().flat_map(|it| followed_by(it)).collect();
    let lines = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let listed: BTreeSet<_> = lines.map(|line| line.split_once(": ").expect(line).0).collect();
    let others = super::all().map(|rule| rule.id).filter(|id| !followed.contains(id)).collect();
    let wrong = listed.symmetric_difference(&others).collect_vec();
    assert!(wrong.is_empty(), "add these to not_followed.txt, or remove them from it: {wrong:?}");
}

#[test]
fn nine_in_ten_scenarios_with_a_fault_are_fixed_by_the_steps_alone() {
    let (by_hand, others): (Vec<_>, Vec<_>) =
        scenarios().into_iter().partition(|scenario| scenario.contains("\nBY_HAND = "));
    let by_steps = others.iter().filter(|scenario| !followed_by(scenario).is_empty()).count();
    assert!(by_steps > 0 && by_steps >= 9 * by_hand.len(), "{by_steps} to {}", by_hand.len());
}
