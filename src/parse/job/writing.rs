//! From the API's form of a job to a job file's, and back, for the edits of a fix.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::schema::{JOB, Kind, Shape};
use crate::text::config_text::name_and_label;

/// One step of a path in a job: a block or a key, by its name in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathStep {
    pub name: String,
    /// The label, name or index that picks one of several blocks.
    pub element: Option<String>,
    pub is_block: bool,
}

/// Translates a path such as `TaskGroups/app/Services/0/PortLabel`. It ends at the first key.
pub fn path_in_file(path: &str) -> Vec<PathStep> {
    walk(path).0
}

/// The name in the API of a key of the block at this path.
pub fn api_name(path: &str, key: &str) -> String {
    let field = walk(path).1.and_then(|shape| shape.field(key));
    field.map_or(key, |(_, name, _)| name).to_owned()
}

/// Settings of the block at this path, as a job file in JSON has them.
pub fn api_settings(path: &str, settings: &Value) -> Value {
    walk(path).1.map_or(settings.clone(), |shape| in_api(shape, settings).into())
}

/// The texts that these settings give to keys that take a number, such as the blank `<COUNT>`.
pub fn texts_for_numbers<'a>(path: &str, settings: &'a Value) -> Vec<&'a str> {
    fn in_block<'a>(shape: &Shape, settings: &'a Value) -> Vec<&'a str> {
        let in_entry = |(key, value): (&String, &'a Value)| {
            let (_, _, kind) = shape.field(name_and_label(key).0)?;
            match kind {
                Kind::Integer | Kind::Number => Some(vec![value.as_str()?]),
                _ => Some(in_block(kind.shape()?, value)),
            }
        };
        settings.as_object().into_iter().flatten().filter_map(in_entry).flatten().collect()
    }
    walk(path).1.map_or_else(Vec::new, |shape| in_block(shape, settings))
}

/// The steps, and the shape of the last block unless a driver or the operator chooses its keys.
fn walk(path: &str) -> (Vec<PathStep>, Option<&'static Shape>) {
    let by_api_name = |shape: &Shape, name: &str| {
        shape.fields.iter().copied().find(|(_, api_name, _)| *api_name == name)
    };
    let mut parts = path.split('/').filter(|part| !part.is_empty()).peekable();
    let (mut steps, mut shape) = (Vec::new(), Some(&JOB));
    while let Some(part) = parts.next() {
        let field = shape.and_then(|shape| by_api_name(shape, part));
        let (name, kind) = field.map_or((part, Kind::Text), |(name, _, kind)| (name, kind));
        shape = kind.shape();
        let element = match kind {
            // A name may hold slashes, so it reaches to the next field.
            Kind::Blocks(inner) | Kind::Keyed(inner) => parts.next().map(|first| {
                let rest = parts.peeking_take_while(|part| by_api_name(inner, part).is_none());
                [first].into_iter().chain(rest).join("/")
            }),
            _ => None,
        };
        // In a file, a static port is a `port` block too.
        let name = if name == "reserved_ports" { "port" } else { name }.to_owned();
        let is_block = kind.takes_block() || matches!(kind, Kind::Map);
        steps.push(PathStep { name, element, is_block });
        if !is_block {
            break;
        }
    }
    (steps, shape)
}

fn in_api(shape: &Shape, settings: &Value) -> Map<String, Value> {
    let entry = |(key, value): (&String, &Value)| {
        let (key, label) = name_and_label(key);
        let Some((_, name, kind)) = shape.field(key) else {
            return (key.to_owned(), value.clone());
        };
        let block = |inner: &Shape, value| {
            let mut fields = in_api(inner, value);
            fields.extend(inner.label.zip(label).map(|(key, label)| (key.into(), label.into())));
            Value::from(fields)
        };
        let value = match (kind, value) {
            (Kind::Block(inner), _) => block(inner, value),
            (Kind::Blocks(inner), Value::Array(all)) => {
                all.iter().map(|v| block(inner, v)).collect()
            }
            (Kind::Blocks(inner), _) => json!([block(inner, value)]),
            (Kind::Keyed(inner), _) => json!({ label.unwrap_or_default(): block(inner, value) }),
            (Kind::Duration, Value::String(text)) => {
                humantime::parse_duration(text).map_or(value.clone(), |time| json!(time.as_nanos()))
            }
            _ => value.clone(),
        };
        let is_static_port = name == "DynamicPorts" && value[0].get("Value").is_some();
        (if is_static_port { "ReservedPorts" } else { name }.to_owned(), value)
    };
    settings.as_object().into_iter().flatten().map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(path: &str) -> String {
        let step = |step: PathStep| [Some(step.name), step.element].into_iter().flatten().join(":");
        path_in_file(path).into_iter().map(step).join(" ")
    }

    #[test]
    fn a_path_gets_the_names_of_a_file() {
        assert_eq!(shown("TaskGroups/a/b/Services/1/PortLabel"), "group:a/b service:1 port");
        assert_eq!(shown("TaskGroups/g/Tasks/t/Config/image"), "group:g task:t config image");
        assert_eq!(shown("TaskGroups/g/Networks/0/ReservedPorts/db"), "group:g network:0 port:db");
        let in_text = "TaskGroups/g/Tasks/t/Templates/0/EmbeddedTmpl/7";
        assert_eq!(shown(in_text), "group:g task:t template:0 data");
    }

    #[test]
    fn settings_get_the_names_and_units_of_the_api() {
        let settings = json!({"update": {"healthy_deadline": "2s"}, "task t": {"user": "root"}});
        let expected = json!({
            "Update": {"HealthyDeadline": 2_000_000_000_u64},
            "Tasks": [{"Name": "t", "User": "root"}],
        });
        assert_eq!(api_settings("TaskGroups/g", &settings), expected);
    }
}
