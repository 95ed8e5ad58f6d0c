use crate::model::settings::AgentSettings;
use crate::parse::version::at_least;
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "scheduler-config-ignored",
    title: "A scheduler setting in a file or job has no effect",
    fault: "`default_scheduler_config` applies only when a cluster first forms, so a later edit \
        changes nothing. Without memory oversubscription, Nomad ignores a task's `memory_max`, and \
        `memory` is the task's hard limit. The fault is a warning if the configuration file \
        enables oversubscription and a job relies on it. Otherwise the fault is a note.",
    not_a_fault: "A configuration file that agrees with the active settings. Jobs without \
        `memory_max`.",
    fix: "Run `nomad operator scheduler set-config`. Then replace the allocations.",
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
    let configured = cluster
        .agent()
        .ok()
        .and_then(|agent| agent.config.server.default_scheduler_config.as_ref());
    let (severity, cause) = match configured
        .is_some_and(|configured| configured.memory_oversubscription_enabled)
    {
        true => (
            Severity::Warning,
            "the server's configuration file enables memory oversubscription, but \
             default_scheduler_config applies only when a cluster first forms",
        ),
        false => (
            Severity::Note,
            "memory oversubscription is disabled, so the task's memory setting is the hard limit",
        ),
    };
    let fault = Fault::new(severity, group, format!("memory_max of {group} has no effect"))
        .merge((), "memory_max of jobs {names} has no effect")
        .cause(cause)
        .seen(nomad::scheduler(), "MemoryOversubscriptionEnabled is false")
        .with(configured, |fault, _| with_line(fault, cluster, "memory_oversubscription_enabled"))
        .in_job_file(
            group.job,
            format!("{}/Tasks/{}/Resources/MemoryMaxMB", group.path(), task.name),
        )
        .fix(Risk::Safe, "enable memory oversubscription. Then replace the allocations")
        .command(["nomad", "operator", "scheduler", "set-config", "-memory-oversubscription=true"])
        .steps(replacements(cluster, group));
    Ok(Some(fault))
}

/// An allocation keeps the limit that it was placed with. A batch run ends by itself.
fn replacements(cluster: &Cluster, group: Group) -> Vec<Step> {
    let key = group.job_key();
    let mut allocs = cluster.allocs_of(group).unwrap_or_default();
    allocs.retain(|alloc| alloc.is_live() && !group.job.is_batch());
    let step = |command| Step::run(Risk::RestartsTasks, command);
    let version = cluster.without_gaps(|| cluster.server_version());
    if !allocs.is_empty() && version.is_some_and(|version| at_least(version, [1, 7, 0])) {
        let only = format!("-group={}", group.name);
        let arguments = ["-reschedule", "-yes", "-on-error=fail", &only, &key.id];
        let restart = step(key.command(&["job", "restart"], &arguments));
        return vec![restart.to("replace the allocations, one at a time")];
    }
    allocs.iter().map(|alloc| step(key.command(&["alloc", "stop"], &[alloc.short_id()]))).collect()
}

fn algorithm(cluster: &Cluster) -> Seen<Option<Fault>> {
    let configured = cluster
        .agent()?
        .config
        .server
        .default_scheduler_config
        .iter()
        .map(|config| &config.scheduler_algorithm);
    let Some(configured) = configured.into_iter().find(|name| !name.is_empty()) else {
        return Ok(None);
    };
    let actual = &cluster.get(nomad::scheduler())?.scheduler_config.scheduler_algorithm;
    let fault = Fault::note(
        Subject::cluster(Product::Nomad),
        format!(
            "the scheduler uses {actual}, but the server's configuration file sets {configured}"
        ),
    )
    .cause("default_scheduler_config applies only when a cluster first forms")
    .seen(nomad::scheduler(), format!("SchedulerAlgorithm is {actual}"))
    .fix(Risk::Safe, "if the configuration file is correct, set the algorithm through the API")
    .command([
        "nomad",
        "operator",
        "scheduler",
        "set-config",
        &format!("-scheduler-algorithm={configured}"),
    ]);
    Ok((configured != actual).then(|| with_line(fault, cluster, "scheduler_algorithm")))
}

fn with_line(fault: Fault, cluster: &Cluster, name: &str) -> Fault {
    let settings = AgentSettings::of_connected(cluster, Product::Nomad);
    fault.set_by(&settings, [format!("server.default_scheduler_config.{name}")])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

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
