//! The differences between the files and the running agent.

use std::net::{IpAddr, SocketAddr};

use serde_json::Value as Json;

use super::Dialect;
use super::merged::{Config, KeyPath, Setting, is_zero};
use super::scalar::nanoseconds;
use crate::parse::agent::keys::Kind;
use crate::snapshot::host::Reported;
use crate::text::location::Location;
use crate::text::secret;
use crate::text::secret::MASK;

#[derive(Clone, Debug)]
pub struct Difference {
    /// A key, or a whole labelled block.
    pub path: KeyPath,
    pub change: Change,
    pub reloads: bool,
}

#[derive(Clone, Debug)]
pub enum Change {
    Added { at: Location },
    Edited { at: Location, written: Json, running: Json },
    Removed,
}

impl Difference {
    pub fn at(&self) -> Option<&Location> {
        match &self.change {
            Change::Added { at } | Change::Edited { at, .. } => Some(at),
            Change::Removed => None,
        }
    }
}

impl Config {
    pub fn differences(&self, running: &Reported) -> Vec<Difference> {
        let is_new = |path: &KeyPath| is_absent(path, running);
        let mut found: Vec<Difference> = Vec::new();
        let is_covered = |found: &[Difference], path: &KeyPath| {
            found.iter().any(|known| path.is_in(&known.path))
        };
        for (path, at) in &self.blocks {
            if is_new(path) && !is_covered(&found, path) {
                let reloads = self.under(path).any(|(_, setting)| setting.key.reloads);
                found.push(Difference {
                    path: path.clone(),
                    change: Change::Added { at: at.clone() },
                    reloads,
                });
            }
        }
        let new_blocks = found.len();
        for (path, setting) in &self.settings {
            if setting.is_flag() || self.is_overridden(path) {
                continue;
            }
            let at = setting.at.clone();
            let change = match running.values.get(&path.to_string()) {
                Some(value) if self.differs(setting, value) => Change::Edited {
                    at,
                    written: setting.value.clone(),
                    running: readable(setting, value),
                },
                None if is_new(path) && !is_covered(&found[..new_blocks], path) => {
                    Change::Added { at }
                }
                _ => continue,
            };
            found.push(Difference { path: path.clone(), change, reloads: setting.key.reloads });
        }
        found.extend(self.removed(running));
        found
    }

    /// Whether the agent runs with this key or block as it is written. `None` if the agent does not
    /// report it.
    pub fn is_running(&self, path: &KeyPath, running: &Reported) -> Option<bool> {
        match (self.settings.get(path), running.values.get(&path.to_string())) {
            (Some(setting), Some(value))
                if !self.differs(setting, value) && is_opaque(&setting.value) =>
            {
                None
            }
            (Some(setting), Some(value)) => Some(!self.differs(setting, value)),
            _ => is_absent(path, running).then_some(false),
        }
    }

    /// Whether another of Consul's keys decides the value that the agent reports for this key.
    fn is_overridden(&self, path: &KeyPath) -> bool {
        let is_written = |key: &str| self.get(key).is_some();
        match path.parts()[..] {
            ["ui"] => is_written("ui_config.enabled"),
            ["tls", "defaults", key] => {
                is_written(&format!("tls.internal_rpc.{key}"))
                    || is_written(&format!("{key}_rpc"))
                    || is_written("verify_server_hostname") && key == "verify_server_hostname"
            }
            _ => false,
        }
    }

    fn removed(&self, running: &Reported) -> Vec<Difference> {
        let written: Vec<_> =
            self.settings.keys().chain(self.blocks.keys()).map(|path| format!("{path}.")).collect();
        let mut removed: Vec<Difference> = Vec::new();
        for (set, members) in &running.members {
            // The agents add keys with these prefixes to their own metadata.
            for member in members
                .iter()
                .filter(|name| !name.starts_with("connect.") && !name.starts_with("consul-"))
            {
                let path = KeyPath::dotted(set).join(member);
                let prefix = format!("{path}.");
                if !written.iter().any(|path| path.starts_with(&prefix))
                    && !self.may_be_plugin_default(&path, running.values.get(&path.to_string()))
                    && !removed.iter().any(|known| path.is_in(&known.path))
                {
                    removed.push(Difference {
                        path,
                        change: Change::Removed,
                        reloads: Dialect::of(self.product).reload_removes,
                    });
                }
            }
        }
        for (path, key) in self.table().descendants().into_iter().filter(|(_, key)| key.blank) {
            let path = path.join(".");
            if self.get(&path).is_none()
                && running.values.get(&path).is_some_and(|value| !is_zero(value))
            {
                removed.push(Difference {
                    path: KeyPath::dotted(&path),
                    change: Change::Removed,
                    reloads: key.reloads,
                });
            }
        }
        removed
    }

