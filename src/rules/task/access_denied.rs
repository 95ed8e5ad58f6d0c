use super::diagnosis::{FailedTask, TaskRun, for_each_failed_task, for_each_log_error};
use super::dropped_capability;
use super::steps::USER;
use crate::model::task::local_node::LocalNode;
use crate::model::task::mounts::Mount;
use crate::parse::error::{DROPPED, Error, ErrorKind::*, Part};
use crate::rules::prelude::*;
use crate::snapshot::host::files::{PathEntry, User};

pub const RULE: Rule = Rule {
    id: "task-access-denied",
    title: "A task's user may not use a file or a port",
    fault: "The user of the task or of its image does not exist, may not enter Nomad's data \
        directory, may not write to a volume, or may not open a port below 1024. Or the task \
        writes to a read-only mount, may not read a template's file, or needs a capability that \
        `cap_drop` removes. If the data directory is closed to the user, the error wrongly \
        names the program.",
    not_a_fault: "The same errors in the log of a task that went on running. Owners and modes are \
        checked only when nclu runs on the node.",
    fix: "Change the directory's owner or mode, or run the task as a user that has access.",
    check: |cluster| {
        Ok([for_each_failed_task(cluster, at_start)?, for_each_log_error(cluster, in_log)?]
            .concat())
    },
};

/// Linux reserves the lower ports for root.
const FIRST_OPEN_PORT: u16 = 1024;
const UID: &str = "<UID>";

fn at_start(failed: &FailedTask) -> Option<Fault> {
    let error = failed.start_error()?;
    let is_denied = error.is(ExecFailed) && error.is(PermissionDenied) && !failed.is_container();
    // The `exec` driver first starts a copy of itself, as root.
    let is_of_executor = error.parts(Part::Program).any(|path| path.starts_with("/proc/"));
    match () {
        _ if error.is(UnknownUser) => unknown_user(failed, error),
        _ if is_denied && !is_of_executor => locked_out(failed),
        _ => None,
    }
}

fn in_log(run: &TaskRun, error: &Error) -> Option<Fault> {
    let path = || error.parts(Part::Path).last();
    let drops_any = !run.task.config_list("cap_drop").is_empty();
    if drops_any
        && user_name(run).is_none()
        && let Some(fault) = dropped_capability::check(run, error)
    {
        return Some(fault);
    }
    match () {
        _ if error.is(BindFailed) && error.is(PermissionDenied) => low_port(run, error),
        _ if error.is(ReadOnlyFileSystem) => read_only(run, path()?),
        _ if error.is(PermissionDenied) => {
            closed_template(run, path()?).or_else(|| denied(run, path()?))
        }
        // No mode gives this error. In a volume, it means that the file has another owner.
        _ if error.is(NotPermitted) && run.mount_of(path()?).is_some() => denied(run, path()?),
        _ => None,
    }
}

/// The user as the job or the image gives it. `None` for root, or if only the node knows.
fn user_name<'a>(run: &TaskRun<'a>) -> Option<&'a str> {
    let of_task = run.task.user.as_deref().filter(|user| !user.is_empty());
    let of_driver = || match run.task.driver.as_str() {
        "exec" | "java" => Some("nobody"),
        _ => Some(run.local_node()?.image(run.task)?.config.user.as_str()),
    };
    let name = of_task.or_else(of_driver)?;
    (!["", "root", "0"].contains(&name.split(':').next()?)).then_some(name)
}

/// A name in an image is not the node's user of that name, so only its numbers count.
fn user_ids(run: &TaskRun, local: &LocalNode, name: &str) -> Option<User> {
    if !run.is_container() {
        return local.user(name).cloned();
    }
    let mut ids = name.split(':').map(|id| id.parse().ok());
    let uid = ids.next()??;
    // Docker puts a user that the image does not list in group 0.
    Some(User { name: name.into(), uid, gids: vec![ids.next().unwrap_or(Some(0))?] })
}

