use serde_json::{Value, json};

use super::*;
use crate::rules::address::testing::{in_group, in_task, offline};
use crate::rules::testing::Fixture;

fn service(mode: &str, port: &str) -> Value {
    json!({"AddressMode": mode, "PortLabel": port})
}

#[test]
fn driver_mode_needs_a_driver_network() {
    Fixture::recorded("address-mode-unusable-1").fires(&RULE, &["shop-http", "raw_exec"]);
    offline(in_task("docker", json!({}), 80, service("driver", "http"))).silent(&RULE);
}

#[test]
fn an_unknown_driver_is_judged_by_its_events() {
    let unknown = Fixture::recorded("address-mode-unusable-1").edit_group("shop", |group| {
        group["Tasks"][0]["Driver"] = "microvm".into();
        group["Networks"][0]["DynamicPorts"][0]["To"] = 80.into();
    });
    unknown.fires(&RULE, &["microvm"]);
    unknown
        .edit_each("nomad /v1/allocations?", |alloc| alloc["TaskStates"] = json!({}))
        .silent(&RULE);
}

#[test]
fn alloc_mode_needs_a_network_of_its_own() {
    offline(in_group("host", 0, service("alloc", "http"))).fires(&RULE, &["bridge or CNI"]);
    offline(in_group("cni/lan", 0, service("alloc", "http"))).silent(&RULE);
}

#[test]
fn an_undeclared_label_gets_the_nearest_unless_it_is_filled_in_later() {
    offline(in_group("host", 0, service("auto", "htp")))
        .fires(&RULE, &["change the port to \"http\""]);
    let in_check = json!({"PortLabel": "http", "Checks": [{"Type": "tcp", "PortLabel": "admin"}]});
    offline(in_group("host", 0, in_check)).fires(&RULE, &["a check of", "\"admin\""]);
    offline(in_group("host", 0, service("auto", "${NOMAD_META_port}"))).silent(&RULE);
}

#[test]
fn an_advertised_docker_network_registers_port_0_without_to() {
    let with = |to| {
        offline(in_task("docker", json!({"network_mode": "lan"}), to, service("auto", "http")))
    };
    with(0).fires(&RULE, &["port 0"]);
    with(80).silent(&RULE);
}

#[test]
fn a_port_number_in_host_mode_works_only_on_the_host_or_in_the_mesh() {
    offline(in_group("bridge", 80, service("auto", "80"))).fires(&RULE, &["set port = \"http\""]);
    offline(in_group("host", 0, json!({"PortLabel": "80", "Provider": "nomad"})))
        .fires(&RULE, &["without an address"]);
    offline(in_group("host", 0, service("auto", "80"))).silent(&RULE);
    offline(in_group("bridge", 0, json!({"PortLabel": "80", "Connect": {"SidecarService": {}}})))
        .silent(&RULE);
}

#[test]
fn docker_has_no_address_to_give_in_a_bridge_group() {
    let joined = Fixture::recorded("port-not-forwarded-1").about("joined");
    joined.fires(&RULE, &["joins the bridge network", "port 8080", "address_mode = \"host\""]);
    let check = json!({"PortLabel": "http", "Checks": [{"Type": "tcp", "AddressMode": "driver"}]});
    let mut bridged = in_task("docker", json!({}), 80, check);
    bridged["Networks"][0]["Mode"] = "bridge".into();
    offline(bridged).fires(&RULE, &["a check of", "joins the bridge network"]);
    let on_host = |provider: &str| {
        let service = json!({"AddressMode": "driver", "PortLabel": "80", "Provider": provider});
        offline(in_task("docker", json!({"network_mode": "host"}), 0, service))
    };
    on_host("nomad").fires(&RULE, &["joins the host network"]);
    on_host("consul").silent(&RULE);
}

/// Edited: no recorded job asks for IPv6.
#[test]
fn ipv6_mode_on_a_network_without_it_shows_in_the_registry() {
    let asks = Fixture::recorded("address-views-1")
        .edit_group("shop", |group| group["Services"][0]["AddressMode"] = "alloc_ipv6".into());
    let at = |address: &str| {
        asks.clone().edit_each("consul /v1/health/service/storefront?", |entry| {
            entry["Service"]["Address"] = address.into()
        })
    };
    at("").fires(&RULE, &["IPv6"]);
    at("fd00::2").silent(&RULE);
}
