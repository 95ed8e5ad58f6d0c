use serde_json::{Value, json};

use super::rollout::last_submitted;
use super::*;
use crate::facts::{Group, JobKey};
use crate::finding::{State, Subject, fold};
use crate::rules::testing::Fixture;
use crate::snapshot::endpoints::nomad;

/// Version 0 has failed for its check, version 1 is deployed, and version 2's canary waits.
fn canary() -> Fixture {
    Fixture::recorded("workloads-7")
}

fn storefront(cluster: &Cluster, version: u64) -> Job {
    Job { version, ..cluster.job(&JobKey::new("default", "storefront")).unwrap().unwrap().clone() }
}

fn rollout(fixture: &Fixture, version: u64) -> Option<Rollout> {
    fixture.ask(|cluster| Rollout::of_version(cluster, &storefront(cluster, version)).unwrap())
}

fn awaited_in(fixture: &Fixture, version: u64) -> String {
    let rollout = rollout(fixture, version).unwrap();
    assert!(!rollout.has_failed);
    rollout.fault.summary
}

fn edit_deployments(change: impl FnMut(&mut Value)) -> Fixture {
    canary().edit_each("nomad /v1/deployments", change)
}

#[test]
fn the_pinned_version_is_judged_and_not_the_newest() {
    assert!(rollout(&canary(), 0).unwrap().has_failed);
    assert!(rollout(&canary(), 1).is_none());
    assert!(awaited_in(&canary(), 3).ends_with("is not on this server"));
}

#[test]
fn canaries_end_the_wait_only_when_healthy_and_promoted_by_hand() {
    assert!(rollout(&canary(), 2).is_none());
    for (field, value) in [("HealthyAllocs", json!(0)), ("AutoPromote", json!(true))] {
        let in_progress = edit_deployments(|it| it["TaskGroups"]["app"][field] = value.clone());
        assert!(awaited_in(&in_progress, 2).contains("is still deploying"), "{field}");
    }
    let with_a_slow_group =
        edit_deployments(|it| it["TaskGroups"]["cache"] = json!({"DesiredTotal": 2}));
    assert!(awaited_in(&with_a_slow_group, 2).ends_with("1 of 3 healthy"));
}

#[test]
fn a_version_without_a_deployment_is_waited_for_until_it_is_scheduled_and_runs() {
    let plain = || edit_deployments(|it| it["JobID"] = "other".into());
    assert!(rollout(&plain(), 2).is_none());
    let queued = plain()
        .edit_each("nomad /v1/job/storefront/evaluations", |it| it["Status"] = "pending".into());
    assert!(awaited_in(&queued, 2).ends_with("is not scheduled yet"));
    let starting =
        plain().edit_each("nomad /v1/allocations", |it| it["ClientStatus"] = "pending".into());
    assert!(awaited_in(&starting, 2).ends_with("has not started yet"));
}

#[test]
fn a_failure_names_the_tasks_own_exit_and_ignores_an_exit_after_a_kill() {
    let cause = |events: Value| {
        let fixture = canary().edit_each("nomad /v1/allocations", |alloc| {
            alloc["JobVersion"] = 0.into();
            alloc["DeploymentStatus"] = json!({"Healthy": false});
            alloc["TaskStates"] = json!({"main": {"Events": events}});
        });
        rollout(&fixture, 0).unwrap().fault.cause
    };
    let exit = json!({"Type": "Terminated", "ExitCode": 173, "DisplayMessage": "Exit Code: 173"});
    let unhealthy = json!({"Type": "Alloc Unhealthy", "DisplayMessage": "too slow"});
    assert_eq!(cause(json!([unhealthy, exit])), "task \"main\": Exit Code: 173");
    assert_eq!(cause(json!([unhealthy, {"Type": "Killing"}, exit])), "task \"main\": too slow");
}

