use super::each_member;
use super::proxy_fault::{self, with_known_bugs, with_log_command};
use crate::model::mesh::{FailedStart, Member, Proxy, ProxyState, Symptom};
use crate::parse::error::ErrorKind;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Complaint;

pub const RULE: Rule = Rule {
    id: "connect-bootstrap-failed",
    title: "A proxy does not start, or does not listen",
    fault: "Before Envoy starts, the Nomad client runs `consul connect envoy -bootstrap`. The \
        command fails if the consul binary is not on the client's PATH, or if it cannot use the \
        Consul agent's HTTP API. This rule also reports a sidecar that starts and never listens, \
        if its token, gRPC port and TLS settings are not the cause.",
    not_a_fault: "A failure after which the task started. The first seconds after a sidecar \
        starts.",
    fix: "Read the error in alloc/logs/envoy_bootstrap.stderr.0 or in the proxy's own log, and fix \
        its cause.",
    check: |cluster| each_member(cluster, check),
};

const LOG: &str = "envoy_bootstrap";

fn check(cluster: &Cluster, member: &Member) -> Seen<Option<Fault>> {
    let Some(task) = member.proxy_task().filter(|_| !member.is_proposed()) else { return Ok(None) };
    let mut failures = FailedStart::all(cluster, member.group(), ErrorKind::EnvoyBootstrapFailed)?;
    failures.retain(|failure| failure.task == task.name);
    let Some(first) = failures.first() else {
        return proxy_fault::first(cluster, member, never_listens);
    };
    let node = &first.alloc.node_name;
    let summary = format!("Nomad cannot write the bootstrap file of {member} on {node}");
    let fault = Fault::error(member, summary)
        .merge(
            node,
            format!(
                "Nomad cannot write the bootstrap files of the proxies of jobs {{names}} on {node}"
            ),
        )
        .in_job_file(member.group().job, member.path(""));
    let fault = proxy_fault::not_started(cluster, member.group(), &failures, fault);
    if first.event.message.is(ErrorKind::NoSuchProgram) {
        let fault = fault
            .cause(
                "the client runs `consul connect envoy` to write the file, but the consul binary \
                 is not on the PATH of the Nomad agent",
            )
            .fix(
                Risk::Safe,
                format!(
                    "install the consul binary on {node}, in a directory on Nomad's PATH. Nomad \
                     needs the binary even if the Consul agent runs in a container"
                ),
            );
        return Ok(Some(fault));
    }
    let proxy = member.proxy_in(cluster, first.alloc, ProxyState::Unchecked).ok();
    let complaint = proxy.as_ref().and_then(|proxy| proxy.read_log(LOG).ok()?);
    let fault = match complaint.and_then(fix_for) {
        Some(fix) => fault.fix(Risk::Safe, fix),
        None => {
            let file = format!("alloc/logs/{LOG}.stderr.0");
            fault.fix(Risk::Safe, "read the error that `consul connect envoy` logged").command(
                member
                    .group()
                    .job_key()
                    .command(&["alloc", "fs"], &[first.alloc.short_id(), &file]),
            )
        }
    };
    let reason = complaint.map(|complaint| format!(": {}", complaint.text())).unwrap_or_default();
    let fault = fault.cause(format!(
        "the client runs `consul connect envoy` against the local Consul agent, and the command \
         fails{reason}"
    ));
    Ok(Some(with_known_bugs(
        fault,
        proxy.iter().flat_map(|proxy| proxy.bugs(Symptom::BootstrapFails)),
    )))
}

fn fix_for(complaint: Complaint) -> Option<&'static str> {
    Some(match complaint {
        Complaint::PlainToHttps => "set ssl = true and ca_file in the client's consul block",
        Complaint::HttpsToPlain => {
            "set the client's consul.address to Consul's HTTPS port, or remove ssl from the consul \
             block"
        }
        Complaint::UntrustedCertificate => {
            "set the client's consul.ca_file to the CA that signed the Consul agent's certificate"
        }
        Complaint::ClientCertificateDemanded => {
            "set cert_file and key_file in the client's consul block"
        }
        Complaint::Unreachable => "start the Consul agent, or correct the client's consul.address",
        Complaint::Denied | Complaint::UnknownToken => {
            "set consul.token on the client, so that the proxy gets a token. From Nomad 1.10, also \
             give the service a workload identity"
        }
        Complaint::NotRegistered => {
            "give Nomad's Consul token service:write, so that Nomad can register the service"
        }
        Complaint::TlsFailed | Complaint::UnsupportedEnvoy => return None,
    })
}

