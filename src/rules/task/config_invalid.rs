use super::diagnosis::{FailedTask, for_each_failed_task};
use super::steps::{IMAGE, TaskBlock, USER};
use crate::parse::error::{ErrorKind, Part};
use crate::rules::prelude::*;
use crate::snapshot::nomad::Task;

pub const RULE: Rule = Rule {
    id: "task-config-invalid",
    title: "A task's driver refuses its config block",
    fault: "Only the driver checks a task's `config` block, on the node. So the servers accept a \
        job with a misspelled key, a key of another driver, or a block such as `env` or \
        `resources` inside `config`. They also accept a job without the driver's `image` or \
        `command`, which `lint` reports.",
    not_a_fault: "A key that the driver's version on the node knows.",
    fix: "Add, correct, move or remove the key.",
    check: |cluster| {
        Ok([for_each_failed_task(cluster, of_failure)?, for_each::group(cluster, of_file)?]
            .concat())
    },
};

/// The blocks of a task that are most often put inside its `config` block.
const TASK_KEYS: &[&str] =
    &["env", "resources", "template", "artifact", "service", "user", "volume_mount", "logs"];

/// Keys that are worth comparing with a misspelled key.
const COMMON_KEYS: &[&str] =
    &["args", "command", "entrypoint", "image", "network_mode", "ports", "privileged", "volumes"];

/// The key without which the task's driver starts nothing, if the task does not have it.
fn missing_key(task: &Task) -> Option<&'static str> {
    let key = match task.driver.as_str() {
        "docker" | "podman" => "image",
        "exec" | "exec2" | "raw_exec" => "command",
        _ => return None,
    };
    // Nomad fills in the config of a sidecar. An older snapshot has neither key.
    (task.kind.is_empty() && task.user.is_some() && !task.config.contains_key(key)).then_some(key)
}

fn without_key(group: Group, task: &Task, key: &str) -> Fault {
    let summary = format!("task \"{}\" of {group} has no {key} in its config block", task.name);
    let blank = if key == "image" { IMAGE } else { "<COMMAND>" };
    let edit = TaskBlock { group, task }.set("Config", json!({key: blank}));
    let edit = edit.blank(blank, format!("the {key} that the task should run"));
    Fault::error(Subject::from(group).part(&task.name), summary)
        .cause(format!("the {} driver requires {key}, so the task cannot start", task.driver))
        .seen("the job", format!("the driver is {}", task.driver))
        .in_job_file(group.job, format!("{}/Tasks/{}/Config", group.path(), task.name))
        .fix_in_job(group, format!("set {key} in the task's config block"), [edit])
        .permanent()
}

fn of_file(cluster: &Cluster, group: Group) -> Seen<Vec<Fault>> {
    let files = cluster.proposed_files().iter().filter(|file| file.job.id == group.job.id);
    let unknown: Vec<_> = files.flat_map(|file| &file.unknown_values).collect();
    for_each::of(group.tasks.iter().filter(|_| group.job.proposed), |task| {
        let config = format!("{}/Tasks/{}/Config", group.path(), task.name);
        let is_known = !unknown.iter().any(|value| config.starts_with(&value.path));
        Ok(missing_key(task).filter(|_| is_known).map(|key| without_key(group, task, key)))
    })
}

fn of_failure(failed: &FailedTask) -> Option<Fault> {
    let error = failed.start_error()?;
    if !error.is(ErrorKind::UnknownConfigKey) {
        let key = missing_key(failed.task).filter(|_| error.is(ErrorKind::DriverConfigInvalid))?;
        return Some(without_key(failed.group, failed.task, key));
    }
    let (key, driver) = (error.parts(Part::Name).next()?, &failed.task.driver);
    let (block, setting) = (failed.block(), format!("Config/{key}"));
    let meant = misspelled(key, COMMON_KEYS.iter().copied()).filter(|meant| *meant != key);
    let move_out = format!("move {key} out of the config block, into the task block");
    let (change, edits) = match meant {
        _ if key == "user" => {
            let set = block.set("", json!({"user": USER})).blank(USER, "the value that user had");
            (move_out, vec![block.remove(&setting), set])
        }
        _ if TASK_KEYS.contains(&key) => (move_out, Vec::new()),
        Some(meant) => (
            format!("rename {key} to {meant} in the config block"),
            vec![block.edit(&setting, Edit::replace(key, meant))],
        ),
        None => {
            (format!("correct or remove {key} in the config block"), vec![block.remove(&setting)])
        }
    };
    let fault = failed
        .fault(format!("has the unknown key \"{key}\" in its config block"), &setting)
        .cause(format!("the {driver} driver on {} has no setting {key}", failed.node_name()))
        .fix_in_job(failed.group, change, edits);
    Some(fault.permanent())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::address::testing::offline;
    use crate::rules::task::testing::recorded;

    #[test]
    fn a_key_of_the_task_is_moved_out_of_its_config() {
        recorded("task-files", "misplaced-key").fires(&RULE, &["move user out of the config"]);
        recorded("task-files", "file-gone").silent(&RULE);
    }

    #[test]
    fn the_job_file_shows_that_a_required_key_is_missing() {
        let in_file = |driver: &str, config: Value| {
            offline(json!({"Tasks": [{"Name": "main", "Driver": driver, "Config": config}]}))
        };
        in_file("docker", json!({"imag": "a:1"})).fires(&RULE, &["docker driver requires image"]);
        in_file("exec", json!({"args": ["a"]})).fires(&RULE, &["set command"]);
        in_file("docker", json!({"image": "${meta.image}"})).silent(&RULE);
        in_file("lxc", json!({})).silent(&RULE);
    }
}
