use crate::model::placement::Need;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};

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
        .fix(Risk::RestartsClient, "widen the range of dynamic ports, and restart the client");
    let keys =
        ["client.min_dynamic_port", "client.max_dynamic_port", "client.reserved.reserved_ports"];
    Ok(Some(case.with_settings(fault, &keys)))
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
