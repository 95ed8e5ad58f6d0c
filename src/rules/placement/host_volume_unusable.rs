use super::volume_steps::{READER, adding_volume};
use crate::model::placement::{Actual, Need, VolumeProblem};
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::nomad::{HostVolume, Node, VolumeRequest};

pub const RULE: Rule = Rule {
    id: "host-volume-unusable",
    title: "A node has a job's host volume, but the job cannot use it",
    fault: "A dynamic host volume must be known to the servers, be in the job's namespace, be \
        ready, and have the capability that the job asks for. A client keeps listing its dynamic \
        volumes after the servers have lost their state. `sticky` needs a dynamic volume, and \
        `single-node-single-writer` allows one writer. The scheduler only reports \"missing \
        compatible host volumes\".",
    not_a_fault: "A volume that no job waits for. A volume that the token cannot read, because it \
        does not have `host-volume-read`. nclu lists that case as not checked.",
    fix: "Register the volume's directory again under a new name, or make the job's `volume` block \
        agree with the volume.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let Need::HostVolume(name) = case.blame.need else { return Ok(None) };
    let found = case.blame.nodes.iter().find_map(|(row, unmet)| match &unmet.has {
        Actual::Volume(problem) => Some((row, problem)),
        _ => None,
    });
    let Some((row, problem)) = found else { return Ok(None) };
    let (group, node) = (case.group, case.cluster.node(&row.id)?);
    let Some(volume) = node.host_volumes.get(name) else { return Ok(None) };
    let request = group.volumes.iter().find(|(_, request)| name.starts_with(&request.source));
    let Some((label, request)) = request else { return Ok(None) };
    let (job, path) = (group.job, format!("{}/Volumes/{label}", group.path()));
    let fault = case
        .fault(format!("{group} cannot use host volume \"{name}\" on {}", node.name))
        .in_job_file(job, &path);
    let status = group.job_key().command(&["volume", "status"], &["-type=host", &volume.id]);
    Ok(Some(match problem {
        VolumeProblem::NotInNamespace => {
            outside_namespace(case, node, volume, (&path, request), fault)?
        }
        VolumeProblem::NotReady(state) => fault
            .cause(format!("the dynamic volume is {state}, and a job can use only a ready volume"))
            .fix(
                Risk::Safe,
                "look at the volume's status, and read its plugin's errors in the client's log",
            )
            .look(status),
        VolumeProblem::NoCapability { wanted, offered } => fault
            .cause(format!(
                "the job asks for {wanted}, but the dynamic volume has only {}",
                list(offered)
            ))
            .fix(
                Risk::Safe,
                "set access_mode and attachment_mode in the job to a capability of the volume",
            )
            .with(offered_mode(case, volume, request), |it, edit| it.edit_job(job, &path, edit)),
        VolumeProblem::ReadOnlyDiffers(mode) => fault
            .cause(format!(
                "read_only in the job's volume block contradicts access_mode = \"{mode}\""
            ))
            .fix(Risk::Safe, "change read_only, or choose another access_mode")
            .edit_job(job, &path, Edit::set(json!({"read_only": !request.read_only}))),
        VolumeProblem::StickyOnStatic => fault
            .cause(
                "the job sets sticky = true, which needs a dynamic volume. This volume is static",
            )
            .fix(
                Risk::Safe,
                "remove sticky from the job's volume block, or create a dynamic volume",
            )
            .edit_job(job, &format!("{path}/Sticky"), Edit::remove()),
        VolumeProblem::OneWriter(writer) => {
            let cause = "access_mode is \"single-node-single-writer\", and";
            let fix = "give each writer its own volume, or use a volume with \
                       single-node-multi-writer";
            match writer.as_ref().filter(|job| **job != group.job_key()) {
                Some(other) => fault
                    .cause(format!("{cause} {other} already writes to the volume"))
                    .fix(Risk::RestartsTasks, fix),
                None => case.with_count_that_fits(
                    fault
                        .cause(format!("{cause} count is {}", group.count))
                        .fix(Risk::Safe, format!("lower the count. Or {fix}")),
                ),
            }
        }
    }))
}

/// The edit that asks for one of the volume's capabilities. A writer stays a writer.
fn offered_mode(case: &UnmetNeed, volume: &HostVolume, request: &VolumeRequest) -> Option<Edit> {
    let read = nomad::host_volume(&volume.id, &case.group.job_key().namespace);
    let offered =
        case.cluster.without_gaps(|| case.cluster.get(read))?.requested_capabilities.iter();
    let usable = offered.filter(|it| request.read_only || it.access_mode != READER);
    let mode = usable.min_by_key(|it| it.access_mode != READER)?;
    Some(Edit::set(json!({
        "access_mode": mode.access_mode,
        "attachment_mode": mode.attachment_mode,
        "read_only": mode.access_mode == READER,
    })))
}