fn never_listens(proxy: &Proxy) -> Seen<Option<Fault>> {
    let is_explained = || {
        proxy.member.overrides_grpc_address()
            || matches!(proxy.token_problem(), Ok(Some(_)))
            || matches!(proxy.closed_target(), Ok(Some(_)))
            || matches!(proxy.tls_problem(), Ok(Some(_)))
    };
    if !proxy.is_not_listening() || is_explained() {
        return Ok(None);
    }
    let fault =
        proxy_fault::new(proxy, (), "runs but does not listen").note_while(proxy.awaits_check());
    let fault = match proxy.complaint() {
        Some(Complaint::UnsupportedEnvoy) => fault
            .cause(format!(
                "Consul {} does not support this version of Envoy",
                proxy.consul_version()
            ))
            .fix(
                Risk::RestartsTasks,
                "remove the pinned image from sidecar_task or from the client's \
                 meta.connect.sidecar_image, so that Nomad chooses the image",
            ),
        Some(Complaint::Unreachable) => fault
            .cause("the proxy gets no answer from the gRPC port of the node's Consul agent")
            .fix(
                Risk::Safe,
                "compare the client's consul.grpc_address and grpc_ca_file with the ports of the \
                 node's Consul agent",
            )
            .likely(),
        _ => with_log_command(fault, proxy)
            .cause(
                "Envoy opens its port only after Consul has configured it. Either Consul has not \
                 configured Envoy, or the Consul agent cannot reach the port",
            )
            .fix(Risk::Safe, "read the proxy's log")
            .likely(),
    };
    let agent = proxy.node.consul_name().map(|name| State::ConsulAgentDown(name.into()));
    Ok(Some(with_known_bugs(fault.caused_by(agent), proxy.bugs(Symptom::NeverListens))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::*;
    use super::*;
    use crate::rules::testing::Fixture;

    /// The sidecar does not listen, although all its settings are correct.
    fn not_listening() -> Fixture {
        settled("connect-proxy-start-1").link("GRPCAddr", "")
    }

    #[test]
    fn a_client_without_the_consul_program() {
        settled("connect-proxy-start-5").fires(&RULE, &["worker-1", "PATH"]);
    }

    #[test]
    fn a_failure_before_a_successful_start_is_ignored() {
        let message = "error creating bootstrap configuration";
        let events =
            json!([{"Type": "Task hook failed", "DisplayMessage": message}, {"Type": "Started"}]);
        guarded_mesh()
            .edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
                alloc["TaskStates"]["connect-proxy-dashboard"]["Events"] = events.clone()
            })
            .silent(&RULE);
    }

    #[test]
    fn a_closed_port_with_a_known_cause_is_left_to_another_rule() {
        for explained in
            ["connect-token-missing-1", "connect-proxy-start-1", "connect-proxy-start-4"]
        {
            settled(explained).silent(&RULE);
        }
    }

    #[test]
    fn a_check_that_a_restarted_consul_has_not_run_yet_proves_nothing() {
        let alloc = not_listening().ask(|cluster| cluster.allocs().unwrap()[0].id.clone());
        let severity = |output: &str| {
            let check =
                json!({"Name": "Connect Sidecar Listening", "ServiceID": alloc, "Output": output});
            not_listening()
                .logging(None)
                .answer(consul::agent_checks(), json!({"1": check}))
                .fires(&RULE, &[])
                .severity
        };
        assert_eq!(severity(""), Severity::Note);
        assert_eq!(
            severity("dial tcp 10.0.0.3:23886: connect: connection refused"),
            Severity::Error
        );
    }

    #[test]
    fn a_closed_port_with_no_known_cause_is_an_error_after_the_settle_time() {
        let quiet = not_listening().logging(None);
        assert_eq!(quiet.fires(&RULE, &["nomad alloc logs"]).severity, Severity::Error);
        assert_eq!(quiet.clone().patient().fires(&RULE, &[]).severity, Severity::Note);
        quiet.attribute("consul.version", "1.10.1").fires(&RULE, &["GH-10987"]);
        not_listening().logging(Some("unsupported_envoy")).fires(&RULE, &["pinned image"]);
    }
}