fn unknown_user(run: &TaskRun, error: &Error) -> Option<Fault> {
    let name = user_name(run).or(error.parts(Part::Name).last())?;
    let fault = run.fault(format!("cannot run as \"{name}\""), "User").permanent();
    let node = run.node_name();
    let set_user = run.block().set("", json!({"user": USER}));
    let set_user = set_user.blank(USER, "a user of the image, or numbers such as 1000:1000");
    let create = Step::run(Risk::Safe, ["useradd", "--system", "--", name]);
    Some(match run.is_container() {
        true => fault
            .cause(format!("{} has no user \"{name}\" in its /etc/passwd", run.image()))
            .fix_in_job(
                run.group,
                "set user to a user of the image, or to numbers such as \"1000:1000\"",
                [set_user],
            ),
        false => fault.cause(format!("{node} has no user \"{name}\"")).fix_on_node(
            run,
            format!("create the user on {node}, or correct user in the task"),
            [create],
        ),
    })
}

/// The driver changes to the user and to the task's directory before it runs the program.
fn locked_out(run: &TaskRun) -> Option<Fault> {
    let (name, node) = (user_name(run)?, run.node_name());
    let fault = run.fault(format!("cannot start as user \"{name}\""), "User");
    let Some(local) = run.local_node() else {
        let look = run.look_on_node("which directory is closed");
        let cause = format!("\"{name}\" may not enter Nomad's data_dir or a directory above it");
        let fix = format!("on {node}, give each of those directories the mode a+x. {look}");
        return Some(fault.cause(cause).fix_on_node(run, fix, []).likely());
    };
    let user = user_ids(run, &local, name)?;
    let paths =
        [local.task_dir(run.alloc, run.task), run.task.config_text("command").map(String::from)];
    let closed = paths.iter().flatten().find_map(|path| {
        let info = local.path(path)?;
        info.closed_to(&user).or(info.entry().filter(|it| !it.allows(&user, PathEntry::EXECUTE)))
    })?;
    let (path, verb) = (&closed.path, if closed.is_dir { "enter" } else { "run" });
    let fault = fault
        .cause(format!("\"{name}\" cannot {verb} {path}, which has {}", closed.describe()))
        .seen(format!("{path} on {node}"), closed.describe());
    let chmod = Step::run(Risk::Safe, ["chmod", &format!("{:04o}", closed.mode | 0o111), path]);
    let fix = format!("on {node}, let all users {verb} {path}");
    Some(fault.fix_on_node(run, fix, [chmod]).permanent())
}

fn low_port(run: &TaskRun, error: &Error) -> Option<Fault> {
    let port = error.socket()?.1.filter(|port| *port < FIRST_OPEN_PORT)?;
    let user = user_name(run).map_or("the task's user".into(), |it| format!("user \"{it}\""));
    let fault = run
        .fault(format!("may not listen on port {port}"), "User")
        .cause(format!("only root may open a port below {FIRST_OPEN_PORT}, and {user} is not root"))
        .fix_in_job(run.group, format!(
            "let the program listen on a port from {FIRST_OPEN_PORT}. In a bridge network, a port \
             with static = {port} and to = 8080 keeps port {port} on the node"
        ), []);
    Some(fault.permanent())
}

fn read_only(run: &TaskRun, path: &str) -> Option<Fault> {
    let fault = |setting| run.fault(format!("cannot write to {path}"), setting).permanent();
    match run.mount_of(path) {
        Some((Mount { source, destination, is_read_only: true, setting }, _)) => {
            let switch = match setting {
                "Config/volumes" => "remove :ro from the entry in volumes",
                "VolumeMounts" => "set read_only = false in volume_mount, volume and host_volume",
                _ => "set readonly = false in the mount block",
            };
            let cause = format!("{source} is mounted read-only at {destination}");
            Some(fault(setting).cause(cause).fix_in_job(
                run.group,
                switch,
                writable(run, setting, &destination),
            ))
        }
        None if run.task.config_is_on("readonly_rootfs") => Some(
            fault("Config/readonly_rootfs")
                .cause("the task sets readonly_rootfs = true, and no mount holds the path")
                .fix_in_job(
                    run.group,
                    "mount a tmpfs or a volume at that path, or remove readonly_rootfs",
                    [run.block().remove("Config/readonly_rootfs")],
                ),
        ),
        None if run.task.driver == "raw_exec" => {
            let (node, look) = (run.node_name(), Step::look(["findmnt", "--target", path]));
            let fix = "mount that file system for writing. If the kernel made it read-only after \
                an error, check the disk first";
            let fault = fault("").cause(format!("{path} is on a read-only file system of {node}"));
            Some(fault.step(look.on(run.agent().place)).fix_on_node(run, fix, []))
        }
        _ => None,
    }
}

