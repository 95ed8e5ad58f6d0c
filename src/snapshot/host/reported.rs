//! The settings that a running agent reports, under the keys that its files use for them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::parse::agent::keys::{Key, Kind, same_letters};
use crate::parse::agent::{keys, mask};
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
        for (path, key) in keys::CONSUL.descendants() {
            // A reload does not update `DebugConfig`, but it does update the rest of the answer.
            let from = if key.reloads { answer } else { &answer["DebugConfig"] };
            if let Some(value) = key.api.iter().find_map(|name| from.pointer(&format!("/{name}"))) {
                reported.entry(key, &path.join("."), value);
            }
        }
        reported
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
