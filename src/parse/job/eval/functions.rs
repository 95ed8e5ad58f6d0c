//! The functions that are computed from their arguments alone.

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;

use super::arguments::{Call, MAX_RESULT_BYTES};
use super::convert::{self, Converted};
use super::format;
use super::names::element;
use super::operators::finite;
use crate::parse::job::tree::{Entries, Node, Value};

type Function = fn(&Call) -> Converted<Value>;

static FUNCTIONS: &[(&str, Function)] = &[
    ("abs", |c| Ok(c.number(0)?.abs().into())),
    ("base64decode", base64decode),
    ("base64encode", |c| Ok(BASE64_STANDARD.encode(c.text(0)?).into())),
    ("basename", |c| Ok(c.text(0)?.rsplit('/').find(|s| !s.is_empty()).unwrap_or(".").into())),
    ("ceil", |c| Ok(c.number(0)?.ceil().into())),
    ("chomp", |c| Ok(c.text(0)?.trim_end_matches(['\r', '\n']).into())),
    ("chunklist", chunklist),
    ("coalesce", |c| c.first(|arg| arg.value != Value::Null)),
    ("coalescelist", |c| c.first(|arg| !arg.items().is_empty())),
    ("compact", |c| Ok(kept(c.list(0)?, |n| convert::text(n).is_ok_and(|t| !t.is_empty())))),
    ("concat", |c| Ok(c.each(convert::list)?.concat().into())),
    ("contains", |c| Ok(c.list(0)?.contains(c.arg(1)?).into())),
    ("dirname", |c| {
        Ok(c.text(0)?
            .rsplit_once('/')
            .map_or(".", |(dir, _)| if dir.is_empty() { "/" } else { dir })
            .into())
    }),
    ("distinct", |c| {
        Ok(c.list(0)?.iter().unique_by(|n| n.to_json()).cloned().collect_vec().into())
    }),
    ("element", wrapping_element),
    ("flatten", |c| Ok(flatten(c.list(0)?).into())),
    ("floor", |c| Ok(c.number(0)?.floor().into())),
    ("format", |c| format::format(&c.text(0)?, &c.args[1..])),
    ("formatlist", format::formatlist),
    ("indent", indent),
    ("index", |c| Ok(element(c.arg(0)?, c.arg(1)?).map_err(|_| "is not a key")?.value.clone())),
    ("join", join),
    ("jsondecode", jsondecode),
    ("jsonencode", |c| Ok(format::json(c.arg(0)?).into())),
    ("keys", |c| Ok(c.nodes(c.map(0)?.keys().cloned()))),
    ("length", length),
    ("log", |c| Ok(finite(c.number(0)?.log(c.number(1)?)))),
    ("lookup", |c| Ok(c.map(0)?.get(&c.text(1)?).unwrap_or(c.arg(2)?).value.clone())),
    ("lower", |c| Ok(c.text(0)?.to_lowercase().into())),
    ("max", |c| Ok(c.each(convert::number)?.into_iter().fold(c.number(0)?, f64::max).into())),
    ("merge", merge),
    ("min", |c| Ok(c.each(convert::number)?.into_iter().fold(c.number(0)?, f64::min).into())),
    ("parseint", parseint),
    ("pow", |c| Ok(finite(c.number(0)?.powf(c.number(1)?)))),
    ("range", range),
    ("regex_replace", regex_replace),
    ("replace", |c| Ok(replace(&c.text(0)?, &c.text(1)?, &c.text(2)?))),
    ("reverse", |c| Ok(c.text(0)?.chars().rev().collect::<String>().into())),
    ("setintersection", setintersection),
    ("setunion", |c| Ok(convert::set(c.each(convert::list)?.concat()))),
    ("signum", |c| Ok((c.integer(0)?.signum() as f64).into())),
    ("slice", slice),
    ("sort", |c| Ok(c.nodes(texts(c.list(0)?)?.into_iter().sorted()))),
    ("split", split),
    ("strlen", |c| Ok((c.text(0)?.chars().count() as f64).into())),
    ("strrev", |c| Ok(c.text(0)?.chars().rev().collect::<String>().into())),
    ("substr", substr),
    ("title", title),
    ("trim", |c| {
        Ok(c.text(0)?.trim_matches(c.text(1)?.chars().unique().collect_vec().as_slice()).into())
    }),
    ("trimprefix", |c| Ok(c.text(0)?.strip_prefix(&c.text(1)?).unwrap_or(&c.text(0)?).into())),
    ("trimspace", |c| Ok(c.text(0)?.trim().into())),
    ("trimsuffix", |c| Ok(c.text(0)?.strip_suffix(&c.text(1)?).unwrap_or(&c.text(0)?).into())),
    ("upper", |c| Ok(c.text(0)?.to_uppercase().into())),
    ("urlencode", urlencode),
    ("values", |c| Ok(c.map(0)?.values().cloned().collect_vec().into())),
    ("zipmap", zipmap),
];

