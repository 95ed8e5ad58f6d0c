//! What the rules share that find the cause of a failing task.

use std::fmt::Display;

use super::retry::{Retry, next_restart};
use crate::model::task::batch_run::last_runs;
pub use crate::model::task::failed_task::FailedTask;
use crate::model::task::failed_task::failing_groups;
use crate::model::task::failure::{has_pending_evaluation, task_failures};
use crate::model::task::log::Log;
pub use crate::model::task::run::TaskRun;
use crate::parse::error::Error;
use crate::rules::prelude::*;

/// Runs a check on a few failures of each failing task, until the check finds a cause.
pub fn for_each_failed_task(
    cluster: &Cluster,
    check: impl Fn(&FailedTask) -> Option<Fault>,
) -> Seen<Vec<Fault>> {
    let current = failing_groups(cluster).into_iter().map(|group| (group, false));
    let ended = last_runs(cluster).into_iter().flat_map(|run| Group::all_of(run.job));
    for_each::of(current.chain(ended.map(|group| (group, true))), |(group, has_ended)| {
        for_each::of(&group.spec.tasks, |task| {
            let samples = FailedTask::samples(cluster, group, task)?;
            let found = samples.iter().find_map(|failed| Some((failed, check(failed)?)));
            found.map(|(failed, fault)| weigh(failed, fault, has_ended)).transpose()
        })
    })
}

/// Adds the failure as evidence, sets the severity, and says how to run the task again if
/// Nomad has given up.
fn weigh(failed: &FailedTask, fault: Fault, has_ended: bool) -> Seen<Fault> {
    let (TaskRun { cluster, group, alloc, .. }, event) = (failed.run, failed.event);
    let fault = fault
        .without_partial_names()
        .seen(nomad::allocs(), failed.failure.describe(cluster))
        .with(failed.log(), with_log)
        .explains([State::TasksCannotRun(group.into())]);
    // How much a finished run matters is decided by the effect, which reports the failure.
    if has_ended {
        return Ok(Fault { severity: Severity::Note, ..fault });
    }
    let mut same = task_failures(cluster, group)?;
    let live = cluster.allocs_of(group)?.into_iter().filter(|alloc| alloc.is_live()).count();
    let others_run =
        live > same.iter().filter(|it| it.successor.unwrap_or(it.alloc).is_live()).count();
    same.retain(|it| {
        it.task == failed.task.name
            && (it.last().kind(), it.last().exit_code) == (event.kind(), event.exit_code)
    });
    let severity =
        if others_run || group.job.is_batch() { Severity::Warning } else { Severity::Error };
    // The task is being tried again, so the cause may have been removed since the failure.
    let is_retried = failed.failure.successor.is_some() || failed.failure.state.state == "running";
    let may_pass = !fault.is_permanent || is_retried;
    let fault = Fault { severity, is_permanent: !may_pass, ..fault }
        .also(same.iter().map(|it| Subject::node(&it.alloc.node_name)))
        .note_while(may_pass && same.iter().all(|it| it.is_settling(cluster)));
    // A new version of the job is placed anyway.
    if fault.runs_job_again() || failed.failure.successor.is_some() {
        return Ok(fault);
    }
    if !alloc.has_ended() {
        // Until the next attempt, the old error would end the closing `--wait` at once.
        let wait = next_restart(failed.task).filter(|_| fault.is_permanent);
        return Ok(fault.steps(wait.map(|step| step.retrying(group.job))));
    }
    let is_given_up = !has_pending_evaluation(cluster, group)?;
    let retry = Retry::of_failed(cluster, group).filter(|_| is_given_up);
    Ok(fault.with(retry, |fault, retry| retry.after(fault)))
}

/// Runs a check on the error that ends a task's log: for a task that crashed, and for a running
/// task whose service fails its checks.
pub fn for_each_log_error(
    cluster: &Cluster,
    check: fn(&TaskRun, &Error) -> Option<Fault>,
) -> Seen<Vec<Fault>> {
    let crashed = for_each_failed_task(cluster, |failed| {
        let fault = check(failed, failed.log_error()?)?;
        Some(match failed.log()?.is_contradicted(cluster) {
            true => fault.likely().seen("stdout", "ends with another fatal error"),
            false => fault,
        })
    })?;
    let running = for_each::of(cluster.groups(), |group| {
        for_each::of(TaskRun::failing_checks(cluster, group)?, |run| {
            let log = Log::of(cluster, run.alloc, &run.task.name)?;
            let fault =
                log.and_then(|log| Some(with_log(check(&run, &log.last_error()?.error)?, log)));
            // The task has survived the error, which may have nothing to do with the check.
            Ok(fault.map(|fault| {
                Fault { is_permanent: false, ..fault.without_partial_names() }
                    .likely()
                    .also([Subject::node(run.node_name())])
                    .explains(
                        [State::TasksCannotRun, State::ChecksCannotPass].map(|it| it(group.into())),
                    )
            }))
        })
    })?;
    let is_new = |fault: &Fault| crashed.iter().all(|it| it.subjects[0] != fault.subjects[0]);
    let running: Vec<_> = running.into_iter().filter(is_new).collect();
    Ok([crashed, running].concat())
}

pub fn with_log(fault: Fault, log: Log) -> Fault {
    log.evidence().fold(fault, |fault, text| fault.seen(log.source(), text))
}

impl TaskRun<'_> {
    /// A fault of the task. `what` follows the task's name, and `setting` is
    /// the line to change, as a path in the task.
    pub fn fault(&self, what: impl Display, setting: &str) -> Fault {
        let (group, task) = (self.group, &self.task.name);
        let path = format!("{}/Tasks/{task}/{setting}", group.path());
        Fault::error(Subject::from(group).part(task), format!("task \"{task}\" of {group} {what}"))
            .in_job_file(group.job, path.trim_end_matches('/'))
    }

    pub fn node_name(&self) -> &str {
        &self.alloc.node_name
    }

    /// `image "NAME"`, for a sentence.
    pub fn image(&self) -> String {
        self.task.config_text("image").map_or("the image".into(), |it| format!("image \"{it}\""))
    }

    /// The end of a fix, where only the node has the evidence that would give the exact cause.
    pub fn look_on_node(&self, what: &str) -> String {
        format!("To see {what}, run nclu as root on {}", self.node_name())
    }
}
