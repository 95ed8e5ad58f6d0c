//! The signs of life that a report has seen, in words.

use itertools::Itertools;

use crate::facts::{Cluster, Gaps, Group};
use crate::finding::Fault;
use crate::model::registry::{DeployedService, Listing};
use crate::rules::registry::{instances_failing, no_passing_instances, not_registered};
use crate::snapshot::Product;
use crate::snapshot::consul::Instance;
use crate::snapshot::endpoints::{consul, nomad};
use crate::text::prose::{count, list};

/// Uses only data that the rules have already read. `faults` includes the hidden faults.
pub fn seen_well(cluster: &Cluster, faults: &[Fault], gaps: &Gaps) -> Vec<String> {
    let is_about_nodes = !cluster.scope.nodes.is_empty();
    let of_jobs = (!is_about_nodes).then(|| [allocs(cluster), services(cluster, faults, gaps)]);
    [leaders(cluster), nodes(cluster)]
        .into_iter()
        .chain(of_jobs.into_iter().flatten())
        .flatten()
        .collect()
}

/// `1 node is`, `2 nodes are`. `None` for zero.
pub(super) fn counted(number: usize, noun: &str, [singular, plural]: [&str; 2]) -> Option<String> {
    let verb = if number == 1 { singular } else { plural };
    (number > 0).then(|| format!("{} {verb}", count(number, noun)))
}

fn leaders(cluster: &Cluster) -> Option<String> {
    let reads = [(Product::Nomad, nomad::leader()), (Product::Consul, consul::leader())];
    let with_leader = reads.into_iter().filter_map(|(product, read)| {
        cluster.already_read(read).filter(|leader| !leader.is_empty()).map(|_| product)
    });
    match with_leader.collect_vec()[..] {
        [] => None,
        [product] => Some(format!("{product} has a leader")),
        ref products => Some(format!("{} have a leader", list(products))),
    }
}

fn nodes(cluster: &Cluster) -> Option<String> {
    let ready = cluster.nodes_in_scope().ok()?.into_iter().filter(|node| node.is_ready());
    let (eligible, others): (Vec<_>, Vec<_>) = ready.partition(|node| node.takes_work());
    let ready = counted(eligible.len() + others.len(), "node", ["is ready", "are ready"])?;
    Some(if others.is_empty() { ready } else { format!("{ready} ({} eligible)", eligible.len()) })
}

fn allocs(cluster: &Cluster) -> Option<String> {
    let running = if cluster.scope.is_whole() {
        cluster.allocs().ok()?.iter().filter(|alloc| alloc.is_running()).count()
    } else {
        let allocs = cluster.jobs().into_iter().flat_map(|job| cluster.allocs_of_job(job));
        allocs.flatten().filter(|alloc| alloc.is_running()).count()
    };
    counted(running, "allocation", ["runs", "run"])
}

fn services(cluster: &Cluster, faults: &[Fault], gaps: &Gaps) -> Option<String> {
    let signs =
        [not_registered::RULE.id, no_passing_instances::RULE.id, instances_failing::RULE.id];
    let in_doubt = faults.iter().map(|fault| &fault.rule).chain(gaps.iter().flat_map(|(_, it)| it));
    if in_doubt.into_iter().any(|rule| signs.contains(rule)) {
        return None;
    }
    let lasting = cluster.groups().filter(|group| group.count > 0 && !group.job.is_batch());
    let services = lasting.flat_map(Group::all_services);
    let services = services.filter(|service| !service.task.is_some_and(|task| task.is_one_off()));
    let deployed = services.filter_map(|service| {
        let deployed = cluster.optionally(|| DeployedService::of(cluster, service)).ok()??;
        let is_up = |(_, it): (_, Listing)| it.instance().is_none_or(Instance::is_passing);
        let is_up = deployed.listed().any(is_up);
        is_up.then_some((deployed.name, !service.checks.is_empty()))
    });
    let has_checks = deployed.into_grouping_map().max();
    let (all, checked) = (has_checks.len(), has_checks.values().filter(|&&it| it).count());
    let registered = counted(all, "service", ["is registered", "are registered"])?;
    Some(match all - checked {
        0 => format!("{registered} and passing"),
        _ if checked == 0 => format!("{registered} (without a check)"),
        unchecked => format!("{registered} ({checked} passing, {unchecked} without a check)"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::{self, testing::Fixture};

    fn line(fixture: &Fixture) -> String {
        fixture.ask(|cluster| {
            let faults = rules::all().flat_map(|rule| rule.run(cluster)).collect_vec();
            seen_well(cluster, &faults, &cluster.gaps()).join(", ")
        })
    }

    #[test]
    fn names_each_sign_that_was_seen() {
        assert_eq!(
            line(&Fixture::recorded("dev-agents-1")),
            "Nomad and Consul have a leader, 1 node is ready, 1 allocation runs, 1 service is \
             registered and passing"
        );
    }

    #[test]
    fn leaves_out_what_fails_or_could_not_be_read() {
        assert!(!line(&Fixture::recorded("service-failing-1")).contains("service"));
        assert!(!line(&Fixture::recorded("raft-3")).contains("leader"));
        let blind =
            Fixture::recorded("dev-agents-1").deny(consul::services("")).deny(nomad::nodes());
        assert_eq!(line(&blind).matches("ready").chain(line(&blind).matches("service")).count(), 0);
    }

    /// Edited: the service has no check, or its allocation has only just been placed.
    #[test]
    fn a_service_passes_only_if_it_has_a_check_and_an_instance() {
        let shop = || Fixture::recorded("dev-agents-1");
        let unchecked =
            shop().edit_group("shop", |it| it["Services"][0]["Checks"] = serde_json::json!([]));
        assert!(line(&unchecked).ends_with("1 service is registered (without a check)"));
        let unplaced = shop().edit("nomad /v1/allocations?", |it| *it = serde_json::json!([]));
        assert!(!line(&unplaced).contains("service"));
    }
}
