use serde_json::{Value, json};

use super::super::testing::*;
use super::*;
use crate::rules::testing::Fixture;
use crate::snapshot::Outcome;
use crate::snapshot::endpoints::vault;

const METHOD: &str = "nomad-workloads";

/// Edited: the unusual set-up that works gets this auth method, and the usual binding rules.
fn with_method(config: Value) -> Fixture {
    let claims = ["nomad_service", "nomad_namespace", "nomad_task"];
    let mappings: serde_json::Map<_, _> =
        claims.map(|it| (it.into(), json!(it))).into_iter().collect();
    let mut usual = json!({"BoundAudiences": ["consul.io"], "ClaimMappings": mappings});
    usual.as_object_mut().unwrap().extend(config.as_object().unwrap().clone());
    let role = "nomad-${value.nomad_namespace}-tasks";
    let rules = json!([
        {
            "Selector": "\"nomad_service\" in value",
            "BindType": "service",
            "BindName": "${value.nomad_service}",
        },
        {"Selector": "\"nomad_service\" not in value", "BindType": "role", "BindName": role},
    ]);
    Fixture::recorded("identity-login-1")
        .answer(consul::auth_method(METHOD), json!({"Type": "jwt", "Config": usual}))
        .answer(consul::binding_rules(METHOD), rules)
}

/// Edited: the binding rule for tasks changes.
fn with_task_rule(key: &str, value: &str) -> Fixture {
    with_method(json!({}))
        .edit("consul /v1/acl/binding-rules", |rules| rules[1][key] = value.into())
}

/// Edited: the role of the running job "shop" changes.
fn with_role(key: &str, value: Value) -> Fixture {
    Fixture::recorded("vault-login-3")
        .edit("vault /v1/auth/jwt-nomad/role/shops", |role| role["data"][key] = value.clone())
}

/// Edited: Vault's answer in the event of a failed login changes.
fn vault_answers(fixture: Fixture, answer: &str) -> Fixture {
    let message = format!("Vault: failed to derive vault token: Code: {answer}");
    fixture.edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
        let time = alloc["ModifyTime"].clone();
        alloc["TaskStates"]["main"]["Events"] =
            json!([{"Type": "Killing", "Time": time, "DisplayMessage": message}]);
    })
}

#[test]
fn a_client_that_names_an_absent_auth_method() {
    settled("connect-proxy-start-3")
        .fires(&RULE, &["service \"dashboard\"", "no auth method \"workloads\""]);
}

/// Edited: Consul's list of auth methods changes.
#[test]
fn a_second_auth_method_is_created_only_if_none_is_known_to_exist() {
    let first_command = |fixture: Fixture| fixture.fires(&RULE, &[]).fix.commands.remove(0);
    let listing = |all| settled("connect-proxy-start-3").answer(consul::auth_methods(), all);
    assert!(first_command(listing(json!([]))).starts_with("nomad setup consul"));
    assert_eq!(first_command(listing(json!([{"Name": "jwt"}]))), "systemctl restart nomad");
    let unlisted = listing(json!([])).deny(consul::auth_methods());
    assert_eq!(first_command(unlisted), "consul acl auth-method list");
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
    guarded_mesh().answer(consul::login_tokens(""), json!([])).patient().silent(&RULE);
    guarded_mesh().linting("dashboard").silent(&RULE);
}

#[test]
fn an_unusual_set_up_that_works_is_silent() {
    for name in ["identity-login-1", "vault-login-3"] {
        Fixture::recorded(name).later(60).silent(&RULE);
        Fixture::recorded(name).linting("shop").silent(&RULE);
    }
    with_method(json!({})).silent(&RULE);
}

#[test]
fn a_refusal_is_a_problem_at_once_with_or_without_the_settings() {
    let refused = Fixture::recorded("identity-login-5").patient();
    let seen = refused.fires(&RULE, &["BoundAudiences is consul", "consul.io", METHOD]);
    let unseen = refused.deny(consul::auth_method(METHOD)).fires(&RULE, &["BoundAudiences"]);
    for fault in [seen, unseen] {
        assert!(fault.severity == Severity::Error && fault.is_permanent);
    }
}

/// Edited: the operator has corrected the auth method.
#[test]
fn a_refusal_that_the_settings_no_longer_show_may_pass() {
    let corrected = Fixture::recorded("identity-login-5")
        .patient()
        .edit("consul /v1/acl/auth-method/", |method| {
            method["Config"]["BoundAudiences"] = json!(["consul.io"])
        });
    assert!(corrected.fires(&RULE, &["may have changed"]).unsettled);
}

