use itertools::Itertools;

use super::{step, with_fates};
use crate::model::what_if::LostPlugin;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "what-if-plugin-lost",
    title: "A CSI plugin that has volumes would stop",
    fault: "The step takes away a plugin's last controller, or its node plugin on a node where a \
            volume is mounted. Running tasks keep their mounts, but Nomad cannot attach or detach \
            the volumes, so those tasks can neither restart elsewhere nor be updated.",
    not_a_fault: "A plugin without volumes. A controller that Nomad can move. The finding is a \
                  warning if no job uses the volumes.",
    fix: "First stop the jobs that use the volumes, or run the plugin in another job.",
    check: |cluster| {
        with_fates(cluster, |fates| {
            Ok(LostPlugin::all(cluster, fates)?
                .iter()
                .filter_map(|it| check(cluster, it))
                .collect())
        })
    },
};

fn check(cluster: &Cluster, lost: &LostPlugin) -> Option<Fault> {
    let LostPlugin { id, side, group, volumes, users } = lost;
    let jobs = users.iter().map(|(group, _)| group.job_key()).unique().collect_vec();
    let (severity, other_way) = match jobs.is_empty() {
        true => (Severity::Warning, "deregister the volumes".to_owned()),
        false => (Severity::Error, format!("stop {}", list(&jobs))),
    };
    let step = step(cluster, Some(*group));
    let summary = format!("{step} would make the volumes of CSI plugin \"{id}\" unusable");
    let names = list(volumes.iter().map(|volume| format!("\"{}\"", volume.id)));
    let proposed = cluster.current_job(&group.job_key()).ok().flatten().filter(|job| job.proposed);
    let fault = Fault::new(severity, Subject::new(Kind::Plugin, id), &summary)
        .also([*group])
        .merge(id, &summary)
        .cause("no other allocation would run the plugin for these volumes")
        .seen(nomad::plugin(id), format!("{group} runs the {side} plugin"))
        .seen(nomad::volumes(), format!("the volumes are {names}"))
        .fix(Risk::Safe, format!("first run the plugin in another job, or {other_way}"))
        .with(proposed, |fault, job| fault.in_job_file(job, group.path()))
        .explains([State::PluginDown((*id).to_owned())])
        .caused_by([State::Unplaced((*group).into())]);
    (!volumes.is_empty()).then_some(fault)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Its controller is down, and the job `books` waits for a volume.
    fn recorded() -> Fixture {
        Fixture::recorded("csi-controller-down-1")
    }

    #[test]
    fn the_last_node_plugin_is_needed_while_there_are_volumes() {
        let stopped = recorded().stopping("ebs-nodes");
        stopped.fires(&RULE, &["\"disks\"", "\"ledger-data\"", "stop job \"books\""]);
        stopped.fires(&crate::rules::what_if::user_affected::RULE, &["\"books\" could not mount"]);
        stopped.answer(nomad::volumes(), json!([])).silent(&RULE);
    }

    #[test]
    fn a_controller_that_is_down_already_is_not_missed() {
        recorded().stopping("ebs-controller").silent(&RULE);
    }

    #[test]
    fn a_new_version_must_keep_the_plugin() {
        let file = |id: &str| {
            let plugin = format!("csi_plugin {{\nid = \"{id}\"\ntype = \"node\"\n}}");
            let task = format!("task \"plugin\" {{\ndriver = \"java\"\n{plugin}\n}}");
            recorded()
                .next_version(&format!("job \"ebs-nodes\" {{\ngroup \"node\" {{\n{task}\n}}\n}}"))
        };
        file("disks").silent(&RULE);
        file("disks-2").fires(&RULE, &["the new version of job \"ebs-nodes\""]);
    }
}
