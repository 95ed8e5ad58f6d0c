//! The checks that an agent runs on its merged settings at startup, and the IDs that it stores.

use super::merged::{Config, KeyPath, Refusal};
use super::{consul, nomad};
use crate::parse::agent::keys::Number;
use crate::parse::agent::mask::NOT_BASE64;
use crate::snapshot::Product;
use crate::snapshot::host::LocalAgent;
use crate::text::location::Location;

/// The log levels of both agents, in any version.
const LOG_LEVELS: [&str; 7] = ["trace", "debug", "info", "warn", "err", "error", "off"];

impl Config {
    /// The values that the agent rejects after it has merged its files.
    pub fn refused_values(&self, agent: &LocalAgent) -> Vec<Refusal> {
        let (gossip_key, own) = match self.product {
            Product::Nomad => ("server.encrypt", nomad::refusals(self)),
            _ => ("encrypt", consul::refusals(self, agent)),
        };
        let level = self.unmasked("log_level").unwrap_or_default().to_lowercase();
        let shared = self.refuse_each([
            (self.text(gossip_key) == Some(NOT_BASE64), gossip_key, "must be a key in base64"),
            (
                !level.is_empty() && !LOG_LEVELS.contains(&&*level),
                "log_level",
                "must be one of trace, debug, info, warn and error",
            ),
        ]);
        [self.broken_limits(), own, shared, self.broken_address_templates()].concat()
    }

    /// The values that only some releases of Nomad reject.
    pub fn later_refusals(&self) -> Vec<Refusal> {
        let all = [self.broken_limits(), nomad::refusals(self)].concat();
        all.into_iter().filter(|refusal| refusal.since.is_some()).collect()
    }

    /// An address may be a go-sockaddr template, whose functions have no `_` or `.` in their names.
    fn broken_address_templates(&self) -> Vec<Refusal> {
        let is_address = |key: &KeyPath| match key.parts()[..] {
            ["addresses" | "advertise", _] => true,
            [name] => {
                matches!(name, "bind_addr" | "client_addr") || name.starts_with("advertise_addr")
            }
            _ => false,
        };
        let refusal = |key: &KeyPath| {
            let (_, action) = self.unmasked(&key.to_string())?.split_once("{{")?;
            let word = action.split([' ', '}', '|']).find(|word| !["", "-"].contains(word))?;
            let is_variable = word.starts_with(char::is_lowercase) && word.contains(['_', '.']);
            match () {
                _ if !action.contains("}}") => self.refuse_at(key, "has a {{ without }}"),
                _ if is_variable => self.refuse_at(key, "has a variable that no tool has rendered"),
                _ => None,
            }
        };
        self.settings.keys().filter(|key| is_address(key)).filter_map(refusal).collect()
    }

    pub fn absent_paths(&self, agent: &LocalAgent) -> Vec<Refusal> {
        let absent =
            self.needed_paths().filter(|(_, path, _)| agent.absent.iter().any(|it| it == path));
        absent
            .map(|(key, path, at)| {
                Refusal::new(format!("{key} is {path}, which does not exist"), at)
            })
            .collect()
    }

    /// Whether the agent may be a `server` or a `client`. If the files give no role, a flag does.
    pub(super) fn may_run_as(&self, role: &str) -> bool {
        let other = if role == "server" { "client" } else { "server" };
        match self.product {
            Product::Nomad => {
                self.is_on(&format!("{role}.enabled")) || !self.is_on(&format!("{other}.enabled"))
            }
            _ => self.is_on("server") == (role == "server"),
        }
    }

    /// Whether these may be all of the agent's files, so that a setting can be called missing.
    pub(super) fn may_be_whole(&self) -> bool {
        self.is_set("data_dir")
    }

    /// A refusal at the line that sets a key. `None` if nothing sets the key.
    pub(super) fn refuse_at(&self, key: &KeyPath, rule: &str) -> Option<Refusal> {
        Some(Refusal::new(format!("{key} {rule}"), &self.settings.get(key)?.at))
    }

    pub(super) fn refuse(&self, dotted: &str, rule: &str) -> Option<Refusal> {
        self.refuse_at(&KeyPath::dotted(dotted), rule)
    }

    /// Each check is whether a rule is broken, the key to blame, and the rule.
    pub(super) fn refuse_each<const N: usize>(
        &self,
        checks: [(bool, &str, &str); N],
    ) -> Vec<Refusal> {
        let broken = checks.into_iter().filter(|(is_broken, ..)| *is_broken);
        broken.filter_map(|(_, key, rule)| self.refuse(key, rule)).collect()
    }

    /// Keeps a refusal only if the agent is the release `first` or a later release.
    pub(super) fn since(&self, first: Number, refusal: Refusal) -> Option<Refusal> {
        self.has(first).then_some(Refusal { since: Some(first), ..refusal })
    }

    /// The settings that name a file or directory that the agent needs in order to start.
    pub fn needed_paths(&self) -> impl Iterator<Item = (&KeyPath, &str, &Location)> {
        let needed = |key: &KeyPath| match (self.product, &key.parts()[..]) {
            (Product::Nomad, ["client", "host_volume", _, "path"]) => self.is_on("client.enabled"),
            (Product::Nomad, ["tls", "ca_file" | "cert_file" | "key_file"]) => {
                self.is_on("tls.http") || self.is_on("tls.rpc")
            }
            (Product::Consul, [name] | ["tls", _, name]) => {
                matches!(*name, "ca_file" | "cert_file" | "key_file")
            }
            _ => false,
        };
        let settings = self.settings.iter().filter(move |(key, _)| needed(key));
        let paths =
            settings.filter_map(|(key, setting)| Some((key, setting.value.as_str()?, &setting.at)));
        paths.filter(|(_, path, _)| path.starts_with('/'))
    }

    /// The files in which the agent stores its IDs.
    pub fn id_files(&self) -> Vec<String> {
        let client = self.either(self.client_state_path("client-id"), None);
        client.into_iter().chain(self.state_path("node-id")).collect()
    }
}