#[test]
fn a_cause_that_the_revert_removed_is_the_only_past_fault_reported() {
    let tasks_cannot_run = canary().ask(|cluster| {
        State::TasksCannotRun(Group::all_of(&storefront(cluster, 0)).next().unwrap().into())
    });
    let fault = |rule| Fault { rule, ..Fault::error(Subject::service("shop"), "") };
    let recent = [vec![fault("cause").explains([tasks_cannot_run]), fault("unrelated")]];
    let mut faults = Vec::new();
    add_rollouts(&mut faults, &[rollout(&canary(), 0).unwrap()], &recent);
    let [finding] = &fold(&faults)[..] else { panic!("{faults:#?}") };
    assert_eq!((finding.rule, finding.effects[0].rule), ("cause", "deployment-stuck"));
}

#[test]
fn a_version_whose_tasks_ran_suspects_its_checks_and_recalls_the_note_on_them() {
    let (rollout, unhealthy) = Fixture::recorded("half-up-1").ask(|cluster| {
        let job = cluster.job(&JobKey::new("default", "shop")).unwrap().unwrap();
        let unhealthy = State::Unhealthy(Group::all_of(job).next().unwrap().into());
        (Rollout::of_version(cluster, job).unwrap().unwrap(), unhealthy)
    });
    assert!(
        rollout.fault.cause.ends_with("within healthy_deadline (8 s). The checks are: \"ready\"")
    );
    let note = Fault { rule: "check", ..Fault::warning(Subject::service("shop"), "") };
    let mut faults = Vec::new();
    add_rollouts(&mut faults, &[rollout], &[vec![note.note_while(true).explains([unhealthy])]]);
    assert_eq!(fold(&faults)[0].rule, "check");
}

#[test]
fn a_version_without_a_deployment_is_waited_for_while_a_prestart_task_runs() {
    let plain = Fixture::recorded("half-up-1").edit("nomad /v1/deployments", |it| *it = json!([]));
    let is_awaited = |id| {
        plain.ask(|cluster| {
            let job = cluster.job(&JobKey::new("default", id)).unwrap().unwrap();
            Rollout::of_version(cluster, job).unwrap().is_some()
        })
    };
    assert!(is_awaited("ledger") && !is_awaited("blue"));
}

#[test]
fn deployments_that_cannot_be_read_leave_no_verdict() {
    let denied = canary().deny(nomad::deployments());
    let (_, gaps) = denied
        .ask(|cluster| progress(cluster, Some(&[storefront(cluster, 1)]), SignedDuration::ZERO));
    assert!(gaps.iter().any(|(gap, _)| gap.is_core() && gap.what == "deployments"));
}

/// Edited: the job is stopped.
#[test]
fn a_stopped_job_fails_even_if_its_deployment_succeeded() {
    let stopped = canary().edit("nomad /v1/job/storefront?", |job| job["Stop"] = true.into());
    let rollout = rollout(&stopped, 1).unwrap();
    assert!(rollout.has_failed && rollout.fault.summary.ends_with("is stopped"));
}

/// Edited: the job has no deployment and no allocation.
#[test]
fn a_job_that_never_ran_is_waited_for_unless_it_only_launches_runs() {
    let empty = edit_deployments(|it| it["JobID"] = "other".into())
        .edit("nomad /v1/allocations", |allocs| *allocs = json!([]));
    assert!(awaited_in(&empty, 2).ends_with("has not started yet"));
    let periodic = empty.edit("nomad /v1/job/storefront?", |it| it["Periodic"] = json!({}));
    assert!(rollout(&periodic, 2).is_none());
}

/// Edited: the group has a count of 0, alone or beside a group that runs.
#[test]
fn a_job_fails_if_every_group_has_a_count_of_zero() {
    let zero = canary().edit_group("storefront", |it| it["Count"] = 0.into());
    let nothing = rollout(&zero, 1).unwrap();
    assert!(nothing.has_failed && nothing.fault.cause.contains("count = 0"));
    let with_a_spare_group = canary().edit("nomad /v1/job/storefront?", |job| {
        job["TaskGroups"].as_array_mut().unwrap().push(json!({"Name": "spare", "Count": 0}));
    });
    assert!(rollout(&with_a_spare_group, 1).is_none());
}

