//! Consul's checks that compare an agent's settings with each other.

use itertools::Itertools;

use super::definitions;
use super::limits::{NAME_RULE, is_name};
use super::merged::{Config, KeyPath, Refusal, Setting, is_zero};
use crate::snapshot::Product;
use crate::snapshot::host::{LocalAgent, Skip};
use crate::text::location::Location;

const FEDERATION: &str = "connect.enable_mesh_gateway_wan_federation";
const SERVER_ONLY: [&str; 6] = [
    "bootstrap",
    "bootstrap_expect",
    "auto_config.authorization.enabled",
    "auto_encrypt.allow_tls",
    "primary_gateways",
    FEDERATION,
];
const CLIENT_ONLY: [&str; 3] =
    ["advertise_reconnect_timeout", "auto_config.enabled", "auto_encrypt.tls"];
const LISTENERS: [&str; 5] = ["dns", "grpc", "grpc_tls", "http", "https"];
const ANY_ADDRESS: [&str; 3] = ["0.0.0.0", "::", "[::]"];
/// The words that follow a name in Consul's own DNS queries.
const QUERY_WORDS: [&str; 5] = ["addr", "connect", "node", "query", "service"];
/// Each range of ports, with its default bounds.
const PORT_RANGES: [(&str, i64, i64); 3] =
    [("proxy", 20000, 20255), ("sidecar", 21000, 21255), ("expose", 21500, 21755)];
/// Keys that the listeners' blocks share, but that only some listeners allow.
const MISPLACED_TLS_KEYS: [(&str, &str); 6] = [
    ("tls.defaults.use_auto_cert", "is allowed only in tls.grpc"),
    ("tls.https.use_auto_cert", "is allowed only in tls.grpc"),
    ("tls.internal_rpc.use_auto_cert", "is allowed only in tls.grpc"),
    ("tls.grpc.verify_outgoing", "is not allowed, because this listener makes no connections"),
    ("tls.grpc.verify_server_hostname", "belongs in tls.internal_rpc"),
    ("tls.https.verify_server_hostname", "belongs in tls.internal_rpc"),
];

pub(super) fn refusals(config: &Config, agent: &LocalAgent) -> Vec<Refusal> {
    let mut refusals =
        [names, combinations, ports, tls, verification].map(|check| check(config)).concat();
    refusals.extend(roles(config, agent));
    refusals.extend(definitions::refusals(config));
    for file in &agent.files {
        if file.skipped == Some(Skip::Extension) && agent.paths.contains(&file.path) {
            let at = Location { file: file.path.clone(), ..Location::default() };
            let refusal = Refusal::new("the file's name must end in .hcl or .json", &at);
            refusals.extend(config.since([1, 15, 3], refusal));
        }
    }
    refusals
}

impl Config {
    /// The TCP ports of Consul's client interfaces that the files turn on.
    pub fn listener_ports(&self) -> impl Iterator<Item = (KeyPath, u16)> {
        LISTENERS.into_iter().filter_map(|name| {
            let address = self.text(&format!("addresses.{name}")).or(self.text("client_addr"));
            let is_tcp = address.is_none_or(|it| !it.is_empty() && !it.contains("unix://"));
            let path = KeyPath::dotted("ports").join(name);
            let port = u16::try_from(self.settings.get(&path)?.value.as_i64()?).ok()?;
            (self.product == Product::Consul && is_tcp && port > 0).then_some((path, port))
        })
    }
}

/// The keys that are set, and that only a server may set.
pub(super) fn server_only(config: &Config) -> impl Iterator<Item = &'static str> {
    SERVER_ONLY.into_iter().filter(|key| config.is_set(key))
}

fn roles(config: &Config, agent: &LocalAgent) -> Vec<Refusal> {
    // Without a process, nclu cannot see whether the agent is started with `-server`.
    let is_client = match config.get("server") {
        Some(server) => server.value == false,
        None => agent.process.is_some(),
    };
    if config.is_on("server") {
        let is_used = |key: &&str| config.is_set(key) && config.duration(key) != Some(0.0);
        let used = CLIENT_ONLY.into_iter().filter(is_used);
        used.filter_map(|key| config.refuse(key, "is only for clients")).collect()
    } else if is_client && !agent.is_dev() {
        server_only(config).filter_map(|key| config.refuse(key, "needs server = true")).collect()
    } else {
        Vec::new()
    }
}

fn datacenter(config: &Config) -> String {
    config.text("datacenter").unwrap_or("dc1").to_lowercase()
}

