use std::collections::HashMap;

use itertools::Itertools;

use crate::model::placement::{Need, Placement};
use crate::model::task::failure::unreplaced_allocs;
use crate::model::task::local_node::LocalNode;
use crate::parse::error::ErrorKind;
use crate::rules::prelude::*;
use crate::snapshot::host::files::PathEntry;
use crate::snapshot::nomad::{Driver, NodeStub};

pub const RULE: Rule = Rule {
    id: "driver-unhealthy",
    title: "A driver has stopped working on a node that has tasks for it",
    fault: "The node reports that the driver is unhealthy, usually because the Docker daemon is \
        down or the Nomad agent may not use its socket. The node's tasks cannot start again. A \
        container that the daemon took along shows only exit code 137.",
    not_a_fault: "A driver that no task on the node uses, and a node without Docker. The daemon \
        and its socket are checked only when nclu runs on the node.",
    fix: "Start the daemon, or add the agent's user to the group of the daemon's socket.",
    check,
};

/// A group that needs the driver on the node.
struct Affected<'a> {
    group: Group<'a>,
    /// Whether one of the group's tasks there does not run.
    is_down: bool,
    is_placed: bool,
}

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    if !cluster.scope.overlay.is_empty() {
        return Ok(Vec::new());
    }
    // A token for one namespace may be unable to list the nodes.
    let nodes = cluster.optionally(|| cluster.visible_nodes())?.iter().filter(|it| it.is_ready());
    let broken = nodes.flat_map(|node| {
        node.drivers
            .iter()
            .flatten()
            .map(move |(name, state)| ((node.id.as_str(), name.as_str()), (node, state)))
    });
    let broken: HashMap<_, _> = broken.collect();
    let uses_one = |group: &Group| {
        broken.keys().any(|(_, name)| group.tasks.iter().any(|it| it.driver == *name))
    };
    let groups = (!broken.is_empty()).then(|| cluster.groups()).into_iter().flatten();
    let users = groups.filter(uses_one).flat_map(|group| users(cluster, group)).flatten();
    let users = users.filter(|(key, _)| broken.contains_key(&(key.0.as_str(), key.1)));
    let by_driver = users.into_group_map().into_iter().sorted_by(|a, b| a.0.cmp(&b.0));
    for_each::of(by_driver, |((id, name), users)| {
        let (node, state) = broken[&(id.as_str(), name)];
        Ok(fault(cluster, node, name, state, &users))
    })
}