/// The edits that make a mount writable. There are none if the node's volume is read-only.
fn writable(run: &TaskRun, setting: &str, destination: &str) -> Vec<Step> {
    let (task, block) = (run.task, run.block());
    if setting == "Config/volumes" {
        let old = format!("{destination}:ro");
        let is_only_option = task.config_list("volumes").iter().any(|it| it.ends_with(&old));
        let edit = block.edit(setting, Edit::replace(&old, destination));
        return Vec::from_iter(is_only_option.then_some(edit));
    }
    let mut mounts = task.volume_mounts.iter().flatten().enumerate();
    let Some((index, mount)) = mounts.find(|(_, it)| it.destination == destination) else {
        return Vec::new();
    };
    let off = || json!({"read_only": false});
    let request = run.group.volumes.get(&mount.volume);
    let on_node = request.and_then(|it| run.node()?.host_volumes.get(&it.source));
    let of_mount = mount.read_only.then(|| block.set(&format!("VolumeMounts/{index}"), off()));
    let of_group = request.filter(|it| it.read_only);
    let of_group =
        of_group.map(|_| block.set_in_group(&format!("Volumes/{}", mount.volume), off()));
    of_mount
        .into_iter()
        .chain(of_group)
        .filter(|_| on_node.is_none_or(|it| !it.read_only))
        .collect()
}

/// A template's file belongs to the agent's user, unless the template sets `uid`.
fn closed_template(run: &TaskRun, path: &str) -> Option<Fault> {
    let mut templates = run.task.templates.iter().enumerate();
    let (index, template) =
        templates.find(|(_, it)| std::path::Path::new(path).ends_with(it.path_in_task()))?;
    let perms = template.perms.as_deref()?;
    let mode = u32::from_str_radix(perms, 8).ok()?;
    let user = user_name(run).map_or("the task's user".into(), |name| format!("user \"{name}\""));
    let fault = run.fault(format!("may not use {path}"), &format!("Templates/{index}/Perms"));
    let written = format!("the template writes the file with perms = \"{perms}\"");
    let set_uid = format!("set uid in the template block to the numeric ID of {user}");
    let set = |settings| run.block().set(&format!("Templates/{index}"), settings);
    let owner = match user_name(run).and_then(|it| it.split(':').next()?.parse::<u32>().ok()) {
        Some(uid) => set(json!({"uid": uid})),
        None => set(json!({"uid": UID})).blank(UID, format!("the numeric ID of {user}")),
    };
    let runnable = set(json!({"perms": "755"}));
    Some(match mode & PathEntry::READ {
        0 if user_name(run).is_some() => fault
            .cause(format!("{written}, and {user} is not the file's owner"))
            .fix_in_job(
                run.group,
                format!("{set_uid}. Or set perms = \"644\", so that every user may read it"),
                [owner],
            )
            .permanent(),
        _ => fault
            .cause(format!("{written}, which does not allow what {user} does with it"))
            .fix_in_job(
                run.group,
                format!("to run the file, set perms = \"755\". To read or write it, {set_uid}"),
                [if mode & PathEntry::READ == 0 { owner } else { runnable }],
            )
            .likely(),
    })
}

