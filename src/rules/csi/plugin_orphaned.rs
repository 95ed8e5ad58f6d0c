use crate::model::csi::plugin_count;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Plugin;

pub const RULE: Rule = Rule {
    id: "csi-plugin-orphaned",
    title: "A CSI plugin is listed, but no job runs it",
    fault: "The plugin's job changed `csi_plugin.id`, or no longer exists. Garbage collection \
        skips the plugin while the plugin still expects an instance. Volumes that name the plugin \
        cannot be used.",
    not_a_fault: "A plugin that expects no instances and has no volumes. The next garbage \
        collection removes that plugin.",
    fix: "For a service job, add a group with `count = 0` that names the old ID, and run the job. \
        Then remove the group, run the job again, and run `nomad system gc`. For a system job, run \
        the job once with the old ID, and then purge the job.",
    check: |cluster| {
        for_each::cluster(cluster, |cluster| {
            for_each::of(cluster.plugins()?, |plugin| check(cluster, plugin))
        })
    },
};

fn check(cluster: &Cluster, plugin: &Plugin) -> Seen<Option<Fault>> {
    let sides = plugin_count(cluster, plugin)?;
    if sides.iter().any(|side| !side.groups.is_empty() || side.real.healthy > 0) {
        return Ok(None);
    }
    let volumes = cluster.volumes_of(&plugin.id)?;
    let expecting = sides
        .iter()
        .flat_map(|side| &side.by_job)
        .filter(|(_, (stored, _))| *stored > Some(0))
        .map(|(job, _)| job);
    let jobs: std::collections::BTreeSet<_> = expecting.collect();
    if volumes.is_empty() && sides.iter().all(|side| side.stored.expected == 0) {
        return Ok(None);
    }
    let id = &plugin.id;
    let fault = Fault::warning(
        Subject::new(Kind::Plugin, id),
        format!("CSI plugin \"{id}\" is left behind: no job runs it"),
    )
    .also(jobs.iter().map(|job| Subject::new(Kind::Job, &job.id).in_namespace(&job.namespace)))
    .seen(nomad::plugin(id), format!("controllers {}, nodes {}", sides[0].stored, sides[1].stored))
    .explains([State::PluginDown(id.clone())]);
    if !volumes.is_empty() {
        let names = list(volumes.iter().map(|volume| &volume.id));
        let fault = fault.cause(format!(
            "no current job declares the plugin, but the plugin still has volumes: {names}"
        ));
        return Ok(Some(fault.fix(
            Risk::Safe,
            "run the plugin's job again with this plugin ID, or register the volumes with another \
             plugin",
        )));
    }
    let stored_jobs = all_seen(jobs.iter().map(|job| cluster.job(job)))?;
    let (risk, steps) = match stored_jobs.into_iter().flatten().find(|job| !job.stop) {
        Some(job) if job.is_system() => (
            Risk::RestartsTasks,
            vec![
                format!("run the job with id = \"{id}\" in its csi_plugin block"),
                "stop the job with -purge".into(),
                "run the job with the new ID again".into(),
                "run garbage collection".into(),
            ],
        ),
        _ => (
            Risk::Safe,
            vec![
                format!(
                    "in the job, copy the plugin's group under a new name. In the copy, set \
                     count = 0 and csi_plugin {{ id = \"{id}\" }}, and keep the other csi_plugin \
                     settings. Run the job"
                ),
                "remove the copy, and run the job again".into(),
                "run garbage collection".into(),
            ],
        ),
    };
    let fault = fault.cause(format!(
        "{} no longer declares this plugin ID. Nomad still expects an instance, so garbage \
         collection never removes the plugin",
        list(&jobs)
    ));
    Ok(Some(fault.fix_steps(risk, steps).command(["nomad", "system", "gc"])))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn names_the_old_id_and_its_job() {
        Fixture::recorded("csi-plugin-orphaned-1")
            .fires(&RULE, &["disks-old", "storage-driver", "count = 0"]);
    }

    #[test]
    fn a_plugin_whose_job_is_only_down_is_not_left_behind() {
        Fixture::recorded("csi-controller-down-1").silent(&RULE);
    }

    #[test]
    fn a_job_that_cannot_be_read_is_not_a_job_that_is_gone() {
        Fixture::recorded("csi-plugin-orphaned-1")
            .deny(nomad::job("storage-driver", "default"))
            .not_checked(&RULE);
    }
}
