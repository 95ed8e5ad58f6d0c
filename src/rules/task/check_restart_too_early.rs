use jiff::SignedDuration;

use super::diagnosis::{FailedTask, TaskRun, for_each_failed_task};
use super::retry::replace_allocs;
use crate::model::registry::DeployedService;
use crate::parse::error::{EventKind, Part};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "check-restart-too-early",
    title: "check_restart restarts a task before the task has finished starting",
    fault: "The check has never passed, and each restart comes as soon as `check_restart` allows: \
        after `grace`, and `limit` failed checks. A program that needs longer to start is killed \
        each time. The default `grace` is 1 s.",
    not_a_fault: "A restart long after the start, a check that gets an answer, and a task that is \
        given five minutes or more. If nclu finds another reason why the check fails, that reason \
        is the cause.",
    fix: "Set `grace` to more than the program needs to start.",
    check: |cluster| for_each_failed_task(cluster, check),
};

/// Few programs need longer to start.
const AMPLE: SignedDuration = SignedDuration::from_mins(5);
/// The client looks at the results of its checks about once a second.
const POLLING: SignedDuration = SignedDuration::from_secs(3);

fn check(failed: &FailedTask) -> Option<Fault> {
    let (TaskRun { cluster, group, task, .. }, event) = (failed.run, failed.event);
    let named = (event.kind() == EventKind::RestartByCheck).then(|| event.message.error())?;
    let named = named.parts(Part::Check).next().map(|name| name.replace('\\', ""));
    // A check of the group restarts all of the group's tasks.
    let main = group.tasks.iter().find(|task| task.lifecycle.is_none());
    let services =
        group.all_services().filter(|it| it.task.or(main).is_some_and(|it| it.name == task.name));
    let checks = services.flat_map(|service| {
        let checks = service.spec.checks.iter().enumerate();
        checks.filter_map(move |(index, it)| Some((service, index, it, it.check_restart.as_ref()?)))
    });
    let (service, index, check, restart) = checks
        .filter(|(.., restart)| restart.limit > 0)
        .min_by_key(|(_, _, check, _)| Some(&check.name) != named.as_ref())?;

    let [grace, interval] = [restart.grace, check.interval].map(SignedDuration::from_nanos);
    let allowed = grace.saturating_add(interval.saturating_mul(restart.limit - 1));
    let latest = allowed.saturating_add(interval).saturating_add(POLLING);
    let ran = failed.run_time().filter(|ran| allowed < AMPLE && *ran <= latest)?;
    let results = || DeployedService::of(cluster, service).ok()??.failing_everywhere(cluster).ok();
    if cluster.optionally(results).into_iter().flatten().any(|result| result.got_answer()) {
        return None;
    }
    let path = format!("{}/Checks/{index}/CheckRestart", service.path());
    let longer = if allowed < SignedDuration::from_mins(1) { "2m" } else { "10m" };
    let edit = Step::edit_job(group.job, &path, Edit::set(json!({"grace": longer})));
    // Nomad changes a check in place, which does nothing for an allocation that has failed.
    let replacement = failed.alloc.has_ended().then(|| replace_allocs(group));
    let (ran, grace) = (duration(ran), duration(grace));
    let what = format!("is restarted {ran} after each start, because its grace is only {grace}");
    let fault = failed
        .fault(what, "")
        .in_job_file(group.job, path)
        .cause(format!(
            "check_restart waits for grace = {grace} and {}, and the program needs longer to start",
            count(restart.limit.unsigned_abs() as usize, "failed check")
        ))
        .fix_in_job(
            group,
            format!(
                "set grace in the check_restart block to more than the program needs, such as \
                 \"{longer}\""
            ),
            [edit].into_iter().chain(replacement),
        )
        .caused_by([State::ChecksCannotPass(group.into())]);
    Some(fault.likely())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::recorded;

    #[test]
    fn a_restart_at_the_end_of_the_grace_period_is_too_early() {
        recorded("task-stopped", "slow-start").fires(&RULE, &["grace = 6 s"]);
        recorded("task-stopped", "patient").silent(&RULE);
    }

    /// Edited: the grace period ended long before the restart.
    #[test]
    fn a_later_restart_is_not_blamed_on_grace() {
        let edited = recorded("task-stopped", "slow-start").edit_group("slow-start", |group| {
            group["Tasks"][0]["Services"][0]["Checks"][0]["CheckRestart"]["Grace"] = 1.into();
        });
        edited.silent(&RULE);
    }
}