fn names(config: &Config) -> Vec<Refusal> {
    let name = |key| (config.unmasked(key).is_some_and(|name| !is_name(name)), key, NAME_RULE);
    let advertised = |key| {
        let is_any = config.text(key).is_some_and(|address| ANY_ADDRESS.contains(&address));
        (is_any, key, "must be one address of this host, not 0.0.0.0 or ::")
    };
    let is_unusable = |it: &str| ANY_ADDRESS.contains(&it) || it.starts_with("unix://");
    let recursors = config.get("recursors").and_then(|setting| setting.value.as_array());
    let first_word = config.text("alt_domain").and_then(|domain| Some(domain.split_once('.')?.0));
    config.refuse_each([
        name("datacenter"),
        name("primary_datacenter"),
        name("acl_datacenter"),
        name("ui_config.metrics_provider"),
        advertised("advertise_addr"),
        advertised("advertise_addr_wan"),
        (
            recursors.into_iter().flatten().filter_map(|it| it.as_str()).any(is_unusable),
            "recursors",
            "cannot have 0.0.0.0, :: or a Unix socket",
        ),
        (
            first_word.is_some_and(|it| QUERY_WORDS.contains(&it) || it == datacenter(config)),
            "alt_domain",
            "cannot start with the datacenter, or with addr, connect, node, query or service",
        ),
    ])
}

fn combinations(config: &Config) -> Vec<Refusal> {
    let any_on = |keys: &[&str]| keys.iter().any(|key| config.is_on(key));
    let federates = config.is_on(FEDERATION);
    let has_mesh = any_on(&["auto_encrypt.allow_tls", "auto_config.enabled"])
        || config.get("connect.enabled").map_or(config.has([1, 14, 0]), |it| it.value == true);
    let primary = config.text("primary_datacenter").or(config.text("acl_datacenter"));
    let is_primary =
        primary.is_none_or(|name| name.is_empty() || name.to_lowercase() == datacenter(config));
    let has_ui = config.get("ui_config.enabled").or(config.get("ui"));
    let ui_dir = |key| {
        let has_both = config.is_set(key) && has_ui.is_some_and(|ui| ui.value == true);
        (has_both, key, "cannot be combined with the built-in UI")
    };
    let join_wan = |key| {
        (federates && config.is_set(key), key, "cannot be combined with mesh gateway federation")
    };
    let auto_config = |is_wrong: bool, rule| {
        (is_wrong && config.is_on("auto_config.enabled"), "auto_config.enabled", rule)
    };
    let verifies = config.settings.values().any(|setting| {
        matches!(&*setting.key.name, "verify_outgoing" | "verify_server_hostname")
            && setting.value == true
    });
    config.refuse_each([
        (
            // Consul reads `bootstrap_expect = 1` as `bootstrap = true`.
            config.is_on("bootstrap") && config.integer("bootstrap_expect") > Some(1),
            "bootstrap",
            "cannot be combined with bootstrap_expect",
        ),
        (federates && !has_mesh, FEDERATION, "needs connect.enabled = true"),
        join_wan("retry_join_wan"),
        join_wan("start_join_wan"),
        (
            is_primary && config.is_set("primary_gateways"),
            "primary_gateways",
            "is only for a datacenter other than primary_datacenter",
        ),
        ui_dir("ui_dir"),
        ui_dir("ui_config.dir"),
        auto_config(config.is_on("auto_encrypt.tls"), "cannot be combined with auto_encrypt.tls"),
        auto_config(!verifies, "needs verify_outgoing = true"),
        auto_config(!config.is_set("auto_config.server_addresses"), "needs server_addresses"),
        (
            config.is_set("locality.zone") && !config.is_set("locality.region"),
            "locality.zone",
            "needs locality.region",
        ),
    ])
}

