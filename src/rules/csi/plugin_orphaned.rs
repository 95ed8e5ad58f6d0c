use crate::model::csi::plugin_count;
use crate::rules::prelude::*;
use crate::snapshot::nomad::{Job, Plugin};

pub const RULE: Rule = Rule {
    id: "csi-plugin-orphaned",
    title: "A CSI plugin is listed, but no job runs it",
    fault: "The plugin's job changed `csi_plugin.id`, or no longer exists. Garbage collection \
        skips the plugin while the plugin still expects an instance. Volumes that name the plugin \
        cannot be used.",
    not_a_fault: "A plugin that expects no instances and has no volumes. The next garbage \
        collection removes that plugin.",
    fix: "For a service job, add a group with `count = 0` that names the old ID, and run the job. \
        Then remove the group, and run the job again. For a system job, run the job once with the \
        old ID, and then purge the job. The next garbage collection removes the plugin.",
    check: |cluster| {
        for_each::whole_cluster(cluster, |cluster| {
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
    let fault = fault.cause(format!(
        "{} no longer declares this plugin ID. Nomad still expects an instance, so garbage \
         collection never removes the plugin",
        list(&jobs)
    ));
    let fault = fault.fix(
        Risk::Safe,
        format!(
            "run one version of the job that has the plugin ID \"{id}\" with count = 0, or purge a \
             system job while it has that ID. The next garbage collection then removes the plugin"
        ),
    );
    let resets = stored_jobs.into_iter().flatten().filter(|job| !job.stop).flat_map(|job| {
        let [controllers, nodes] = sides
            .each_ref()
            .map(|side| side.by_job.get(&job.into()).is_some_and(|(stored, _)| *stored > Some(0)));
        let kind = if !nodes {
            "controller"
        } else if controllers {
            "monolith"
        } else {
            "node"
        };
        resetting_count(job, id, kind).unwrap_or_default()
    });
    Ok(Some(fault.steps(resets)))
}

/// The steps after which Nomad expects no instance of the plugin from this job.
fn resetting_count(job: &Job, id: &str, kind: &str) -> Option<Vec<Step>> {
    const GROUP: &str = "retired-plugin";
    let tasks = Group::all_of(job).flat_map(|it| it.spec.tasks.iter().map(move |task| (it, task)));
    let (group, task) = tasks.min_by_key(|(_, task)| task.csi_plugin.is_none())?;
    let (edit, run) = (|path: &str, edit| Step::edit_job(job, path, edit), Step::run_job(job));
    // A system job has no count.
    if job.is_system() {
        let path = format!("{}/Tasks/{}/CSIPluginConfig", group.path(), task.name);
        let with_id = |id: &str| edit(&path, Edit::set(json!({"id": id})));
        let purge = group.job_key().command(&["job", "stop"], &["-purge", &job.id]);
        let (purge, new_id) =
            (Step::run(Risk::RestartsTasks, purge), &task.csi_plugin.as_ref()?.id);
        return Some(vec![with_id(id), run.clone(), purge, with_id(new_id), run]);
    }
    let plugin = json!({"id": id, "type": kind, "mount_dir": "/csi"});
    let retired = json!({"count": 0, "task plugin": {"driver": task.driver, "csi_plugin": plugin}});
    Some(vec![
        edit("", Edit::add(json!({format!("group {GROUP}"): retired}))),
        run.clone(),
        edit(&format!("TaskGroups/{GROUP}"), Edit::remove()),
        run,
    ])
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

    /// Edited: the job is a system job.
    #[test]
    fn a_system_job_is_purged_while_it_has_the_old_id() {
        Fixture::recorded("csi-plugin-orphaned-1")
            .edit("nomad /v1/job/storage-driver?", |job| job["Type"] = "system".into())
            .fires(&RULE, &["nomad job stop -purge storage-driver"]);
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
