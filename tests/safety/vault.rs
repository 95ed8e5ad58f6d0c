//! nclu reads only Vault's settings, and the Vault token goes only to the operator's own address.

use serde_json::json;

use crate::recording::Recording;
use crate::run::{Nclu, each_report, nclu};
use crate::server::{Listener, Response, Server};

const TOKEN: &str = "HUSH0-vault-token";

/// A task waits for a secret. Nomad's address for Vault leads to the test's proxy.
fn recording() -> Recording {
    let recording = Recording::read("tests/fixtures/vault-secrets-3.json".as_ref());
    recording.edit("nomad ", |object| {
        if object.get("DestPath").is_some() {
            object["EmbeddedTmpl"] = json!(r#"{{ secret "kv/shop/db" }}"#);
        } else if object.get("JWTAuthBackendPath").is_some() {
            object["Addr"] = json!("http://vault.test:8200");
        }
    })
}

/// A Vault that has a secret at every path that the recording does not have.
fn vault() -> Server {
    let policy = "# HUSH0-comment\npath \"kv/shop/*\" {\n capabilities = [\"read\"]\n \
        allowed_parameters = { pin = [\"HUSH0-parameter\"] }\n}";
    let recording = recording().edit("vault ", |object| {
        let planted = match () {
            _ if object.get("rules").is_some() => json!({"rules": null, "policy": policy}),
            _ if object.get("accessor").is_some() => json!({"description": "HUSH0-description"}),
            _ if object.get("jwks_url").is_some() => json!({
                "jwks_url": "https://ops:HUSH0-login@nomad.test/jwks.json?k=HUSH0-query",
                "oidc_client_secret": "HUSH0-client",
                "provider_config": {"key": "HUSH0-provider"},
            }),
            _ if object.get("role_type").is_some() => {
                json!({"bound_claims": {"nomad_job_id": ["shop", "HUSH0q7Zk2LxP9vRt4NwB8cYd"]}})
            }
            _ => return,
        };
        object.as_object_mut().unwrap().extend(planted.as_object().unwrap().clone());
    });
    Server::start(move |request| match recording.0.get(&format!("vault {}", request.target)) {
        Some(Some(answer)) => Response::Status(200, answer.to_string()),
        _ => Response::Status(200, json!({"data": {"password": "HUSH0-secret"}}).to_string()),
    })
}

fn with_vault(arguments: &[&str], cluster: &Server, vault: &Server) -> Nclu {
    let command = nclu(arguments).against(cluster).env("VAULT_TOKEN", TOKEN);
    command.env("VAULT_ADDR", &vault.url(Listener::Nomad))
}

#[test]
fn no_secret_is_asked_for_or_shown() {
    let (cluster, vault) = (recording().serve(), vault());
    let live = |arguments: &[&str]| with_vault(arguments, &cluster, &vault).args(&["-v"]).run();
    live(&["doctor"]).assert_exit(1, "kv/data/shop/*");
    let snapshot = live(&["snapshot", "-"]).all();
    assert!(snapshot.contains("kv/shop/*") && !snapshot.contains("HUSH0"), "{snapshot}");
    each_report("shop", live, |_, _, ran| assert!(!ran.all().contains("HUSH0"), "{}", ran.all()));
    for request in vault.requests() {
        let settings = ["/v1/sys/", "/v1/auth/", "/v1/identity/entity", "/v1/identity/group/"];
        let is_setting = settings.iter().any(|it| request.target.starts_with(it));
        assert!(request.method == "GET" && is_setting, "{request:?}");
        assert_eq!(request.headers.contains(TOKEN), !request.target.contains("seal-status"));
    }
}

#[test]
fn the_address_that_nomad_names_never_gets_the_token() {
    let (cluster, vault) = (recording().serve(), vault());
    with_vault(&["snapshot", "-", "--trust-agents"], &cluster, &vault).run();
    let requests = cluster.requests();
    assert!(requests.iter().any(|request| request.target.ends_with(":8200/v1/sys/seal-status")));
    assert!(requests.iter().all(|request| !request.headers.contains(TOKEN)));
}

#[test]
fn vault_is_not_read_if_no_job_uses_it() {
    let (cluster, vault) = (Recording::demo().serve(), vault());
    with_vault(&["snapshot", "-"], &cluster, &vault).run().json();
    assert!(vault.requests().is_empty());
}

#[test]
fn a_vault_that_fails_or_is_set_up_wrongly_leaves_the_exit_code_alone() {
    let cluster = Recording::read("tests/fixtures/vault-secrets-1.json".as_ref()).serve();
    let failing = Server::start(|_| Response::Status(500, "HUSH0-error".into()));
    let arguments = ["doctor", "--strict", "--select=identity-login-broken,vault-unavailable"];
    let doctor = || with_vault(&arguments, &cluster, &failing).args(&["--no-consul"]);
    for command in [
        doctor(),
        doctor().env("VAULT_ADDR", "no scheme"),
        doctor().env("VAULT_CACERT", "/gone/ca.pem"),
        doctor().args(&["--no-vault"]),
    ] {
        command.run().assert_exit(0, "whether Vault is sealed");
    }
}

#[test]
fn of_consuls_tokens_only_the_requester_and_the_times_are_kept() {
    let recording = Recording::read("tests/fixtures/identity-access-1.json".as_ref());
    let server = recording
        .edit("consul /v1/acl/tokens", |token| {
            (token["SecretID"], token["AccessorID"]) = (json!("HUSH0-id"), json!("HUSH0-accessor"));
            token["Description"] = json!(r#"HUSH0 {"requested_by":"nomad_task_x","a":"HUSH0"}"#);
        })
        .serve();
    let saved = nclu(&["snapshot", "-"]).against(&server).run().all();
    assert!(saved.contains("nomad_task_x") && !saved.contains("HUSH0"), "{saved}");
}