pub fn find(name: &str) -> Option<Function> {
    FUNCTIONS.iter().find(|(known, _)| *known == name).map(|(_, function)| *function)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|(name, _)| *name)
}

fn texts(items: &[Node]) -> Converted<Vec<String>> {
    items.iter().map(convert::text).collect()
}

fn kept(items: &[Node], wanted: impl FnMut(&&Node) -> bool) -> Value {
    items.iter().filter(wanted).cloned().collect_vec().into()
}

fn bounded(times: usize, bytes: usize, text: impl FnOnce() -> String) -> Value {
    if times.saturating_mul(bytes) <= MAX_RESULT_BYTES { text().into() } else { Value::Unknown }
}

fn base64decode(call: &Call) -> Converted<Value> {
    let bytes = BASE64_STANDARD.decode(call.text(0)?.replace(['\r', '\n'], ""));
    Ok(String::from_utf8_lossy(&bytes.map_err(|_| "is not base64")?).as_ref().into())
}

fn chunklist(call: &Call) -> Converted<Value> {
    let size = Some(call.count(1)?).filter(|size| *size > 0).unwrap_or(usize::MAX);
    Ok(call.nodes(call.list(0)?.chunks(size).map(<[Node]>::to_vec)))
}

fn wrapping_element(call: &Call) -> Converted<Value> {
    let items = call.list(0)?;
    let at = call.integer(1)?.checked_rem_euclid(items.len() as i64).ok_or("must not be empty")?;
    Ok(items[at as usize].value.clone())
}

fn flatten(items: &[Node]) -> Vec<Node> {
    let flat = |item: &Node| convert::list(item).map_or_else(|_| vec![item.clone()], flatten);
    items.iter().flat_map(flat).collect()
}

fn indent(call: &Call) -> Converted<Value> {
    let spaces = " ".repeat(call.count(0)?.min(MAX_RESULT_BYTES));
    Ok(replace(&call.text(1)?, "\n", &format!("\n{spaces}")))
}

fn join(call: &Call) -> Converted<Value> {
    let separator = call.text(0)?;
    let lists: Vec<_> = call.args[1..].iter().map(convert::list).try_collect()?;
    let parts = texts(&lists.concat())?;
    Ok(bounded(parts.len(), separator.len(), || parts.join(&separator)))
}

fn jsondecode(call: &Call) -> Converted<Value> {
    let json = serde_json::from_str(&call.text(0)?).map_err(|_| "is not valid JSON")?;
    Ok(Node::from_json(json, call.span).value)
}

fn length(call: &Call) -> Converted<Value> {
    let count = call.map(0).map(Entries::len).or_else(|_| call.list(0).map(<[Node]>::len))?;
    Ok((count as f64).into())
}

