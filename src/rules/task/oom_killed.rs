use super::child_killed;
use super::diagnosis::{FailedTask, for_each_failed_task};
use super::memory_limit::advice;
use super::steps::TaskBlock;
use crate::model::task::failure::{failures, task_failures, unreplaced_allocs};
use crate::parse::error::ErrorKind;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "task-oom-killed",
    title: "A task is killed for exceeding its memory limit",
    fault: "The kernel kills a task that reaches its `memory` limit, or its `memory_max` limit if \
        memory oversubscription is enabled. With `memory_max = -1`, the task is killed only when \
        the node runs out of memory. The exit code can even be 0. The JVM and Node also \
        exit by themselves when their heap is full. If the kernel kills only a child process, the \
        task runs on, and its checks fail or its port is closed.",
    not_a_fault: "Exit code 137 alone, because every SIGKILL gives that code. A single kill that \
        the task recovered from is a note for an hour.",
    fix: "Raise `memory`, or find out why the task uses so much memory.",
    check: |cluster| {
        let children = for_each::group(cluster, child_killed::check)?;
        let mut killed = for_each::group(cluster, check)?;
        killed.retain(|fault| children.iter().all(|it| it.subjects[0] != fault.subjects[0]));
        Ok([killed, children, for_each_failed_task(cluster, out_of_heap)?].concat())
    },
};

const RECENT: jiff::SignedDuration = jiff::SignedDuration::from_hours(1);

fn check(cluster: &Cluster, group: Group) -> Seen<Vec<Fault>> {
    let task_failures = task_failures(cluster, group)?;
    let live = cluster.allocs_of(group)?.into_iter().filter(|alloc| alloc.is_live());
    let replaced =
        task_failures.iter().filter_map(|failure| failure.successor.and(Some(failure.alloc)));
    let allocs: Vec<_> = live.chain(unreplaced_allocs(cluster, group)?).chain(replaced).collect();
    for_each::of(&group.tasks, |task| {
        let states =
            allocs.iter().filter_map(|alloc| Some((alloc, alloc.task_states.get(&task.name)?)));
        let kills = states.flat_map(|(alloc, state)| {
            failures(state, true).into_iter().map(move |event| (alloc, event))
        });
        let is_down = task_failures
            .iter()
            .any(|failure| failure.task == task.name && failure.last().is_out_of_memory());
        let kills: Vec<_> = kills
            .filter(|(_, event)| {
                event.is_out_of_memory() && (is_down || cluster.age(event.time) < RECENT)
            })
            .collect();
        let Some((alloc, last)) = kills.iter().max_by_key(|(_, event)| event.time) else {
            return Ok(None);
        };

        let advice = advice(cluster, TaskBlock { group, task }, false)?;
        // A replacement that has outlived the killed allocation may have a higher limit.
        let mut own = task_failures.iter().filter(|failure| failure.task == task.name);
        let may_be_over = is_down && own.all(|failure| failure.is_settling(cluster));
        let severity = if kills.len() > 1 { Severity::Warning } else { Severity::Note };
        let fault = Fault::new(
            severity,
            Subject::from(group).part(&task.name),
            format!("task \"{}\" of {group} runs out of memory", task.name),
        )
        .also(kills.iter().map(|(alloc, _)| Subject::node(&alloc.node_name)))
        .cause(advice.cause)
        .seen(
            nomad::allocs(),
            format!(
                "killed {}, last in allocation {}, {} ago",
                count(kills.len(), "time"),
                alloc.short_id(),
                duration(cluster.age(last.time))
            ),
        )
        .in_job_file(group.job, format!("{}/Tasks/{}/{}", group.path(), task.name, advice.path))
        .fix_in_job(group, advice.fix, [advice.edit])
        .note_while(may_be_over)
        .explains(is_down.then(|| State::TasksCannotRun(group.into())));
        Ok(Some(fault))
    })
}

