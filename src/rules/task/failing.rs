use std::collections::HashSet;

use itertools::Itertools;

use super::retry::Retry;
use super::start_failure;
use crate::facts::JobKey;
use crate::finding::GroupKey;
use crate::model::task::batch_run::{FAILED_LAUNCHES, LastRun, last_runs};
use crate::model::task::failure::{TaskFailure, has_pending_evaluation, task_failures};
use crate::model::task::log::Log;
use crate::parse::error::EventKind;
use crate::rules::consul_outage;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "task-failing",
    title: "A task keeps exiting, or cannot start",
    fault: "The task exits, its driver or an artifact fails, or `check_restart` keeps restarting \
        the task. Nomad shows a fast crash loop only as a pending allocation of a running job. A \
        batch job is dead whether its run failed or succeeded. After two failed allocations in a \
        row, the next allocation counts as failing until it has run clearly longer than they did. \
        A batch run that reached its `max_run_duration` has failed too. A periodic or \
        parameterized job whose last three runs all failed is a warning.",
    not_a_fault: "Old restarts, restarts by a template or an operator, and lifecycle tasks that \
        have finished. A first failure is a note until the task has had time to settle, and \
        while the task runs again but not yet longer than before. A batch \
        job whose last run failed is an error only if `why` or `--job` names the job. Otherwise \
        the finding is a note for an hour.",
    fix: "Read the task's log, and fix the first error.",
    check: |cluster| {
        let ended = for_each::of(last_runs(cluster), |run| {
            for_each::of(Group::all_of(run.job), |group| of_ended(cluster, &run, group))
        });
        Ok([for_each::group(cluster, of_current)?, ended?].concat())
    },
};

fn of_current(cluster: &Cluster, group: Group) -> Seen<Vec<Fault>> {
    let allocs = cluster.allocs_of(group)?;
    all_seen(by_task(cluster, group)?.map(|task_failures| {
        let failing_allocs: HashSet<_> = task_failures
            .iter()
            .map(|failure| &failure.successor.unwrap_or(failure.alloc).id)
            .collect();
        let others_run =
            allocs.iter().any(|alloc| alloc.is_running() && !failing_allocs.contains(&alloc.id));
        let severity =
            if others_run || group.job.is_batch() { Severity::Warning } else { Severity::Error };
        let latest = latest(&task_failures);
        let is_given_up = latest.successor.is_none()
            && latest.alloc.has_ended()
            && !has_pending_evaluation(cluster, group)?;
        let retry = Retry::of_failed(cluster, group);
        Ok(fault(cluster, group, &task_failures, severity, is_given_up)
            .with(retry, |it, retry| if is_given_up { retry.after(it) } else { retry.add_to(it) })
            .note_while(task_failures.iter().all(|failure| failure.is_settling(cluster))))
    }))
}

/// A finished run that failed is an error only if the user named its job.
fn of_ended(cluster: &Cluster, run: &LastRun, group: Group) -> Seen<Vec<Fault>> {
    let names = |job| cluster.scope.jobs.contains(&JobKey::from(job));
    let is_asked = names(run.job) || (run.parent.is_some_and(names) && !run.is_outdated());
    let severity = match () {
        _ if is_asked => Severity::Error,
        _ if run.keeps_failing => Severity::Warning,
        _ => Severity::Note,
    };
    let is_periodic = run.parent.is_some_and(|parent| parent.periodic.is_some());
    let runs = if is_periodic { "launches" } else { "dispatches" };
    let history = run.keeps_failing.then(|| format!("the last {FAILED_LAUNCHES} {runs} failed"));
    let retry = || match run.parent {
        Some(parent) => Some(Retry::launching(run.job, parent)),
        None => Retry::of_failed(cluster, group),
    };
    let faults = by_task(cluster, group)?
        .map(|task_failures| fault(cluster, group, &task_failures, severity, true))
        .map(|fault| fault.with(retry(), |fault, retry| retry.after(fault)))
        .map(|fault| fault.with(history.as_ref(), |fault, text| fault.seen(nomad::allocs(), text)))
        .map(|fault| if run.parent.is_none() { fault.permanent() } else { fault });
    Ok(faults.collect())
}

