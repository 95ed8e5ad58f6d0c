use super::slow_start;
use crate::finding::Purpose;
use crate::model::task::failure::suspected_checks;
use crate::model::task::slow_start::SlowStart;
use crate::rules::prelude::*;
use crate::rules::task::retry::Retry;
use crate::snapshot::Product;
use crate::snapshot::nomad::{Deployment, Job, short_id};

pub const RULE: Rule = Rule {
    id: "deployment-stuck",
    title: "A deployment has failed, or is past its deadline",
    fault: "The job's newest version does not become healthy. Either a check fails, a task crashes \
        or starts too slowly, or nothing is placed. Nomad's own event names `min_healthy_time` \
        even when a check is the cause. nclu usually lists this fault as an effect of its cause. \
        For a slow start, nclu says how long the start took, and gives a deadline to set. \
        `--wait` also reports this fault for a deployment that is cancelled, reverted or not \
        finished in time.",
    not_a_fault: "A deployment that is within its deadline, was replaced by a newer version, or \
        was reverted. A failed deployment is a note if all its allocations now run. A paused \
        deployment is also a note.",
    fix: "Fix the cause or raise the deadlines. Then submit a new version of the job. If an \
        earlier version worked, nclu also gives the command to go back to that version.",
    check: |cluster| for_each::job(cluster, check),
};

const NOT_PAUSED: &str = "a pause or a wait for promotion";
const RUNS: &str = "an allocation that cannot be placed or started";

fn check(cluster: &Cluster, job: &Job) -> Seen<Vec<Fault>> {
    let current =
        cluster.deployment_of(job)?.filter(|deployment| deployment.job_version == job.version);
    let Some(deployment) = current.filter(|deployment| !deployment.awaits_promotion()) else {
        return Ok(Vec::new());
    };
    for_each::of(Group::all_of(job), |group| {
        Ok(check_group(cluster, group, deployment)?.map(|it| with_retry(cluster, group, it)))
    })
}

/// Nomad does not continue a failed deployment, even after its cause has been fixed.
fn with_retry(cluster: &Cluster, group: Group, fault: Fault) -> Fault {
    let has_own_fix = fault.fix.steps.iter().any(|step| step.purpose == Purpose::Fix);
    let retry = Retry::of_deployment(cluster, group).filter(|_| !has_own_fix);
    fault.with(retry, |fault, retry| retry.add_to(fault))
}

