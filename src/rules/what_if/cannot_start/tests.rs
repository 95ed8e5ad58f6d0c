use serde_json::Value;

use super::*;
use crate::model::placement::Relocation;
use crate::rules::testing::Fixture;
use crate::rules::what_if::service_lost;
use crate::rules::what_if::testing::{open_cluster, replacements};

/// Edited: the other jobs have no allocation.
fn moving(job: &str) -> Fixture {
    replacements().only_on("worker-1", &[job]).draining("worker-1")
}

fn with_deployment(change: impl Fn(&mut Value)) -> Fixture {
    moving("crash").edit_each("nomad /v1/deployments", |deployment| {
        if deployment["JobID"] == "crash" && deployment["JobVersion"] == 1 {
            change(deployment);
        }
    })
}

#[test]
fn a_deleted_variable_or_key_is_an_error_only_for_a_job_that_moves() {
    let fault = moving("vars").fires(&RULE, &["nomad/jobs/vars", "nomad var put"]);
    assert_eq!(fault.severity, Severity::Error);
    moving("keys").fires(&RULE, &["consul kv put app/mode"]);
    moving("kept").silent(&RULE);
    replacements().draining("worker-3").silent(&RULE);
    moving("vars").deny(nomad::variables()).not_checked(&RULE);
}

/// Edited: Vault is sealed, or the group that allows the secret loses its policy.
#[test]
fn a_sealed_vault_or_a_lost_policy_keeps_a_replacement_from_starting() {
    let healthy = Fixture::recorded("vault-down-1").draining("worker-1");
    healthy.silent(&RULE);
    let sealed = healthy.edit("vault ", |status| status["sealed"] = true.into());
    assert_eq!(sealed.fires(&RULE, &["Vault is sealed", "unseal"]).severity, Severity::Error);
    let allowed = Fixture::recorded("vault-policies-2").draining("worker-1");
    allowed.silent(&RULE);
    allowed
        .edit("vault /v1/identity/group/", |group| group["data"]["policies"] = json!([]))
        .fires(&RULE, &["has lost access"]);
}

/// Edited: the role of `shop` is bound to another audience.
#[test]
fn a_login_that_would_fail_keeps_a_replacement_from_starting() {
    Fixture::recorded("vault-policies-2")
        .draining("worker-1")
        .edit("vault /v1/auth/jwt-nomad/role/", |it| it["data"]["bound_audiences"] = json!(["x"]))
        .fires(&RULE, &["would now fail to log in"]);
}

#[test]
fn a_replacement_runs_the_version_that_has_failed() {
    let fault = moving("crash").fires(&RULE, &["nomad job revert -detach crash 0"]);
    assert_eq!(fault.severity, Severity::Error);
    let removed = with_deployment(|it| it["JobID"] = "other".into());
    assert_eq!(removed.fires(&RULE, &["not stable"]).severity, Severity::Warning);
    let for_another_group = with_deployment(|it| {
        it["TaskGroups"]["app"] = json!({"PlacedAllocs": 1, "HealthyAllocs": 1})
    });
    for_another_group.silent(&RULE);
    moving("single").silent(&RULE);
}

/// Edited: `cache` reads a variable that does not exist.
#[test]
fn a_service_that_cannot_start_again_does_not_only_pause() {
    let template = replacements().ask(|cluster| {
        let job = cluster.job(&crate::facts::JobKey::new("", "vars")).unwrap().unwrap();
        json!(job.task_groups[0].tasks[0].templates)
    });
    let fault = open_cluster()
        .edit_group("cache", |group| group["Tasks"][0]["Templates"] = template.clone())
        .answer(nomad::variables(), json!([]))
        .draining("node-2")
        .fires(&service_lost::RULE, &["no replacement would run"]);
    assert_eq!(fault.severity, Severity::Error);
}

/// Edited: the Consul agents of these nodes have failed.
fn without_consul(job: &str, nodes: &[&str]) -> Fixture {
    let failed = |node| json!({"Node": node, "CheckID": "serfHealth", "Status": "critical"});
    moving(job).answer(consul::critical_checks(""), nodes.iter().map(failed).collect())
}

#[test]
fn a_node_without_its_consul_agent_is_no_place_for_a_job_that_uses_consul() {
    let only = without_consul("edge", &["worker-2"]);
    assert_eq!(only.fires(&RULE, &["worker-2 is down"]).severity, Severity::Error);
    let open = only.edit_node("worker-3", |it| it["SchedulingEligibility"] = "eligible".into());
    assert_eq!(open.fires(&RULE, &["may choose"]).severity, Severity::Warning);
    without_consul("kept", &["worker-2"]).silent(&RULE);
    without_consul("edge", &["worker-1", "worker-3"]).silent(&RULE);
}

/// Edited: the driver is unhealthy on worker-2.
#[test]
fn a_node_with_an_unhealthy_driver_is_no_place_at_all() {
    let unhealthy = json!({"raw_exec": {"Detected": true, "Healthy": false}});
    moving("kept").edit_node("worker-2", |node| node["Drivers"] = unhealthy.clone()).ask(|it| {
        let relocation = Relocation::of(it, it.outage().unwrap()).unwrap();
        assert!(relocation.outcomes[0].as_ref().unwrap().fit.is_impossible());
    });
}
