//! Agent configuration and ACL policies as written: HCL 1 and JSON.

mod cursor;
pub mod flags;
mod hcl;
mod json;
pub mod keys;
mod literal;
pub mod mask;

use serde::{Deserialize, Serialize};

use crate::text::location::Location;

/// Much larger than any real configuration file.
pub const LARGEST_FILE: usize = 4 << 20;

/// The message of a [`SyntaxError`] at a `{` without a `}`.
pub const UNCLOSED_BLOCK: &str = "this block is never closed";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Document {
    pub items: Vec<Item>,
    /// Whether the file was read as standard JSON, and not as HCL 1.
    #[serde(default)]
    pub strict_json: bool,
    /// A mistake that makes HCL 1 skip part of the file without an error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unread: Option<SyntaxError>,
}

/// `key = value` or `key "label" { … }`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// The key, then its labels.
    pub keys: Vec<String>,
    pub value: Value,
    /// Underlines the keys. The text has this item and its parents' keys, but no other items and no
    /// comments.
    pub at: Location,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Value {
    Null,
    Bool(bool),
    /// The number as it is written, because `010` in a string field stays `010`.
    Number(String),
    String(String),
    /// A string or number that is set, but that nclu did not store.
    Secret,
    List(Vec<Value>),
    Object(Vec<Item>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SyntaxError {
    /// Do not reword: this becomes the subject's `part`, which baselines store byte for byte.
    pub message: String,
    pub at: Location,
}

/// Reads HCL 1, or its JSON form if the text opens with `{`. Secrets are still in the result.
pub fn parse(file: &str, text: &str) -> Result<Document, SyntaxError> {
    let cursor = cursor::Cursor::new(file, text)?;
    match text.trim_start().starts_with('{') {
        true => json::parse(cursor, json::Dialect::Hcl),
        false => hcl::parse(cursor),
    }
}

/// Like [`parse`], for a file's bytes. HCL 1 rejects invalid UTF-8, even in a comment.
pub fn parse_bytes(file: &str, bytes: &[u8]) -> Result<Document, SyntaxError> {
    let Some(chunk) = bytes.utf8_chunks().next() else { return Ok(Document::default()) };
    if chunk.invalid().is_empty() {
        return parse(file, chunk.valid());
    }
    let mut cursor = cursor::Cursor::new(file, chunk.valid())?;
    cursor.take_while(|_| true);
    cursor.fail("the file is not UTF-8 from here on: save it as UTF-8")
}

/// Reads standard JSON, as Consul reads a `.json` file.
pub fn parse_strict_json(file: &str, text: &str) -> Result<Document, SyntaxError> {
    json::parse(cursor::Cursor::new(file, text)?, json::Dialect::Strict)
}

impl Item {
    pub fn key(&self) -> &str {
        self.keys.first().map_or("", String::as_str)
    }

    /// The items of a block. Any other value has none.
    pub fn items(&self) -> &[Item] {
        match &self.value {
            Value::Object(items) => items,
            _ => &[],
        }
    }

    /// The items inside, whether they are written with labels, as an object or as a list.
    pub fn children(&self) -> Vec<Item> {
        let items = |value| if let Value::Object(items) = value { items } else { Vec::new() };
        self.inner().into_list().into_iter().flat_map(items).collect()
    }

    /// The value of the first key, with labels read as nesting: `a "b" { … }` contains `b { … }`.
    pub fn inner(&self) -> Value {
        match self.keys.get(1..) {
            None | Some([]) => self.value.clone(),
            Some(labels) => Value::Object(vec![Item { keys: labels.to_vec(), ..self.clone() }]),
        }
    }
}

impl Value {
    /// A single value counts as a list of one.
    pub fn into_list(self) -> Vec<Value> {
        if let Value::List(values) = self { values } else { vec![self] }
    }

    /// Parses an integer such as `17`, `0x11` or `021`.
    pub fn integer(spelling: &str) -> Option<i64> {
        let digits = spelling.strip_prefix(['-', '+']).unwrap_or(spelling);
        let (digits, radix) = match digits.as_bytes() {
            [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
            [b'0', _, ..] => (&digits[1..], 8),
            _ => (digits, 10),
        };
        let size =
            i64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with(['-', '+']));
        size.map(|size| if spelling.starts_with('-') { -size } else { size })
    }
}

#[cfg(test)]
mod tests;
