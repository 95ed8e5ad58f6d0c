//! What any fix needs before it makes an agent on this host read its files.

use itertools::Itertools;

use super::invalid;
use crate::finding::{Action, Fix, Purpose};
use crate::model::config::{Local, all_local_agents};
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::host::PathsFrom;

/// An agent does not come back from a restart with invalid files, whichever fault the restart is
/// for. So the fix first mends the files, and has the agent's own program check its edits.
pub fn make_safe(cluster: &Cluster, fix: &mut Fix) {
    if fix.steps.iter().all(|step| step.loads.is_none()) {
        return;
    }
    for local in cluster.without_gaps(|| all_local_agents(cluster)).iter().flatten() {
        let loads = |step: &Step| step.loads.as_ref() == Some(&local.agent.paths);
        let Some(at) = fix.steps.iter().position(loads) else { continue };
        let mending = mending(cluster, local, &fix.steps[..at]);
        let is_edit = |step: &Step| step.action == Action::Edit && step.place == local.place();
        let is_edited = mending.iter().chain(&fix.steps[..at]).any(is_edit);
        fix.change_steps(|steps| {
            steps.splice(at..at, validate(local).filter(|_| is_edited));
            steps.splice(..0, mending);
        });
    }
}

/// The edits that make the files valid, except those to a line that is edited anyway.
fn mending(cluster: &Cluster, local: &Local, planned: &[Step]) -> Vec<Step> {
    let line = |step: &Step| step.edit.as_ref().and_then(|it| it.file.clone().zip(it.line));
    let is_planned = |step: &Step| {
        planned.iter().any(|it| it == step || line(it).is_some_and(|it| Some(it) == line(step)))
    };
    let faults = invalid::check(cluster, local).into_iter().filter(Fault::is_problem);
    let unmended = faults.map(|it| it.fix.steps).filter(|steps| !steps.iter().any(is_planned));
    let edits = unmended.flatten().filter(|it| it.loads.is_none() && it.purpose == Purpose::Fix);
    edits.unique().collect()
}

/// `None` unless the files are the whole configuration. The command knows nothing of the settings
/// in an agent's flags, and would miss them.
fn validate(local: &Local) -> Option<Step> {
    const PATH_FLAGS: [&str; 3] = ["config", "config-dir", "config-file"];
    let (agent, process) = (local.agent, local.agent.process.as_ref()?);
    let has_only_files = process.flags.iter().all(|it| PATH_FLAGS.contains(&it.name.as_str()));
    let command = match agent.product {
        Product::Nomad => "nomad config validate",
        _ => "consul validate",
    };
    let words = command.split(' ').chain(agent.paths.iter().map(String::as_str));
    let step =
        Step::look(words).on(local.place()).to("validate the files, and stop here if that fails");
    (has_only_files && agent.paths_from == PathsFrom::Process && !process.in_container)
        .then_some(step)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: Nomad has no flag but those for its files.
    fn healthy() -> Fixture {
        super::super::testing::healthy().edit_agent(Product::Nomad, |agent| {
            agent["process"]["flags"] = json!([{"name": "config", "value": "/etc/nomad.d"}]);
        })
    }

    /// The steps of a fix that restarts Nomad, after it has set a key or not.
    fn steps(fixture: &Fixture, key: Option<&str>) -> Vec<String> {
        fixture.ask(|cluster| {
            let locals = all_local_agents(cluster).unwrap();
            let nomad = locals.iter().find(|it| it.agent.product == Product::Nomad).unwrap();
            let agent = AgentSteps::of_local(nomad);
            let steps = key.map(|key| agent.set(key, "x")).into_iter().chain([agent.restart()]);
            let mut fix = Fault::error(Subject::node(""), "").steps(steps).fix;
            make_safe(cluster, &mut fix);
            let words = |it: Step| it.command.map(|it| it.split(' ').take(3).join(" "));
            let shown = |it: Step| words(it.clone()).or(it.edit.map(|it| it.text));
            fix.steps.into_iter().map(|it| shown(it).unwrap_or("by hand".into())).collect()
        })
    }

    const RESTART: &str = "systemctl restart nomad";
    const VALIDATE: &str = "nomad config validate";

    #[test]
    fn a_restart_comes_after_the_mending_of_that_agents_files() {
        let with = |file, text| steps(&healthy().with_file(file, text), None);
        let misspelled = "client {\n gc_max_alocs = 80\n}";
        assert_eq!(with("/etc/nomad.d/z.hcl", misspelled), ["gc_max_allocs", VALIDATE, RESTART]);
        let flat = r#"{"client": {"reserved": {"cpu": 1}}}"#;
        assert_eq!(with("/etc/nomad.d/z.json", flat), ["by hand", VALIDATE, RESTART]);
        assert_eq!(with("/etc/consul.d/z.hcl", "ports {"), [RESTART]);
    }

    /// Edited in the second case: the agent has a setting in a flag.
    #[test]
    fn an_edit_is_validated_if_the_files_are_the_whole_configuration() {
        assert_eq!(steps(&healthy(), Some("region"))[1..], [VALIDATE, RESTART]);
        let with_flag = healthy().edit_agent(Product::Nomad, |agent| {
            agent["process"]["flags"] = json!([{"name": "data-dir", "value": "/srv"}]);
        });
        assert_eq!(steps(&with_flag, Some("region"))[1..], [RESTART]);
    }
}
