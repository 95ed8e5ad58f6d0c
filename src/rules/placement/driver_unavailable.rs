use itertools::Itertools;

use crate::model::placement::{Actual, Need};
use crate::rules::prelude::*;
use crate::rules::unplaced::{Case, each_case};

pub const RULE: Rule = Rule {
    id: "driver-unavailable",
    title: "No node that a job is meant for has its driver working",
    fault: "The task's driver is absent, disabled or unhealthy: its daemon is down, its socket is \
        denied, the agent is not root, raw_exec is off, or the name is misspelt. The scheduler \
        only says \"missing drivers\".",
    not_a_fault: "Drivers that no job uses, and a driver that another suitable node has.",
    fix: "Follow the driver's own health description, or enable the plugin and restart the \
        client.",
    check: |cluster| each_case(cluster, check),
};

fn check(case: &Case) -> Seen<Option<Fault>> {
    let Need::Driver(driver) = case.blame.need else { return Ok(None) };
    let working = case.on_any_node(|node| {
        node.drivers.iter().filter(|(_, state)| state.healthy).map(|(name, _)| name.as_str())
    });
    let meant = nearest(driver, working.iter().copied());
    let task =
        case.group.tasks.iter().find(|task| task.driver == *driver).map_or("", |task| &task.name);
    let Some(&(state, _)) = case.blame.values().first() else { return Ok(None) };
    let (risk, fix) = match meant {
        Some(meant) => (Risk::Safe, format!("write \"{meant}\" in the job, and run it again")),
        None if matches!(state, Actual::DriverDisabled(_)) => (
            Risk::RestartsClient,
            format!(
                "set enabled = true in the config of plugin \"{driver}\", and restart the client"
            ),
        ),
        None => (
            Risk::Safe,
            format!(
                "get {driver} working on those nodes, or use one that works: {}",
                list(working.iter().unique())
            ),
        ),
    };
    let fault = case
        .fault(format!(
            "{} needs the {driver} driver, which does not work on {}",
            case.group,
            case.node_names()
        ))
        .merge(
            driver,
            format!("jobs {{names}} need the {driver} driver, which does not work on their nodes"),
        )
        .cause(format!("a task uses {driver}, and the driver is {state}"))
        .in_job_file(case.group.job, format!("{}/Tasks/{task}/Driver", case.group.path()))
        .underlining(driver, meant)
        .fix(risk, fix)
        .caused_by(case.lost(format!("plugin.{driver}")));
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn names_the_driver_and_those_that_work() {
        Fixture::recorded("placement-basics-3")
            .fires(&RULE, &["thumbnailer", "docker", "raw_exec"]);
    }

    #[test]
    fn a_job_that_is_blocked_for_another_reason_is_not_blamed_on_its_driver() {
        Fixture::recorded("placement-basics-5").silent(&RULE);
    }
}
