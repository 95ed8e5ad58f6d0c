use serde_json::json;

use super::*;
use crate::rules::address::testing::{
    SHAPES, in_group, in_task, offline, virtual_machine, without_sockets,
};
use crate::rules::testing::Fixture;

/// Each row as `view | address | chosen by`, then the notes.
fn lines(fixture: &Fixture) -> Vec<String> {
    let tables = fixture.ask(|cluster| tables(cluster, &Focus::default()));
    let lines = |table: Table| {
        table
            .rows
            .iter()
            .map(|row| row.values().filter(|it| !it.is_empty()).join(" | "))
            .chain(table.notes)
            .collect_vec()
    };
    tables.into_iter().flat_map(lines).collect()
}

#[test]
fn a_drivers_address_is_shown_beside_the_schedulers_in_old_and_new_jobs() {
    for shape in SHAPES {
        let lines = lines(&virtual_machine(shape, None));
        let rows = [
            "scheduler | 127.0.0.1:80 | client.network_interface, static = 80",
            "driver | 172.18.0.2:80 | driver = \"microvm\"",
            "Consul \"orders-api\" | 172.18.0.2:80 | auto: the driver advertises",
            "check \"orders-ready\" | 127.0.0.1:80 (passing) | host by default",
        ];
        assert_eq!(lines[..4], rows);
        assert!(lines[4].starts_with("Clients should use 172.18.0.2:80"), "{}", lines[4]);
    }
}

#[test]
fn in_a_bridge_other_machines_are_sent_to_the_host() {
    let lines = lines(&Fixture::recorded("address-views-1"));
    assert_eq!(lines[1], "network | 172.26.64.2:8080 | mode = \"bridge\", to = 8080");
    assert!(lines[4].contains("other machines need 10.0.0.2:"), "{}", lines[4]);
}

#[test]
fn a_service_of_nomads_own_registry_has_its_checks_results() {
    let lines = lines(&Fixture::recorded("service-failing-1"));
    assert!(lines[1].starts_with("Nomad \"orders-api\" | 10.0.0.2:"), "{}", lines[1]);
    assert!(lines[2].contains("(failing)"), "{}", lines[2]);
}

#[test]
fn a_container_has_its_real_address_and_listener() {
    let broken = lines(&Fixture::recorded("task-listens-elsewhere-1").about("notes"));
    assert!(broken[1].starts_with("driver | 172.17.0."), "{broken:#?}");
    assert!(broken[..4].iter().all(|it| it.ends_with("| only 127.0.0.1:5230 (httpd)")));
    let healthy = Fixture::recorded("task-listens-elsewhere-3").about("notes");
    assert!(lines(&healthy)[..4].iter().all(|it| it.ends_with("| 0.0.0.0:5230 (httpd)")));

    let blind = lines(&without_sockets(healthy));
    assert_eq!(blind[1], "driver | known only to the node | driver = \"docker\", to = 5230");
    assert!(blind[5].ends_with("as root on node-1."), "{blind:#?}");
}

#[test]
fn an_unpublished_port_has_a_listener_only_in_the_container() {
    let lines = lines(&Fixture::recorded("port-not-forwarded-1").about("gallery"));
    assert!(lines[0].ends_with("| nothing"), "{lines:#?}");
    assert!(lines[1].ends_with("not in ports | [::]:8080 (httpd)"), "{lines:#?}");
    assert!(lines[4].ends_with("not forwarded to any task."), "{lines:#?}");
}

/// Edited: no recorded network has IPv6.
#[test]
fn an_ipv6_address_is_bracketed() {
    let fixture = Fixture::recorded("address-views-1")
        .edit_group("shop", |group| {
            group["Services"][0]["Checks"][0]["AddressMode"] = "alloc_ipv6".into()
        })
        .edit("nomad /v1/allocation/", |alloc| {
            alloc["NetworkStatus"]["AddressIPv6"] = "fd00::2".into()
        });
    assert!(lines(&fixture)[3].contains("[fd00::2]:8080"));
}

#[test]
fn each_setting_chooses_the_address_that_nomad_does() {
    let service = |mode: &str, port: &str| json!({"AddressMode": mode, "PortLabel": port});
    let docker = |config, to, mode, port| in_task("docker", config, to, service(mode, port));
    let mut old_style = docker(json!({"port_map": [{"http": 80}]}), 0, "driver", "http");
    old_style["Tasks"][0]["Resources"] = json!({"Networks": old_style["Networks"].take()});
    let on_host = "the host's address, dynamic port \"http\"";
    let cases = [
        (in_group("host", 0, service("auto", "http")), on_host),
        (in_group("host", 0, service("host", "9000")), "the host's address, port 9000"),
        (in_group("bridge", 80, service("auto", "http")), on_host),
        (in_group("cni/lan", 80, service("alloc", "http")), "the allocation's address, port 80"),
        (
            in_group("bridge", -1, service("alloc", "http")),
            "the allocation's address, dynamic port \"http\"",
        ),
        (
            in_group("bridge", 0, service("alloc_ipv6", "81")),
            "the allocation's IPv6 address, port 81",
        ),
        (
            in_group("bridge", 80, json!({"Address": "db.example", "PortLabel": "5432"})),
            "db.example, port 5432",
        ),
        (docker(json!({}), 80, "auto", "http"), on_host),
        (
            docker(json!({"network_mode": "lan"}), 80, "auto", "http"),
            "the driver's address, port 80",
        ),
        (docker(json!({"network_mode": "lan"}), 80, "host", "http"), on_host),
        (
            docker(json!({"advertise_ipv6_address": true}), 80, "auto", "http"),
            "the driver's address, port 80",
        ),
        (docker(json!({"network_mode": "host"}), 0, "driver", "80"), "the host's address, port 80"),
        (old_style, "the driver's address, port 80"),
    ];
    for (group, expected) in cases {
        let (lines, row) = (lines(&offline(group)), format!("Consul \"web\" | {expected} |"));
        assert!(lines.iter().any(|line| line.starts_with(&row)), "{expected}: {lines:#?}");
    }
}
