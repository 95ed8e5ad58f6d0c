//! Each test edits the recording as its name says.

use serde_json::Value;

use super::*;
use crate::model::placement::Relocation;
use crate::rules::testing::Fixture;
use crate::rules::what_if::place_unsure;
use crate::rules::what_if::testing::{cluster, open_cluster, replacements};

fn moving(jobs: &[&str]) -> Fixture {
    open_cluster().only_on_node_2(jobs).draining("node-2")
}

#[track_caller]
fn fits(fixture: &Fixture) {
    fixture.silent(&RULE);
    fixture.silent(&place_unsure::RULE);
}

fn with_constraint(fixture: Fixture, job: &str, constraint: Value) -> Fixture {
    fixture.edit_group(job, |group| group["Constraints"] = json!([constraint]))
}

#[test]
fn an_ineligible_node_is_no_place_but_is_the_way_out() {
    cluster()
        .draining("node-2")
        .fires(&RULE, &["\"web\"", "distinct_hosts", "eligibility -enable"]);
    fits(&open_cluster().draining("node-2"));
    cluster().silent(&RULE);
}

#[test]
fn the_missing_amount_of_a_resource_is_named() {
    let cache = |mb: i64| moving(&["cache"]).asking("cache", "MemoryMB", mb.into());
    cache(4064).fires(&RULE, &["4064 MB of memory", "node-3 with another 32 MB"]);
    fits(&cache(4032));
}

#[test]
fn two_groups_cannot_share_a_static_port() {
    let network = json!([{"Mode": "host", "ReservedPorts": [{"Label": "http", "Value": 8080}]}]);
    let on_port = |fixture: Fixture, job| {
        fixture.edit_group(job, |group| group["Networks"] = network.clone())
    };
    let both = on_port(on_port(moving(&["cache", "queue"]), "cache"), "queue");
    let faults = both.faults(&RULE);
    assert!(faults.len() == 2 && faults[0].cause.contains("3 of port 8080"), "{faults:?}");
    fits(&on_port(moving(&["cache", "queue"]), "queue"));
}

#[test]
fn a_value_of_a_distinct_property_is_free_once_its_allocation_has_left() {
    let limited = |most: &str| {
        let constraint =
            json!({"Operand": "distinct_property", "LTarget": "${node.class}", "RTarget": most});
        with_constraint(moving(&["queue"]), "queue", constraint)
    };
    limited("1").fires(&RULE, &["1 allocation of job \"queue\"", "distinct_property"]);
    fits(&limited("2"));
}

#[test]
fn a_node_of_another_pool_is_no_place() {
    let pooled = moving(&["web"]).edit_node("node-3", |node| node["NodePool"] = "gpu".into());
    pooled.fires(&RULE, &["\"web\""]);
}

#[test]
fn devices_are_counted() {
    let gpus = |count: usize| {
        let instances =
            Vec::from_iter((0..count).map(|id| json!({"ID": id.to_string(), "Healthy": true})));
        let device =
            json!([{"Vendor": "nvidia", "Type": "gpu", "Name": "T4", "Instances": instances}]);
        moving(&["queue"])
            .asking("queue", "Devices", json!([{"Name": "gpu", "Count": 1}]))
            .edit_node("node-1", |node| node["NodeResources"]["Devices"] = device.clone())
    };
    gpus(1).fires(&RULE, &["1 allocation", "device gpu"]);
    fits(&gpus(2));
}

#[test]
fn a_host_volume_binds_a_job_to_its_nodes_unless_another_has_it() {
    open_cluster().losing(&["node-3"]).fires(&RULE, &["\"ledger\"", "host volume \"books\""]);
    let shared = open_cluster()
        .edit_node("node-1", |node| node["HostVolumes"] = json!({"books": {"Path": "/srv"}}))
        .losing(&["node-3"]);
    fits(&shared);
    let sticky =
        shared.edit_group("ledger", |group| group["Volumes"]["data"]["Sticky"] = true.into());
    sticky.fires(&RULE, &["is sticky", "volume claim list"]);
}

#[test]
fn each_allocation_needs_its_own_volume() {
    let volume = json!({"data": {"Type": "host", "Source": "spool", "PerAlloc": true}});
    let with = |volumes: Value| {
        moving(&["queue"])
            .edit_group("queue", |group| group["Volumes"] = volume.clone())
            .edit_node("node-1", |node| node["HostVolumes"] = volumes.clone())
    };
    with(json!({"spool[0]": {}})).fires(&RULE, &["1 allocation", "spool[1]"]);
    fits(&with(json!({"spool[0]": {}, "spool[1]": {}})));
}

#[test]
fn a_disconnect_block_forbids_a_replacement_only_after_a_loss() {
    let fixture = moving(&["cache"])
        .edit_group("cache", |group| group["Disconnect"] = json!({"Replace": false}));
    fits(&fixture);
    fixture.losing(&["node-2"]).fires(&RULE, &["replace = false"]);
}

#[test]
fn a_blocked_canary_blocks_a_replacement_while_an_old_allocation_stays() {
    let only = |job| replacements().only_on("worker-1", &[job]);
    only("pair").draining("worker-1").fires(&RULE, &["canary", "revert -detach pair 0"]);
    fits(&only("pair").losing(&["worker-1"]));
    fits(&only("single").draining("worker-1"));
    let failed =
        only("pair").edit_each("nomad /v1/deployments", |it| it["Status"] = "failed".into());
    fits(&failed.draining("worker-1"));
}

#[test]
fn a_system_job_is_missed_only_if_it_runs_nowhere_else() {
    let alone =
        moving(&["exporter"]).edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
            if alloc["JobID"] == "exporter" && alloc["NodeName"] != "node-2" {
                alloc["ClientStatus"] = "complete".into();
            }
        });
    alone.fires(&RULE, &["\"exporter\" would run on no node"]);
    fits(&moving(&["exporter"]));
}

#[test]
fn a_batch_job_needs_a_place_after_a_loss_but_not_after_a_drain() {
    let large = moving(&["report"]).asking("report", "MemoryMB", 9000.into());
    fits(&large);
    large.losing(&["node-2"]).fires(&RULE, &["\"report\""]);
}

#[test]
fn what_could_not_be_read_does_not_fit() {
    let secret = json!({"Operand": "=", "LTarget": "${meta.token}", "RTarget": "********"});
    let node_id = cluster()
        .ask(|it| it.nodes().unwrap().iter().find(|it| it.name == "node-1").unwrap().id.clone());
    for blind in [
        moving(&["cache"]).deny(nomad::reservations()),
        moving(&["cache"]).deny(nomad::node(&node_id)),
        moving(&["cache"]).deny(nomad::job("cache", "default")),
        with_constraint(moving(&["cache"]), "cache", secret),
    ] {
        blind.not_checked(&RULE);
        blind.ask(|cluster| {
            assert!(Relocation::of(cluster, cluster.outage().unwrap()).is_err());
            assert!(cluster.gaps().iter().any(|(gap, _)| gap.is_core()));
        });
    }
}
