use super::proxy_fault::{
    self, CA_FILE, client_source, consul_on, restart_consul, with_known_bugs,
};
use crate::model::mesh::{Proxy, Symptom, TlsProblem};
use crate::rules::agent_setting::{in_consul_file, in_nomad_file};
use crate::rules::prelude::*;
use crate::snapshot::nomad::Complaint;

pub const RULE: Rule = Rule {
    id: "connect-tls-mismatch",
    title: "A proxy and Consul's gRPC port disagree about TLS",
    fault: "The Nomad client's consul block decides whether Envoy uses TLS to connect to Consul. \
        From Consul 1.14, the setting is grpc_ca_file. Before 1.14, the setting is ssl, and the \
        gRPC port has TLS whenever the HTTPS port is on. If only one side uses TLS, the proxy runs \
        but never listens. The same happens if the port requires a client certificate, because \
        Envoy never has one.",
    not_a_fault: "HTTPS for the API with a plain gRPC port. TLS on 8502 before Consul 1.14. A \
        sidecar that listens.",
    fix: "In the client's consul block, set grpc_ca_file and grpc_address (before Consul 1.14, ssl \
        and ca_file). In Consul, set `tls { grpc { verify_incoming = false } }`.",
    check: |cluster| {
        super::each_member(cluster, |cluster, member| proxy_fault::first(cluster, member, check))
    },
};

fn check(proxy: &Proxy) -> Seen<Option<Fault>> {
    let Some(gap) = proxy.tls_problem()? else { return Ok(None) };
    let (predicate, cause, fix) = wording(proxy, gap);
    let fault = proxy_fault::new(proxy, gap, predicate).cause(cause).fix(Risk::Safe, fix);
    let is_unexplained = gap == TlsProblem::HandshakeFails
        && proxy.complaint() != Some(Complaint::UntrustedCertificate);
    let fault = match is_unexplained {
        true => fault.cause_not_found(
            "the TLS handshake on the gRPC port fails",
            [proxy.complaint().map_or("TLS on only one side", |_| "a closed gRPC port")],
        ),
        false => fault,
    };
    let mut fault = with_settings(with_steps(fault, proxy, gap), proxy, gap);
    if let (Ok(link), Ok(Some(target))) = (proxy.link(), proxy.target()) {
        let ca = if link.grpc_ca_file.is_empty() { "not set" } else { &link.grpc_ca_file };
        let settings = format!(
            "the gRPC address is {target}, ssl is {}, and grpc_ca_file is {ca}",
            link.uses_https()
        );
        fault = fault.seen(client_source(proxy), settings);
    }
    let fault = fault.with(proxy.consul_agent(), |fault, agent| {
        let ports = &agent.debug_config;
        let text = match ports.grpc_tls_port {
            Some(tls) => format!(
                "ports.grpc is {}, ports.grpc_tls is {tls}, and tls.grpc.verify_incoming is {}",
                ports.grpc_port, ports.tls.grpc.verify_incoming
            ),
            None => format!(
                "ports.grpc is {}, and ports.https is {}",
                ports.grpc_port, ports.https_port
            ),
        };
        fault.seen(format!("{} of {}", consul::agent(), proxy.node.name), text)
    });
    let fault = with_known_bugs(fault, proxy.bugs(Symptom::TlsFails));
    Ok(Some(match proxy.complaint() {
        None => fault.likely(),
        Some(_) if is_unexplained => fault,
        Some(_) => proxy_fault::lasting(fault, proxy.cluster, proxy.alloc),
    }))
}

/// Adds the lines of the agents' files that decide whether each side uses TLS.
fn with_settings(fault: Fault, proxy: &Proxy, gap: TlsProblem) -> Fault {
    let (nomad, consul): (&[_], &[_]) = match gap {
        TlsProblem::ClientCertificateDemanded => {
            (&[], &["tls.grpc.verify_incoming", "tls.defaults.verify_incoming", "verify_incoming"])
        }
        _ if proxy.has_split_ports() => (&["consul.grpc_ca_file"], &["ports.grpc_tls"]),
        _ => (&["consul.ssl"], &["ports.https"]),
    };
    let (cluster, agent) = (proxy.cluster, proxy.node.consul_name().unwrap_or_default());
    let fault = nomad.iter().fold(fault, |it, key| in_nomad_file(it, cluster, &proxy.node.id, key));
    consul.iter().fold(fault, |fault, key| in_consul_file(fault, cluster, agent, key))
}

