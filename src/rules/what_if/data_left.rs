use super::{Case, for_each_displaced};
use crate::facts::not_recorded;
use crate::model::placement::Replacement;
use crate::rules::prelude::*;
use crate::snapshot::nomad::VolumeRequest;

pub const RULE: Rule = Rule {
    id: "what-if-data-left",
    title: "An allocation's data would stay behind",
    fault: "The replacement starts on another node, without what the old allocation wrote to a \
            host volume or to a sticky ephemeral disk. Only a drain copies an ephemeral disk, and \
            only with migrate = true.",
    not_a_fault: "A CSI volume. A read-only host volume. A host volume that is a socket or a part \
                  of the operating system. An ephemeral disk that is not sticky. A system job.",
    fix: "Copy the data to the other nodes, or keep the data in a CSI volume. Ignore the rule for \
          a job whose host volume is shared storage, such as NFS.",
    check: |cluster| for_each_displaced(cluster, check),
};

fn check(case: &Case) -> Seen<Vec<Fault>> {
    if case.displaced.replacement != Replacement::OnAnotherNode {
        return Ok(Vec::new());
    }
    let volumes = case.group.volumes.values().filter(|it| it.r#type != "csi" && !it.read_only);
    let mut faults = for_each::of(volumes, |volume| host_volume(case, volume))?;
    faults.extend(ephemeral_disk(case).ok().flatten());
    Ok(faults)
}

fn left_behind(case: &Case, part: &str, what: &str) -> Fault {
    let Case { outage, group, .. } = *case;
    let nodes = list(case.displaced.nodes());
    let summary = format!("after {outage}, the data of {group} in {what} would stay on {nodes}");
    let mut fault = case.fault(Severity::Warning, summary);
    fault.subjects[0] = Subject::from(group).part(part);
    fault.caused_by([State::Unplaced(group.into())])
}

fn host_volume(case: &Case, request: &VolumeRequest) -> Seen<Option<Fault>> {
    let alloc = case.displaced.allocs[0];
    let index = if request.per_alloc { format!("[{}]", alloc.index()) } else { String::new() };
    let (name, node) = (format!("{}{index}", request.source), case.cluster.node(&alloc.node_id)?);
    let Some(volume) = node.host_volumes.get(&name).filter(|it| holds_data(&it.path)) else {
        return Ok(None);
    };
    let fault = left_behind(case, &request.source, &format!("host volume \"{name}\""))
        .merge(
            "host",
            format!(
                "after {}, the data of jobs {{names}} would stay behind in host volumes",
                case.outage
            ),
        )
        .likely()
        .cause(
            "a host volume is a directory of one node. A volume of the same name on another node \
             has other data, unless both are shared storage",
        )
        .seen(
            nomad::node(&node.id),
            format!("host volume \"{name}\" is {} on {}", volume.path, node.name),
        )
        .fix(
            Risk::Safe,
            "back up the data, and copy it to the node that takes over, or keep the data in a CSI \
             volume",
        );
    Ok(Some(fault))
}

/// Host volumes also hand a task the node's sockets, devices and settings.
fn holds_data(path: &str) -> bool {
    const SYSTEM: [&str; 6] = ["/dev", "/etc", "/proc", "/sys", "/usr/share", "/var/run"];
    let is_in = |folder: &&str| std::path::Path::new(path).starts_with(folder);
    path != "/" && !path.ends_with(".sock") && !SYSTEM.iter().any(is_in)
}

fn ephemeral_disk(case: &Case) -> Seen<Option<Fault>> {
    let Case { cluster, outage, group, .. } = *case;
    let disk = &group.ephemeral_disk;
    let Some((sticky, migrate)) = disk.sticky.zip(disk.migrate) else {
        return Err(cluster.mark_not_checked("whether ephemeral disks are sticky", not_recorded()));
    };
    if !(sticky || migrate) || (migrate && outage.is_drain) {
        return Ok(None);
    }
    let fault = left_behind(case, "ephemeral_disk", "its ephemeral_disk")
        .merge(
            "ephemeral",
            format!("after {outage}, the ephemeral_disk of jobs {{names}} would stay behind"),
        )
        .seen(
            case.job_source(),
            format!("ephemeral_disk has sticky = {sticky} and migrate = {migrate}"),
        );
    Ok(Some(match outage.is_drain {
        true => fault
            .cause(
                "sticky keeps the data only on the same node. Without migrate, the replacement \
                 starts with an empty disk",
            )
            .fix(Risk::Safe, "first set migrate = true in the ephemeral_disk block")
            .edit_job(
                group.job,
                &format!("{}/EphemeralDisk", group.path()),
                Edit::set(json!({"migrate": true})),
            ),
        false => fault
            .cause(
                "Nomad cannot copy a disk from a lost node, so the replacement starts with an \
                 empty disk",
            )
            .fix(
                Risk::Safe,
                "keep the data in a CSI volume, or make sure that the job can rebuild the data",
            ),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::rules::what_if::testing::{cluster, open_cluster};

    fn cache(sticky: bool, migrate: bool) -> Fixture {
        let disk = json!({"SizeMB": 300, "Sticky": sticky, "Migrate": migrate});
        open_cluster().edit_group("cache", |group| group["EphemeralDisk"] = disk.clone())
    }

    #[test]
    fn only_a_drain_migrates_an_ephemeral_disk() {
        cache(true, false).draining("node-2").fires(&RULE, &["\"cache\"", "migrate = true"]);
        cache(true, true).draining("node-2").silent(&RULE);
        cache(true, true).losing(&["node-2"]).fires(&RULE, &["from a lost node"]);
        cache(false, false).losing(&["node-2"]).silent(&RULE);
    }

    #[test]
    fn a_host_volume_holds_data_if_the_job_writes_to_it() {
        let ledger = cluster().draining("node-3");
        ledger.fires(&RULE, &["\"books\" is /srv on node-3"]);
        let read_only =
            |group: &mut serde_json::Value| group["Volumes"]["data"]["ReadOnly"] = true.into();
        ledger.clone().edit_group("ledger", read_only).silent(&RULE);
        let socket = json!({"books": {"Path": "/run/docker.sock"}});
        ledger.edit_node("node-3", |node| node["HostVolumes"] = socket.clone()).silent(&RULE);
    }

    #[test]
    fn an_older_snapshot_does_not_say_whether_a_disk_is_sticky() {
        let older = cluster().edit_group("cache", |group| group["EphemeralDisk"] = json!({}));
        older.draining("node-2").not_checked(&RULE);
    }
}
