//! The settings that a running agent reports, under the keys that its files use for them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::parse::agent::keys::{Key, Kind, has_reached, same_letters};
use crate::parse::agent::{keys, mask};
use crate::parse::version::Version;
use crate::snapshot::nomad::Node;
use crate::text::secret::MASK;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reported {
    /// The values by dotted key. Only keys in the key tables are kept, and no secret keys.
    pub values: BTreeMap<String, Json>,
    /// Every name in each map and each set of labelled blocks. A name that is not listed is absent.
    pub members: BTreeMap<String, BTreeSet<String>>,
}

impl Reported {
    /// From the whole of Nomad's `/v1/agent/self`.
    pub fn of_nomad(answer: &Json) -> Self {
        let mut reported = Self::default();
        reported.block(&keys::NOMAD, "", &answer["config"]);
        reported
    }

    /// From the whole of Consul's `/v1/agent/self`.
    pub fn of_consul(answer: &Json) -> Self {
        let mut reported = Self::default();
        let version = answer["Config"]["Version"].as_str().unwrap_or_default();
        reported.consul_block(&keys::CONSUL, "", answer, reports_reloads(version));
        reported
    }

    fn consul_block(&mut self, block: &Key, path: &str, answer: &Json, reports_reloads: bool) {
        let below = block.api.first().map_or(String::new(), |name| format!("/{name}"));
        for key in &block.children {
            let path = join(path, &key.name);
            let find = |name: &String| match name.starts_with('/') {
                true => answer.pointer(name),
                false if key.reloads && !reports_reloads => None,
                false => answer.pointer(&format!("/DebugConfig{below}/{name}")),
            };
            if key.kind == Kind::Block {
                self.consul_block(key, &path, answer, reports_reloads);
            } else if let Some(value) = key.api.iter().find_map(find) {
                self.entry(key, &path, value);
            }
        }
    }

    /// The few client settings that a node object also has, for when the client cannot be reached.
    pub fn of_node(node: &Node) -> Self {
        let static_volumes: Vec<_> =
            node.host_volumes.values().filter(|volume| volume.id.is_empty()).collect();
        let networks: Vec<_> = node.host_networks.values().collect();
        let client = serde_json::json!({
            "NodeClass": node.node_class, "HostNetworks": networks, "HostVolumes": static_volumes,
        });
        Self::of_nomad(
            &serde_json::json!({"config": {"Datacenter": node.datacenter, "Client": client}}),
        )
    }

    fn block(&mut self, block: &Key, path: &str, answer: &Json) {
        let Json::Object(fields) = answer else { return };
        for key in block.children.iter().filter(|key| !key.unreported) {
            let named = |field: &String| {
                key.api.contains(field) || key.api.is_empty() && same_letters(field, &key.name)
            };
            if let Some((_, value)) = fields.iter().find(|(field, _)| named(field)) {
                self.entry(key, &join(path, &key.name), value);
            }
        }
    }

    fn entry(&mut self, key: &Key, path: &str, value: &Json) {
        let name = |each: &Json| each["Name"].as_str().unwrap_or("default").to_owned();
        match (key.kind, value) {
            (Kind::Block, _) if key.labelled => {
                // Of two blocks with one label, the last takes effect.
                let blocks: BTreeMap<_, _> =
                    value.as_array().into_iter().flatten().map(|each| (name(each), each)).collect();
                blocks.iter().for_each(|(label, each)| self.block(key, &join(path, label), each));
                self.members.insert(path.to_owned(), blocks.into_keys().collect());
            }
            (Kind::Block, Json::Array(clusters)) => {
                for (name, each) in clusters.iter().map(|each| (name(each), each)) {
                    self.block(
                        key,
                        &if name == "default" { path.to_owned() } else { join(path, &name) },
                        each,
                    );
                }
            }
            (Kind::Block, _) => self.block(key, path, value),
            (Kind::Map | Kind::Any, _) => {
                let mut leaves = BTreeMap::new();
                flatten("", value, false, &mut leaves);
                self.members.insert(path.to_owned(), leaves.keys().cloned().collect());
                self.values
                    .extend(leaves.into_iter().map(|(name, leaf)| (join(path, &name), leaf)));
            }
            _ => {
                let value = masked(value, mask::hides(&key.name), &|it| mask::text(&key.name, it));
                self.values.insert(path.to_owned(), value);
            }
        }
    }
}

/// Whether a reload replaces all of this Consul's `DebugConfig` with the content of the files, even
/// the keys that need a restart. In older releases, `DebugConfig` keeps its values from the start.
pub fn reports_reloads(version: &str) -> bool {
    let firsts = [[1, 14, 10], [1, 15, 6], [1, 16, 2]];
    Version::parse(version).is_some_and(|version| has_reached(version.first_three(), &firsts))
}

fn flatten(path: &str, value: &Json, secret: bool, leaves: &mut BTreeMap<String, Json>) {
    match value {
        Json::Null => {}
        Json::Object(fields) => {
            fields.iter().for_each(|(name, each)| {
                flatten(&join(path, name), each, secret || mask::hides(name), leaves)
            });
        }
        Json::Array(all) if all.iter().any(Json::is_object) => {
            all.iter().for_each(|each| flatten(path, each, secret, leaves))
        }
        _ => _ = leaves.insert(path.to_owned(), masked(value, secret, &|it| mask::label(path, it))),
    }
}

fn masked(value: &Json, secret: bool, mask: &dyn Fn(&str) -> String) -> Json {
    match value {
        Json::Null | Json::Bool(_) => value.clone(),
        Json::Array(all) => all.iter().map(|each| masked(each, secret, mask)).collect(),
        Json::String(text) if !secret || text.is_empty() => mask(text).into(),
        Json::Number(_) if !secret => value.clone(),
        _ => MASK.into(),
    }
}

fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The names are those of Consul's own sample of `DebugConfig`.
    fn values(version: &str) -> BTreeMap<String, Json> {
        let debug = json!({
            "Logging": {"LogFilePath": "/a.log", "LogJSON": true, "LogLevel": "warn"},
            "StaticRuntimeConfig": {"EncryptVerifyIncoming": false},
            "TLS": {"GRPC": {"CertFile": "/grpc.pem"}, "InternalRPC": {"VerifyIncoming": true}},
            "UIConfig": {"Enabled": true},
        });
        Reported::of_consul(&json!({"Config": {"Version": version}, "DebugConfig": debug})).values
    }

    #[test]
    fn consuls_settings_are_found_under_their_newer_names() {
        let expected = json!({
            "encrypt_verify_incoming": false, "log_file": "/a.log", "log_json": true,
            "log_level": "warn", "tls.defaults.verify_incoming": true,
            "tls.grpc.cert_file": "/grpc.pem", "tls.internal_rpc.verify_incoming": true,
            "ui": true, "ui_config.enabled": true,
        });
        assert_eq!(json!(values("1.16.2")), expected);
    }

    #[test]
    fn a_reloadable_key_is_left_out_where_consul_reports_its_value_from_the_start() {
        let values = values("1.16.1");
        assert!(values.contains_key("log_file") && !values.contains_key("log_level"));
    }
}
