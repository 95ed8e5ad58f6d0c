//! Each refusal, beside the nearest text that the agent accepts.

use super::{Config, Release};
use crate::parse::agent::{self, mask};
use crate::snapshot::Product::{self, Consul, Nomad};
use crate::snapshot::host::{ConfigFile, Content, LocalAgent, PathsFrom, Skip};

/// An agent that does not run yet, and that has one file.
pub fn uninstalled(product: Product, version: Option<&str>, text: &str) -> (Config, LocalAgent) {
    let document = mask::document(agent::parse("a.hcl", text).unwrap(), super::table(product));
    let content = Content::Parsed(document);
    let agent = LocalAgent {
        product,
        process: None,
        paths: vec!["a.hcl".into()],
        paths_from: PathsFrom::Operator,
        files: vec![ConfigFile {
            path: "a.hcl".into(),
            skipped: None,
            changed: None,
            edited: None,
            content,
        }],
        ids: Vec::new(),
        absent: Vec::new(),
    };
    (super::load_as(&agent, Some(Release::new(product, version))), agent)
}

fn reasons(product: Product, version: Option<&str>, text: &str) -> Vec<String> {
    let (config, agent) = uninstalled(product, version, text);
    let refusals = config.refusals.iter().cloned().chain(config.refused_values(&agent));
    let unknown = config.unknown_keys.iter().filter(|key| key.fatal).map(|key| key.name.clone());
    refusals.map(|refusal| refusal.message).chain(unknown).collect()
}

/// Each case is a text with a `?`, a wrong and a right word for the `?`, and the reason.
fn check(product: Product, cases: &[[&str; 4]]) {
    for [text, wrong, right, reason] in cases {
        let found = reasons(product, None, &text.replace('?', wrong));
        assert!(matches!(&found[..], [one] if one.contains(reason)), "{text}: {found:?}");
        assert_eq!(reasons(product, None, &text.replace('?', right)), [""; 0], "{text}");
    }
}

#[rustfmt::skip]
#[test]
fn nomad_checks_values() {
    check(Nomad, &[
        ["bind_addr = \"{{ ? }}\"", "ansible_host", "GetPrivateIP", "no tool has rendered"],
        ["advertise { rpc = \"{{ GetPrivateIP ?\" }", "}", "}}", "without }}"],
        ["server { raft_multiplier = ? }", "11", "0", "at most 10"],
        ["server { raft_protocol = ? }", "2", "3", "must be 3"],
        ["server { job_gc_interval = \"?\" }", "0s", "1s", "more than 0"],
        ["? { enabled = true } server { job_gc_interval = \"7d\" }", "server", "client", "largest"],
        ["server { job_default_priority = ? }", "100", "99", "below job_max_priority"],
        ["server { job_max_source_size = \"?\" }", "1 lot", "1.5 MiB", "a size"],
        ["server { ? = [\"a\"] server_join { retry_join = [\"b\"] } }",
            "retry_join", "enabled_schedulers", "cannot be combined"],
        ["server { client_introduction { default_identity_ttl = \"?\" } }", "1h", "9m", "longer"],
        ["telemetry { in_memory_retention_period = \"?\" }", "5s", "10s", "shorter"],
        ["client { artifact { git_timeout = \"?\" } }", "", "0", "a duration"],
        ["client { reserved { reserved_ports = \"?\" } }", "90-80", "22, 80-90", "ranges"],
        ["client { bridge_network_subnet = \"?\" }", "fd00::/80", "10.1.0.0/16", "IPv4 CIDR"],
        ["client { meta { \"?\" = 1 } }", "a..b", "a.b", "each dot"],
        ["client { fingerprint \"?\" {} }", "aws", "env_aws", "label"],
        ["keyring \"?\" {}", "vault", "transit", "label"],
        ["keyring \"aead\" { ? = true }", "activ", "active", "a string"],
        ["data_dir = \"?\"", "::1", "C:/data", "absolute"],
        ["ports { http = ? }", "70000", "4646", "port number"],
        ["eventlog { level = \"?\" }", "debug", "warn", "INFO"],
        ["server { enabled = ? } ports { http = 4647 }", "true", "false", "same port as ports.rpc"],
        ["? = \"/a\" tls { rpc = true }", "data_dir", "plugin_dir", "needs tls.ca_file"],
        ["data_dir = \"/a\" ? { enabled = true } tls { rpc = true, ca_file = \"ca\" }",
            "server", "client", "needs tls.cert_file"],
    ]);
}

