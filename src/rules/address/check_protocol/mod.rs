use std::net::Ipv4Addr;

use serde_json::Value;

use super::job_edits::{JobFix, PATH, PATH_MEANING, check_path};
use super::{name_of, port_unreachable, service_fault};
use crate::facts::DeclaredService;
use crate::model::address::{Placed, Route};
use crate::model::registry::{DeployedService, FailedCheck};
use crate::parse::error::{Error, ErrorKind, Part};
use crate::rules::prelude::*;
use crate::snapshot::nomad::ServiceCheck;

pub const RULE: Rule = Rule {
    id: "check-protocol-mismatch",
    title: "A check reaches its task, but does not speak what the task expects",
    fault: "The check uses HTTP and the task uses TLS, or the other way round. Or the check \
        refuses the task's certificate, because a check connects to an IP address and trusts only \
        the node's CAs. Or the task wants a host name or a client certificate, redirects the check \
        to an address that fails, or has no gRPC health service.",
    not_a_fault: "A check that passes in any instance of the job's version. An error status for \
        another reason, and a connection that is refused or times out.",
    fix: "Set the check's `protocol`, `grpc_use_tls`, `tls_server_name`, `tls_skip_verify` or \
        `header` to fit the application.",
    check: |cluster| for_each::of(cluster.versioned_services(), |service| check(cluster, service)),
};

/// A certificate is seldom valid for the IP address that a check connects to.
const USE_HTTPS: &str = "set protocol = \"https\" and tls_skip_verify = true on the check";

const HOST_NAME: &str = "<HOST_NAME>";

/// A setting of the check that does not fit the application.
struct Misfit {
    /// Follows "the check of SERVICE".
    summary: &'static str,
    cause: String,
    fix: String,
    /// The setting's name in the API.
    field: &'static str,
    change: Change,
    is_certain: bool,
}

/// The edit to the check.
enum Change {
    /// The fix is not in the job.
    None,
    RemoveField,
    Set(Value),
    /// The settings have this blank, with this meaning.
    Ask(Value, &'static str, &'static str),
}

impl Misfit {
    fn new(
        field: &'static str,
        summary: &'static str,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        let (cause, fix) = (cause.into(), fix.into());
        Self { summary, cause, fix, field, change: Change::None, is_certain: true }
    }

    fn by(self, change: Change) -> Self {
        Self { change, ..self }
    }

    fn by_https(self) -> Self {
        self.by(Change::Set(json!({"protocol": "https", "tls_skip_verify": true})))
    }

    fn by_skipping_verification(self) -> Self {
        self.by(Change::Set(json!({"tls_skip_verify": true})))
    }

    fn by_tcp(self) -> Self {
        self.by(Change::Set(json!({"type": "tcp"})))
    }

    fn edit(&self, service: DeclaredService, index: usize) -> Option<Step> {
        let (job, path) = (service.group.job, check_path(service, index));
        let set = |settings: &Value| Step::edit_job(job, &path, Edit::set(settings.clone()));
        match &self.change {
            Change::None => None,
            // A sidecar passes on only HTTP and gRPC checks.
            Change::Set(it) if it["type"] == "tcp" && service.checks[index].expose => None,
            Change::RemoveField => {
                Some(Step::edit_job(job, &format!("{path}/{}", self.field), Edit::remove()))
            }
            Change::Set(settings) => Some(set(settings)),
            Change::Ask(settings, name, meaning) => Some(set(settings).blank(name, meaning)),
        }
    }

    fn likely(self) -> Self {
        Self { is_certain: false, ..self }
    }
}

fn check<'a>(cluster: &'a Cluster<'a>, service: DeclaredService<'a>) -> Seen<Vec<Fault>> {
    let is_suspect = service.checks.iter().any(has_protocol);
    let deployed = if is_suspect { DeployedService::of(cluster, service)? } else { None };
    let Some(deployed) = deployed else { return Ok(Vec::new()) };
    let Some((alloc, listing)) = deployed.listed().next() else { return Ok(Vec::new()) };
    let (group, failed) = (service.group, deployed.failing_everywhere(cluster)?);
    let is_served =
        deployed.listings.iter().filter_map(|it| it.instance()).any(|it| it.is_passing());
    let placed = Placed { listing: Some(listing), ..Placed::without_alloc(service) };
    let faults = failed.iter().filter_map(|result| {
        let mut checks = service.checks_named(&result.name);
        let (index, check) = checks.find(|(_, check)| has_protocol(check))?;
        let misfit = misfit(&placed, check, result)?;
        let summary = format!("the check of \"{}\" {}", name_of(service), misfit.summary);
        let severity = if is_served { Severity::Warning } else { Severity::Error };
        let edit = misfit.edit(service, index);
        let fault = service_fault(severity, service, &check.name, summary)
            .also([Subject::node(&alloc.node_name)])
            .cause(misfit.cause)
            .seen(&result.source, format!("on {}, {result}", alloc.node_name))
            .in_job_file(group.job, format!("{}/Checks/{index}/{}", service.path(), misfit.field))
            .explains([State::ChecksCannotPass(group.into())]);
        let fault = JobFix::new(misfit.fix, edit).add_to(fault, group);
        Some(match misfit.is_certain {
            true => fault,
            false => fault
                .likely()
                .note_while(is_served || deployed.is_starting(cluster, alloc))
                .caused_by([port_unreachable(service)])
                .caused_by([State::TasksCannotRun, State::NotRunning].map(|it| it(group.into()))),
        })
    });
    Ok(faults.collect())
}

