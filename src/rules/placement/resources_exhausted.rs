use itertools::Itertools;

use crate::facts::JobKey;
use crate::model::placement::{Blame, Need, Resource, may_evict};
use crate::model::settings::AgentSettings;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::nomad::{Node, Task};
use crate::text::prose::plain;

pub const RULE: Rule = Rule {
    id: "resources-exhausted",
    title: "The nodes do not have enough free CPU, memory, disk or devices",
    fault: "The nodes are full, because Nomad counts reserved resources and not actual usage. Or \
        the group is larger than every node, or than the part that a client's `reserved` block \
        leaves. Or a canary does not fit next to the running allocations. nclu says which case \
        applies. If a job file fits only by preemption, `lint` warns, and names the jobs that \
        could be evicted.",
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
    let victims = case.placement.evictions(case.cluster, group).unwrap_or_default();
    if !victims.is_empty() {
        return Ok(Some(evicting(case, &victims).in_job_file(group.job, path)));
    }
    let (summary, cause, fix) = if !case.blame.is_temporary() {
        (
            "can never fit",
            "one allocation needs more than any suitable node has, even when the node is empty",
            "request fewer resources, or add a larger node",
        )
    } else if case.placement.demand.canaries {
        (
            "has no room for a canary",
            "the update block has canary, so a new allocation runs at the same time as the old \
             version. The nodes are full",
            "deploy without canaries, or make room for one more allocation",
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
        .with(shares(group, need), |fault, text| {
            fault.seen(nomad::job(&group.job.id, &group.job.namespace), text)
        })
        .fix(Risk::Safe, fix)
        .caused_by(case.blame.nodes.iter().map(|(row, _)| State::FingerprintWrong(row.id.clone())));
    let fault = match (need, reserving_node(case.cluster, &case.blame)) {
        (_, Some(node)) => return Ok(blame_reserved(case, node, fault)),
        (&Need::Resource(resource, _), _) if case.blame.is_temporary() => {
            with_users(case, resource, fault)?
        }
        (&Need::Resource(resource, asked), _) => {
            let edit = smaller_request(case, resource, asked, largest);
            let fault = fault.with(edit, |fault, edit| fault.step_in_job(group.job, edit));
            with_total(case, resource, fault)
        }
        _ => fault,
    };
    let needs_no_canary = case.blame.is_temporary() && case.placement.demand.canaries;
    let fault = match needs_no_canary && fault.fix.steps.is_empty() {
        true => case.without_canaries(fault),
        false if fault.fix.steps.is_empty() => fault.step(make_room(case)),
        false => fault,
    };
    let may_preempt =
        group.job.proposed && case.blame.is_temporary() && case.cluster.preempts(group.job);
    Ok(Some(if may_preempt {
        fault.likely().seen(nomad::scheduler(), "preemption is enabled, and may make room")
    } else {
        fault
    }))
}

fn evicting(case: &UnmetNeed, victims: &[JobKey]) -> Fault {
    let (need, group) = (case.blame.need, case.group);
    let summary = format!("{group} would evict jobs of a lower priority: it needs {need}");
    Fault { severity: Severity::Warning, ..case.fault(summary) }
        .cause(format!(
            "the nodes are full, and preemption is enabled. The scheduler chooses what to evict \
             from {}",
            list(victims)
        ))
        .seen(nomad::scheduler(), format!("preemption is enabled for {} jobs", group.job.r#type))
        .fix(Risk::Safe, "request fewer resources or add a node, unless those jobs may stop")
}

fn make_room(case: &UnmetNeed) -> Step {
    let (need, nodes) = (case.blame.need, case.node_names());
    let text = match case.blame.is_temporary() {
        true => format!("add a node with {need}, or stop or shrink another job on {nodes}"),
        false => format!("add a node with at least {need}"),
    };
    Step::by_hand(Risk::Safe, text)
}

/// The edit that asks for the most that lets every waiting allocation fit. If that is less than
/// half of the request, the task would hardly run with so little, and the amount is a blank.
fn smaller_request(
    case: &UnmetNeed,
    resource: Resource,
    asked: i64,
    largest: Option<&Task>,
) -> Option<Step> {
    const AMOUNT: &str = "<AMOUNT>";
    let (group, task) = (case.group, largest?);
    let of_task = format!("Tasks/{}/Resources", task.name);
    let (block, key, own) = match resource {
        Resource::Cpu if task.resources.cores == 0 => (of_task, "cpu", task.resources.cpu),
        Resource::Memory => (of_task, "memory", task.resources.memory_mb),
        Resource::Cores if task.resources.cores > 0 => (of_task, "cores", task.resources.cores),
        Resource::Disk => ("EphemeralDisk".to_owned(), "size", asked),
        _ => return None,
    };
    let free = case.blame.nodes.iter().filter_map(|(_, unmet)| unmet.free);
    // Each node has less than the request, so with half of the request a node takes one allocation.
    let wanted = case.placement.demand.wanted.unwrap_or(case.blame.nodes.len());
    let fitting = free.sorted().rev().nth(wanted.checked_sub(1)?)?;
    let amount = own - (asked - fitting);
    let value = if amount > own / 2 { json!(amount) } else { json!(AMOUNT) };
    let path = format!("{}/{block}", group.path());
    let edit = Step::edit_job(group.job, &path, Edit::set(json!({key: value})));
    (amount > 0)
        .then(|| edit.blank_if_used(AMOUNT, format!("what is really needed, up to {amount}")))
}

/// The settings that add up to a need, unless that is one task's own number.
fn shares(group: Group, need: &Need) -> Option<String> {
    let (key, amount): (_, fn(&Task) -> i64) = match need {
        Need::Resource(Resource::Cpu, _) => ("cpu", |task| task.resources.cpu),
        Need::Resource(Resource::Memory, _) => ("memory", |task| task.resources.memory_mb),
        Need::Resource(Resource::Cores, _) => ("cores", |task| task.resources.cores),
        Need::Resource(Resource::Disk, _) => {
            return Some(format!("ephemeral_disk has size = {}", group.ephemeral_disk.size_mb));
        }
        _ => return None,
    };
    let tasks = group.tasks.iter().filter(|task| amount(task) > 0);
    let tasks = tasks.sorted_by_key(|task| std::cmp::Reverse(amount(task)));
    let shares = tasks.map(|task| format!("task \"{}\" has {key} = {}", task.name, amount(task)));
    (group.tasks.len() > 1).then(|| list(shares))
}

/// How much of a resource a node has, and how much of that it keeps for the host.
fn total_and_reserved(node: &Node, resource: Resource) -> (i64, i64) {
    let (all, reserved) = (&node.node_resources, &node.reserved_resources);
    match resource {
        Resource::Cpu => (all.cpu.cpu_shares, reserved.cpu.cpu_shares),
        Resource::Memory => (all.memory.mb, reserved.memory.mb),
        Resource::Disk => (all.disk.mb, reserved.disk.mb),
        Resource::Cores => {
            let cores = all.cpu.reservable_cpu_cores.iter().chain(&reserved.cpu.reserved_cores);
            (cores.unique().count() as i64, reserved.cpu.reserved_cores.len() as i64)
        }
        Resource::Allocations => (node.node_max_allocs as i64, 0),
    }
}

/// `500 of 4096 MB of memory`, if the node reserves any of the resource.
fn reserved_share(node: &Node, resource: Resource) -> Option<String> {
    let (total, reserved) = total_and_reserved(node, resource);
    (reserved > 0).then(|| format!("{reserved} of {total} {}", resource.unit()))
}

/// A node that is too small only because of `client.reserved`.
fn reserving_node<'s>(cluster: &Cluster<'s>, blame: &Blame) -> Option<&'s Node> {
    let &Need::Resource(resource, asked) = blame.need else { return None };
    let mut nodes = blame.nodes.iter().filter_map(|(row, _)| cluster.node_if_read(&row.id));
    nodes.find(|node| !blame.is_temporary() && total_and_reserved(node, resource).0 >= asked)
}

/// One `reserved` block is one fault, so only the first of the needs that it blocks reports it.
fn blame_reserved(case: &UnmetNeed, node: &Node, fault: Fault) -> Option<Fault> {
    let is_same = |it: &Blame| reserving_node(case.cluster, it).is_some_and(|it| it.id == node.id);
    let blames = case.placement.blame().into_iter().filter(is_same).collect_vec();
    let needs = blames.iter().map(|it| it.need).collect_vec();
    let (_, others) = needs.split_first().filter(|(first, _)| **first == case.blame.need)?;
    let resources = [Resource::Cpu, Resource::Cores, Resource::Memory, Resource::Disk];
    let shares = list(resources.into_iter().filter_map(|it| reserved_share(node, it)));
    let keys = ["cpu", "cores", "memory", "disk"].map(|key| format!("client.reserved.{key}"));
    let summary = format!("{} can never fit: each allocation needs {}", case.group, list(&needs));
    let other_cases = blames.into_iter().skip(1).map(|blame| UnmetNeed { blame, ..*case });
    let fault = other_cases.fold(fault, |fault, other| other.with_what_nodes_have(fault));
    let fault = Fault { summary: plain(summary), ..fault }
        .also(others.iter().map(|need| Subject::from(case.group).part(need)))
        .merge(&node.id, "jobs {names} can never fit, because client.reserved leaves too little")
        .cause(format!(
            "client.reserved on {} keeps {shares} for the host. Jobs get only the rest",
            node.name
        ))
        .seen(nomad::node(&node.id), format!("ReservedResources has {shares}"))
        .set_by(&AgentSettings::of_nearby_node(case.cluster, &node.id, &node.name), keys)
        .fix(Risk::Safe, "lower client.reserved, and restart the client");
    let agent = AgentSteps::of_node(case.cluster, &node.id, &node.name);
    let edits = needs.iter().filter_map(|need| lower_reserved(&agent, node, need));
    Some(fault.steps(edits).step(agent.restart()))
}

/// The host keeps a tenth, so that other jobs fit too, or less if this need takes more.
fn lower_reserved(agent: &AgentSteps, node: &Node, need: &Need) -> Option<Step> {
    let &Need::Resource(resource, asked) = need else { return None };
    let (total, _) = total_and_reserved(node, resource);
    let key = match resource {
        Resource::Cpu => "cpu",
        Resource::Memory => "memory",
        Resource::Disk => "disk",
        _ => {
            let text = format!("list at most {} cores in client.reserved.cores", total - asked);
            return Some(Step::by_hand(Risk::Safe, text).on(agent.place.clone()));
        }
    };
    Some(agent.set(&format!("client.reserved.{key}"), (total / 10).min(total - asked)))
}

/// Adds the settings that decide the size of the largest node.
fn with_total(case: &UnmetNeed, resource: Resource, fault: Fault) -> Fault {
    let nodes = case.blame.nodes.iter().filter_map(|(row, _)| case.cluster.node_if_read(&row.id));
    let Some(node) = nodes.max_by_key(|node| total_and_reserved(node, resource).0) else {
        return fault;
    };
    let keys: &[&str] = match resource {
        Resource::Cpu => &["client.cpu_total_compute"],
        Resource::Cores => &["client.reservable_cores"],
        Resource::Memory => &["client.memory_total_mb"],
        Resource::Disk => {
            &["client.disk_free_mb", "client.disk_total_mb", "client.alloc_dir", "data_dir"]
        }
        Resource::Allocations => &[],
    };
    let settings = AgentSettings::of_node(case.cluster, node);
    let Some(key) = keys.iter().find(|key| settings.value(key).is_some()) else { return fault };
    let cause = format!("{}. On {}, {key} decides the total", fault.cause, node.name);
    fault.cause(cause).set_by(&settings, [key])
}

/// Adds what takes the room on the first full node, and the settings that keep it so.
fn with_users(case: &UnmetNeed, resource: Resource, fault: Fault) -> Seen<Fault> {
    let (cluster, job) = (case.cluster, case.group.job);
    let node = cluster.node(&case.blame.nodes[0].0.id)?;
    let allocs = cluster.allocs_on(&node.id)?.into_iter().filter(|alloc| !alloc.has_ended());
    let users = allocs.map(JobKey::from).sorted().dedup().collect_vec();
    let fault = fault
        .with(users.first(), |fault, _| {
            fault.seen(nomad::allocs(), format!("{} runs {}", node.name, list(&users)))
        })
        .with(reserved_share(node, resource), |fault, share| {
            let text = format!("client.reserved on {} keeps {share}", node.name);
            fault.seen(nomad::node(&node.id), text)
        });
    if resource == Resource::Allocations {
        let more = case.placement.demand.wanted.unwrap_or(1);
        let agent = AgentSteps::of_node(cluster, &node.id, &node.name);
        let limit = agent.set("client.node_max_allocs", node.node_max_allocs + more);
        let fault = fault
            .cause("client.node_max_allocs limits the number of allocations on the nodes")
            .fix(Risk::Safe, "raise client.node_max_allocs, and restart the client")
            .steps([limit, agent.restart()]);
        return Ok(case.with_settings(fault, &["client.node_max_allocs"]));
    }
    // A question about some jobs has not read the other jobs.
    let may_read_jobs = fault.is_problem() && !cluster.scope.is_about_jobs();
    let minor = users.iter().filter(|_| may_read_jobs).find(|user| {
        let other = cluster.job(user).ok().flatten();
        other.is_some_and(|it| may_evict(job, it))
    });
    let is_off = || cluster.get(nomad::scheduler()).is_ok() && !cluster.preempts(job);
    Ok(fault.with(minor.filter(|_| is_off()), |fault, minor| {
        let text =
            format!("{minor} has a lower priority, but preemption is off for {} jobs", job.r#type);
        fault.seen(nomad::scheduler(), text)
    }))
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

    #[test]
    fn one_reserved_block_is_one_fault_with_its_lines() {
        let fault = Fixture::recorded("node-settings-1")
            .fires(&RULE, &["MHz of cpu and 256 MB of memory", "site.hcl:", "reserved.memory"]);
        assert_eq!(fault.subjects.iter().filter(|it| it.kind == Kind::Job).count(), 2);
        for left in ["cpu on worker-1: 0 in total", "memory on worker-1: 96 in total"] {
            assert!(fault.evidence.iter().any(|seen| seen.text.contains(left)), "{left}");
        }
    }

    #[test]
    fn names_the_setting_that_decides_the_total() {
        asking(6000).fires(&RULE, &["client.memory_total_mb decides", "nomad.hcl:"]);
    }

    /// Edited: the waiting job has a higher priority than the running jobs.
    #[test]
    fn says_when_preemption_would_make_room() {
        asking(4096)
            .edit("nomad /v1/job/report-builder?", |job| job["Priority"] = 80.into())
            .fires(&RULE, &["preemption is off for service jobs"]);
    }

    /// Edited: service jobs may preempt. The running jobs have priority 50.
    #[test]
    fn a_job_file_that_fits_by_preemption_names_the_jobs_to_evict() {
        use crate::rules::placement::job_blocked;
        let file = |priority: i64, is_enabled: bool| {
            let group = "constraint {\nattribute = \"${node.unique.name}\"\nvalue = \"node-2\"\n}\n\
                task \"main\" {\ndriver = \"raw_exec\"\nresources { memory = 4090 }\n}";
            let job =
                format!("job \"big\" {{\npriority = {priority}\ngroup \"a\" {{\n{group}\n}}\n}}");
            Fixture::recorded("what-if-1").next_version(&job).edit(
                "nomad /v1/operator/sched",
                |it| {
                    it["SchedulerConfig"]["PreemptionConfig"]["ServiceSchedulerEnabled"] =
                        is_enabled.into()
                },
            )
        };
        let fault = file(60, true).fires(&RULE, &["would evict", "\"cache\""]);
        assert_eq!(fault.severity, Severity::Warning);
        file(60, true).silent(&job_blocked::RULE);
        for blocked in [file(59, true), file(60, false)] {
            assert_eq!(blocked.fires(&RULE, &["does not fit now"]).severity, Severity::Error);
        }
    }

    /// Edited: the group has a second task.
    #[test]
    fn a_need_of_several_tasks_names_the_share_of_each() {
        let sidecar = serde_json::json!({"Name": "logs", "Driver": "raw_exec",
            "Resources": {"MemoryMB": 128}});
        Fixture::recorded("placement-basics-7")
            .edit_group("report-builder", |group| {
                group["Tasks"].as_array_mut().unwrap().push(sidecar.clone())
            })
            .fires(&RULE, &["task \"logs\" has memory = 128"]);
    }

    #[test]
    fn a_request_is_lowered_to_what_is_free_unless_too_little_of_it_is_left() {
        let edits = |megabytes| {
            let steps = asking(megabytes).fires(&RULE, &[]).fix.steps;
            steps.into_iter().filter_map(|step| Some(step.edit?.text)).collect_vec()
        };
        assert_eq!(edits(6000), ["memory = 4000"]);
        assert_eq!(edits(9000), ["memory = <AMOUNT>"]);
    }
}
