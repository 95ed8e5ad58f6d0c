//! The `ports` of a Docker task.

use serde_json::Value;

use crate::facts::UnknownValue;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Task;

pub fn check(cluster: &Cluster, group: Group) -> Seen<Vec<Fault>> {
    let tasks = group.tasks.iter().filter(|task| task.driver == "docker");
    let tasks = tasks.filter(|task| group.count > 0 && publishes_ports(group, task));
    let faults = tasks.filter_map(|task| undefined_port(group, task));
    Ok(faults.filter(|_| !may_have_more_ports(cluster, group)).collect())
}

/// The driver ignores `ports` for a container that joins another container's network namespace.
fn publishes_ports(group: Group, task: &Task) -> bool {
    match task.config.get("network_mode").and_then(Value::as_str).unwrap_or_default() {
        "" => !group.has_own_network(),
        mode => !mode.starts_with("container:"),
    }
}

/// Whether a label, or a part of the group's networks other than a port's number, is unknown.
fn may_have_more_ports(cluster: &Cluster, group: Group) -> bool {
    let networks = format!("{}/Networks", group.path());
    let may_be_port = |UnknownValue { path, .. }: &UnknownValue| {
        path.starts_with(&networks) && !path.ends_with("/Value") && !path.ends_with("/To")
    };
    let files = cluster.proposed_files().iter().filter(|file| file.job.id == group.job.id);
    group.ports().any(|port| port.label.contains("${"))
        || files.flat_map(|file| &file.unknown_values).any(may_be_port)
}

fn undefined_port(group: Group, task: &Task) -> Option<Fault> {
    let labels: Vec<_> = group.ports().map(|port| port.label.as_str()).collect();
    let mut named = task.config.get("ports")?.as_array()?.iter().filter_map(Value::as_str);
    let label = named.find(|label| !labels.contains(label) && !label.contains("${"))?;
    let fault = Fault::error(
        Subject::from(group).part(&task.name).part("ports"),
        format!("task \"{}\" of {group} names port \"{label}\", which is not defined", task.name),
    )
    .cause(format!(
        "ports in the task's config has \"{label}\", but the group's network block has no port \
            with this label. So the task fails to start"
    ))
    .seen("the job", format!("the group's ports are: {}", list(&labels)))
    .in_job_file(group.job, format!("{}/Tasks/{}/Config/ports", group.path(), task.name))
    .underlining(label, nearest(label, labels.iter().copied()))
    .fix(Risk::Safe, format!("correct the label, or add port \"{label}\" to the network block"));
    Some(super::with_port(fault, group, label).explains([State::TasksCannotRun(group.into())]))
}

#[cfg(test)]
mod tests {
    use super::super::RULE;
    use crate::rules::job_file::testing::{in_group, lint, only};
    use crate::rules::testing::Fixture;

    fn job(network: &str, config: &str) -> String {
        let config = format!("config {{\nports = [\"http\"]\n{config}\n}}");
        let task = format!("task \"u\" {{\ndriver = \"docker\"\n{config}\n}}");
        in_group(&format!("{task}\nnetwork {{\n{network}\n}}"))
    }

    /// Edited: the task runs under Docker.
    #[test]
    fn a_running_job_is_checked_too() {
        let fixture = Fixture::recorded("workloads-1").edit_group("ledger-sync", |group| {
            group["Tasks"][0]["Driver"] = "docker".into();
            group["Tasks"][0]["Config"] = serde_json::json!({"ports": ["http"]});
        });
        fixture.fires(&RULE, &["port \"http\""]);
    }

    #[test]
    fn ports_are_ignored_in_the_groups_network_namespace() {
        assert!(lint([&RULE], &job("mode = \"bridge\"", "")).is_empty());
        assert_eq!(only(&RULE, &job("mode = \"bridge\"", "network_mode = \"backend\"")).0, 6);
    }

    #[test]
    fn a_port_that_is_defined_or_may_be_is_no_fault() {
        for port in ["port \"http\" {}", "dynamic \"port\" {\nfor_each = uuidv4()\ncontent {}\n}"] {
            assert!(lint([&RULE], &job(port, "")).is_empty(), "{port}");
        }
    }
}
