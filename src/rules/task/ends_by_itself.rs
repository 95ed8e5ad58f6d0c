use super::diagnosis::{FailedTask, for_each_failed_task};
use super::retry::replace_allocs;
use super::steps::TaskBlock;
use crate::parse::error::EventKind;
use crate::rules::prelude::*;
use crate::snapshot::nomad::is_shell;

pub const RULE: Rule = Rule {
    id: "task-ends-by-itself",
    title: "A task finishes successfully, but Nomad expects it to keep running",
    fault: "In a service or system job, every exit is a failure, even with code 0. So Nomad runs a \
        one-off script again and again. A server that moves to the background also exits with 0, \
        and Nomad then kills its child processes.",
    not_a_fault: "Batch jobs, and lifecycle tasks that are not sidecars. A single exit, an exit \
        after a signal, and a task with a service that had run for a minute or more. A worker \
        without ports whose `restart` block has the mode `delay` and attempts that never run out.",
    fix: "Use a batch job or a `lifecycle` block for a script. Keep a server in the foreground. \
        Give a worker that exits on purpose the restart mode `delay`.",
    check: |cluster| for_each_failed_task(cluster, check),
};

fn check(failed: &FailedTask) -> Option<Fault> {
    let (group, task, failure) = (failed.group, failed.task, &failed.failure);
    let only_succeeds = failure.failures.iter().all(|event| {
        event.kind() == EventKind::Exited && event.exit_code == 0 && !event.is_out_of_memory()
    });
    let was_signalled = failure.state.events.iter().any(|it| it.kind() == EventKind::Signalled);
    let repeats = failure.failures.len() > 1 || failure.has_failed_again() || failure.state.failed;
    if !only_succeeds || was_signalled || !repeats || !task.kind.is_empty() {
        return None;
    }
    let is_alone = group.tasks.iter().all(|it| it.name == task.name || it.lifecycle.is_some());
    let is_server = !task.services.is_empty()
        || task.config.contains_key("ports")
        || is_alone && task.lifecycle.is_none() && group.ports().next().is_some();
    let what = format!("finishes with exit code 0 after {}", duration(failed.run_time()?));
    let (fault, block) = (failed.fault(what, "Config"), failed.block());
    let always_restarts = task.restart_policy.as_ref().is_some_and(|it| it.mode == "delay");
    let fault = match () {
        _ if is_server && !failed.was_starting() => return None,
        _ if is_server => fault
            .cause("the task has a port, so its program probably moves to the background")
            .fix_in_job(
                group,
                "keep the program in the foreground, with a flag such as -f or --no-daemon, and \
                 without & in a script. If the task is a one-off script, use type = \"batch\"",
                foreground(block),
            )
            .likely(),
        _ if task.lifecycle.is_some() => failed
            .fault("finishes with exit code 0, but is a sidecar", "Lifecycle")
            .cause("Nomad restarts a lifecycle task with sidecar = true whenever it exits")
            .fix_in_job(
                group,
                "set sidecar = false in the task's lifecycle block",
                [block.set("Lifecycle", json!({"sidecar": false})), replace_allocs(group)],
            ),
        _ if always_restarts || !failed.was_starting() => as_worker(block, fault),
        _ if !is_alone => fault
            .cause("the task has no lifecycle block, so Nomad restarts it whenever it exits")
            .fix_in_job(
                group,
                "give the task a lifecycle block with hook = \"prestart\" or \"poststart\"",
                [block.set("", json!({"lifecycle": {"hook": "prestart"}})), replace_allocs(group)],
            ),
        _ => as_batch(group, fault),
    };
    // An odd command line may be the reason why the program ends.
    Some(fault.permanent().caused_by([State::TasksCannotRun(group.into())]))
}

/// Only a program that is the task's `command` takes a flag at the start of `args`.
fn foreground(block: TaskBlock) -> Option<Step> {
    let program = block.task.config_text("command").filter(|it| !is_shell(it))?;
    let step = match block.task.config_list("args").is_empty() {
        true => block.set("Config", json!({"args": ["<FLAG>"]})),
        false => block.edit("Config/args", Edit::replace("[", "[\"<FLAG>\", ")),
    };
    Some(step.blank("<FLAG>", format!("the flag that keeps {program} in the foreground")))
}

