use itertools::Itertools;

use super::{step, with_fates};
use crate::facts::{DeclaredService, Outage, WhatIf};
use crate::model::mesh::{Member, Role};
use crate::model::placement::migrated_at_once;
use crate::model::what_if::{Fate, Fates, LostService, Part, Registry, User, Users, fits_twice};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "what-if-service-lost",
    title: "A service would have no instance",
    fault: "A drain, a lost node, a stopped job or a job's new version takes away all healthy \
            instances of a service, or all instances with a tag or in the mesh. A drain stops an \
            allocation before its replacement starts, so a group with count = 1 pauses.",
    not_a_fault: "A service that has no healthy instance already, unless a template also asks \
                  for failing instances. A group that a drain moves a few allocations at a time. \
                  For `what-if stop` and `lint`, a service that nothing uses.",
    fix: "Run a second instance on another node first. Before you stop or rename a service, \
          change the jobs that use it.",
    check: |cluster| with_fates(cluster, |fates| for_each_lost(cluster, fates, check)),
};

/// Runs a check on each lost service, with the users that it would leave without an instance.
pub fn for_each_lost<'a, F: for_each::Faults>(
    cluster: &'a Cluster<'a>,
    fates: &Fates<'a>,
    check: impl Fn(&'a Cluster<'a>, &LostService<'a>, &[&User<'a>]) -> F,
) -> Seen<Vec<Fault>> {
    let all = LostService::all(cluster, fates)?;
    let users = if all.is_empty() { None } else { Users::all(cluster).ok() };
    for_each::of(&all, |lost| {
        Ok(check(cluster, lost, &users.iter().flat_map(|it| it.of(lost)).collect_vec()))
    })
}

pub fn subject(lost: &LostService) -> Subject {
    match &lost.registry {
        Registry::Consul { .. } => Subject::service(lost.name),
        Registry::Nomad { namespace } => Subject::service(lost.name).in_namespace(namespace),
    }
}

fn check<'a>(
    cluster: &'a Cluster<'a>,
    lost: &LostService<'a>,
    users: &[&User<'a>],
) -> Option<Fault> {
    if lost.is_failing && users.is_empty() {
        return None;
    }
    let ingress = lost.member().filter(|member| member.role == Role::Ingress);
    // nclu cannot see whether any traffic comes through these gateways.
    let is_entrance =
        lost.member().is_some_and(|it| matches!(it.role, Role::Ingress | Role::MeshGateway));
    let is_needed = ingress.is_some() || users.iter().any(|user| user.needs_an_instance(cluster));
    // Whoever stops or renames a service expects it to go. In an outage, any client may miss it.
    let is_unplanned = cluster.outage().is_some() && lost.parts[0] == Part::All;
    let severity = match lost.fate {
        _ if !is_needed && !is_unplanned => (!users.is_empty()).then_some(Severity::Note)?,
        Fate::Ends if !is_entrance || is_unplanned => Severity::Error,
        _ => Severity::Warning,
    };
    let (name, group) = (lost.name, lost.declared.map(|service| service.group));
    let instance = match &lost.parts[0] {
        Part::All => "instance".to_owned(),
        Part::InMesh => "instance in the mesh".to_owned(),
        Part::Tagged(_) => {
            format!("instance tagged {}", list(tags(lost).map(|tag| format!("\"{tag}\""))))
        }
    };
    let is_drain = cluster.outage().is_some_and(|outage| outage.is_drain);
    let is_held = is_drain && group.is_some_and(|group| is_held(cluster, group));
    let time = match lost.fate {
        Fate::Pauses if is_held => " for a while, at the drain's deadline",
        Fate::Pauses => " for a while",
        _ => "",
    };
    let step = step(cluster, group);
    let summary = format!("{step} would leave service \"{name}\" with no {instance}{time}");
    let merged = match lost.parts[0] {
        Part::All => format!("{step} would leave services {{names}} with no instance{time}"),
        _ => {
            format!("{step} would take away instances of services {{names}} that are in use{time}")
        }
    };
    let fault = Fault::new(severity, subject(lost), summary)
        .also(group)
        .merge(&merged, &merged)
        .seen(&lost.source, format!("\"{name}\" has an {instance} only on {}", list(&lost.nodes)))
        .with(ingress, with_listeners)
        .explains([State::ServiceDown(subject(lost))])
        .caused_by(group.map(|group| State::Unplaced(group.into())));
    let change_users = match users {
        [] => "send the gateway's clients to another gateway".to_owned(),
        _ => format!(
            "change {} to do without the service",
            list(users.iter().map(|it| it.name()).unique())
        ),
    };
    Some(match (cluster.what_if(), lost.declared) {
        (_, None) => fault
            .cause("the service runs outside Nomad, and only on the lost machines")
            .fix(Risk::Safe, "first start an instance on another machine"),
        (Some(WhatIf::Outage(outage)), Some(service)) => {
            let group = service.group;
            // The replacements may run another version than the instances do.
            let newest = cluster.job(&group.job_key()).ok().flatten().map(|job| job.version);
            in_outage(fault, cluster, outage, lost.fate, group)
                .caused_by([State::NotRunning(group.into()), State::cannot_start(group)])
                .caused_by(newest.map(|version| State::CannotStart(group.into(), version)))
        }
        (Some(_), Some(_)) => fault
            .cause("no other job or agent provides a healthy instance")
            .same_cause(())
            .fix(Risk::Safe, format!("first run the service in another job, or {change_users}")),
        (None, Some(service)) => in_job_file(fault, cluster, lost, service, &change_users),
    })
}

