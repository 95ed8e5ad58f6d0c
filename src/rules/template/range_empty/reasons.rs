//! The cause and the fix for each step at which a service query can lose its instances.

use itertools::Itertools;

use crate::facts::DeclaredService;
use crate::model::query::{Call, Entry, ServiceLocation, Step};
use crate::parse::template::Function;
use crate::rules::prelude::*;
use crate::rules::template::pointing::{correcting, correcting_to_blank, edit_query, editing};
use crate::text::secret::may_hold;

/// `dropped` holds the instances that the step filtered out.
pub fn explain(fault: Fault, call: &Call, step: &Step, dropped: &[Entry]) -> Fault {
    if let Some(fault) = misread_dot(&fault, call) {
        return fault;
    }
    let name = &call.target.name;
    match step {
        Step::Registered(place) => unregistered(fault, call, place),
        // Waiting helps only if a job puts the service in the mesh.
        Step::InMesh => using(fault, call, Function::Service)
            .note_while(
                call.is_settling() && call.producers().iter().any(|it| it.connect.is_some()),
            )
            .cause(format!(
                "the connect function lists only sidecars and Connect-native instances, and \
                 service \"{name}\" has neither"
            ))
            .fix(
                Risk::RestartsTasks,
                "use the service function, or add a sidecar_service block to the service",
            ),
        Step::Tagged(tag) => untagged(fault, call, tag, dropped),
        Step::Health(_) => unhealthy(fault, call, dropped),
    }
}

/// Asks for the same service with another function.
fn using(fault: Fault, call: &Call, function: Function) -> Fault {
    let (old, arguments) = (call.query.function, &call.query.written);
    let edit = Edit::replace(format!("{old} {arguments}"), format!("{function} {arguments}"));
    editing(fault, call.site, edit_query(call.site, &call.query, edit))
}

/// Everything before the last dot is a tag, which breaks DNS names and names that contain a dot.
fn misread_dot(fault: &Fault, call: &Call) -> Option<Fault> {
    let (tag, name, whole) = (call.target.tag.as_ref()?, &call.target.name, call.full_name());
    let cause = format!(
        "everything before the last dot is a tag, so the query asks for service \"{name}\" tagged \
         \"{tag}\""
    );
    let fault = fault.clone().cause(cause);
    if let Some((meant, _)) = whole.split_once(".service.").filter(|_| name == "consul") {
        let fix = format!(
            "change the query to \"{meant}\". A template query takes a service name, not a DNS name"
        );
        return Some(correcting(fault.fix(Risk::RestartsTasks, fix), call, &whole, meant));
    }
    let fix = format!(
        "register the service under a name without a dot. A query cannot ask for \"{whole}\""
    );
    let is_registered = call.registered_names().ok()?.contains(&whole.as_str());
    is_registered.then(|| fault.fix(Risk::RestartsTasks, fix))
}

fn unregistered(fault: Fault, call: &Call, place: &str) -> Fault {
    let name = &call.target.name;
    let advise =
        |cause: String, fix: String| fault.clone().cause(cause).fix(Risk::RestartsTasks, fix);
    match call.locate_service() {
        ServiceLocation::Declared(group) => waiting_for_service(fault, call)
            .cause_not_found(
                format!("{group} declares service \"{name}\", but no instance is registered"),
                ["a wrong name", "a wrong provider"],
            )
            .fix(Risk::Safe, format!("get {group} running"))
            .look(group.job_key().command(&["job", "status"], &[&group.job.id])),
        ServiceLocation::Stopped(group) => fault
            .cause(format!("{group} declares service \"{name}\", but the job is stopped"))
            .fix(Risk::Safe, "run the stopped job again, or remove the query from the template")
            .step(crate::finding::Step::run_job(group.job)),
        ServiceLocation::OtherProvider => {
            let (asked, other, function) = match call.query.function {
                Function::NomadService => ("Nomad", "Consul", Function::Service),
                _ => ("Consul", "Nomad", Function::NomadService),
            };
            let fault = advise(
                format!(
                    "the {} function queries {asked}, but the provider of service \"{name}\" is \
                     {other}",
                    call.query.function
                ),
                format!(
                    "use the {function} function, or set provider = \"{}\" in the service block",
                    asked.to_lowercase()
                ),
            );
            using(fault, call, function)
        }
        ServiceLocation::Namespace(namespace) => advise(
            format!(
                "service \"{name}\" is in namespace {namespace}, but nomadService sees only the \
                 namespace of its own job"
            ),
            "run both jobs in the same namespace, or register the service in Consul".into(),
        ),
        ServiceLocation::Datacenter(dc) => {
            let (old, new) = match &call.target.datacenter {
                Some(named) => (format!("@{named}"), format!("@{dc}")),
                None => (call.full_name(), format!("{}@{dc}", call.full_name())),
            };
            let fault = advise(
                format!("service \"{name}\" is in datacenter {dc}, not in {place}"),
                format!("change the query to \"{}@{dc}\"", call.full_name()),
            );
            correcting(fault, call, &old, &new)
        }
        ServiceLocation::Near(meant) => {
            let cause = format!(
                "service \"{name}\" is not registered, but the similar service \"{meant}\" is \
                 registered"
            );
            correcting(
                advise(cause, format!("change the service name in the query to \"{meant}\"")),
                call,
                name,
                meant,
            )
        }
        ServiceLocation::Nowhere => advise(
            format!(
                "service \"{name}\" is not registered in {place}. No job that nclu can see \
                 declares the service"
            ),
            "start the service, or correct the name. If the service is optional, add an else branch"
                .into(),
        )
        .caused_by([service_down(call)]),
    }
}