    fn differs(&self, setting: &Setting, running: &Json) -> bool {
        let (written, key) = (&setting.value, setting.key);
        let means_default = is_zero(written)
            && !key.resets
            && !matches!(key.kind, Kind::Bool | Kind::Map | Kind::Any);
        let exact = matches!(key.kind, Kind::Map | Kind::Any);
        match (written, running) {
            (Json::String(a), Json::String(b))
                if exact && secret::is_masked(a) && !b.is_empty() =>
            {
                !secret::is_unknown(a) && secret::same(a, b) == Some(false)
            }
            _ if is_opaque(written) => is_zero(running),
            _ if means_default || is_zero(written) && is_zero(running) => false,
            // Every port below 1 means "off".
            (Json::Number(a), Json::Number(b)) => {
                a.as_f64() != b.as_f64() && [a, b].iter().any(|n| n.as_f64() > Some(0.0))
            }
            _ if exact => written != running,
            (Json::String(text), _) if key.kind == Kind::Duration => {
                nanoseconds(text)
                    != running.as_str().map_or(running.as_f64(), nanoseconds).or(Some(0.0))
            }
            (Json::String(_) | Json::Array(_), _) => {
                let (written, running) = (words(written), words(running));
                let folds_case = Dialect::of(self.product).folds_case || key.name == "log_level";
                let same = |a: &str, b: &str| {
                    same_address(a, b) || folds_case && a.eq_ignore_ascii_case(b)
                };
                !(written.iter().all(|a| running.iter().any(|b| same(a, b)))
                    && running.iter().all(|b| written.iter().any(|a| same(a, b))))
            }
            _ => written != running,
        }
    }
}

fn is_absent(path: &KeyPath, running: &Reported) -> bool {
    (1..path.0.len()).any(|cut| {
        let members = running.members.get(&path.0[..cut].join("."));
        members.is_some_and(|all| {
            !all.contains(&path.0[cut]) && !all.contains(&path.0[cut..].join("."))
        })
    })
}

/// Whether a value cannot be compared. A secret is masked, and the agent reports only the result of
/// a template or a cloud auto-join.
fn is_opaque(written: &Json) -> bool {
    [MASK, "{{", "provider="].iter().any(|mark| written.to_string().contains(mark))
}

/// Nomad reports most durations in nanoseconds.
fn readable(setting: &Setting, running: &Json) -> Json {
    match running.as_i64().filter(|_| setting.key.kind == Kind::Duration) {
        Some(nanoseconds) => {
            format!("{:#}", jiff::SignedDuration::from_nanos(nanoseconds)).replace(' ', "").into()
        }
        None => running.clone(),
    }
}

/// One string may hold several addresses, which an agent may report as a list.
fn words(value: &Json) -> Vec<&str> {
    match value {
        Json::Array(all) => all.iter().flat_map(words).collect(),
        _ => value
            .as_str()
            .unwrap_or_default()
            .split_whitespace()
            .map(|word| word.trim_end_matches(['.', '/']))
            .collect(),
    }
}

/// The agents add a default port, and normalize IPv6 addresses.
fn same_address(written: &str, running: &str) -> bool {
    let ip = |text: &str| text.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    let host = running
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map(|(host, _)| host);
    let same_socket =
        written.parse::<SocketAddr>().is_ok_and(|socket| running.parse() == Ok(socket));
    same_socket
        || host
            .into_iter()
            .chain([running])
            .any(|host| written == host || ip(written).is_some() && ip(written) == ip(host))
}
