use super::*;
use crate::finding::Confidence;
use crate::rules::address::testing::{edit_listeners, edits, without_sockets};
use crate::rules::testing::Fixture;

fn about(job: &str) -> Fixture {
    Fixture::recorded("port-in-use-1").about(job)
}

#[test]
fn a_process_outside_nomad_is_named_with_its_pid() {
    let fault = about("wiki").fires(&RULE, &["port 8642", "socat (pid ", "reserved_ports"]);
    assert_eq!(fault.confidence, Confidence::Proven);
    let finding = about("wiki").findings().remove(0);
    assert_eq!((finding.rule, finding.effects[0].rule), (RULE.id, "task-failing"));
}

#[test]
fn without_an_error_the_holder_is_the_likely_cause() {
    assert_eq!(about("quiet").fires(&RULE, &["port 8643"]).confidence, Confidence::Likely);
    without_sockets(about("quiet")).silent(&RULE);
}

/// Edited: the holder listens on loopback, which leaves the node's own address free.
#[test]
fn a_listener_on_another_address_is_not_in_the_way() {
    let aside = edit_listeners(about("quiet"), |listener| {
        if listener["address"] == "0.0.0.0:8643" {
            listener["address"] = "127.0.0.1:8643".into();
        }
        true
    });
    aside.silent(&RULE);
}

#[test]
fn docker_cannot_publish_a_port_that_another_container_has() {
    about("gallery").fires(&RULE, &["another container", "docker ps --filter=publish=8644"]);
}

#[test]
fn a_task_that_took_a_port_without_asking_is_named() {
    about("victim").fires(&RULE, &["of job \"squatter\"", "static = 8645"]);
}

#[test]
fn two_tasks_of_a_bridge_group_share_their_ports() {
    about("twins").fires(&RULE, &["task \"first\" in the same group", "port 8080"]);
}

/// Edited: the holder is a systemd service, an agent, a child of an agent, and the resolver.
#[test]
fn the_fix_stops_a_service_but_never_an_agent() {
    let of_unit = edit_listeners(about("wiki"), |listener| {
        listener["owner"]["unit"] = "intranet".into();
        true
    });
    of_unit.fires(&RULE, &["systemctl disable --now intranet"]);
    let agent = edit_listeners(about("wiki"), |listener| {
        listener["owner"]["name"] = "consul".into();
        true
    });
    let moved = agent.fires(&RULE, &["another `static` number"]);
    assert_eq!((edits(&moved), moved.fix.commands.len()), (vec!["static = 9642".into()], 1));
    let started_by_agent = edit_listeners(about("wiki"), |listener| {
        listener["owner"]["unit"] = "nomad".into();
        true
    });
    assert!(started_by_agent.fires(&RULE, &[]).fix.commands[0].starts_with("kill "));
    let resolver = edit_listeners(about("wiki"), |listener| {
        listener["owner"]["name"] = "systemd-resolve".into();
        true
    });
    resolver.fires(&RULE, &["DNSStubListener=no"]);
}

#[test]
fn without_sockets_the_error_sends_the_operator_to_the_node() {
    for job in ["wiki", "gallery"] {
        let fault =
            without_sockets(about(job)).fires(&RULE, &["as root on node-1", "static ports: 864"]);
        assert!(fault.ruled_out.is_some());
    }
}

#[test]
fn a_port_that_is_free_by_now_is_silent() {
    edit_listeners(about("wiki"), |_| false).silent(&RULE);
    about("inside").silent(&RULE);
}
