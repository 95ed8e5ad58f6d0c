use crate::model::placement::Need;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};

pub const RULE: Rule = Rule {
    id: "distinct-limit",
    title: "A distinct constraint allows fewer allocations than the count",
    fault: "With `distinct_hosts` or `distinct_property`, the count plus any canaries is larger \
        than the number of suitable hosts or property values. At the job level, the constraint \
        applies across all groups.",
    not_a_fault: "As many nodes as the count, with no canary. A system job that uses \
        `distinct_property` to run on one node for each value.",
    fix: "Use `spread`, which is a preference and not a requirement. Or lower the count, remove \
        the canary, or add nodes.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let Need::Distinct(written) = case.blame.need else { return Ok(None) };
    let (group, demand) = (case.group, &case.placement.demand);
    let canaries = if demand.canaries { " plus canaries" } else { "" };
    let spans_groups = !written.path.starts_with("TaskGroups/") && group.job.task_groups.len() > 1;
    let shared = if spans_groups { ". The job's other groups use the same nodes" } else { "" };
    let constraint = &written.constraint;
    let cause = match case.blame.is_temporary() {
        true if constraint.operand == "distinct_property" => format!(
            "count is {}{canaries}, but the suitable nodes have only {} of {}, and the constraint \
             allows {} for each{shared}",
            group.count,
            count(case.blame.values().len(), "value"),
            constraint.l_target,
            constraint.r_target.parse().unwrap_or(1_usize)
        ),
        true => format!(
            "count is {}{canaries}, but the group has only {}{shared}",
            group.count,
            count(case.blame.nodes.len(), "suitable node")
        ),
        false => format!("no suitable node has {}", constraint.l_target),
    };
    let fault = case
        .fault(format!("{group} wants more allocations than {} allows", case.blame.need))
        .cause(cause)
        .in_job_file(group.job, &written.path);
    Ok(Some(match case.blame.is_temporary() {
        true => case.with_nearly_suitable_nodes(case.with_count_that_fits(fault.fix(
            Risk::Safe,
            match demand.canaries {
                true => "deploy without canaries, add nodes, or use a spread block instead",
                false => {
                    "lower the count, add nodes, or replace the constraint with a spread block"
                }
            },
        ))),
        false => {
            let key = constraint.l_target.trim_start_matches("${meta.").trim_end_matches('}');
            let keys = case.on_any_node(|node| node.meta.keys().map(String::as_str));
            let fix = "correct the constraint's attribute, or give the nodes that attribute";
            let fault = fault.underlining(key, nearest(key, keys));
            fault.fix(Risk::Safe, fix).replacing_underlined(group.job)
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn two_allocations_do_not_fit_one_host_or_one_value() {
        let two = Fixture::recorded("placement-ports-and-hosts-3");
        two.fires(&RULE, &["quote-cache", "distinct_hosts", "count is 2"]);
        by_datacenter(two, "1").fires(&RULE, &["distinct_property", "allows only 1 allocation"]);
    }

    #[test]
    fn a_property_that_allows_enough_is_no_fault() {
        by_datacenter(Fixture::recorded("placement-ports-and-hosts-3"), "2").silent(&RULE);
    }

    fn by_datacenter(fixture: Fixture, allowed: &str) -> Fixture {
        let constraint = serde_json::json!([{
            "LTarget": "${node.datacenter}",
            "Operand": "distinct_property",
            "RTarget": allowed,
        }]);
        fixture.edit_group("quote-cache", |group| group["Constraints"] = constraint.clone())
    }

    /// Edited: the system job runs once in each datacenter, and two nodes share a datacenter.
    #[test]
    fn a_system_job_selects_its_nodes_with_a_property() {
        let once_for_each = |property: &str| {
            let constraint =
                serde_json::json!({"LTarget": property, "Operand": "distinct_property"});
            Fixture::recorded("healthy-but-odd-1")
                .edit("nomad /v1/node/", |node| node["Datacenter"] = "eu-1".into())
                .edit_group("disk-monitor", |group| group["Constraints"][0] = constraint.clone())
        };
        once_for_each("${node.datacenter}").silent(&RULE);
        once_for_each("${node.datacenter}").silent(&super::super::job_blocked::RULE);
        once_for_each("${meta.rack}")
            .edit("nomad /v1/allocations?", |allocs| *allocs = serde_json::json!([]))
            .fires(&RULE, &["no suitable node has ${meta.rack}"]);
    }

    /// Edited: the cluster has a second node, in another node pool.
    #[test]
    fn a_node_that_fails_only_one_need_is_named() {
        let one = Fixture::recorded("placement-ports-and-hosts-3");
        let mut node = one.ask(|it| json!(it.node(&it.nodes().unwrap()[0].id).unwrap()));
        node["ID"] = "spare".into();
        let two = one.answer(nomad::node("spare"), node).edit("nomad /v1/nodes", |nodes| {
            let mut other = nodes[0].clone();
            (other["ID"], other["Name"]) = ("spare".into(), "spare".into());
            other["NodePool"] = "gpu".into();
            nodes.as_array_mut().unwrap().push(other);
        });
        two.fires(&RULE, &["keeps out spare (gpu)", "check client.node_pool on spare"]);
    }
}
