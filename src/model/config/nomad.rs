//! Nomad's checks that compare settings with each other, or that look at names and labels.

use itertools::Itertools;

use super::limits::{MAX_PORT, NAME_RULE, is_name};
use super::merged::{Config, KeyPath, Refusal};
use super::network::NOMAD_LISTENERS;
use crate::model::upgrade::change;
use crate::text::location::Location;
use crate::text::prose::list;

const DEFAULT_DYNAMIC_PORTS: (i64, i64) = (20000, 32000);
const DEFAULT_PRIORITIES: (i64, i64) = (50, 100);
const SECOND: f64 = 1e9;
const EVENTLOG_LEVELS: [&str; 4] = ["", "INFO", "WARN", "ERROR"];
const FINGERPRINTERS: [&str; 4] = ["env_aws", "env_azure", "env_digitalocean", "env_gce"];
const KEYRING_PROVIDERS: [&str; 5] = ["aead", "awskms", "azurekeyvault", "gcpckms", "transit"];

pub(super) fn refusals(config: &Config) -> Vec<Refusal> {
    let mut refusals = values(config);
    refusals.extend(dynamic_ports(config));
    refusals.extend(ordered_durations(
        config,
        ("telemetry.in_memory_collection_interval", 10.0),
        ("telemetry.in_memory_retention_period", 60.0),
    ));
    refusals.extend(config.blocks.iter().filter_map(|(path, at)| block(config, path, at)));
    refusals.extend(keyring(config));
    if config.may_be_whole() {
        refusals.extend(tls(config));
    }
    if config.may_run_as("server") {
        refusals.extend(server(config));
        refusals.extend(shared_port(config).filter(|_| config.is_on("server.enabled")));
    }
    if config.may_run_as("client") {
        refusals.extend(client(config));
    }
    refusals
}

fn values(config: &Config) -> Vec<Refusal> {
    let text = |key| config.unmasked(key).unwrap_or_default();
    let pool = text("client.node_pool");
    let level = text("eventlog.level").to_uppercase();
    let mut refusals = config.refuse_each([
        (pool == "all", "client.node_pool", "cannot be the built-in pool \"all\""),
        (!is_name(pool), "client.node_pool", NAME_RULE),
        (!EVENTLOG_LEVELS.contains(&&*level), "eventlog.level", "must be INFO, WARN or ERROR"),
    ]);
    if text("datacenter").contains('*') {
        let refusal = config.refuse("datacenter", "cannot contain *");
        refusals.extend(
            refusal.and_then(|refusal| config.since(change("datacenter-star").first(), refusal)),
        );
    }
    refusals
}

fn dynamic_ports(config: &Config) -> Option<Refusal> {
    let keys = ["client.min_dynamic_port", "client.max_dynamic_port"];
    let [min, max] = keys.map(|key| config.integer(key).filter(|port| *port != 0));
    let is_outside = |key: &&str| config.integer(key).is_some_and(|n| !(0..=MAX_PORT).contains(&n));
    if let Some(key) = keys.into_iter().find(is_outside) {
        return config.refuse(key, "must be a port number");
    }
    match max {
        _ if min.unwrap_or(DEFAULT_DYNAMIC_PORTS.0) <= max.unwrap_or(DEFAULT_DYNAMIC_PORTS.1) => {
            None
        }
        Some(_) => config.refuse(keys[1], "is below min_dynamic_port, which is 20000 by default"),
        None => config.refuse(keys[0], "is above max_dynamic_port, which is 32000 by default"),
    }
}

/// Each pair is a key and its default in seconds.
fn ordered_durations(config: &Config, short: (&str, f64), long: (&str, f64)) -> Option<Refusal> {
    let size = |(key, default): (&str, f64)| {
        config.duration(key).filter(|size| *size > 0.0).unwrap_or(default * SECOND)
    };
    let refuse = |(key, _): (&str, f64), than, (other, default): (&str, f64)| {
        config.refuse(key, &format!("is {than} than {other}, which is {default}s by default"))
    };
    let refusal = || refuse(short, "longer", long).or_else(|| refuse(long, "shorter", short));
    (size(short) > size(long)).then(refusal)?
}

