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
    Ok(Some(match case.fit {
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