#[test]
fn each_setting_of_consuls_auth_method_is_checked() {
    let discovery = "https://nomad.example.com";
    for (config, mentions) in [
        (json!({"BoundAudiences": []}), "BoundAudiences is empty"),
        (json!({"BoundIssuer": "https://old.example.com"}), "oidc_issuer is https://nomad"),
        (json!({"OIDCDiscoveryURL": discovery, "JWTSupportedAlgs": ["ES256"]}), "RS256"),
        (json!({"ClaimMappings": {"nomad_task": "nomad_task"}}), "nomad_namespace"),
    ] {
        let fault = with_method(config).about("proxy").fires(&RULE, &["is running", mentions]);
        assert_eq!(fault.severity, Severity::Warning);
    }
}

#[test]
fn a_job_file_is_judged_with_the_identity_that_the_servers_would_add() {
    with_method(json!({"BoundAudiences": ["consul"]}))
        .edit_group("proxy", |group| group["Tasks"][0]["Identities"] = json!([]))
        .linting("proxy")
        .fires(&RULE, &["would fail", "audience consul.io"]);
    with_role("bound_audiences", json!(["vault"]))
        .edit_group("shop", |group| group["Tasks"][0]["Identities"] = json!([]))
        .linting("shop")
        .fires(&RULE, &["would fail", "audience vault.io"]);
    let bound_to = |subject: &str| {
        with_role("bound_subject", json!(subject))
            .edit_group("shop", |group| group["Tasks"][0]["Identities"] = json!([]))
            .linting("shop")
    };
    bound_to("shop").fires(&RULE, &["would fail", "claim sub"]);
    bound_to("global:default:shop:app:main:vault_default").silent(&RULE);
}

#[test]
fn a_task_needs_a_rule_and_its_role_or_policy() {
    with_task_rule("Selector", "value.nomad_task == \"app\"").fires(&RULE, &["-bind-type=role"]);
    with_task_rule("BindName", "tasks.${value.nomad_task}").fires(&RULE, &["\"tasks.main\""]);
    let role = "nomad-default-tasks";
    with_method(json!({})).outcome(consul::role(role), Outcome::Absent).fires(&RULE, &[role]);
    with_method(json!({})).deny(consul::role(role)).not_checked(&RULE);
    with_task_rule("BindType", "policy")
        .outcome(consul::policy(role), Outcome::Absent)
        .fires(&RULE, &["acl policy create"]);
    with_task_rule("Selector", "\"ops\" in list.groups").silent(&RULE);
}

#[test]
fn an_unknown_token_has_expired_if_the_method_has_a_ttl() {
    let lost = settled("connect-proxy-start-1").logging(Some("unknown_token"));
    assert!(lost.faults(&RULE).is_empty());
    lost.answer(consul::auth_method(METHOD), json!({"MaxTokenTTL": "1h0m0s"}))
        .fires(&RULE, &["expire after 1h0m0s"]);
}

#[test]
fn tokens_that_will_expire_are_a_warning() {
    let expiring = Fixture::recorded("identity-tokens-5");
    assert_eq!(expiring.fires(&RULE, &["MaxTokenTTL"]).severity, Severity::Warning);
    let findings = expiring.later(120).findings();
    assert_eq!((findings[0].rule, findings[0].effects[0].rule), (RULE.id, "identity-token-lost"));
}

#[test]
fn a_missing_role_is_named_with_the_setting_that_chose_it() {
    Fixture::recorded("vault-login-7").fires(&RULE, &["\"shopps\"", "block to \"shops\""]);
    let unnamed = Fixture::recorded("vault-login-3")
        .edit_group("shop", |group| group["Tasks"][0]["Vault"]["Role"] = "".into());
    unnamed.silent(&RULE);
    unnamed
        .clone()
        .edit("vault /v1/auth/jwt-nomad/config", |config| {
            config["data"]["default_role"] = "".into()
        })
        .fires(&RULE, &["no default_role"]);
    unnamed
        .outcome(vault::role("jwt-nomad", "cluster"), Outcome::Absent)
        .edit("nomad http://", |agent| agent["config"]["Vaults"][0]["Role"] = "cluster".into())
        .linting("shop")
        .fires(&RULE, &["remove the client's vault.create_from_role"]);
}

#[test]
fn each_setting_of_vaults_role_is_checked() {
    for (key, value, mentions) in [
        ("bound_claims_type", json!("string"), "but the identity has \"shop\""),
        ("bound_claims", json!({"team": ["web"]}), "no such claim"),
        ("bound_subject", json!("shop"), "global:default:shop:app:main:vault_default"),
        ("user_claim_json_pointer", json!(false), "user_claim_json_pointer to true"),
        ("groups_claim", json!("groups"), "remove groups_claim"),
        ("role_type", json!("oidc"), "role_type"),
    ] {
        with_role(key, value).fires(&RULE, &["is running", mentions]);
    }
}

