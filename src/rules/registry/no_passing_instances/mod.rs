use std::collections::HashSet;

use itertools::Itertools;

use super::failed_checks::{show_checks, with_cause, with_definition, with_steps};
use super::{consul_agent, explaining_unhealthy, service_subject, undeclared_names};
use crate::facts::DeclaredService;
use crate::model::registry::{DeployedService, FailedCheck};
use crate::rules::prelude::*;
use crate::snapshot::consul::{Check, Instance};
use crate::snapshot::nomad::{Alloc, Task};

pub const RULE: Rule = Rule {
    id: "service-no-passing-instances",
    title: "A service has no instance that passes its checks",
    fault: "Every instance fails a service check or a node check, or a job declares the service \
        and nothing registers it. Consul's catalog still lists failing instances, but templates, \
        DNS and the mesh do not return them. Nomad's own registry still returns failing instances.",
    not_a_fault: "Some instances that fail while others pass. A group scaled to zero, a batch job \
        between runs, and a task that runs only before or after the main tasks. The finding is a \
        note until the first check has had time to run.",
    fix: "Fix the application or its health check. `nclu address SERVICE` shows the address of \
        each check.",
    check: |cluster| {
        Ok([for_each::service(cluster, declared)?, for_each::whole_cluster(cluster, undeclared)?]
            .concat())
    },
};

fn declared(cluster: &Cluster, service: DeclaredService) -> Seen<Option<Fault>> {
    let group = service.group;
    let Some(deployed) = DeployedService::of(cluster, service)? else { return Ok(None) };
    let instances = deployed.listings.iter().filter_map(|listing| listing.instance()).collect_vec();
    if group.count == 0 || instances.iter().any(|instance| instance.is_passing()) {
        return Ok(None);
    }
    let allocs = cluster.allocs_of(group)?;
    let listed: HashSet<_> =
        deployed.listings.iter().filter_map(|listing| listing.alloc_id()).collect();
    let owners =
        allocs.iter().filter(|alloc| alloc.is_running() && listed.contains(alloc.id.as_str()));
    let owners = owners.copied().collect_vec();
    let fault = match (service.is_in_consul(), owners.is_empty()) {
        (true, false) => {
            Some(failing_in_consul(cluster, &deployed.name, &instances, Some(service)))
        }
        (false, _) if !deployed.listings.is_empty() => failing_in_nomad(cluster, &deployed)?,
        _ if group.job.is_batch() || service.task.is_some_and(Task::is_one_off) => None,
        _ => Some(absent(cluster, &deployed, &allocs).in_job_file(group.job, service.path())),
    };
    let starting =
        !owners.is_empty() && owners.iter().all(|alloc| deployed.is_starting(cluster, alloc));
    Ok(fault.map(|fault| {
        let may_pass = starting && !fault.is_permanent;
        of_group(fault, group).note_while(may_pass)
    }))
}

/// Checks services registered outside Nomad, and services whose name differs in each allocation.
fn undeclared(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let local_consul = cluster.consul()?;
    for_each::of(undeclared_names(cluster)?, |name| {
        let instances = local_consul.instances(name)?.iter().collect_vec();
        let Some(first) = instances.first() else { return Ok(None) };
        // A job's sidecars are judged by their ports, and Nomad's agents by their heartbeats.
        let is_sidecar = first.service.kind == "connect-proxy";
        let has_nomad = !cluster.is_consul_alone();
        let alloc_id = first.service.alloc_id().filter(|_| has_nomad);
        let has_own_sign =
            is_sidecar && alloc_id.is_some() || has_nomad && first.service.is_nomad_agent();
        if has_own_sign || instances.iter().any(|instance| instance.is_passing()) {
            return Ok(None);
        }
        let Some(id) = alloc_id else {
            // A sidecar's checks include those of its service.
            let service = name.strip_suffix("-sidecar-proxy").filter(|_| is_sidecar);
            let service = service.map(|name| State::ServiceDown(Subject::service(name)));
            let fault = failing_in_consul(cluster, name, &instances, None).caused_by(service);
            return Ok(Some(Fault { severity: Severity::Warning, ..fault }));
        };
        let Some(alloc) = cluster.alloc(id)?.filter(|alloc| alloc.is_running()) else {
            return Ok(None);
        };
        let Some(group) = cluster.group_of(alloc)? else { return Ok(None) };
        // As for a declared service, the first check may take an interval to run.
        let longest = |service: DeclaredService| service.checks.iter().map(|it| it.interval).max();
        let interval = group.all_services().filter_map(longest).max().unwrap_or(0);
        let wait = cluster.scope.settle.saturating_add(jiff::SignedDuration::from_nanos(interval));
        let starting = alloc
            .task_states
            .values()
            .any(|task| task.restarts < 2 && cluster.age(task.started_at) < wait);
        Ok(Some(
            of_group(failing_in_consul(cluster, name, &instances, None), group)
                .note_while(starting),
        ))
    })
}

fn of_group(fault: Fault, group: Group) -> Fault {
    explaining_unhealthy(fault.also([group]), group)
}

