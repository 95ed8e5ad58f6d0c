//! Consul's checks of the services, checks and metadata that its files define.

use serde_json::Value as Json;

use super::limits::{NAME_RULE, is_name};
use super::merged::{Config, KeyPath, Refusal, is_zero};
use super::scalar::nanoseconds;
use crate::text::location::Location;
use crate::text::secret::is_masked;

/// The keys that make a check run at an interval.
const PROBES: [&str; 7] = ["args", "grpc", "h2ping", "http", "os_service", "tcp", "udp"];
const SCRIPT_SWITCHES: [&str; 2] = ["enable_local_script_checks", "enable_script_checks"];
/// The kinds of config entries, up to Consul 1.21.
const ENTRY_KINDS: &str = "api-gateway bound-api-gateway control-plane-request-limit \
    exported-services file-system-certificate http-route ingress-gateway inline-certificate \
    jwt-provider mesh proxy-defaults sameness-group service-defaults service-intentions \
    service-resolver service-router service-splitter tcp-route terminating-gateway";
const MAX_META_NAME: usize = 128;
const MAX_META_VALUE: usize = 512;

struct Definition<'a> {
    config: &'a Config,
    path: &'a KeyPath,
    at: &'a Location,
}

pub(super) fn refusals(config: &Config) -> Vec<Refusal> {
    let definitions = config.blocks.iter().filter_map(|(path, at)| {
        let definition = Definition { config, path, at };
        let rule = match path.parts()[..] {
            ["service", _] => definition.service(),
            ["check", _] | ["service", _, "check", _] => definition.check(),
            ["service", name, "proxy", "upstreams", _] if is_proxy(config, name) => {
                definition.upstream()
            }
            ["service", name, "proxy", "expose", "paths", _] if is_proxy(config, name) => {
                definition.exposed_path()
            }
            ["config_entries", "bootstrap", _] => definition.config_entry(),
            _ => None,
        };
        Some(Refusal::new(format!("{path} {}", rule?), definition.at))
    });
    let meta = config.settings.iter().filter_map(|(path, setting)| {
        let (["node_meta", name] | ["service", _, "meta", name]) = path.parts()[..] else {
            return None;
        };
        let is_long = setting.value.as_str().is_some_and(|value| value.len() > MAX_META_VALUE);
        let is_reserved = name.starts_with("consul-") && name != "consul-wan-federation";
        let rule = first_broken([
            (name.is_empty() || !is_name(name), NAME_RULE),
            (is_reserved, "cannot start with consul-"),
            (name.len() > MAX_META_NAME, "is longer than 128 bytes"),
            (is_long, "has a value of more than 512 bytes"),
        ]);
        Some(Refusal::new(format!("the key {path} {}", rule?), &setting.at))
    });
    definitions.chain(meta).collect()
}

fn is_proxy(config: &Config, service: &str) -> bool {
    let kind = config.settings.get(&KeyPath::dotted("service").join(service).join("kind"));
    kind.is_some_and(|kind| kind.value == "connect-proxy")
}