fn check_group(cluster: &Cluster, group: Group, deployment: &Deployment) -> Seen<Option<Fault>> {
    let Some(progress) =
        deployment.task_groups.get(&group.name).filter(|p| p.healthy_allocs < p.desired_total)
    else {
        return Ok(None);
    };
    let is_overdue =
        progress.require_progress_by.is_set() && !cluster.is_fresh(progress.require_progress_by);
    let state = match deployment.status.as_str() {
        "failed" => "has failed",
        "paused" => "is paused",
        "running" if is_overdue && progress.healthy_allocs < progress.placed_allocs => {
            "is past its deadline"
        }
        _ => return Ok(None),
    };
    let allocs = cluster.allocs_of(group)?;
    let (new, old): (Vec<_>, Vec<_>) = allocs
        .iter()
        .copied()
        .filter(|alloc| alloc.is_running())
        .partition(|alloc| alloc.job_version == group.job.version);
    let (unhealthy, not_unhealthy): (Vec<_>, Vec<_>) =
        new.into_iter().partition(|alloc| alloc.deployment_status.healthy == Some(false));
    // A system job's count is for each node.
    let wanted = if group.job.is_system() { progress.desired_total } else { group.count };
    let severity = match () {
        _ if deployment.status == "paused"
            || (not_unhealthy.len() >= wanted && unhealthy.is_empty()) =>
        {
            Severity::Note
        }
        _ if not_unhealthy.is_empty() && old.is_empty() => Severity::Error,
        _ => Severity::Warning,
    };
    let (job, key) = (group.job_key(), || group.into());
    let counts = format!(
        "{} of {} healthy, {} placed",
        progress.healthy_allocs, progress.desired_total, progress.placed_allocs
    );
    let fault = Fault::new(
        severity,
        group,
        format!("the deployment of version {} of {group} {state}", group.job.version),
    )
    .merge((), "the deployments of jobs {names} have stopped")
    .seen(nomad::deployments(), format!("{}; {counts}", deployment.status_description))
    .fix(Risk::Safe, "fix the cause, and submit a new version of the job")
    .look(job.command(&["deployment", "status"], &[short_id(&deployment.id)]))
    .caused_by([
        State::NotRunning(key()),
        State::TasksCannotRun(key()),
        State::ChecksCannotPass(key()),
        State::Unhealthy(key()),
    ])
    .caused_by([State::SchedulingPaused(Product::Nomad), State::NoLeader(Product::Nomad)]);

    if deployment.status == "paused" {
        let resume = job.command(&["deployment", "resume"], &["-detach", short_id(&deployment.id)]);
        let fault = fault.cause("an operator paused the deployment").without_fix();
        let fault = fault.fix(Risk::RestartsTasks, "resume the deployment").command(resume);
        return Ok(Some(super::with_check(fault)));
    }
    let mut of_version = allocs.iter().filter(|alloc| alloc.job_version == group.job.version);
    let suspected_cause = of_version.find_map(|alloc| suspected_checks(group, alloc));
    let with_suspected_cause =
        |fault: Fault| fault.with(suspected_cause, |fault, cause| fault.cause(cause).likely());
    let Some(alloc) = unhealthy.first() else {
        let limit = group.progress_deadline().filter(|it| !it.is_zero());
        let when = limit
            .map_or("in time".into(), |it| format!("within progress_deadline ({})", duration(it)));
        return Ok(Some(with_suspected_cause(
            fault
                .cause_not_found(
                    format!("the allocations did not become healthy {when}"),
                    [NOT_PAUSED],
                )
                .in_job_file(group.job, format!("{}/Update/ProgressDeadline", group.path())),
        )));
    };
    let has_own_checks =
        group.all_services().any(|service| !service.is_in_consul() && !service.checks.is_empty());
    let results = has_own_checks
        .then(|| cluster.get(nomad::alloc_checks(&alloc.id, &job.namespace)).ok())
        .flatten();
    Ok(Some(
        match results.and_then(|results| results.values().find(|result| result.status == "failure"))
        {
            Some(result) => {
                let answer = if result.status_code == 0 {
                    alloc.quote(&result.output, "checks")
                } else {
                    format!("status {}", result.status_code)
                };
                fault
                    .cause_not_found(
                        format!(
                            "check \"{}\" of service \"{}\" fails",
                            result.check, result.service
                        ),
                        [NOT_PAUSED, RUNS],
                    )
                    .seen(
                        nomad::alloc_checks(alloc.short_id(), ""),
                        format!("\"{}\" gets {answer}", result.check),
                    )
                    .look(job.command(&["alloc", "checks"], &[alloc.short_id()]))
            }
            None => {
                let deadline = duration(group.healthy_deadline());
                let fault = fault
                    .seen(nomad::allocs(), format!("{} is marked unhealthy", alloc.short_id()));
                let known =
                    format!("an allocation was not healthy within healthy_deadline ({deadline})");
                match SlowStart::of(cluster, group, alloc) {
                    Ok(Some(start)) => slow_start::explain(fault, group, &start),
                    _ => with_suspected_cause(fault.cause_not_found(known, [NOT_PAUSED, RUNS]))
                        .in_job_file(group.job, format!("{}/Update/HealthyDeadline", group.path()))
                        .look(job.command(&["alloc", "status"], &[alloc.short_id()])),
                }
            }
        },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn names_the_check_that_failed_the_deployment() {
        Fixture::recorded("workloads-5")
            .fires(&RULE, &["storefront", "check \"accepts-orders\"", "status 404"]);
    }

    #[test]
    fn suspects_the_checks_of_an_allocation_that_is_gone_only_if_its_tasks_ran() {
        let gone = Fixture::recorded("half-up-1")
            .edit_each("nomad /v1/allocations?", |alloc| alloc["DesiredStatus"] = "stop".into());
        gone.clone().about("shop").fires(&RULE, &["most likely a check", "\"ready\""]);
        let never_ran = gone.about("ledger").edit_group("ledger", |group| {
            group["Services"] = serde_json::json!([{"Checks": [{"Name": "ready"}]}])
        });
        never_ran.fires(&RULE, &["did not become healthy in time"]);
    }

    /// Edited: the deployment is paused.
    #[test]
    fn a_paused_deployment_is_resumed() {
        Fixture::recorded("workloads-5")
            .edit_each("nomad /v1/deployments", |it| it["Status"] = "paused".into())
            .about("storefront")
            .fires(&RULE, &["is paused", "nomad deployment resume -detach"]);
    }

    #[test]
    fn an_older_failure_and_waiting_canaries_are_no_fault() {
        Fixture::recorded("workloads-7").later(7200).silent(&RULE);
    }

    /// Edited: a system job's deployment has failed, and its allocations run.
    #[test]
    fn a_system_job_must_run_on_every_node_of_its_deployment() {
        let on_nodes = |nodes: usize| {
            let deployment = serde_json::json!([{
                "ID": "0a1b2c3d", "Namespace": "default", "JobID": "disk-monitor",
                "Status": "failed", "StatusDescription": "Failed due to progress deadline",
                "TaskGroups": {"app": {"DesiredTotal": nodes, "PlacedAllocs": 1}},
            }]);
            let fixture = Fixture::recorded("healthy-but-odd-1");
            fixture.answer(nomad::deployments(), deployment).fires(&RULE, &[]).severity
        };
        assert_eq!([on_nodes(10), on_nodes(1)], [Severity::Warning, Severity::Note]);
    }

    /// Edited: the check that failed the deployment has another status now.
    #[test]
    fn the_deadline_is_the_cause_if_the_checks_pass_now() {
        let with_status = |status: &str| {
            Fixture::recorded("workloads-5").edit("nomad /v1/client/allocation/", |results| {
                let results = results.as_object_mut().unwrap().values_mut();
                results.for_each(|result| result["Status"] = status.into());
            })
        };
        with_status("success").fires(&RULE, &["passes its checks now", "healthy_deadline = \"1m"]);
        with_status("pending").fires(&RULE, &["most likely a check"]);
    }

    #[test]
    fn a_slow_start_is_measured_and_gives_the_deadlines_to_set() {
        let of = |job| Fixture::recorded("slow-failures-1").about(job);
        let deadlines = "healthy_deadline = \"1m\" and progress_deadline = \"2m\"";
        let late = of("ledger").fires(&RULE, &["prestart task \"migrate\" took 12 s", deadlines]);
        assert_eq!(late.confidence, crate::finding::Confidence::Proven);
        of("search").fires(&RULE, &["needed at most", "healthy_deadline = "]);
        // A day later, the time since the placement says nothing about the start.
        of("search").later(86_400).fires(&RULE, &["healthy_deadline = \"8m\""]);
    }

    /// Edited: the job has other deadlines.
    #[test]
    fn only_a_deadline_that_is_too_short_is_blamed_or_raised() {
        let with_an_hour = |key: &str| {
            Fixture::recorded("slow-failures-1")
                .about("ledger")
                .edit_group("ledger", |it| it["Update"][key] = 3_600_000_000_000_i64.into())
                .fires(&RULE, &[])
        };
        assert!(!with_an_hour("ProgressDeadline").fix.text.contains("progress_deadline"));
        assert!(with_an_hour("HealthyDeadline").ruled_out.is_some());
    }
}
