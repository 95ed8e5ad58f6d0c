//! `format`, `formatlist` and `jsonencode`.

use std::sync::LazyLock;

use regex::Regex;

use super::arguments::{Call, MAX_RESULT_BYTES};
use super::convert::{self, Converted};
use crate::parse::job::tree::{Node, Value};
use crate::text::secret::pattern;

/// JSON as Go writes it, with HTML characters escaped.
pub fn json(node: &Node) -> String {
    let text = node.to_json().to_string();
    text.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
}

/// A rare verb or flag makes the result unknown.
pub fn format(template: &str, args: &[Node]) -> Converted<Value> {
    static VERB: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^([-0]?)([0-9]{0,3})(?:\.([0-9]{1,2}))?([%svqtdfx])"));
    let (mut out, mut rest, mut args) = (String::new(), template, args.iter());
    while let Some((before, after)) = rest.split_once('%') {
        out.push_str(before);
        let Some(verb) = VERB.captures(after) else { return Ok(Value::Unknown) };
        rest = &after[verb[0].len()..];
        if &verb[4] == "%" {
            out.push('%');
            continue;
        }
        let arg = args.next().ok_or("is missing")?;
        let precision = verb.get(3).and_then(|digits| digits.as_str().parse().ok());
        let text = match &verb[4] {
            "s" => convert::text(arg)?.chars().take(precision.unwrap_or(usize::MAX)).collect(),
            "v" => convert::text(arg).unwrap_or_else(|_| json(arg)),
            "q" => json(&arg.derive(convert::text(arg)?)),
            "t" => convert::flag(arg)?.to_string(),
            "d" => convert::integer(arg)?.to_string(),
            "x" => format!("{:x}", convert::integer(arg)?),
            _ => format!("{:.*}", precision.unwrap_or(6), convert::number(arg)?),
        };
        let width = verb[2].parse().unwrap_or(0);
        out += &match &verb[1] {
            "-" => format!("{text:<width$}"),
            "0" => format!("{text:0>width$}"),
            _ => format!("{text:>width$}"),
        };
    }
    match args.next() {
        Some(_) => Err("has no verb in the format".into()),
        None => Ok((out + rest).into()),
    }
}

pub fn formatlist(call: &Call) -> Converted<Value> {
    let (template, args) = (call.text(0)?, &call.args[1..]);
    let lengths = args.iter().filter_map(|arg| Some(convert::list(arg).ok()?.len()));
    let (mut lines, mut bytes) = (Vec::new(), 0);
    for at in 0..lengths.max().unwrap_or(1) {
        let pick = |arg| convert::list(arg).map_or(Some(arg), |items| items.get(at)).cloned();
        let row: Option<Vec<_>> = args.iter().map(pick).collect();
        let line = format(&template, &row.ok_or("must be as long as the other lists")?)?;
        match line {
            Value::Text(line) if bytes < MAX_RESULT_BYTES => {
                bytes += line.len();
                lines.push(line);
            }
            _ => return Ok(Value::Unknown),
        }
    }
    Ok(call.nodes(lines))
}
