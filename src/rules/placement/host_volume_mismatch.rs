use crate::model::placement::Need;
use crate::rules::prelude::*;
use crate::rules::unplaced::{Case, each_case};

pub const RULE: Rule = Rule {
    id: "host-volume-mismatch",
    title: "No suitable node has a job's host volume",
    fault: "No node has a host volume by the name in `source`, `per_alloc` adds an index that no \
        volume has, or the job wants to write to a read-only one. The scheduler does not name the \
        volume.",
    not_a_fault: "A block label that differs from `source`, and a volume that is on one node \
        only.",
    fix: "Align the names or modes. A client needs a restart to see a new `host_volume`.",
    check: |cluster| each_case(cluster, check),
};

fn check(case: &Case) -> Seen<Option<Fault>> {
    let Need::HostVolume(name) = case.blame.need else { return Ok(None) };
    let group = case.group;
    let meant =
        nearest(name, case.on_any_node(|node| node.host_volumes.keys().map(String::as_str)));
    let label = group
        .volumes
        .iter()
        .find(|(_, request)| name.starts_with(&request.source))
        .map_or("", |(label, _)| label);
    let (cause, risk, fix) = match meant {
        _ if case.blame.nodes.iter().any(|(_, unmet)| !unmet.by_design) => (
            "the volume is read-only there, and the job wants to write".to_owned(),
            Risk::RestartsClient,
            "set read_only = true in the job, or make the volume writable and restart the client"
                .to_owned(),
        ),
        Some(meant) => (
            format!("the nodes call theirs \"{meant}\""),
            Risk::Safe,
            format!("write source = \"{meant}\" in the job, and run it again"),
        ),
        None => (
            "no suitable node defines it".to_owned(),
            Risk::RestartsClient,
            format!(
                "add host_volume \"{name}\" to a client's configuration, and restart that client"
            ),
        ),
    };
    let fault = case
        .fault(format!(
            "{group} needs host volume \"{name}\", which it cannot have on {}",
            case.node_names()
        ))
        .cause(cause)
        .in_job_file(group.job, format!("{}/Volumes/{label}/Source", group.path()))
        .underlining(name, meant)
        .fix(risk, fix)
        .caused_by(case.lost(format!("client.host_volume.{name}")));
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn named_rightly() -> Fixture {
        Fixture::recorded("placement-ports-and-hosts-5")
            .edit_group("orders-db", |group| group["Volumes"]["data"]["Source"] = "pg-data".into())
    }

    #[test]
    fn suggests_the_volume_that_was_meant() {
        Fixture::recorded("placement-ports-and-hosts-5")
            .fires(&RULE, &["pgdata", "source = \"pg-data\""]);
    }

    #[test]
    fn the_right_name_is_a_fault_only_if_it_is_read_only() {
        named_rightly().silent(&RULE);
        named_rightly()
            .edit("nomad /v1/node/", |node| {
                node["HostVolumes"]["pg-data"]["ReadOnly"] = true.into()
            })
            .fires(&RULE, &["read-only"]);
    }
}