/// Many queue workers exit after some work, and expect to be started again.
fn as_worker(block: TaskBlock, fault: Fault) -> Fault {
    // The delays alone fill the interval, so the attempts never run out.
    let restart = json!({"attempts": 20, "delay": "15s", "interval": "5m", "mode": "delay"});
    let edits = [block.set("", json!({"restart": restart})), replace_allocs(block.group)];
    let change = "if the task is a worker that exits on purpose, give its restart block \
        attempts = 20, delay = \"15s\", interval = \"5m\" and mode = \"delay\". A script that \
        should run once belongs in a batch job or a lifecycle task";
    fault
        .cause("Nomad counts each exit as a failure, and the restart block allows too few of them")
        .fix_in_job(block.group, change, edits)
        .likely()
}

fn as_batch(group: Group, fault: Fault) -> Fault {
    const DEFAULT_HEALTHY_TIME: i64 = 10_000_000_000;
    let (job, key) = (group.job, group.job_key());
    let (kind, wanted) = (&job.r#type, if job.is_system() { "sysbatch" } else { "batch" });
    let fault = fault.in_job_file(job, "Type").cause(format!(
        "the job's type is \"{kind}\", so Nomad restarts the task whenever it exits"
    ));
    let or_worker = "If the task is a worker that should start again after each exit, set \
        mode = \"delay\" in its restart block instead";
    if job.task_groups.len() > 1 {
        let change = format!("move the group to a job with type = \"{wanted}\". {or_worker}");
        return fault.fix_in_job(group, change, []);
    }
    // The servers fill in an update block, so only other values show that the file has one.
    let update = group.update.as_ref().filter(|it| {
        it.canary > 0 || it.min_healthy_time.is_some_and(|time| time != DEFAULT_HEALTHY_TIME)
    });
    let remove = Step::edit_job(job, &format!("{}/Update", group.path()), Edit::remove());
    let purge = key.command(&["job", "stop", "-purge"], &[&key.id]);
    let fix = format!(
        "set type = \"{wanted}\" in the job block, and remove any update or migrate block. Then \
         purge the job and run it again. {or_worker}"
    );
    fault
        .fix(Risk::RestartsTasks, fix)
        .steps(update.map(|_| remove.to("remove the update block, here or in the job block")))
        .step(Step::edit_job(job, "", Edit::set(json!({"type": wanted}))))
        .step(Step::run(Risk::RestartsTasks, purge).to("purge the job, as its type cannot change"))
        .step(Step::run_job(job))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::recorded;

    #[test]
    fn the_fix_depends_on_what_else_the_group_has() {
        let job = |name| recorded("task-stopped", name);
        job("one-off").fires(&RULE, &["type = \"batch\"", "stop -purge one-off"]);
        job("forks").fires(&RULE, &["foreground"]);
        job("migrates").fires(&RULE, &["hook = \"prestart\""]);
        job("batch-run").silent(&RULE);
        job("no-handler").silent(&RULE);
    }

    /// Edited: the task exits with code 0, and its restart block has the mode "delay".
    #[test]
    fn a_worker_that_exits_on_purpose_needs_attempts_that_never_run_out() {
        let worker = |attempts: i64| {
            let exits = crate::rules::task::testing::failing_with(|it| it["ExitCode"] = 0.into());
            exits.edit_group("ledger-sync", |group| {
                group["Tasks"][0]["User"] = "".into();
                group["Tasks"][0]["RestartPolicy"] = json!({
                    "Attempts": attempts, "Mode": "delay",
                    "Delay": 15_000_000_000_i64, "Interval": 300_000_000_000_i64,
                });
            })
        };
        let fix = worker(2).fires(&RULE, &["attempts = 20"]).fix;
        assert!(!fix.commands.concat().contains("purge"), "{fix:?}");
        worker(20).silent(&RULE);
        worker(20).silent(&crate::rules::task::failing::RULE);
    }
}
