mod refused;

use super::job_edits::{
    JobFix, PATH, PATH_MEANING, publish_missing, set_in_check, set_in_port, use_host_address,
};
use super::{name_of, port_unreachable, service_fault};
use crate::facts::DeclaredService;
use crate::model::address::{Choice, DriverNetwork, Number, Place, Placed};
use crate::model::registry::DeployedService;
use crate::rules::firewall::BlockedPort;
use crate::rules::prelude::*;
use crate::snapshot::nomad::ServiceCheck;

pub const RULE: Rule = Rule {
    id: "check-address-mismatch",
    title: "A check probes an address where its task does not listen",
    fault: "A check does not inherit its service's `address_mode`. Without its own `address_mode`, \
        a check connects to the host. If that host port is not mapped to the port that the task \
        listens on, the check fails although the service works. The rule also reports a check \
        whose connection is refused, or is blocked by the node's firewall. No API shows those \
        causes, so run nclu as root on the allocation's node.",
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
    fix: JobFix,
    /// The steps that are no edits to the job.
    steps: Vec<Step>,
    /// Set if `cause` is only what nclu sees: the causes that it did not find.
    ruled_out: Option<&'static [&'static str]>,
}

impl Mismatch {
    fn likely(cause: impl Into<String>, fix: JobFix) -> Self {
        Self { is_certain: false, cause: cause.into(), fix, steps: Vec::new(), ruled_out: None }
    }
}

fn check_proposed(service: DeclaredService) -> Vec<Fault> {
    let placed = Placed::without_alloc(service);
    let faults = service.spec.checks.iter().enumerate().filter_map(|(index, check)| {
        let probe = placed.choice_of(check).ok().filter(|_| !check.expose)?;
        let mismatch = unmapped_host_port(&placed, index, &probe)
            .or_else(|| wrong_port(&placed, index, &probe))?;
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
        let (probe, target) = (placed.choice_of(check).ok()?, result.error().unreachable());
        let is_blocked = || {
            target.is_some_and(|it| BlockedPort::from_node(cluster, &alloc.node_id, it).is_some())
        };
        let mismatch = unmapped_host_port(&placed, index, &probe)
            .or_else(|| wrong_port(&placed, index, &probe))
            .or_else(|| wrong_address(&placed, index, &probe))
            .or_else(|| {
                let refused = || refused::mismatch(cluster, &deployed, &placed, index, &probe);
                (result.was_refused() || is_blocked()).then(refused)
            })?;
        let (may_recover, is_guess) = (is_starting || is_served, !mismatch.is_certain);
        let fault = fault(Severity::Error, &placed, index, &probe, mismatch)
            .also([Subject::node(&alloc.node_name)])
            .seen(&result.source, format!("on {}, {result}", alloc.node_name))
            .explains([State::ChecksCannotPass(group.into())]);
        let target = target.filter(|_| is_guess);
        let fault = fault.or_firewall_of_node(cluster, &alloc.node_id, target);
        let task_fails = [State::TasksCannotRun, State::NotRunning].map(|it| it(group.into()));
        Some(match () {
            // Whatever the task has logged, it is not why the check fails.
            _ if fault.is_permanent => fault.explains([State::TasksCannotRun(group.into())]),
            _ if is_guess => fault.note_while(may_recover).caused_by(task_fails),
            _ => fault,
        })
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
        .seen(nomad::job(&job.id, ""), settings)
        .in_job_file(job, format!("{}/Checks/{index}", service.path()))
        .caused_by([port_unreachable(service)]);
    let fault = match mismatch.ruled_out {
        Some(causes) => fault
            .cause_not_found(mismatch.cause, causes)
            .fix(Risk::Safe, mismatch.fix.text)
            .steps(mismatch.steps),
        None => mismatch.fix.add_to(fault, service.group),
    };
    if mismatch.is_certain { fault } else { fault.likely() }
}

/// The check connects to a host port that is not mapped into the task's network.
fn unmapped_host_port(placed: &Placed, index: usize, probe: &Choice) -> Option<Mismatch> {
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
                follow_service(placed, index, None),
            )
        }
        (Place::Host, _)
            if probe.port.is_some()
                && tasks().all(|task| {
                    task.driver == "docker" && DriverNetwork::of(group, Some(task)).is_own()
                })
                && !group.tasks.iter().any(|task| task.publishes(label)) =>
        {
            let text = format!("add \"{label}\" to `ports` in the task's config");
            let publish = JobFix::new(text, publish_missing(service, &[label.to_owned()]));
            let follow = follow_service(placed, index, None);
            // Publishing also opens the port to other hosts.
            let fix = match follow.edits.is_empty() {
                true => publish.or(&follow.text),
                false => follow.or(&publish.text),
            };
            (format!("Docker does not publish port \"{label}\" on the host"), fix)
        }
        _ => return None,
    };
    let cause = format!("a check connects to the host unless it has its own address_mode. {cause}");
    Some(Mismatch { is_certain: true, ..Mismatch::likely(cause, fix) })
}