/// The JVM and Node derive their heap's size from the memory limit, unless a flag sets it.
fn out_of_heap(failed: &FailedTask) -> Option<Fault> {
    // The error is fatal, so it counts however long the task had run.
    failed.log()?.last_error().filter(|last| last.error.is(ErrorKind::HeapExhausted))?;
    let memory = failed.task.resources.memory_mb;
    let fault = failed
        .fault("runs out of heap", "Resources/MemoryMB")
        .cause(format!("the program's heap is full. The task has memory = {memory}"))
        .fix_in_job(
            failed.group,
            "raise the heap's limit (-Xmx or --max-old-space-size), and keep memory above that \
             limit",
            [],
        );
    Some(fault)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Confidence;
    use crate::rules::task::testing::{failing_with, from_laptop, recorded, with_log};

    #[test]
    fn names_the_limit_and_says_when_memory_max_is_ignored() {
        let killed = failing_with(|event| event["Details"]["oom_killed"] = "true".into());
        killed.fires(&RULE, &["limit of 32 MB"]);
        killed
            .edit_group("ledger-sync", |group| {
                group["Tasks"][0]["Resources"]["MemoryMaxMB"] = 512.into()
            })
            .fires(&RULE, &["32 MB. Nomad ignores memory_max"]);
    }

    /// Edited: the task is killed, and oversubscription is on or off.
    #[test]
    fn memory_max_is_the_limit_only_with_oversubscription() {
        let killed = |max: i64, is_on: bool| {
            failing_with(|event| event["Details"]["oom_killed"] = "true".into())
                .edit_group("ledger-sync", |group| {
                    group["Tasks"][0]["Resources"]["MemoryMaxMB"] = max.into()
                })
                .edit("nomad /v1/operator/scheduler/", |it| {
                    it["SchedulerConfig"]["MemoryOversubscriptionEnabled"] = is_on.into()
                })
        };
        killed(-1, true).fires(&RULE, &["the node ran out of memory", "memory_max = -1"]);
        killed(-1, false).fires(&RULE, &["32 MB. Nomad ignores memory_max"]);
        killed(512, true).fires(&RULE, &["limit of 512 MB", "raise memory_max"]);
        killed(512, true)
            .edit_group("ledger-sync", |group| {
                group["Tasks"][0]["Config"]["memory_hard_limit"] = 600.into()
            })
            .fires(&RULE, &["limit of 600 MB", "raise memory_hard_limit"]);
    }

    /// Edited: the log is that of a JVM.
    #[test]
    fn a_full_heap_is_found_in_the_log() {
        let job = || recorded("task-programs", "no-curl");
        with_log(job(), "java.lang.OutOfMemoryError: Java heap space").fires(&RULE, &["-Xmx"]);
        job().silent(&RULE);
    }

    #[test]
    fn exit_code_137_alone_proves_nothing() {
        failing_with(|event| event["ExitCode"] = 137.into()).silent(&RULE);
    }

    #[test]
    fn a_killed_child_counts_only_while_the_task_does_not_serve() {
        let job = |name| recorded("task-settings", name);
        let fault = job("lost-child").fires(&RULE, &["a child process", "limit of 32 MB"]);
        assert_eq!(fault.confidence, Confidence::Proven);
        job("lost-unchecked").fires(&RULE, &["a child process"]);
        job("survives-kill").silent(&RULE);
        let fault = from_laptop(job("lost-child")).fires(&RULE, &["run nclu as root on node-1"]);
        assert_eq!(fault.confidence, Confidence::Likely);
    }

    /// Edited: the kernel has killed nothing.
    #[test]
    fn a_child_that_something_else_killed_is_not_blamed_on_memory() {
        let fixture = recorded("task-settings", "lost-child").edit("host sockets", |sockets| {
            for network in sockets["networks"].as_array_mut().unwrap() {
                let processes = network["processes"].as_array_mut().unwrap();
                processes.iter_mut().for_each(|process| process["oom_kills"] = 0.into());
            }
        });
        fixture.silent(&RULE);
    }
}
