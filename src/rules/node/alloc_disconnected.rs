use std::collections::HashMap;

use itertools::Itertools;
use jiff::SignedDuration;

use crate::rules::agent::fixes::start_on;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Alloc;
use crate::snapshot::{Product, Time};
use crate::text::prose::plain;

pub const RULE: Rule = Rule {
    id: "alloc-disconnected",
    title: "An allocation is on a disconnected node, and has no replacement",
    fault: "When a node stops sending heartbeats, a group with a `disconnect` block keeps its \
        allocations on that node as `unknown`. The allocations may still run, but Nomad cannot \
        tell. With `replace = false`, Nomad starts no replacements. nclu usually lists this fault \
        as an effect of the node that is down.",
    not_a_fault: "An allocation that has a replacement. An allocation of a system job, which \
        belongs to its node. A replacement that waits for the delay of the `reschedule` block is a \
        note.",
    fix: "Restore the node. If the node is permanently gone, stop the allocation so that Nomad \
        replaces it.",
    check: |cluster| for_each::group(cluster, check),
};

fn check(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    let allocs = cluster.allocs_of(group)?;
    let is_unknown = |alloc: &&Alloc| alloc.is_live() && alloc.client_status == "unknown";
    if group.job.is_system() || !allocs.iter().any(is_unknown) {
        return Ok(None);
    }
    let wanted = allocs.iter().filter(|alloc| alloc.desired_status == "run");
    let newest: HashMap<_, _> =
        wanted.map(|alloc| (&alloc.name, alloc.create_time)).into_grouping_map().max();
    let mut unreplaced = Vec::new();
    for alloc in allocs.iter().copied().filter(is_unknown) {
        // A node that has reconnected takes a moment to report its allocations.
        let is_node_down = cluster.node_stub(&alloc.node_id)?.is_none_or(|node| node.is_down());
        let is_wanted = alloc.index() < group.count && newest[&alloc.name] == alloc.create_time;
        unreplaced.extend((is_node_down && is_wanted).then_some(alloc));
    }
    if unreplaced.is_empty() {
        return Ok(None);
    }
    let nodes = unreplaced.iter().map(|alloc| &alloc.node_name).unique().collect_vec();
    let summary = format!(
        "{group} has {} on {}, with no replacement",
        count(unreplaced.len(), "unreachable allocation"),
        list(&nodes)
    );
    let fault = Fault::warning(group, summary)
        .merge((), "jobs {names} have unreachable allocations, with no replacement")
        .also(nodes.iter().map(|name| Subject::node(name)))
        .cause(match group.disconnect.as_ref().is_some_and(|it| it.replace == Some(false)) {
            true => {
                "the node is disconnected, and the group's disconnect block has replace = false"
            }
            false => {
                "the node is disconnected. Nomad waits for the node, because the group has a \
                 disconnect block"
            }
        })
        .with(group.disconnect.as_ref(), |fault, disconnect| {
            let wait = SignedDuration::from_nanos(disconnect.lost_after);
            let text = format!("disconnect has lost_after = \"{wait:#}\"");
            fault.seen(nomad::job(&group.job.id, ""), text)
        })
        .in_job_file(group.job, format!("{}/Disconnect", group.path()))
        .fix(
            Risk::Safe,
            "restore the node. Or, before you replace the tasks, find out whether the tasks \
             still run on the node",
        )
        .steps(nodes.iter().map(|name| start_on(Product::Nomad, name)))
        .note_while(unreplaced.iter().all(|alloc| cluster.is_fresh(alloc.modify_time)))
        .caused_by(unreplaced.iter().map(|alloc| State::NodeDown(alloc.node_id.clone())))
        .explains([State::NotRunning(group.into())]);
    let due = all_seen(unreplaced.iter().map(|alloc| replacement_time(cluster, alloc)))?;
    let due = due.into_iter().collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max());
    let fault = fault.with(due, |fault, due| {
        let summary = plain(format!("{group} waits to replace allocations on {}", list(&nodes)));
        Fault { summary, severity: Severity::Note, unsettled: true, ..fault }
            .merge("delayed", "jobs {names} wait to replace unreachable allocations")
            .cause(
                "the node is disconnected, and the group's reschedule block delays the replacement",
            )
            .seen(
                nomad::job_evaluations(&group.job.id, ""),
                format!("the replacement is due at {due}"),
            )
            .in_job_file(group.job, format!("{}/ReschedulePolicy", group.path()))
            .without_fix()
            .fix(Risk::Safe, "wait. For the next time, lower delay in the reschedule block")
            .step(Step::wait("the replacement is due", (-cluster.age(due)).as_secs().max(0) as u64))
    });
    Ok(Some(unreplaced.iter().fold(fault, |fault, alloc| {
        let age = duration(cluster.age(alloc.modify_time));
        fault.seen(nomad::allocs(), format!("{} has been unknown for {age}", alloc.short_id()))
    })))
}

