//! Removes the secrets from a parsed file, so that the file can be stored and shown.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::flags::Flag;
use super::keys::{Guess, Key, Kind};
use super::{Document, Item, Value};
use crate::text::secret;
use crate::text::secret::MASK;

/// Keys under which any value may be a credential, whatever its name.
const OPAQUE: &str = "add_headers args body circonus_submission_url env header headers script \
    script_args scriptargs";
/// Keys whose names look secret, but whose values are not.
const HARMLESS: &str =
    "acl_token_gc_threshold allow_unauthenticated authoritative_region auto_encrypt";

/// Stands for a gossip key that the agents cannot decode. The key itself is not stored.
pub const NOT_BASE64: &str = "******** (not base64)";

/// `table` holds the keys of the agent that the document is for.
pub fn document(mut document: Document, table: &Key) -> Document {
    let top = Place { table, block: Some(table), at_label: false, secret: false, is_free: false };
    document.items.iter_mut().for_each(|each| item(each, top));
    document
}

pub fn flag(Flag { name, value }: Flag) -> Flag {
    let masked = |value: String| match value.split_once(':') {
        _ if hides(&name.replace('-', "_")) => MASK.to_owned(),
        Some((key, _)) if name == "node-meta" && hides(key) => format!("{key}:{MASK}"),
        Some((key, label)) if name == "node-meta" => format!("{key}:{}", self::label(key, label)),
        // `-node` is the node's name.
        _ => text(if name == "node" { "name" } else { &name }, &value),
    };
    Flag { value: value.map(masked), name }
}

/// Whether every value under this key is masked.
pub fn hides(key: &str) -> bool {
    let among = |keys: &str| keys.split(' ').any(|known| known.eq_ignore_ascii_case(key));
    among(OPAQUE) || secret::looks_secret(key) && !among(HARMLESS)
}

/// Masks the secrets inside a key's string, such as the credentials of a cloud auto-join.
pub fn text(key: &str, text: &str) -> String {
    static USER: LazyLock<Regex> = LazyLock::new(|| secret::pattern(r"(://|^[^/\s:]+:)[^/\s]+@"));
    static QUERY: LazyLock<Regex> = LazyLock::new(|| secret::pattern(r"(://[^\s?]*\?)\S+"));
    static PAIR: LazyLock<Regex> =
        LazyLock::new(|| secret::pattern(r#"([\w.-]+)=("[^"]*"|[^\s,;]+)"#));
    if !text.contains(['=', '@', '?']) {
        return secret::mask_value(key, text);
    }
    let text = USER.replace_all(text, format!("${{1}}{MASK}@"));
    let text = QUERY.replace_all(&text, format!("${{1}}{MASK}"));
    let pair =
        |c: &Captures| if hides(&c[1]) { format!("{}={MASK}", &c[1]) } else { c[0].to_owned() };
    secret::mask_value(key, &PAIR.replace_all(&text, pair))
}

/// Like [`text`], for a key that the operator chooses, as in `meta` and a plugin's `config`.
pub fn label(key: &str, label: &str) -> String {
    match secret::mask_label(key, label) {
        dropped if dropped == MASK => dropped,
        _ => text(key, label),
    }
}

/// Masks a line that did not parse. The bounds of its values are unknown, so all values are masked
/// if any of them may be secret.
pub(super) fn unparsed_line(path: &[String], line: &str) -> String {
    let words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
    let misspelled =
        |word| ["token", "encrypt"].iter().any(|key| strsim::osa_distance(word, key) < 2);
    let may_be_secret = text("", line) != line
        || path.iter().map(String::as_str).chain(words).any(|word| hides(word) || misspelled(word));
    let from = match may_be_secret {
        true => line
            .split(['=', ':'])
            .next()
            .filter(|key| is_key(key) && *key != line)
            .map_or(0, str::len),
        false => ["#", " //", "/*"]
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

/// Where in a document a value is.
#[derive(Clone, Copy)]
struct Place<'a> {
    table: &'a Key,
    /// `None` where the operator chooses the keys.
    block: Option<&'a Key>,
    at_label: bool,
    secret: bool,
    /// Whether the operator chose the last key.
    is_free: bool,
}

impl Place<'_> {
    fn enter(self, name: &str) -> Self {
        if self.at_label {
            return Self { at_label: false, ..self };
        }
        let known = self.block.and_then(|block| block.child(name));
        // A misspelled `encrypt` still contains the gossip key.
        let unknown = self.block.filter(|_| known.is_none() && !self.secret);
        let may_be_secret = unknown.is_some_and(|block| match self.table.guess(block, name) {
            Guess::Misspelled(meant) => {
                hides(&meant) || block.child(&meant).is_some_and(|key| !key.children.is_empty())
            }
            Guess::Misplaced(homes) => homes.iter().flat_map(|home| home.split('.')).any(hides),
            Guess::OtherRelease(_) | Guess::Dotted | Guess::Unknown => true,
        });
        Self {
            block: known.filter(|key| key.kind == Kind::Block),
            at_label: known.is_some_and(|key| key.labelled),
            secret: self.secret || may_be_secret || hides(name),
            is_free: known.is_none(),
            ..self
        }
    }
}

fn item(item: &mut Item, outside: Place) {
    let mut place = item.keys.iter().fold(outside, |place, key| place.enter(key));
    // In a block without a label, a key is in the label's position.
    place.secret |=
        outside.at_label && !matches!(item.value, Value::Object(_)) && hides(item.key());
    if value(item.keys.last().map_or("", String::as_str), &mut item.value, place) {
        let line = &item.at.text;
        let keys_end = line.char_indices().nth(item.at.column - 1 + item.at.width);
        let (keys, value) = line.split_at(keys_end.map_or(line.len(), |(at, _)| at));
        item.at.text = [keys, &stars(value)].concat();
    }
}

/// Masks a value, and returns whether the item's own line needs masking too.
fn value(key: &str, value: &mut Value, place: Place) -> bool {
    match value {
        Value::Null | Value::Bool(_) | Value::Secret => false,
        Value::String(written) if written.is_empty() => false,
        Value::String(written) if key == "encrypt" && !place.is_free && !is_base64(written) => {
            *written = NOT_BASE64.into();
            true
        }
        Value::String(_) | Value::Number(_) if place.secret => {
            *value = Value::Secret;
            true
        }
        Value::Number(_) => false,
        Value::String(written) => {
            let masked = if place.is_free { label(key, written) } else { text(key, written) };
            std::mem::replace(written, masked) != *written
        }
        Value::List(all) => {
            all.iter_mut().fold(false, |any, each| self::value(key, each, place) | any)
        }
        Value::Object(all) => {
            all.iter_mut().for_each(|each| item(each, place));
            false
        }
    }
}

/// As Go decodes base64: with padding, and ignoring line breaks.
fn is_base64(text: &str) -> bool {
    static BASE64: LazyLock<Regex> = LazyLock::new(|| secret::pattern("^[A-Za-z0-9+/]*={0,2}$"));
    let text = text.replace(['\r', '\n'], "");
    text.len().is_multiple_of(4) && BASE64.is_match(&text)
}

fn stars(text: &str) -> String {
    text.chars().map(|c| if " \t\"=:,[]{}#".contains(c) { c } else { '*' }).collect()
}
