use super::{name_of, of_service};
use crate::facts::DeclaredService;
use crate::model::address::{Choice, DriverNetwork, Number, Place, Placed};
use crate::model::registry::{DeployedService, FailedCheck};
use crate::rules::prelude::*;
use crate::snapshot::nomad::ServiceCheck;

pub const RULE: Rule = Rule {
    id: "check-address-mismatch",
    title: "A check probes an address where its task does not listen",
    fault: "A check does not inherit its service's `address_mode`: unless it has its own, it goes to the \
        host. If nothing leads that port of the host to the one on which the task listens, the check \
        fails while the service works. No API says where a task listens, so where the job does not show \
        it, the cause is only likely.",
    not_a_fault: "A check that passes, whatever its address, or that gets an HTTP error, for which the \
        address is right. A check on a port of its own, such as an admin port. A task that is starting.",
    fix: "Give the check its service's `address_mode`, or map the port with `to`. In the mesh, set \
        `expose = true`. Have the task listen on all addresses, at `NOMAD_PORT_<label>`.",
    check: |cluster| {
        let (proposed, running): (Vec<_>, Vec<_>) =
            cluster.versioned_services().partition(|service| service.group.job.proposed);
        Ok([
            proposed.into_iter().flat_map(as_written).collect(),
            for_each::of(running, |service| as_run(cluster, service))?,
        ]
        .concat())
    },
};

/// Why a check misses its task.
struct Miss {
    is_certain: bool,
    cause: String,
    fix: String,
}

fn as_written(service: DeclaredService) -> Vec<Fault> {
    let placed = Placed::nowhere(service);
    let faults = service.spec.checks.iter().enumerate().filter_map(|(index, check)| {
        let probe = placed.choice_of(check).ok().filter(|_| !check.expose)?;
        let miss = leads_nowhere(&placed, &probe).or_else(|| misses_port(&placed, &probe))?;
        Some(fault(Severity::Warning, &placed, index, &probe, miss))
    });
    faults.collect()
}

fn as_run(cluster: &Cluster, service: DeclaredService) -> Seen<Vec<Fault>> {
    let deployed = if service.checks.iter().any(ServiceCheck::dials) {
        DeployedService::of(cluster, service)?
    } else {
        None
    };
    let Some(deployed) = deployed else { return Ok(Vec::new()) };
    let failed = deployed.failing_everywhere(cluster)?;
    let Some((alloc, listing)) = deployed.listed().next().filter(|_| !failed.is_empty()) else {
        return Ok(Vec::new());
    };
    let (placed, group) = (Placed::of(cluster, service, alloc, Some(listing))?, service.group);
    let is_starting = deployed.listed().all(|(alloc, _)| deployed.is_starting(cluster, alloc));
    // A new version may be slow to open its port, and does no harm while an old one serves.
    let is_served = deployed
        .listings
        .iter()
        .filter_map(|listing| listing.instance())
        .any(|instance| instance.is_passing());
    let faults = service.spec.checks.iter().enumerate().filter_map(|(index, check)| {
        let name = group.interpolate(service.task, &check.name)?;
        let result = failed.iter().find(|result| result.name == name && !result.got_answer())?;
        let probe = placed.choice_of(check).ok()?;
        let miss = leads_nowhere(&placed, &probe)
            .or_else(|| misses_port(&placed, &probe))
            .or_else(|| goes_elsewhere(&placed, &probe))
            .or_else(|| is_refused(&placed, &probe, result))?;
        let (may_mend, is_guess) =
            (!miss.is_certain && (is_starting || is_served), !miss.is_certain);
        let fault = fault(Severity::Error, &placed, index, &probe, miss)
            .also([Subject::node(&alloc.node_name)])
            .seen(&result.source, format!("on {}, {result}", alloc.node_name))
            .note_while(may_mend)
            .explains([State::ChecksCannotPass(group.into())]);
        Some(
            fault.caused_by(
                is_guess
                    .then(|| [State::TasksCannotRun(group.into()), State::NotRunning(group.into())])
                    .into_iter()
                    .flatten(),
            ),
        )
    });
    Ok(faults.collect())
}

fn fault(severity: Severity, placed: &Placed, index: usize, probe: &Choice, miss: Miss) -> Fault {
    let (service, probed) = (placed.service, placed.describe(probe));
    let (name, check, job) = (name_of(service), &service.checks[index], service.group.job);
    let advertised = placed.advertised().unwrap_or_default();
    let summary = match advertised == probed {
        true => format!("the check of \"{name}\" finds nothing at {probed}"),
        false => {
            format!("the check of \"{name}\" probes {probed}, and the service is at {advertised}")
        }
    };
    let mode = |mode: &str| {
        if mode.is_empty() {
            "no address_mode".to_owned()
        } else {
            format!("address_mode \"{mode}\"")
        }
    };
    let settings = format!(
        "the service has {} and port \"{}\"; its check has {} and port \"{}\"",
        mode(&service.address_mode),
        service.port_label,
        mode(&check.address_mode),
        probe.label,
    );
    let fault = of_service(severity, service, &check.name, summary)
        .cause(miss.cause)
        .seen(nomad::job(&job.id, ""), settings)
        .fix(Risk::RestartsTasks, miss.fix)
        .in_job_file(job, format!("{}/Checks/{index}", service.path()));
    if miss.is_certain { fault } else { fault.likely() }
}

