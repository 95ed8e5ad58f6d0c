use super::diagnosis::TaskRun;
use crate::model::address::local_nodes;
use crate::model::task::local_node::container_name;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "docker-container-paused",
    title: "A task's container is paused",
    fault: "`docker pause` freezes a container's processes. Nomad still calls the task running, \
        and the kernel still accepts connections for it, so even a TCP check passes. nclu sees \
        this only when it runs on the task's node, and may use Docker's socket.",
    not_a_fault: "A paused container that Nomad did not start, and the pause image that holds a \
        group's bridge network.",
    fix: "Run `docker unpause` on the node.",
    check: |cluster| for_each::group(cluster, check),
};

fn check(cluster: &Cluster, group: Group) -> Seen<Vec<Fault>> {
    let tasks = group.spec.tasks.iter().filter(|it| it.driver == "docker" && !group.job.proposed);
    for_each::of(tasks.filter(|_| !local_nodes(cluster).is_empty()), |task| {
        let nodes = local_nodes(cluster);
        let mut running = cluster.allocs_of(group)?;
        running.retain(|alloc| {
            alloc.is_live()
                && alloc.task_states.get(&task.name).is_some_and(|it| it.state == "running")
        });
        let is_paused = |run: &TaskRun| {
            let ask = || run.local_node()?.is_paused(run.alloc, task);
            nodes.contains(&run.alloc.node_id) && cluster.if_recorded(ask) == Some(true)
        };
        let runs = running.iter().map(|alloc| TaskRun { cluster, group, task, alloc });
        let paused: Vec<_> = runs.filter(is_paused).collect();
        Ok(fault(&paused, paused.len() == running.len()))
    })
}

fn fault(paused: &[TaskRun], is_everywhere: bool) -> Option<Fault> {
    let first = paused.first()?;
    let (group, node) = (first.group, first.node_name());
    let names: Vec<_> = paused.iter().map(|run| container_name(run.alloc, run.task)).collect();
    let words = ["docker", "unpause"].into_iter().chain(names.iter().map(String::as_str));
    let unpause = Step::run(Risk::Safe, words);
    let states = [State::TasksCannotRun, State::ChecksCannotPass];
    let fault = first
        .fault(format!("is frozen on {node}"), "")
        .also([Subject::node(node)])
        .cause("the task's container was paused outside Nomad, and Nomad does not notice that")
        .seen("Docker", format!("paused: {}", list(&names)))
        .fix_on_node(first, format!("on {node}, let the container run again"), [unpause])
        .explains(states.map(|state| state(group.into())));
    Some(if is_everywhere { fault } else { Fault { severity: Severity::Warning, ..fault } })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::{from_laptop, recorded};

    #[test]
    fn only_the_paused_container_is_reported_and_only_on_its_node() {
        recorded("task-settings", "paused").fires(&RULE, &["node-1", "docker unpause main-"]);
        recorded("task-settings", "sources-file").silent(&RULE);
        from_laptop(recorded("task-settings", "paused")).silent(&RULE);
    }

    #[test]
    fn a_socket_that_was_not_read_leaves_no_gap() {
        crate::rules::testing::Fixture::recorded("healthy-docker-3").silent(&RULE);
    }
}
