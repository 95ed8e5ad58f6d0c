use super::each_member;
use super::proxy_fault::{self, CA_FILE, with_known_bugs, with_log_command};
use crate::model::login::Permission;
use crate::model::mesh::{FailedStart, Member, Proxy, ProxyState, Symptom};
use crate::parse::error::ErrorKind;
use crate::rules::agent_setting::in_nomad_file;
use crate::rules::identity::{consul_steps, nomad_steps};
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
        return proxy_fault::first(cluster, member, |proxy| {
            Ok((proxy.is_not_listening() && !has_known_cause(proxy)).then(|| never_listens(proxy)))
        });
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
    let retry = || nomad_steps::retry(cluster, member.group());
    if first.event.message.is(ErrorKind::NoSuchProgram) {
        let install = Step::run(Risk::Safe, ["install", "-m", "755", "<BINARY>", "<DIRECTORY>"])
            .on(AgentSteps::of_node(cluster, &first.alloc.node_id, node).place)
            .blank("<BINARY>", "the path of the consul binary of the Consul agent's version")
            .blank("<DIRECTORY>", "a directory on Nomad's PATH, such as /usr/local/bin");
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
            )
            .step(install)
            .steps(retry());
        return Ok(Some(proxy_fault::lasting(fault, cluster, Some(first.alloc))));
    }
    let proxy = member.proxy_in(cluster, first.alloc, ProxyState::Unchecked).ok();
    let complaint = proxy.as_ref().and_then(|proxy| proxy.read_log(LOG).ok()?);
    let fails = "the client runs `consul connect envoy` against the local Consul agent, and the \
        command fails";
    let fault = match complaint {
        Some(complaint) => fault.cause(format!("{fails}: {}", complaint.text())),
        None => fault.cause_not_found(fails, ["a missing consul binary"]),
    };
    let fix = proxy.as_ref().zip(complaint).and_then(|(proxy, it)| fix_for(proxy, it));
    let fault = match fix {
        Some((key, fix, steps)) => in_nomad_file(fault, cluster, &first.alloc.node_id, key)
            .fix(if steps.is_empty() { Risk::RestartsClient } else { Risk::Safe }, fix)
            .steps(steps)
            .steps(retry()),
        None => {
            let file = format!("alloc/logs/{LOG}.stderr.0");
            let job = member.group().job_key();
            fault
                .fix(Risk::Safe, "read the error that `consul connect envoy` logged")
                .look(job.command(&["alloc", "fs"], &[first.alloc.short_id(), &file]))
        }
    };
    let is_about_tls = complaint.is_some_and(|complaint| {
        use Complaint::*;
        matches!(
            complaint,
            PlainToHttps | HttpsToPlain | UntrustedCertificate | ClientCertificateDemanded
        )
    });
    let fault = proxy_fault::lasting(fault, cluster, is_about_tls.then_some(first.alloc));
    Ok(Some(with_known_bugs(
        fault,
        proxy.iter().flat_map(|proxy| proxy.bugs(Symptom::BootstrapFails)),
    )))
}

/// The Nomad client's setting that is wrong, the fix, and its steps if the complaint shows them.
fn fix_for(proxy: &Proxy, complaint: Complaint) -> Option<(&'static str, String, Vec<Step>)> {
    let (key, fix, steps) = match complaint {
        Complaint::PlainToHttps => (
            "consul.address",
            "set ssl = true and ca_file in the client's consul block",
            proxy_fault::use_https(proxy),
        ),
        Complaint::HttpsToPlain => (
            "consul.ssl",
            "set the client's consul.address to Consul's HTTPS port, or remove ssl from the consul \
             block",
            match proxy.consul_agent().is_some_and(|agent| agent.debug_config.https_port > 0) {
                true => proxy_fault::use_https(proxy),
                false => proxy_fault::on_clients(proxy, |it| vec![it.set("consul.ssl", false)]),
            },
        ),
        Complaint::UntrustedCertificate => {
            let fix =
                format!("set the client's consul.ca_file to {}", proxy_fault::consul_ca(proxy));
            let steps = proxy_fault::set_with_ca(proxy, &json!({"ca_file": CA_FILE}));
            return Some(("consul.ca_file", fix, steps));
        }
        Complaint::ClientCertificateDemanded => (
            "consul.cert_file",
            "set cert_file and key_file in the client's consul block",
            proxy_fault::on_clients(proxy, |agent| {
                let files = json!({"cert_file": "<CERT_FILE>", "key_file": "<KEY_FILE>"});
                let edit = (agent.set("consul", files))
                    .blank_if_used("<CERT_FILE>", "a client certificate from Consul's CA")
                    .blank_if_used("<KEY_FILE>", "the key of that certificate");
                vec![edit]
            }),
        ),
        Complaint::Unreachable => (
            "consul.address",
            "start the Consul agent, or correct the client's consul.address",
            Vec::new(),
        ),
        Complaint::Denied | Complaint::UnknownToken => (
            "consul.token",
            "set consul.token on the client, so that the proxy gets a token. From Nomad 1.10, also \
             give the service a workload identity",
            Vec::new(),
        ),
        Complaint::NotRegistered => (
            "consul.token",
            "give Nomad's Consul token service:write, so that Nomad can register the service",
            consul_steps::add_to_policy_of(
                "the client's consul.token",
                &Permission { access: "write", ..Permission::list("service", "") }.rule(),
            ),
        ),
        Complaint::TlsFailed | Complaint::UnsupportedEnvoy => return None,
    };
    Some((key, fix.to_owned(), steps))
}

