use std::collections::HashSet;

use proptest::prelude::*;

use super::*;

fn stock(supply: usize, free: i64) -> Stock {
    Stock { supply, free, is_shared: false, is_overstated: false }
}

/// Nodes with this much memory free, and kinds with a count and a size.
fn memory(nodes: &[i64], kinds: &[(usize, i64)]) -> Packing {
    let kind = |&(count, size): &(usize, i64)| {
        let suitable = nodes.iter().positions(|&free| free >= size);
        Kind {
            count,
            offers: suitable.map(|node| Offer { node, claims: vec![(node, size)] }).collect(),
        }
    };
    let stocks = nodes.iter().map(|&free| stock(0, free)).collect();
    Packing { stocks, kinds: kinds.iter().map(kind).collect() }
}

fn verdicts(packing: Packing) -> Vec<Verdict> {
    let all = (0..packing.kinds.len()).collect_vec();
    let verdicts = packing.judge(&all);
    all.iter().map(|kind| verdicts[kind].clone()).collect()
}

#[test]
fn a_small_allocation_can_take_the_only_place_of_a_large_one() {
    let found = verdicts(memory(&[3000, 1000], &[(1, 2500), (1, 800)]));
    assert!(matches!(found[..], [Verdict::IfPackedWell(_), Verdict::AnyOrder]), "{found:?}");
    let found = verdicts(memory(&[3300, 1000], &[(1, 2500), (1, 800)]));
    assert!(matches!(found[..], [Verdict::AnyOrder, Verdict::AnyOrder]), "{found:?}");
}

#[test]
fn memory_that_is_split_over_many_equal_nodes_is_counted_and_not_searched() {
    let found = verdicts(memory(&[4096; 40], &[(1, 2500); 41]));
    let Verdict::NotTogether(contest) = &found[0] else { panic!("{found:?}") };
    assert_eq!(contest.shortage.as_ref().unwrap().pieces, Some((2500, 40)));
}

#[test]
fn thousands_of_allocations_of_mixed_sizes_are_proven_without_a_search() {
    let found = verdicts(memory(&[16_000; 300], &[(3000, 256), (200, 8000), (50, 1000)]));
    assert!(matches!(found[0], Verdict::AnyOrder), "{:?}", found[0]);
    let found = verdicts(memory(&[16_000; 400], &[(3000, 256), (200, 8000), (50, 1000)]));
    assert!(found.iter().all(|verdict| matches!(verdict, Verdict::AnyOrder)));
}

#[test]
fn an_overstated_stock_prevents_fits_but_does_not_prove_the_opposite() {
    let mut packing = memory(&[1], &[(2, 1)]);
    assert!(matches!(verdicts(packing.clone())[0], Verdict::OnlyRoomFor(1)));
    packing.stocks[0].is_overstated = true;
    assert!(matches!(verdicts(packing)[0], Verdict::Undecided(_)));
}

/// Tries every order and every node. Returns whether all can be placed, and the kinds that can be
/// left without a node.
fn brute_force(packing: &Packing, kinds: &[usize]) -> (bool, HashSet<usize>) {
    let count = |(at, kind): (usize, &Kind)| if kinds.contains(&at) { kind.count } else { 0 };
    let mut states =
        vec![(packing.at_worst().0, packing.kinds.iter().enumerate().map(count).collect_vec())];
    let (mut seen, mut can_pack, mut stuck) = (HashSet::new(), false, HashSet::new());
    while let Some((free, left)) = states.pop() {
        can_pack |= left.iter().all(|&count| count == 0);
        for kind in left.iter().positions(|&count| count > 0) {
            let offers = packing.kinds[kind].offers.iter();
            let open = offers.filter(|offer| Free(free.clone()).fits(offer)).collect_vec();
            stuck.extend(open.is_empty().then_some(kind));
            for offer in open {
                let (mut free, mut left) = (Free(free.clone()), left.clone());
                free.take(offer);
                left[kind] -= 1;
                states.extend(Some((free.0, left)).filter(|state| seen.insert(state.clone())));
            }
        }
    }
    (can_pack, stuck)
}

/// Three nodes with two resources. The first two nodes share a limit, and the third has its own.
fn small_packing() -> impl Strategy<Value = Packing> {
    let kind = (1..3_usize, 1..6_i64, 1..4_i64, any::<bool>(), 1..8_usize);
    let parts = (any::<[u8; 8]>(), proptest::collection::vec(kind, 1..5));
    parts.prop_map(|(free, kinds)| {
        let stocks = free.iter().enumerate().map(|(at, free)| match at {
            ..6 => stock(at / 3, (free % 12).into()),
            _ => Stock { is_shared: true, ..stock(2, (free % 4).into()) },
        });
        let kinds = kinds.into_iter().map(|(count, memory, cpu, is_limited, nodes)| {
            let offer = |node: usize| {
                let limit = is_limited.then_some((6 + node / 2, 1));
                Offer {
                    node,
                    claims: [(node, memory), (3 + node, cpu)].into_iter().chain(limit).collect(),
                }
            };
            Kind {
                count,
                offers: (0..3).filter(|node| nodes >> node & 1 == 1).map(offer).collect(),
            }
        });
        Packing { stocks: stocks.collect(), kinds: kinds.collect() }
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn every_verdict_agrees_with_trying_all_orders(packing in small_packing()) {
        let (can_pack, stuck) = brute_force(&packing, &(0..packing.kinds.len()).collect_vec());
        let mut is_called_impossible = false;
        for (kind, verdict) in verdicts(packing.clone()).into_iter().enumerate() {
            prop_assert_eq!(matches!(verdict, Verdict::AnyOrder), !stuck.contains(&kind));
            let conflict = match verdict {
                Verdict::OnlyRoomFor(_) => vec![kind],
                Verdict::NotTogether(contest) => contest.kinds.clone(),
                Verdict::Undecided(_) => return Err(TestCaseError::fail("undecided")),
                _ => continue,
            };
            prop_assert!(!brute_force(&packing, &conflict).0);
            is_called_impossible = true;
        }
        prop_assert_eq!(is_called_impossible, !can_pack);
    }
}