/// Whether the migrate block lets no allocation stop before the drain's deadline.
fn is_held(cluster: &Cluster, group: Group) -> bool {
    !group.job.is_batch() && matches!(migrated_at_once(cluster, group), Ok(0))
}

fn tags<'a>(lost: &'a LostService) -> impl Iterator<Item = &'a String> {
    lost.parts.iter().filter_map(|part| if let Part::Tagged(tag) = part { Some(tag) } else { None })
}

fn with_listeners(fault: Fault, gateway: Member) -> Fault {
    let job = gateway.group().job;
    gateway.listeners().iter().fold(fault, |fault, listener| {
        let services = list(listener.services.iter().map(|it| format!("\"{}\"", it.name)));
        let text = format!(
            "clients outside the mesh reach {services} through port {} of {gateway}",
            listener.port
        );
        fault.seen(nomad::job(&job.id, &job.namespace), text)
    })
}

fn in_outage(fault: Fault, cluster: &Cluster, outage: &Outage, fate: Fate, group: Group) -> Fault {
    let is_drain = outage.is_drain;
    let max_parallel = group.migrate.as_ref().map_or(1, |migrate| migrate.max_parallel);
    match () {
        _ if fate == Fate::Ends => fault
            .cause("no other node runs the service, and no replacement would run")
            .fix(Risk::Safe, "first run the service on another node"),
        _ if is_drain && is_held(cluster, group) => fault
            .cause("the drain cannot move the group, and stops all its allocations at the deadline")
            .fix(Risk::Safe, "first bring the group to its count, with a max_parallel above 0"),
        _ if is_drain && group.count > 1 && max_parallel >= group.count as i64 => fault
            .cause(format!(
                "the migrate block has max_parallel = {max_parallel}, so the drain stops all \
                 allocations at once"
            ))
            .fix(Risk::Safe, "first set max_parallel = 1 in the migrate block")
            .edit_job(
                group.job,
                &format!("{}/Migrate", group.path()),
                Edit::set(json!({"max_parallel": 1})),
            ),
        _ if is_drain && group.count == 1 && !group.job.is_batch() => {
            single(fault, group, fits_twice(cluster, outage, group).unwrap_or(false))
        }
        _ => fault
            .cause("all healthy instances would stop together, before any replacement has started")
            .fix(
                Risk::Safe,
                "run at least two healthy allocations, and keep them apart with a spread block or \
                 distinct_hosts",
            ),
    }
}

fn single(fault: Fault, group: Group, fits_twice: bool) -> Fault {
    let key = group.job_key();
    let fault = fault.cause(
        "the group has count = 1, and a drain stops an allocation before its replacement starts",
    );
    if !fits_twice {
        return fault.fix(
            Risk::Safe,
            "accept the pause. A second allocation would need another node, more room or a volume \
             of its own",
        );
    }
    fault
        .fix(
            Risk::Safe,
            "first scale the group to 2, if the application allows that. The drain then moves one \
             allocation at a time",
        )
        .command(key.command(&["job", "scale"], &["-detach", &key.id, &group.name, "2"]))
        .step(Step::wait("the second allocation is healthy", 60))
}

/// Compares the running block with the one that takes its place in the file.
fn in_job_file(
    fault: Fault,
    cluster: &Cluster,
    lost: &LostService,
    old: DeclaredService,
    change_users: &str,
) -> Fault {
    let (name, key) = (lost.name, old.group.job_key());
    let Ok(Some(job)) = cluster.current_job(&key) else { return fault };
    let group = Group::all_of(job).find(|group| group.name == old.group.name);
    let services = || group.into_iter().flat_map(Group::all_services);
    let is_new = |new: &DeclaredService| old.group.all_services().all(|it| it.name != new.name);
    let same = services().find(|new| new.registered_name().as_deref() == Some(name));
    let new = same
        .or_else(|| services().filter(is_new).min_by_key(|new| new.port_label != old.port_label));
    let keep = |what: &str| format!("keep {what} until nothing uses it, or first {change_users}");
    let (cause, fix) = match (&lost.parts[0], new) {
        _ if group.is_some_and(|group| group.count == 0) => (
            format!("the file sets count = 0 for group \"{}\"", old.group.name),
            keep("the service running"),
        ),
        (Part::All, Some(new)) if same.is_none() => (
            format!("the file renames service \"{name}\" to \"{}\"", new.name),
            keep("a service block with the old name"),
        ),
        (Part::All, Some(_)) => (
            format!("the file moves service \"{name}\" to another provider"),
            keep("a service block with the old provider"),
        ),
        (Part::All, None) => {
            (format!("the file no longer has service \"{name}\""), keep("the service block"))
        }
        (Part::InMesh, _) => (
            format!("the file takes service \"{name}\" out of the mesh"),
            keep("the connect block"),
        ),
        (Part::Tagged(_), _) => (
            format!(
                "the file removes the tag {} from service \"{name}\"",
                list(tags(lost).map(|tag| format!("\"{tag}\"")))
            ),
            keep("the tag"),
        ),
    };
    let path = new.map(DeclaredService::path).or(group.map(Group::path)).unwrap_or_default();
    let fault = fault.cause(cause).fix(Risk::Safe, fix).in_job_file(job, path);
    fault.with(new, |fault, new| fault.underlining(&new.name, None))
}

#[cfg(test)]
mod tests;
