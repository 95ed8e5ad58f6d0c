use crate::model::csi::{PluginCount, plugin_count};
use crate::parse::version::at_least;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Plugin;

pub const RULE: Rule = Rule {
    id: "csi-count-stale",
    title: "A CSI plugin's stored counts differ from the running instances",
    fault: "All instances run, but the plugin shows counts such as \"Healthy 1, Expected 2\". \
        Nomad stores an expected count for each job. When an allocation ends, Nomad overwrites \
        that count with the count of the allocation's older job version. Current Nomad versions do \
        not use the count for scheduling, but tools that wait for a healthy plugin hang. Up to \
        Nomad 0.11.1, a stale count made volume attachments fail with \"Device path not \
        provided\".",
    not_a_fault: "Counts that differ during a deployment. If the expected count agrees with the \
        job, an instance is really down.",
    fix: "Create a new version of the job. Scaling the job to its current count creates a new \
        version and restarts nothing. Running the same job file again does not help. `nomad system \
        reconcile summaries` does not help either.",
    check: |cluster| {
        for_each::whole_cluster(cluster, |cluster| {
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
    let is_miscounted =
        |group: &&Group| miscounted.iter().any(|(job, ..)| **job == group.job_key());
    let group = *plugin_count.groups.iter().find(is_miscounted).unwrap_or(&plugin_count.groups[0]);
    let (job, breaks_attach) = (
        group.job_key(),
        cluster.server_version().is_ok_and(|version| !at_least(version, [0, 11, 2])),
    );
    let impact = match breaks_attach {
        true => {
            "On this Nomad version, the stale count makes volume attachments fail with \"Device \
             path not provided\""
        }
        false => {
            "On this Nomad version, scheduling is not affected, but tools that wait for a healthy \
             plugin hang"
        }
    };
    let summary = format!(
        "CSI plugin \"{}\" shows {stored} {side}s healthy, but really has {real}",
        plugin.id
    );
    let subject = Subject::new(Kind::Plugin, &plugin.id).part(side);
    let fault = Fault::new(
        if breaks_attach { Severity::Error } else { Severity::Warning },
        subject,
        summary,
    )
    .also([group])
    .note_while(plugin_count.is_fresh)
    .cause(format!(
        "nothing is down. Nomad kept an old count for {}. {impact}",
        miscounted.first().map_or(&job, |(job, ..)| job)
    ))
    .seen(
        nomad::plugin(&plugin.id),
        format!("healthy {}, expected {}", stored.healthy, stored.expected),
    )
    .seen(
        nomad::allocs(),
        format!("{} of {} wanted instances are running and healthy", real.healthy, real.expected),
    );
    let fault = miscounted.iter().fold(fault, |fault, (job, stored, real)| {
        fault.seen(
            nomad::plugin(&plugin.id),
            format!("Nomad expects {stored} from {job}, but the job wants {real}"),
        )
    });
    match miscounted
        .iter()
        .find(|(job, ..)| plugin_count.groups.iter().all(|group| group.job_key() != **job))
    {
        _ if breaks_attach => fault.fix(
            Risk::RestartsTasks,
            "upgrade to Nomad 0.11.2 or later. Until then, purge every job of the plugin and run \
             the jobs again",
        ),
        Some((gone, ..)) => fault.fix(
            Risk::Safe,
            format!("run {gone} once more with this plugin and count = 0, then remove the job"),
        ),
        None if group.job.is_system() => fault.fix(
            Risk::Safe,
            format!(
                "change anything in the meta block of {job}, and run the job. Nomad recounts the \
                 instances for the new job version"
            ),
        )
        .edit_job(group.job, "Meta", Edit::set(json!({"recount": group.job.version.to_string()}))),
        None => fault
            .fix(
                Risk::Safe,
                "scale the job to its current count. Scaling creates a new job version, and Nomad \
                 then recounts the instances",
            )
            .command(
                job.command(&["job", "scale"], &[&job.id, &group.name, &group.count.to_string()]),
            ),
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
    fn a_recently_placed_instance_makes_the_fault_a_note() {
        assert_eq!(scaled_down().fires(&RULE, &[]).severity, Severity::Warning);
        let mut patient = scaled_down();
        patient.scope.settle = jiff::SignedDuration::from_hours(1);
        assert_eq!(patient.fires(&RULE, &[]).severity, Severity::Note);
    }

    #[test]
    fn names_the_job_and_the_fix() {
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

    /// Edited: the count that remains after a node has left.
    #[test]
    fn node_plugins_are_recounted_too() {
        let left = Fixture::recorded("csi-controller-count-3").later(60).edit(
            "nomad /v1/plugin/csi/",
            |plugin| {
                plugin["NodesExpected"] = 3.into();
                plugin["NodeJobs"]["default"]["ebs-nodes"]["Expected"] = 3.into();
            },
        );
        left.fires(&RULE, &["2/3 nodes", "expects 3 from job \"ebs-nodes\", but the job wants 2"]);
    }

    #[test]
    fn a_controller_that_is_really_down_is_not_a_stale_count() {
        Fixture::recorded("csi-controller-down-1").later(60).silent(&RULE);
        Fixture::recorded("csi-controller-count-3").silent(&RULE);
    }
}
