//! The cause and the fix for each step at which a service query can lose its instances.

use itertools::Itertools;

use crate::facts::DeclaredService;
use crate::model::query::{Call, Entry, ServiceLocation, Step};
use crate::parse::template::Function;
use crate::rules::prelude::*;
use crate::rules::template::pointing::correcting;
use crate::text::secret::may_hold;

/// `dropped` are the instances that came to the step.
pub fn explain(fault: Fault, call: &Call, step: &Step, dropped: &[Entry]) -> Fault {
    if let Some(fault) = misread_dot(&fault, call) {
        return fault;
    }
    let name = &call.target.name;
    match step {
        Step::Registered(place) => unregistered(fault, call, place),
        Step::InMesh => fault
            .note_while(call.is_settling())
            .cause(format!(
                "connect lists only sidecars and native instances, and \"{name}\" has none"
            ))
            .fix(
                Risk::RestartsTasks,
                "ask with service, or give the service a sidecar_service block",
            ),
        Step::Tagged(tag) => untagged(fault, call, tag, dropped),
        Step::Health(_) => unhealthy(fault, call, dropped),
    }
}

/// All before the last dot is a tag, which is seldom what was meant by a DNS name or a dotted one.
fn misread_dot(fault: &Fault, call: &Call) -> Option<Fault> {
    let (tag, name, whole) = (call.target.tag.as_ref()?, &call.target.name, call.full_name());
    let cause =
        format!("all before the last dot is a tag, so this asks for \"{name}\" tagged \"{tag}\"");
    let fault = fault.clone().cause(cause);
    if let Some((meant, _)) = whole.split_once(".service.").filter(|_| name == "consul") {
        let fix = format!("a template takes no DNS name: ask for \"{meant}\"");
        return Some(correcting(fault.fix(Risk::RestartsTasks, fix), call, &whole, meant));
    }
    let fix = format!("no query can name \"{whole}\": register it without a dot");
    let is_registered = call.registered_names().ok()?.contains(&whole.as_str());
    is_registered.then(|| fault.fix(Risk::RestartsTasks, fix))
}

fn unregistered(fault: Fault, call: &Call, place: &str) -> Fault {
    let name = &call.target.name;
    let mend =
        |cause: String, fix: String| fault.clone().cause(cause).fix(Risk::RestartsTasks, fix);
    match call.locate_service() {
        ServiceLocation::Declared(group) => waiting_for_service(fault, call)
            .cause(format!("{group} declares \"{name}\", but no instance of it is registered"))
            .fix(Risk::Safe, format!("get {group} running"))
            .command(group.job_key().command(&["job", "status"], &[&group.job.id])),
        ServiceLocation::Stopped(group) => fault
            .cause(format!("{group} declares \"{name}\", and has been stopped"))
            .fix(Risk::Safe, "run that job again, or take the query out of the template")
            .command(group.job_key().command(&["job", "status"], &[&group.job.id])),
        ServiceLocation::OtherProvider => {
            let (asked, other, function) = match call.query.function {
                Function::NomadService => ("Nomad", "Consul", Function::Service),
                _ => ("Consul", "Nomad", Function::NomadService),
            };
            mend(
                format!("{} asks {asked}, but the provider of \"{name}\" is {other}", call.query.function),
                format!("ask with {function}, or give the service provider = \"{}\"", asked.to_lowercase()),
            )
        }
        ServiceLocation::Namespace(namespace) => mend(
            format!("\"{name}\" is in namespace {namespace}, and nomadService sees only its job's own"),
            "run both jobs in one namespace, or register the service in Consul".into(),
        ),
        ServiceLocation::Datacenter(dc) => mend(
            format!("\"{name}\" is not in {place}, but in {dc}"),
            format!("ask for \"{}@{dc}\"", call.full_name()),
        ),
        ServiceLocation::Near(meant) => {
            let cause = format!("no service \"{name}\" is registered, but \"{meant}\" is");
            correcting(mend(cause, format!("ask for \"{meant}\"")), call, name, meant)
        }
        ServiceLocation::Nowhere => mend(
            format!("no service \"{name}\" is registered in {place}, and no job that was seen declares it"),
            "start what provides it, correct the name, or add an else branch if it is optional".into(),
        )
        .caused_by([service_down(call)]),
    }
}

fn untagged(fault: Fault, call: &Call, tag: &str, dropped: &[Entry]) -> Fault {
    let name = &call.target.name;
    let tags =
        dropped.iter().flat_map(|entry| entry.tags).map(String::as_str).unique().collect_vec();
    let lacking = format!("no instance of \"{name}\" has the tag \"{tag}\"");
    let is_declared = |service: &DeclaredService| may_hold(&service.tags, tag);
    if let Some(service) = call.producers().into_iter().find(is_declared) {
        let why = match service.canary_tags.is_empty() {
            true => "has none that runs its newest version",
            false => "gives its canaries canary_tags in place of tags",
        };
        return waiting_for_service(fault, call)
            .cause(format!("{lacking}: {}, which declares it, {why}", service.group))
            .fix(Risk::Safe, "let that job's deployment finish, or promote it")
            .command(
                service.group.job_key().command(&["job", "status"], &[&service.group.job.id]),
            );
    }
    let fault = fault
        .cause(format!(
            "{lacking}; they have {}",
            list(tags.iter().map(|tag| format!("\"{tag}\"")))
        ))
        .fix(
            Risk::RestartsTasks,
            "ask for a tag that they have or for none, or add the tag to the service",
        );
    fault.with(nearest(tag, tags), |fault, meant| correcting(fault, call, tag, meant))
}

fn unhealthy(fault: Fault, call: &Call, dropped: &[Entry]) -> Fault {
    const SHOWN: usize = 3;
    let name = &call.target.name;
    let checks = dropped.iter().flat_map(|entry| entry.checks).unique_by(|check| &check.name);
    let fault = checks.take(SHOWN).fold(waiting_for_service(fault, call), |fault, check| {
        let output = if check.output.is_empty() { "" } else { ": " };
        let text = format!("check \"{}\" is {} on {}", check.name, check.status, check.node);
        fault.seen(consul::instances(name, ""), format!("{text}{output}{}", check.quote()))
    });
    if dropped.iter().any(|entry| entry.status() == "warning") {
        let fix = format!("mend the check, or ask for \"{}|passing,warning\"", call.full_name());
        return fault
            .cause(format!(
                "\"{name}\" has only warnings, which DNS accepts and a template does not"
            ))
            .fix(Risk::Safe, fix);
    }
    fault
        .cause(format!(
            "no instance of \"{name}\" passes its checks; the catalog lists them all the same"
        ))
        .fix(Risk::Safe, "mend the check or the application: the template follows by itself")
}

/// The query is right, and the service is not there for it.
fn waiting_for_service(fault: Fault, call: &Call) -> Fault {
    fault.note_while(call.is_settling()).caused_by([service_down(call)])
}

/// `nomadService` sees only its job's namespace, and nothing of Consul.
fn service_down(call: &Call) -> State {
    let service = Subject::service(&call.target.name);
    State::ServiceDown(match call.query.function {
        Function::NomadService => service.in_namespace(&call.renderer().group.job_key().namespace),
        _ => service,
    })
}