fn merge(call: &Call) -> Converted<Value> {
    let maps = call.args.iter().filter(|arg| arg.value != Value::Null).map(convert::map);
    let entries = maps.flatten_ok().map_ok(|(key, node)| (key.clone(), node.clone()));
    entries.collect::<Converted<Entries>>().map(Value::Map)
}

fn parseint(call: &Call) -> Converted<Value> {
    let Ok(base @ 2..=36) = u32::try_from(call.integer(1)?) else { return Ok(Value::Unknown) };
    let number = i128::from_str_radix(&call.text(0)?, base).map_err(|_| "is not a number")?;
    Ok((number as f64).into())
}

fn range(call: &Call) -> Converted<Value> {
    const MAX_LENGTH: usize = 1024;
    let (start, end, step) = match call.each(convert::number)?[..] {
        [end] => (0.0, end, end.signum()),
        [start, end] => (start, end, (end - start).signum()),
        [start, end, step] => (start, end, step),
        _ => return Err("is missing or too many".into()),
    };
    let numbers = std::iter::successors(Some(start), |number| Some(number + step));
    let numbers = numbers.take_while(|n| (end - n) * step > 0.0).take(MAX_LENGTH + 1).collect_vec();
    if numbers.len() > MAX_LENGTH {
        return Err(format!("asks for more than {MAX_LENGTH} numbers"));
    }
    Ok(call.nodes(numbers))
}

fn regex_replace(call: &Call) -> Converted<Value> {
    // Go's regex syntax differs in details, so a pattern that fails here is unknown, not invalid.
    let Ok(pattern) = Regex::new(&call.text(1)?) else { return Ok(Value::Unknown) };
    let (text, with) = (call.text(0)?, call.text(2)?);
    let longest = with.len() + with.matches('$').count() * text.len();
    Ok(bounded(pattern.find_iter(&text).count(), longest, || {
        pattern.replace_all(&text, &with).into()
    }))
}

fn replace(text: &str, old: &str, new: &str) -> Value {
    bounded(text.matches(old).count(), new.len(), || text.replace(old, new))
}

fn setintersection(call: &Call) -> Converted<Value> {
    let lists = call.each(convert::list)?;
    let shared = call.list(0)?.iter().filter(|item| lists.iter().all(|list| list.contains(item)));
    Ok(convert::set(shared.cloned().collect()))
}

fn slice(call: &Call) -> Converted<Value> {
    Ok(call.list(0)?.get(call.count(1)?..call.count(2)?).ok_or("is out of range")?.to_vec().into())
}

fn split(call: &Call) -> Converted<Value> {
    let (separator, text) = (call.text(0)?, call.text(1)?);
    Ok(call.nodes(text.split(&separator).filter(|part| !(part.is_empty() && separator.is_empty()))))
}

fn substr(call: &Call) -> Converted<Value> {
    let (text, offset) = (call.text(0)?, call.integer(1)?);
    let from_end = || text.chars().count().saturating_sub(offset.unsigned_abs() as usize);
    let rest = text.chars().skip(usize::try_from(offset).unwrap_or_else(|_| from_end()));
    Ok(rest
        .take(usize::try_from(call.integer(2)?).unwrap_or(usize::MAX))
        .collect::<String>()
        .into())
}

fn title(call: &Call) -> Converted<Value> {
    let text = call.text(0)?;
    let words = text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
    let capital = |word: &str| {
        let (first, rest) = word.split_at(word.ceil_char_boundary(1));
        first.to_uppercase() + rest
    };
    Ok(words.map(capital).collect::<String>().into())
}

fn urlencode(call: &Call) -> Converted<Value> {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    Ok(utf8_percent_encode(&call.text(0)?, ESCAPED).to_string().replace("%20", "+").into())
}

fn zipmap(call: &Call) -> Converted<Value> {
    let (keys, values) = (texts(call.list(0)?)?, call.list(1)?);
    if keys.len() != values.len() {
        return Err("must be as long as the other".into());
    }
    Ok(keys.into_iter().zip(values.iter().cloned()).collect::<Entries>().into())
}
