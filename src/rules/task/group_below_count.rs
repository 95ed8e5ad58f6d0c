use std::collections::HashSet;

use super::retry::Retry;
use crate::model::placement::{Demand, Placement};
use crate::model::task::failure::{abandoned_allocs, task_failures};
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::nomad::{Alloc, Deployment, Evaluation, short_id};

pub const RULE: Rule = Rule {
    id: "group-below-count",
    title: "A group has fewer allocations than it should, and Nomad shows no error",
    fault: "A service job has fewer allocations than its count, or a system job's allocation on a \
        suitable node has ended. No task fails and no evaluation is blocked. An evaluation may \
        have failed, a reschedule may be waiting for its delay, or the tasks may have ended \
        without an error.",
    not_a_fault: "A change that is younger than the settle time, and a deployment that is in \
        progress while allocations of the group run.",
    fix: "Read the job's evaluations, and create a new one with `nomad job eval`.",
    check: |cluster| for_each::group(cluster, check),
};

fn check(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    let job = group.job;
    if job.proposed || job.is_batch() || job.is_parent() || cluster.is_fresh(job.submit_time) {
        return Ok(None);
    }
    let (live, ended): (Vec<_>, Vec<_>) =
        cluster.allocs_of(group)?.into_iter().partition(|alloc| alloc.is_live());
    let wanted = match job.is_system() {
        true => live.len() + nodes_left_empty(cluster, group, &ended)?,
        false => group.count,
    };
    if live.len() >= wanted
        || ended.iter().any(|alloc| cluster.is_fresh(alloc.modify_time))
        || fails_another_sign(cluster, group)?
    {
        return Ok(None);
    }
    let runs = live.iter().any(|alloc| alloc.is_running());
    let deployment = cluster.deployment_of(job)?.filter(|it| it.job_version == job.version);
    let key = group.job_key();
    let evaluations = cluster.get(nomad::job_evaluations(&key.id, &key.namespace))?;
    let is_new = |it: &Evaluation| it.status == "pending" && cluster.is_fresh(it.create_time);
    if deployment.is_some_and(|it| has_its_own_deadline(it, group, runs))
        || evaluations.iter().any(is_new)
    {
        return Ok(None);
    }

    let summary = format!("{group} has {} of {}", live.len(), count(wanted, "allocation"));
    let fault = Fault::new(if runs { Severity::Warning } else { Severity::Error }, group, summary)
        .merge((), "jobs {names} have fewer allocations than they should")
        .seen(nomad::allocs(), format!("{} of {wanted} are pending or running", live.len()))
        .in_job_file(job, group.path())
        .caused_by([State::NotRunning(group.into()), State::TasksCannotRun(group.into())])
        .caused_by([State::SchedulingPaused(Product::Nomad), State::NoLeader(Product::Nomad)])
        .explains([State::NotRunning(group.into())]);
    let last = ended.into_iter().max_by_key(|alloc| alloc.modify_time);
    let fault = fault.with(last, |fault, alloc| {
        let age = duration(cluster.age(alloc.modify_time));
        let seen = format!("{} has been {} for {age}", alloc.short_id(), alloc.client_status);
        fault.seen(nomad::allocs(), seen)
    });
    if job.is_system() && last.is_some_and(|alloc| alloc.desired_status == "stop") {
        let fault = fault.cause(
            "the allocation was stopped, as `nomad alloc stop` does. Nomad replaces a stopped \
                 allocation of a system job only at the job's next evaluation",
        );
        return Ok(Some(Retry::of_missing(cluster, group).fixing(fault)));
    }
    Ok(Some(explain(cluster, group, deployment, evaluations, fault)))
}

/// How many nodes have run this version of a system job, have room for it, and do not run it now.
fn nodes_left_empty(cluster: &Cluster, group: Group, ended: &[&Alloc]) -> Seen<usize> {
    let of_version = ended.iter().filter(|alloc| alloc.job_version == group.job.version);
    let nodes: HashSet<_> = of_version.map(|alloc| &alloc.node_id).collect();
    if nodes.is_empty() {
        return Ok(0);
    }
    let placement = Placement::of(cluster, group)?;
    let rows = placement.iter().flat_map(|placement| &placement.rows);
    Ok(rows.filter(|row| row.room > 0 && nodes.contains(&row.id)).count())
}

/// A blocked evaluation, a failing task and an abandoned allocation each have a rule of their own.
fn fails_another_sign(cluster: &Cluster, group: Group) -> Seen<bool> {
    Ok(!task_failures(cluster, group)?.is_empty()
        || !abandoned_allocs(cluster, group)?.is_empty()
        || Demand::of(cluster, group)?.is_some_and(|it| it.blocked.is_some()))
}

/// Whether the deployment is in progress with the service up, or has failed for this group.
fn has_its_own_deadline(deployment: &Deployment, group: Group, runs: bool) -> bool {
    let progress = deployment.task_groups.get(&group.name);
    match deployment.status.as_str() {
        "failed" => progress.is_some_and(|it| it.healthy_allocs < it.desired_total),
        "paused" => false,
        _ => deployment.is_active() && runs,
    }
}

