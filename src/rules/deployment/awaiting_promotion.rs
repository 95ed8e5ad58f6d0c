use crate::facts::JobKey;
use crate::rules::prelude::*;
use crate::snapshot::nomad::{Job, short_id};

pub const RULE: Rule = Rule {
    id: "deployment-awaiting-promotion",
    title: "Healthy canaries are waiting for manual promotion",
    fault: "The canaries are healthy and `auto_promote` is off, so the deployment keeps running \
        until an operator promotes or fails it. nclu reports this as a note.",
    not_a_fault: "Canaries that are not healthy yet.",
    fix: "Run `nomad deployment promote`, or set `auto_promote`.",
    check: |cluster| for_each::job(cluster, check),
};

fn check(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    let key = JobKey::from(job);
    let has_canaries = |group: &Group| group.update.as_ref().is_some_and(|it| it.canary > 0);
    Ok(cluster
        .deployment_of(job)?
        .filter(|deployment| deployment.awaits_promotion())
        .map(|deployment| {
            let canaries =
                deployment.task_groups.values().map(|group| group.desired_canaries).sum();
            Fault::note(
                job,
                format!("version {} of {key} is waiting to be promoted", deployment.job_version),
            )
            .cause("the canaries are healthy, and auto_promote is off in the update block")
            .with(Group::all_of(job).find(has_canaries), |fault, group| {
                fault.in_job_file(job, format!("{}/Update/Canary", group.path()))
            })
            .seen(
                nomad::deployments(),
                format!("{} healthy and not promoted", count(canaries, "canary allocation")),
            )
            .fix(
                Risk::RestartsTasks,
                "promote the deployment, or abandon the deployment with `nomad deployment fail`",
            )
            .command(
                key.command(&["deployment", "promote"], &["-detach", short_id(&deployment.id)]),
            )
        })
        .map(super::with_check))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn healthy_canaries_are_a_note() {
        assert_eq!(
            Fixture::recorded("workloads-7")
                .fires(&RULE, &["storefront", "deployment promote"])
                .severity,
            Severity::Note
        );
    }

    #[test]
    fn canaries_with_auto_promote_are_no_fault() {
        Fixture::recorded("workloads-7")
            .edit_each("nomad /v1/deployments", |deployment| {
                deployment["TaskGroups"]["app"]["AutoPromote"] = true.into()
            })
            .silent(&RULE);
    }
}
