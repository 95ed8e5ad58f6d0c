use std::collections::HashSet;

use itertools::Itertools;

use super::retry::replace_allocs;
use super::steps::TaskBlock;
use crate::model::task::failure::task_failures;
use crate::model::task::lifecycle::PrestartWait;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "prestart-unfinished",
    title: "A task waits for a prestart task that does not end",
    fault: "Nomad starts the main tasks only after every prestart task has ended, except for \
        sidecars. Nomad waits without a time limit. Meanwhile the allocation's status is running.",
    not_a_fault: "A long migration. The finding is a note until the group's `healthy_deadline` (5 \
        minutes if not set). In a batch job, the finding is always a note.",
    fix: "Read the prestart task's log to see what the task waits for. If the task should keep \
        running, set `sidecar = true` in its `lifecycle` block.",
    check: |cluster| for_each::group(cluster, check),
};

fn check(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    if group.prestart_tasks().next().is_none() {
        return Ok(None);
    }
    let allocs = cluster.allocs_of(group)?;
    let mut waits =
        allocs.into_iter().filter_map(|alloc| PrestartWait::of(group, alloc)).collect_vec();
    if !waits.is_empty() {
        // A prestart task that keeps failing is reported by `task-failing`.
        let task_failures = task_failures(cluster, group)?;
        let failing: HashSet<_> = task_failures.iter().map(|it| (&it.alloc.id, it.task)).collect();
        waits.retain(|it| !failing.contains(&(&it.alloc.id, it.prestart)));
    }
    let Some(longest) = waits.iter().min_by_key(|it| it.since) else { return Ok(None) };
    let PrestartWait { alloc, task, prestart, since } = *longest;
    let is_overdue = alloc.deployment_status.healthy == Some(false)
        || cluster.age(since) > group.healthy_deadline();
    let severity = if group.job.is_batch() { Severity::Note } else { Severity::Warning };
    let summary = format!("task \"{task}\" of {group} waits for prestart task \"{prestart}\"");
    let fault = Fault::new(severity, Subject::from(group).part(prestart), summary)
        .also(waits.iter().map(|it| Subject::node(&it.alloc.node_name)).unique())
        .cause(
            "the prestart task is still running. Its lifecycle block does not have sidecar = true, \
             so the main tasks start only after it ends",
        )
        .seen(
            nomad::allocs(),
            format!(
                "{} on {}: \"{prestart}\" has run for {}, and \"{task}\" is pending",
                alloc.short_id(),
                alloc.node_name,
                duration(cluster.age(since))
            ),
        )
        .in_job_file(group.job, format!("{}/Tasks/{prestart}/Lifecycle", group.path()))
        .fix(
            Risk::Safe,
            "read the prestart task's log to see what the task waits for. If the task should keep \
             running, set sidecar = true in its lifecycle block",
        )
        .look(group.job_key().command(&["alloc", "logs"], &[alloc.short_id(), prestart]))
        .note_while(!is_overdue)
        .explains([State::NotRunning(group.into())]);
    let task = group.spec.tasks.iter().find(|it| it.name == prestart);
    let edits = task.filter(|_| is_overdue && !group.job.is_batch()).map(|task| {
        let edit = TaskBlock { group, task }.set("Lifecycle", json!({"sidecar": true}));
        [edit.to("only if the task should keep running, make it a sidecar"), replace_allocs(group)]
    });
    let edits = edits.into_iter().flatten();
    Ok(Some(edits.fold(fault, |fault, edit| fault.step_in_job(group.job, edit))))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::testing::Fixture;

    fn waiting() -> Fixture {
        Fixture::recorded("half-up-1").about("ledger")
    }

    #[test]
    fn a_wait_is_a_note_until_the_deadline_and_in_a_batch_job() {
        assert!(waiting().fires(&RULE, &["task \"main\"", "\"await-db\""]).is_problem());
        let without_deadline = waiting()
            .edit_group("ledger", |group| group["Update"] = Value::Null)
            .edit_each("nomad /v1/allocations?", |alloc| alloc["DeploymentStatus"] = json!({}));
        assert!(without_deadline.fires(&RULE, &[]).unsettled);
        let late = without_deadline.later(300);
        assert!(late.fires(&RULE, &[]).is_problem());
        let batch = late.edit("nomad /v1/job/ledger?", |job| job["Type"] = "batch".into());
        assert!(!batch.fires(&RULE, &[]).is_problem());
    }

    #[test]
    fn a_finished_prestart_task_or_a_sidecar_blocks_nothing() {
        Fixture::recorded("half-up-1").about("blue").silent(&RULE);
        let as_sidecar = waiting()
            .edit_group("ledger", |group| group["Tasks"][0]["Lifecycle"]["Sidecar"] = true.into());
        as_sidecar.silent(&RULE);
    }
}