#[rustfmt::skip]
#[test]
fn consul_checks_values() {
    check(Consul, &[
        ["server = ? auto_encrypt { allow_tls = true }", "false", "true", "needs server"],
        ["server = ? auto_encrypt { tls = true }", "true", "false", "only for clients"],
        ["raft_protocol = ?", "2", "3", "must be 3"],
        ["? = \"a\" verify_outgoing = true", "data_dir", "node_name", "needs a ca_file"],
        ["data_dir = \"a\" ca_path = \"a\" verify_? = true", "incoming", "outgoing", "a key_file"],
        ["data_dir = \"a\" enable_script_checks = ? check { args = [\"a\"], interval = \"9s\" }",
            "false", "true", "runs a script"],
        ["bind_addr = \"?\"", "10.0.0.1:8301", "{{ GetPrivateIP }}", "one IP address"],
        ["addresses { ? = \"unix:///a\" }", "dns", "http", "IP addresses"],
        ["session_ttl_min = \"?\"", "", "5s", "a duration"],
        ["datacenter = [?]", "\"a\", \"b\"", "\"a\"", "a string"],
        ["alt_domain = \"?.example\"", "dc1", "dc2", "cannot start"],
        ["ports { http = ? }", "8600", "8601", "same port"],
        ["ports { sidecar_min_port = ? }", "22000", "21255", "is above"],
        ["ui = ? ui_dir = \"/a\"", "true", "false", "built-in UI"],
        ["node_meta { \"?\" = \"a\" }", "a.b", "a-b", "only letters"],
        ["tls { ? { verify_outgoing = true } }", "grpc", "https", "not allowed"],
        ["tls { ? { use_auto_cert = true } }", "defaults", "grpc", "only in tls.grpc"],
        ["tls { ? { verify_server_hostname = true } }", "https", "defaults", "internal_rpc"],
        ["tls { defaults { cert_file = \"a\" } } ports { grpc = 8502 ? }",
            "", "grpc_tls = -1", "must also set ports.grpc_tls"],
        ["service { name = \"a\" ? = true }", "EnableTagOverride", "enable_tag_override", "Tag"],
        ["service { name = \"a\" check { tcp = \"a:1\" ? = \"5s\" } }",
            "timeout", "interval", "needs an interval"],
        ["service { name = \"a\" connect { sidecar_service { ? = \"b\" } } }", "id", "name", "id"],
        ["service { name = \"a\" port = 1 kind = \"connect-proxy\" proxy { ? = \"b\" } }",
            "destination_service_id", "destination_service_name", "is a proxy"],
        ["http_config { allow_write_http_from = [\"?\"] }", "", "10.0.0.0/8", "CIDR"],
        ["service { name = \"a\" port = 1 kind = \"connect-proxy\" proxy {
            destination_service_name = \"b\" expose { paths = [{ path = \"/a\", listener_port = 2 },
            { path = \"/b\", listener_port = ? }] } } }", "2", "3", "of another path"],
        ["check { ttl = \"5s\" ? = \"a\" }", "service", "ServiceID", "service"],
        ["limits { ? = 9 }", "grpc_max_conns", "grpc_max_conns_per_client", "grpc_max_conns"],
    ]);
}

/// Nomad's merge keeps the default in place of such a value.
#[test]
fn a_negative_rpc_setting_is_accepted() {
    let text = "rpc { accept_backlog = -1 keep_alive_interval = \"-1s\" }";
    assert_eq!(reasons(Nomad, None, text), [""; 0]);
}

#[test]
fn a_service_that_is_defined_again_keeps_none_of_its_checks() {
    let service = "services { name = \"a\" check { ttl = \"5s\" } }\n";
    assert_eq!(reasons(Consul, None, &service.repeat(2)), [""; 0]);
}

#[test]
fn keys_and_checks_belong_to_releases() {
    let no_cgroups = "plugin \"raw_exec\" { config { no_cgroups = true } }";
    let hostname = "tls { defaults { verify_server_hostname = true } }";
    for (product, text, refuses, accepts) in [
        (Nomad, no_cgroups, "1.8.0", "1.7.7"),
        (Nomad, "client { node_pool = \"a\" }", "1.5.17", "1.6.0"),
        (Nomad, "server { batch_eval_gc_threshold = \"1h\" }", "1.4.4", "1.3.10"),
        (Nomad, "consul { adress = \"a\" }", "1.6.10", "1.7.0"),
        (Consul, "connect { enable_serverless_plugin = true }", "1.15.0", "1.14.11"),
        (Consul, "acl { tokens { dns = \"a\" } }", "1.16.4", "1.17.0"),
        (Consul, "http_config { read_timeout = \"9s\" }", "1.22.3", "1.22.4"),
        (Consul, "cert_file = \"a\" ports { grpc = 8502 }", "1.14.0", "1.13.9"),
        (Consul, hostname, "1.16.4", "1.17.0"),
    ] {
        let counts = [refuses, accepts].map(|it| reasons(product, Some(it), text).len());
        assert_eq!(counts, [1, 0], "{text}");
    }
}

#[test]
fn a_config_entry_needs_a_kind_that_the_release_has() {
    let count = |(version, kind)| {
        let text = format!("config_entries {{ bootstrap {{ kind = \"{kind}\" }} }}");
        reasons(Consul, Some(version), &text).len()
    };
    assert_eq!([("1.21.0", "mesh"), ("1.21.0", "new"), ("2.0.0", "new")].map(count), [0, 1, 0]);
}

#[test]
fn consul_refuses_a_named_file_with_another_extension() {
    let refusals = |version| {
        let (config, mut agent) = uninstalled(Consul, Some(version), "");
        agent.files[0].skipped = Some(Skip::Extension);
        config.refused_values(&agent).len()
    };
    assert_eq!(["1.14.7", "1.15.3"].map(refusals), [0, 1]);
}