/// The end of the summary, the cause, and the fix.
fn wording(proxy: &Proxy, gap: TlsProblem) -> (&'static str, &'static str, String) {
    const PLAIN: &str = "connects without TLS to a Consul gRPC port that requires TLS";
    const TLS: &str = "connects with TLS to a Consul gRPC port that has no TLS";
    let in_nomad =
        |change: String| format!("{change}. Then restart the client, and replace the allocation");
    let ca = proxy_fault::consul_ca(proxy);
    let set_ca = format!("in the client's consul block, set {} to {ca}", ca_key(proxy));
    match (gap, proxy.has_split_ports()) {
        (TlsProblem::PlainToTls, true) if proxy.is_on_host() => {
            let fix = "set CONSUL_GRPC_ADDR to an https:// address in the env of the proxy's \
                sidecar_task";
            let cause = "in host networking, a proxy connects to 127.0.0.1:8502 without TLS";
            (PLAIN, cause, fix.into())
        }
        (TlsProblem::PlainToTls, true) => (
            PLAIN,
            "Envoy uses TLS only if the Nomad client has consul.grpc_ca_file. The settings ssl and \
             ca_file apply only to the HTTP API",
            in_nomad(set_ca),
        ),
        (TlsProblem::PlainToTls, false) => (
            PLAIN,
            "before Consul 1.14, enabling the HTTPS port also enables TLS on the gRPC port. Envoy \
             uses TLS only if the Nomad client connects to Consul over HTTPS",
            in_nomad(format!("{set_ca}. Also set ssl = true, and an address with the HTTPS port")),
        ),
        (TlsProblem::TlsToPlain, true) => (
            TLS,
            "consul.grpc_ca_file enables TLS in Envoy, but from Consul 1.14, ports.grpc never has \
             TLS",
            in_nomad(
                "set the client's consul.grpc_address to the port in Consul's ports.grpc_tls, or \
                 remove consul.grpc_ca_file"
                    .into(),
            ),
        ),
        (TlsProblem::TlsToPlain, false) => (
            TLS,
            "Envoy uses TLS because the Nomad client connects to Consul over HTTPS, but the Consul \
             agent's HTTPS port is off",
            "set Consul's ports.https to 8501, restart Consul, and replace the allocation".into(),
        ),
        (TlsProblem::ClientCertificateDemanded, _) => (
            "has no client certificate for Consul's gRPC port",
            "Consul's verify_incoming requires a client certificate on the gRPC port. Envoy's \
             bootstrap file has a CA and a token, but never a certificate",
            "set Consul's tls.grpc.verify_incoming to false, and restart Consul".into(),
        ),
        (TlsProblem::HandshakeFails, _) => (
            "fails its TLS handshake with Consul",
            "the CA in the proxy's bootstrap file did not sign the Consul agent's certificate",
            in_nomad(set_ca),
        ),
    }
}

fn ca_key(proxy: &Proxy) -> &'static str {
    if proxy.has_split_ports() { "grpc_ca_file" } else { "ca_file" }
}