#[test]
fn a_missing_auth_method_is_the_cause_of_vaults_denial() {
    let denied = Fixture::recorded("vault-login-20");
    denied.fires(&RULE, &["jwt_auth_backend_path", "such as \"jwt\""]);
    let findings = denied.findings();
    assert!(
        findings.len() == 1 && findings[0].effects.iter().any(|it| it.rule == "vault-unavailable")
    );
}

#[test]
fn without_a_vault_token_the_event_gives_the_cause() {
    let refused = Fixture::recorded("vault-login-8");
    refused.fires(&RULE, &["does not have the role \"shopps\""]);
    for (answer, mentions) in [
        ("400. claim \"team\" is missing", "claim \"team\""),
        ("400. invalid issuer (iss) claim", "bound_issuer"),
        ("400. failed to verify id token signature", "jwks_url"),
        ("400. token is expired", "clocks"),
        ("403. permission denied", "no auth method"),
    ] {
        vault_answers(refused.clone(), answer).fires(&RULE, &[mentions]);
    }
    assert!(vault_answers(refused, "503. Vault is sealed").faults(&RULE).is_empty());
}

#[test]
fn another_vaults_settings_are_not_used() {
    with_role("role_type", json!("oidc"))
        .edit("nomad /v1/node/", |node| node["Attributes"]["vault.cluster_id"] = "other".into())
        .not_checked(&RULE);
}

/// Edited: Nomad signs with the key that the auth method has, or the method has none of its keys.
#[test]
fn a_copy_of_the_keys_must_have_the_active_key() {
    let draft =
        Fixture::recorded("identity-keys-3").answer(nomad::allocs(), json!([])).linting("shop");
    draft.fires(&RULE, &["would fail", "JWTValidationPubKeys"]);
    draft.clone().deny(nomad::key_states()).not_checked(&RULE);
    let with_state = |state: &'static str| {
        draft.clone().edit_each("nomad /v1/operator/keyring/", |key| key["State"] = state.into())
    };
    with_state("prepublished").silent(&RULE);
    with_state("inactive")
        .edit("consul /v1/acl/auth-method/", |method| {
            method["Config"]["JWTValidationPubKeys"] = json!(["0"])
        })
        .fires(&RULE, &["JWTValidationPubKeys"]);
}

#[test]
fn keys_behind_an_unknown_certificate_name_the_setting_for_the_ca() {
    let untrusted = Fixture::recorded("vault-keys-6");
    untrusted.fires(&RULE, &["set jwks_ca_pem of auth method \"jwt-nomad\""]);
    untrusted.clone().deny(vault::auth_methods()).fires(&RULE, &["jwks_ca_pem"]);
    // The certificate is not Vault's own.
    let findings = untrusted.findings();
    let mut effects = findings.iter().flat_map(|finding| &finding.effects);
    assert!(findings.len() == 1 && effects.all(|effect| effect.rule != "vault-unavailable"));
}

/// Edited: the identity's ttl and the auth method change.
#[test]
fn an_identity_without_a_ttl_needs_a_leeway() {
    let with = |ttl: u64, config: &Value| {
        with_method(config.clone())
            .edit_group("proxy", |group| group["Tasks"][0]["Identities"][0]["TTL"] = ttl.into())
            .about("proxy")
    };
    let no_leeway = json!({"ExpirationLeeway": -1, "ClockSkewLeeway": "-1s"});
    let discovery = json!({"OIDCDiscoveryURL": "https://nomad.example.com"});
    for (config, setting) in [(no_leeway, "ExpirationLeeway"), (discovery, "OIDCDiscoveryURL")] {
        with(0, &config).fires(&RULE, &["no ttl", setting]);
        with(1, &config).silent(&RULE);
    }
    with(0, &json!({"ExpirationLeeway": -1})).silent(&RULE);
}

/// Edited: Vault's version changes.
#[test]
fn from_vault_1_17_a_role_must_bind_an_audience() {
    let on = |version: &str| {
        with_role("bound_audiences", json!([]))
            .edit("vault /v1/sys/seal-status", |status| status["version"] = version.into())
    };
    on("1.17.0").fires(&RULE, &["bound_audiences is empty"]);
    on("1.16.0").silent(&RULE);
}

/// Edited: the servers' default identity has no `aud`.
#[test]
fn an_identity_without_an_audience_is_the_cause_of_a_refused_audience() {
    Fixture::recorded("identity-login-5")
        .edit_group("shop", |group| group["Services"][0]["Identity"]["Audience"] = json!([]))
        .fires(&RULE, &["has no audience", "consul.service_identity"]);
}
