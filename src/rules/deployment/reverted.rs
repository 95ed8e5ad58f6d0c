use itertools::Itertools;

use super::failure;
use crate::facts::JobKey;
use crate::model::changes::field;
use crate::model::changes::release::{self, Revert};
use crate::rules::prelude::*;
use crate::snapshot::nomad::{Job, short_id};

pub const RULE: Rule = Rule {
    id: "deployment-reverted",
    title: "A new version failed, and Nomad has reverted the job",
    fault: "With `auto_revert`, Nomad submits the last stable version again when a deployment \
        fails. The job then looks healthy, but does not run what was submitted. nclu reports this \
        as a note for an hour, with the failure and the settings that the failed version changed. \
        `--wait` fails for such a job.",
    not_a_fault: "A revert by an operator, and a job that has had a newer version since.",
    fix: "Fix the cause in the job's file, and run the job again.",
    check: |cluster| for_each::job(cluster, check),
};

const MAX_FIELDS: usize = 4;

fn check(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    let Some(Revert { deployment, time }) = release::reverted(cluster, job)? else {
        return Ok(None);
    };
    let (key, version) = (JobKey::from(job), deployment.job_version);
    let mut allocs = cluster.allocs_of_job(job)?;
    allocs.retain(|alloc| alloc.job_version == version);
    let failed_group = cluster.if_recorded(|| cluster.group_of(allocs.first()?).ok()?);
    let ago = duration(cluster.age(time));
    let summary = format!("version {version} of {key} failed, and Nomad reverted it {ago} ago");
    let fault = Fault::note(Subject::from(job).part(format!("version {version}")), summary)
        .seen(nomad::deployments(), &deployment.status_description)
        .fix(Risk::RestartsTasks, "fix the cause in the job's file, and run the job again")
        .look(key.command(&["deployment", "status"], &[short_id(&deployment.id)]));
    let fault = failure::explain(fault, failed_group.map(|it| it.job), deployment, &allocs);

    // The current version is a copy of the good one.
    let history = cluster.if_recorded(|| cluster.history_of(job).ok()?);
    let versions = history.and_then(|it| it.version(job.version).zip(it.version(version)));
    let changes = versions.map(|(good, failed)| field::between(good, failed)).unwrap_or_default();
    let more = changes.len().saturating_sub(MAX_FIELDS);
    let more = (more > 0).then(|| format!("and {}", count(more, "more change")));
    let shown = changes.iter().take(MAX_FIELDS).map(ToString::to_string).chain(more).join("; ");
    Ok(Some(fault.with(changes.first(), |fault, _| {
        fault.seen(nomad::job_history(&key.id, ""), format!("in version {version}, {shown}"))
    })))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_revert_is_a_note_with_the_failure_and_the_change() {
        let fault = Fixture::recorded("changes-1")
            .fires(&RULE, &["version 1", "Exit Code: 78", "config.args", "env.DB_PASSWORD"]);
        assert_eq!(fault.severity, Severity::Note);
    }

    /// Edited: Nomad found nothing to revert to.
    #[test]
    fn an_old_revert_and_a_failure_without_a_revert_are_silent() {
        Fixture::recorded("changes-1").later(3700).silent(&RULE);
        let description = "Failed due to unhealthy allocations - not rolling back to stable job \
            version 0 as current job has same specification";
        Fixture::recorded("changes-1")
            .edit_each("nomad /v1/deployments", |it| it["StatusDescription"] = description.into())
            .silent(&RULE);
    }
}
