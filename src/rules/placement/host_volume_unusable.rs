use crate::model::placement::{Actual, Need, VolumeProblem};
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::nomad::{HostVolume, Node};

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
    let label = request.map_or("", |(label, _)| label);
    let fault = case
        .fault(format!("{group} cannot use host volume \"{name}\" on {}", node.name))
        .in_job_file(group.job, format!("{}/Volumes/{label}", group.path()));
    let (cause, fix) = match problem {
        VolumeProblem::NotInNamespace => return outside_namespace(case, node, volume, fault),
        VolumeProblem::NotReady(state) => (
            format!("the dynamic volume is {state}, and a job can use only a ready volume"),
            "look at the volume's status, and read its plugin's errors in the client's log",
        ),
        VolumeProblem::NoCapability { wanted, offered } => (
            format!("the job asks for {wanted}, but the dynamic volume has only {}", list(offered)),
            "set access_mode and attachment_mode in the job to a capability of the volume",
        ),
        VolumeProblem::ReadOnlyDiffers(mode) => (
            format!("read_only in the job's volume block contradicts access_mode = \"{mode}\""),
            "change read_only, or choose another access_mode",
        ),
        VolumeProblem::StickyOnStatic => (
            "the job sets sticky = true, which needs a dynamic volume. This volume is static"
                .into(),
            "remove sticky from the job's volume block, or create a dynamic volume",
        ),
        VolumeProblem::OneWriter(writer) => (
            format!(
                "access_mode is \"single-node-single-writer\", and {}",
                match writer.as_ref().filter(|job| **job != group.job_key()) {
                    Some(job) => format!("{job} already writes to the volume"),
                    None => format!("count is {}", group.count),
                }
            ),
            "give each writer its own volume, or use a volume with single-node-multi-writer",
        ),
    };
    let status = group.job_key().command(&["volume", "status"], &["-type=host", &volume.id]);
    let status = (!volume.id.is_empty()).then_some(status);
    Ok(Some(fault.cause(cause).fix(Risk::Safe, fix).with(status, Fault::command)))
}

fn outside_namespace(
    case: &UnmetNeed,
    node: &Node,
    volume: &HostVolume,
    fault: Fault,
) -> Seen<Option<Fault>> {
    let (cluster, job) = (case.cluster, case.group.job_key());
    let stored = cluster.get(nomad::host_volumes())?.iter().find(|it| it.id == volume.id);
    if let Some(stored) = stored {
        let fault = fault
            .cause(format!(
                "the dynamic volume is in namespace {}, but the job is in namespace {}",
                stored.namespace, job.namespace
            ))
            .seen(nomad::host_volumes(), format!("{} is in {}", volume.id, stored.namespace))
            .fix(Risk::Safe, "run the job in the volume's namespace, or create another volume");
        return Ok(Some(fault));
    }
    let register = format!(
        "write volume.hcl with a new name, type = \"host\", node_id = \"{}\", host_path = \"{}\" \
         and a capability block. The node refuses the old name",
        node.id, volume.path
    );
    let fault = fault
        .cause(format!(
            "{} still lists the dynamic volume, but the servers have no record of the volume. \
             Servers that are rebuilt or restored from an older snapshot lose that record",
            node.name
        ))
        .seen(nomad::host_volumes(), format!("no volume has the ID {}", volume.id))
        .fix_steps(
            Risk::Safe,
            [
                register.as_str(),
                "register the volume",
                "set source in the job to the new name, and run the job again",
            ],
        )
        .command(job.command(&["volume", "register"], &["volume.hcl"]));
    // ACLs may hide the namespace that has the volume.
    Ok(Some(if cluster.token_has_policies().unwrap_or(true) { fault.likely() } else { fault }))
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
