use serde_json::json;

use super::super::testing::*;
use super::*;
use crate::rules::testing::Fixture;
use crate::snapshot::Outcome;

const METHOD: &str = "nomad-workloads";

/// Edited to what `nomad setup consul` creates, with a task that logs in too.
fn default_setup(config: serde_json::Value) -> Fixture {
    let rules = json!([
        {
            "Selector": "\"nomad_service\" in value",
            "BindType": "service",
            "BindName": "${value.nomad_service}",
        },
        {
            "Selector": "\"nomad_service\" not in value",
            "BindType": "role",
            "BindName": "nomad-${value.nomad_namespace}-tasks",
        },
    ]);
    guarded_mesh()
        .edit_group("dashboard", |group| {
            group["Tasks"][0]["Identities"] =
                json!([{"Name": "consul_default", "Audience": ["consul.io"]}])
        })
        .answer(consul::auth_method(METHOD), json!({"Type": "jwt", "Config": config}))
        .answer(consul::binding_rules(METHOD), rules)
        .answer(consul::role("nomad-default-tasks"), json!({}))
        .linting("dashboard")
}

#[test]
fn a_client_that_names_an_absent_auth_method() {
    settled("connect-proxy-start-3")
        .fires(&RULE, &["service \"dashboard\"", "no auth method \"workloads\""]);
}

#[test]
fn a_request_that_never_arrives_is_not_blamed_on_the_method() {
    let message = "failed to derive Consul token for service dashboard: Post \
        \"http://localhost:8500/v1/acl/login\": connection refused";
    let event = json!({"Type": "Setup Failure", "DisplayMessage": message});
    guarded_mesh()
        .edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
            alloc["TaskStates"]["main"]["Events"] = json!([event])
        })
        .fires(&RULE, &["does not reach its Consul agent"]);
}

#[test]
fn a_method_of_another_type_works() {
    guarded_mesh().silent(&RULE);
    guarded_mesh().linting("dashboard").silent(&RULE);
}

#[test]
fn audience_and_algorithm_must_be_accepted() {
    default_setup(json!({"BoundAudiences": ["consul.io"], "JWTSupportedAlgs": ["RS256"]}))
        .silent(&RULE);
    default_setup(json!({"BoundAudiences": ["consul"]})).fires(&RULE, &["audience consul.io"]);
    default_setup(json!({"JWTSupportedAlgs": ["EdDSA"]})).fires(&RULE, &["RS256"]);
}

#[test]
fn a_task_needs_a_rule_and_its_role() {
    let role = "nomad-default-tasks";
    default_setup(json!({}))
        .outcome(consul::role(role), Outcome::Absent)
        .fires(&RULE, &["task \"main\"", role]);
    default_setup(json!({}))
        .edit("consul /v1/acl/binding-rules", |rules| rules[1] = rules[0].clone())
        .fires(&RULE, &["-bind-type=role"]);
    default_setup(json!({})).deny(consul::role(role)).not_checked(&RULE);
}

#[test]
fn an_unknown_token_has_expired_if_the_method_has_a_ttl() {
    let lost = settled("connect-proxy-start-1").logging(Some("unknown_token"));
    lost.silent(&RULE);
    lost.answer(consul::auth_method(METHOD), json!({"MaxTokenTTL": "1h0m0s"}))
        .fires(&RULE, &["expire after 1h0m0s"]);
}

#[test]
fn a_task_whose_identity_vault_refuses() {
    let message = "Vault: failed to derive vault token: Code: 400. role not found";
    let event = json!({"Type": "Killing", "DisplayMessage": message});
    let with_vault = guarded_mesh().edit_group("dashboard", |group| {
        group["Tasks"][0]["Vault"] = json!({"Role": "billing"});
        group["Tasks"][0]["Identities"] =
            json!([{"Name": "vault_default", "Audience": ["vault.io"]}]);
    });
    with_vault.silent(&RULE);
    with_vault
        .edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
            alloc["TaskStates"]["main"]["Events"] = json!([event])
        })
        .fires(&RULE, &["\"billing\"", "vault.io", "role not found"]);
}
