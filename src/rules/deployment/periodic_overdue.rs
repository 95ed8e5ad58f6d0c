use crate::facts::JobKey;
use crate::model::task::launches::{longest_gap, runs_of};
use crate::rules::prelude::*;
use crate::snapshot::nomad::Job;
use crate::snapshot::{Product, Time};

pub const RULE: Rule = Rule {
    id: "periodic-overdue",
    title: "A periodic job does not launch when it is due",
    fault: "Twice the longest pause of the job's schedule has passed without a launch. The leader \
        launches periodic jobs, and reports a launch that fails only in its log.",
    not_a_fault: "A job that is disabled, or has a run in progress. A job whose runs were all \
        garbage collected, because Nomad then no longer shows when the job last launched.",
    fix: "Read the leader's log, and launch the job with `nomad job periodic force`.",
    check: |cluster| for_each::job(cluster, check),
};

fn check(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    let Some(gap) = longest_gap(job) else { return Ok(None) };
    // One launch may be skipped by a change to summer time.
    let is_overdue = |since: Time| cluster.age(since) > gap * 2 + cluster.scope.settle;
    let runs = runs_of(cluster, job)?;
    let key = JobKey::from(job);
    let newest = runs.iter().max_by_key(|run| run.submit_time);
    let launched = newest.map_or(job.submit_time, |run| run.submit_time.max(job.submit_time));
    if !is_overdue(launched) || runs.iter().any(|run| !run.has_ended()) {
        return Ok(None);
    }
    let seen = match newest {
        // With prohibit_overlap, the next launch is due only after the last run has ended.
        Some(&run)
            if cluster.allocs_of_key(&run.into())?.iter().all(|it| is_overdue(it.modify_time)) =>
        {
            format!("the newest run is {}", run.id)
        }
        None if has_never_launched(cluster, &key)? => "the job has never launched".to_owned(),
        _ => return Ok(None),
    };
    let summary =
        format!("periodic {key} has not launched for {}", duration(cluster.age(launched)));
    let fault = Fault::warning(job, summary)
        .merge((), "periodic jobs {names} do not launch")
        .cause_not_found(
            "launches are missing",
            ["a disabled schedule", "a run in progress that prohibit_overlap waits for"],
        )
        .seen(
            nomad::jobs(),
            format!("{seen}, and a launch is due at least every {}", duration(gap)),
        )
        .in_job_file(job, "Periodic")
        .fix(Risk::Safe, "launch the job now, and look for \"periodic\" in the leader's log")
        .command(key.command(&["job", "periodic", "force"], &["-detach", &key.id]))
        .step(
            Step::look(["nomad", "monitor", "-log-level=debug", "-server-id=leader"])
                .to("watch the leader's log until the next launch is due"),
        )
        .caused_by([State::NoLeader(Product::Nomad), State::SchedulingPaused(Product::Nomad)]);
    Ok(Some(fault))
}

/// Nomad keeps counting a run after the run is garbage collected.
fn has_never_launched(cluster: &Cluster, key: &JobKey) -> Seen<bool> {
    let runs = cluster.job_stub(key)?.and_then(|stub| stub.job_summary.children.as_ref());
    Ok(runs.is_some_and(|runs| runs.pending + runs.running + runs.dead == 0))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::testing::Fixture;

    const DAY: i64 = 86_400;

    fn daily() -> Fixture {
        Fixture::recorded("healthy-but-odd-1")
    }

    #[test]
    fn a_daily_job_is_overdue_after_two_days() {
        daily().later(3 * DAY).fires(&RULE, &["nightly", "3 days", "periodic force"]);
        daily().later(DAY + 3600).silent(&RULE);
    }

    /// Edited: the job is disabled, or its run ended only now.
    #[test]
    fn a_disabled_job_and_a_run_that_just_ended_are_not_overdue() {
        let late = daily().later(3 * DAY);
        let now = json!(late.snapshot().taken);
        late.clone()
            .edit_each("nomad /v1/allocations?", |it| it["ModifyTime"] = now.clone())
            .silent(&RULE);
        late.edit("nomad /v1/job/nightly?", |it| it["Periodic"]["Enabled"] = false.into())
            .silent(&RULE);
    }

    /// Edited: no run is listed, and Nomad has counted this many.
    #[test]
    fn runs_that_were_garbage_collected_prove_nothing() {
        let after_runs = |dead: usize| {
            let change = |jobs: &mut Value| {
                let jobs = jobs.as_array_mut().unwrap();
                jobs.retain(|job| job["ParentID"] == "");
                jobs.iter_mut().for_each(|it| it["JobSummary"]["Children"] = json!({"Dead": dead}));
            };
            daily().later(3 * DAY).edit("nomad /v1/jobs?", change)
        };
        after_runs(0).fires(&RULE, &["never launched"]);
        after_runs(3).silent(&RULE);
    }
}
