use crate::model::settings::AgentSettings;
use crate::model::task::failure::nodes_without_space;
use crate::rules::agent::fixes::free_space;
use crate::rules::prelude::*;
use crate::snapshot::nomad::NodeStub;
use crate::snapshot::{Failure, FailureKind};

pub const RULE: Rule = Rule {
    id: "node-disk-full",
    title: "The disk that holds a node's allocations is full",
    fault: "Tasks fail to start or to write, and the client garbage collects the logs that would \
        show why. Checking a node costs one request. In a cluster of more than 16 nodes, nclu \
        therefore checks only the nodes named with `--node` and the nodes where a task reports no \
        space. It lists the other disks as not checked. With `--strict`, it checks every node.",
    not_a_fault: "A large disk with a low free percentage but plenty of free space.",
    fix: "Free space or inodes under the client's `data_dir`.",
    check: |cluster| for_each::node(cluster, check),
};

const SMALL_CLUSTER: usize = 16;
const FULL_PERCENT: f64 = 95.0;
const ENOUGH_BYTES: u64 = 2 << 30;

fn check(cluster: &Cluster, node: &NodeStub) -> Seen<Option<Fault>> {
    let is_selected = cluster.scope.asks_every_node
        || cluster.nodes()?.len() <= SMALL_CLUSTER
        || !cluster.scope.nodes.is_empty();
    let task_reports_no_space = nodes_without_space(cluster)?.contains(&node.id);
    if !node.is_ready() {
        return Ok(None);
    }
    if !is_selected && !task_reports_no_space {
        let reason =
            format!("nclu asks every node only in a cluster of up to {SMALL_CLUSTER} nodes");
        let failure = Failure::new(FailureKind::Other, reason)
            .remedy("add --strict, or name nodes with --node");
        return Err(cluster.mark_not_checked("the nodes' disks", failure));
    }
    let Some(disk) =
        cluster.find(nomad::node_usage(&node.id))?.and_then(|usage| usage.alloc_dir_stats.as_ref())
    else {
        return Ok(None);
    };
    let resource = match () {
        _ if disk.used_percent >= FULL_PERCENT && disk.available < ENOUGH_BYTES => "space",
        _ if disk.inodes_used_percent >= FULL_PERCENT => "inodes",
        _ => return Ok(None),
    };
    let usage = format!(
        "{}: {:.0}% of the space and {:.0}% of the inodes are used, {} MB free",
        node.name,
        disk.used_percent,
        disk.inodes_used_percent,
        disk.available >> 20
    );
    let settings = AgentSettings::of_nearby_node(cluster, &node.id, &node.name);
    let folder = settings.text("client.alloc_dir").or(settings.text("data_dir")).unwrap_or("/");
    let fault = Fault::new(
        if task_reports_no_space { Severity::Error } else { Severity::Warning },
        node,
        format!("node {} is running out of disk {resource}", node.name),
    )
    .merge(resource, format!("nodes {{names}} are running out of disk {resource}"))
    .cause(
        "the disk that holds the client's data_dir is nearly full. The scheduler does not look at \
         actual disk usage",
    )
    .seen(nomad::node_usage(&node.id), usage)
    .set_by(&settings, ["client.alloc_dir", "data_dir"])
    .fix(
        Risk::Safe,
        "free space on that disk: remove old images, logs and the directories of dead allocations",
    )
    .steps(free_space(&Place::node(&node.name), folder, resource == "inodes"))
    .caused_by([State::DiskFull(node.id.clone())])
    .explains(task_reports_no_space.then(|| State::DiskFull(node.id.clone())));
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn with_free(gibibytes: u64) -> Fixture {
        let disk = serde_json::json!({"UsedPercent": 97.0, "Available": gibibytes << 30});
        Fixture::recorded("workloads-1")
            .edit("nomad /v1/client/stats", |usage| usage["AllocDirStats"] = disk.clone())
    }

    #[test]
    fn a_disk_with_little_left_is_a_warning() {
        with_free(1).fires(&RULE, &["node-1", "97% of the space", "1024 MB free"]);
    }

    #[test]
    fn a_large_disk_with_room_is_not_full() {
        with_free(300).silent(&RULE);
    }

    /// Edited: the node is listed many times.
    #[test]
    fn the_disks_of_a_large_cluster_are_listed_as_not_checked() {
        let with_nodes = |count| {
            with_free(300)
                .edit("nomad /v1/nodes", |nodes| *nodes = vec![nodes[0].clone(); count].into())
        };
        with_nodes(SMALL_CLUSTER).silent(&RULE);
        let mut large = with_nodes(SMALL_CLUSTER + 1);
        large.not_checked(&RULE);
        large.scope.asks_every_node = true;
        large.silent(&RULE);
    }
}
