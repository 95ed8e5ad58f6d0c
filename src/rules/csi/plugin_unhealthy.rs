use crate::model::csi::{PluginCount, plugin_count};
use crate::model::placement::{CsiProblem, Need};
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::nomad::Plugin;

pub const RULE: Rule = Rule {
    id: "csi-plugin-unhealthy",
    title: "A CSI plugin is down, or is missing where a volume needs it",
    fault: "The plugin has fewer healthy instances than its jobs want. Or a job waits for a \
        volume, because the plugin has no healthy controller, or because no suitable node has a \
        healthy node plugin below its volume limit.",
    not_a_fault: "A plugin that is missing only on nodes that do not need it. A stale count.",
    fix: "Fix the plugin's job. If the task runs but the plugin stays unhealthy, compare the path \
        of the plugin's socket with `mount_dir`.",
    check,
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let down = for_each::whole_cluster(cluster, |cluster| {
        for_each::of(cluster.plugins()?, |plugin| check_instances(cluster, plugin))
    });
    Ok([down?, for_each_unmet_need(cluster, check_waiting_job)?].concat())
}

fn check_instances(cluster: &Cluster, plugin: &Plugin) -> Seen<Vec<Fault>> {
    let id = &plugin.id;
    let fault = |PluginCount {
                     side, stored, real, running, groups, is_changing, is_fresh, ..
                 }: PluginCount| {
        let volumes = cluster.volumes_of(id).unwrap_or_default();
        let volumes = (!volumes.is_empty()).then(|| list(volumes.iter().map(|volume| &volume.id)));
        let severity = if real.healthy == 0 { Severity::Error } else { Severity::Warning };
        let keys = || groups.iter().map(|&group| group.into());
        let job = groups[0].job_key();
        Fault::new(
            severity,
            Subject::new(Kind::Plugin, id).part(side),
            format!("CSI plugin \"{id}\" has {real} {side}s healthy"),
        )
        .also(groups.iter().copied())
        .cause_not_found(
            "the plugin's allocations run, but Nomad does not see a healthy plugin in each",
            ["a stale count", "an allocation that is down"],
        )
        .with((running < real.expected).then_some(running), |fault, running| {
            let wanted = count(real.expected as usize, "allocation");
            fault.cause(format!("{} runs only {running} of {wanted}", list(&groups)))
        })
        .seen(
            nomad::plugin(id),
            format!("healthy {}, expected {}", stored.healthy, stored.expected),
        )
        .with(volumes, |fault, volumes| {
            fault.seen(nomad::volumes(), format!("these volumes depend on the plugin: {volumes}"))
        })
        .fix(
            Risk::Safe,
            "fix the plugin's job. If the task is running, compare the path of the plugin's \
                 socket with mount_dir",
        )
        .look(job.command(&["job", "status"], &[&job.id]))
        .note_while(is_changing || is_fresh)
        .caused_by(keys().map(State::NotRunning).chain(keys().map(State::TasksCannotRun)))
        .explains([State::PluginDown(id.clone())])
    };
    Ok(plugin_count(cluster, plugin)?.into_iter().filter(PluginCount::is_down).map(fault).collect())
}

fn check_waiting_job(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let Need::CsiVolume { id, plugin, problem } = case.blame.need else { return Ok(None) };
    let (cause, fix) = match problem {
        CsiProblem::ControllerDown => (
            "the volume cannot be scheduled while its plugin has no healthy instance".to_owned(),
            "fix the plugin's controller job",
        ),
        CsiProblem::NodePlugin => (
            format!("no suitable node can mount the volume: {}", case.blame.nodes[0].1.has),
            "run the node plugin on these nodes, or correct the volume's plugin_id",
        ),
        _ => return Ok(None),
    };
    let fault = case
        .fault(format!("{} waits for volume \"{id}\" of CSI plugin \"{plugin}\"", case.group))
        .also([Subject::new(Kind::Plugin, plugin)])
        .cause(cause)
        .in_job_file(case.group.job, format!("{}/Volumes", case.group.path()))
        .underlining(id, None)
        .fix(Risk::Safe, fix)
        .caused_by([State::PluginDown(plugin.clone())]);
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_dead_controller_is_one_finding_with_the_volume_and_the_job_that_wait() {
        let controller_down = Fixture::recorded("csi-controller-down-1").later(60);
        assert_eq!(controller_down.faults(&RULE).len(), 2);
        let findings = controller_down.findings();
        let problems: Vec<_> =
            findings.iter().filter(|finding| finding.severity > Severity::Note).collect();
        let [problem] = problems[..] else { panic!("{problems:#?}") };
        let effects: Vec<_> = problem
            .effects
            .iter()
            .filter(|effect| effect.rule == RULE.id)
            .map(|effect| &effect.summary)
            .collect();
        assert_eq!(
            effects,
            [
                "CSI plugin \"disks\" has 0/1 controllers healthy",
                "job \"books\" waits for volume \"ledger-data\" of CSI plugin \"disks\""
            ]
        );
    }

    #[test]
    fn a_stale_count_is_no_dead_controller() {
        Fixture::recorded("csi-controller-count-2").later(60).silent(&RULE);
    }

    /// Edited: the allocations run, but no node plugin is healthy.
    #[test]
    fn a_plugin_that_runs_and_is_unhealthy_has_no_known_cause() {
        let fault = Fixture::recorded("csi-controller-count-3")
            .later(60)
            .edit("nomad /v1/plugin/csi/", |plugin| {
                let instances = plugin["Nodes"].as_object_mut().unwrap().values_mut();
                instances.for_each(|instance| instance["Healthy"] = false.into());
            })
            .fires(&RULE, &["0/2 nodes"]);
        assert!(fault.ruled_out.is_some());
    }
}
