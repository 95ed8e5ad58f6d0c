use serde_json::Value;

use crate::model::placement::Placement;
use crate::model::task::failure::task_failures;
use crate::parse::error::ErrorKind;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Task;

pub const RULE: Rule = Rule {
    id: "docker-feature-disabled",
    title: "A Docker task needs a disabled feature",
    fault: "The task is placed and fails at once. The task mounts a host path or is privileged, \
        but the Docker plugin has that feature disabled. The scheduler does not check these \
        settings.",
    not_a_fault: "Paths inside the allocation directory, and `volume_mount`.",
    fix: "Use a host volume, or enable the feature and restart the client.",
    check: |cluster| for_each::group(cluster, check),
};

struct Feature {
    name: &'static str,
    key: &'static str,
    is_used: fn(&Value) -> bool,
    /// The driver's error when the feature is disabled.
    refusal: ErrorKind,
    attribute: &'static str,
    setting: &'static str,
}

const FEATURES: [Feature; 2] = [
    Feature {
        name: "host paths as volumes",
        key: "volumes",
        is_used: |volumes| strings(volumes).any(|volume| volume.starts_with('/')),
        refusal: ErrorKind::DockerVolumesDisabled,
        attribute: "driver.docker.volumes.enabled",
        setting: "volumes { enabled = true }",
    },
    Feature {
        name: "privileged mode",
        key: "privileged",
        is_used: |privileged| *privileged == true || *privileged == "true",
        refusal: ErrorKind::DockerPrivilegedDisabled,
        attribute: "driver.docker.privileged.enabled",
        setting: "allow_privileged = true",
    },
];

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn check(cluster: &Cluster, group: Group) -> Seen<Vec<Fault>> {
    let tasks = group.tasks.iter().filter(|task| task.driver == "docker");
    for_each::of(tasks, |task| {
        let features =
            FEATURES.iter().filter_map(|feature| refused(cluster, group, task, feature).ok()?);
        Ok(features.collect::<Vec<_>>())
    })
}

fn refused(cluster: &Cluster, group: Group, task: &Task, feature: &Feature) -> Seen<Option<Fault>> {
    let task_failures = task_failures(cluster, group)?;
    let refusals = task_failures
        .iter()
        .filter(|failure| failure.task == task.name && failure.last().message.is(feature.refusal));
    let mut ids: Vec<_> = refusals.map(|failure| failure.alloc.node_id.clone()).collect();
    if group.job.proposed && task.config.get(feature.key).is_some_and(feature.is_used) {
        let placement = Placement::of(cluster, group)?;
        ids.extend(
            placement
                .iter()
                .flat_map(|placement| &placement.rows)
                .filter(|row| row.room > 0)
                .map(|row| row.id.clone()),
        );
    }
    let mut nodes = all_seen(ids.iter().map(|id| cluster.node(id)))?;
    nodes.retain(|node| node.attribute(feature.attribute) != Some("true"));
    let names = list(nodes.iter().map(|node| &node.name));
    let fault = Fault::error(
        Subject::from(group).part(&task.name).part(feature.key),
        format!(
            "task \"{}\" of {group} needs {}, but the Docker plugin on {names} does not allow this",
            task.name, feature.name
        ),
    )
    .also(nodes.iter().copied())
    .cause("the scheduler does not check this plugin setting, so the task is placed and then fails")
    .seen("/v1/node/:id", format!("{names}: {} is not true", feature.attribute))
    .in_job_file(group.job, format!("{}/Tasks/{}/Config/{}", group.path(), task.name, feature.key))
    .fix(
        Risk::RestartsClient,
        format!(
            "stop using the feature, or set {} in the config block of plugin \"docker\" and \
             restart the client",
            feature.setting
        ),
    )
    .caused_by(nodes.iter().map(|node| State::setting_missing(&node.id, "plugin.docker")))
    .explains([State::TasksCannotRun(group.into())]);
    Ok((!nodes.is_empty()).then_some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::failing_to_start;
    use crate::rules::testing::Fixture;
    use serde_json::json;

    /// Edited: the task runs under Docker with this configuration, and the driver refuses it.
    fn in_docker(config: Value, refusal: &str) -> Fixture {
        failing_to_start("Driver Failure", refusal).edit_group("ledger-sync", |group| {
            (group["Tasks"][0]["Driver"], group["Tasks"][0]["Config"]) =
                ("docker".into(), config.clone());
        })
    }

    #[test]
    fn names_the_setting_that_is_off() {
        let refusal = "Failed to create container: volumes are not enabled; cannot mount host \
            paths";
        in_docker(json!({"volumes": ["/srv:/srv"]}), refusal)
            .fires(&RULE, &["node-1", "volumes { enabled = true }"]);
    }

    #[test]
    fn another_driver_error_is_not_blamed_on_a_volume() {
        in_docker(json!({"volumes": ["local/a:/a"]}), "Failed to pull image").silent(&RULE);
    }
}