/// The check goes to a port of the host from which nothing leads into the task's network.
fn leads_nowhere(placed: &Placed, probe: &Choice) -> Option<Miss> {
    let (service, group, label) = (placed.service, placed.service.group, probe.label);
    let tasks = || {
        service.task.into_iter().chain(group.spec.tasks.iter().filter(|_| service.task.is_none()))
    };
    let (cause, fix) = match (probe.place, probe.number) {
        (Place::Blank, Number::Fixed(number))
            if placed.is_isolated() && group.ports().all(|port| port.value != number) =>
        {
            (format!("port {number} exists only in the task's own network"), follow_service(placed))
        }
        (Place::Host, _)
            if probe.port.is_some()
                && tasks().all(|task| {
                    task.driver == "docker" && DriverNetwork::of(group, Some(task)).is_own()
                })
                && !group.tasks.iter().any(|task| task.publishes(label)) =>
        {
            (
                format!("Docker does not publish port \"{label}\" there"),
                format!(
                    "add \"{label}\" to `ports` in the task's config, or {}",
                    follow_service(placed)
                ),
            )
        }
        _ => return None,
    };
    Some(Miss {
        is_certain: true,
        cause: format!(
            "a check goes to the host unless it has an address_mode of its own, and {cause}"
        ),
        fix,
    })
}

/// The service is on a fixed port inside, and the check on the group's one port, which is not mapped to it.
fn misses_port(placed: &Placed, probe: &Choice) -> Option<Miss> {
    let service = placed.service;
    let own = placed.choice().ok().filter(|own| own.is_inside() && own.label != probe.label)?;
    let Number::Fixed(number) = own.number else { return None };
    let is_unmapped = probe.place == Place::Host && probe.lands_on(service) == Number::Reserved;
    (is_unmapped && service.group.ports().count() == 1).then(|| Miss {
        is_certain: false,
        cause: format!("a check does not inherit its service's address_mode, so it goes to the host, and port \"{}\" does not lead to {number}", probe.label),
        fix: format!("give port \"{}\" to = {number}; or {}", probe.label, follow_service(placed)),
    })
}

fn goes_elsewhere(placed: &Placed, probe: &Choice) -> Option<Miss> {
    let own = placed.choice().ok()?;
    // Nomad's bridge always leads a port of the host into the allocation.
    let is_led_there = placed.service.group.network_mode() == "bridge"
        && probe.lands_on(placed.service) == own.number;
    (own.is_inside() && !probe.is_inside() && !is_led_there).then(|| Miss {
        is_certain: false,
        cause: "a check does not inherit its service's address, so it goes to the host, where the task is not reached".into(),
        fix: follow_service(placed),
    })
}

fn is_refused(placed: &Placed, probe: &Choice, result: &FailedCheck) -> Option<Miss> {
    let label = probe.label;
    let (cause, fix) = match probe.lands_on(placed.service) {
        _ if !result.was_refused() => return None,
        _ if placed.service.connect.is_some() => (
            "a task in the mesh listens only on its loopback address".to_owned(),
            "set expose = true on the check".to_owned(),
        ),
        Number::Fixed(number) => (
            format!(
                "the task runs, but listens only on loopback, on another port than {number}, or not at all"
            ),
            format!("have the task listen on 0.0.0.0:{number}, or correct the port"),
        ),
        _ => (
            "the task runs, but listens on a fixed port, only on loopback, or not at all"
                .to_owned(),
            format!(
                "have it listen on 0.0.0.0 at $NOMAD_PORT_{label}, or give port \"{label}\" its number with `{}`",
                if placed.is_isolated() { "to" } else { "static" }
            ),
        ),
    };
    Some(Miss { is_certain: false, cause, fix })
}

fn follow_service(placed: &Placed) -> String {
    let service = placed.service;
    let mode = match service.task {
        None if service.connect.is_some() => return "set expose = true on the check".into(),
        None if !service.group.has_own_network() => {
            return "move the service into the task, with address_mode = \"driver\"".into();
        }
        None if service.address_mode == "alloc_ipv6" => "alloc_ipv6",
        None => "alloc",
        Some(_) => "driver",
    };
    format!("give the check address_mode = \"{mode}\" and the service's port")
}

#[cfg(test)]
mod tests;
