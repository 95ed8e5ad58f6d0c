use std::collections::HashMap;

use itertools::Itertools;

use crate::rules::prelude::*;
use crate::snapshot::nomad::Alloc;

pub const RULE: Rule = Rule {
    id: "alloc-disconnected",
    title: "An allocation is on a disconnected node, and nothing stands in for it",
    fault: "A group with a `disconnect` block keeps its allocations as `unknown` when their node \
        stops sending heartbeats. They may still run, but nobody can tell, and with `replace = false` \
        Nomad starts no others. This is usually listed as the effect of the node's being down.",
    not_a_fault: "One that has a replacement, and a system job's, which belongs to its node.",
    fix: "Restore the node. If it is gone for good, stop the allocation so that it is replaced.",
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
    let mut missed = Vec::new();
    for alloc in allocs.iter().copied().filter(is_unknown) {
        // A node that is back takes a moment to report its allocations.
        let is_away = cluster.node_stub(&alloc.node_id)?.is_none_or(|node| node.is_down());
        let is_wanted = alloc.index() < group.count && newest[&alloc.name] == alloc.create_time;
        missed.extend((is_away && is_wanted).then_some(alloc));
    }
    if missed.is_empty() {
        return Ok(None);
    }
    let nodes = missed.iter().map(|alloc| &alloc.node_name).unique().collect_vec();
    let summary = format!(
        "{group} has {} out of reach on {}, with no replacement",
        count(missed.len(), "allocation"),
        list(&nodes)
    );
    let fault = Fault::warning(group, summary)
        .merge((), "jobs {names} have allocations out of reach, with no replacement")
        .also(nodes.iter().map(|name| Subject::node(name)))
        .cause(
            "the node is disconnected, and Nomad waits for it as the group's disconnect block asks",
        )
        .fix(
            Risk::Safe,
            "restore the node, or find out whether the tasks still run there before replacing them",
        )
        .note_while(missed.iter().all(|alloc| cluster.is_fresh(alloc.modify_time)))
        .caused_by(missed.iter().map(|alloc| State::NodeDown(alloc.node_id.clone())))
        .explains([State::NotRunning(group.into())]);
    Ok(Some(missed.iter().fold(fault, |fault, alloc| {
        let age = duration(cluster.age(alloc.modify_time));
        fault.seen(nomad::allocs(), format!("{} has been unknown for {age}", alloc.short_id()))
    })))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the lost allocation is kept as unknown.
    fn cut_off() -> Fixture {
        Fixture::recorded("nodes-3").edit_each("nomad /v1/allocations?", |alloc| {
            if alloc["ClientStatus"] == "lost" {
                (alloc["ClientStatus"], alloc["DesiredStatus"]) = ("unknown".into(), "run".into());
            }
        })
    }

    #[test]
    fn an_unknown_allocation_follows_from_its_node() {
        let cut_off = cut_off().later(60);
        assert!(cut_off.fires(&RULE, &["out of reach on archive-1"]).is_problem());
        let down = cut_off.findings().into_iter().find(|it| it.rule == "node-down").unwrap();
        assert!(down.effects.iter().any(|effect| effect.rule == RULE.id));
    }

    #[test]
    fn one_that_is_replaced_or_whose_node_is_back_is_no_fault() {
        cut_off()
            .edit_each("nomad /v1/nodes", |node| node["Status"] = "ready".into())
            .silent(&RULE);
        let replaced = cut_off().edit("nomad /v1/allocations?namespace=*&stale", |allocs| {
            let allocs = allocs.as_array_mut().unwrap();
            let mut new = allocs.iter().find(|it| it["ClientStatus"] == "unknown").unwrap().clone();
            (new["ClientStatus"], new["CreateTime"]) =
                ("running".into(), new["ModifyTime"].clone());
            allocs.push(new);
        });
        replaced.silent(&RULE);
    }
}
