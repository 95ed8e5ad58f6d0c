use itertools::Itertools;

use super::{step, with_fates};
use crate::model::what_if::LostPlugin;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "what-if-plugin-lost",
    title: "A CSI plugin whose volumes are in use would stop",
    fault: "The step takes away a plugin's last controller, or its node plugin on a node where a \
            volume is mounted. Running tasks keep their mounts, but Nomad cannot attach or detach \
            the volumes, so those tasks can neither restart elsewhere nor be updated.",
    not_a_fault: "A plugin whose volumes no running job uses. A controller that Nomad can move.",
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
    let LostPlugin { id, side, group, users } = lost;
    let jobs = users.iter().map(|(group, _)| group.job_key()).unique().collect_vec();
    let summary = format!(
        "{} would take away CSI plugin \"{id}\", whose volumes are in use",
        step(cluster, Some(*group))
    );
    let volumes = list(users.iter().map(|(_, volume)| format!("\"{}\"", volume.id)).unique());
    let proposed = cluster.current_job(&group.job_key()).ok().flatten().filter(|job| job.proposed);
    let fault = Fault::error(Subject::new(Kind::Plugin, id), &summary)
        .also([*group])
        .merge(id, &summary)
        .cause("no other allocation would run the plugin for these volumes")
        .seen(nomad::plugin(id), format!("{group} runs the {side} plugin"))
        .seen(nomad::volumes(), format!("volumes in use: {volumes}"))
        .fix(Risk::Safe, format!("first run the plugin in another job, or stop {}", list(&jobs)))
        .same_cause(())
        .with(proposed, |fault, job| fault.in_job_file(job, group.path()))
        .explains([State::PluginDown((*id).to_owned())])
        .caused_by([State::Unplaced((*group).into())]);
    (!jobs.is_empty()).then_some(fault)
}
