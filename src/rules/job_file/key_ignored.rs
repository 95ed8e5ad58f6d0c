use jiff::SignedDuration;

use crate::model::job_file::Destination;
use crate::parse::job::{Node, Value};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "job-key-ignored",
    title: "Nomad accepts a part of a job file, and then ignores that part",
    fault: "From 1.10, Nomad ignores `max_client_disconnect`, `stop_after_client_disconnect` and \
        `prevent_reschedule_on_lost`. The group is then replaced as soon as its node is cut off. \
        Nomad also drops a `volume` whose type is neither `host` nor `csi`, and a `volume_mount` \
        that names no volume.",
    not_a_fault: "One of the three keys on an older version, or next to its replacement in a \
        `disconnect` block.",
    fix: "Move the setting to a `disconnect` block. Set the volume's `type`, or the mount's \
        `volume`.",
    check: |cluster| {
        let replaced =
            super::each_group(cluster, |group, written| replaced(cluster, group, written));
        Ok([replaced?, super::each_group(cluster, dropped)?].concat())
    },
};

/// A key's API field and name, then the API field and name that replace it in `disconnect`.
const REPLACED: [[&str; 4]; 3] = [
    ["MaxClientDisconnect", "max_client_disconnect", "LostAfter", "lost_after"],
    [
        "StopAfterClientDisconnect",
        "stop_after_client_disconnect",
        "StopOnClientAfter",
        "stop_on_client_after",
    ],
    ["PreventRescheduleOnLost", "prevent_reschedule_on_lost", "Replace", "replace"],
];

fn replaced(cluster: &Cluster, group: Group, written: &Node) -> Vec<Fault> {
    let fault = |[field, key, successor, new_key]: [&str; 4]| {
        let nanoseconds = written.number(field).filter(|time| *time > 0.0);
        let is_on = written.flag(field) || nanoseconds.is_some();
        let time = nanoseconds.map(|it| SignedDuration::from_nanos(it as i64));
        let value = time.map_or(json!(false), |time| format!("{time:#}").replace(' ', "").into());
        let path = format!("{}/{field}", group.path());
        let disconnect = written.get("Disconnect");
        let is_replaced =
            disconnect.is_some_and(|it| it.value == Value::Unknown || it.get(successor).is_some());
        let to = (is_on && !is_replaced).then(|| Destination::of(cluster))?;
        let summary = format!("{group} sets {key}, which Nomad ignores");
        let fault = Fault::warning(Subject::from(group).part(key), summary)
            .cause(format!(
                "{} accepts {key}, but from 1.10 only the disconnect block decides what happens \
                    when a node is cut off",
                to.describe_release()
            ))
            .in_job_file(group.job, &path)
            .fix(
                Risk::Safe,
                format!("replace {key} with {new_key} = {value} in a disconnect block"),
            )
            .edit_job(group.job, &group.path(), Edit::set(json!({"disconnect": {new_key: value}})))
            .edit_job(group.job, &path, Edit::remove());
        (to.release >= (1, 10, 0)).then_some(fault)
    };
    REPLACED.into_iter().filter_map(fault).collect()
}

fn dropped(group: Group, written: &Node) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut mounted = Vec::new();
    for task in written.blocks("Tasks") {
        let name = task.text("Name");
        mounted.extend(task.blocks("VolumeMounts").map(|mount| mount.text("Volume")));
        let mut mounts = task.blocks("VolumeMounts");
        let Some(at) = mounts.position(|mount| mount.get("Volume").is_none()) else { continue };
        let summary = format!("Nomad ignores a volume_mount in task \"{name}\" of {group}");
        let path = format!("{}/Tasks/{name}/VolumeMounts/{at}", group.path());
        let volumes: Vec<_> = group.volumes.keys().map(String::as_str).collect();
        faults.push(
            Fault::warning(Subject::from(group).part(name).part("volume_mount"), summary)
                .cause("the volume_mount block does not set volume")
                .in_job_file(group.job, &path)
                .fix(Risk::Safe, "set volume to the name of one of the group's volume blocks")
                .step_in_job(group.job, choosing(group, &path, "volume", &volumes)),
        );
    }
    // Nomad rejects the job if a task mounts a dropped volume.
    for (name, volume) in written.get("Volumes").into_iter().flat_map(Node::entries) {
        let has_type = !volume.is_known() || matches!(volume.text("Type"), "host" | "csi");
        if !has_type && !mounted.contains(&name.as_str()) {
            let summary = format!("Nomad ignores volume \"{name}\" of {group}");
            let (path, types) = (format!("{}/Volumes/{name}", group.path()), ["host", "csi"]);
            let types = nearest(volume.text("Type"), types).map_or(types.into(), |it| vec![it]);
            faults.push(
                Fault::warning(Subject::from(group).part("volume").part(name), summary)
                    .cause("the volume's type is neither \"host\" nor \"csi\"")
                    .in_job_file(group.job, format!("{path}/Type"))
                    .fix(Risk::Safe, "set type to \"host\" or \"csi\"")
                    .step_in_job(group.job, choosing(group, &path, "type", &types)),
            );
        }
    }
    faults
}

/// The edit that sets a key to one of these values.
fn choosing(group: Group, path: &str, key: &str, values: &[&str]) -> Step {
    let set = |value: &str| Step::edit_job(group.job, path, Edit::set(json!({key: value})));
    match values {
        [only] => set(only),
        [] => set("<NAME>").blank("<NAME>", format!("the label of a new {key} block")),
        _ => set("<NAME>").blank("<NAME>", format!("one of {}", list(values))),
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, on_release, only};
    use super::*;

    #[test]
    fn a_key_that_disconnect_replaces_is_ignored_from_1_10() {
        let job = in_group("prevent_reschedule_on_lost = true");
        assert!(on_release("1.10.0", &job).faults(&RULE)[0].fix.text.contains("replace = false"));
        on_release("1.9.7", &job).silent(&RULE);
        assert_eq!(only(&RULE, &in_group("max_client_disconnect = \"1h\"")).0, 3);
        for lines in [
            "prevent_reschedule_on_lost = false",
            "max_client_disconnect = \"1h\"\ndisconnect { lost_after = \"1h\" }",
        ] {
            assert!(lint([&RULE], &in_group(lines)).is_empty(), "{lines}");
        }
    }

    #[test]
    fn a_volume_or_mount_that_nomad_drops_is_a_warning_and_no_refusal() {
        let job = |kind: &str, mount: &str| {
            let task = format!("task \"u\" {{\ndriver = \"exec\"\n{mount}\n}}");
            in_group(&format!("volume \"v\" {{\ntype = \"{kind}\"\nsource = \"v\"\n}}\n{task}"))
        };
        for (text, line) in [(job("CSI", ""), 4), (job("host", "volume_mount {}"), 9)] {
            assert_eq!(only(&RULE, &text).0, line);
            assert!(lint([&super::super::invalid::RULE], &text).is_empty());
        }
        assert!(lint([&RULE], &job("host", "volume_mount { volume = \"v\" }")).is_empty());
    }
}
