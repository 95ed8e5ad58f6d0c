//! Reads one file into a [`Config`], using the agent's table of keys.

use std::collections::HashMap;

use itertools::Itertools;

use super::merged::{Config, KeyPath, Refusal, UnknownKey};
use super::scalar;
use crate::parse::agent::keys::{Guess, Key, Kind};
use crate::parse::agent::{Document, Item, Value};
use crate::snapshot::Product;
use crate::text::location::Location;

/// Guessing the intended key is slow, and a file with more unknown keys than this is not agent
/// configuration.
const MAX_UNKNOWN_KEYS: usize = 100;

/// Definitions without a name, such as watches, are numbered from 1. The search for a free number
/// stops at this limit, because it would become slow.
const MAX_NUMBERED: usize = 20;

struct Decoder<'a> {
    config: &'a mut Config,
    layer: usize,
    strict_json: bool,
}

impl Config {
    pub(super) fn read(&mut self, document: &Document, layer: usize) {
        let table = self.table();
        let mut decoder = Decoder { config: self, layer, strict_json: document.strict_json };
        decoder.block(table, &KeyPath::default(), &document.items);
    }

    pub(super) fn add_unknown_key(
        &mut self,
        block: &KeyPath,
        item: &Item,
        fatal: bool,
        guess: impl FnOnce() -> Guess,
    ) {
        if self.unknown_keys.len() < MAX_UNKNOWN_KEYS {
            let holds = match item.inner() {
                Value::Object(items) => items.iter().map(|item| item.key().to_owned()).collect(),
                _ => Vec::new(),
            };
            let (block, name, at) = (block.clone(), item.key().to_owned(), item.at.clone());
            self.unknown_keys.push(UnknownKey { block, name, guess: guess(), holds, fatal, at });
        }
    }
}