/// The service is on a fixed port inside its network. The check uses the group's only port, which
/// is not mapped to the service's port.
fn wrong_port(placed: &Placed, index: usize, probe: &Choice) -> Option<Mismatch> {
    let service = placed.service;
    let own = placed.choice().ok().filter(|own| own.is_inside() && own.label != probe.label)?;
    let Number::Fixed(number) = own.number else { return None };
    let is_unmapped =
        probe.place == Place::Host && probe.listening_port(service) == Number::Reserved;
    let port = probe.port.filter(|_| is_unmapped && service.group.ports().count() == 1)?;
    let cause = format!(
        "a check does not inherit its service's address_mode, so the check connects to the host. \
         Port \"{}\" is not mapped to {number}",
        port.label
    );
    let edit = set_in_port(service.group, port, json!({"to": number}));
    let map = JobFix::new(format!("set to = {number} on port \"{}\"", port.label), [edit]);
    let fix = match checks_own_mode(placed) {
        Some(_) => follow_service(placed, index, Some(own.label)).or(&map.text),
        None => map,
    };
    Some(Mismatch::likely(cause, fix))
}

fn wrong_address(placed: &Placed, index: usize, probe: &Choice) -> Option<Mismatch> {
    let own = placed.choice().ok()?;
    // Nomad's bridge always forwards a host port into the allocation.
    let is_forwarded = placed.service.group.network_mode() == "bridge"
        && probe.listening_port(placed.service) == own.number;
    (own.is_inside() && !probe.is_inside() && !is_forwarded).then(|| {
        Mismatch::likely(
            "a check does not inherit its service's address, so the check connects to the host. \
             The task is not reachable at the host's address",
            follow_service(placed, index, None),
        )
    })
}

/// The `address_mode` that takes a check into its task's network, if Nomad has one for this check.
fn checks_own_mode(placed: &Placed) -> Option<&'static str> {
    let service = placed.service;
    match service.task {
        None if service.connect.is_some() || !service.group.has_own_network() => None,
        None if service.address_mode == "alloc_ipv6" => Some("alloc_ipv6"),
        None => Some("alloc"),
        Some(_) if !placed.driver.is_own() && service.group.has_own_network() => None,
        Some(_) => service.is_in_consul().then_some("driver"),
    }
}

/// Makes the check connect to its task, at this `port` if the check's own is wrong.
fn follow_service(placed: &Placed, index: usize, port: Option<&str>) -> JobFix {
    let service = placed.service;
    let Some(mode) = checks_own_mode(placed) else {
        return match service.connect {
            Some(_) => expose(service, index),
            None => JobFix::new(
                "give the service and its checks the host's address, and the label of a port that \
                 is forwarded to the task",
                use_host_address(placed),
            ),
        };
    };
    let mut text = format!("give the check address_mode = \"{mode}\"");
    let mut settings = json!({"address_mode": mode});
    if let Some(port) = port {
        text += &format!(" and port = \"{port}\"");
        settings["port"] = port.into();
    }
    JobFix::new(text, [set_in_check(service, index, settings)])
}

/// A sidecar passes on only HTTP and gRPC checks.
fn expose(service: DeclaredService, index: usize) -> JobFix {
    if !service.checks[index].r#type.eq_ignore_ascii_case("tcp") {
        let edit = set_in_check(service, index, json!({"expose": true}));
        return JobFix::new("set expose = true on the check", [edit]);
    }
    let edit = set_in_check(service, index, json!({"type": "http", "path": PATH, "expose": true}));
    let text = "give the check type = \"http\", a path and expose = true";
    JobFix::new(text, [edit.blank(PATH, PATH_MEANING)]).or("remove the check")
}

#[cfg(test)]
mod tests;