fn has_protocol(check: &ServiceCheck) -> bool {
    is_grpc(check) || check.r#type.eq_ignore_ascii_case("http")
}

fn is_grpc(check: &ServiceCheck) -> bool {
    check.r#type.eq_ignore_ascii_case("grpc")
}

fn misfit(placed: &Placed, check: &ServiceCheck, result: &FailedCheck) -> Option<Misfit> {
    let error = result.error();
    redirected(check, result)
        .or_else(|| of_tls(placed.service, check, error))
        .or_else(|| if is_grpc(check) { of_grpc(error) } else { of_http(placed, check, error) })
}

fn redirected(check: &ServiceCheck, result: &FailedCheck) -> Option<Misfit> {
    // A path can be a whole URL, which then replaces the check's address.
    let url = result.redirect().filter(|_| check.path.starts_with('/'))?;
    Some(
        Misfit::new(
            "Path",
            "follows a redirect that fails",
            format!("the application redirects the check to {url}"),
            "give the check a path that the application answers without a redirect",
        )
        .by(Change::Ask(json!({"path": PATH}), PATH, PATH_MEANING)),
    )
}

fn of_tls(service: DeclaredService, check: &ServiceCheck, error: &Error) -> Option<Misfit> {
    let (field, setting) = match is_grpc(check) {
        true => ("GRPCUseTLS", "grpc_use_tls = true"),
        false => ("Protocol", "protocol = \"https\""),
    };
    // Nomad's own checks have no tls_server_name, and no TLS settings in the agent.
    let either = |in_consul: &str, in_nomad: &str| {
        if service.is_in_consul() { in_consul } else { in_nomad }.to_owned()
    };
    let skip = "set tls_skip_verify = true on the check";
    let refuses = "refuses the task's certificate";
    Some(if error.is_any(&[ErrorKind::HttpsToPlain, ErrorKind::NotTls]) {
        let cause = format!("the check has {setting}, and the application does not use TLS");
        let fix = format!("remove {setting} from the check");
        Misfit::new(field, "uses TLS on a plain port", cause, fix).by(Change::RemoveField)
    } else if error.is(ErrorKind::PlainToHttps) {
        let cause = "the application expects TLS, and a check uses plain HTTP by default";
        Misfit::new(field, "uses plain HTTP on a TLS port", cause, USE_HTTPS).by_https()
    } else if error.is(ErrorKind::CertificateExpired) {
        let cause = "the application's certificate has expired, or is not valid yet";
        Misfit::new("", refuses, cause, "renew the certificate, or correct the node's clock")
    } else if error.is(ErrorKind::CertificateForOtherName) {
        let cause = "the certificate is not valid for the address or name that the check uses";
        let name = "set tls_server_name on the check to a name in the certificate";
        Misfit::new("TLSServerName", refuses, cause, either(&format!("{skip}, or {name}"), skip))
            .by_skipping_verification()
    } else if error.is(ErrorKind::UnknownAuthority) {
        let cause = "the certificate's CA is not among those that the agent trusts for checks";
        let trust = "add the CA to the system's CAs on each node, and restart the";
        let fix = format!("{skip}. Or {trust} {} agent", either("Consul", "Nomad"));
        Misfit::new("TLSSkipVerify", refuses, cause, fix).by_skipping_verification()
    } else if error.is(ErrorKind::ClientCertificateDemanded) {
        let other_port =
            "give the check type = \"tcp\", or a port that needs no client certificate";
        let agent = "set enable_agent_tls_for_checks = true in the Consul agent's config, and make \
            the application trust Consul's CA";
        let fix = either(&format!("{other_port}. Or {agent}"), other_port);
        let cause = "the application requires a client certificate that the check does not have";
        Misfit::new("", "is refused by the task", cause, fix).by_tcp()
    } else if error.is(ErrorKind::ServerNameRejected) {
        let cause = "the application chooses its certificate by name, and the check gives it no \
            name that it knows";
        let fix = either(
            "set tls_server_name on the check to the application's host name",
            "give the check type = \"tcp\", or give the application a default certificate",
        );
        let misfit = Misfit::new("TLSServerName", "is refused by the task", cause, fix).likely();
        let settings = json!({"tls_server_name": HOST_NAME});
        match service.is_in_consul() {
            true => misfit.by(Change::Ask(settings, HOST_NAME, "the application's host name")),
            false => misfit.by_tcp(),
        }
    } else {
        return None;
    })
}