fn ports(config: &Config) -> Vec<Refusal> {
    // Every port below 1 means "off".
    let port = |key: &str, default| config.integer(key).unwrap_or(default).max(0);
    let mut refusals = Vec::new();
    for (range, first, last) in PORT_RANGES {
        let [min, max] = ["min", "max"].map(|bound| format!("ports.{range}_{bound}_port"));
        if port(&min, first) > port(&max, last) {
            let below = config.refuse(&max, &format!("is below {min}, {first} by default"));
            refusals
                .extend(below.or_else(|| {
                    config.refuse(&min, &format!("is above {max}, {last} by default"))
                }));
        }
    }
    let client = |name: &'static str, default| {
        let own = config.text(&format!("addresses.{name}")).filter(|own| !own.is_empty());
        (name, port(&format!("ports.{name}"), default), own.or(config.text("client_addr")))
    };
    let cluster = |name: &'static str, default, address: &str| {
        let own = config.text(address).or(config.text("advertise_addr"));
        (name, port(&format!("ports.{name}"), default), own)
    };
    let groups = [
        [client("dns", 8600), client("http", 8500), client("https", 0)],
        [
            cluster("server", 8300, "advertise_addr"),
            cluster("serf_lan", 8301, "advertise_addr"),
            cluster("serf_wan", 8302, "advertise_addr_wan"),
        ],
    ];
    for pair in groups.iter().flat_map(|group| group.iter().combinations(2)) {
        let ((one, port, address), (other, other_port, other_address)) = (pair[0], pair[1]);
        if *port > 0 && (port, address) == (other_port, other_address) {
            let same = |a: &str, b: &str| {
                config.refuse(&format!("ports.{a}"), &format!("is the same port as ports.{b}"))
            };
            refusals.extend(same(other, one).or_else(|| same(one, other)));
        }
    }
    for key in ["ports.server", "ports.serf_lan"] {
        let refusal = config.refuse(key, "cannot be turned off").filter(|_| port(key, 1) == 0);
        refusals.extend(refusal.and_then(|refusal| config.since([1, 16, 3], refusal)));
    }
    refusals
}

/// An agent that verifies its peers needs a CA, and one that verifies callers needs a certificate.
fn verification(config: &Config) -> Vec<Refusal> {
    let is_sent_by_servers =
        config.is_on("auto_encrypt.tls") || config.is_on("auto_config.enabled");
    if is_sent_by_servers || !config.may_be_whole() {
        return Vec::new();
    }
    let used = config.settings.iter().filter(|(path, setting)| {
        matches!(path.parts()[..], [_] | ["tls", _, _]) && !is_zero(&setting.value)
    });
    let has = |name: &str| used.clone().any(|(_, setting)| setting.key.name == name);
    let refusal = |(path, setting): (&KeyPath, &Setting)| {
        let is_incoming = match &*setting.key.name {
            "verify_outgoing" | "verify_server_hostname" => false,
            "verify_incoming" | "verify_incoming_rpc" | "verify_incoming_https" => true,
            _ => return None,
        };
        if !has("ca_file") && !has("ca_path") {
            return config.refuse_at(path, "needs a ca_file or a ca_path");
        }
        let lacks_pair = is_incoming && !(has("cert_file") && has("key_file"));
        config.refuse_at(path, "needs a cert_file and a key_file").filter(|_| lacks_pair)
    };
    used.clone().filter_map(refusal).collect()
}

fn tls(config: &Config) -> Vec<Refusal> {
    let mut refusals = config.refuse_each(MISPLACED_TLS_KEYS.map(|(key, rule)| (true, key, rule)));
    let (key, rule) = ("tls.defaults.verify_server_hostname", "belongs in tls.internal_rpc");
    refusals.extend(config.refuse(key, rule).filter(|_| !config.has([1, 17, 0])));

    for listener in ["defaults", "grpc", "https", "internal_rpc"] {
        let own = config.text(&format!("tls.{listener}.tls_min_version"));
        if own.or(config.text("tls.defaults.tls_min_version")) == Some("TLSv1_3") {
            let suites = KeyPath::dotted("tls").join(listener).join("tls_cipher_suites");
            refusals.extend(config.refuse_at(&suites, "cannot be set for TLS 1.3"));
        }
    }

    let certificates = ["tls.grpc.cert_file", "tls.defaults.cert_file", "cert_file"];
    let certificate = certificates.iter().find_map(|key| config.text(key));
    let has_auto_cert = config.is_on("tls.grpc.use_auto_cert")
        && (config.is_on("auto_encrypt.tls") || config.is_on("auto_config.enabled"));
    if (has_auto_cert || certificate.is_some_and(|file| !file.is_empty()))
        && config.integer("ports.grpc") > Some(0)
        && config.get("ports.grpc_tls").is_none()
    {
        let rule = "is plain text, so an agent with a gRPC certificate must also set \
            ports.grpc_tls, to a port such as 8503 or to -1";
        let refusal = config.refuse("ports.grpc", rule);
        refusals.extend(refusal.and_then(|refusal| config.since([1, 14, 0], refusal)));
    }
    refusals
}
