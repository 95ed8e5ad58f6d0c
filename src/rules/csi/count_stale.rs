use crate::model::csi::{PluginCount, plugin_count};
use crate::parse::version::at_least;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Plugin;

pub const RULE: Rule = Rule {
    id: "csi-count-stale",
    title: "A CSI plugin's stored counts differ from what runs",
    fault: "Everything runs, yet the plugin shows something like \"Healthy 1, Expected 2\". Nomad \
        stores the expected count for each job, and an allocation that ends writes the count of \
        its own, older job version over it. Scheduling does not use that count today; tools that \
        wait for a healthy plugin hang on it. Up to 0.11.1 it made attaches fail with \"Device \
        path not provided\".",
    not_a_fault: "Counts that differ during a deployment. An expected count that agrees with the \
        job means that an instance is really down.",
    fix: "Make a new version of the job. Scaling it to its present count does that and restarts \
        nothing. Running the same file again does not help, nor does `nomad system reconcile \
        summaries`.",
    check: |cluster| {
        for_each::cluster(cluster, |cluster| {
            for_each::of(cluster.plugins()?, |plugin| check(cluster, plugin))
        })
    },
};

fn check(cluster: &Cluster, plugin: &Plugin) -> Seen<Vec<Fault>> {
    let stale = plugin_count(cluster, plugin)?.into_iter().filter(PluginCount::is_stale);
    Ok(stale.map(|plugin_count| fault(cluster, plugin, &plugin_count)).collect())
}

fn fault(cluster: &Cluster, plugin: &Plugin, plugin_count: &PluginCount) -> Fault {
    let PluginCount { side, stored, real, .. } = plugin_count;
    let miscounted: Vec<_> = plugin_count
        .by_job
        .iter()
        .filter_map(|(job, &(stored, real))| {
            Some((job, stored.filter(|&stored| stored != real)?, real))
        })
        .collect();
    let is_behind = |group: &&Group| miscounted.iter().any(|(job, ..)| **job == group.job_key());
    let group = *plugin_count.groups.iter().find(is_behind).unwrap_or(&plugin_count.groups[0]);
    let (job, blocks) = (
        group.job_key(),
        cluster.server_version().is_ok_and(|version| !at_least(version, [0, 11, 2])),
    );
    let meaning = match blocks {
        true => "on this Nomad that makes attaches fail with \"Device path not provided\"",
        false => {
            "on this Nomad scheduling is not affected, but tools that wait for a healthy plugin hang"
        }
    };
    let summary = format!(
        "CSI plugin \"{}\" shows {stored} {side}s healthy, and really has {real}",
        plugin.id
    );
    let subject = Subject::new(Kind::Plugin, &plugin.id).part(side);
    let fault =
        Fault::new(if blocks { Severity::Error } else { Severity::Warning }, subject, summary)
            .also([group])
            .note_while(plugin_count.is_fresh)
            .cause(format!(
                "nothing is down: Nomad kept an earlier count of {}; {meaning}",
                miscounted.first().map_or(&job, |(job, ..)| job)
            ))
            .seen(
                nomad::plugin(&plugin.id),
                format!("healthy {}, expected {}", stored.healthy, stored.expected),
            )
            .seen(
                nomad::allocs(),
                format!("{} of {} wanted run and are healthy", real.healthy, real.expected),
            );
    let fault = miscounted.iter().fold(fault, |fault, (job, stored, real)| {
        fault.seen(
            nomad::plugin(&plugin.id),
            format!("{stored} expected of {job}, which wants {real}"),
        )
    });
    match miscounted.iter().find(|(job, ..)| plugin_count.groups.iter().all(|group| group.job_key() != **job)) {
        _ if blocks => fault.fix(Risk::RestartsTasks, "upgrade to Nomad 0.11.2 or later; until then, purge every job of the plugin and run it again"),
        Some((gone, ..)) => fault.fix(Risk::Safe, format!("run {gone} once more with this plugin and count = 0, then remove it")),
        None if group.job.is_system() => fault.fix(Risk::RestartsTasks, format!("make a new version of {job}, by any change to its meta, so that Nomad counts it afresh")),
        None => fault
            .fix(Risk::Safe, "scale the job to its present count: that makes a new version, which is counted afresh")
            .command(job.command(&["job", "scale"], &[&job.id, &group.name, &group.count.to_string()])),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn scaled_down() -> Fixture {
        Fixture::recorded("csi-controller-count-2").later(60)
    }

    #[test]
    fn beside_a_young_instance_it_is_a_note_and_never_silent() {
        assert_eq!(scaled_down().fires(&RULE, &[]).severity, Severity::Warning);
        let mut patient = scaled_down();
        patient.scope.settle = jiff::SignedDuration::from_hours(1);
        assert_eq!(patient.fires(&RULE, &[]).severity, Severity::Note);
    }

    #[test]
    fn names_the_job_and_the_cure() {
        scaled_down().fires(
            &RULE,
            &[
                "1/2 controllers",
                "really has 1/1",
                "nomad job scale ebs-controller controller 1",
                "not affected",
            ],
        );
    }

    /// Edited into the shape of Nomad 0.11, which has no counts by job and no namespaces.
    #[test]
    fn on_nomad_0_11_it_breaks_attaches() {
        let old = scaled_down()
            .edit("nomad /v1/agent/self", |agent| {
                agent["config"]["Version"]["Version"] = "0.11.1".into()
            })
            .edit("nomad /v1/plugin/csi/", |plugin| {
                plugin.as_object_mut().unwrap().retain(|key, _| !key.ends_with("Jobs"))
            });
        assert_eq!(
            old.fires(&RULE, &["ebs-controller", "Device path not provided"]).severity,
            Severity::Error
        );
    }

    /// Edited: the count that a node which has left would leave behind.
    #[test]
    fn node_plugins_are_recounted_too() {
        let left = Fixture::recorded("csi-controller-count-3").later(60).edit(
            "nomad /v1/plugin/csi/",
            |plugin| {
                plugin["NodesExpected"] = 3.into();
                plugin["NodeJobs"]["default"]["ebs-nodes"]["Expected"] = 3.into();
            },
        );
        left.fires(&RULE, &["2/3 nodes", "3 expected of job \"ebs-nodes\", which wants 2"]);
    }

    #[test]
    fn a_controller_that_is_really_down_is_not_a_stale_count() {
        Fixture::recorded("csi-controller-down-1").later(60).silent(&RULE);
        Fixture::recorded("csi-controller-count-3").silent(&RULE);
    }
}
