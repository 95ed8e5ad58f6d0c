use super::diagnosis::{FailedTask, for_each_failed_task};
use crate::parse::error::{Error, ErrorKind::*, Part};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "docker-resource-missing",
    title: "A container needs something that its node does not have",
    fault: "Docker cannot create the container, because the source of a mount, a network, a \
        device, a runtime or a logging driver is missing on the node. Nomad creates none of them, \
        and the scheduler does not check them. For a missing source in `volumes`, Docker creates a \
        directory, which cannot be mounted over a file.",
    not_a_fault: "A missing directory in `volumes`, which Docker creates.",
    fix: "Create it on the node, correct its name, or add a constraint for the nodes that have it.",
    check: |cluster| for_each_failed_task(cluster, check),
};

fn check(failed: &FailedTask) -> Option<Fault> {
    let error = failed.start_error().filter(|_| failed.is_container())?;
    let (node, task) = (failed.node_name(), failed.task);
    let path = || error.parts(Part::Path).last();
    let missing = |thing: String, setting: &str, verb: &str, step: Option<Step>| {
        failed
            .fault(format!("needs {thing}, which {node} does not have"), setting)
            .cause(format!("{thing} does not exist on {node}, and Nomad does not create it"))
            .fix_on_node(
                failed,
                format!("{verb} it on {node}, or correct the name in the job"),
                step,
            )
    };
    let fault = match () {
        _ if error.is(MountSourceMissing) => {
            let create = Step::run(Risk::Safe, ["mkdir", "-p", path()?]);
            missing(format!("the path {}", path()?), "Config/mount", "create", Some(create))
        }
        _ if error.is(MountTypeMismatch) => directory_over_file(failed, error),
        _ if error.is(DeviceMissing) => {
            let edit = failed.block().edit("Config/devices", Edit::replace(path()?, "<DEVICE>"));
            let edit = edit.blank("<DEVICE>", format!("the path that the device has on {node}"));
            let change = format!("attach the device to {node}, or correct its path in the job");
            missing(format!("the device {}", path()?), "Config/devices", "attach", None)
                .without_fix()
                .fix_in_job(failed.group, change, [edit])
        }
        _ if error.is(RuntimeUnknown) => {
            let thing = format!("the runtime \"{}\"", task.config_text("runtime")?);
            let known = failed.node().and_then(|node| node.attribute("driver.docker.runtimes"));
            missing(thing, "Config/runtime", "install", None).with(known, |fault, known| {
                fault.seen("/v1/node/:id", format!("{node}: driver.docker.runtimes is {known}"))
            })
        }
        _ if error.is(LogDriverFailed) => {
            let block = task.config_blocks("logging").first();
            let name = block.and_then(|it| it["type"].as_str().or(it["driver"].as_str()));
            let name = name.map_or("of the plugin's config".into(), |name| format!("\"{name}\""));
            failed
                .fault(format!("cannot start the logging driver {name}"), "Config/logging")
                .cause(format!("the logging driver {name} or its server is missing on {node}"))
                .fix_on_node(
                    failed,
                    format!("set it up on {node}, or remove the logging block"),
                    [],
                )
        }
        _ if error.is(NetworkUnknown) => network(failed, error)?,
        _ => return None,
    };
    Some(fault.permanent())
}

fn network(failed: &FailedTask, error: &Error) -> Option<Fault> {
    let (name, node) = (failed.task.config_text("network_mode")?, failed.node_name());
    error.parts(Part::Name).find(|reported| *reported == name)?;
    let existing = failed.local_node().and_then(|local| local.docker_networks());
    let names = || existing.into_iter().flatten().map(|network| network.name.as_str());
    let meant = nearest(name, names());
    let what = format!("needs the Docker network \"{name}\", which {node} does not have");
    let fault = failed
        .fault(what, "Config/network_mode")
        .underlining(name, meant)
        .cause("network_mode names a Docker network, and Nomad does not create those")
        .with(existing, |fault, _| fault.seen("Docker", format!("{node} has {}", list(names()))));
    Some(match meant {
        Some(meant) => fault.fix_in_job(
            failed.group,
            format!("write network_mode = \"{meant}\""),
            [failed.block().set("Config", json!({"network_mode": meant}))],
        ),
        None => {
            let create = Step::run(Risk::Safe, ["docker", "network", "create", "--", name]);
            fault.fix_on_node(failed, format!("create the network on {node}"), [create])
        }
    })
}

fn directory_over_file(failed: &FailedTask, error: &Error) -> Fault {
    let is_named = |path: &str| error.parts(Part::Path).any(|reported| reported == path);
    let mount = failed.mounts().into_iter().find(|mount| is_named(&mount.destination));
    let (source, target) =
        mount.as_ref().map_or(("the source", "the target"), |it| (&it.source, &it.destination));
    let written: Vec<_> = failed.task.templates.iter().map(|it| it.path_in_task()).collect();
    let replace = |new| failed.block().edit("Config/volumes", Edit::replace(source, new));
    let edit = mount.as_ref().map(|_| match nearest(source, written.iter().map(String::as_str)) {
        Some(meant) if meant != source => replace(meant),
        _ => replace("<SOURCE>").blank("<SOURCE>", "the path of the file to mount"),
    });
    failed
        .fault(format!("cannot mount {source} at {target}"), "Config/volumes")
        .cause(format!(
            "one of {source} and {target} is a directory, and the other is a file. Docker creates \
             a directory for a source that does not exist"
        ))
        .fix_in_job(
            failed.group,
            "make the source the path of an existing file, such as a template's destination",
            edit,
        )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::recorded;

    #[test]
    fn what_is_missing_is_named_with_its_node() {
        let job = |name| recorded("task-images", name);
        job("no-mount-source").fires(&RULE, &["/run/media", "node-1"]);
        job("no-network").fires(&RULE, &["write network_mode = \"backend\""]);
        job("no-device").fires(&RULE, &["/dev/zigbee"]);
        job("file-as-directory").fires(&RULE, &["local/index.htm"]);
        job("wrong-tag").silent(&RULE);
    }
}