fn by_task<'s>(
    cluster: &Cluster<'s>,
    group: Group,
) -> Seen<impl Iterator<Item = Vec<TaskFailure<'s>>> + use<'s>> {
    let by_task =
        task_failures(cluster, group)?.into_iter().into_group_map_by(|failure| failure.task);
    Ok(by_task.into_iter().sorted_by_key(|(task, _)| *task).map(|(_, task_failures)| task_failures))
}

fn latest<'a, 's>(task_failures: &'a [TaskFailure<'s>]) -> &'a TaskFailure<'s> {
    task_failures
        .iter()
        .fold(&task_failures[0], |a, b| std::cmp::max_by_key(a, b, |it| it.last().time))
}

fn fault(
    cluster: &Cluster,
    group: Group,
    task_failures: &[TaskFailure],
    severity: Severity,
    is_given_up: bool,
) -> Fault {
    let latest = latest(task_failures);
    let (task, event, job) = (latest.task, latest.last(), group.job_key());
    let has_started = matches!(event.kind(), EventKind::Exited | EventKind::RestartByCheck);
    let is_ongoing = !is_given_up && (latest.has_failed_again() || !latest.alloc.has_ended());
    let is_repeated = latest.failures.len() > 1 || latest.has_failed_again();
    let runs_again = latest.state.state == "running" && !is_repeated;
    let (what, exits) = match is_ongoing && !runs_again {
        true => ("keeps failing", "exits"),
        false => ("has failed", "exited"),
    };
    let what = match event.kind() {
        EventKind::Exited if event.exit_code == 0 && !event.is_out_of_memory() => "keeps exiting",
        EventKind::Exited => what,
        EventKind::RestartByCheck => "keeps being restarted",
        EventKind::KillingForTimeout => "was stopped before it finished",
        _ => "cannot start",
    };
    let (summary, id) = (format!("task \"{task}\" of {group} {what}"), latest.alloc.short_id());
    let fault = Fault::new(severity, Subject::from(group).part(task), summary)
        .also(task_failures.iter().map(|failure| Subject::node(&failure.alloc.node_name)))
        .in_job_file(group.job, format!("{}/Tasks/{task}", group.path()))
        .step(match has_started {
            true => Step::look(job.command(&["alloc", "logs"], &["-stderr", id, task]))
                .to("read the task's log, and fix the error that it shows"),
            false => Step::look(job.command(&["alloc", "status"], &[id])),
        });
    let (fault, fix) = explain(fault, cluster, group, latest, exits);
    let is_unexplained = has_started && fault.ruled_out.is_some();
    let fault = fault
        .fix(Risk::Safe, fix)
        .caused_by([group.into(), GroupKey::as_written(group)].map(State::TasksCannotRun))
        .caused_by(is_unexplained.then(|| State::used_service_fails(group)))
        .caused_by(consul_outage::behind_login(cluster, latest.alloc, event.message.error()))
        .caused_by(
            task_failures.iter().map(|failure| State::DiskFull(failure.alloc.node_id.clone())),
        )
        .caused_by(
            (event.kind() == EventKind::RestartByCheck)
                .then(|| State::ChecksCannotPass(group.into())),
        )
        .explains([State::NotRunning(group.into())]);
    let log = has_started.then(|| Log::of(cluster, latest.alloc, task).ok()?).flatten();
    let fault = fault.with(log, |fault, log| {
        log.evidence().fold(fault, |fault, text| fault.seen(log.source(), text))
    });
    let fault = task_failures
        .iter()
        .fold(fault, |fault, failure| fault.seen(nomad::allocs(), failure.describe(cluster)));
    let read = nomad::job(&job.id, &job.namespace).to_string();
    settings(group, latest).fold(fault, |fault, text| fault.seen(&read, text))
}