/// For each node ID and driver that the group needs, how the group is affected.
fn users<'a>(
    cluster: &Cluster<'a>,
    group: Group<'a>,
) -> Seen<Vec<((String, &'a str), Affected<'a>)>> {
    let live = cluster.allocs_of(group)?.into_iter().filter(|alloc| alloc.is_live());
    let allocs = live.chain(unreplaced_allocs(cluster, group)?).collect_vec();
    let placement = Placement::of(cluster, group)?;
    let blamed = placement.iter().flat_map(|placement| placement.blame()).collect_vec();
    let mut users = Vec::new();
    for task in &group.spec.tasks {
        for alloc in &allocs {
            let state = alloc.task_states.get(&task.name);
            let is_down = !task.is_one_off() && state.is_none_or(|it| it.state != "running");
            users.push((
                (alloc.node_id.clone(), task.driver.as_str()),
                Affected { group, is_down, is_placed: true },
            ));
        }
        let is_for_task = |need: &Need| matches!(need, Need::Driver(name) if *name == task.driver);
        for (row, _) in blamed.iter().filter(|it| is_for_task(it.need)).flat_map(|it| &it.nodes) {
            users.push((
                (row.id.clone(), task.driver.as_str()),
                Affected { group, is_down: false, is_placed: false },
            ));
        }
    }
    Ok(users)
}

fn fault(
    cluster: &Cluster,
    node: &NodeStub,
    name: &str,
    state: &Driver,
    users: &[Affected],
) -> Option<Fault> {
    let groups = || users.iter().map(|user| user.group);
    let stopped = users.iter().filter(|user| user.is_down).map(|user| user.group).collect_vec();
    let jobs = list(groups().map(|group| group.job_key().to_string()).unique());
    let severity = if stopped.is_empty() { Severity::Warning } else { Severity::Error };
    let summary = format!(
        "the {name} driver on {} is unhealthy, and {jobs} cannot start there without it",
        node.name
    );
    let description =
        state.health_description.with_source(&["nomad", "node", "status", "-verbose", &node.id]);
    let fault = Fault::new(severity, Subject::from(node).part(name), summary)
        .also(groups())
        .merge(name, format!("the {name} driver is unhealthy on {{names}}"))
        .seen(nomad::nodes(), format!("{}: {description}", node.name))
        .explains([State::DriverDown { node: node.id.clone(), driver: name.into() }])
        .explains(stopped.iter().map(|group| State::TasksCannotRun((*group).into())))
        .explains(stopped.iter().map(|group| State::NotRunning((*group).into())));
    let is_daemon = state.health_description.is(ErrorKind::DockerUnreachable);
    let local = is_daemon.then(|| LocalNode::of(cluster, &node.id)).flatten();
    let was_working = state.detected || users.iter().any(|user| user.is_placed);
    let agent = AgentSteps::of_node(cluster, &node.id, &node.name);
    let exact = local.and_then(|local| on_this_host(&local, &agent, was_working, fault.clone()));
    // A node on which the driver never worked may not have it at all.
    exact.or(was_working.then(|| match is_daemon {
        true => fault
            .cause_not_found(
                "the Nomad agent cannot connect to the Docker daemon",
                ["a node that is down"],
            )
            .fix(
                Risk::Safe,
                format!(
                    "start the Docker daemon on {}. If the daemon runs, run nclu as root there to \
                     check its socket",
                    node.name
                ),
            )
            .step(Step::look(["systemctl", "status", "docker"]).on(agent.place.clone()))
            .step(start_docker(&agent)),
        false => fault
            .cause(format!("the driver reports: {}", state.health_description))
            .fix(Risk::Safe, format!("repair what the {name} driver needs on the node")),
    }))
}

fn start_docker(agent: &AgentSteps) -> Step {
    Step::run(Risk::Safe, ["systemctl", "start", "docker"]).on(agent.place.clone())
}

fn on_this_host(
    local: &LocalNode,
    agent: &AgentSteps,
    was_working: bool,
    fault: Fault,
) -> Option<Fault> {
    let socket = local.docker_socket()?;
    let entry = local.path(socket)?.entry();
    if let Some((entry, user)) = entry.zip(local.agent_user())
        && !entry.allows(user, PathEntry::WRITE)
    {
        let add = Step::run(Risk::Safe, ["usermod", "-aG", &entry.gid.to_string(), &user.name]);
        let fault = fault
            .cause(format!("the Nomad agent runs as \"{}\", who may not use {socket}", user.name))
            .seen(socket, entry.describe())
            .fix(Risk::RestartsClient, "add the user to the socket's group, and restart the client")
            .steps([add.on(agent.place.clone()), agent.restart()]);
        return Some(fault.permanent());
    }
    if entry.is_none() && !was_working {
        return None;
    }
    Some(match local.daemon()? {
        None => fault
            .cause(format!("no Docker daemon listens on {socket}"))
            .seen(socket, "nothing listens on the socket")
            .fix(
                Risk::Safe,
                "start the Docker daemon. Nomad notices it within 30 s. If the daemon runs, \
                 compare its socket with the endpoint in the config of plugin \"docker\"",
            )
            .step(start_docker(agent)),
        Some(daemon) => fault
            .cause_not_found(
                "the Nomad agent could not connect to a Docker daemon that answers now",
                ["a stopped daemon", "the mode of the daemon's socket"],
            )
            .seen(
                socket,
                format!("Docker {} needs API {} or later", daemon.version, daemon.min_api_version),
            )
            .fix(
                Risk::RestartsClient,
                "wait 30 s for Nomad's next check. If the driver stays unhealthy, restart the \
                 client with log_level = \"debug\", and read the Docker driver's error",
            )
            .step(Step::look(["docker", "info"]).on(agent.place.clone()))
            .steps([Step::wait("Nomad has checked the driver again", 30), agent.restart()]),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::task::testing::from_laptop;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_stopped_daemon_is_the_cause_of_its_tasks_failures() {
        let stopped = Fixture::recorded("docker-daemon-2");
        stopped.fires(&RULE, &["node-1", "wiki", "no Docker daemon listens"]);
        assert_eq!(Vec::from_iter(stopped.findings().iter().map(|it| it.rule)), [RULE.id]);
        from_laptop(stopped).fires(&RULE, &["run nclu as root there"]);
    }

    /// Edited: no task uses Docker.
    #[test]
    fn a_driver_that_no_task_uses_may_be_down() {
        Fixture::recorded("docker-daemon-2")
            .edit_group("wiki", |group| group["Tasks"][0]["Driver"] = "raw_exec".into())
            .silent(&RULE);
    }

    /// Edited: the socket exists, and the agent runs as another user.
    #[test]
    fn the_agents_user_is_compared_with_the_socket() {
        use crate::snapshot::endpoints::local;
        let socket = json!({
            "path": "/run/docker.sock", "uid": 0, "gid": 998, "mode": 0o660, "is_dir": false,
        });
        Fixture::recorded("docker-daemon-2")
            .answer(
                local::path("/var/run/docker.sock"),
                json!({"entries": [socket], "exists": true}),
            )
            .answer(local::user("0"), json!({"name": "nomad", "uid": 7, "gids": [7]}))
            .fires(&RULE, &["runs as \"nomad\"", "usermod -aG 998 nomad"]);
    }
}
