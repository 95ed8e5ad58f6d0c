use crate::model::task::failure::{failures, task_failures, unreplaced_allocs};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "task-oom-killed",
    title: "A task is killed for exceeding its memory limit",
    fault: "The kernel kills a task that reaches its `memory` limit, or its `memory_max` limit if \
        memory oversubscription is enabled. The exit code can even be 0.",
    not_a_fault: "Exit code 137 alone, because every SIGKILL gives that code. A single kill that \
        the task recovered from is a note for an hour.",
    fix: "Raise `memory`, or find out why the task uses so much memory.",
    check: |cluster| for_each::group(cluster, check),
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

        let resources = &task.resources;
        let wants_more = resources.memory_max_mb > resources.memory_mb;
        let may_grow = wants_more
            && cluster.get(nomad::scheduler())?.scheduler_config.memory_oversubscription_enabled;
        let limit = if may_grow { resources.memory_max_mb } else { resources.memory_mb };
        let ignored = if wants_more && !may_grow {
            ". Nomad ignores memory_max, because memory oversubscription is disabled"
        } else {
            ""
        };
        let severity = if kills.len() > 1 { Severity::Warning } else { Severity::Note };
        let fault = Fault::new(
            severity,
            Subject::from(group).part(&task.name),
            format!("task \"{}\" of {group} runs out of memory", task.name),
        )
        .also(kills.iter().map(|(alloc, _)| Subject::node(&alloc.node_name)))
        .cause(format!("the task is killed at its memory limit of {limit} MB{ignored}"))
        .seen(
            nomad::allocs(),
            format!(
                "killed {}, last in allocation {}, {} ago",
                count(kills.len(), "time"),
                alloc.short_id(),
                duration(cluster.age(last.time))
            ),
        )
        .in_job_file(group.job, format!("{}/Tasks/{}/Resources/MemoryMB", group.path(), task.name))
        .fix(
            Risk::RestartsTasks,
            "raise memory in the task's resources block, and run the job again",
        )
        .explains(is_down.then(|| State::TasksCannotRun(group.into())));
        Ok(Some(fault))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::failing_with;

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

    #[test]
    fn exit_code_137_alone_proves_nothing() {
        failing_with(|event| event["ExitCode"] = 137.into()).silent(&RULE);
    }
}
