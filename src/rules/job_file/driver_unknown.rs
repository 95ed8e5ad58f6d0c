use crate::parse::job::Node;
use crate::rules::prelude::*;
use crate::text::near::misspelled;

pub const RULE: Rule = Rule {
    id: "job-driver-unknown",
    title: "A job file misspells the name of a driver",
    fault: "The servers accept any driver's name, but place a task only on a node that has a \
        driver with exactly that name.",
    not_a_fault: "A name that is not close to a well-known driver's, because a plugin can have any \
        name. If nclu can read the cluster's nodes, it compares the name with their drivers.",
    fix: "Correct `driver`.",
    check: |cluster| {
        super::each_group(cluster, |group, written| {
            let faults = written.blocks("Tasks").filter_map(|task| check(group, task));
            faults.filter(|_| cluster.nodes().is_err()).collect()
        })
    },
};

/// Nomad's own drivers, and the plugins that HashiCorp publishes.
const DRIVERS: [&str; 8] =
    ["docker", "exec", "raw_exec", "java", "qemu", "podman", "exec2", "virt"];

fn check(group: Group, task: &Node) -> Option<Fault> {
    let (name, driver) = (task.name()?, task.get("Driver")?.as_text()?);
    let meant = misspelled(driver, DRIVERS).filter(|_| !DRIVERS.contains(&driver))?;
    let summary = format!("task \"{name}\" of {group} asks for the unknown driver \"{driver}\"");
    let fault = Fault::warning(Subject::from(group).part(name).part("driver"), summary)
        .cause(format!("\"{meant}\" is misspelled, so no node has the driver"))
        .in_job_file(group.job, format!("{}/Tasks/{name}/Driver", group.path()))
        .underlining(driver, Some(meant))
        .fix(Risk::Safe, format!("write driver = \"{meant}\", unless a plugin has this name"))
        .replacing_underlined(group.job);
    Some(fault.likely())
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, on_release, only};
    use super::*;

    fn job(driver: &str) -> String {
        in_group(&format!("task \"u\" {{\ndriver = \"{driver}\"\n}}"))
    }

    #[test]
    fn only_a_name_close_to_a_known_driver_is_reported() {
        for (driver, meant) in [("dokcer", "\"docker\""), ("raw-exec", "\"raw_exec\"")] {
            let (line, said) = only(&RULE, &job(driver));
            assert!(line == 4 && said.contains(meant), "{line}: {said}");
        }
        for driver in ["exec2", "podman", "containerd-driver", "lxc", "ecs", "docker2"] {
            assert!(lint([&RULE], &job(driver)).is_empty(), "{driver}");
        }
        on_release("1.11.3", &job("dokcer")).silent(&RULE);
    }
}