fn explain(
    cluster: &Cluster,
    group: Group,
    deployment: Option<&Deployment>,
    evaluations: &[Evaluation],
    fault: Fault,
) -> Fault {
    let key = group.job_key();
    let read = || nomad::job_evaluations(&key.id, &key.namespace);
    if let Some(paused) = deployment.filter(|deployment| deployment.status == "paused") {
        return fault
            .cause("an operator paused the deployment, so Nomad places no allocation")
            .fix(Risk::RestartsTasks, "resume the deployment")
            .command(key.command(&["deployment", "resume"], &["-detach", short_id(&paused.id)]));
    }
    let is_delayed =
        |it: &&Evaluation| it.status == "pending" && cluster.age(it.wait_until).is_negative();
    if let Some(delayed) = evaluations.iter().find(is_delayed) {
        let left = duration(cluster.age(delayed.wait_until));
        let policy = group.reschedule_policy.as_ref();
        let delay = policy.and_then(|it| it.delay.zip(it.delay_function.as_ref()));
        let fault = fault
            .cause("the replacement waits for the delay of the reschedule block")
            .with(delay, |fault, (delay, function)| {
                let delay = duration(jiff::SignedDuration::from_nanos(delay));
                let text = format!(
                    "reschedule has a delay of {delay}, and delay_function = \"{function}\""
                );
                fault.seen(nomad::job(&key.id, &key.namespace), text)
            })
            .seen(read(), format!("evaluation {} waits for {left} more", short_id(&delayed.id)))
            .in_job_file(group.job, format!("{}/ReschedulePolicy", group.path()));
        let retry = Retry::evaluating(group, &["-force-reschedule"]);
        return retry.fixing(fault).fix(Risk::Safe, "reschedule the allocation now");
    }
    let newest = evaluations.iter().max_by_key(|evaluation| evaluation.modify_index);
    let fault = match newest.filter(|evaluation| evaluation.status == "failed") {
        Some(failed) => fault
            .cause(format!("the job's last evaluation failed: {}", failed.status_description))
            .seen(read(), format!("evaluation {} has failed", short_id(&failed.id))),
        None => fault.cause_not_found(
            "Nomad has not placed the missing allocations",
            ["a blocked, failed or delayed evaluation", "a failing task", "a paused deployment"],
        ),
    };
    let fault = fault.look(key.command(&["job", "status", "-evals"], &[&key.id]));
    Retry::of_missing(cluster, group).fixing(fault)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::testing::Fixture;

    const ALLOCS: &str = "nomad /v1/allocations?namespace=*&stale";

    /// Edited: the allocations of this job have ended without a failure.
    fn ended(recording: &str, job: &str) -> Fixture {
        Fixture::recorded(recording).about(job).edit_each(ALLOCS, |alloc| {
            if alloc["JobID"] == job {
                (alloc["ClientStatus"], alloc["TaskStates"]) = ("complete".into(), json!({}));
            }
        })
    }

    /// Edited: the job also has only this evaluation.
    fn with_evaluation(evaluation: Value) -> Fixture {
        let read = nomad::job_evaluations("shop", "default");
        ended("dev-agents-1", "shop").answer(read, json!([evaluation])).later(60)
    }

    #[test]
    fn a_service_whose_tasks_just_ended_is_down_after_the_settle_time() {
        let fault = ended("dev-agents-1", "shop").later(60).fires(&RULE, &["0 of 1", "job eval"]);
        assert!(fault.severity == Severity::Error && fault.ruled_out.is_some());
        ended("dev-agents-1", "shop").silent(&RULE);
    }

    #[test]
    fn a_failed_or_delayed_evaluation_is_the_cause() {
        let limit = "evaluation reached delivery limit (3)";
        with_evaluation(json!({"ID": "0a1b2c3d", "Status": "failed", "StatusDescription": limit}))
            .fires(&RULE, &["last evaluation failed"]);
        let (made, due) = ("2020-01-01T00:00:00Z", "2100-01-01T00:00:00Z");
        with_evaluation(json!({"Status": "pending", "CreateTime": made, "WaitUntil": due}))
            .edit_group("shop", |group| {
                group["ReschedulePolicy"]["Delay"] = 600_000_000_000_i64.into();
                group["ReschedulePolicy"]["DelayFunction"] = "constant".into();
            })
            .fires(&RULE, &["delay of the reschedule block", "10 min", "-force-reschedule"]);
    }

    /// Edited: the count has gone up, and the deployment has this status.
    #[test]
    fn a_deployment_in_progress_is_no_fault_and_a_paused_one_is_the_cause() {
        let scaled_up = |status: &str| {
            (Fixture::recorded("dev-agents-1").later(60))
                .edit_group("shop", |group| group["Count"] = 3.into())
                .edit_each("nomad /v1/deployments", |it| it["Status"] = status.into())
        };
        scaled_up("running").silent(&RULE);
        let fault = scaled_up("paused").fires(&RULE, &["1 of 3", "deployment resume"]);
        assert_eq!(fault.severity, Severity::Warning);
    }

    #[test]
    fn a_system_job_must_stay_on_a_node_that_takes_work() {
        let stopped = Fixture::recorded("signs-of-life-1");
        stopped.fires(&RULE, &["0 of 1", "nomad alloc stop", "nomad job eval -detach agent"]);
        // Edited: the node is ineligible.
        let drained = stopped
            .edit_each("nomad /v1/nodes", |it| it["SchedulingEligibility"] = "ineligible".into());
        drained.silent(&RULE);
    }

    #[test]
    fn a_shortage_that_another_sign_shows_or_that_is_wanted_is_left_out() {
        for recording in ["placement-basics-7", "workloads-3", "nodes-3", "healthy-but-odd-1"] {
            Fixture::recorded(recording).later(600).silent(&RULE);
        }
    }
}
