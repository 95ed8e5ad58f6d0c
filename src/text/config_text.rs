//! Settings as text to paste into an HCL or JSON file.
//!
//! Settings are a JSON object. In HCL, an object becomes a block, and a list of objects becomes
//! several blocks. A key such as `port http` is a block with a label.

use std::sync::LazyLock;

use hcl::format::{Format, Formatter};
use hcl::{Attribute, Block, Body, Expression, Identifier, Structure, TemplateExpr};
use itertools::Itertools;
use regex::Regex;
use serde_json::{Value, json};

use super::secret::pattern;

pub fn hcl(settings: &Value) -> String {
    let entry = |(key, value): (&String, &Value)| match is_name(key) {
        true => formatted(&Body::from_iter(structures(key, value))),
        // The text goes into a map.
        false => format!("{} = {}", json!(key), formatted(&expression(value))),
    };
    settings.as_object().into_iter().flatten().map(entry).join("\n")
}

fn formatted(syntax: &impl Format) -> String {
    let mut formatter = Formatter::builder().dense(true).compact_arrays(true).build_vec();
    syntax.format_string(&mut formatter).unwrap_or_default().trim_end().to_owned()
}

/// Nomad takes the keys of a block that holds only objects for labels, unless each object is in a
/// list.
pub fn for_nomad_json(settings: &Value) -> Value {
    fn block(body: &Value) -> Value {
        let Value::Object(entries) = for_nomad_json(body) else { return body.clone() };
        if !entries.values().all(Value::is_object) {
            return entries.into();
        }
        let in_list = |(key, value): (String, Value)| match name_and_label(&key) {
            (name, Some(label)) => (name.to_owned(), json!([{ label: value }])),
            (name, None) => (name.to_owned(), json!([value])),
        };
        entries.into_iter().map(in_list).collect()
    }
    match settings {
        Value::Object(entries) => entries.iter().map(|(key, it)| (key, block(it))).collect(),
        _ => settings.clone(),
    }
}

/// The members of a JSON object, without its braces.
pub fn json(settings: &Value) -> String {
    let text = format!("{:#}", labels_as_keys(settings));
    text.lines().filter_map(|line| line.strip_prefix("  ")).join("\n")
}

/// A block's name, and its label if it has one.
pub fn name_and_label(key: &str) -> (&str, Option<&str>) {
    key.split_once(' ').map_or((key, None), |(name, label)| (name, Some(label)))
}

fn body(settings: &Value) -> Body {
    let entries = settings.as_object().into_iter().flatten();
    entries.flat_map(|(key, value)| structures(key, value)).collect()
}

fn structures(key: &str, value: &Value) -> Vec<Structure> {
    let (name, label) = name_and_label(key);
    let block = |inner| Block::builder(name).add_labels(label).add_structures(body(inner)).build();
    match value {
        Value::Array(items) if !items.is_empty() && items.iter().all(can_be_block) => {
            items.iter().map(|item| block(item).into()).collect()
        }
        _ if can_be_block(value) => vec![block(value).into()],
        _ => vec![Attribute::new(name, expression(value)).into()],
    }
}

/// A key such as `driver.allowlist` needs quotes, which only a map allows.
fn can_be_block(value: &Value) -> bool {
    value.as_object().is_some_and(|entries| entries.keys().all(|key| is_name(key)))
}

fn is_name(key: &str) -> bool {
    Identifier::new(name_and_label(key).0).is_ok()
}

/// Nomad's runtime variables stay as they are. Any other `${` is escaped, so that text from the
/// cluster cannot call a function when the job is read.
fn expression(value: &Value) -> Expression {
    static ONLY_VARIABLES: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^([\w .:/=,@-]|\$\{[\w.-]+\})*$"));
    match value {
        Value::String(text) if ONLY_VARIABLES.is_match(text) => {
            TemplateExpr::QuotedString(text.clone()).into()
        }
        Value::Array(items) => items.iter().map(expression).collect(),
        Value::Object(entries) => {
            entries.iter().map(|(key, value)| (key.as_str(), expression(value))).collect()
        }
        _ => hcl::to_expression(value).unwrap_or(Expression::Null),
    }
}

fn labels_as_keys(value: &Value) -> Value {
    let entry = |(key, value): (&String, &Value)| match name_and_label(key) {
        (name, Some(label)) => (name.to_owned(), json!({ label: labels_as_keys(value) })),
        (name, None) => (name.to_owned(), labels_as_keys(value)),
    };
    match value {
        Value::Object(entries) => entries.iter().map(entry).collect(),
        Value::Array(items) => items.iter().map(labels_as_keys).collect(),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_become_blocks_and_a_label_follows_the_name() {
        let settings = json!({"plugin docker": {"config": {"allow_caps": ["chown"]}}});
        assert_eq!(
            hcl(&settings),
            "plugin \"docker\" {\n  config {\n    allow_caps = [\"chown\"]\n  }\n}"
        );
        let parsed: Value = serde_json::from_str(&format!("{{{}}}", json(&settings))).unwrap();
        assert_eq!(parsed["plugin"]["docker"]["config"]["allow_caps"][0], "chown");
    }

    #[test]
    fn a_key_with_dots_is_quoted() {
        let text = hcl(&json!({"options": {"driver.allowlist": "exec"}}));
        assert_eq!(text, "options = {\n  \"driver.allowlist\" = \"exec\"\n}");
        assert_eq!(hcl(&json!({"driver.allowlist": "exec"})), r#""driver.allowlist" = "exec""#);
    }

    #[test]
    fn a_runtime_variable_stays_and_a_function_call_becomes_text() {
        assert_eq!(hcl(&json!({"a": ":${NOMAD_PORT_http}"})), r#"a = ":${NOMAD_PORT_http}""#);
        assert_eq!(hcl(&json!({"a": "${file(\"/k\")}"})), r#"a = "$${file(\"/k\")}""#);
    }
}
