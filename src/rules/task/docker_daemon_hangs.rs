use crate::model::task::local_node::LocalNode;
use crate::model::task::pending::Pending;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "docker-daemon-hangs",
    title: "The Docker daemon does not answer, and a task waits for it",
    fault: "The daemon takes connections on its socket, and sends no answer. Nomad waits for \
        minutes, shows the driver as healthy, and keeps placing allocations on the node. They stay \
        pending.",
    not_a_fault: "A slow daemon for which no task has waited longer than the settle time. The \
        daemon is checked only when nclu runs on the node.",
    fix: "Restart containerd and the Docker daemon.",
    check: |cluster| for_each::group(cluster, check),
};

fn check(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    if group.tasks.iter().all(|task| task.driver != "docker") {
        return Ok(None);
    }
    let waiting = Pending::all_of(cluster, group)?;
    let found = waiting.iter().filter(|it| !cluster.is_fresh(it.since)).find_map(|pending| {
        let node = LocalNode::of(cluster, &pending.alloc.node_id)?;
        node.daemon_hangs().then_some((pending, node))
    });
    let Some((Pending { alloc, since, .. }, node)) = found else { return Ok(None) };
    let (name, waited) = (&alloc.node_name, duration(cluster.age(*since)));
    let summary = format!("the Docker daemon on {name} does not answer, so no container starts");
    let restart = Step::run(Risk::RestartsTasks, ["systemctl", "restart", "containerd", "docker"]);
    let fault = Fault::error(Subject::node(name).part("docker"), summary)
        .also([group])
        .merge(name, format!("the Docker daemon on {name} does not answer"))
        .cause(
            "the daemon takes connections, and sends no answer. It hangs, or waits for containerd",
        )
        .seen(node.docker_socket().unwrap_or_default(), "the request for the version timed out")
        .seen(nomad::allocs(), format!("{} has made no progress for {waited}", alloc.short_id()))
        .fix(
            Risk::Safe,
            "restart containerd and the Docker daemon, which also restarts the containers",
        )
        .step(Step::look(["journalctl", "--unit=docker", "--lines=100"]).on(Place::node(name)))
        .step(restart.on(Place::node(name)))
        .explains([State::TasksCannotRun(group.into())]);
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::snapshot::endpoints::docker;

    #[test]
    fn a_frozen_daemon_is_the_reason_why_a_task_waits() {
        Fixture::recorded("sweep-3ede4408")
            .fires(&RULE, &["worker-1", "restart containerd docker"]);
    }

    /// Edited: the daemon answers, or nclu may not use its socket.
    #[test]
    fn a_task_that_waits_for_something_else_is_silent() {
        let (fixture, daemon) =
            (|| Fixture::recorded("sweep-3ede4408"), || docker::daemon("/run/docker.sock"));
        assert!(fixture().answer(daemon(), json!({"Version": "20.10"})).faults(&RULE).is_empty());
        assert!(fixture().deny(daemon()).faults(&RULE).is_empty());
    }
}