fn failing_in_consul(
    cluster: &Cluster,
    name: &str,
    instances: &[&Instance],
    service: Option<DeclaredService>,
) -> Fault {
    let all_have = |test: fn(&Check) -> bool| {
        instances.iter().all(|instance| instance.checks.iter().any(test))
    };
    let sample =
        instances.iter().find(|instance| !instance.is_on_dead_agent()).unwrap_or(&instances[0]);
    let failed = FailedCheck::of_instance(cluster, sample);
    let summary =
        format!("service \"{name}\" has no passing instance ({} registered)", instances.len());
    let fault = Fault::error(Subject::service(name), summary);
    let fault = if all_have(Check::is_maintenance) {
        Fault { severity: Severity::Warning, ..fault }
            .permanent()
            .cause("every instance is in maintenance mode")
            .fix(Risk::MayInterrupt, "disable maintenance mode, if the work on the nodes is over")
            .steps(instances.iter().flat_map(|it| end_maintenance(cluster, it)).unique())
    } else if all_have(Check::is_of_gossip) {
        let nodes = instances.iter().map(|instance| &instance.node.name).unique();
        fault
            .cause("the Consul agent of every instance is dead")
            .fix(Risk::Safe, "start the Consul agents")
            .steps(nodes.map(|node| consul_agent(cluster, node).start()))
    } else if !all_have(|check| check.status == "critical") {
        let known = "the health checks are in the warning state. Templates drop those instances, \
            but DNS keeps them by default";
        Fault { severity: Severity::Warning, ..fault }
            .cause_not_found(known, ["maintenance mode"])
            .fix(Risk::Safe, "fix the cause of the warnings")
            .step(show_checks(name))
    } else {
        let fault = with_cause(fault, &failed, "");
        let unreachable = failed.iter().find_map(|check| check.error().unreachable());
        let fault = fault.or_firewall(cluster, &sample.node.address, unreachable);
        with_steps(cluster, fault, service, &failed, show_checks(name))
    };
    let dead = instances.iter().filter(|instance| instance.is_on_dead_agent());
    let fault = fault
        .also(instances.iter().map(|instance| Subject::node(&instance.node.name)).unique())
        .explains([State::ServiceDown(Subject::service(name))])
        .caused_by(dead.map(|instance| State::ConsulAgentDown(instance.node.name.clone())));
    let fault = failed.iter().fold(fault, |fault, check| {
        fault.seen(&check.source, format!("on {}, {check}", sample.node.name))
    });
    fault.with(service, |fault, service| with_definition(fault, service, &failed))
}

/// The node and the service each have a maintenance mode of their own.
fn end_maintenance(cluster: &Cluster, instance: &Instance) -> Vec<Step> {
    let end = |check: &Check| {
        let service =
            (!check.service_id.is_empty()).then(|| format!("-service={}", check.service_id));
        let words = ["consul", "maint", "-disable"].map(String::from).into_iter().chain(service);
        Step::run(Risk::MayInterrupt, words).on(consul_agent(cluster, &instance.node.name).place)
    };
    instance.checks.iter().filter(|check| check.is_maintenance()).map(end).collect()
}

/// This fault does not explain an empty template, because `nomadService` ignores checks.
fn failing_in_nomad(cluster: &Cluster, deployed: &DeployedService) -> Seen<Option<Fault>> {
    let Some((sample, _)) = deployed.listed().next() else { return Ok(None) };
    // Another job or version may have healthy instances under the same name.
    if deployed.listed().count() < deployed.listings.len() {
        return Ok(None);
    }
    let failed = deployed.failing_everywhere(cluster)?;
    if failed.is_empty() {
        return Ok(None);
    }
    let (name, total) = (&deployed.name, deployed.listings.len());
    let summary = format!("service \"{name}\" has no passing instance ({total} registered)");
    let fault = Fault::error(service_subject(deployed), summary)
        .also(deployed.listed().map(|(alloc, _)| Subject::node(&alloc.node_name)).unique());
    let fault = if total > DeployedService::CHECKS_SAMPLED { fault.likely() } else { fault };
    let fault = with_cause(fault, &failed, ". Nomad's registry still returns failing instances");
    let look = deployed.service.group.job_key().command(&["alloc", "checks"], &[sample.short_id()]);
    let fault = with_steps(cluster, fault, Some(deployed.service), &failed, Step::look(look));
    let fault = failed.iter().fold(fault, |fault, check| {
        fault.seen(&check.source, format!("on {}, {check}", sample.node_name))
    });
    Ok(Some(with_definition(fault, deployed.service, &failed)))
}

/// No running allocation has an entry. Other rules report the reason, and this fault is their
/// effect.
fn absent(cluster: &Cluster, deployed: &DeployedService, allocs: &[&Alloc]) -> Fault {
    let (group, name) = (deployed.service.group, &deployed.name);
    let changing = allocs.iter().any(|alloc| cluster.is_fresh(alloc.modify_time));
    let (cause, is_sure) = if !deployed.members.is_empty() {
        (format!("{group} is running, but has not registered the service"), true)
    } else if allocs.iter().any(|alloc| alloc.is_live() && alloc.client_status != "unknown") {
        (format!("the tasks of {group} have not started"), false)
    } else {
        (
            format!("no allocation of {group} is running"),
            !group.job.is_system() || !allocs.is_empty(),
        )
    };
    let seen = match deployed.listings.len() {
        0 => "no instance is registered".to_owned(),
        stale => format!("{} listed, and none passes", count(stale, "instance")),
    };
    let newest = allocs.iter().max_by_key(|alloc| alloc.create_time);
    let lost = newest.filter(|alloc| matches!(alloc.client_status.as_str(), "lost" | "unknown"));
    Fault::error(service_subject(deployed), format!("service \"{name}\" has no instance"))
        .cause_not_found(cause, ["a count of 0"])
        .seen(deployed.source(), seen)
        .fix(Risk::Safe, "check the job's status for the reason")
        .look(group.job_key().command(&["job", "status"], &[&group.job.id]))
        .note_while(!is_sure || changing || cluster.is_fresh(group.job.submit_time))
        .explains([State::ServiceDown(service_subject(deployed))])
        .caused_by([State::Unplaced(group.into())])
        .caused_by(lost.map(|alloc| State::NodeDown(alloc.node_id.clone())))
}

#[cfg(test)]
mod tests;
