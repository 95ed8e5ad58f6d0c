//! HCL's conversions between types. An error names the expected type and the actual type. The
//! errors become part of a `Problem::message`, so they must not be reworded.

use std::sync::LazyLock;

use hcl::edit::expr::Expression;
use regex::Regex;

use crate::parse::job::tree::{Entries, Node, UNKNOWN, Value, rounded, whole};
use crate::text::secret::pattern;

pub type Converted<T> = Result<T, String>;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Any,
    Text,
    Number,
    Integer,
    Duration,
    Bool,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(Vec<(String, Type)>),
}

impl Type {
    /// The type that a variable declares, such as `list(string)`.
    pub fn declared(expression: &Expression) -> Option<Self> {
        if let Expression::Variable(name) = expression {
            return match name.as_str() {
                "any" => Some(Self::Any),
                "string" => Some(Self::Text),
                "number" => Some(Self::Number),
                "bool" => Some(Self::Bool),
                _ => None,
            };
        }
        let call = expression.as_func_call().filter(|call| call.args.len() == 1)?;
        let inner = call.args.get(0)?;
        let element = || Self::declared(inner).map(Box::new);
        match call.name.name.as_str() {
            "list" => element().map(Self::List),
            "set" => element().map(Self::Set),
            "map" => element().map(Self::Map),
            "tuple" => {
                inner.as_array()?.iter().map(Self::declared).collect::<Option<_>>().map(Self::Tuple)
            }
            "object" => {
                let fields = inner.as_object()?.iter().map(|(key, value)| {
                    Some((key.as_ident()?.to_string(), Self::declared(value.expr())?))
                });
                fields.collect::<Option<_>>().map(Self::Object)
            }
            _ => None,
        }
    }

    /// The type that a variable gets from its default. A collection has the type `Any`.
    pub fn implied(default: &Value) -> Self {
        match default {
            Value::Text(_) => Self::Text,
            Value::Number(_) => Self::Number,
            Value::Bool(_) => Self::Bool,
            _ => Self::Any,
        }
    }

    pub fn convert(&self, node: &Node) -> Converted<Node> {
        let each = |element: &Type| -> Converted<Vec<Node>> {
            list(node)?.iter().map(|item| element.convert(item)).collect()
        };
        let value = match (self, &node.value) {
            (Self::Any, _) | (_, Value::Null) => node.value.clone(),
            (Self::Text, _) => text(node)?.into(),
            (_, Value::Unknown | Value::Text(_)) if !node.is_known() => Value::Unknown,
            (Self::Number, _) => number(node)?.into(),
            (Self::Duration, Value::Text(text)) => duration(text)?.into(),
            (Self::Integer | Self::Duration, _) => (integer(node)? as f64).into(),
            (Self::Bool, _) => flag(node)?.into(),
            (Self::List(element), _) => each(element)?.into(),
            (Self::Set(element), _) => set(each(element)?),
            (Self::Tuple(types), _) if list(node)?.len() == types.len() => {
                let items = types.iter().zip(node.items()).map(|(t, item)| t.convert(item));
                items.collect::<Converted<Vec<_>>>()?.into()
            }
            (Self::Tuple(types), _) => return Err(format!("must have {} elements", types.len())),
            (Self::Map(element), _) => {
                let entries = map(node)?.iter().map(|(k, v)| Ok((k.clone(), element.convert(v)?)));
                entries.collect::<Converted<Entries>>()?.into()
            }
            (Self::Object(fields), _) => {
                let entries = fields.iter().map(|(key, field)| {
                    let value = map(node)?.get(key).ok_or(format!("must have \"{key}\""))?;
                    Ok((key.clone(), field.convert(value)?))
                });
                entries.collect::<Converted<Entries>>()?.into()
            }
        };
        Ok(node.derive(value))
    }
}

pub fn describe(value: &Value) -> &'static str {
    match value {
        Value::Unknown => "an unknown value",
        Value::Null => "null",
        Value::Bool(_) => "a bool",
        Value::Number(_) => "a number",
        Value::Text(_) => "a string",
        Value::List(_) | Value::Set(_) => "a list",
        Value::Map(_) => "a map",
    }
}

fn mismatch(wanted: &str, node: &Node) -> String {
    format!("must be {wanted}, not {}", describe(&node.value))
}

pub fn text(node: &Node) -> Converted<String> {
    match &node.value {
        Value::Text(text) => Ok(text.clone()),
        Value::Unknown => Ok(UNKNOWN.to_owned()),
        Value::Bool(flag) => Ok(flag.to_string()),
        Value::Number(n) => {
            Ok(whole(*n).map_or_else(|| rounded(*n).to_string(), |n| n.to_string()))
        }
        _ => Err(mismatch("a string", node)),
    }
}

pub fn number(node: &Node) -> Converted<f64> {
    let number = match &node.value {
        Value::Number(number) => Some(*number),
        Value::Text(text) => text.parse().ok().filter(|number: &f64| number.is_finite()),
        _ => None,
    };
    number.ok_or_else(|| mismatch("a number", node))
}

pub fn integer(node: &Node) -> Converted<i64> {
    whole(number(node)?).ok_or_else(|| "must be a whole number".to_owned())
}

pub fn flag(node: &Node) -> Converted<bool> {
    match (&node.value, node.as_text()) {
        (Value::Bool(flag), _) => Ok(*flag),
        (_, Some("true" | "1")) => Ok(true),
        (_, Some("false" | "0")) => Ok(false),
        _ => Err(mismatch("true or false", node)),
    }
}

pub fn list(node: &Node) -> Converted<&[Node]> {
    match &node.value {
        Value::List(items) | Value::Set(items) => Ok(items),
        _ => Err(mismatch("a list", node)),
    }
}

pub fn map(node: &Node) -> Converted<&Entries> {
    node.as_map().ok_or_else(|| mismatch("a map", node))
}

pub fn set(mut items: Vec<Node>) -> Value {
    items.sort_by_cached_key(|item| match item.value {
        Value::Number(number) => (number as i64, item.to_json().to_string()),
        _ => (0, text(item).unwrap_or_else(|_| item.to_json().to_string())),
    });
    items.dedup();
    Value::Set(items)
}

/// Parses Go's duration syntax, which has no days and no spaces, to nanoseconds.
fn duration(text: &str) -> Converted<f64> {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h)"));
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Ok(0.0);
    }
    let mut total = 0.0;
    while let Some(part) = PART.captures(rest) {
        let unit = match &part[2] {
            "ns" => 1.0,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => 1e3,
        };
        total += (part[1].parse::<f64>().unwrap_or_default() * unit).round();
        rest = &rest[part[0].len()..];
        if rest.is_empty() && whole(total).is_some() {
            return Ok(if text.starts_with('-') { -total } else { total });
        }
    }
    Err("must be a duration such as \"30s\" or \"1h30m\" (hours are the largest unit)".to_owned())
}
