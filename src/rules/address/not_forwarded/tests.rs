use serde_json::{Value, json};

use super::*;
use crate::rules::address::testing::{edits, in_group, in_task, offline, without_sockets};
use crate::rules::testing::Fixture;

fn about(job: &str) -> Fixture {
    Fixture::recorded("port-not-forwarded-1").about(job)
}

fn group(driver: &str, config: Value, to: i64) -> Value {
    in_task(driver, config, to, json!({"PortLabel": "http"}))
}

#[test]
fn an_unpublished_port_is_an_error_with_or_without_a_check_or_sockets() {
    for job in ["gallery", "bookmarks"] {
        for fixture in [about(job), without_sockets(about(job))] {
            let fault = fixture.fires(&RULE, &["add ports = [\"http\"]", "10.0.0.2:"]);
            assert_eq!(fault.severity, Severity::Error);
            assert_eq!(fixture.findings()[0].rule, RULE.id);
        }
    }
}

#[test]
fn a_task_that_leaves_the_groups_bridge_is_named() {
    about("strayed").fires(&RULE, &["network_mode = \"host\"", "remove network_mode"]);
}

#[test]
fn only_the_sockets_show_which_of_two_tasks_should_get_the_port() {
    about("mixed").fires(&RULE, &["task \"main\"", "[::]:8080 (httpd)"]);
    without_sockets(about("mixed")).silent(&RULE);
}

#[test]
fn a_static_port_may_be_served_from_outside_nomad() {
    let fixture = Fixture::recorded("port-not-forwarded-2").about("external");
    fixture.silent(&RULE);
    assert!(!without_sockets(fixture).fires(&RULE, &[]).is_problem());
}

#[test]
fn ports_that_need_no_publishing_are_silent() {
    Fixture::recorded("port-not-forwarded-2").silent(&RULE);
    without_sockets(Fixture::recorded("healthy-docker-3")).silent(&RULE);
}

#[test]
fn a_job_file_shows_a_port_that_docker_does_not_publish() {
    let with = |config| offline(group("docker", config, 80));
    assert!(with(json!({})).fires(&RULE, &["add ports = [\"http\"]"]).is_problem());
    assert!(!offline(group("docker", json!({}), 0)).fires(&RULE, &[]).is_problem());
    let second = with(json!({"ports": ["admin"]})).fires(&RULE, &["add \"http\" to `ports`"]);
    assert_eq!(edits(&second), ["ports = [\"admin\", \"http\"]"]);
    with(json!({"network_mode": "none", "ports": ["http"]})).fires(&RULE, &["no network"]);
    with(json!({"ports": ["http"]})).silent(&RULE);
    with(json!({"network_mode": "lan"})).silent(&RULE);
    with(json!({"network_mode": "container:vpn"})).silent(&RULE);
    offline(group("microvm", json!({}), 80)).silent(&RULE);
}

#[test]
fn a_job_file_shows_a_network_mode_in_a_bridge_group() {
    let with = |config| {
        let mut group = group("docker", config, 80);
        group["Networks"][0]["Mode"] = "bridge".into();
        offline(group)
    };
    with(json!({"network_mode": "bridge"})).fires(&RULE, &["remove network_mode"]);
    with(json!({"network_mode": "bridge", "ports": ["http"]})).silent(&RULE);
    with(json!({})).silent(&RULE);
    let mut at_alloc = in_group("bridge", 80, json!({"AddressMode": "alloc", "PortLabel": "http"}));
    let config = json!({"network_mode": "bridge", "ports": ["http"]});
    at_alloc["Tasks"] = json!([{"Name": "main", "Driver": "docker", "Config": config}]);
    offline(at_alloc).fires(&RULE, &["remove network_mode"]);
}

#[test]
fn a_job_file_shows_to_in_host_networking() {
    offline(group("raw_exec", json!({}), 80)).fires(&RULE, &["`to` has no effect"]);
    offline(group("docker", json!({"network_mode": "host"}), 80)).fires(&RULE, &["static = 80"]);
    offline(group("raw_exec", json!({}), 0)).silent(&RULE);
    let mut same = group("raw_exec", json!({}), 80);
    same["Networks"] = json!([{"ReservedPorts": [{"Label": "http", "Value": 80, "To": 80}]}]);
    offline(same).silent(&RULE);
}
