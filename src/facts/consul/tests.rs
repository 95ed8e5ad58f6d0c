use serde_json::{Value, json};

use crate::rules::testing::Fixture;
use crate::snapshot::endpoints::consul;
use crate::snapshot::{Failure, FailureKind, Outcome};

/// How many instances there are, or why that is not known.
fn instances(fixture: &Fixture, name: &str) -> Result<usize, String> {
    fixture.ask(|cluster| {
        let found = cluster.consul().and_then(|ours| ours.instances(name));
        found.map(<[_]>::len).map_err(|gap| gap.failure().reason.clone())
    })
}

#[track_caller]
fn assert_not_checked(fixture: &Fixture, reason: &str) {
    let why = instances(fixture, "billing-api").unwrap_err();
    assert!(why.contains(reason), "{why}");
    let findings = fixture.clone().later(3600).findings();
    assert!(
        findings.iter().all(|finding| finding.severity == crate::finding::Severity::Note),
        "{findings:#?}"
    );
}

#[test]
fn a_token_for_one_service_sees_that_one_and_cannot_see_the_other() {
    let narrow = Fixture::recorded("consul-token-partial-2");
    assert_eq!(instances(&narrow, "orders-api"), Ok(1));
    assert_not_checked(&narrow, "cannot see service \"billing-api\"");
}

#[test]
fn a_token_without_nodes_and_no_token_at_all_cannot_see_any() {
    assert_not_checked(&Fixture::recorded("consul-token-partial-3"), "cannot see every node");
    assert_not_checked(&Fixture::recorded("consul-token-partial-4"), "cannot see every node");
}

#[test]
fn a_token_that_sees_some_nodes_misses_the_instances_on_the_others() {
    let one_more = |agent: &mut Value| agent["Stats"]["serf_lan"]["members"] = "2".into();
    assert_not_checked(
        &Fixture::recorded("consul-token-partial-1").edit("consul /v1/agent/self", one_more),
        "cannot see every node",
    );
}

#[test]
fn a_complete_view_may_be_empty() {
    assert_eq!(instances(&Fixture::recorded("service-not-registered-1"), "invoices-http"), Ok(0));
}

/// Written from Consul's source: the recorded release does not send the header.
#[test]
fn an_answer_that_consul_marks_as_filtered_is_incomplete() {
    let read = || consul::instances("billing-api", "");
    let Outcome::Known(none) = read().request.outcome(b"[]") else { panic!("not an answer") };
    let filtered = Outcome::Partial(none, Failure::new(FailureKind::Filtered, "filtered by ACLs"));
    assert_not_checked(
        &Fixture::recorded("consul-token-partial-1").outcome(read(), filtered),
        "filtered",
    );
}

/// Written from Consul's source: from 1.14, these settings have moved or are new.
#[test]
fn the_later_layout_of_an_agents_settings_is_read() {
    let later = json!({
        "Config": {"NodeName": "node-1", "Version": "1.19.2"},
        "DebugConfig": {
            "ACLsEnabled": true,
            "ACLResolverSettings": {"ACLDefaultPolicy": "deny"},
            "ACLTokens": {"ACLDefaultToken": "hidden"},
            "DNSAddrs": ["tcp://10.0.0.2:8600", "udp://10.0.0.2:8600"],
            "GRPCPort": -1,
            "GRPCTLSPort": 8503,
            "TLS": {"HTTPS": {"VerifyIncoming": true}},
        },
        "Stats": {"serf_lan": {"members": "1"}},
    });
    let fixture = Fixture::recorded("consul-token-partial-2").answer(consul::agent(), later);
    let config =
        fixture.ask(|cluster| cluster.consul().unwrap().agent().unwrap().debug_config.clone());
    assert!(config.denies_by_default() && config.grpc_tls_port == Some(8503));
    assert_not_checked(&fixture, "cannot see service");
}

/// Edited: the Consul that answers is a developer's own.
#[test]
fn a_consul_that_knows_none_of_the_nodes_is_not_this_clusters() {
    let unrelated = Fixture::recorded("dev-agents-1")
        .edit("nomad /v1/node/", |node| {
            node["Attributes"]["unique.consul.name"] = "worker-9".into()
        })
        .outcome(consul::node("worker-9", ""), Outcome::Absent);
    assert_not_checked(&unrelated, "knows none of the nodes of this Nomad cluster");
}

/// Edited: no recorded cluster has two datacenters.
#[test]
fn a_group_is_looked_for_in_the_datacenter_of_its_node() {
    let remote = Fixture::recorded("dev-agents-1")
        .answer(consul::datacenters(), json!(["dc1", "dc2"]))
        .edit("nomad /v1/node/", |node| node["Attributes"]["consul.datacenter"] = "dc2".into());
    let dc = remote.ask(|cluster| {
        cluster.consul().unwrap().of_group(cluster.groups().next().unwrap()).unwrap().dc.to_owned()
    });
    assert_eq!(dc, "dc2");
}

/// Written from Consul's docs: the recorded release cannot show it.
#[test]
fn a_key_is_read_if_the_token_may_not_list_keys() {
    let has_key = Fixture::recorded("template-blocked-4")
        .deny(consul::keys(""))
        .answer(consul::key("a", ""), json!([]))
        .ask(|cluster| cluster.consul().unwrap().has_key("a").ok());
    assert_eq!(has_key, Some(true));
}
