//! A job in the API's JSON form, and JSON variable files.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::eval::convert;
use super::privacy::Place;
use super::problem::{Outcome, Problem, ProblemKind};
use super::schema::{self, Kind, Shape};
use super::span::{Span, range_in};
use super::tree::{Entries, Node, Value};
use crate::text::secret::{names_secret_meta, pattern};

/// Fields that exist in the API but not in a job file.
const API_ONLY: [&str; 4] = ["Identity", "SpecType", "Stop", "ParentID"];

pub fn is_json(text: &str) -> bool {
    text.trim_start_matches('\u{feff}').trim_start().starts_with('{')
}

/// Whether a text is meant to be a job, even if it is truncated or otherwise malformed.
pub fn is_job(text: &str) -> bool {
    static MARK: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^\s*\{\s*"Job"\s*:|"(TaskGroups|Datacenters)"\s*:"#));
    let text = text.trim_start_matches(['\u{feff}', char::REPLACEMENT_CHARACTER]).trim();
    match members(text) {
        Some(top) => top.keys().any(|key| key == "Job" || key.eq_ignore_ascii_case("TaskGroups")),
        None => is_json(text) && MARK.is_match(text),
    }
}

/// `place` decides which of the file's values may be shown.
pub fn parse(name: &str, text: &str, place: Place) -> Outcome<Node> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#""(?:[^"\\]|\\.)*"(?:\s*:)?|-?[0-9][0-9.eE+-]*"#));
    if let Some(rest) = text.strip_prefix('\u{feff}') {
        let start = Span::of_private_file(name, rest).at(0..0);
        return Err(Problem::invalid(&start, "a JSON file cannot start with a byte order mark")
            .help("save the file as UTF-8 without a byte order mark (BOM)"));
    }
    // This parse also limits the nesting depth, which `RawValue` does not.
    if let Err(error) = serde_json::from_str::<Json>(text) {
        let lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let at = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let span = Span::of_file(name, text, private_up_to(text, at, place)).at(at..at);
        // The message is part of a fingerprint, which must stay the same if the line number
        // changes.
        let reason = error.to_string();
        let reason = reason.split(" at line ").next().unwrap_or_default();
        return Err(Problem::invalid(&span, format!("this is not valid JSON: {reason}")));
    }
    let mut shown = HashSet::new();
    find_shown(text, text.trim(), place, &mut shown);
    let values = TOKEN.find_iter(text).filter(|token| !token.as_str().ends_with(':'));
    let private = values.map(|value| value.range()).filter(|r| !shown.contains(&r.start)).collect();
    let file = Span::of_file(name, text, private);
    Ok(node(&file, file.text().trim()))
}

/// The private ranges of invalid JSON. The text is valid up to the error, so the place of each
/// value before the error is known. Everything after the error is private.
fn private_up_to(text: &str, error: usize, top: Place) -> Vec<Range<usize>> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"("(?:[^"\\]|\\.)*")\s*:|"(?:[^"\\]|\\.)*"?|[\[\]{}]|[^\s\[\]{},"]+"#)
    });
    let valid = &text[..text.floor_char_boundary(error)];
    let (mut open, mut place, mut private) = (Vec::new(), top, Vec::new());
    for token in TOKEN.captures_iter(valid) {
        match (&token[0], token.get(1).map(|key| key.as_str().trim_matches('"'))) {
            (_, Some("RTarget" | "LTarget")) if names_secret_meta(text) => place = Place::Private,
            (_, Some(key)) => {
                place = open.last().map_or(Place::Private, |outer: &Place| outer.enter(key))
            }
            ("{" | "[", _) => open.push(place),
            ("}" | "]", _) => place = open.pop().unwrap_or(Place::Private),
            _ if place.is_shown() => {}
            _ => private.push(token.get_match().range()),
        }
    }
    private.push(valid.len()..text.len());
    private
}

fn members(raw: &str) -> Option<BTreeMap<String, &RawValue>> {
    raw.starts_with('{').then(|| serde_json::from_str(raw).ok())?
}

fn elements(raw: &str) -> Option<Vec<&RawValue>> {
    raw.starts_with('[').then(|| serde_json::from_str(raw).ok())?
}

/// Collects the start offsets of the values that may be shown.
fn find_shown(text: &str, raw: &str, place: Place, found: &mut HashSet<usize>) {
    if let Some(members) = members(raw) {
        // A constraint or affinity that tests a secret contains that secret.
        let is_target = |key: &str| key.to_lowercase().ends_with("target");
        let has_secret =
            members.iter().any(|(key, value)| is_target(key) && names_secret_meta(value.get()));
        for (key, value) in members {
            if !(has_secret && is_target(&key)) || names_secret_meta(value.get()) {
                find_shown(text, value.get(), place.enter(&key), found);
            }
        }
    } else if let Some(elements) = elements(raw) {
        elements.iter().for_each(|element| find_shown(text, element.get(), place, found));
    } else if place.is_shown() {
        found.insert(range_in(text, raw).start);
    }
}

