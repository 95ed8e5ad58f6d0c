use serde_json::Value;

use super::*;
use crate::rules::{self, testing::Fixture};

/// The last row, and the node's JSON field.
fn why(fixture: &Fixture, typed: &str) -> (String, Value) {
    let mut fixture = fixture.clone();
    let target = fixture.ask(|cluster| Target::named(cluster, typed).unwrap().unwrap());
    fixture.scope = fixture.ask(|cluster| target.scope(cluster));
    let view = fixture.ask(|cluster| {
        view(cluster, &target, &rules::all().flat_map(|rule| rule.run(cluster)).collect_vec())
    });
    (view.tables[0].rows.last().unwrap().values().join(" | "), view.fields["node"].clone())
}

#[track_caller]
fn assert_stops(fixture: &Fixture, node: &str, start: &str, mention: &str) {
    let (row, _) = why(fixture, node);
    assert!(row.starts_with(start) && row.contains(mention), "{row}");
}

#[test]
fn a_healthy_node_passes_every_step() {
    let (row, node) = why(&Fixture::recorded("dev-agents-1"), "laptop");
    assert!(row.starts_with("room | ok | room for") && node["failed_step"].is_null(), "{row}");
}

#[test]
fn a_finding_fails_its_step_and_is_named() {
    let fixture = Fixture::recorded("consul-agent-down-1").later(60);
    assert_stops(&fixture, "worker-1", "Consul and Vault | failed", "[consul-agent-down]");
    assert_eq!(why(&fixture, "worker-1").1["explained_by"][0], "consul-agent-down:node:worker-1");
}

/// Edited: the node is down, or ineligible.
#[test]
fn the_first_failed_step_is_the_last_row() {
    let with = |key: &str, value: &str| {
        Fixture::recorded("consul-agent-down-1")
            .edit_each("nomad /v1/nodes", |node| node[key] = value.into())
    };
    assert_stops(&with("Status", "down"), "worker-1", "ready | failed", "[node-down]");
    let ineligible = with("SchedulingEligibility", "ineligible");
    assert_stops(&ineligible, "worker-1", "eligible | failed", "[node-ineligible]");
}

/// Edited: the job does not run, and asks for what the node does not have.
#[test]
fn a_step_fails_if_it_rules_out_every_job() {
    let idle =
        || Fixture::recorded("dev-agents-1").edit("nomad /v1/allocations", |it| *it = json!([]));
    let elsewhere = idle().edit("nomad /v1/job/shop?", |job| job["Datacenters"] = json!(["eu"]));
    assert_stops(&elsewhere, "laptop", "eligible | failed", "datacenter eu");
    let java = idle().edit_group("shop", |group| group["Tasks"][0]["Driver"] = "java".into());
    assert_stops(&java, "laptop", "drivers | failed", "driver java");
    let large =
        idle().edit_group("shop", |it| it["Tasks"][0]["Resources"]["MemoryMB"] = 99_999.into());
    assert_stops(&large, "laptop", "room | failed", "99999 MB of memory");
}

#[test]
fn the_client_on_this_host_that_never_registered_has_not_joined() {
    let fixture = Fixture::recorded("nodes-5").later(60);
    assert_stops(&fixture, "newcomer-1", "joined | failed", "[client-not-registered]");
}

/// Edited: the machine has an older ID too.
#[test]
fn a_name_means_the_node_that_is_up_and_an_id_means_its_own_node() {
    let twice = Fixture::recorded("dev-agents-1").edit("nomad /v1/nodes", |nodes| {
        let old = json!({"ID": "old-id", "Name": "laptop", "Status": "down", "ModifyIndex": 999});
        nodes.as_array_mut().unwrap().push(old);
    });
    assert_stops(&twice, "laptop", "room | ok", "");
    assert_stops(&twice, "old-", "ready | failed", "down");
}