fn denied(run: &TaskRun, path: &str) -> Option<Fault> {
    let (name, node) = (user_name(run), run.node_name());
    let user = name.map_or("the task's user".into(), |name| format!("user \"{name}\""));
    let (mount, setting) = match run.mount_of(path) {
        Some((mount, rest)) => (Some((mount.source, rest)), mount.setting),
        None if run.task.driver == "raw_exec" => (Some((path.into(), "".as_ref())), "User"),
        None => (None, "User"),
    };
    let (fault, is_in_volume) =
        (run.fault(format!("may not use {path}"), setting), setting != "User");
    let Some((source, rest)) = mount else {
        let cause = format!("{path} is in no volume, and its mode does not allow {user}");
        let change = "keep the data under /local or in a volume, or give the user access in the \
            image";
        return Some(fault.cause(cause).fix_in_job(run.group, change, []).likely());
    };
    // Where a name was not kept, the directories above that name can still be checked.
    let on_node = std::path::Path::new(&source).join(rest);
    let is_whole = !path.contains(DROPPED);
    let local = run.local_node();
    let on_node = on_node.to_str()?.split(DROPPED).next()?.trim_end_matches('/');
    let info = local.as_ref().and_then(|it| it.path(on_node));
    let (Some(local), Some(info), Some(name)) = (local, info, name) else {
        let look = run.look_on_node("the owner and the mode");
        let fix = format!("on {node}, make {user} the owner of {source}. {look}");
        let cause = format!("the owner and mode of {source} on {node} do not allow {user}");
        return Some(fault.cause(cause).fix_on_node(run, fix, []).likely());
    };
    let ids = user_ids(run, &local, name);
    let stranger = User { uid: u32::MAX, ..User::default() };
    let checked = ids.as_ref().unwrap_or(&stranger);
    // A container does not pass through the directories above its mount.
    let is_passed = |it: &&PathEntry| !run.is_container() || it.path.len() >= source.len();
    let mut passed = info.entries.iter().filter(is_passed);
    let closed = passed.clone().find(|it| it.is_dir && !it.allows(checked, PathEntry::EXECUTE));
    let all_access = PathEntry::READ | PathEntry::WRITE;
    let entry = closed.or(passed.next_back().filter(|it| !it.allows(checked, all_access)))?;
    let (path, mode) = (&entry.path, entry.describe());
    let fault = fault
        .cause(format!("{path} on {node} has {mode}, but the task runs as {user}"))
        .seen(format!("{path} on {node}"), mode);
    // The former owner may lose its access.
    let chown = |uid: &str| Step::run(Risk::MayInterrupt, ["chown", uid, path]);
    let fault = match &ids {
        _ if !is_in_volume || !holds_data(entry) => fault.fix_in_job(run.group, format!(
            "let the program use another path, or run the task with the user or a group of {path}"
        ), []),
        Some(User { uid, .. }) => {
            let fix = format!("on {node}, make user {uid} the owner of {path}");
            fault.fix_on_node(run, fix, [chown(&uid.to_string())])
        }
        None => {
            let id = format!("ID that \"{name}\" has in the image");
            let fix = format!("on {node}, give {path} the owner {id}");
            fault.fix_on_node(run, fix, [chown(UID).blank(UID, format!("the {id}"))])
        }
    };
    // A name in an image may stand for any ID but root's.
    let is_certain = (ids.is_some() || entry.uid == 0) && (is_whole || closed.is_some());
    Some(if is_certain { fault.permanent() } else { fault.likely() })
}

