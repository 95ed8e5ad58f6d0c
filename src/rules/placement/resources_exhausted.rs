use crate::model::placement::{Need, Resource};
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::nomad::NodeResources;

pub const RULE: Rule = Rule {
    id: "resources-exhausted",
    title: "The nodes do not have enough free CPU, memory, disk or devices",
    fault: "The nodes are full, because Nomad counts reserved resources and not actual usage. Or \
        the group is larger than every node, or than the part that a client's `reserved` block \
        leaves. Or a canary does not fit next to the running allocations. nclu says which case \
        applies. nclu does not simulate preemption.",
    not_a_fault: "Full nodes when no job is waiting. A batch job that has been queued for less \
        than an hour is a note.",
    fix: "Request fewer resources, stop another job, or add a node.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let (need, group) = (case.blame.need, case.group);
    let field = match need {
        Need::Resource(Resource::Cpu, _) => "Resources/CPU",
        Need::Resource(Resource::Memory, _) => "Resources/MemoryMB",
        Need::Resource(..) => "Resources",
        Need::Device(_) if case.blame.is_temporary() => "Resources/Devices",
        _ => return Ok(None),
    };
    let largest = group.tasks.iter().max_by_key(|task| {
        if field.ends_with("CPU") { task.resources.cpu } else { task.resources.memory_mb }
    });
    let path = match (need, largest) {
        (Need::Resource(Resource::Disk, _), _) | (_, None) => {
            format!("{}/EphemeralDisk", group.path())
        }
        (_, Some(task)) => format!("{}/Tasks/{}/{field}", group.path(), task.name),
    };
    let (summary, cause, fix) = if !case.blame.is_temporary() {
        (
            "can never fit",
            "one allocation needs more than any suitable node has, even when the node is empty",
            "request fewer resources, or add a larger node",
        )
    } else if case.placement.demand.canaries {
        (
            "has no room for a canary",
            "a canary runs at the same time as the old version, and the nodes are full",
            "make room for one more allocation, or deploy without canaries",
        )
    } else {
        (
            "does not fit now",
            "the nodes are full. Nomad counts reserved resources, not actual usage",
            "request fewer resources, stop another job, or add a node",
        )
    };
    // A full cluster is one fault, however many jobs wait.
    let shortage = match need {
        Need::Resource(resource, _)
            if case.blame.is_temporary() && !case.placement.demand.canaries =>
        {
            Some(resource)
        }
        _ => None,
    };
    let fault = case
        .fault(format!("{group} {summary}: each allocation needs {need}"))
        .with(shortage, |fault, resource| {
            let unit = resource.unit();
            fault.merge(resource, format!("jobs {{names}} do not fit now: too few {unit} are left"))
        })
        .cause(cause)
        .in_job_file(group.job, path)
        .fix(Risk::Safe, fix)
        .caused_by(case.blame.nodes.iter().map(|(row, _)| State::FingerprintWrong(row.id.clone())));
    let fault = blame_reserved(case, fault);
    let may_evict =
        group.job.proposed && case.blame.is_temporary() && case.cluster.preempts(group.job);
    Ok(Some(if may_evict {
        fault.likely().seen(nomad::scheduler(), "preemption is enabled, and may make room")
    } else {
        fault
    }))
}

/// Names `client.reserved` as the cause, if a node would be large enough without it.
fn blame_reserved(case: &UnmetNeed, fault: Fault) -> Fault {
    let &Need::Resource(resource, asked) = case.blame.need else { return fault };
    let amount = |resources: &NodeResources| match resource {
        Resource::Cpu => resources.cpu.cpu_shares,
        Resource::Memory => resources.memory.mb,
        Resource::Disk => resources.disk.mb,
        Resource::Cores | Resource::Allocations => 0,
    };
    let mut nodes =
        case.blame.nodes.iter().filter_map(|(row, _)| case.cluster.node_if_read(&row.id));
    let large_enough = nodes.find(|node| amount(&node.node_resources) >= asked);
    let Some(node) = large_enough.filter(|_| !case.blame.is_temporary()) else { return fault };
    let (reserved, total) = (amount(&node.reserved_resources), amount(&node.node_resources));
    let share = format!("{reserved} of {total} {}", resource.unit());
    fault
        .cause(format!(
            "client.reserved on {} keeps {share} for the host. Jobs get only the rest",
            node.name
        ))
        .seen(nomad::node(&node.id), format!("ReservedResources has {share}"))
        .fix(
            Risk::RestartsClient,
            "request fewer resources, or lower client.reserved and restart the client",
        )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn asking(megabytes: i64) -> Fixture {
        Fixture::recorded("placement-basics-7").edit_group("report-builder", |group| {
            group["Tasks"][0]["Resources"]["MemoryMB"] = megabytes.into()
        })
    }

    #[test]
    fn distinguishes_never_fitting_from_not_fitting_now() {
        asking(6000).fires(&RULE, &["can never fit", "6000 MB of memory", "4096 in total"]);
        asking(4096).fires(&RULE, &["does not fit now", "free of 4096"]);
    }

    #[test]
    fn what_fits_is_no_fault() {
        asking(3000).silent(&RULE);
    }

    #[test]
    fn from_1_9_2_a_task_keeps_the_mhz_of_its_cores_after_its_phase() {
        let on = |version: &str| {
            asking(32)
                .edit("nomad /v1/agent/self", |agent| {
                    agent["config"]["Version"]["Version"] = version.into()
                })
                .edit("nomad /v1/node/", |node| {
                    let cpu = &mut node["NodeResources"]["Cpu"];
                    (cpu["CpuShares"], cpu["TotalCpuCores"]) = (4000.into(), 2.into());
                    cpu["ReservableCpuCores"] = serde_json::json!([0, 1]);
                })
                .edit_group("report-builder", |group| {
                    let mut setup = group["Tasks"][0].clone();
                    (setup["Name"], setup["Resources"]["Cores"]) = ("setup".into(), 1.into());
                    setup["Lifecycle"] = serde_json::json!({"Hook": "prestart", "Sidecar": false});
                    group["Tasks"][0]["Resources"]["CPU"] = 2500.into();
                    group["Tasks"].as_array_mut().unwrap().push(setup);
                })
        };
        on("1.9.2").fires(&RULE, &["4500 MHz"]);
        on("1.9.1").silent(&RULE);
    }

    /// Edited: the node reserves most of its memory.
    #[test]
    fn reserved_is_the_cause_only_if_the_node_is_large_enough_without_it() {
        let reserving = |megabytes| {
            asking(megabytes).edit("nomad /v1/node/", |node| {
                node["ReservedResources"]["Memory"]["MemoryMB"] = 4000.into()
            })
        };
        reserving(256).fires(&RULE, &["client.reserved on node-1 keeps 4000 of 4096"]);
        reserving(6000).fires(&RULE, &["more than any suitable node has"]);
    }
}