#[test]
fn an_older_reading_is_kept_only_for_what_the_newer_has_lost() {
    let check = |output| Fault::error(Subject::service("shop"), "").seen("check", output);
    let [kept] = &best_readings([check(""), check("404"), check("")].into_iter())[..] else {
        panic!("not one fault")
    };
    assert_eq!(kept.evidence[0].text, "404");
    let kept =
        |newer, older| best_readings([newer, older].into_iter()).remove(0).evidence.remove(0);
    assert_eq!(kept(check("503"), check("connection refused")).text, "503");
    assert_eq!(kept(check("critical").cause_not_found("", [""]), check("404")).text, "404");
}

/// Edited in the second case: the good version was submitted again after the revert.
#[test]
fn a_reverted_release_is_the_one_to_judge_until_the_job_is_submitted_again() {
    let pinned = |fixture: &Fixture| fixture.ask(|it| newest_versions(it).unwrap()[0].version);
    let reverted = Fixture::recorded("changes-1").about("tickets");
    let job = reverted.ask(|cluster| json!(cluster.jobs()[0]));
    let mut saved = reverted.answer(nomad::newest_job("tickets", "default"), job);
    assert_eq!(pinned(&saved), 1);
    let again = json!({"TriggeredBy": "job-register", "CreateTime": saved.snapshot().taken});
    saved = saved.edit("nomad /v1/job/tickets/evaluations", |evaluations| {
        evaluations.as_array_mut().unwrap().push(again.clone());
    });
    assert_eq!(pinned(&saved), 2);
}

#[test]
fn a_wait_for_the_whole_cluster_fails_only_for_a_revert_during_the_wait() {
    let failures = |seconds| {
        let waited = SignedDuration::from_secs(seconds);
        let all = Fixture::recorded("changes-1").ask(|it| rollouts(it, Some(&[]), waited).unwrap());
        all.iter().filter(|rollout| rollout.has_failed).count()
    };
    assert_eq!([failures(600), failures(0)], [1, 0]);
}

#[test]
fn a_reading_from_before_a_tasks_failure_does_not_hide_the_exit_code() {
    let reported = |rule, is_past: bool| {
        let (rollout, symptom) = Fixture::recorded("changes-1").about("tickets").ask(|cluster| {
            let job = last_submitted(cluster, cluster.jobs()[0]).unwrap();
            let group = Group::all_of(&job).next().unwrap();
            let symptom = Fault { rule, ..Fault::error(group, "") }.cause_not_found("", [""]);
            let symptom = symptom.explains([State::NotRunning(group.into())]);
            (Rollout::of_version(cluster, &job).unwrap().unwrap(), vec![symptom])
        });
        assert!(rollout.fault.cause.ends_with("Exit Code: 78"));
        assert!(rollout.fault.fix.commands.last().unwrap().starts_with("nomad job run"));
        let (mut faults, past) = if is_past { (vec![], symptom) } else { (symptom, vec![]) };
        add_rollouts(&mut faults, &[rollout], &[past]);
        fold(&faults).iter().map(|finding| finding.rule).join(" ")
    };
    for is_past in [true, false] {
        assert_eq!(reported("alloc-pending", is_past), "deployment-stuck");
        assert_eq!(reported("task-failing", is_past), "task-failing");
    }
}

#[test]
fn the_wait_does_not_name_an_unrelated_note() {
    let note = Fault::note(Subject::node("a"), "advice");
    let new = Fault::error(Subject::node("b"), "new").note_while(true);
    assert!(holding_up(&fold(std::slice::from_ref(&note))).is_none());
    assert_eq!(holding_up(&fold(&[note, new])).unwrap().summary, "new");
}
