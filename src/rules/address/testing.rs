//! Jobs for the tests, and edits of recordings.

use serde_json::{Value, json};

use crate::finding::Fault;
use crate::rules::testing::Fixture;
use crate::snapshot::endpoints::{local, nomad};

/// A job that is not submitted, with no cluster to ask.
pub fn offline(group: Value) -> Fixture {
    proposed(Fixture::recorded("dev-agents-1").deny(nomad::agent()).deny(nomad::nodes()), group)
}

pub fn proposed(cluster: Fixture, mut group: Value) -> Fixture {
    (group["Name"], group["Count"]) = ("app".into(), 1.into());
    if group["Tasks"].is_null() {
        group["Tasks"] = json!([{"Name": "main", "Driver": "raw_exec"}]);
    }
    let job =
        json!({"ID": "draft", "Type": "service", "Datacenters": ["dc1"], "TaskGroups": [group]});
    cluster.proposing(job)
}

/// A group in this network mode, with one dynamic port "http" and one service.
pub fn in_group(mode: &str, to: i64, mut service: Value) -> Value {
    service["Name"] = "web".into();
    let network = json!({"Mode": mode, "DynamicPorts": [{"Label": "http", "To": to}]});
    json!({"Networks": [network], "Services": [service]})
}

/// The same port on the host's network, with the service in a task of this driver.
pub fn in_task(driver: &str, config: Value, to: i64, mut service: Value) -> Value {
    service["Name"] = "web".into();
    let task = json!({"Name": "main", "Driver": driver, "Config": config, "Services": [service]});
    json!({"Networks": [{"DynamicPorts": [{"Label": "http", "To": to}]}], "Tasks": [task]})
}

/// The text of each edit in a fault's fix.
pub fn edits(fault: &Fault) -> Vec<String> {
    fault.fix.steps.iter().filter_map(|step| Some(step.edit.as_ref()?.text.clone())).collect()
}

/// As if nclu did not run as root.
pub fn without_sockets(fixture: Fixture) -> Fixture {
    fixture.deny(local::sockets())
}

/// Changes each listener of each network, and keeps those for which `keep` is true.
pub fn edit_listeners(fixture: Fixture, keep: fn(&mut Value) -> bool) -> Fixture {
    fixture.edit("host sockets", |sockets| {
        for network in sockets["networks"].as_array_mut().unwrap() {
            network["listeners"].as_array_mut().unwrap().retain_mut(keep);
        }
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// The network is the task's, and a service's ID is a hash.
    Nomad09,
    Today,
}

pub const SHAPES: [Shape; 2] = [Shape::Nomad09, Shape::Today];

/// Edited from the dev agents. A third-party driver gives its virtual machine 172.18.0.2 and
/// advertises that address. The scheduler has reserved 127.0.0.1:80. `failure` is the output of a
/// failing check.
pub fn virtual_machine(shape: Shape, failure: Option<&str>) -> Fixture {
    let recorded = Fixture::recorded("dev-agents-1");
    let alloc = recorded.ask(|cluster| cluster.allocs().unwrap()[0].id.clone());
    let to = if shape == Shape::Today { 80 } else { 0 };
    let networks =
        json!([{"IP": "127.0.0.1", "ReservedPorts": [{"Label": "http", "Value": 80, "To": to}]}]);
    let (id, resources) = match shape {
        Shape::Nomad09 => (
            "_nomad-task-w2uqlxvebgzqnqyl2sxdjv7kx7z4rqpz".to_owned(),
            json!({"Tasks": {"main": {"Networks": networks}}}),
        ),
        Shape::Today => (
            format!("_nomad-task-{alloc}-main-orders-api-http"),
            json!({"Shared": {"Ports": [
                {"Label": "http", "Value": 80, "To": 80, "HostIP": "127.0.0.1"},
            ]}}),
        ),
    };
    let checks = failure.map(|output| {
json!({"Name": "orders-ready", "Status": "critical", "ServiceID": id, "Output": output})
});
    recorded
        .edit_group("shop", |group| {
            let services = group["Services"].take();
            group["Networks"] = if shape == Shape::Today { networks.clone() } else { Value::Null };
            let task = &mut group["Tasks"][0];
            (task["Driver"], task["Services"]) = ("microvm".into(), services);
            if shape == Shape::Nomad09 {
                task["Resources"]["Networks"] = networks.clone();
                task["Services"][0]["Provider"].take();
            }
        })
        .edit_each("consul /v1/health/service/orders-api?", |instance| {
            instance["Service"] =
                json!({"ID": id, "Service": "orders-api", "Address": "172.18.0.2", "Port": 80});
            instance["Checks"] = checks.iter().cloned().collect();
        })
        .answer(
            nomad::alloc(&alloc, "default"),
            json!({"ID": alloc, "AllocatedResources": resources}),
        )
        .later(60)
}