/// Whether a new owner is safe to suggest. It is not for the system's own files.
fn holds_data(entry: &PathEntry) -> bool {
    const SYSTEM: [&str; 6] = ["/etc/", "/usr/", "/dev/", "/proc/", "/sys/", "/boot/"];
    const SHARED: [&str; 9] =
        ["/", "/etc", "/usr", "/var", "/var/lib", "/var/log", "/run", "/home", "/root"];
    let path = entry.path.as_str();
    !SHARED.contains(&path)
        && !path.ends_with(".sock")
        && !SYSTEM.iter().any(|it| path.starts_with(it))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Confidence;
    use crate::rules::task::testing::{from_laptop, recorded, with_log};

    fn job(name: &str) -> crate::rules::testing::Fixture {
        recorded("task-permissions", name)
    }

    #[test]
    fn the_user_is_compared_with_the_directorys_mode() {
        job("locked-out").fires(&RULE, &["cannot enter /run/nomad", "mode 0700", "chmod 0711"]);
        job("image-user").fires(&RULE, &["owner 0:0 and mode 0755", "chown 1000 /run/data/root"]);
        job("own-volume").silent(&RULE);
    }

    #[test]
    fn from_another_host_the_cause_is_only_likely() {
        for name in ["locked-out", "image-user"] {
            let fault = from_laptop(job(name)).fires(&RULE, &["run nclu as root on node-1"]);
            assert_eq!(fault.confidence, Confidence::Likely);
        }
    }

    /// Edited: the directory belongs to the image's user.
    #[test]
    fn a_mode_that_allows_the_user_is_not_blamed() {
        let owned = job("image-user").edit("files path", |info| {
            let entries = info["entries"].as_array_mut().unwrap();
            entries.iter_mut().for_each(|entry| entry["uid"] = 1000.into());
        });
        owned.silent(&RULE);
    }

    /// Edited: the volume's directory is one of the system's own.
    #[test]
    fn a_system_directory_gets_no_new_owner() {
        let in_etc = job("image-user").edit("files path", |info| {
            let last = info["entries"].as_array_mut().unwrap().last_mut().unwrap();
            last["path"] = "/etc/ssl/private".into();
        });
        let commands = in_etc.fires(&RULE, &["use another path"]).fix.commands;
        assert!(!commands.concat().contains("chown"), "{commands:?}");
    }

    #[test]
    fn a_read_only_mount_a_low_port_and_a_missing_user_are_named() {
        job("read-only").fires(&RULE, &["mounted read-only at /data"]);
        job("no-such-user").fires(&RULE, &["no user \"deploy\""]);
        let listening = |port| {
            with_log(job("image-user"), &format!("listen tcp :{port}: bind: permission denied"))
        };
        listening(80).fires(&RULE, &["only root may open a port below 1024"]);
        listening(8080).silent(&RULE);
    }

    #[test]
    fn a_templates_perms_and_a_dropped_capability_are_named() {
        let job = |name| recorded("task-settings", name);
        job("closed-file").fires(&RULE, &["perms = \"600\"", "set uid"]);
        let fault = job("no-capability").fires(&RULE, &["cap_drop takes chown", "cap_add"]);
        assert_eq!(fault.confidence, Confidence::Proven);
    }

    /// Edited: the task adds the capability again.
    #[test]
    fn an_operation_that_is_not_permitted_is_never_blamed_on_a_mode() {
        let added = recorded("task-settings", "no-capability")
            .edit_group("no-capability", |group| {
                group["Tasks"][0]["Config"]["cap_add"] = ["CAP_CHOWN"].into()
            });
        added.silent(&RULE);
    }

    /// Edited: the name of the file was not kept.
    #[test]
    fn the_directory_of_a_file_without_a_name_is_still_checked() {
        let read = crate::snapshot::endpoints::local::path;
        let folder = serde_json::json!({"exists": true, "entries": [
            {"path": "/run/data/root", "uid": 0, "gid": 0, "mode": 0o755, "is_dir": true},
        ]});
        let fixture = job("image-user").answer(read("/run/data/root"), folder);
        let fault = with_log(fixture, "open /data/…: permission denied")
            .fires(&RULE, &["chown 1000 /run/data/root"]);
        assert_eq!(fault.confidence, Confidence::Likely);
    }

    /// Edited: the task runs without a container or a mount.
    #[test]
    fn a_read_only_path_on_the_node_is_named() {
        let on_node = job("read-only").edit_group("read-only", |group| {
            let task = &mut group["Tasks"][0];
            (task["Driver"], task["Config"], task["VolumeMounts"]) =
                ("raw_exec".into(), json!({}), json!([]));
        });
        on_node.fires(&RULE, &["is on a read-only file system", "findmnt"]);
    }
}
