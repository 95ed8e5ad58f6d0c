use crate::model::placement::Need;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::nomad::Node;

pub const RULE: Rule = Rule {
    id: "dynamic-ports-exhausted",
    title: "The nodes do not have enough free dynamic ports",
    fault: "A client takes dynamic ports from `min_dynamic_port` to `max_dynamic_port`, without \
        its reserved ports. If that range is narrow, the ports run out before CPU or memory does.",
    not_a_fault: "A narrow range when no job is waiting.",
    fix: "Widen the range, and restart the client.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let (Need::DynamicPorts(_), group) = (case.blame.need, case.group) else { return Ok(None) };
    let fault = case
        .fault(format!("{group} does not fit: each allocation needs {}", case.blame.need))
        .merge((), "jobs {names} do not fit: too few dynamic ports are left")
        .cause("too few ports are free between client.min_dynamic_port and client.max_dynamic_port")
        .in_job_file(group.job, format!("{}/Networks/0", group.path()))
        .fix(Risk::Safe, "widen the range of dynamic ports, and restart the client")
        .steps(case.on_clients(widen));
    let keys =
        ["client.min_dynamic_port", "client.max_dynamic_port", "client.reserved.reserved_ports"];
    Ok(Some(case.with_settings(fault, &keys)))
}

/// Moves one end of the range to Nomad's default. Linux takes its own ports from above that range.
fn widen(agent: &AgentSteps, node: &Node) -> [Step; 1] {
    const DEFAULT_MIN: i64 = 20_000;
    const DEFAULT_MAX: i64 = 32_000;
    let resources = &node.node_resources;
    let low = resources.min_dynamic_port.unwrap_or(DEFAULT_MIN);
    [match resources.max_dynamic_port {
        Some(..DEFAULT_MAX) => agent.set("client.max_dynamic_port", DEFAULT_MAX),
        _ if low > DEFAULT_MIN => agent.set("client.min_dynamic_port", DEFAULT_MIN),
        _ => agent.set("client.min_dynamic_port", (low / 2).max(1024)),
    }]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn names_the_lines_that_set_the_range() {
        Fixture::recorded("node-settings-2")
            .fires(&RULE, &["0 free from 25000 to 25002", "site.hcl:", "max_dynamic_port"]);
    }

    /// Edited: the range has one more port.
    #[test]
    fn one_free_port_is_enough() {
        Fixture::recorded("node-settings-2")
            .edit("nomad /v1/node/", |node| node["NodeResources"]["MaxDynamicPort"] = 25003.into())
            .silent(&RULE);
    }
}
