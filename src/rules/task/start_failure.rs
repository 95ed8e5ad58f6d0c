//! The setting behind an error with which Nomad fails to start a task. Other rules examine the
//! common errors in more depth, and `task-failing` is then their effect.

use crate::model::settings::AgentSettings;
use crate::model::task::failure::TaskFailure;
use crate::parse::error::ErrorKind::*;
use crate::rules::prelude::*;

/// Sets the cause and the place in the job, and gives the first step of the fix.
pub fn explain(
    fault: Fault,
    cluster: &Cluster,
    group: Group,
    failure: &TaskFailure,
) -> (Fault, String) {
    let (alloc, message) = (failure.alloc, &failure.last().message);
    let (node, error) = (&alloc.node_name, message.error());
    let settings = || AgentSettings::of_nearby_node(cluster, &alloc.node_id, node);
    let with_log = |fault: Fault| {
        fault.look(["nomad", "monitor", "-log-level=debug", "-node-id", &alloc.node_id])
    };
    let in_task = |block: &str| format!("Tasks/{}/{block}", failure.task);
    let mode = group.network_mode();
    let (fault, path, fix) = match () {
        _ if error.is(CniPluginMissing) => (
            fault
                .cause(format!(
                    "network mode {mode} needs a CNI plugin that is not in client.cni_path: \
                     {message}"
                ))
                .set_by(&settings(), ["client.cni_path"]),
            "Networks/0/Mode".to_owned(),
            format!("on {node}, install the CNI plugin in client.cni_path"),
        ),
        _ if error.is(NoSuchProgram) => (
            fault.cause(message),
            in_task("Config/command"),
            "correct the command in the task's config block, or install the program".to_owned(),
        ),
        _ if error.is(DriverConfigInvalid) => (
            fault.cause(format!("the driver refuses the task's config block: {message}")),
            in_task("Config"),
            "correct the key that the error names in the task's config block".to_owned(),
        ),
        _ if error.is(NoSpace) => (
            fault.cause(message).set_by(&settings(), ["client.alloc_dir", "data_dir"]),
            in_task(""),
            format!("on {node}, free space on the file system that the error names"),
        ),
        _ => {
            let (block, path) = failed_block(group, failure);
            let known = match &block {
                Some(block) => format!("the client cannot set up {block}: {message}"),
                None => format!("the client cannot start the task: {message}"),
            };
            let compare = block.map(|it| format!(", and compare the error with {it}"));
            let fix = format!(
                "read the whole \"{}\" event and the log of the Nomad client on {node}{}",
                failure.last().r#type,
                compare.unwrap_or_default()
            );
            let ruled_out = ["placement", "an exit of the task itself"];
            (with_log(fault.cause_not_found(known, ruled_out)), path, fix)
        }
    };
    let path = format!("{}/{}", group.path(), path.trim_end_matches('/'));
    (fault.in_job_file(group.job, path), fix)
}

/// The block of the job that the client was working on, and its path in the group.
fn failed_block(group: Group, failure: &TaskFailure) -> (Option<String>, String) {
    let error = failure.last().message.error();
    let in_task = |block: &str| format!("Tasks/{}/{block}", failure.task);
    let (block, path) = match () {
        _ if error.is_any(&[NetworkSetupFailed, AllocNetworkFailed]) => {
            let block = format!("the network block (mode {})", group.network_mode());
            return (Some(block), "Networks/0".into());
        }
        _ if error.is(VolumeSetupFailed) => ("a volume block", "Volumes".into()),
        _ if error.is(ArtifactFailed) => ("an artifact block", in_task("Artifacts")),
        _ if error.is(ImagePullFailed) => {
            ("the image in the config block", in_task("Config/image"))
        }
        _ if error.concerns_vault() => ("the vault block", in_task("Vault")),
        _ if error.is(TemplateFailed) => ("a template block", in_task("Templates")),
        _ => return (None, in_task("")),
    };
    (Some(block.into()), path)
}
