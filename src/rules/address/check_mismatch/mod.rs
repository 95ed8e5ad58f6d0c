mod refused;

use super::{name_of, port_unreachable, service_fault};
use crate::facts::DeclaredService;
use crate::model::address::{Choice, DriverNetwork, Number, Place, Placed};
use crate::model::registry::DeployedService;
use crate::rules::prelude::*;
use crate::snapshot::nomad::ServiceCheck;

pub const RULE: Rule = Rule {
    id: "check-address-mismatch",
    title: "A check probes an address where its task does not listen",
    fault: "A check does not inherit its service's `address_mode`. Without its own `address_mode`, \
        a check connects to the host. If that host port is not mapped to the port that the task \
        listens on, the check fails although the service works. The rule also reports a check \
        whose connection is refused. No API shows where a task listens, so for that cause, run \
        nclu as root on the allocation's node.",
    not_a_fault: "A check that passes, whatever its address. A check that gets an HTTP error, \
        which shows that the address is right. A check on its own port, such as an admin port. A \
        task that is starting.",
    fix: "Give the check its service's `address_mode`, or map the port with `to`. In the mesh, set \
        `expose = true`. Make the task listen on all addresses, on port `NOMAD_PORT_<label>`.",
    check: |cluster| {
        let (proposed, running): (Vec<_>, Vec<_>) =
            cluster.versioned_services().partition(|service| service.group.job.proposed);
        Ok([
            proposed.into_iter().flat_map(check_proposed).collect(),
            for_each::of(running, |service| check_running(cluster, service))?,
        ]
        .concat())
    },
};

/// Why a check does not reach its task.
struct Mismatch {
    is_certain: bool,
    cause: String,
    fix: String,
    /// Set if `cause` is only what nclu sees: the causes that it did not find.
    ruled_out: Option<&'static [&'static str]>,
}

impl Mismatch {
    fn likely(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { is_certain: false, cause: cause.into(), fix: fix.into(), ruled_out: None }
    }
}

fn check_proposed(service: DeclaredService) -> Vec<Fault> {
    let placed = Placed::without_alloc(service);
    let faults = service.spec.checks.iter().enumerate().filter_map(|(index, check)| {
        let probe = placed.choice_of(check).ok().filter(|_| !check.expose)?;
        let mismatch =
            unmapped_host_port(&placed, &probe).or_else(|| wrong_port(&placed, &probe))?;
        Some(fault(Severity::Warning, &placed, index, &probe, mismatch))
    });
    faults.collect()
}

