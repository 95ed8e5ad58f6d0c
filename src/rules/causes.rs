//! A fault explains the symptoms that follow from it, and never those of another subject.

use serde_json::json;

use crate::finding::{Fault, Finding, Graph, Severity, State, Subject};
use crate::rules::connect::login_broken;
use crate::rules::registry::{dns_not_forwarded, dns_token};
use crate::rules::server::raft_no_leader;
use crate::rules::task::failing;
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

/// The rule of each problem, followed by the rules of its effects.
fn problems(fixture: &Fixture) -> Vec<Vec<&'static str>> {
    let problems = fixture.findings().into_iter().filter(|it| it.severity > Severity::Note);
    let rules =
        |it: Finding| [it.rule].into_iter().chain(it.effects.iter().map(|it| it.rule)).collect();
    problems.map(rules).collect()
}

/// A periodic job's template looks up a service that no job has any more.
#[test]
fn a_failure_without_a_cause_follows_from_a_service_that_the_job_uses() {
    let fixture = Fixture::recorded("sweep-21014476");
    assert_eq!(problems(&fixture), [["template-range-empty", "task-failing"]]);
}

#[test]
fn a_failure_with_a_cause_of_its_own_does_not_follow_from_a_service() {
    let may_follow = |recording| {
        let faults = Fixture::recorded(recording).ask(|cluster| failing::RULE.run(cluster));
        faults[0].caused_by.iter().any(|state| matches!(state, State::UsedServiceFails(_)))
    };
    // An exit code alone, and an image that cannot be pulled.
    assert_eq!(["workloads-1", "sweep-3ce2d7af"].map(may_follow), [true, false]);
}

#[test]
fn failed_logins_follow_from_a_consul_agent_that_does_not_start() {
    // A server, and the client on the job's node.
    for recording in ["sweep-c1c5ed55", "sweep-9a0143ea"] {
        let problems = problems(&Fixture::recorded(recording));
        assert_eq!(problems[0][0], "agent-start-failed");
        assert!(problems[0].contains(&"identity-login-broken"), "{problems:?}");
        assert!(problems.iter().all(|rules| rules[0] != "config-invalid"), "{problems:?}");
    }
}

#[test]
fn a_login_that_consul_refuses_does_not_follow_from_an_outage() {
    let faults = Fixture::recorded("identity-login-5").ask(|it| login_broken::RULE.run(it));
    assert!(!is_explained_by(&faults[0], State::ServersApart(Product::Consul)));
}

#[test]
fn too_few_nodes_follow_from_a_node_whose_driver_has_stopped() {
    let problems = problems(&Fixture::recorded("sweep-02158cfc"));
    assert!(problems[0][0] == "driver-unhealthy" && problems[0].contains(&"distinct-limit"));
}
