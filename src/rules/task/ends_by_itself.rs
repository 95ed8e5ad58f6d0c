use super::diagnosis::{FailedTask, for_each_failed_task};
use crate::parse::error::EventKind;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "task-ends-by-itself",
    title: "A task finishes successfully, but Nomad expects it to keep running",
    fault: "In a service or system job, every exit is a failure, even with code 0. So Nomad runs a \
        one-off script again and again. A server that moves to the background also exits with 0, \
        and Nomad then kills its child processes.",
    not_a_fault: "Batch jobs, and lifecycle tasks that are not sidecars. A single exit, an exit \
        after a signal, and a task with a service that had run for a minute or more.",
    fix: "Use a batch job or a `lifecycle` block for a script. Keep a server in the foreground.",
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
    let fault = failed.fault(what, "Config");
    let fault = match () {
        _ if is_server && !failed.was_starting() => return None,
        _ if is_server => fault
            .cause("the task has a port, so its program probably moves to the background")
            .fix_job(
                "keep the program in the foreground, with a flag such as -f or --no-daemon, and \
                 without & in a script. If the task is a one-off script, use type = \"batch\"",
            )
            .likely(),
        _ if task.lifecycle.is_some() => failed
            .fault("finishes with exit code 0, but is a sidecar", "Lifecycle")
            .cause("Nomad restarts a lifecycle task with sidecar = true whenever it exits")
            .fix_job("set sidecar = false in the task's lifecycle block"),
        _ if !is_alone => fault
            .cause("the task has no lifecycle block, so Nomad restarts it whenever it exits")
            .fix_job("add lifecycle { hook = \"prestart\" } to the task, or hook = \"poststart\""),
        _ => {
            let (kind, key) = (&group.job.r#type, group.job_key());
            let wanted = if group.job.is_system() { "sysbatch" } else { "batch" };
            fault
                .in_job_file(group.job, "Type")
                .cause(format!(
                    "the job's type is \"{kind}\", so Nomad restarts the task whenever it exits"
                ))
                .fix_steps(
                    Risk::RestartsTasks,
                    [
                        "purge the job, because Nomad cannot change a job's type".to_owned(),
                        format!("set type = \"{wanted}\" in the job block, and run the job again"),
                    ],
                )
                .command(key.command(&["job", "stop", "-purge"], &[&key.id]))
        }
    };
    // An odd command line may be the reason why the program ends.
    Some(fault.permanent().caused_by([State::TasksCannotRun(group.into())]))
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
}
