use serde_json::{Value, json};

use super::*;
use crate::rules::address::testing::{
    SHAPES, edit_listeners, edits, in_group, in_task, offline, virtual_machine,
};
use crate::rules::testing::Fixture;

const REFUSED: &str = "dial tcp 127.0.0.1:80: connect: connection refused";

fn checked(mode: &str, port: &str, mut check: Value) -> Value {
    check["Type"] = "http".into();
    json!({"AddressMode": mode, "PortLabel": port, "Checks": [check]})
}

#[test]
fn a_check_on_the_host_misses_a_service_inside_a_bridge() {
    let mixed_up = Fixture::recorded("address-views-2");
    let fault = mixed_up.fires(&RULE, &["probes 10.0.0.2:", ":8080", "connection refused"]);
    assert_eq!(fault.severity, Severity::Error);
    assert_eq!(mixed_up.clone().later(-25).fires(&RULE, &[]).severity, Severity::Note);
    let finding = &mixed_up.findings()[0];
    assert_eq!((finding.rule, finding.effects[0].rule), (RULE.id, "service-no-passing-instances"));
    Fixture::recorded("address-views-1").silent(&RULE);
}

#[test]
fn a_check_does_not_follow_a_driver_that_advertises() {
    for shape in SHAPES {
        let mentions = ["probes 127.0.0.1:80", "is at 172.18.0.2:80", "address_mode = \"driver\""];
        virtual_machine(shape, Some(REFUSED)).fires(&RULE, &mentions);
        virtual_machine(shape, None).silent(&RULE);
    }
}

#[test]
fn an_http_error_shows_that_the_address_is_right() {
    virtual_machine(SHAPES[1], Some("HTTP GET http://127.0.0.1:80/: 404 Not Found")).silent(&RULE);
    Fixture::recorded("service-failing-1").silent(&RULE);
}

/// Edited from a check that gets a 404.
#[test]
fn a_refusal_at_the_services_own_address_means_that_the_task_listens_elsewhere() {
    let refused =
        Fixture::recorded("service-failing-1").edit("nomad /v1/client/allocation/", |results| {
            for result in results.as_object_mut().unwrap().values_mut() {
                (result["StatusCode"], result["Output"]) = (0.into(), REFUSED.into());
            }
        });
    refused.fires(&RULE, &["gets no answer at 10.0.0.2:", "NOMAD_PORT_http"]);
}

#[test]
fn the_sockets_rule_out_what_the_task_does_right() {
    let flushed = Fixture::recorded("task-listens-elsewhere-4");
    let fault = flushed.fires(&RULE, &["listens on 0.0.0.0:8080", "iptables -t nat -S"]);
    assert_eq!(fault.ruled_out.unwrap().len(), 2);
    edit_listeners(flushed, |_| false).fires(&RULE, &["has not opened port 8080"]);
}

#[test]
fn a_job_file_shows_a_check_on_an_unmapped_port() {
    let bridge = |to, service| offline(in_group("bridge", to, service));
    bridge(0, checked("alloc", "8080", json!({}))).fires(&RULE, &["address_mode = \"alloc\""]);
    bridge(0, checked("alloc", "8080", json!({"PortLabel": "http"}))).fires(&RULE, &["to = 8080"]);
    bridge(8080, checked("alloc", "8080", json!({"PortLabel": "http"}))).silent(&RULE);
    bridge(0, checked("alloc", "8080", json!({"AddressMode": "alloc"}))).silent(&RULE);
    bridge(0, checked("auto", "8080", json!({"Expose": true}))).silent(&RULE);
}

#[test]
fn a_check_of_nomads_own_never_gets_the_drivers_address() {
    let mut service = checked("driver", "http", json!({}));
    service["Provider"] = "nomad".into();
    let fault = offline(in_task("docker", json!({}), 80, service)).fires(&RULE, &[]);
    assert_eq!(edits(&fault), ["address_mode = \"host\"", "ports = [\"http\"]"]);
}

#[test]
fn docker_must_publish_the_port_that_a_check_probes() {
    let with =
        |config| offline(in_task("docker", config, 80, checked("driver", "http", json!({}))));
    with(json!({})).fires(&RULE, &["does not publish"]);
    with(json!({"ports": ["http"]})).silent(&RULE);
    with(json!({"network_mode": "host"})).silent(&RULE);
}

#[test]
fn the_sidecars_port_shows_where_a_task_in_the_mesh_listens() {
    Fixture::recorded("sweep-a29d6fe7").fires(&RULE, &["has no `to`", "set to = 8080"]);
}
