use serde_json::{Value, json};

use super::super::testing::{consul_client, nomad_client};
use super::*;
use crate::rules::testing::Fixture;
use crate::snapshot::{Failure, Outcome};

fn failing_with(error: &str) -> Fixture {
    nomad_client().logging(&format!("client: error registering: error=\"{error}\""))
}

/// Edited: the client's certificate is from its own CA, and then changed by `change`.
fn with_certificate(fixture: Fixture, change: impl Fn(&mut Value)) -> Fixture {
    fixture.edit("agent data?", |files| {
        files["certificate"]["is_from_own_ca"] = true.into();
        change(&mut files["certificate"])
    })
}

#[test]
fn an_error_about_the_servers_certificate_leads_to_the_setting_that_checks_it() {
    failing_with("x509: certificate signed by unknown authority").fires(&RULE, &["tls.ca_file"]);
    failing_with("x509: certificate is valid for a.example, not server.global.nomad")
        .fires(&RULE, &["only for a.example", "issue a certificate for server.global.nomad"]);
    failing_with("x509: certificate relies on legacy Common Name field, use SANs instead")
        .fires(&RULE, &["has no DNS name", "logged: x509: certificate relies on legacy"]);
    failing_with("x509: certificate has expired or is not yet valid").fires(&RULE, &["clock"]);
}

#[test]
fn a_restart_is_advised_for_a_ca_file_that_has_changed() {
    failing_with("x509: certificate signed by unknown authority")
        .edit("agent data?", |it| it["changed"] = json!(["/etc/pki/ours/nomad-agent-ca.pem"]))
        .fires(&RULE, &["changed after", "restart Nomad"]);
}

#[test]
fn a_refused_certificate_is_checked_against_the_agents_own_settings() {
    nomad_client().fires(&RULE, &["issued by Nomad Agent CA", "to the CA in tls.ca_file"]);
    let refused = || failing_with("remote error: tls: bad certificate");
    with_certificate(refused(), |it| it["allows_client"] = false.into())
        .fires(&RULE, &["clientAuth"]);
    with_certificate(refused(), |it| it["certificate"]["Names"] = json!(["client.west.nomad"]))
        .fires(&RULE, &["not for client.global.nomad"]);
    with_certificate(refused(), |it| it["certificate"]["NotAfter"] = "2020-01-01T00:00:00Z".into())
        .fires(&RULE, &["expired"]);
    with_certificate(refused(), |_| ()).fires(&RULE, &["do not trust the CA"]);
}

/// Edited: the issuer is not a CA from `nomad tls ca create`.
#[test]
fn a_certificate_of_another_issuer_may_only_miss_its_chain() {
    nomad_client()
        .edit("agent data?", |it| it["certificate"]["certificate"]["Issuer"] = "CN=ops, O=a".into())
        .fires(&RULE, &["issued by ops,", "if ops is an intermediate CA", "tee -a"]);
    assert!(!nomad_client().fires(&RULE, &[]).fix.text.contains("intermediate"));
}

#[test]
fn a_closed_connection_is_a_tls_fault_only_if_the_server_differs() {
    let closed = with_certificate(failing_with("rpc error: EOF"), |_| ());
    assert!(closed.faults(&RULE).is_empty());
    closed
        .edit("nomad http://", |server| server["config"]["TLSConfig"]["EnableRPC"] = false.into())
        .fires(&RULE, &["servers do not use TLS"]);
}

#[test]
fn a_server_without_a_leader_names_the_peer_that_it_refuses() {
    let entry = "nomad.rpc: failed TLS handshake: remote_addr=10.0.0.2:4000 \
        error=\"x509: certificate signed by unknown authority\"";
    Fixture::recorded("joining-servers-8").logging(entry).fires(&RULE, &["run nclu on 10.0.0.2"]);
}

#[test]
fn auto_encrypt_needs_the_servers() {
    consul_client()
        .logging("agent.auto_config: AutoEncrypt.Sign RPC failed: Connect must be enabled")
        .fires(&RULE, &["auto_encrypt.allow_tls"]);
}

#[test]
fn a_handshake_shows_what_nomad_does_not_log_about_vault() {
    let judged = |refusal: Value| {
        Fixture::recorded("nomad-links-4").edit("handshake ", |it| it["refusal"] = refusal.clone())
    };
    judged("wrong_name".into()).fires(&RULE, &["verifies 10.0.0.2", "server.dc1.consul"]);
    judged("unknown_ca".into()).fires(&RULE, &["vault.ca_file"]);
    judged("expired".into()).fires(&RULE, &["has expired"]);
    judged("not_tls".into()).fires(&RULE, &["only Nomad uses TLS"]);
    assert!(judged(Value::Null).faults(&RULE).is_empty());
}

/// Edited: Consul fails a request with this reason.
#[test]
fn an_x509_error_in_a_reply_names_the_agent() {
    let failing = |reason: &str| {
        Fixture::recorded("joining-from-afar-2")
            .outcome(consul::leader(), Outcome::Unknown(Failure::new(FailureKind::Failed, reason)))
    };
    failing("500 x509: certificate signed by unknown authority")
        .fires(&RULE, &["unknown authority", "run nclu on the host of http://10.0.0.2:8500"]);
    assert!(failing("500 No known Consul servers").faults(&RULE).is_empty());
}

#[test]
fn a_key_without_its_certificate_is_named() {
    let fixture = crate::rules::testing::Fixture::recorded("sweep-b8a0ba26");
    fixture.fires(&RULE, &["has key_file and no cert_file", "set cert_file"]);
}

/// Edited: the agent has both files, or neither.
#[test]
fn a_whole_pair_and_no_pair_are_not_half_a_pair() {
    for setting in ["cert_file = \"/etc/tls/consul.pem\"", "key_file = \"\""] {
        let fixture = crate::rules::testing::Fixture::recorded("sweep-b8a0ba26");
        let faults = fixture.with_file("/etc/consul.d/z.hcl", setting).ask(|it| RULE.run(it));
        assert!(faults.iter().all(|fault| !fault.cause.contains("loads neither")), "{setting}");
    }
}
