use super::each_member;
use super::proxy_fault::{self, citing, reading_log};
use crate::model::mesh::{FailedStart, Member, Proxy, ProxyState, Symptom};
use crate::parse::error::ErrorKind;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Complaint;

pub const RULE: Rule = Rule {
    id: "connect-bootstrap-failed",
    title: "A proxy does not come up",
    fault: "Before Envoy starts, the Nomad client runs `consul connect envoy -bootstrap`. That fails when \
        no consul program is on the client's PATH, or when it cannot use the Consul agent's HTTP API. A \
        sidecar that starts and never listens is reported here too, if its token, gRPC port and TLS do \
        not explain it.",
    not_a_fault: "A failure after which the task started. A sidecar's first seconds.",
    fix: "Do what alloc/logs/envoy_bootstrap.stderr.0 or the proxy's own log says.",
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
    let fault = Fault::error(
        member,
        format!("Nomad cannot write the bootstrap file of {member} on {node}"),
    )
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
            .cause("the client runs `consul connect envoy` to write it, and no consul program is on the PATH of the Nomad agent")
            .fix(Risk::Safe, format!("install consul on {node} in a folder on Nomad's PATH, even if the Consul agent runs in a container"));
        return Ok(Some(fault));
    }
    let proxy = member.proxy_in(cluster, first.alloc, ProxyState::Unchecked).ok();
    let complaint = proxy.as_ref().and_then(|proxy| proxy.read_log(LOG).ok()?);
    let fault = match complaint.and_then(remedy) {
        Some(fix) => fault.fix(Risk::Safe, fix),
        None => {
            let file = format!("alloc/logs/{LOG}.stderr.0");
            fault.fix(Risk::Safe, "read the command's own error").command(
                member
                    .group()
                    .job_key()
                    .command(&["alloc", "fs"], &[first.alloc.short_id(), &file]),
            )
        }
    };
    let reason = complaint.map_or("that fails", Complaint::text);
    let fault = fault.cause(format!(
        "the client runs `consul connect envoy` against the local Consul agent, and {reason}"
    ));
    Ok(Some(citing(fault, proxy.iter().flat_map(|proxy| proxy.bugs(Symptom::BootstrapFails)))))
}

fn remedy(complaint: Complaint) -> Option<&'static str> {
    Some(match complaint {
        Complaint::PlainToHttps => "set ssl = true and ca_file in the client's consul block",
        Complaint::HttpsToPlain => {
            "point the client's consul.address at Consul's HTTPS port, or remove ssl"
        }
        Complaint::UntrustedCertificate => {
            "point the client's consul.ca_file at the CA of the agent's certificate"
        }
        Complaint::ClientCertificateDemanded => {
            "set cert_file and key_file in the client's consul block"
        }
        Complaint::Unreachable => "start the Consul agent, or correct the client's consul.address",
        Complaint::Denied | Complaint::UnknownToken => {
            "give the client a consul.token, and from Nomad 1.10 the service an identity, so that the proxy has a token"
        }
        Complaint::NotRegistered => {
            "let Nomad's Consul token register the service: it needs service:write"
        }
        Complaint::TlsFailed | Complaint::UnsupportedEnvoy => return None,
    })
}

fn never_listens(proxy: &Proxy) -> Seen<Option<Fault>> {
    let is_explained = || {
        proxy.member.overrides_grpc_address()
            || matches!(proxy.token_gap(), Ok(Some(_)))
            || matches!(proxy.closed_target(), Ok(Some(_)))
            || matches!(proxy.tls_gap(), Ok(Some(_)))
    };
    if !proxy.is_not_listening() || is_explained() {
        return Ok(None);
    }
    let fault =
        proxy_fault::new(proxy, (), "runs and does not listen").note_while(proxy.awaits_check());
    let fault = match proxy.complaint() {
        Some(Complaint::UnsupportedEnvoy) => fault
            .cause(format!("Consul {} does not configure this release of Envoy", proxy.consul_version()))
            .fix(Risk::RestartsTasks, "remove the pinned image from sidecar_task or the client's meta.connect.sidecar_image, so that Nomad chooses one"),
        Some(Complaint::Unreachable) => fault
            .cause("it gets no answer from the gRPC port of the node's Consul agent")
            .fix(Risk::Safe, "hold the client's consul.grpc_address and grpc_ca_file against the ports of that agent")
            .likely(),
        _ => reading_log(fault, proxy)
            .cause("Envoy opens its port only once Consul has configured it; either that has not happened, or the Consul agent cannot reach the port")
            .fix(Risk::Safe, "read the proxy's log")
            .likely(),
    };
    let agent = proxy.node.consul_name().map(|name| State::ConsulAgentDown(name.into()));
    Ok(Some(citing(fault.caused_by(agent), proxy.bugs(Symptom::NeverListens))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::*;
    use super::*;
    use crate::rules::testing::Fixture;

    /// The sidecar is deaf, and its settings are all in order.
    fn deaf() -> Fixture {
        settled("connect-proxy-start-1").link("GRPCAddr", "")
    }

    #[test]
    fn a_client_without_the_consul_program() {
        settled("connect-proxy-start-5").fires(&RULE, &["worker-1", "PATH"]);
    }

    #[test]
    fn a_failure_before_a_start_is_history() {
        let events = json!([{"Type": "Task hook failed", "DisplayMessage": "error creating bootstrap configuration"}, {"Type": "Started"}]);
        guarded_mesh()
            .edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
                alloc["TaskStates"]["connect-proxy-dashboard"]["Events"] = events.clone()
            })
            .silent(&RULE);
    }

    #[test]
    fn a_deaf_sidecar_is_left_to_the_rule_that_knows_why() {
        for explained in
            ["connect-token-missing-1", "connect-proxy-start-1", "connect-proxy-start-4"]
        {
            settled(explained).silent(&RULE);
        }
    }

    #[test]
    fn a_check_that_a_restarted_consul_has_not_run_yet_proves_nothing() {
        let alloc = deaf().ask(|cluster| cluster.allocs().unwrap()[0].id.clone());
        let severity = |output: &str| {
            let check =
                json!({"Name": "Connect Sidecar Listening", "ServiceID": alloc, "Output": output});
            deaf()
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
    fn a_deaf_sidecar_that_nothing_explains_is_reported_once_it_has_had_its_time() {
        let quiet = deaf().logging(None);
        assert_eq!(quiet.fires(&RULE, &["nomad alloc logs"]).severity, Severity::Error);
        assert_eq!(quiet.clone().patient().fires(&RULE, &[]).severity, Severity::Note);
        quiet.attribute("consul.version", "1.10.1").fires(&RULE, &["GH-10987"]);
        deaf().logging(Some("unsupported_envoy")).fires(&RULE, &["pinned image"]);
    }
}
