use super::*;
use crate::finding::Confidence;
use crate::rules::address::testing::{edit_listeners, without_sockets};
use crate::rules::testing::Fixture;

fn about(job: &str) -> Fixture {
    Fixture::recorded("task-listens-elsewhere-1").about(job)
}

fn rules(fixture: &Fixture) -> Vec<Vec<&'static str>> {
    let problems = fixture.findings().into_iter().filter(|it| it.severity > Severity::Note);
    let of = |it: crate::finding::Finding| {
        [it.rule].into_iter().chain(it.effects.iter().map(|effect| effect.rule)).collect()
    };
    problems.map(of).collect()
}

#[test]
fn loopback_is_out_of_reach_in_a_container_in_a_bridge_and_on_the_host() {
    about("notes").fires(&RULE, &["only on 127.0.0.1:5230", "172.17.0.", "with 0.0.0.0"]);
    about("bridged").fires(&RULE, &["only on 127.0.0.1:8080", "172.26.64."]);
    about("local").fires(&RULE, &["leads to 10.0.0.2:", "${NOMAD_IP_http}"]);
}

#[test]
fn another_port_is_fixed_by_the_setting_that_applies_to_the_network() {
    about("recipes").fires(&RULE, &["has to = 8080", "set to = 9925"]);
    about("catalog").fires(&RULE, &["dynamic port", "${NOMAD_PORT_http}", "static = 8731"]);
    about("mapped").fires(&RULE, &["`to` has no effect", "static = 8732"]);
}

#[test]
fn a_tcp_check_cannot_reach_a_udp_server() {
    about("syslog").fires(&RULE, &["only for UDP", "/udp"]);
}

#[test]
fn the_failing_check_and_the_silent_port_are_effects() {
    let [checked] = &rules(&about("notes"))[..] else { panic!("not one finding") };
    assert_eq!(checked[0], RULE.id);
    assert!(checked.contains(&"check-address-mismatch"), "{checked:?}");
    assert!(checked.contains(&"service-no-passing-instances"), "{checked:?}");
    assert_eq!(rules(&about("local")), [[RULE.id, "service-not-listening"]]);
}

/// Edited: the task has a second port.
#[test]
fn one_of_several_ports_is_a_guess() {
    assert_eq!(about("catalog").fires(&RULE, &[]).confidence, Confidence::Proven);
    let several = about("catalog").edit("host sockets", |sockets| {
        let listeners = sockets["networks"][0]["listeners"].as_array_mut().unwrap();
        let mut debug =
            listeners.iter().find(|it| it["address"] == "0.0.0.0:8731").unwrap().clone();
        debug["address"] = "127.0.0.1:6060".into();
        listeners.insert(0, debug);
    });
    assert_eq!(several.fires(&RULE, &["static = 8731"]).confidence, Confidence::Likely);
}

/// Edited: the service has no check, and its port is static.
#[test]
fn a_static_port_without_a_check_may_be_redirected() {
    let unchecked = about("catalog").edit_group("catalog", |group| {
        group["Services"][0]["Checks"].take();
        let network = &mut group["Networks"][0];
        network["ReservedPorts"] = network["DynamicPorts"].take();
        network["ReservedPorts"][0]["Value"] = 80.into();
    });
    let fault = unchecked.fires(&RULE, &["not the static port"]);
    assert_eq!((fault.severity, fault.confidence), (Severity::Warning, Confidence::Likely));
}

/// Edited: the listener belongs to no task.
#[test]
fn another_processs_port_is_not_the_tasks() {
    let disowned = edit_listeners(about("catalog"), |listener| {
        listener["owner"]["task"].take();
        true
    });
    disowned.silent(&RULE);
}

#[test]
fn without_sockets_the_finding_names_the_node() {
    let blind = without_sockets(about("notes"));
    blind.silent(&RULE);
    let finding = blind.findings().remove(0);
    assert!(!finding.cause_found && finding.fix.text.contains("as root on node-1"), "{finding:?}");
}

#[test]
fn the_same_jobs_are_silent_when_they_listen_where_they_should() {
    Fixture::recorded("task-listens-elsewhere-3").silent(&RULE);
    Fixture::recorded("healthy-docker-3").silent(&RULE);
}
