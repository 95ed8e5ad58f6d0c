use crate::model::task::failure::nodes_without_space;
use crate::rules::prelude::*;
use crate::snapshot::nomad::NodeStub;

pub const RULE: Rule = Rule {
    id: "node-disk-full",
    title: "The disk that holds a node's allocations is full",
    fault: "Tasks fail to start or to write, and the client collects the logs that would show why. \
        Each node costs a request, so in a cluster of over 16 nodes only those named with \
        `--node`, and those on which a task reports no space, are asked.",
    not_a_fault: "A large disk with a small share but plenty of room left.",
    fix: "Free space or inodes under the client's `data_dir`.",
    check: |cluster| for_each::node(cluster, check),
};

const SMALL_CLUSTER: usize = 16;
const FULL_PERCENT: f64 = 95.0;
const ENOUGH_BYTES: u64 = 2 << 30;

fn check(cluster: &Cluster, node: &NodeStub) -> Seen<Option<Fault>> {
    let is_asked = cluster.nodes()?.len() <= SMALL_CLUSTER || !cluster.scope.nodes.is_empty();
    let complains = nodes_without_space(cluster)?.contains(&node.id);
    if !node.is_ready() || !(is_asked || complains) {
        return Ok(None);
    }
    let Some(disk) =
        cluster.find(nomad::node_usage(&node.id))?.and_then(|usage| usage.alloc_dir_stats.as_ref())
    else {
        return Ok(None);
    };
    let lack = match () {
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
    let fault = Fault::new(
        if complains { Severity::Error } else { Severity::Warning },
        node,
        format!("node {} is running out of disk {lack}", node.name),
    )
    .merge(lack, format!("nodes {{names}} are running out of disk {lack}"))
    .cause(
        "the disk under its data_dir is nearly full, and the scheduler does not look at real use",
    )
    .seen(nomad::node_usage(&node.id), usage)
    .fix(Risk::Safe, "make room there: old images, logs, and the folders of dead allocations")
    .explains(complains.then(|| State::DiskFull(node.id.clone())));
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
}
