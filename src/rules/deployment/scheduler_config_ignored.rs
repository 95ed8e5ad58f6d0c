use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "scheduler-config-ignored",
    title: "A scheduler setting in a file or job has no effect",
    fault: "`default_scheduler_config` applies only when a cluster first forms, so a later edit \
        changes nothing. Without memory oversubscription, a task's `memory_max` is ignored and \
        `memory` is its hard limit. It is a warning where the file asks for oversubscription and a \
        job relies on it, and otherwise a note.",
    not_a_fault: "Settings that agree, and jobs without `memory_max`.",
    fix: "`nomad operator scheduler set-config`, then replace the allocations.",
    check,
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    Ok([for_each::group(cluster, memory_max)?, for_each::cluster(cluster, algorithm)?].concat())
}

fn memory_max(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    let Some(task) =
        group.tasks.iter().find(|task| task.resources.memory_max_mb > task.resources.memory_mb)
    else {
        return Ok(None);
    };
    if cluster.get(nomad::scheduler())?.scheduler_config.memory_oversubscription_enabled {
        return Ok(None);
    }
    let written = cluster
        .agent()
        .ok()
        .and_then(|agent| agent.config.server.default_scheduler_config.as_ref());
    let (severity, cause) = match written
        .is_some_and(|written| written.memory_oversubscription_enabled)
    {
        true => (
            Severity::Warning,
            "the server's file turns oversubscription on, but default_scheduler_config applies only when a cluster first forms",
        ),
        false => (Severity::Note, "memory oversubscription is off, so memory is the hard limit"),
    };
    let fault = Fault::new(severity, group, format!("memory_max of {group} has no effect"))
        .merge((), "memory_max of jobs {names} has no effect")
        .cause(cause)
        .seen(nomad::scheduler(), "MemoryOversubscriptionEnabled is false")
        .in_job_file(
            group.job,
            format!("{}/Tasks/{}/Resources/MemoryMaxMB", group.path(), task.name),
        )
        .fix(Risk::RestartsTasks, "turn it on, then replace the allocations")
        .command(["nomad", "operator", "scheduler", "set-config", "-memory-oversubscription=true"]);
    Ok(Some(fault))
}

fn algorithm(cluster: &Cluster) -> Seen<Option<Fault>> {
    let written = cluster
        .agent()?
        .config
        .server
        .default_scheduler_config
        .iter()
        .map(|config| &config.scheduler_algorithm);
    let Some(written) = written.into_iter().find(|name| !name.is_empty()) else { return Ok(None) };
    let actual = &cluster.get(nomad::scheduler())?.scheduler_config.scheduler_algorithm;
    let fault = Fault::note(
        Subject::cluster(Product::Nomad),
        format!("the scheduler uses {actual}, though the server's file says {written}"),
    )
    .cause("default_scheduler_config applies only when a cluster first forms")
    .seen(nomad::scheduler(), format!("SchedulerAlgorithm is {actual}"))
    .fix(Risk::Safe, "set it through the API, if the file is what you want")
    .command([
        "nomad",
        "operator",
        "scheduler",
        "set-config",
        &format!("-scheduler-algorithm={written}"),
    ]);
    Ok((written != actual).then_some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use serde_json::json;

    /// Edited: the job sets `memory_max`, and the server's file holds these settings.
    fn with_file(settings: serde_json::Value) -> Fixture {
        Fixture::recorded("workloads-1")
            .edit_group("ledger-sync", |group| {
                group["Tasks"][0]["Resources"]["MemoryMaxMB"] = 512.into()
            })
            .edit("nomad /v1/agent/self", |agent| {
                agent["config"]["Server"]["DefaultSchedulerConfig"] = settings.clone()
            })
    }

    fn turned_on(fixture: Fixture) -> Fixture {
        fixture.edit("nomad /v1/operator/scheduler", |live| {
            live["SchedulerConfig"]["MemoryOversubscriptionEnabled"] = true.into()
        })
    }

    #[test]
    fn a_setting_that_came_too_late_is_a_warning_when_a_job_relies_on_it() {
        assert_eq!(
            with_file(json!({"MemoryOversubscriptionEnabled": true}))
                .fires(&RULE, &["first forms"])
                .severity,
            Severity::Warning
        );
        turned_on(with_file(json!({"SchedulerAlgorithm": "spread"})))
            .fires(&RULE, &["uses binpack", "=spread"]);
    }

    #[test]
    fn settings_that_agree_are_no_fault() {
        turned_on(with_file(json!({"SchedulerAlgorithm": "binpack"}))).silent(&RULE);
    }
}
