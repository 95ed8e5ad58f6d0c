use serde_json::json;

use super::*;
use crate::finding::Confidence;
use crate::rules::testing::Fixture;

const ENTRIES: &str = "consul /v1/health/service/search-http?";

#[test]
fn an_entry_of_a_lost_allocation_is_proven_even_if_recent() {
    let fault = Fixture::recorded("service-orphaned-1")
        .fires(&RULE, &["worker-1", "is lost", "deregister"]);
    assert_eq!((fault.severity, fault.confidence), (Severity::Error, Confidence::Proven));
}

#[test]
fn a_disconnected_allocation_may_come_back() {
    let cut_off = |alloc: &mut serde_json::Value| alloc["ClientStatus"] = "unknown".into();
    Fixture::recorded("service-orphaned-1")
        .edit_each("nomad /v1/allocations?", cut_off)
        .silent(&RULE);
}

#[test]
fn an_allocation_that_nomad_has_forgotten_is_likely_ours() {
    let fault =
        Fixture::recorded("service-orphaned-2").fires(&RULE, &["does not know this allocation"]);
    assert_eq!((fault.severity, fault.confidence), (Severity::Error, Confidence::Likely));
}

/// Edited: the entry's node gets a Nomad client that this cluster does not know.
#[test]
fn another_cluster_that_shares_this_consul_is_left_alone() {
    let client = json!({"ID": "_nomad-client-abc", "Service": "other-client"});
    Fixture::recorded("service-orphaned-2")
        .edit("consul /v1/catalog/node/worker-1", |node| {
            node["Services"]["client"] = client.clone()
        })
        .answer(
            consul::instances("other-client", ""),
            json!([{"Node": {"Node": "worker-1"}, "Service": client}]),
        )
        .silent(&RULE);
}

#[test]
fn a_hidden_namespace_may_hold_the_allocation() {
    Fixture::recorded("service-orphaned-2").deny(nomad::token()).not_checked(&RULE);
}

#[test]
fn entries_on_a_dead_agent_are_ignored() {
    let dead = |entry: &mut serde_json::Value| {
        entry["Checks"] = json!([{"CheckID": "serfHealth", "Status": "critical"}])
    };
    Fixture::recorded("service-orphaned-1").edit_each(ENTRIES, dead).silent(&RULE);
}

/// Edited: the recorded Nomad removes its entries as it should.
#[test]
fn an_entry_in_nomads_registry_is_an_orphan_once_the_allocation_has_settled() {
    let ended = Fixture::recorded("service-failing-3")
        .edit_each("nomad /v1/allocations?", |alloc| alloc["ClientStatus"] = "complete".into());
    assert_eq!(ended.fires(&RULE, &["nomad service delete orders-api"]).severity, Severity::Note);
    assert_eq!(ended.later(60).fires(&RULE, &[]).severity, Severity::Error);
}

#[test]
fn a_client_that_is_gone_is_the_one_cause() {
    Fixture::recorded("service-orphaned-1").fires(&RULE, &["that client is not in the cluster"]);
}

/// Edited to Consul 1.15 with ACLs: the allocation has ended on a client that is ready.
#[test]
fn an_entry_that_the_agent_has_removed_is_blamed_on_the_agents_token() {
    let ended = Fixture::recorded("consul-token-partial-1")
        .edit("consul /v1/agent/self", |agent| agent["Config"]["Version"] = "1.15.0".into())
        .edit_each("nomad /v1/allocations?", |alloc| {
            if alloc["JobID"] == "orders" {
                alloc["ClientStatus"] = "complete".into();
            }
        })
        .later(60);
    ended.fires(&RULE, &["Consul refuses its token", "services deregister"]);
    let removed = ended.edit("consul /v1/agent/services", |services| {
        services.as_object_mut().unwrap().retain(|_, it| it["Service"] != "orders-api")
    });
    let fault = removed.fires(&RULE, &["acl.tokens.agent"]);
    assert!(fault.fix.commands.iter().all(|command| !command.contains("deregister")));
    assert!(removed.findings().iter().all(|finding| finding.rule != RULE.id));
}

/// Edited: the allocation has ended, its client is down, and the agent has removed the entry.
#[test]
fn an_entry_that_only_the_catalog_has_is_registered_before_it_is_deregistered() {
    let fault = Fixture::recorded("consul-token-partial-1")
        .edit_each("nomad /v1/nodes", |node| node["Status"] = "down".into())
        .edit_each("nomad /v1/allocations?", |alloc| {
            if alloc["JobID"] == "orders" {
                alloc["ClientStatus"] = "lost".into();
            }
        })
        .edit("consul /v1/agent/services", |services| {
            services.as_object_mut().unwrap().retain(|_, it| it["Service"] != "orders-api")
        })
        .later(60)
        .fires(&RULE, &["does not have the entry"]);
    let verbs = fault.fix.commands.iter().filter_map(|command| command.split(' ').nth(2));
    assert_eq!(verbs.collect_vec(), ["register", "deregister"]);
}

/// Edited: the entry's node is no gossip member.
#[test]
fn an_entry_on_a_node_without_an_agent_is_removed_from_the_catalog() {
    let with_checks = |checks| {
        Fixture::recorded("service-orphaned-2")
            .edit("consul /v1/agent/members", |members| {
                members.as_array_mut().unwrap().retain(|member| member["Name"] != "worker-1")
            })
            .answer(consul::node_checks("worker-1"), checks)
    };
    with_checks(json!([])).fires(&RULE, &["has no Consul agent", "/v1/catalog/deregister"]);
    with_checks(json!([{"CheckID": "serfHealth"}])).fires(&RULE, &["consul services deregister"]);
}
