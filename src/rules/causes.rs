//! One subject's fault never explains the symptom of another.

use serde_json::json;

use crate::finding::{Fault, Graph, State, Subject};
use crate::rules::registry::{dns_not_forwarded, dns_token};
use crate::rules::server::raft_no_leader;
use crate::rules::template::range_empty;
use crate::rules::testing::Fixture;
use crate::snapshot::Product;

fn is_explained_by(symptom: &Fault, state: State) -> bool {
    let cause = Fault::error(Subject::node("other"), "").explains([state]);
    Graph::new(&[cause, symptom.clone()]).roots() == [0]
}

#[test]
fn dns_is_broken_only_on_the_node_where_that_was_seen() {
    for (recording, rule) in
        [("dns-token-1", dns_token::RULE), ("dns-not-forwarded-1", dns_not_forwarded::RULE)]
    {
        let (faults, node) = Fixture::recorded(recording).ask(|cluster| {
            let running = cluster
                .groups()
                .find(|group| group.tasks.iter().any(|task| !task.consul_names.is_empty()));
            (rule.run(cluster), cluster.allocs_of(running.unwrap()).unwrap()[0].node_id.clone())
        });
        let broken = faults[0].explains.iter().filter(|it| matches!(it, State::DnsBroken(_)));
        assert_eq!(Vec::from_iter(broken), [&State::DnsBroken(node)]);
    }
}

#[test]
fn a_consul_certificate_does_not_explain_a_missing_nomad_leader() {
    let leaderless =
        Fixture::recorded("dev-agents-1").edit("nomad /v1/status/leader", |it| *it = json!(""));
    let fault = &leaderless.ask(|cluster| raft_no_leader::RULE.run(cluster))[0];
    assert!(is_explained_by(fault, State::CertificateRefused(Product::Nomad)));
    assert!(!is_explained_by(fault, State::CertificateRefused(Product::Consul)));
}

#[test]
fn a_nomad_service_does_not_explain_an_empty_consul_query() {
    let faults =
        Fixture::recorded("template-empty-range-1").ask(|cluster| range_empty::RULE.run(cluster));
    let service = Subject::service("orders-api");
    assert!(is_explained_by(&faults[0], State::ServiceDown(service.clone())));
    assert!(!is_explained_by(&faults[0], State::ServiceDown(service.in_namespace("default"))));
}
