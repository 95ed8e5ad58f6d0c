//! A job in the API's form, as a flat list of fields.

use std::collections::BTreeMap;

use serde_json::Value;

/// By path, in the form that faults use for their place in a job.
pub type Fields<'a> = BTreeMap<String, Field<'a>>;

#[derive(PartialEq)]
pub enum Field<'a> {
    Block,
    /// One of Nomad's own settings, by its name in the API.
    Setting(&'a str, &'a Value),
    /// An entry of `env` or `meta`.
    Variable(&'a str, &'a Value),
    /// An entry of a `config` block.
    Config(&'a str, &'a Value),
    /// A constraint or an affinity.
    Constraint(&'a Value),
}

/// What Nomad records about a version, and the job's `update` block, which each group repeats.
const BOOKKEEPING: &str = "Status StatusDescription Stable Stop Version VersionTag SubmitTime \
    Update NomadTokenID ConsulToken VaultToken";

/// Maps whose keys the operator chooses, so that a key says nothing about its value.
const FREE_MAPS: &str = "Header Headers GetterHeaders GetterOptions Policy TaggedAddresses \
    ExtraClaims Add Set";

pub fn of(job: &Value) -> Fields<'_> {
    let mut fields = Fields::new();
    for (key, value) in entries(job).filter(|(key, _)| !is_in(BOOKKEEPING, key)) {
        add(&mut fields, key.clone(), key, value);
    }
    fields
}

pub(super) fn is_in(words: &str, word: &str) -> bool {
    words.split_ascii_whitespace().any(|it| it == word)
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Go sends an unset value in any of these forms.
fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        _ => false,
    }
}

fn add<'a>(fields: &mut Fields<'a>, path: String, key: &'a str, value: &'a Value) {
    let is_derived = key.ends_with("Index") || (key == "ID" && path.contains("/Scaling"));
    if is_unset(value) || is_derived {
        return;
    }
    let below = |step: &str| format!("{path}/{step}");
    match (key, value) {
        ("Env" | "Meta" | "CanaryMeta", _) => {
            fields.extend(entries(value).map(|(key, it)| (below(key), Field::Variable(key, it))));
        }
        ("Config", _) => {
            fields.extend(entries(value).map(|(key, it)| (below(key), Field::Config(key, it))));
        }
        ("Constraints" | "Affinities", Value::Array(items)) => {
            let numbered = items.iter().enumerate();
            fields.extend(numbered.map(|(at, it)| (below(&at.to_string()), Field::Constraint(it))));
        }
        ("Volumes", _) => entries(value).for_each(|(name, it)| add_block(fields, below(name), it)),
        (_, Value::Array(items)) if items.iter().all(Value::is_object) => {
            let label = if key.ends_with("Ports") { "Label" } else { "Name" };
            let is_named = ["TaskGroups", "Tasks", "DynamicPorts", "ReservedPorts"].contains(&key);
            for (at, item) in items.iter().enumerate() {
                let name = item[label].as_str().filter(|_| is_named);
                add_block(fields, below(name.unwrap_or(&at.to_string())), item);
            }
        }
        (_, Value::Object(_)) if !is_in(FREE_MAPS, key) => add_block(fields, path, value),
        _ => drop(fields.insert(path, Field::Setting(key, value))),
    }
}

fn add_block<'a>(fields: &mut Fields<'a>, path: String, block: &'a Value) {
    entries(block).for_each(|(key, value)| add(fields, format!("{path}/{key}"), key, value));
    fields.insert(path, Field::Block);
}
