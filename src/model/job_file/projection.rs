//! Converts a job's tree to the `Job` that rules read, with the decoder for API responses.

use serde_json::json;

use crate::facts::UnknownValue;
use crate::parse::job::{Node, Value};
use crate::snapshot::Answer;
use crate::snapshot::nomad::Job;

/// No rule reads these fields of a job file, so unknown values in them do not matter.
const UNREAD: [&str; 14] = [
    "Affinities",
    "Artifacts",
    "Actions",
    "ConsulToken",
    "Env",
    "LogConfig",
    "Meta",
    "Migrate",
    "RestartPolicy",
    "Scaling",
    "Spreads",
    "UI",
    "VaultToken",
    "VolumeMounts",
];

/// The driver settings that decide an address.
const NETWORK_SETTINGS: [&str; 3] = ["network_mode", "port_map", "ports"];

pub fn project(tree: &Node, namespace: &str) -> (Option<Job>, Vec<UnknownValue>) {
    let mut unknown_values = Vec::new();
    find_unknown_values(tree, "", &mut unknown_values);
    let mut tree = tree.clone();
    // An unknown value must not exclude any node.
    let anywhere = json!({"Datacenters": ["*"], "NodePool": "all", "Namespace": namespace});
    for (key, widest) in Node::from_json(anywhere, &tree.span).entries() {
        if tree.get(key).is_some_and(|node| !node.is_known()) {
            tree.insert(key, widest.clone());
        }
    }
    leave_out_unknowns(&mut tree);
    tree.blocks_mut("TaskGroups").for_each(|group| group.default_to(json!({"Count": 1})));
    (Job::decode(tree.to_json().to_string().as_bytes()).map(|(job, _)| job), unknown_values)
}

fn find_unknown_values(node: &Node, path: &str, unknown_values: &mut Vec<UnknownValue>) {
    if !node.is_known() && node.children().next().is_none() {
        let is_left_out = node.value == Value::Unknown;
        unknown_values.push(UnknownValue {
            path: path.to_owned(),
            span: node.span.clone(),
            is_left_out,
        });
    }
    let below =
        |step: &str| if path.is_empty() { step.to_owned() } else { format!("{path}/{step}") };
    let is_read = |key: &str| match path.ends_with("/Config") {
        true => NETWORK_SETTINGS.contains(&key),
        false => !UNREAD.contains(&key),
    };
    for (key, child) in node.entries().filter(|(key, _)| is_read(key)) {
        find_unknown_values(child, &below(key), unknown_values);
    }
    for (index, item) in node.items().iter().enumerate() {
        find_unknown_values(
            item,
            &below(item.name().unwrap_or(&index.to_string())),
            unknown_values,
        );
    }
}

fn leave_out_unknowns(node: &mut Node) {
    let is_set = |node: &Node| !matches!(node.value, Value::Unknown | Value::Null);
    match &mut node.value {
        Value::List(items) | Value::Set(items) => {
            items.retain(|item| is_set(item) && (item.get("Operand").is_none() || item.is_known()));
            items.iter_mut().for_each(leave_out_unknowns);
        }
        Value::Map(map) => {
            map.retain(|_, node| is_set(node));
            map.values_mut().for_each(leave_out_unknowns);
        }
        _ => {}
    }
}
