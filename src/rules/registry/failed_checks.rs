//! What the output of a failed check says about its cause.

use jiff::SignedDuration;

use crate::facts::DeclaredService;
use crate::finding::nclu_words;
use crate::model::registry::{DeployedService, FailedCheck};
use crate::rules::address::job_edits::{PATH, PATH_MEANING, set_in_check};
use crate::rules::prelude::*;
use crate::snapshot::nomad::ServiceCheck;

/// Sets the cause and the fix. `remark` follows the cause, and is empty or starts with ". ".
pub fn with_cause(fault: Fault, failed: &[FailedCheck], remark: &str) -> Fault {
    let any = |test: fn(&FailedCheck) -> bool| failed.iter().any(test);
    let of_node = match any(|check| check.is_of_node) {
        true => "a failure of only the node's checks",
        false => "a failing check of the node",
    };
    let not_found = |fault: Fault, known: &str, ruled_out: &[&str], fix: &str| {
        let ruled_out = ruled_out.iter().chain([&of_node]);
        fault.cause_not_found(format!("{known}{remark}"), ruled_out).fix(Risk::Safe, fix)
    };
    if let Some(check) = failed.first().filter(|_| failed.iter().all(|check| check.is_of_node)) {
        let name = &check.name;
        fault
            .cause(format!("the node check \"{name}\" fails each service on its node{remark}"))
            .fix(Risk::Safe, "fix the node, or correct the node's check")
    } else if let Some(status) = failed.iter().find_map(FailedCheck::rejection) {
        let fix = match status {
            401 | 403 => "give the check a path that needs no login, or a header with credentials",
            404 => "give the check a path that the application serves",
            405 => "give the check a method that the path allows",
            _ => "correct the check's path, header or protocol, so that the answer is 2xx",
        };
        fault
            .cause(format!("the application rejects the request that the check defines{remark}"))
            .fix(Risk::Safe, fix)
    } else if any(FailedCheck::got_answer) {
        not_found(
            fault,
            "the application answers the health check with an error status",
            &["a wrong address"],
            "read the application's log, and fix the error that it reports",
        )
    } else if any(FailedCheck::was_refused) {
        not_found(
            fault,
            "nothing listens on the address of the health check",
            &["a host that does not answer"],
            "start the application, or correct the check's address",
        )
    } else if any(FailedCheck::has_expired) {
        not_found(
            fault,
            "nothing has updated a TTL check in time",
            &[],
            "start the program that updates the check, or raise the check's ttl",
        )
    } else {
        let has_output = failed.iter().all(FailedCheck::has_output);
        let in_output: &[_] = &["a refused connection", "an HTTP error status"];
        let ruled_out = if has_output { in_output } else { &[] };
        let fix = "fix the application or the health check";
        not_found(fault, "a health check fails", ruled_out, fix)
    }
}

/// Edits each check whose request the application rejects. Without one, `look` is the next step.
pub fn with_steps(
    cluster: &Cluster,
    fault: Fault,
    service: Option<DeclaredService>,
    failed: &[FailedCheck],
    look: Step,
) -> Fault {
    let edit = |service: DeclaredService, result: &FailedCheck| {
        let (index, check) = service.checks_named(&result.name).next()?;
        let ask = |key: &str, name, meaning: &str| {
            set_in_check(service, index, json!({ key: name })).blank(name, meaning)
        };
        Some(match (result.rejection()?, passing_path(cluster, service, check)) {
            (_, Some(path)) => set_in_check(service, index, json!({"path": path}))
                .to("the service's other instances pass with this path"),
            (405, _) => ask("method", "<METHOD>", "a method that the path allows, such as GET"),
            _ => ask("path", PATH, PATH_MEANING),
        })
    };
    let edits = service.into_iter().flat_map(|service| {
        failed.iter().filter_map(move |result| Some((service.group.job, edit(service, result)?)))
    });
    let fault = edits.fold(fault, |fault, (job, edit)| fault.step_in_job(job, edit));
    let unexplained = service.filter(|_| fault.ruled_out.is_some());
    let fault = fault.caused_by(unexplained.map(|it| State::used_service_fails(it.group)));
    if fault.fix.steps.is_empty() { fault.step(look) } else { fault }
}

/// The path with which the same check passes in another version or another job.
fn passing_path(
    cluster: &Cluster,
    service: DeclaredService,
    check: &ServiceCheck,
) -> Option<String> {
    let mut namesakes = cluster.versioned_services().filter(|other| other.name == service.name);
    namesakes.find_map(|other| {
        let same = other.checks.iter().find(|it| it.name == check.name)?;
        // Only the plain start of a path is recorded.
        let is_whole = same.path.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.".contains(c));
        if !is_whole || same.path.is_empty() || *same.path == *check.path {
            return None;
        }
        let deployed = cluster.without_gaps(|| DeployedService::of(cluster, other))??;
        deployed.has_passing_alloc().then(|| same.path.to_string())
    })
}

/// Shows the address and the result of each check of a service or an allocation.
pub fn show_checks(name: &str) -> Step {
    Step::look(nclu_words("address", &[], Some(name)))
}

/// Points at the job's definition of the first failed check.
pub fn with_definition(fault: Fault, service: DeclaredService, failed: &[FailedCheck]) -> Fault {
    let job = service.group.job;
    let mut checks = service.spec.checks.iter().enumerate();
    let Some((index, check)) = checks.find(|(_, own)| failed.iter().any(|it| it.name == own.name))
    else {
        return fault.in_job_file(job, service.path());
    };
    let port = if check.port_label.is_empty() { &service.port_label } else { &check.port_label };
    let target = match check.r#type.as_str() {
        "http" => format!(" of {} on port \"{port}\"", &*check.path),
        "tcp" | "grpc" => format!(" of port \"{port}\""),
        _ => String::new(),
    };
    let text = format!("\"{}\" is the {} check{target}", check.name, check.r#type);
    // A script or TTL check may have no output after it has run.
    let has_not_run = !target.is_empty() && failed.iter().all(|check| check.has_no_result);
    let fault = if has_not_run { not_run_yet(fault, service, index) } else { fault };
    fault
        .seen(nomad::job(&job.id, &job.namespace), text)
        .in_job_file(job, format!("{}/Checks/{index}", service.path()))
}

/// Consul starts a check as critical, also after a restart, and first runs it within one interval.
fn not_run_yet(fault: Fault, service: DeclaredService, index: usize) -> Fault {
    let interval = SignedDuration::from_nanos(service.checks[index].interval);
    let (fault, deadline) = (fault.without_fix(), service.group.healthy_deadline());
    let shorter = format!("{}s", (deadline.as_secs() / 3).clamp(1, 30));
    let cause = format!(
        "the check has not run yet, and counts as critical until then. Consul may wait for the \
         check's whole interval ({}) first",
        duration(interval)
    );
    let fault = match interval >= deadline {
        true => fault
            .cause(format!("{cause}, but healthy_deadline is only {}", duration(deadline)))
            .fix(Risk::RestartsTasks, "lower the check's interval, or raise healthy_deadline")
            .step_in_job(
                service.group.job,
                set_in_check(service, index, json!({"interval": shorter})),
            ),
        false => fault
            .cause(cause)
            .fix(Risk::Safe, "wait for the check's first run")
            .step(Step::wait("the check has run", interval.as_secs().unsigned_abs())),
    };
    fault.note_while(true)
}