fn check_running(cluster: &Cluster, service: DeclaredService) -> Seen<Vec<Fault>> {
    let deployed = if service.checks.iter().any(ServiceCheck::has_address) {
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
    // A new version may be slow to open its port. That does no harm while an old version serves.
    let is_served = deployed
        .listings
        .iter()
        .filter_map(|listing| listing.instance())
        .any(|instance| instance.is_passing());
    let faults = service.spec.checks.iter().enumerate().filter_map(|(index, check)| {
        let name = group.interpolate(service.task, &check.name)?;
        let result = failed.iter().find(|result| result.name == name && !result.reached_task())?;
        let probe = placed.choice_of(check).ok()?;
        let mismatch = unmapped_host_port(&placed, &probe)
            .or_else(|| wrong_port(&placed, &probe))
            .or_else(|| wrong_address(&placed, &probe))
            .or_else(|| {
                result.was_refused().then(|| refused::mismatch(cluster, &deployed, &placed, &probe))
            })?;
        let (may_recover, is_guess) =
            (!mismatch.is_certain && (is_starting || is_served), !mismatch.is_certain);
        let fault = fault(Severity::Error, &placed, index, &probe, mismatch)
            .also([Subject::node(&alloc.node_name)])
            .seen(&result.source, format!("on {}, {result}", alloc.node_name))
            .note_while(may_recover)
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

fn fault(
    severity: Severity,
    placed: &Placed,
    index: usize,
    probe: &Choice,
    mismatch: Mismatch,
) -> Fault {
    let (service, probed) = (placed.service, placed.describe(probe));
    let (name, check, job) = (name_of(service), &service.checks[index], service.group.job);
    let advertised = placed.advertised().unwrap_or_default();
    let summary = match advertised == probed {
        true => format!("the check of \"{name}\" gets no answer at {probed}"),
        false => {
            format!("the check of \"{name}\" probes {probed}, but the service is at {advertised}")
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
        "the service has {} and port \"{}\". Its check has {} and port \"{}\"",
        mode(&service.address_mode),
        service.port_label,
        mode(&check.address_mode),
        probe.label,
    );
    let fault = service_fault(severity, service, &check.name, summary)
        .cause(&mismatch.cause)
        .with(mismatch.ruled_out, |fault, causes| {
            let name = service.registered_name().unwrap_or_else(|| job.id.clone());
            fault.cause_not_found(mismatch.cause, causes).nclu_command("address", &[], Some(&name))
        })
        .seen(nomad::job(&job.id, ""), settings)
        .fix(Risk::RestartsTasks, mismatch.fix)
        .in_job_file(job, format!("{}/Checks/{index}", service.path()))
        .caused_by([port_unreachable(service)]);
    if mismatch.is_certain { fault } else { fault.likely() }
}

/// The check connects to a host port that is not mapped into the task's network.
fn unmapped_host_port(placed: &Placed, probe: &Choice) -> Option<Mismatch> {
    let (service, group, label) = (placed.service, placed.service.group, probe.label);
    let tasks = || {
        service.task.into_iter().chain(group.spec.tasks.iter().filter(|_| service.task.is_none()))
    };
    let (cause, fix) = match (probe.place, probe.number) {
        (Place::Unset, Number::Fixed(number))
            if placed.is_isolated() && group.ports().all(|port| port.value != number) =>
        {
            (
                format!("Port {number} exists only in the task's own network"),
                match_service_fix(placed),
            )
        }
        (Place::Host, _)
            if probe.port.is_some()
                && tasks().all(|task| {
                    task.driver == "docker" && DriverNetwork::of(group, Some(task)).is_own()
                })
                && !group.tasks.iter().any(|task| task.publishes(label)) =>
        {
            (
                format!("Docker does not publish port \"{label}\" on the host"),
                format!(
                    "add \"{label}\" to `ports` in the task's config, or {}",
                    match_service_fix(placed)
                ),
            )
        }
        _ => return None,
    };
    Some(Mismatch {
        is_certain: true,
        cause: format!("a check connects to the host unless it has its own address_mode. {cause}"),
        fix,
        ruled_out: None,
    })
}

/// The service is on a fixed port inside its network. The check uses the group's only port, which
/// is not mapped to the service's port.
fn wrong_port(placed: &Placed, probe: &Choice) -> Option<Mismatch> {
    let service = placed.service;
    let own = placed.choice().ok().filter(|own| own.is_inside() && own.label != probe.label)?;
    let Number::Fixed(number) = own.number else { return None };
    let is_unmapped =
        probe.place == Place::Host && probe.listening_port(service) == Number::Reserved;
    (is_unmapped && service.group.ports().count() == 1).then(|| {
        Mismatch::likely(
            format!(
                "a check does not inherit its service's address_mode, so the check connects to the \
             host. Port \"{}\" is not mapped to {number}",
                probe.label
            ),
            format!(
                "set to = {number} on port \"{}\", or {}",
                probe.label,
                match_service_fix(placed)
            ),
        )
    })
}

fn wrong_address(placed: &Placed, probe: &Choice) -> Option<Mismatch> {
    let own = placed.choice().ok()?;
    // Nomad's bridge always forwards a host port into the allocation.
    let is_forwarded = placed.service.group.network_mode() == "bridge"
        && probe.listening_port(placed.service) == own.number;
    (own.is_inside() && !probe.is_inside() && !is_forwarded).then(|| {
        Mismatch::likely(
            "a check does not inherit its service's address, so the check connects to the host. \
             The task is not reachable at the host's address",
            match_service_fix(placed),
        )
    })
}

fn match_service_fix(placed: &Placed) -> String {
    let service = placed.service;
    let mode = match service.task {
        None if service.connect.is_some() => return "set expose = true on the check".into(),
        None if !service.group.has_own_network() => {
            return "move the service into the task, with address_mode = \"driver\"".into();
        }
        None if service.address_mode == "alloc_ipv6" => "alloc_ipv6",
        None => "alloc",
        Some(_) if !placed.driver.is_own() && service.group.has_own_network() => {
            return "give the check the label of a port whose `to` is the task's port".into();
        }
        Some(_) => "driver",
    };
    format!("give the check address_mode = \"{mode}\" and the service's port")
}

#[cfg(test)]
mod tests;