fn outside_namespace(
    case: &UnmetNeed,
    node: &Node,
    volume: &HostVolume,
    (path, request): (&str, &VolumeRequest),
    fault: Fault,
) -> Seen<Fault> {
    let (cluster, job) = (case.cluster, case.group.job_key());
    let stored = cluster.get(nomad::host_volumes())?.iter().find(|it| it.id == volume.id);
    if let Some(stored) = stored {
        let fault = fault
            .cause(format!(
                "the dynamic volume is in namespace {}, but the job is in namespace {}",
                stored.namespace, job.namespace
            ))
            .seen(nomad::host_volumes(), format!("{} is in {}", volume.id, stored.namespace))
            .fix(
                Risk::RestartsTasks,
                "run the job in the volume's namespace, or create another volume",
            );
        return Ok(fault);
    }
    let source = format!("{}-2", request.source);
    let name = volume.name.replacen(&request.source, &source, 1);
    let settings = json!({"name": name, "host_path": volume.path});
    let fault = fault
        .cause(format!(
            "{} still lists the dynamic volume, but the servers have no record of the volume. \
             Servers that are rebuilt or restored from an older snapshot lose that record",
            node.name
        ))
        .seen(nomad::host_volumes(), format!("no volume has the ID {}", volume.id))
        .fix(
            Risk::Safe,
            format!(
                "register the directory {} again under a new name, because the node refuses the \
                 old name. Then set source in the job to the new name",
                volume.path
            ),
        )
        .steps(adding_volume(case.group, request, node, "register", settings))
        .edit_job(case.group.job, path, Edit::set(json!({"source": source})));
    // ACLs may hide the namespace that has the volume.
    Ok(if cluster.token_has_policies().unwrap_or(true) { fault.likely() } else { fault })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::placement::{host_volume_mismatch, job_blocked};
    use crate::rules::testing::Fixture;

    fn volume_id(fixture: &Fixture) -> String {
        fixture.ask(|cluster| {
            let node = cluster.node(&cluster.nodes().unwrap()[0].id).unwrap();
            node.host_volumes["wiki-data"].id.clone()
        })
    }

    /// Edited: the servers have the volume, for writers, and `change` is applied to the request.
    fn stored(state: &str, change: impl Fn(&mut Value)) -> Fixture {
        let lost = Fixture::recorded("dynamic-volumes-1");
        let id = volume_id(&lost);
        let writer = json!({"AccessMode": "single-node-writer", "AttachmentMode": "file-system"});
        let volume = json!({"ID": id, "State": state, "RequestedCapabilities": [writer]});
        lost.answer(nomad::host_volume(&id, "default"), volume)
            .edit_group("wiki", |group| change(&mut group["Volumes"]["data"]))
    }

    #[test]
    fn a_volume_that_the_servers_have_lost_must_be_registered_again() {
        let lost = Fixture::recorded("dynamic-volumes-1");
        lost.fires(&RULE, &["wiki-data", "worker-1", "no record", "nomad volume register"]);
        lost.silent(&host_volume_mismatch::RULE);
        assert_eq!(lost.findings()[0].effects[0].rule, job_blocked::RULE.id);
    }

    /// Edited: the list has the volume in another namespace.
    #[test]
    fn names_the_namespace_that_has_the_volume() {
        let lost = Fixture::recorded("dynamic-volumes-1");
        let listed = json!([{"ID": volume_id(&lost), "Namespace": "ops"}]);
        lost.answer(nomad::host_volumes(), listed).fires(&RULE, &["is in namespace ops"]);
    }

    #[test]
    fn a_volume_that_cannot_be_read_is_not_lost() {
        let lost = Fixture::recorded("dynamic-volumes-1");
        lost.clone().deny(nomad::host_volume(&volume_id(&lost), "default")).not_checked(&RULE);
    }

    #[test]
    fn the_volume_must_be_ready_and_have_the_mode() {
        stored("ready", |_| ()).silent(&RULE);
        stored("ready", |request| request["Sticky"] = true.into()).silent(&RULE);
        stored("pending", |_| ()).fires(&RULE, &["is pending"]);
        stored("ready", |request| request["ReadOnly"] = true.into())
            .fires(&RULE, &["asks for single-node-reader-only"]);
        stored("ready", |request| {
            (request["ReadOnly"], request["AccessMode"]) =
                (true.into(), "single-node-writer".into())
        })
        .fires(&RULE, &["contradicts"]);
    }

    #[test]
    fn a_single_writer_leaves_no_room_for_a_second() {
        Fixture::recorded("dynamic-volumes-3").fires(&RULE, &["single-writer", "count is 2"]);
    }

    /// Edited: the job names the node's static volume, and makes it sticky.
    #[test]
    fn a_static_volume_cannot_be_sticky() {
        let request = json!({"Type": "host", "Source": "pg-data", "Sticky": true});
        Fixture::recorded("placement-ports-and-hosts-5")
            .edit_group("orders-db", |group| group["Volumes"]["data"] = request.clone())
            .fires(&RULE, &["sticky = true"]);
    }
}
