use itertools::Itertools;

use super::retry::Retry;
use crate::model::task::pending::Pending;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "alloc-pending",
    title: "An allocation has a node, but its task does not start",
    fault: "The task has neither started nor failed, and has made no progress for the settle time. \
        Nomad waits without a time limit, for example for a template, a token or a volume. nclu \
        usually lists this fault as an effect of its cause.",
    not_a_fault: "Until the group's `healthy_deadline` (5 minutes if not set): a download, a CSI \
        volume, the copy of a chroot, the wait for a replaced allocation, and any wait in a \
        deployment while other allocations of the group run.",
    fix: "Read the allocation's events, and then the log of the Nomad client on its node.",
    check: |cluster| for_each::group(cluster, check),
};

fn check(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    let mut stuck = Pending::all_of(cluster, group)?;
    stuck.retain(|pending| !cluster.is_fresh(pending.since));
    if stuck.is_empty() {
        return Ok(None);
    }
    let running = cluster.allocs_of(group)?.iter().filter(|alloc| alloc.is_running()).count();
    let others_run = running > stuck.iter().filter(|it| it.alloc.is_running()).count();
    let is_deploying = cluster.deployment_of(group.job)?.is_some_and(|it| it.is_active());
    stuck.retain(|pending| {
        let may_take_long = pending.slow_step.is_some() || (is_deploying && others_run);
        !may_take_long || cluster.age(pending.since) > group.healthy_deadline()
    });
    let Some(longest) = stuck.iter().min_by_key(|pending| pending.since) else { return Ok(None) };

    let severity =
        if others_run || group.job.is_batch() { Severity::Warning } else { Severity::Error };
    let (alloc, key) = (longest.alloc, group.job_key());
    let verb = if stuck.len() == 1 { "does" } else { "do" };
    let summary = format!("{} of {group} {verb} not start", count(stuck.len(), "allocation"));
    let known = match (longest.task, longest.slow_step) {
        (_, Some(step)) => format!("the allocation may be waiting for {step}"),
        (Some((task, _)), None) => format!("task \"{task}\" is pending"),
        (None, None) => "the client has not reported on the allocation".to_owned(),
    };
    let restart = || {
        let agent = AgentSteps::of_node(cluster, &alloc.node_id, &alloc.node_name);
        agent.restart().to("restart the client, so that it asks the servers for its allocations")
    };
    let fix = match longest.task {
        Some(_) => {
            "read the allocation's events. Then look for the allocation's ID in the \
            client's log, which shows what is retried"
        }
        None => "read the allocation's events and the client's log. Then restart the client",
    };
    let log = match longest.task {
        Some(_) => Step::look(["nomad", "monitor", "-log-level=debug", "-node-id", &alloc.node_id]),
        // A client that takes no allocations may not answer requests either.
        None => Step::look(["journalctl", "--unit=nomad", "--lines=100"]).on(restart().place),
    };
    let nodes = || stuck.iter().map(|pending| &pending.alloc.node_id).unique().cloned();
    let fault = Fault::new(severity, group, summary)
        .merge((), "jobs {names} have allocations that do not start")
        .also(stuck.iter().map(|pending| Subject::node(&pending.alloc.node_name)).unique())
        .cause_not_found(known, ["placement", "a task that failed", "a running prestart task"])
        .in_job_file(group.job, group.path())
        .fix(Risk::Safe, fix)
        .look(key.command(&["alloc", "status"], &[alloc.short_id()]))
        .step(log)
        .steps(longest.task.is_none().then(restart))
        .with(Retry::of_deployment(cluster, group), |fault, retry| retry.add_to(fault))
        .caused_by([State::TasksCannotRun(group.into())])
        .caused_by(nodes().flat_map(|id| [State::DiskFull(id.clone()), State::NodeDown(id)]))
        .explains([State::NotRunning(group.into())]);
    Ok(Some(
        stuck.iter().fold(fault, |fault, it| fault.seen(nomad::allocs(), describe(cluster, it))),
    ))
}

fn describe(cluster: &Cluster, pending: &Pending) -> String {
    let (alloc, age) = (pending.alloc, duration(cluster.age(pending.since)));
    let last = pending.last_event().map_or_else(String::new, |event| {
        format!("; the last event is {}: {}", event.r#type, alloc.quote(&event.message, "status"))
    });
    format!("{} on {} has made no progress for {age}{last}", alloc.short_id(), alloc.node_name)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::testing::Fixture;

    const ALLOCS: &str = "nomad /v1/allocations?namespace=*&stale";

    /// Edited: the job's only task is pending after this event.
    fn pending_after(event: &str) -> Fixture {
        Fixture::recorded("dev-agents-1").edit_each(ALLOCS, |alloc| {
            let events = json!([{"Type": event, "Time": alloc["CreateTime"]}]);
            alloc["ClientStatus"] = "pending".into();
            alloc["TaskStates"] = json!({"main": {"State": "pending", "Events": events}});
        })
    }

    #[test]
    fn a_task_that_is_pending_past_the_settle_time_is_a_problem_without_a_cause() {
        let fault =
            pending_after("Task Setup").later(60).fires(&RULE, &["task \"main\" is pending"]);
        assert!(fault.severity == Severity::Error && fault.ruled_out.is_some());
        pending_after("Task Setup").silent(&RULE);
    }

    #[test]
    fn a_download_has_until_the_healthy_deadline() {
        let pulling = pending_after("Driver").edit_group("shop", |it| it["Update"] = Value::Null);
        pulling.clone().later(200).silent(&RULE);
        pulling.later(400).fires(&RULE, &["a download"]);
    }

    #[test]
    fn an_allocation_that_its_client_never_took_is_named() {
        Fixture::recorded("signs-of-life-2").fires(&RULE, &["has not reported", "worker-1"]);
    }

    /// Edited: an older allocation of the group runs, and the deployment has this status.
    #[test]
    fn a_rollout_that_keeps_its_service_up_has_until_the_deadline() {
        let beside_a_running_one = |status: &str| {
            let add = |allocs: &mut Value| {
                let mut old = allocs[0].clone();
                (old["ID"], old["ClientStatus"]) = ("old".into(), "running".into());
                old["TaskStates"] = json!({});
                allocs.as_array_mut().unwrap().push(old);
            };
            (pending_after("Task Setup").edit(ALLOCS, add).later(60))
                .edit_group("shop", |group| group["Update"] = Value::Null)
                .edit_each("nomad /v1/deployments", |it| it["Status"] = status.into())
        };
        beside_a_running_one("running").silent(&RULE);
        assert_eq!(
            beside_a_running_one("successful").fires(&RULE, &[]).severity,
            Severity::Warning
        );
    }

    #[test]
    fn a_waiting_template_is_the_cause() {
        let findings = Fixture::recorded("template-blocked-1").later(60).findings();
        let [finding] = &findings[..] else { panic!("{findings:#?}") };
        assert!(finding.effects.iter().any(|effect| effect.rule == RULE.id), "{finding:#?}");
    }

    #[test]
    fn a_crash_loop_a_prestart_task_and_a_poststop_task_are_left_out() {
        for recording in ["workloads-1", "half-up-1"] {
            Fixture::recorded(recording).later(600).silent(&RULE);
        }
    }
}
