use super::*;
use crate::finding::Confidence;
use crate::rules::address::testing::edits;
use crate::rules::testing::Fixture;

fn about(job: &str) -> Fixture {
    Fixture::recorded("check-protocol-1").about(job)
}

/// Edited: a check that Consul runs has this output, which is written after Go's own errors.
fn with_output(job: &str, output: &str) -> Fixture {
    about(job).edit_each(&format!("consul /v1/health/service/{job}?"), |instance| {
        instance["Checks"][0]["Output"] = output.into();
    })
}

#[test]
fn the_scheme_must_fit_in_both_directions() {
    about("wants-plain").fires(&RULE, &["uses TLS on a plain port", "remove protocol"]);
    about("says-tls").fires(&RULE, &["uses plain HTTP on a TLS port", "protocol = \"https\""]);
    let closed = about("wants-tls").fires(&RULE, &["closes the connection"]);
    assert_eq!(closed.confidence, Confidence::Likely);
    about("database").fires(&RULE, &["not HTTP", "type = \"tcp\""]);
}

#[test]
fn each_refusal_of_a_certificate_has_its_own_fix() {
    about("named").fires(&RULE, &["not valid for the address", "tls_server_name"]);
    about("private-ca").fires(&RULE, &["CA is not among", "Nomad agent"]);
    about("mutual").fires(&RULE, &["client certificate", "enable_agent_tls_for_checks"]);
    let url = "Get \"https://10.0.0.2:8443/\":";
    with_output("named", &format!("{url} x509: certificate has expired or is not yet valid"))
        .fires(&RULE, &["renew"]);
    with_output("named", &format!("{url} remote error: tls: unrecognized name"))
        .fires(&RULE, &["by name"]);
}

#[test]
fn a_rejected_host_name_and_a_failing_redirect_are_named() {
    let renamed = about("virtual-host").fires(&RULE, &["a Host header"]);
    assert!(edits(&renamed)[0].contains("name = \"virtual-host-by-name\""));
    about("redirects").fires(&RULE, &["redirects the check to https://10.0.0.2/"]);
}

#[test]
fn a_grpc_check_needs_the_health_service() {
    about("rpc").fires(&RULE, &["grpc.health.v1.Health"]);
    with_output("rpc", "rpc error: code = NotFound desc = unknown service")
        .fires(&RULE, &["grpc_service"]);
    let preface = "rpc error: code = Unavailable desc = error reading server preface: EOF";
    with_output("rpc", preface).fires(&RULE, &["grpc_use_tls"]);
}

#[test]
fn each_is_one_finding_with_the_failing_service_as_its_effect() {
    for finding in Fixture::recorded("check-protocol-1").findings() {
        assert_eq!(finding.rule, RULE.id);
        assert!(finding.effects.iter().any(|it| it.rule == "service-no-passing-instances"));
    }
}

#[test]
fn other_failures_and_passing_checks_are_silent() {
    Fixture::recorded("check-protocol-2").silent(&RULE);
    Fixture::recorded("service-failing-1").silent(&RULE);
    Fixture::recorded("address-views-2").silent(&RULE);
}

/// Edited: the check goes through Docker's proxy, as on a development agent.
#[test]
fn dockers_proxy_closes_a_connection_that_leads_nowhere() {
    let closed_at = |host: &str| {
        let fixture = Fixture::recorded("task-listens-elsewhere-1").about("notes");
        fixture.edit_each("consul /v1/health/service/notes?", |instance| {
            instance["Checks"][0]["Output"] = format!("Get \"http://{host}:20000/\": EOF").into();
        })
    };
    closed_at("127.0.0.1").silent(&RULE);
    closed_at("10.0.0.2").fires(&RULE, &[]);
}
