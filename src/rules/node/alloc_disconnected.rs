use std::collections::HashMap;

use itertools::Itertools;

use crate::rules::prelude::*;
use crate::snapshot::nomad::Alloc;

pub const RULE: Rule = Rule {
    id: "alloc-disconnected",
    title: "An allocation is on a disconnected node, and has no replacement",
    fault: "When a node stops sending heartbeats, a group with a `disconnect` block keeps its \
        allocations on that node as `unknown`. The allocations may still run, but Nomad cannot \
        tell. With `replace = false`, Nomad starts no replacements. nclu usually lists this fault \
        as an effect of the node that is down.",
    not_a_fault: "An allocation that has a replacement. An allocation of a system job, which \
        belongs to its node.",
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
        .cause(
            "the node is disconnected. Nomad waits for the node, because the group has a \
             disconnect block",
        )
        .fix(
            Risk::Safe,
            "restore the node. Or, before you replace the tasks, find out whether the tasks \
             still run on the node",
        )
        .note_while(unreplaced.iter().all(|alloc| cluster.is_fresh(alloc.modify_time)))
        .caused_by(unreplaced.iter().map(|alloc| State::NodeDown(alloc.node_id.clone())))
        .explains([State::NotRunning(group.into())]);
    Ok(Some(unreplaced.iter().fold(fault, |fault, alloc| {
        let age = duration(cluster.age(alloc.modify_time));
        fault.seen(nomad::allocs(), format!("{} has been unknown for {age}", alloc.short_id()))
    })))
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
}
