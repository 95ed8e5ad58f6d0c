use itertools::Itertools;

use crate::model::placement::{Actual, Need};
use crate::parse::version::at_least;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};

pub const RULE: Rule = Rule {
    id: "host-volume-mismatch",
    title: "No suitable node has a job's host volume",
    fault: "No node has a host volume with the name in `source`. Or `per_alloc` adds an index that \
        no volume has, or the job wants to write to a read-only volume. The scheduler does not \
        name the volume.",
    not_a_fault: "A block label that differs from `source`. A volume that exists on only one node.",
    fix: "Use the same name and mode in the job and on the client. A client needs a restart to \
        load a new `host_volume`.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let Need::HostVolume(name) = case.blame.need else { return Ok(None) };
    if case.blame.nodes.iter().any(|(_, unmet)| matches!(unmet.has, Actual::Volume(_))) {
        return Ok(None);
    }
    let group = case.group;
    let has_dynamic_volumes =
        || case.cluster.server_version().is_ok_and(|version| at_least(version, [1, 10, 0]));
    let meant =
        nearest(name, case.on_any_node(|node| node.host_volumes.keys().map(String::as_str)));
    let label = group
        .volumes
        .iter()
        .find(|(_, request)| name.starts_with(&request.source))
        .map_or("", |(label, _)| label);
    let (cause, risk, fix) = match meant {
        _ if case.blame.nodes.iter().any(|(_, unmet)| !unmet.by_design) => (
            "the volume is read-only on the node, but the job asks for write access".to_owned(),
            Risk::RestartsClient,
            "set read_only = true in the job, or make the volume writable and restart the client"
                .to_owned(),
        ),
        Some(meant) => (
            format!("the volume's name is \"{name}\" in the job, but \"{meant}\" on the nodes"),
            Risk::Safe,
            format!("write source = \"{meant}\" in the job, and run the job again"),
        ),
        None => (
            "no suitable node defines this host volume".to_owned(),
            Risk::RestartsClient,
            format!(
                "{} host_volume \"{name}\" to a client's configuration, and restart that client",
                match has_dynamic_volumes() {
                    true => "create the volume with `nomad volume create`. Or add",
                    false => "add",
                }
            ),
        ),
    };
    let fault = case
        .fault(format!("{group} needs host volume \"{name}\", but {}", describe_nodes(case)))
        .cause(cause)
        .in_job_file(group.job, format!("{}/Volumes/{label}/Source", group.path()))
        .underlining(name, meant)
        .fix(risk, fix)
        .caused_by(case.setting_missing(format!("client.host_volume.{name}")));
    let key = match meant {
        Some(meant) => format!("client.host_volume.{meant}.path"),
        None => format!("client.host_volume.{name}.read_only"),
    };
    Ok(Some(case.with_settings(fault, &[&key])))
}

/// What the blamed nodes have instead of the requested volume.
fn describe_nodes(case: &UnmetNeed) -> String {
    let nodes = &case.blame.nodes;
    let read_only =
        nodes.iter().filter(|(_, unmet)| !unmet.by_design).map(|(row, _)| &row.name).collect_vec();
    if !read_only.is_empty() {
        return format!("the volume is read-only on {}", list(read_only));
    }
    let volumes = nodes
        .iter()
        .filter_map(|(row, _)| case.cluster.node_if_read(&row.id))
        .flat_map(|node| node.host_volumes.keys())
        .sorted()
        .dedup()
        .map(|name| format!("\"{name}\""))
        .collect_vec();
    let (names, has) = (case.node_names(), if nodes.len() == 1 { "has" } else { "have" });
    if volumes.is_empty() {
        format!("{names} {has} no host volumes")
    } else {
        format!("{names} only {has} {}", list(volumes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn with_correct_name() -> Fixture {
        Fixture::recorded("placement-ports-and-hosts-5")
            .edit_group("orders-db", |group| group["Volumes"]["data"]["Source"] = "pg-data".into())
    }

    #[test]
    fn suggests_the_volume_that_was_meant() {
        Fixture::recorded("placement-ports-and-hosts-5")
            .fires(&RULE, &["\"pgdata\", but node-1 only has \"pg-data\"", "source = \"pg-data\""]);
    }

    #[test]
    fn the_right_name_is_a_fault_only_if_it_is_read_only() {
        with_correct_name().silent(&RULE);
        with_correct_name()
            .edit("nomad /v1/node/", |node| {
                node["HostVolumes"]["pg-data"]["ReadOnly"] = true.into()
            })
            .fires(&RULE, &["read-only"]);
    }

    /// Edited: the job asks for a volume with an unrelated name.
    #[test]
    fn a_missing_volume_can_be_created_from_nomad_1_10() {
        let fix_on = |version: &str| {
            Fixture::recorded("placement-ports-and-hosts-5")
                .edit_group("orders-db", |it| it["Volumes"]["data"]["Source"] = "archive".into())
                .edit("nomad /v1/agent/members", |pool| {
                    pool["Members"][0]["Tags"]["build"] = version.into()
                })
                .fires(&RULE, &["add host_volume"])
                .fix
                .text
        };
        assert!(fix_on("1.10.0").contains("volume create") && !fix_on("1.9.7").contains("create"));
    }
}