/// When Nomad will replace an unknown allocation. Every such allocation has a follow-up evaluation,
/// but the one that ends `lost_after` is no replacement.
fn replacement_time(cluster: &Cluster, alloc: &Alloc) -> Seen<Option<Time>> {
    let evaluations = cluster.get(nomad::job_evaluations(&alloc.job_id, &alloc.namespace))?;
    let followup = evaluations.iter().find(|it| it.id == alloc.followup_eval_id);
    let reschedules = followup.filter(|it| {
        it.status == "pending"
            && it.triggered_by.as_deref().is_some_and(|by| by != "max-disconnect-timeout")
    });
    Ok(reschedules.map(|it| it.wait_until).filter(|due| cluster.is_fresh(*due)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the lost allocation is kept as unknown.
    fn disconnected() -> Fixture {
        Fixture::recorded("nodes-3").edit_each("nomad /v1/allocations?", |alloc| {
            if alloc["ClientStatus"] == "lost" {
                (alloc["ClientStatus"], alloc["DesiredStatus"]) = ("unknown".into(), "run".into());
            }
        })
    }

    #[test]
    fn an_unknown_allocation_is_an_effect_of_its_node() {
        let disconnected = disconnected().later(60);
        assert!(disconnected.fires(&RULE, &["unreachable allocation on archive-1"]).is_problem());
        let down = disconnected.findings().into_iter().find(|it| it.rule == "node-down").unwrap();
        assert!(down.effects.iter().any(|effect| effect.rule == RULE.id));
    }

    #[test]
    fn a_replaced_allocation_or_a_reconnected_node_is_no_fault() {
        disconnected()
            .edit_each("nomad /v1/nodes", |node| node["Status"] = "ready".into())
            .silent(&RULE);
        let replaced = disconnected().edit("nomad /v1/allocations?namespace=*&stale", |allocs| {
            let allocs = allocs.as_array_mut().unwrap();
            let mut new = allocs.iter().find(|it| it["ClientStatus"] == "unknown").unwrap().clone();
            (new["ClientStatus"], new["CreateTime"]) =
                ("running".into(), new["ModifyTime"].clone());
            allocs.push(new);
        });
        replaced.silent(&RULE);
    }

    #[test]
    fn a_delayed_replacement_is_a_note_but_the_end_of_lost_after_is_no_replacement() {
        let recording = Fixture::recorded("node-disconnected-1").later(60);
        let faults = recording.faults(&RULE);
        let of = |job: &str| faults.iter().find(|it| it.subjects[0].name == job).unwrap();
        assert!(!of("patient").is_problem() && of("patient").cause.contains("reschedule"));
        assert!(of("pinned").is_problem() && of("pinned").cause.contains("replace = false"));
        assert!(recording.later(3600).faults(&RULE).iter().all(Fault::is_problem));
    }
}
