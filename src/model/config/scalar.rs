//! Converts a written value to its type. Nomad converts loosely, and Consul is strict.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use super::Dialect;
use crate::parse::agent::Value;
use crate::parse::agent::keys::Kind;
use crate::snapshot::Product;
use crate::text::secret;
use crate::text::secret::MASK;

/// The converted value, or `None` if the agent rejects the value.
pub fn typed(value: &Value, kind: Kind, product: Product) -> Option<Json> {
    let loose = Dialect::of(product).loose_types;
    Some(match (kind, value) {
        (Kind::List, Value::List(all)) => {
            all.iter().map(|each| typed(each, Kind::Text, product)).collect::<Option<_>>()?
        }
        (Kind::List, _) => return None,
        (Kind::Any, Value::List(all)) => {
            all.iter().filter_map(|each| typed(each, kind, product)).collect()
        }
        // Consul takes a list of one element for that element.
        (_, Value::List(all)) if !loose && all.len() == 1 => typed(&all[0], kind, product)?,
        (Kind::Bool, Value::Secret) if !loose => return None,
        (_, Value::Secret) => MASK.into(),
        (Kind::Duration, _) => {
            let text = typed(value, Kind::Text, product)?;
            text.as_str()
                .is_some_and(|text| text.is_empty() || nanoseconds(text).is_some())
                .then_some(text)?
        }
        (Kind::Text | Kind::Any, Value::String(text)) => text.as_str().into(),
        (Kind::Text | Kind::Any, Value::Null) => "".into(),
        (Kind::Text, Value::Number(spelling)) if loose => spelling.as_str().into(),
        (Kind::Text, Value::Bool(on)) if loose => on.to_string().into(),
        (Kind::Bool | Kind::Any, Value::Bool(on)) => (*on).into(),
        (Kind::Bool, Value::String(text) | Value::Number(text)) if loose => {
            match &*text.to_lowercase() {
                "true" | "1" => true.into(),
                "false" | "0" => false.into(),
                _ => return None,
            }
        }
        (Kind::Int, Value::String(text) | Value::Number(text)) if loose => {
            Value::integer(text)?.into()
        }
        (Kind::Int, Value::Number(text)) => {
            Value::integer(text).or(text.parse().ok().map(|n: f64| n as i64))?.into()
        }
        (Kind::Float | Kind::Any, Value::Number(text)) => {
            Value::integer(text).map(Json::from).or(text.parse::<f64>().ok().map(Json::from))?
        }
        _ => return None,
    })
}

/// A boolean in Nomad's `consul` and `vault` blocks: any number, or a spelling that Go accepts.
pub fn loose_bool(value: &Value) -> Option<bool> {
    match value {
        Value::Bool(on) => Some(*on),
        Value::Number(number) => Some(number.parse() != Ok(0.0)),
        Value::String(text) => match text.as_str() {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
            _ => None,
        },
        _ => None,
    }
}

/// Completes "… must be" in a `Refusal::message`, so these texts must not change.
pub fn expectation(kind: Kind) -> &'static str {
    match kind {
        Kind::Text => "a string in double quotes",
        Kind::Int => "a whole number, without quotes or a decimal point",
        Kind::Float => "a number, without quotes",
        Kind::Bool => "true or false, without quotes",
        Kind::Duration => r#"a duration such as "30s" or "72h" (the largest unit is h)"#,
        Kind::List => r#"a list of strings, such as ["a"]"#,
        Kind::Map | Kind::Any | Kind::Block => "a block",
    }
}

/// A duration as Go writes it, such as `1h30m` or `0`.
pub fn nanoseconds(text: &str) -> Option<f64> {
    const UNITS: [(&str, f64); 8] = [
        ("ns", 1.),
        ("us", 1e3),
        ("µs", 1e3),
        ("μs", 1e3),
        ("ms", 1e6),
        ("s", 1e9),
        ("m", 6e10),
        ("h", 36e11),
    ];
    static PART: LazyLock<Regex> = LazyLock::new(|| secret::pattern(r"([0-9.]*)([^0-9.]*)"));
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let parts = PART.captures_iter(unsigned).map(|part| {
        let (_, size) = UNITS.iter().find(|(unit, _)| *unit == &part[2])?;
        Some(part[1].parse::<f64>().ok()? * size)
    });
    let size = if unsigned == "0" { 0.0 } else { parts.sum::<Option<f64>>()?.round() };
    Some(if text.starts_with('-') { -size } else { size })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_follow_go_syntax() {
        assert_eq!(["1h30m", "1.5h", "0"].map(nanoseconds), [Some(54e11), Some(54e11), Some(0.0)]);
        assert_eq!(["7d", "30", "5 s", "s", ""].map(nanoseconds), [None; 5]);
    }
}