fn node(file: &Span, raw: &str) -> Node {
    let span = file.part(raw);
    if let Some(members) = members(raw) {
        let entries = members.into_iter().map(|(key, value)| (key, node(file, value.get())));
        Node::new(entries.collect::<Entries>(), &span)
    } else if let Some(elements) = elements(raw) {
        Node::new(elements.iter().map(|item| node(file, item.get())).collect::<Vec<_>>(), &span)
    } else {
        Node::from_json(serde_json::from_str(raw).unwrap_or_default(), &span)
    }
}

/// The job in a document, which may wrap it in `{"Job": …}`.
pub fn job(document: &Node, problems: &mut Vec<Problem>) -> Outcome<Node> {
    let job = member(document, "Job").unwrap_or(document);
    if ["TaskGroups", "ID", "Name"].iter().any(|key| member(job, key).is_some()) {
        return Ok(block(job, &schema::JOB, problems));
    }
    Err(match document.get("job") {
        Some(job) => {
            Problem::new(ProblemKind::Unsupported, &job.span, "this is HCL in JSON syntax")
                .help("convert the file with Nomad: `nomad job run -output FILE | nclu lint -`")
        }
        None => Problem::invalid(&document.span, "this JSON holds no job").help(
            "use the JSON that `nomad job run -output` prints, which has \"ID\" and \
                \"TaskGroups\"",
        ),
    })
}

/// Nomad ignores the letter case of JSON keys, and treats null as unset.
fn member<'a>(object: &'a Node, key: &str) -> Option<&'a Node> {
    let mut set = object.entries().filter(|(_, node)| node.value != Value::Null);
    set.find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, node)| node)
}

fn block(object: &Node, shape: &Shape, problems: &mut Vec<Problem>) -> Node {
    let mut block = object.derive(Entries::new());
    for key in shape.label.into_iter().chain(API_ONLY) {
        member(object, key).into_iter().for_each(|node| block.insert(key, node.clone()));
    }
    for &(_, key, kind) in shape.fields {
        if let Some(written) = member(object, key) {
            let value = field(written, kind, problems).unwrap_or_else(|wanted| {
                let found = convert::describe(&written.value);
                let message = format!("\"{key}\" must be {wanted}, not {found}");
                problems.push(*Problem::invalid(&written.span, message));
                written.derive(Value::Unknown)
            });
            block.insert(key, value);
        }
    }
    block
}

/// Unlike HCL values, JSON values are never converted. The error names the expected type.
fn field(node: &Node, kind: Kind, problems: &mut Vec<Problem>) -> Result<Node, &'static str> {
    let each = |test: fn(&Node) -> bool| node.children().all(test);
    let (objects, texts) = (each(|n| n.as_map().is_some()), each(|n| n.as_text().is_some()));
    let (list, map) = (matches!(node.value, Value::List(_)), node.as_map().is_some());
    let (fits, wanted) = match kind {
        Kind::Text => (node.as_text().is_some(), "a string"),
        Kind::Bool => (matches!(node.value, Value::Bool(_)), "true or false"),
        Kind::Integer | Kind::Number => (node.to_json().is_i64(), "a whole number"),
        Kind::Duration => (node.to_json().is_i64(), "a number of nanoseconds"),
        Kind::Texts => (list && texts, "a list of strings"),
        Kind::Integers => (list && each(|n| n.to_json().is_i64()), "a list of numbers"),
        Kind::Map | Kind::MapBlock | Kind::MapOrBlock => (map && texts, "an object of strings"),
        Kind::ListsBlock | Kind::FreeBlock | Kind::Block(_) => (map, "an object"),
        Kind::Blocks(_) => (list && objects, "a list of objects"),
        Kind::Keyed(_) => (map && objects, "an object of objects"),
    };
    Ok(match kind {
        _ if !fits => return Err(wanted),
        Kind::Block(shape) => block(node, shape, problems),
        Kind::Blocks(shape) => {
            node.derive(node.children().map(|n| block(n, shape, problems)).collect::<Vec<_>>())
        }
        Kind::Keyed(shape) => {
            let blocks = node.entries().map(|(key, n)| (key.clone(), block(n, shape, problems)));
            node.derive(blocks.collect::<Entries>())
        }
        _ => node.clone(),
    })
}