fn untagged(fault: Fault, call: &Call, tag: &str, dropped: &[Entry]) -> Fault {
    let name = &call.target.name;
    let tags =
        dropped.iter().flat_map(|entry| entry.tags).map(String::as_str).unique().collect_vec();
    let missing = format!("no instance of service \"{name}\" has the tag \"{tag}\"");
    let is_declared = |service: &DeclaredService| may_hold(&service.tags, tag);
    if let Some(service) = call.producers().into_iter().find(is_declared) {
        let why = match service.canary_tags.is_empty() {
            true => "no instance runs the job's newest version",
            false => "canaries get canary_tags instead of tags",
        };
        return waiting_for_service(fault, call)
            .likely()
            .cause(format!("{missing}. The tag is declared in {}, but {why}", service.group))
            .fix(Risk::Safe, "wait for the job's deployment to finish, or promote the deployment")
            .look(service.group.job_key().command(&["job", "status"], &[&service.group.job.id]));
    }
    let fault = fault
        .cause(format!(
            "{missing}. The instances have these tags: {}",
            list(tags.iter().map(|tag| format!("\"{tag}\"")))
        ))
        .fix(
            Risk::RestartsTasks,
            "use an existing tag or no tag in the query, or add the tag to the service",
        );
    match (nearest(tag, tags.iter().copied()), &tags[..]) {
        (Some(meant), _) | (None, &[meant]) => correcting(fault, call, tag, meant),
        (None, []) => correcting(fault, call, &format!("{tag}."), ""),
        _ => correcting_to_blank(fault, call, tag, ("<TAG>", &format!("one of {}", list(&tags)))),
    }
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
        let fix = format!(
            "fix the health check, or change the query to \"{}|passing,warning\"",
            call.full_name()
        );
        let written = call.query.written.split('"').nth(1).filter(|it| !it.contains('|'));
        return fault
            .with(written, |fault, it| {
                correcting(fault, call, it, &format!("{it}|passing,warning"))
            })
            .cause(format!(
                "service \"{name}\" has instances in the warning state, but none that pass. DNS \
                 returns those instances, but a template does not"
            ))
            .fix(Risk::Safe, fix);
    }
    fault
        .cause_not_found(
            format!(
                "no instance of service \"{name}\" passes its health checks. The catalog still \
                 lists the failing instances"
            ),
            ["a wrong name", "a wrong tag"],
        )
        .nclu_command("address", &[], Some(name))
        .fix(
            Risk::Safe,
            "fix the health check or the application. The template then updates automatically",
        )
}

/// For a correct query whose service is down or still starting.
fn waiting_for_service(fault: Fault, call: &Call) -> Fault {
    fault.note_while(call.is_settling()).caused_by([service_down(call)])
}

/// `nomadService` sees only its job's namespace, and no Consul services.
fn service_down(call: &Call) -> State {
    let service = Subject::service(&call.target.name);
    State::ServiceDown(match call.query.function {
        Function::NomadService => service.in_namespace(&call.renderer().group.job_key().namespace),
        _ => service,
    })
}