fn block(config: &Config, path: &KeyPath, at: &Location) -> Option<Refusal> {
    let unknown = |known: &[&str]| {
        Refusal::new(format!("the label of {path} must be one of {}", list(known)), at)
    };
    match path.parts()[..] {
        ["client", "host_volume", _] => {
            let has_path = config.settings.get(&path.join("path")).is_some_and(|it| it.value != "");
            (!has_path).then(|| Refusal::new(format!("{path} has no path"), at))
        }
        _ if config.release.is_some_and(|release| release.is_newer_than_table()) => None,
        ["client", "fingerprint", name] if config.may_run_as("client") => {
            (!FINGERPRINTERS.contains(&name)).then(|| unknown(&FINGERPRINTERS))
        }
        ["keyring", name] if !KEYRING_PROVIDERS.contains(&name) => {
            config.since(change("keyring-label").first(), unknown(&KEYRING_PROVIDERS))
        }
        _ => None,
    }
}

/// Nomad passes the keys that it does not know to the provider, as strings.
fn keyring(config: &Config) -> Vec<Refusal> {
    let block = KeyPath::dotted("keyring");
    let wrong = config.under(&block).filter(|(path, setting)| match path.parts()[..] {
        [_, _, key] => !matches!(key, "active" | "name") && !setting.value.is_string(),
        _ => false,
    });
    wrong
        .filter_map(|(path, _)| config.refuse_at(path, "must be a string in double quotes"))
        .collect()
}

/// A client starts without a certificate, and so does the HTTP listener.
fn tls(config: &Config) -> Vec<Refusal> {
    let lacks = |key| config.is_on("tls.rpc") && !config.is_set(key);
    let lacks_pair = lacks("tls.cert_file") || lacks("tls.key_file");
    config.refuse_each([
        (lacks("tls.ca_file"), "tls.rpc", "needs tls.ca_file"),
        (
            lacks_pair && config.is_on("server.enabled"),
            "tls.rpc",
            "needs tls.cert_file and tls.key_file on a server",
        ),
    ])
}

/// A client listens only for HTTP, so only a server's ports can collide.
fn shared_port(config: &Config) -> Option<Refusal> {
    let listeners = NOMAD_LISTENERS.map(|(name, default)| {
        let port = config.integer(&format!("ports.{name}")).filter(|port| *port != 0);
        let address = config.text(&format!("addresses.{name}")).or(config.text("bind_addr"));
        (name, (port.unwrap_or(default.into()), address))
    });
    let mut pairs = listeners.iter().permutations(2).filter(|pair| pair[0].1 == pair[1].1);
    pairs.find_map(|pair| {
        let rule = format!("is the same port as ports.{}", pair[1].0);
        config.refuse(&format!("ports.{}", pair[0].0), &rule)
    })
}

fn server(config: &Config) -> Vec<Refusal> {
    let priority = |key| config.integer(key).filter(|priority| *priority != 0);
    let default = priority("server.job_default_priority").unwrap_or(DEFAULT_PRIORITIES.0);
    let max = priority("server.job_max_priority").unwrap_or(DEFAULT_PRIORITIES.1);
    let joins = config.is_set("server.server_join.retry_join");
    let has_log_store = config.under(&KeyPath::dotted("server.raft_logstore")).next().is_some();
    let beside_join =
        |key| (joins && config.is_set(key), key, "cannot be combined with server_join.retry_join");
    let mut refusals = config.refuse_each([
        (
            default >= max.max(DEFAULT_PRIORITIES.1),
            "server.job_default_priority",
            "must be below job_max_priority, which is 100 by default",
        ),
        (
            has_log_store,
            "server.raft_boltdb.no_freelist_sync",
            "cannot be combined with raft_logstore",
        ),
        beside_join("server.retry_join"),
        beside_join("server.start_join"),
        beside_join("server.server_join.start_join"),
    ]);
    refusals.extend(ordered_durations(
        config,
        ("server.client_introduction.default_identity_ttl", 300.0),
        ("server.client_introduction.max_identity_ttl", 1800.0),
    ));
    refusals
}

fn client(config: &Config) -> Vec<Refusal> {
    let start_join = "client.server_join.start_join";
    let joins_twice = config.is_set("client.server_join.retry_join") && config.is_set(start_join);
    let mut refusals = config.refuse_each([(joins_twice, start_join, "is only for servers")]);
    for (path, setting) in config.under(&KeyPath::dotted("client.meta")) {
        if path.0.last().is_some_and(|name| name.split('.').any(str::is_empty)) {
            let message = format!("the name of {path} needs text before and after each dot");
            refusals.push(Refusal::new(message, &setting.at));
        }
    }
    refusals
}
