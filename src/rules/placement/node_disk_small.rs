use crate::model::agent::agents_here;
use crate::model::placement::{Need, Resource};
use crate::model::settings::AgentSettings;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::nomad::Node;

pub const RULE: Rule = Rule {
    id: "node-disk-small",
    title: "A client's data directory is on a disk with too little room, and a job is blocked",
    fault: "A node offers jobs the space that was free under its `data_dir` when the client \
        started. The node does not even have the 300 MB that every group asks for by default, or \
        other files fill a disk that is large enough for the job.",
    not_a_fault: "A job that asks for more than the disk's size, which `resources-exhausted` \
        reports.",
    fix: "Free space or move `data_dir` to a larger file system, and restart the client.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

const DEFAULT_REQUEST_MB: i64 = 300;

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let (cluster, &Need::Resource(Resource::Disk, asked)) = (case.cluster, case.blame.need) else {
        return Ok(None);
    };
    let node = case.example_node()?;
    if node.node_resources.disk.mb >= asked {
        return Ok(None);
    }
    let usage = cluster.find(nomad::node_usage(&node.id))?;
    let Some(disk) = usage.and_then(|usage| usage.alloc_dir_stats.as_ref()) else {
        return Ok(None);
    };
    let (free, size) = ((disk.available >> 20) as i64, (disk.size >> 20) as i64);
    let is_filled = size >= asked && disk.used_percent >= 80.0;
    if free >= asked || !(is_filled || free < DEFAULT_REQUEST_MB) {
        return Ok(None);
    }
    let settings = AgentSettings::of_node(cluster, node);
    let key =
        if settings.text("client.alloc_dir").is_some() { "client.alloc_dir" } else { "data_dir" };
    let setting = settings.text(key).map_or(key.to_owned(), |path| format!("{key} ({path})"));
    let local = agents_here(cluster).into_iter().find(|it| it.node_id() == Some(&node.id));
    let mount = local.and_then(|agent| {
        agent.usage(cluster)?.disks.iter().find(|disk| disk.key == key)?.mount_point.as_ref()
    });
    let place = mount.map_or("a file system".to_owned(), |it| format!("the file system at {it}"));
    let agent = AgentSteps::of_node(cluster, &node.id, &node.name);
    let (fix, steps) = match size >= asked {
        true => {
            let free = Step::by_hand(Risk::Safe, format!("free {asked} MB or more on {place}"));
            let fix = format!("free space on that file system, or move {key} to a larger one");
            (fix, vec![free.on(agent.place.clone()), agent.restart()])
        }
        false => (
            "set client.alloc_dir to a directory on a larger file system".to_owned(),
            moving_allocations(cluster, node, &agent)?,
        ),
    };
    let total = node.node_resources.disk.mb;
    let fault =
        Fault::warning(node, format!("node {} offers jobs only {total} MB of disk", node.name))
            .cause(format!("{setting} is on {place}, which has {free} of {size} MB free"))
            .seen(nomad::node_usage(&node.id), format!("{free} of {size} MB are free"))
            .set_by(&settings, [key])
            .fix(
                Risk::Safe,
                format!("{fix}. Then restart the client, so that it measures the disk"),
            )
            .steps(steps)
            .explains([State::FingerprintWrong(node.id.clone()), State::DiskFull(node.id.clone())]);
    Ok(Some(fault))
}

/// Running allocations would lose their directories, so they leave the node first.
fn moving_allocations(cluster: &Cluster, node: &Node, agent: &AgentSteps) -> Seen<Vec<Step>> {
    let set = agent.set("client.alloc_dir", "<DIRECTORY>");
    let set = set.blank("<DIRECTORY>", "a new directory on a larger file system");
    let drain = |risk, flag| Step::run(risk, ["nomad", "node", "drain", flag, "-yes", &node.id]);
    Ok(match cluster.allocs_on(&node.id)?.iter().all(|alloc| alloc.has_ended()) {
        true => vec![set, agent.restart()],
        false => {
            let (empty, refill) =
                (drain(Risk::RestartsTasks, "-enable"), drain(Risk::Safe, "-disable"));
            vec![empty, set, agent.restart(), refill]
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: space was freed after the client started, which another rule reports.
    #[test]
    fn a_small_file_system_is_named_while_it_has_too_little_room() {
        let small = Fixture::recorded("limits-disk-12");
        small.fires(&RULE, &["data_dir (/run/small/nomad)", "at /run/small,", "nomad.hcl:1"]);
        small
            .edit("nomad /v1/client/stats", |it| {
                it["AllocDirStats"]["Available"] = (9_u64 << 30).into()
            })
            .silent(&RULE);
    }
}
