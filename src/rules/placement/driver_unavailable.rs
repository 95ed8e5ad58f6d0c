use itertools::Itertools;

use crate::model::placement::{Actual, Need};
use crate::model::settings::AgentSettings;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};

pub const RULE: Rule = Rule {
    id: "driver-unavailable",
    title: "A job's task driver does not work on any suitable node",
    fault: "The task driver is missing, disabled or unhealthy. Either its daemon is down, access \
        to its socket is denied, the agent does not run as root, raw_exec is disabled, or the \
        driver name is misspelled. The scheduler only reports \"missing drivers\".",
    not_a_fault: "Drivers that no job uses. A driver that works on another suitable node.",
    fix: "Fix the problem in the driver's health description. Or enable the plugin, and restart \
        the client.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let Need::Driver(driver) = case.blame.need else { return Ok(None) };
    let working = case.on_any_node(|node| {
        node.drivers.iter().filter(|(_, state)| state.healthy).map(|(name, _)| name.as_str())
    });
    let meant = nearest(driver, working.iter().copied());
    let task =
        case.group.tasks.iter().find(|task| task.driver == *driver).map_or("", |task| &task.name);
    let Some(&(state, _)) = case.blame.values().first() else { return Ok(None) };
    let switch = matches!(state, Actual::DriverDisabled(_))
        .then(|| format!("plugin.{driver}.config.enabled"));
    let (fix, steps) = match (meant, &switch) {
        (Some(meant), _) => {
            (format!("write \"{meant}\" in the job, and run the job again"), vec![])
        }
        (None, Some(key)) => (
            format!(
                "set enabled = true in the config of plugin \"{driver}\", and restart the client"
            ),
            case.on_clients(|agent, _| [agent.set(key, true)]),
        ),
        (None, None) => (
            format!(
                "fix the {driver} driver on these nodes, or use a driver that works: {}",
                list(working.iter().unique())
            ),
            vec![],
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
        .cause(format!("a task uses {driver}, but the driver is {state}"))
        .in_job_file(case.group.job, format!("{}/Tasks/{task}/Driver", case.group.path()))
        .underlining(driver, meant)
        .fix(Risk::Safe, fix)
        .steps(steps)
        .replacing_underlined(case.group.job)
        .caused_by(
            case.blame
                .nodes
                .iter()
                .map(|(row, _)| State::DriverDown { node: row.id.clone(), driver: driver.clone() }),
        )
        .caused_by(case.setting_missing(format!("plugin.{driver}")));
    if meant.is_some() {
        return Ok(Some(fault));
    }
    let settings = AgentSettings::of_node(case.cluster, case.example_node()?);
    let endpoint = format!("plugin.{driver}.config.endpoint");
    let fault = fault.set_by(&settings, switch.into_iter().chain([endpoint]));
    Ok(Some(fault.unless_excluded(case, "driver", driver)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the client has one other option instead of its `driver.allowlist`.
    fn with_option(key: &str, value: &str) -> Fixture {
        Fixture::recorded("placement-basics-3").edit("nomad /v1/agent/self", |agent| {
            let values = &mut agent["Settings"]["values"];
            values["client.options.driver.allowlist"] = "".into();
            values[format!("client.options.{key}")] = value.into();
        })
    }

    #[test]
    fn names_the_driver_and_the_drivers_that_work() {
        with_option("driver.denylist", "java")
            .fires(&RULE, &["thumbnailer", "docker", "a driver that works: raw_exec"]);
    }

    #[test]
    fn names_the_list_that_turns_the_driver_off() {
        Fixture::recorded("placement-basics-3")
            .fires(&RULE, &["add docker to client.options.driver.allowlist", "nomad.hcl:"]);
        with_option("driver.denylist", "java, docker").fires(&RULE, &["remove docker from"]);
    }

    #[test]
    fn a_job_that_is_blocked_for_another_reason_is_not_blamed_on_its_driver() {
        Fixture::recorded("placement-basics-5").silent(&RULE);
    }
}