fn first_broken<const N: usize>(rules: [(bool, &'static str); N]) -> Option<&'static str> {
    rules.into_iter().find_map(|(is_broken, rule)| is_broken.then_some(rule))
}

impl Definition<'_> {
    fn key(&self, dotted: &str) -> KeyPath {
        dotted.split('.').fold(self.path.clone(), |path, name| path.join(name))
    }

    fn value(&self, dotted: &str) -> Option<&Json> {
        self.config.settings.get(&self.key(dotted)).map(|setting| &setting.value)
    }

    fn has(&self, dotted: &str) -> bool {
        self.value(dotted).is_some_and(|value| !is_zero(value))
    }

    fn text(&self, dotted: &str) -> &str {
        self.value(dotted).and_then(Json::as_str).unwrap_or_default()
    }

    fn service(&self) -> Option<&'static str> {
        let kind = self.text("kind");
        let is_proxy = kind == "connect-proxy";
        let needs_port = is_proxy || matches!(kind, "mesh-gateway" | "terminating-gateway");
        let has_ports = self.config.under(&self.key("ports")).next().is_some();
        let has_address = self.value("port").or(self.value("address")).is_some();
        first_broken([
            (!self.has("name"), "has no name"),
            (
                needs_port && !self.has("port") && !self.has("socket_path") && !has_ports,
                "needs a port, because it is a proxy or a gateway",
            ),
            (
                is_proxy && !self.has("proxy.destination_service_name"),
                "is a proxy, and needs proxy.destination_service_name",
            ),
            (is_proxy && self.has("connect.native"), "cannot be both a proxy and connect.native"),
            (self.has("connect.sidecar_service.id"), "cannot choose the id of its sidecar_service"),
            (
                has_address && self.value("socket_path").is_some(),
                "cannot have both a socket_path and an address or port",
            ),
        ])
    }

    fn check(&self) -> Option<&'static str> {
        let span = |key| self.value(key).map_or(Some(0.0), |it| nanoseconds(it.as_str()?));
        // A value that is no duration is reported on its own.
        let (has_interval, has_ttl) = (span("interval")? > 0.0, span("ttl")? > 0.0);
        let probes = PROBES.iter().any(|key| self.has(key));
        let is_alias = self.has("alias_node") || self.has("alias_service");
        let allows_scripts = SCRIPT_SWITCHES.iter().any(|key| self.config.is_on(key));
        let failures = |key| self.value(key).and_then(Json::as_i64).unwrap_or_default();
        first_broken([
            (has_interval && has_ttl, "cannot have both an interval and a ttl"),
            (probes && !has_interval, "needs an interval of more than 0"),
            (is_alias && (probes || has_ttl), "is an alias, and cannot also be another check"),
            (
                !probes && !is_alias && !has_ttl,
                "needs a ttl of more than 0, or a key such as http, tcp or args",
            ),
            (
                failures("failures_before_warning") > failures("failures_before_critical").max(0),
                "has more failures_before_warning than failures_before_critical",
            ),
            (
                self.has("args") && !allows_scripts && self.config.may_be_whole(),
                "runs a script, which needs enable_local_script_checks = true",
            ),
        ])
    }

    fn upstream(&self) -> Option<&'static str> {
        let has_listener = self.has("local_bind_port") || self.has("local_bind_socket_path");
        first_broken([
            (
                !matches!(self.text("destination_type"), "" | "service" | "prepared_query"),
                "needs the destination_type service or prepared_query",
            ),
            (!self.has("destination_name"), "has no destination_name"),
            // From 1.10, a transparent proxy needs no port for an upstream.
            (!has_listener && !self.config.has([1, 10, 0]), "has no local_bind_port"),
        ])
    }

    fn exposed_path(&self) -> Option<&'static str> {
        let port = self.value("listener_port").and_then(Json::as_i64).unwrap_or_default();
        let protocol = self.text("protocol").to_lowercase();
        let paths = KeyPath(self.path.0[..self.path.0.len() - 1].to_vec());
        let is_taken = self.config.under(&paths).any(|(path, other)| {
            path < self.path && other.key.name == "listener_port" && other.value == port
        });
        first_broken([
            (is_taken, "has the listener_port of another path"),
            (!self.has("path"), "has no path"),
            (!(1..=65535).contains(&port), "needs a listener_port from 1 to 65535"),
            (!matches!(&*protocol, "" | "http" | "http2"), "needs the protocol http or http2"),
        ])
    }

    fn config_entry(&self) -> Option<&'static str> {
        let kind = [self.text("kind"), self.text("Kind")].concat();
        let is_known = ENTRY_KINDS.split(' ').any(|known| known == kind);
        first_broken([
            (kind.is_empty(), "has no kind"),
            (!is_known && !is_masked(&kind) && !self.config.has([1, 22, 0]), "has an unknown kind"),
        ])
    }
}