fn with_steps(fault: Fault, proxy: &Proxy, gap: TlsProblem) -> Fault {
    let in_consul = |key, value: serde_json::Value| {
        let agent = consul_on(proxy.cluster, proxy.node);
        [agent.set(key, value)].into_iter().chain(restart_consul(&agent)).collect::<Vec<_>>()
    };
    let tls_port = proxy.consul_agent().and_then(|agent| agent.debug_config.grpc_tls_port);
    let host = proxy.target().ok().flatten().map_or("127.0.0.1", |target| target.host);
    let tls_address = tls_port.filter(|port| *port > 0).map(|port| format!("{host}:{port}"));
    let steps = match (gap, proxy.has_split_ports()) {
        (TlsProblem::PlainToTls, true) if proxy.is_on_host() => {
            let address = format!("https://{}", tls_address.as_deref().unwrap_or("127.0.0.1:8502"));
            return proxy_fault::set_grpc_variable(fault, &proxy.member, &address);
        }
        (TlsProblem::PlainToTls, false) => proxy_fault::use_https(proxy),
        (TlsProblem::PlainToTls | TlsProblem::HandshakeFails, _) => {
            proxy_fault::set_with_ca(proxy, &json!({ca_key(proxy): CA_FILE}))
        }
        (TlsProblem::TlsToPlain, true) => proxy_fault::on_clients(proxy, |agent| {
            vec![match &tls_address {
                Some(address) => agent.set("consul.grpc_address", address.as_str()),
                None => agent.remove("consul.grpc_ca_file"),
            }]
        }),
        (TlsProblem::TlsToPlain, false) => in_consul("ports.https", 8501.into()),
        // Envoy keeps trying to connect, so its allocation can stay.
        (TlsProblem::ClientCertificateDemanded, _) => {
            return fault.steps(in_consul("tls.grpc.verify_incoming", false.into()));
        }
    };
    fault.steps(steps).steps(proxy_fault::replace(proxy))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::*;
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited to a Consul with both gRPC ports. The sidecar uses port 8503, and does not listen.
    fn split_ports(release: &str, verify_incoming: bool) -> Fixture {
        settled("connect-proxy-start-1").attribute("consul.version", release).edit(
            "consul /v1/agent/self",
            |agent| {
                let config = &mut agent["DebugConfig"];
                config["GRPCTLSPort"] = 8503.into();
                config["GRPCTLSAddrs"] = json!(["tcp://127.0.0.1:8503"]);
                config["TLS"]["GRPC"]["VerifyIncoming"] = verify_incoming.into();
            },
        )
    }

    #[test]
    fn before_1_14_the_https_port_puts_tls_on_grpc() {
        let plain = settled("connect-proxy-start-4");
        plain.fires(&RULE, &["ssl = true", "ports.https is 8501"]);
        plain.link("EnableSSL", true).silent(&RULE);
    }

    #[test]
    fn the_tls_port_needs_a_grpc_ca_file_and_the_plain_one_must_have_none() {
        split_ports("1.18.2", false).fires(&RULE, &["grpc_ca_file is not set"]);
        let with_ca = split_ports("1.18.2", false).link("GRPCCAFile", "/ca.pem");
        with_ca.silent(&RULE);
        with_ca
            .link("GRPCAddr", "127.0.0.1:8502")
            .fires(&RULE, &["connects with TLS", "ports.grpc_tls"]);
    }

    #[test]
    fn https_with_plain_grpc_is_no_fault() {
        split_ports("1.18.2", true)
            .link("EnableSSL", true)
            .link("GRPCAddr", "127.0.0.1:8502")
            .silent(&RULE);
    }

    #[test]
    fn envoy_has_no_client_certificate() {
        split_ports("1.18.2", true)
            .link("GRPCCAFile", "/ca.pem")
            .fires(&RULE, &["tls.grpc.verify_incoming to false"]);
    }

    #[test]
    fn right_settings_on_a_release_that_ignores_them() {
        split_ports("1.14.3", false)
            .link("GRPCCAFile", "/ca.pem")
            .fires(&RULE, &["GH-15913", "fixed in 1.14.4"]);
    }

    #[test]
    fn a_sidecar_that_consul_answers_has_no_tls_fault() {
        settled("connect-proxy-start-4").logging(Some("denied")).silent(&RULE);
    }

    /// Edited: the agent has `auto_encrypt`.
    #[test]
    fn an_agent_with_auto_encrypt_needs_the_mesh_ca() {
        let plain = split_ports("1.18.2", false);
        assert!(!plain.fires(&RULE, &[]).fix.text.contains("mesh CA"));
        plain
            .edit("consul /v1/agent/self", |agent| {
                agent["Settings"]["values"]["auto_encrypt.tls"] = true.into()
            })
            .fires(&RULE, &["set grpc_ca_file to a file with the mesh CA"]);
    }
}
