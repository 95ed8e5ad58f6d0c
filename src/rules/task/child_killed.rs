//! A task that runs on after the kernel has killed one of its processes for memory. Nomad reports
//! only what happens to the main process.

use itertools::Itertools;

use super::diagnosis::{TaskRun, with_log};
use super::memory_limit::advice;
use crate::model::address::{Listening, Suspect, sockets_on};
use crate::model::task::log::Log;
use crate::parse::error::ErrorKind;
use crate::rules::prelude::*;

pub fn check(cluster: &Cluster, group: Group) -> Seen<Vec<Fault>> {
    // Other rules report the services whose checks cannot be read.
    let failing = cluster.without_gaps(|| TaskRun::failing_checks(cluster, group));
    let closed = with_closed_port(cluster, group).filter(|run| oom_kills(run) > Some(0));
    let runs = failing.into_iter().flatten().chain(closed).unique_by(|run| &run.task.name);
    for_each::of(runs, |run| fault(&run))
}

/// The tasks on this host behind a service's port at which nothing listens.
fn with_closed_port<'a>(
    cluster: &'a Cluster<'a>,
    group: Group<'a>,
) -> impl Iterator<Item = TaskRun<'a>> {
    let of_service = |service| cluster.optionally(|| Suspect::all(cluster, service)).ok();
    let suspects = group.all_services().filter_map(of_service).flatten();
    let closed =
        suspects.filter(|it| !it.is_starting && !matches!(it.listening(), Listening::Yes(_)));
    closed.flat_map(move |suspect| {
        let run = |task| TaskRun { cluster, group, task, alloc: suspect.alloc() };
        suspect.destination.tasks().map(run).collect_vec()
    })
}

/// `None` unless nclu runs as root on the node.
fn oom_kills(run: &TaskRun) -> Option<u64> {
    let (id, name) = (&run.alloc.id, run.task.name.as_str());
    let network = sockets_on(run.cluster, &run.alloc.node_id)?.of_task(id, name)?;
    let own = network.processes.iter().filter(|process| process.task_in(id) == Some(name));
    own.filter_map(|process| process.oom_kills).max()
}

fn fault(run: &TaskRun) -> Seen<Option<Fault>> {
    let (kills, node) = (oom_kills(run), run.node_name());
    let log = Log::of(run.cluster, run.alloc, &run.task.name).ok().flatten();
    let is_logged =
        log.and_then(Log::last_error).is_some_and(|it| it.error.is(ErrorKind::ChildKilled));
    if !kills.map_or(is_logged, |kills| kills > 0) {
        return Ok(None);
    }
    let advice = advice(run.cluster, run.block(), true)?;
    let states = [State::TasksCannotRun, State::ChecksCannotPass];
    let mut fault = run
        .fault("has lost a process for lack of memory", advice.path)
        .also([Subject::node(node)])
        .cause(format!("{}. The main process runs on, so Nomad sees no failure", advice.cause))
        .with(kills, |fault, kills| {
            let kills = count(kills.try_into().unwrap_or(usize::MAX), "time");
            fault.seen(
                format!("the task's control group on {node}"),
                format!("the kernel has killed a process {kills}"),
            )
        })
        .with(log, with_log)
        .fix_in_job(run.group, advice.fix, [advice.edit])
        .explains(states.map(|state| state(run.group.into())));
    if kills.is_none() {
        fault.fix.text += &format!(". {}", run.look_on_node("the kernel's count of kills"));
    }
    // The count has no date, and the log does not say who sent the signal.
    Ok(Some(if is_logged && kills.is_some() { fault } else { fault.likely() }))
}