/// The settings that decide what follows from the failure.
fn settings(group: Group, failure: &TaskFailure) -> impl Iterator<Item = String> {
    let task = group.task(failure.task).filter(|_| failure.alloc.job_version == group.job.version);
    let policy = task.and_then(|task| task.restart_policy.as_ref());
    let restarts =
        policy.filter(|_| failure.state.restarts > 0).map(|it| format!("restart has {it}"));
    let hook = task.and_then(|task| task.lifecycle.as_ref()).filter(|_| failure.state.failed);
    let hook = hook.map(|it| {
        format!("lifecycle has hook = \"{}\". The task's failure fails the allocation", it.hook)
    });
    restarts.into_iter().chain(hook)
}

/// Sets the cause, and gives the first step of the fix. An exit code or a failing check is only a
/// symptom.
fn explain(
    fault: Fault,
    cluster: &Cluster,
    group: Group,
    failure: &TaskFailure,
    exits: &str,
) -> (Fault, String) {
    const STARTS: &str = "an error of the driver, an artifact or a template";
    let event = failure.last();
    let fault = match event.kind() {
        EventKind::Exited if event.is_out_of_memory() => fault.cause("the task ran out of memory"),
        EventKind::Exited if event.exit_code == 0 => {
            fault.cause("the task exits with code 0, but Nomad expects the task to keep running")
        }
        EventKind::Exited => {
            let log = Log::of(cluster, failure.alloc, failure.task).ok().flatten();
            let logged = log.and_then(Log::last_error).map(|it| format!(", after it logged: {it}"));
            fault.cause_not_found(
                format!(
                    "the task {exits} with code {}{}",
                    event.exit_code,
                    logged.unwrap_or_default()
                ),
                [STARTS, "a restart or a stop by Nomad"],
            )
        }
        EventKind::RestartByCheck => fault.cause_not_found(
            format!("check_restart restarts the task for a failing check ({})", event.message),
            [STARTS, "an exit of the task itself"],
        ),
        EventKind::KillingForTimeout => {
            let ran = duration(event.time.since(failure.alloc.create_time));
            let fault = fault
                .cause(format!(
                    "the allocation ran for longer than the group's max_run_duration, and was \
                     stopped after {ran}"
                ))
                .in_job_file(group.job, format!("{}/MaxRunDuration", group.path()));
            return (
                fault,
                "raise max_run_duration, or find out why the task needs so long".into(),
            );
        }
        _ => return start_failure::explain(fault, cluster, group, failure),
    };
    (fault, "read the task's log, and fix the error that the log shows".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_crash_loop_is_an_error_with_its_exit_code() {
        let fault = Fixture::recorded("workloads-1")
            .fires(&RULE, &["ledger-sync", "code 173", "alloc logs -stderr"]);
        assert_eq!(fault.severity, Severity::Error);
        assert!(fault.ruled_out.is_some(), "an exit code is no cause");
    }

    #[test]
    fn a_first_failure_is_a_note_until_it_has_had_time_to_settle() {
        let dead = Fixture::recorded("workloads-3");
        assert_eq!(dead.fires(&RULE, &["log-shipper"]).severity, Severity::Note);
        assert_eq!(
            dead.later(60).fires(&RULE, &["nomad job eval -detach log-shipper"]).severity,
            Severity::Error
        );
    }

    /// Edited to the text that release 0.1.0 saved.
    #[test]
    fn a_secret_in_an_older_snapshot_is_not_shown() {
        let saved = "exec: \"mysql -uroot -phunter2\": executable file not found in $PATH";
        let fault = crate::rules::task::testing::failing_to_start("Driver Failure", saved)
            .fires(&RULE, &["\"mysql …\": executable", "full text: nomad alloc status"]);
        assert!(!format!("{fault:?}").contains("hunter2"));
    }

    #[test]
    fn one_old_restart_and_a_replaced_allocation_are_history() {
        Fixture::recorded("healthy-but-odd-1").silent(&RULE);
        Fixture::recorded("workloads-7").silent(&RULE);
    }

    fn severities(fixture: &Fixture) -> Vec<Severity> {
        fixture.faults(&RULE).iter().map(|fault| fault.severity).collect()
    }

    #[test]
    fn a_dead_run_that_failed_is_an_error_for_whoever_names_its_job() {
        let dead = || Fixture::recorded("failed-runs-1").later(86_400);
        let plain = dead().about("etl").fires(&RULE, &["has failed", "submit a new version"]);
        let child = dead()
            .about("backup")
            .fires(&RULE, &["periodic force -detach backup", "its parent, job \"backup\""]);
        assert_eq!([plain.severity, child.severity], [Severity::Error; 2]);
    }

    #[test]
    fn a_failed_run_of_an_unnamed_job_is_a_note_for_an_hour() {
        assert_eq!(severities(&Fixture::recorded("failed-runs-1")), [Severity::Note; 2]);
        Fixture::recorded("failed-runs-1").later(3700).silent(&RULE);
    }

    #[test]
    fn a_later_success_or_a_stop_clears_a_failed_run() {
        let parent = |change: fn(&mut serde_json::Value)| {
            Fixture::recorded("failed-runs-1").about("backup").edit("nomad /v1/job/backup?", change)
        };
        Fixture::recorded("failed-runs-4").about("etl").about("backup").silent(&RULE);
        parent(|job| job["Stop"] = true.into()).silent(&RULE);
        let changed = parent(|job| job["SubmitTime"] = "2100-01-01T00:00:00Z".into());
        assert_eq!(severities(&changed), [Severity::Note]);
    }

    /// The third allocation in a row has just started.
    fn rescheduled() -> Fixture {
        Fixture::recorded("failed-runs-5")
    }

    #[test]
    fn a_replacement_in_a_loop_fails_until_it_has_outlived_the_last() {
        let fault = rescheduled()
            .fires(&RULE, &["keeps failing", "code 9", "replaced another failed allocation"]);
        assert_eq!(fault.severity, Severity::Error);
        assert!(rescheduled().later(7).fires(&RULE, &[]).unsettled);
        rescheduled().later(60).silent(&RULE);
    }

    /// Edited: the task of the failed allocations exited at once.
    #[test]
    fn a_replacement_that_runs_ends_a_loop_of_instant_exits() {
        let instant = rescheduled().edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
            let Some(events) = alloc["TaskStates"]["main"]["Events"].as_array_mut() else { return };
            let exit = events.iter().find(|it| it["Type"] == "Terminated").cloned();
            let starts = events.iter_mut().filter(|it| it["Type"] == "Started");
            starts.zip(exit).for_each(|(start, exit)| start["Time"] = exit["Time"].clone());
        });
        assert!(instant.later(1).fires(&RULE, &[]).unsettled);
    }

    /// Edited: the task runs again after these events, which are this many seconds old.
    fn running_after(events: &[(&str, i64)]) -> Fixture {
        let fixture = Fixture::recorded("dev-agents-1");
        let now = fixture.snapshot().taken.0;
        let ago = |seconds| now - jiff::SignedDuration::from_secs(seconds);
        let started = ago(events[events.len() - 1].1);
        let event = |&(kind, age): &(&str, i64)| {
            let time = ago(age);
            serde_json::json!({"Type": kind, "Time": time, "ExitCode": 1})
        };
        let events = events.iter().map(event).collect_vec();
        fixture.edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
            let state = serde_json::json!({
                "State": "running", "Restarts": 1, "StartedAt": started, "Events": events,
            });
            alloc["TaskStates"] = serde_json::json!({"main": state});
        })
    }

    #[test]
    fn a_task_that_crashed_after_a_short_run_is_too_new_to_judge_until_it_runs_longer() {
        let short = running_after(&[("Started", 50), ("Terminated", 38), ("Started", 5)]);
        assert!(short.fires(&RULE, &["has failed"]).unsettled);
        short.later(20).silent(&RULE);
        running_after(&[("Started", 9000), ("Terminated", 38), ("Started", 5)]).silent(&RULE);
    }

    #[test]
    fn an_exit_that_a_failed_hook_caused_is_not_the_tasks_own() {
        let events = [("Started", 50), ("Setup Failure", 9), ("Terminated", 9)];
        let dead =
            running_after(&events).edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
                let state = &mut alloc["TaskStates"]["main"];
                (state["State"], state["Failed"]) = ("dead".into(), true.into());
                state["Events"][1]["DisplayMessage"] = "failed to setup alloc".into();
            });
        dead.fires(&RULE, &["cannot start the task: failed to setup alloc", "nomad monitor"]);
    }

    /// Edited, with the errors from Nomad's source.
    #[test]
    fn a_start_failure_leads_to_its_block_and_has_a_cause_only_if_a_setting_is_known() {
        let network = "pre-run hook \"network\" failed: failed to configure networking for alloc:";
        let no_plugin =
            format!("{network} failed to find plugin \"bridge\" in path [/opt/cni/bin]");
        let claim = "pre-run hook \"csi_hook\" failed: claiming volumes: could not claim volume";
        for (error, path, mention, has_cause) in [
            (no_plugin.as_str(), "Networks/0/Mode", "client.cni_path", true),
            ("failed to parse config: Missing required argument", "main/Config", "config", true),
            (network, "Networks/0", "the network block (mode host)", false),
            (claim, "Volumes", "a volume block", false),
            ("logmon: Unrecognized remote plugin message", "Tasks/main", "on node-1", false),
        ] {
            let fault = crate::rules::task::testing::failing_to_start("Setup Failure", error)
                .fires(&RULE, &[mention]);
            assert_eq!(fault.ruled_out.is_none(), has_cause, "{error}");
            assert!(fault.job_location.unwrap().path.ends_with(path), "{error}");
        }
    }

    /// Edited from Nomad's source: the run of "etl" reached its max_run_duration.
    #[test]
    fn a_run_that_timed_out_has_failed_though_its_status_is_complete() {
        let killed_with = |message: &str| {
            let fixture = Fixture::recorded("failed-runs-1").about("etl");
            fixture.edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
                let killing = serde_json::json!({
                    "Type": "Killing", "DisplayMessage": message, "Time": alloc["ModifyTime"],
                });
                alloc["ClientStatus"] = "complete".into();
                alloc["TaskStates"] =
                    serde_json::json!({"main": {"State": "dead", "Events": [killing]}});
            })
        };
        killed_with("allocation exceeded max_run_duration")
            .fires(&RULE, &["longer than the group's max_run_duration"]);
        killed_with("Sent interrupt. Waiting 5s before force killing").silent(&RULE);
    }

    #[test]
    fn a_new_version_or_the_first_replacement_is_not_a_loop() {
        let edited = |is_failed: bool, field: &'static str, value: serde_json::Value| {
            rescheduled().edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
                if alloc["JobID"] == "worker" && (alloc["ClientStatus"] == "failed") == is_failed {
                    alloc[field] = value.clone();
                }
            })
        };
        edited(false, "JobVersion", 1.into()).silent(&RULE);
        edited(true, "RescheduleTracker", serde_json::json!({"Events": []})).silent(&RULE);
    }

    #[test]
    fn a_reschedule_can_be_forced_only_where_the_job_allows_any() {
        let allowed = Fixture::recorded("failed-runs-1")
            .edit_group("etl", |group| group["ReschedulePolicy"]["Attempts"] = 1.into());
        allowed.about("etl").fires(&RULE, &["nomad job eval -force-reschedule -detach etl"]);
    }

    /// Edited: the failed run of "backup" has earlier runs, whose allocations have these statuses.
    fn after_launches(statuses: &[&str]) -> Fixture {
        let add_runs = |list: &mut serde_json::Value, id: &str| {
            let list = list.as_array_mut().unwrap();
            let last = list.iter().find(|it| it[id].as_str().unwrap().starts_with("backup/"));
            let last = last.unwrap().clone();
            for (number, status) in statuses.iter().enumerate() {
                let mut earlier = last.clone();
                earlier[id] = format!("backup/periodic-{number}").into();
                earlier["SubmitTime"] = "2020-01-01T00:00:00Z".into();
                earlier["ClientStatus"] = (*status).into();
                list.push(earlier);
            }
        };
        Fixture::recorded("failed-runs-1")
            .edit("nomad /v1/jobs?", |jobs| add_runs(jobs, "ID"))
            .edit("nomad /v1/allocations?namespace=*&stale", |allocs| add_runs(allocs, "JobID"))
            .later(7200)
    }

    #[test]
    fn a_periodic_job_is_a_warning_while_its_last_three_launches_have_failed() {
        let failing = after_launches(&["failed", "failed"]);
        let fault = failing.fires(&RULE, &["backup", "code 7", "last 3 launches"]);
        assert_eq!(fault.severity, Severity::Warning);
        after_launches(&["failed"]).silent(&RULE);
        after_launches(&["failed", "complete", "failed"]).silent(&RULE);
        failing
            .edit("nomad /v1/job/backup?", |job| job["SubmitTime"] = "2100-01-01T00:00:00Z".into())
            .silent(&RULE);
    }

    /// Edited: the parent is parameterized, and not periodic.
    #[test]
    fn a_parameterized_job_is_a_warning_while_its_last_three_dispatches_have_failed() {
        let after_dispatches = |statuses| {
            after_launches(statuses).edit("nomad /v1/job/backup?", |job| {
                (job["Periodic"], job["ParameterizedJob"]) = (().into(), serde_json::json!({}));
            })
        };
        let fault = after_dispatches(&["failed", "failed"])
            .fires(&RULE, &["last 3 dispatches", "dispatch the job again"]);
        assert_eq!(fault.severity, Severity::Warning);
        after_dispatches(&["failed"]).silent(&RULE);
        after_dispatches(&["failed", "complete", "failed"]).silent(&RULE);
    }

    /// Edited: a stopped allocation of version 5 is left from before a purge.
    #[test]
    fn an_allocation_of_a_purged_job_does_not_hide_a_failure() {
        let with_version_5 = |created: &str| {
            let add = |allocs: &mut serde_json::Value| {
                let allocs = allocs.as_array_mut().unwrap();
                let mut other = allocs.iter().find(|it| it["JobID"] == "etl").unwrap().clone();
                (other["JobVersion"], other["CreateTime"]) = (5.into(), created.into());
                other["ClientStatus"] = "complete".into();
                allocs.push(other);
            };
            let fixture = Fixture::recorded("failed-runs-1").about("etl");
            fixture.edit("nomad /v1/allocations?namespace=*&stale", add)
        };
        with_version_5("2020-01-01T00:00:00Z").fires(&RULE, &["has failed"]);
        with_version_5("2100-01-01T00:00:00Z").silent(&RULE);
    }

    #[test]
    fn a_lifecycle_task_that_fails_is_blamed_with_its_settings_and_the_main_task_is_not() {
        for (job, hook) in [("before", "hook = \"prestart\""), ("after", "hook = \"poststart\"")] {
            let fixture = Fixture::recorded("slow-failures-1").about(job);
            fixture.fires(&RULE, &["-chore\" of job", hook, "restart has attempts = 1"]);
        }
    }

    /// Edited: the replacement has not tried the task yet. In the second case, it has another node.
    #[test]
    fn a_task_that_failed_to_start_counts_until_its_replacement_on_that_node_has_started() {
        let replaced_on = |node: Option<&str>| {
            let fixture = Fixture::recorded("sweep-3ce2d7af").about("smoke");
            fixture.edit_each("nomad /v1/allocations", |alloc| {
                if alloc["ClientStatus"] == "pending" {
                    alloc["TaskStates"] = json!({});
                    node.iter().for_each(|id| alloc["NodeID"] = json!(id));
                }
            })
        };
        assert!(replaced_on(None).fires(&RULE, &["cannot start"]).is_problem());
        assert!(replaced_on(Some("other")).faults(&RULE).is_empty());
    }
}