pub(super) fn has_known_cause(proxy: &Proxy) -> bool {
    proxy.member.overrides_grpc_address()
        || matches!(proxy.token_problem(), Ok(Some(_)))
        || matches!(proxy.closed_target(), Ok(Some(_)))
        || matches!(proxy.tls_problem(), Ok(Some(_)))
}

pub(super) fn never_listens(proxy: &Proxy) -> Fault {
    let fault =
        proxy_fault::new(proxy, (), "runs but does not listen").note_while(proxy.awaits_check());
    let fault = match proxy.complaint() {
        Some(Complaint::UnsupportedEnvoy) => unsupported_envoy(fault, proxy),
        Some(Complaint::Unreachable) => fault
            .cause_not_found(
                "the proxy gets no answer from the gRPC port of the node's Consul agent",
                ruled_out(proxy),
            )
            .fix(
                Risk::Safe,
                "compare the client's consul.grpc_address and grpc_ca_file with the ports of the \
                 node's Consul agent",
            )
            .nclu_command("connect", &[], Some(&proxy.member.group().job.id)),
        _ => with_log_command(fault, proxy)
            .cause_not_found(
                "the sidecar's port is closed. Envoy opens the port only after Consul has \
                 configured Envoy",
                ruled_out(proxy),
            )
            .fix(Risk::Safe, "read the proxy's log"),
    };
    let fault = if fault.ruled_out.is_some() { fault.likely() } else { fault };
    let agent = proxy.node.consul_name().map(|name| State::ConsulAgentDown(name.into()));
    with_known_bugs(fault.caused_by(agent), proxy.bugs(Symptom::NeverListens))
}

fn unsupported_envoy(fault: Fault, proxy: &Proxy) -> Fault {
    const IMAGE: &str = "client.meta.connect.sidecar_image";
    let version = proxy.consul_version();
    // An image in the job overrides the client's.
    let image = "docker.io/envoyproxy/envoy:v${NOMAD_envoy_version}";
    let chosen_by_nomad = Edit::set(json!({"sidecar_task": {"config": {"image": image}}}));
    let fault = in_nomad_file(fault, proxy.cluster, &proxy.node.id, IMAGE)
        .cause(format!("Consul {version} does not support this version of Envoy"))
        .fix(
            Risk::Safe,
            "use an image of Envoy that Consul supports. Nomad chooses one unless sidecar_task or \
             the client's meta.connect.sidecar_image has a pinned image",
        )
        .edit_job(proxy.member.group().job, &proxy.member.path(""), chosen_by_nomad);
    proxy_fault::lasting(fault, proxy.cluster, proxy.alloc)
}

fn ruled_out(proxy: &Proxy) -> Vec<&'static str> {
    let sees_ports = proxy.consul_agent().is_some() && matches!(proxy.target(), Ok(Some(_)));
    let port = proxy.target().ok().flatten().map(|target| target.port);
    let is_opened = sees_ports && port.and_then(|port| proxy.is_port_opened(port)) == Some(true);
    let checked = [
        ("a proxy that has not started", true),
        ("a missing token", matches!(proxy.token_problem(), Ok(None))),
        ("a closed gRPC port", is_opened && matches!(proxy.closed_target(), Ok(None))),
        ("TLS on one side only", sees_ports && matches!(proxy.tls_problem(), Ok(None))),
    ];
    checked.into_iter().filter_map(|(cause, is_absent)| is_absent.then_some(cause)).collect()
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
        let fault = settled("connect-proxy-start-5").patient().fires(&RULE, &["worker-1", "PATH"]);
        assert!(fault.is_problem() && fault.is_permanent);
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
        assert!(settled("connect-proxy-start-1").faults(&RULE).is_empty());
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
