use itertools::Itertools;

use super::volume_steps::adding_volume;
use crate::model::placement::{Actual, Need};
use crate::parse::version::at_least;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::nomad::VolumeRequest;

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
    let meant =
        nearest(name, case.on_any_node(|node| node.host_volumes.keys().map(String::as_str)));
    let request = group.volumes.iter().find(|(_, request)| name.starts_with(&request.source));
    let Some((label, request)) = request else { return Ok(None) };
    let path = format!("{}/Volumes/{label}", group.path());
    // With per_alloc, the name ends in an index that the job does not have.
    let index = &name[request.source.len()..];
    let source = meant.and_then(|meant| meant.strip_suffix(index));
    let fault = case
        .fault(format!("{group} needs host volume \"{name}\", but {}", describe_nodes(case)))
        .in_job_file(group.job, format!("{path}/Source"))
        .underlining(&request.source, source);
    let fault = match meant.zip(source) {
        _ if case.blame.nodes.iter().any(|(_, unmet)| !unmet.by_design) => fault
            .cause("the volume is read-only on the node, but the job asks for write access")
            .fix(
                Risk::Safe,
                "set read_only = true in the job, or make the volume writable and restart the \
                 client",
            )
            .edit_job(group.job, &path, Edit::set(json!({"read_only": true}))),
        Some((meant, source)) => fault
            .cause(format!(
                "the volume's name is \"{name}\" in the job, but \"{meant}\" on the nodes"
            ))
            .fix(
                Risk::Safe,
                format!("write source = \"{source}\" in the job, and run the job again"),
            )
            .replacing_underlined(group.job),
        None => with_new_volume(case, name, request, fault)?
            .cause("no suitable node defines this host volume"),
    };
    let fault = fault.caused_by(case.setting_missing(format!("client.host_volume.{name}")));
    let key = match meant {
        Some(meant) => format!("client.host_volume.{meant}.path"),
        None => format!("client.host_volume.{name}.read_only"),
    };
    Ok(Some(case.with_settings(fault, &[&key])))
}

fn with_new_volume(
    case: &UnmetNeed,
    name: &str,
    request: &VolumeRequest,
    fault: Fault,
) -> Seen<Fault> {
    let add =
        format!("host_volume \"{name}\" to a client's configuration, and restart that client");
    let is_dynamic = case.cluster.server_version().is_ok_and(|it| at_least(it, [1, 10, 0]));
    let fault = match is_dynamic {
        true => fault.fix(Risk::Safe, format!("create a dynamic host volume. Or add {add}")),
        false => fault.fix(Risk::Safe, format!("add {add}")),
    };
    // A new volume would be empty, and the job's data may be in the volume of the other node.
    if !case.on_any_node(|node| node.host_volumes.get(name).map(|_| "")).is_empty() {
        let text = "let the job run on the node that has the volume, or move the volume's data";
        return Ok(fault.fix(Risk::RestartsTasks, text));
    }
    let node = case.example_node()?;
    if is_dynamic {
        let settings = json!({"name": name, "plugin_id": "mkdir"});
        return Ok(fault.steps(adding_volume(case.group, request, node, "create", settings)));
    }
    let agent = AgentSteps::of_node(case.cluster, &node.id, &node.name);
    let define = agent.set(&format!("client.host_volume.{name}.path"), "<PATH>");
    Ok(fault.steps([define.blank("<PATH>", "an existing directory for the data"), agent.restart()]))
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
                .commands
                .concat()
        };
        assert!(fix_on("1.10.0").contains("volume create") && !fix_on("1.9.7").contains("create"));
    }

    /// Edited: each allocation has a volume of its own.
    #[test]
    fn the_index_of_a_volume_is_not_written_into_the_job() {
        Fixture::recorded("placement-ports-and-hosts-5")
            .edit_group("orders-db", |group| group["Volumes"]["data"]["PerAlloc"] = true.into())
            .edit("nomad /v1/node/", |it| it["HostVolumes"] = json!({"pg-data[0]": {}}))
            .fires(&RULE, &["source = \"pg-data\""]);
    }
}
