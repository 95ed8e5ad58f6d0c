//! Marker secrets in every part of an answer that can hold a real one.

use serde_json::{Value, json};

use crate::recording::Recording;

fn meta(place: &str) -> Value {
    json!({
        "db_password": format!("HUSH0-{place}-password"),
        "API-KEY": format!("HUSH0-{place}-key"),
        "database": format!("postgres://app:HUSH0-{place}-url@db/app"),
        "hook": format!("https://h.test/in?k=HUSH0-{place}-query"),
        "notify": format!("https://hooks.test/services/HUSH0-{place}-path"),
        "settings": format!(r#"{{"db": {{"password": "HUSH0-{place}-json"}}}}"#),
        "dsn_of_app": format!("host=db user=app password=HUSH0-{place}-dsn"),
        "bundle": format!("-----BEGIN PRIVATE KEY-----\nHUSH0-{place}-pem\n"),
        "colour": "HUSH0q7Zk2LxP9vRt4NwB8cYd",
    })
}

fn message(place: &str) -> String {
    format!(
        "envoy_bootstrap: consul connect envoy -token HUSH0-{place}-flag \
         -token=HUSH0-{place}-pair DB=HUSH0-{place}-env \
         https://u:HUSH0-{place}-url@h.test/a?k=HUSH0-{place}-query Output: HUSH0-{place}-body"
    )
}

/// The fields to plant. Each entry has a key prefix, a field that selects objects in the answers
/// with that prefix, and the fields to add to those objects.
pub fn plantings() -> Vec<(&'static str, &'static str, Value)> {
    let tags = json!([
        "traefik.http.middlewares.a.basicauth.users=a:b,c:HUSH0-tag",
        "token=HUSH0-tag",
        "HUSH0q7Zk2LxP9vRt4NwB8cYd"
    ]);
    let template =
        r#"HUSH0-template {{ keyOrDefault "a" "HUSH0-default" }} {{/* HUSH0-comment */}}"#;
    let constraints = json!([
        {"LTarget": "${meta.db_password}", "Operand": "=", "RTarget": "HUSH0-constraint"},
        {"LTarget": "HUSH0-reversed", "Operand": "=", "RTarget": "${meta.db_password}"},
        {
            "LTarget": "${meta.database}",
            "Operand": "!=",
            "RTarget": "postgres://app:HUSH0-constraint-url@db/app",
        },
    ]);
    let event = json!({
        "Type": "Driver Failure",
        "DisplayMessage": message("event"),
        "Message": "HUSH0-event",
        "Details": {"driver_error": "HUSH0-details"},
    });
    let check = format!("HTTP GET {}", message("check"));
    vec![
        (
            "nomad /v1/job/",
            "TaskGroups",
            json!({
                "Meta": meta("job"),
                "VaultToken": "HUSH0-vault",
                "ConsulToken": "HUSH0-consul",
                "Payload": "HUSH0-payload",
            }),
        ),
        ("nomad /v1/job/", "Tasks", json!({"Meta": meta("group"), "Constraints": constraints})),
        (
            "nomad /v1/job/",
            "Driver",
            json!({
                "Meta": {"unused": "HUSH0-task"},
                "Env": {"PLAIN": "HUSH0-env"},
                "Config": {
                    "volumes": ["smb://u:HUSH0-volume@nas:/data"],
                    "args": ["HUSH0-args"],
                    "auth": [{"password": "HUSH0-registry"}],
                    "labels": [{"a": "HUSH0-label"}],
                },
                "Templates": [
                    {"EmbeddedTmpl": template, "DestPath": "local/a"},
                    {"EmbeddedTmpl": "{{ HUSH0 \"HUSH0-broken }}", "DestPath": "local/b"},
                ],
                "Artifacts": [{
                    "GetterSource": "https://u:HUSH0-artifact@h.test",
                    "GetterHeaders": {"a": "HUSH0-header"},
                }],
            }),
        ),
        (
            "nomad /v1/job/",
            "CanaryTags",
            json!({"Tags": tags, "CanaryTags": tags, "Meta": meta("service")}),
        ),
        (
            "nomad /v1/job/",
            "Interval",
            json!({
                "Path": "/up?k=HUSH0-path",
                "Header": {"a": ["HUSH0-header"]},
                "Body": "HUSH0-body",
                "Args": ["HUSH0-args"],
            }),
        ),
        (
            "nomad /v1/job/",
            "FailedTGAllocs",
            json!({"FailedTGAllocs": {"web": {"ConstraintFiltered": {
                "${meta.db_password} = HUSH0-metric": 1,
                "HUSH0-reversed-metric = ${meta.db_password}": 1,
                "${meta.database} = postgres://app:HUSH0-metric-url@db/app": 1,
            }}}}),
        ),
        ("nomad ", "Restarts", json!({"State": "pending", "Restarts": 5, "Events": [event]})),
        (
            "nomad /v1/node/",
            "HTTPAddr",
            json!({
                "SecretID": "HUSH0-node",
                "Meta": meta("node"),
                "Attributes": {
                    "plugin.url": "https://u:HUSH0-attribute@h.test",
                    "platform.gce.attr.db_password": "HUSH0-attribute",
                    "unique.platform.gce.attr.startup-script": "#!/bin/sh\necho HUSH0-script",
                },
                "Events": [{"Message": message("node-event"), "Details": {"a": "HUSH0-details"}}],
            }),
        ),
        ("nomad ", "HealthDescription", json!({"HealthDescription": message("health")})),
        (
            "nomad /v1/volume",
            "PluginID",
            json!({
                "Secrets": {"a": "HUSH0-csi"},
                "Parameters": {"a": "HUSH0-parameter"},
                "Context": {"a": "HUSH0-context"},
                "MountOptions": {"MountFlags": ["HUSH0-mount"]},
            }),
        ),
        ("nomad /v1/acl/", "AccessorID", json!({"SecretID": "HUSH0-own-token"})),
        ("nomad /v1/vars", "Path", json!({"Items": {"a": "HUSH0-variable"}})),
        ("nomad /v1/service/", "AllocID", json!({"Tags": tags})),
        (
            "nomad /v1/client/allocation/",
            "StatusCode",
            json!({"StatusCode": 500, "Output": "HUSH0-nomad-check"}),
        ),
        (
            "nomad ",
            "TLSConfig",
            json!({
                "ACL": {"ReplicationToken": "HUSH0-replication"},
                "Consuls": [{
                    "Name": "default",
                    "Token": "HUSH0-agent-token",
                    "Auth": "u:HUSH0-auth",
                    "Addr": "u:HUSH0-consul-address@h.test:8500",
                }],
                "Vaults": [{
                    "Name": "default",
                    "Token": "HUSH0-vault-token",
                    "Addr": "https://u:HUSH0-vault-address@h.test",
                }],
                "Plugins": [{
                    "Name": "docker",
                    "Args": ["HUSH0-plugin-args"],
                    "Config": {"auth": [{"helper": "HUSH0-plugin"}], "api_key": "HUSH0-plugin"},
                }],
                "Telemetry": {
                    "CirconusAPIToken": "HUSH0-circonus",
                    "CirconusCheckSubmissionURL": "https://h.test/HUSH0-circonus",
                },
                "HTTPAPIResponseHeaders": {"Authorization": "HUSH0-response-header"},
            }),
        ),
        (
            "nomad ",
            "CNIPath",
            json!({
                "Meta": meta("client"),
                "Options": meta("options"),
                "ServerJoin": {"RetryJoin": ["provider=aws secret_access_key=HUSH0-join"]},
            }),
        ),
        (
            "nomad ",
            "BootstrapExpect",
            json!({"EncryptKey": "HUSH0-gossip", "LicenseEnv": "HUSH0-licence"}),
        ),
        ("consul ", "DebugConfig", json!({"Meta": meta("consul-agent")})),
        (
            "consul ",
            "ACLsEnabled",
            json!({
                "EncryptKey": "HUSH0-gossip",
                "ACLTokens": {"ACLAgentToken": "HUSH0-acl"},
                "NodeMeta": meta("consul-node"),
                "RetryJoinLAN": ["provider=azure secret_access_key=HUSH0-join"],
                "Watches": [{"args": ["HUSH0-watch"]}],
            }),
        ),
        ("consul /v1/health/", "Kind", json!({"Tags": tags, "Meta": meta("instance")})),
        (
            "consul /v1/health/",
            "Checks",
            json!({"Checks": [
                {
                    "CheckID": "a",
                    "Status": "critical",
                    "Type": "http",
                    "Output": check,
                    "Notes": "HUSH0-notes",
                },
                {"CheckID": "b", "Status": "critical", "Type": "script", "Output": "HUSH0-script"},
                {
                    "CheckID": "c",
                    "Status": "critical",
                    "Type": "ttl",
                    "Output": "HTTP failed with HUSH0-like-a-probe",
                },
            ]}),
        ),
        ("consul ", "CheckID", json!({"Definition": {"Header": {"a": ["HUSH0-definition"]}}})),
        (
            "consul /v1/acl/",
            "JWKSURL",
            json!({"JWKSURL": "https://u:HUSH0-jwks@h.test", "OIDCClientSecret": "HUSH0-oidc"}),
        ),
    ]
}

pub fn planted(mut recording: Recording) -> Recording {
    for (key, mark, fields) in plantings() {
        recording = recording.edit(key, |object| {
            if object.get(mark).is_some() {
                object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            }
        });
    }
    recording
}