fn of_http(placed: &Placed, check: &ServiceCheck, error: &Error) -> Option<Misfit> {
    let is_plain = error.parts(Part::Url).next().is_some_and(|url| url.starts_with("http:"));
    let is_closed = error.is_any(&[ErrorKind::EndOfFile, ErrorKind::ConnectionReset]);
    Some(if error.is(ErrorKind::HostRejected) {
        // The ID of Nomad's own check does not depend on its headers, so the old check would go on.
        let mut settings = json!({"header": {"Host": [HOST_NAME]}});
        let mut fix =
            "give the check a Host header with a name that the application allows".to_owned();
        if !placed.service.is_in_consul() {
            settings["name"] = format!("{}-by-name", name_of(placed.service)).into();
            fix += ". Also change the check's `name`, or Nomad keeps running the old check";
        }
        let cause = "a check sends the task's IP address as `Host`, and the application allows \
            only its own names";
        Misfit::new("Header", "uses a host name that the task rejects", cause, fix).by(Change::Ask(
            settings,
            HOST_NAME,
            "a host name that the application allows",
        ))
    } else if error.is(ErrorKind::NotHttp) {
        let cause =
            "the application answers in another protocol, such as TLS, gRPC or a database's";
        let fix = format!("set type = \"tcp\" on the check. Or if the port uses TLS, {USE_HTTPS}");
        Misfit::new("Type", "gets an answer that is not HTTP", cause, fix).by_tcp()
    } else if is_plain && is_closed && !may_pass_a_proxy(placed, check, error) {
        let cause = "the application closes the connection without an answer, as a TLS server does \
            with plain HTTP";
        let fix =
            format!("{USE_HTTPS}. If the application does not speak HTTP, set type = \"tcp\"");
        Misfit::new("Protocol", "gets no HTTP answer from the task", cause, fix).by_https().likely()
    } else {
        return None;
    })
}

/// Envoy and Docker's proxy accept a connection, and close it if the task does not listen. Docker
/// uses its proxy where iptables cannot forward: on loopback and for IPv6.
fn may_pass_a_proxy(placed: &Placed, check: &ServiceCheck, error: &Error) -> bool {
    let port = placed.choice_of(check).ok().filter(|it| !it.is_inside()).and_then(|it| it.port);
    let is_published =
        port.is_some_and(|port| matches!(Route::of(placed.service.group, port), Route::Docker(_)));
    let host = error.parts(Part::Host).next().and_then(|host| host.parse::<Ipv4Addr>().ok());
    check.expose || is_published && host.is_none_or(|ip| ip.is_loopback())
}

fn of_grpc(error: &Error) -> Option<Misfit> {
    Some(if error.is(ErrorKind::GrpcUnimplemented) {
        Misfit::new(
            "Type",
            "calls a gRPC service that the task does not have",
            "the application does not implement grpc.health.v1.Health",
            "give the check type = \"tcp\", or add gRPC's health service to the application",
        )
        .by_tcp()
    } else if error.is(ErrorKind::GrpcNotFound) {
        Misfit::new(
            "GRPCService",
            "asks for the health of a name that the task does not know",
            "the application's health service has no status for the check's grpc_service",
            "remove grpc_service to ask for the health of the whole server, or correct its value",
        )
        .by(Change::RemoveField)
    } else if error.is(ErrorKind::NotGrpc) {
        let cause = "the application does not answer with plain gRPC";
        let fix = "if the port uses TLS, set grpc_use_tls = true and tls_skip_verify = true. \
            Otherwise correct the check's type";
        let settings = json!({"grpc_use_tls": true, "tls_skip_verify": true});
        Misfit::new("Type", "gets no gRPC answer from the task", cause, fix)
            .by(Change::Set(settings))
            .likely()
    } else {
        return None;
    })
}

#[cfg(test)]
mod tests;
