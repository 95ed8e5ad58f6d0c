use super::{Case, for_each_displaced};
use crate::model::placement::Fit;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "what-if-place-unsure",
    title: "Allocations would fit only if packed well, or only by preemption",
    fault: "The scheduler places one allocation at a time, on any node that has room. Here some \
            of its choices leave no node for a later allocation, or there is room only if it \
            evicts jobs of a lower priority. The rule also reports a case that is too large for \
            nclu to decide.",
    not_a_fault: "Allocations that find a node in any order, even if the nodes are then full.",
    fix: "Before the step, add a node or free what is scarce. For a drain, you can instead move \
          the large allocations first with `nomad alloc stop`.",
    check: |cluster| for_each_displaced(cluster, check),
};

fn check(case: &Case) -> Seen<Option<Fault>> {
    let Case { outage, group, .. } = *case;
    let warning = |one: &str, several: &str| {
        case.fault(Severity::Warning, format!("after {outage}, {group} {one}"))
            .merge(one, format!("after {outage}, jobs {{names}} {several}"))
    };
    let make_room =
        |what: String| format!("first add a suitable node, or free {what} on the other nodes");
    Ok(Some(match case.fit() {
        Some(Fit::IfPackedWell(rivalry)) => {
            warning("fits only if packed well", "fit only if packed well")
                .cause(format!(
                    "{rivalry}. There is room for all, but the scheduler may give the last \
                     suitable room to another allocation"
                ))
                .fix(Risk::Safe, make_room(list(&rivalry.supplies)))
        }
        Some(Fit::Undecided(rivalry)) => warning("may find no place", "may find no place")
            .likely()
            .cause(format!("{rivalry}. nclu could not prove that each allocation finds a node"))
            .fix(Risk::Safe, make_room(list(&rivalry.supplies))),
        Some(Fit::ByEviction(victims)) => {
            warning("may need to evict other jobs", "may need to evict other jobs")
                .cause(format!(
                    "the other nodes have too little room, and preemption is enabled. The \
                     scheduler may evict allocations of {}",
                    list(victims)
                ))
                .seen(
                    nomad::scheduler(),
                    format!("preemption is enabled for {} jobs", group.job.r#type),
                )
                .fix(
                    Risk::Safe,
                    "first add a suitable node, unless the jobs of lower priority may stop",
                )
        }
        _ => return Ok(None),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::rules::what_if::no_place;
    use crate::rules::what_if::testing::{cluster, open_cluster};

    /// Edited: only node-3 has room for `cache`. The allocations of `queue` fit on both nodes.
    fn competing(queue_mb: i64) -> Fixture {
        let fixture = open_cluster().only_on_node_2(&["cache", "queue"]).draining("node-2");
        fixture.asking("cache", "MemoryMB", 3500.into()).asking(
            "queue",
            "MemoryMB",
            queue_mb.into(),
        )
    }

    #[test]
    fn small_allocations_can_take_the_only_room_of_a_large_one() {
        competing(300).fires(&RULE, &["\"cache\" fits only if packed well", "\"queue\"", "memory"]);
        competing(300).silent(&no_place::RULE);
        competing(200).silent(&RULE);
    }

    #[test]
    fn a_drain_that_has_begun_competes_too() {
        let on_node_1 = |alloc: &mut serde_json::Value, id: &str| {
            if alloc["JobID"] == "queue" {
                alloc["NodeID"] = id.into();
            }
        };
        let id = cluster().ask(|it| {
            it.nodes().unwrap().iter().find(|it| it.name == "node-1").unwrap().id.clone()
        });
        let elsewhere = competing(300)
            .edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| on_node_1(alloc, &id));
        elsewhere.silent(&RULE);
        elsewhere
            .edit_node("node-1", |node| node["Drain"] = true.into())
            .fires(&RULE, &["\"cache\""]);
    }

    /// Edited: `cache` fits on node-1 only in the place of other jobs.
    #[test]
    fn preemption_makes_room_for_a_job_of_a_higher_priority() {
        let with = |is_enabled: bool, priority: i64| {
            cluster()
                .only_on_node_2(&["cache"])
                .draining("node-2")
                .asking("cache", "MemoryMB", 3800.into())
                .edit("nomad /v1/job/cache?", |job| job["Priority"] = priority.into())
                .edit("nomad /v1/operator/scheduler", |it| {
                    it["SchedulerConfig"]["PreemptionConfig"]["ServiceSchedulerEnabled"] =
                        is_enabled.into()
                })
        };
        with(true, 60).fires(&RULE, &["evict", "\"orders\""]);
        with(true, 60).silent(&no_place::RULE);
        for blocked in [with(true, 59), with(false, 60)] {
            blocked.silent(&RULE);
            assert_eq!(blocked.ask(|cluster| no_place::RULE.run(cluster)).len(), 1);
        }
    }
}