impl Decoder<'_> {
    fn is_consul(&self) -> bool {
        self.config.product == Product::Consul
    }

    fn is_strict(&self, block: &Key) -> bool {
        block.strict || block.strict_until.is_some_and(|until| !self.config.has(until))
    }

    fn block(&mut self, block: &'static Key, path: &KeyPath, items: &[Item]) {
        let mut items: Vec<_> = items.iter().collect();
        if self.strict_json {
            items = items.into_iter().rev().unique_by(|item| item.key()).collect();
            items.reverse();
        }
        let mut seen = HashMap::new();
        for item in items {
            let Some(key) = block.child(item.key()) else {
                self.unknown(block, path, item);
                continue;
            };
            if let Some(guess) = self.config.other_release(key) {
                let fatal = self.is_consul() || self.is_strict(block);
                self.config.add_unknown_key(path, item, fatal, || guess);
                continue;
            }
            let (times, first) = seen.entry(&key.name).or_insert((0, item.at.line));
            *times += 1;
            let path = path.join(key.adds.as_ref().unwrap_or(&key.name));
            if *times > key.repeats && self.refuses_repeat(block, key, item) {
                self.refuse(
                    format!("{path} is written twice in one file, first on line {first}"),
                    &item.at,
                );
            } else if let Some(label) = unexpected_label(block, key, item) {
                self.refuse(label_message(&path, label, item), &item.at);
            } else {
                self.entry(key, path, item);
            }
        }
    }

    fn refuses_repeat(&self, block: &Key, key: &Key, item: &Item) -> bool {
        match self.is_consul() {
            true => {
                matches!(key.kind, Kind::Block | Kind::Map | Kind::Any)
                    && !key.many
                    && item.keys.len() == 1
            }
            false => self.is_strict(block) && !key.labelled && !key.clusters,
        }
    }

    fn entry(&mut self, key: &'static Key, path: KeyPath, item: &Item) {
        let holds_keys = matches!(key.kind, Kind::Block | Kind::Map | Kind::Any);
        // Nomad reads these two blocks with an even looser decoder.
        let loosest = matches!(path.0[0].as_str(), "consul" | "vault") && !holds_keys;
        match item.inner() {
            Value::Null if self.is_consul() || loosest || key.kind == Kind::Text => {}
            Value::String(text) if loosest && text.is_empty() => {}
            value if loosest && key.kind == Kind::Bool && value != Value::Secret => {
                let on = scalar::loose_bool(&value).map_or(Value::Null, Value::Bool);
                self.value(key, key.kind, path, &on, &item.at);
            }
            one @ Value::String(_) if loosest && key.kind == Kind::List => {
                self.value(key, key.kind, path, &Value::List(vec![one]), &item.at);
            }
            Value::Object(_) if key.many && self.strict_json && item.keys.len() == 1 => {
                self.refuse(format!("{path} must be a list of objects"), &item.at);
            }
            Value::Object(items) if key.labelled => {
                items.iter().for_each(|each| self.labelled(key, &path, each))
            }
            Value::Object(items) if holds_keys => self.body(key, &path, &items, &item.at),
            Value::List(all)
                if holds_keys && (self.is_consul() || all.is_empty() && key.labelled) =>
            {
                if self.is_consul() && all.len() != 1 && !key.many {
                    return self
                        .refuse(format!("{path} must be one block, not a list of them"), &item.at);
                }
                for value in all {
                    // A list element has no location of its own, so use the location of its first
                    // key.
                    let first =
                        if let Value::Object(items) = &value { items.first() } else { None };
                    let at = first.map_or(&item.at, |first| &first.at).clone();
                    match value {
                        Value::Object(items) if !key.labelled => self.body(key, &path, &items, &at),
                        value => {
                            let keys = vec![item.key().into()];
                            self.entry(key, path.clone(), &Item { keys, value, at });
                        }
                    }
                }
            }
            _ if holds_keys => self.refuse(format!("{path} must be a block"), &item.at),
            // Only an agent with the role parses such a duration, so `broken_limits` checks it.
            value if key.kind == Kind::Duration && key.limit.role.is_some() => {
                self.value(key, Kind::Text, path, &value, &item.at);
            }
            value => self.value(key, key.kind, path, &value, &item.at),
        }
    }

    fn labelled(&mut self, key: &'static Key, block: &KeyPath, item: &Item) {
        let path = block.join(item.key());
        match item.inner() {
            Value::Object(items) => self.body(key, &path, &items, &item.at),
            Value::List(all) if self.is_consul() && all.len() == 1 => {
                let (keys, value) = (vec![item.key().into()], all[0].clone());
                self.labelled(key, block, &Item { keys, value, at: item.at.clone() });
            }
            Value::Null if self.is_consul() => {}
            _ if self.is_consul() => self.refuse(format!("{path} must be a block"), &item.at),
            // Without a label, each key becomes a block of its own name.
            _ => {
                self.config.unlabelled.push((path.clone(), item.at.clone()));
                self.body(key, &path, std::slice::from_ref(item), &item.at);
            }
        }
    }

    fn body(&mut self, key: &'static Key, path: &KeyPath, items: &[Item], at: &Location) {
        let path = &self.instance(key, path, items);
        if key.whole && (key.kind == Kind::Block || !items.is_empty()) {
            self.config.replace(path, at);
        }
        if key.whole || key.labelled || key.adds.is_some() {
            self.config.blocks.insert(path.clone(), at.clone());
        }
        self.config.check_driver(path, items);
        let unknown_before = self.config.unknown_keys.len();
        match key.kind {
            Kind::Block => self.block(key, path, items),
            Kind::Map => {
                for item in items {
                    self.value(key, Kind::Text, path.join(item.key()), &item.inner(), &item.at);
                }
            }
            _ => items.iter().for_each(|item| {
                self.free_form(key, path.join(item.key()), item.inner(), &item.at)
            }),
        }
        // Nomad keeps one list of unknown keys for a block. If the block is repeated with labels,
        // the labels overwrite that list.
        if key.strict && items.iter().any(|item| item.keys.len() > 1) {
            let earlier = self.config.unknown_keys.iter_mut().take(unknown_before);
            earlier
                .filter(|unknown| unknown.block == *path && unknown.at.file == at.file)
                .for_each(|unknown| unknown.fatal = false);
        }
        let mentions =
            |child: &Key| items.iter().any(|item| item.key().eq_ignore_ascii_case(&child.name));
        for child in key.children.iter().filter(|child| child.implied && !mentions(child)) {
            self.config.leave_out(path.join(&child.name), child, at, self.layer);
        }
    }

    /// The path of one of several blocks that differ only by their content, such as a name or an
    /// ID.
    fn instance(&self, key: &Key, path: &KeyPath, items: &[Item]) -> KeyPath {
        let text = |name: &str| {
            items.iter().rev().find_map(|item| match &item.value {
                Value::String(text)
                    if item.key().eq_ignore_ascii_case(name) && !text.is_empty() =>
                {
                    Some(text.clone())
                }
                _ => None,
            })
        };
        if key.adds.is_some() {
            let names = text("name").into_iter().chain(text("id")).map(|name| path.join(&name));
            let mut paths = names.chain((1..).map(|number: usize| path.join(&number.to_string())));
            let id = text("id").or(text("name")).filter(|_| key.whole);
            let is_free = |other: &KeyPath| {
                !self.config.blocks.contains_key(other)
                    || id.is_some() && self.config.service_id(other) == id.as_deref()
            };
            let free = paths.by_ref().take(MAX_NUMBERED).find(is_free);
            return free.unwrap_or_else(|| path.join(&self.config.blocks.len().to_string()));
        }
        match text("name") {
            Some(name) if key.clusters && name != "default" => path.join(&name),
            _ => path.clone(),
        }
    }

    fn free_form(&mut self, key: &'static Key, path: KeyPath, value: Value, at: &Location) {
        match value {
            Value::Object(items) => {
                items.iter().for_each(|item| {
                    self.free_form(key, path.join(item.key()), item.inner(), &item.at)
                });
            }
            Value::List(all) if all.iter().any(|each| matches!(each, Value::Object(_))) => {
                all.into_iter().for_each(|each| self.free_form(key, path.clone(), each, at));
            }
            value => self.value(key, Kind::Any, path, &value, at),
        }
    }

    fn value(
        &mut self,
        key: &'static Key,
        kind: Kind,
        path: KeyPath,
        value: &Value,
        at: &Location,
    ) {
        match scalar::typed(value, kind, self.config.product) {
            Some(value) => self.config.set(path, key, value, at, self.layer),
            None => self.refuse(format!("{path} must be {}", scalar::expectation(kind)), at),
        }
    }

    fn unknown(&mut self, block: &Key, path: &KeyPath, item: &Item) {
        let fatal = self.is_consul()
            || self.is_strict(block) && !item.keys.iter().all(|key| tolerates(block, key));
        let table = self.config.table();
        self.config.add_unknown_key(path, item, fatal, || table.guess(block, item.key()));
    }

    fn refuse(&mut self, message: String, at: &Location) {
        self.config.refusals.push(Refusal::new(message, at));
    }
}

fn tolerates(block: &Key, name: &str) -> bool {
    block.tolerates.iter().any(|tolerated| tolerated.eq_ignore_ascii_case(name))
}

/// Nomad counts a label as a key of the enclosing block, and allows only the labels that it
/// expects.
fn unexpected_label<'a>(block: &Key, key: &Key, item: &'a Item) -> Option<&'a str> {
    let mut labels = item.keys.iter().skip(1 + usize::from(key.labelled));
    labels.find(|label| block.strict && !tolerates(block, label)).map(String::as_str)
}

fn label_message(path: &KeyPath, label: &str, item: &Item) -> String {
    match item.at.text.trim_start().starts_with('"') {
        true => format!(
            "in JSON, Nomad takes \"{label}\" for a label of {path}, because the object around it \
                holds only objects: wrap each of these objects in [ ]"
        ),
        false => format!("{path} cannot have the label \"{label}\""),
    }
}
