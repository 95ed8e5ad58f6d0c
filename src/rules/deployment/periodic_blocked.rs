use jiff::SignedDuration;

use crate::facts::JobKey;
use crate::model::task::launches::{longest_gap, runs_of};
use crate::rules::prelude::*;
use crate::snapshot::nomad::Job;

pub const RULE: Rule = Rule {
    id: "periodic-blocked",
    title: "A periodic job no longer launches, because one run never ends",
    fault: "With `prohibit_overlap`, Nomad skips every launch while an earlier run is not dead. \
        Nomad reports the skipped launch only in its debug log.",
    not_a_fault: "A run that is younger than the period. An older run is a note until Nomad has \
        skipped ten launches, or until Nomad has skipped two launches and an hour has passed.",
    fix: "Fix what blocks the unfinished run, or stop the run.",
    check: |cluster| for_each::job(cluster, check),
};

fn check(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    if !job.periodic.as_ref().is_some_and(|periodic| periodic.prohibit_overlap) || job.proposed {
        return Ok(None);
    }
    let key = JobKey::from(job);
    let unfinished = runs_of(cluster, job)?.into_iter().filter(|run| run.status != "dead");
    let Some(run) = unfinished.min_by_key(|run| run.submit_time) else { return Ok(None) };
    let Some(period) = longest_gap(job).filter(|&it| cluster.age(run.submit_time) > it) else {
        return Ok(None);
    };

    let age = cluster.age(run.submit_time);
    let is_stuck = age > period * 10 || (age > period * 2 && age > SignedDuration::from_hours(1));
    let groups = cluster.job(&run.into())?.into_iter().flat_map(Group::all_of);
    let fault =
        Fault::new(
            if is_stuck { Severity::Warning } else { Severity::Note },
            job,
            format!("periodic {key} has not launched for {}", duration(age)),
        )
        .cause(format!("the job has prohibit_overlap, and its run {} has not ended", run.id))
        .seen(
            nomad::jobs(),
            format!(
                "{} is {}, and a launch is due at least every {}",
                run.id,
                run.status,
                duration(period)
            ),
        )
        .in_job_file(job, "Periodic")
        .fix(Risk::RestartsTasks, "find out why the run does not end, or stop the run")
        .look(key.command(&["job", "status"], &[&run.id]))
        .command(JobKey::from(run).command(&["job", "stop"], &["-detach", &run.id]))
        .note_while(cluster.is_fresh(run.submit_time))
        .caused_by(groups.flat_map(|group| {
            [State::NotRunning(group.into()), State::TasksCannotRun(group.into())]
        }));
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the run of the daily job has not ended.
    fn still_running() -> Fixture {
        Fixture::recorded("healthy-but-odd-1").edit_each("nomad /v1/jobs", |job| {
            if job["ParentID"] == "nightly" {
                job["Status"] = "running".into();
            }
        })
    }

    #[test]
    fn a_run_that_outlasts_two_launches_is_a_warning() {
        assert_eq!(
            still_running()
                .later(3 * 86_400)
                .fires(&RULE, &["nightly/periodic-", "3 days"])
                .severity,
            Severity::Warning
        );
    }

    #[test]
    fn a_run_within_the_period_or_one_that_ended_is_no_fault() {
        still_running().later(3600).silent(&RULE);
        Fixture::recorded("healthy-but-odd-1").later(3 * 86_400).silent(&RULE);
    }
}
