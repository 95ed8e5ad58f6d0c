use crate::model::csi::plugin_count;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Plugin;

pub const RULE: Rule = Rule {
    id: "csi-plugin-orphaned",
    title: "A CSI plugin is listed, and no job runs it",
    fault: "Its job changed `csi_plugin.id`, or is gone. While the plugin still expects an \
        instance, garbage collection passes it over, and volumes that name it cannot be used.",
    not_a_fault: "A plugin that expects nothing and has no volumes, which the next collection \
        removes.",
    fix: "For a service job, add a group with `count = 0` that names the old ID, remove it again, \
        and run `nomad system gc`. A system job must run once with the old ID and be purged.",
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
        let fault =
            fault.cause(format!("no current job declares it, and it still has volumes: {names}"));
        return Ok(Some(fault.fix(
            Risk::Safe,
            "run its job again with this ID, or register the volumes with another plugin",
        )));
    }
    let runs = all_seen(jobs.iter().map(|job| cluster.job(job)))?;
    let (risk, fix) = match runs.into_iter().flatten().find(|job| !job.stop) {
        Some(job) if job.is_system() => (
            Risk::RestartsTasks,
            format!(
                "run the job with id = \"{id}\", stop it with -purge, run the new one, and collect"
            ),
        ),
        _ => (
            Risk::Safe,
            format!(
                "run that job with one more group, of count = 0, whose csi_plugin has id = \"{id}\"; run it again without, and collect"
            ),
        ),
    };
    let fault = fault.cause(format!(
        "{} no longer declares this ID, but Nomad still expects it, and so never collects it",
        list(&jobs)
    ));
    Ok(Some(fault.fix(risk, fix).command(["nomad", "system", "gc"])))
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
