//! Takes the secrets out of a parsed file, so that it can be stored and shown.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Document, Item, Value};
use crate::syntax::secret::{self, MASK};

/// Keys under which anything may be a credential, whatever it is called.
const OPAQUE: [&str; 6] = ["args", "body", "env", "header", "headers", "script"];
/// Keys that only sound secret.
const HARMLESS: [&str; 5] = [
    "authoritative_region",
    "auto_encrypt",
    "allow_unauthenticated",
    "authorization",
    "encrypt_verify_incoming",
];

pub fn document(mut document: Document) -> Document {
    document.items.iter_mut().for_each(|each| item(each, false));
    document
}

/// Whether whatever lies under this key is left out.
pub fn hides(key: &str) -> bool {
    let among = |keys: &[&str]| keys.iter().any(|known| known.eq_ignore_ascii_case(key));
    among(&OPAQUE) || secret::looks_secret(key) && !among(&HARMLESS)
}

/// A string without the passwords and query strings of its URLs, or the keys of a cloud auto-join.
pub fn text(text: &str) -> String {
    static URL: LazyLock<Regex> =
        LazyLock::new(|| secret::pattern(r"(://)[^/\s]*(@)|(://[^\s?]*\?)\S+"));
    static PAIR: LazyLock<Regex> =
        LazyLock::new(|| secret::pattern(r#"([\w.-]+)=("[^"]*"|[^\s,;]+)"#));
    if !text.contains(['=', '@', '?']) {
        return text.to_owned();
    }
    let text = URL.replace_all(text, format!("${{1}}${{3}}{MASK}${{2}}"));
    let pair =
        |c: &Captures| if hides(&c[1]) { format!("{}={MASK}", &c[1]) } else { c[0].to_owned() };
    PAIR.replace_all(&text, pair).into_owned()
}

/// A line that did not parse. Where its values start and end is unknown, so any doubt hides them all.
pub(super) fn unparsed_line(path: &[String], line: &str) -> String {
    let words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
    let doubtful = path.iter().map(String::as_str).chain(words).any(hides) || text(line) != line;
    let from = match doubtful {
        true => line
            .split(['=', ':'])
            .next()
            .filter(|key| is_key(key) && *key != line)
            .map_or(0, str::len),
        false => [" #", " //"]
            .iter()
            .filter_map(|comment| line.find(comment))
            .min()
            .unwrap_or(line.len()),
    };
    [&line[..from], &stars(&line[from..])].concat()
}

fn is_key(text: &str) -> bool {
    text.trim().trim_matches('"').chars().all(|c| c.is_ascii_lowercase() || c == '_')
}

fn item(item: &mut Item, inside_secret: bool) {
    // A block may be called "token-service" without its contents being secret.
    let named = matches!(item.key(), "host_network" | "host_volume" | "plugin");
    let keys = item.keys.iter().enumerate().filter(|(index, _)| !(named && *index == 1));
    let secret = inside_secret || keys.into_iter().any(|(_, key)| hides(key));
    if value(&mut item.value, secret) {
        let line = &item.at.text;
        let keys_end = line.char_indices().nth(item.at.column - 1 + item.at.width);
        let (keys, value) = line.split_at(keys_end.map_or(line.len(), |(at, _)| at));
        item.at.text = [keys, &stars(value)].concat();
    }
}

/// Says whether the item's own line needs masking too.
fn value(value: &mut Value, secret: bool) -> bool {
    match value {
        Value::Null | Value::Bool(_) | Value::Secret => false,
        Value::String(written) if written.is_empty() => false,
        Value::String(_) | Value::Number(_) if secret => {
            *value = Value::Secret;
            true
        }
        Value::Number(_) => false,
        Value::String(written) => {
            let masked = text(written);
            std::mem::replace(written, masked) != *written
        }
        Value::List(all) => all.iter_mut().fold(false, |any, each| self::value(each, secret) | any),
        Value::Object(all) => {
            all.iter_mut().for_each(|each| item(each, secret));
            false
        }
    }
}

fn stars(text: &str) -> String {
    text.chars().map(|c| if " \t\"=:,[]{}#".contains(c) { c } else { '*' }).collect()
}
