//! JSON, either standard or as HCL 1 reads it.

use super::cursor::{Cursor, Mark, Parsed};
use super::{Document, Item, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Strict,
    /// Allows a trailing comma, and ends the document where a comma is missing in an object.
    Hcl,
}

struct Reader {
    dialect: Dialect,
    stopped_at: Option<Mark>,
}

pub fn parse(mut cursor: Cursor, dialect: Dialect) -> Parsed<Document> {
    let mut reader = Reader { dialect, stopped_at: None };
    if next(&mut cursor) != Some('{') {
        return unexpected(&cursor, "the { that opens a JSON file");
    }
    let items = reader.object(&mut cursor)?;
    let message = "a comma is missing before this, or a } comes too early, and HCL 1 takes that \
        for the end of the file";
    let unread = next(&mut cursor).map(|_| cursor.error_at(cursor.here, message));
    let strict_json = dialect == Dialect::Strict;
    if strict_json && unread.is_some() {
        return unexpected(&cursor, "the end of the file");
    }
    let items = if strict_json { items } else { items.into_iter().flat_map(flatten).collect() };
    Ok(Document { items, strict_json, unread })
}

impl Reader {
    fn object(&mut self, cursor: &mut Cursor) -> Parsed<Vec<Item>> {
        cursor.bump();
        let mut items = Vec::new();
        loop {
            if next(cursor) == Some('}') && (items.is_empty() || self.dialect == Dialect::Hcl) {
                cursor.bump();
                return Ok(items);
            }
            items.push(self.item(cursor)?);
            next(cursor);
            if self.stopped_at.is_some() || cursor.eat("}") {
                return Ok(items);
            }
            if !cursor.eat(",") {
                let comment = matches!(cursor.peek(), Some('#' | '/'));
                if self.dialect == Dialect::Strict || comment {
                    return unexpected(cursor, "a comma or }");
                }
                self.stopped_at = Some(cursor.here);
                return Ok(items);
            }
        }
    }

    fn item(&mut self, cursor: &mut Cursor) -> Parsed<Item> {
        let start = cursor.here;
        let key = match cursor.peek() {
            Some('"') => self.string(cursor)?,
            Some('}') => return cursor.fail("JSON allows no comma before this }"),
            _ => return unexpected(cursor, "a key in double quotes"),
        };
        let end = cursor.here;
        next(cursor);
        if !cursor.eat(":") {
            return unexpected(cursor, "a colon");
        }
        next(cursor);
        cursor.item(vec![key], (start, end), |cursor| self.value(cursor))
    }

    fn value(&mut self, cursor: &mut Cursor) -> Parsed<Value> {
        let start = cursor.here;
        match cursor.peek() {
            Some('{') => cursor.nested(|cursor| self.object(cursor)).map(Value::Object),
            Some('[') => cursor.nested(|cursor| self.list(cursor)).map(Value::List),
            Some('"') => self.string(cursor).map(Value::String),
            _ => match cursor.take_while(|c| c.is_alphanumeric() || matches!(c, '-' | '+' | '.')) {
                "" => unexpected(cursor, "a value"),
                "null" => Ok(Value::Null),
                "true" => Ok(Value::Bool(true)),
                "false" => Ok(Value::Bool(false)),
                word if word.parse::<serde_json::Number>().is_ok() => {
                    Ok(Value::Number(word.into()))
                }
                _ => cursor.fail_at(start, "this is no JSON value: put text in double quotes"),
            },
        }
    }

    fn list(&mut self, cursor: &mut Cursor) -> Parsed<Vec<Value>> {
        cursor.bump();
        let mut values = Vec::new();
        loop {
            if next(cursor) == Some(']') {
                if self.dialect == Dialect::Strict && !values.is_empty() {
                    return cursor.fail("JSON allows no comma before this ]");
                }
                cursor.bump();
                return Ok(values);
            }
            values.push(self.value(cursor)?);
            if let Some(mark) = self.stopped_at {
                return cursor.fail_at(mark, "expected a comma or }");
            }
            next(cursor);
            if cursor.eat("]") {
                return Ok(values);
            }
            if !cursor.eat(",") && self.dialect == Dialect::Strict {
                return unexpected(cursor, "a comma or ]");
            }
        }
    }

    fn string(&self, cursor: &mut Cursor) -> Parsed<String> {
        let start = cursor.here;
        cursor.bump();
        loop {
            match cursor.bump() {
                Some('"') => break,
                Some('\\') if self.dialect == Dialect::Hcl && cursor.peek() == Some('/') => {
                    return cursor.fail("HCL 1's JSON has no escape for a slash: write it plain");
                }
                Some('\\') => _ = cursor.bump(),
                None | Some('\n') => return cursor.fail_at(start, "this string is never closed"),
                Some(_) => {}
            }
        }
        let message = "this string holds an unknown escape or a control character";
        serde_json::from_str(cursor.since(start)).or_else(|_| cursor.fail_at(start, message))
    }
}

fn next(cursor: &mut Cursor) -> Option<char> {
    cursor.skip_spaces();
    cursor.peek()
}

fn unexpected<T>(cursor: &Cursor, expected: &str) -> Parsed<T> {
    match cursor.peek() {
        Some('#' | '/') => cursor.fail("JSON has no comments"),
        Some(_) => cursor.fail(format!("expected {expected}")),
        None => cursor.fail(format!("the file ends where {expected} should follow")),
    }
}

/// HCL 1 reads a list of objects as repeated blocks, and an object of objects as labels.
fn flatten(item: Item) -> Vec<Item> {
    let is_object = |value: &Value| matches!(value, Value::Object(_));
    let Item { keys, value, at } = item;
    match value {
        Value::List(all) if !all.is_empty() && all.iter().all(is_object) => {
            let block = |value| Item { keys: keys.clone(), value, at: at.clone() };
            all.into_iter().map(block).flat_map(flatten).collect()
        }
        Value::Object(all) if !all.is_empty() && all.iter().all(|item| is_object(&item.value)) => {
            let labelled = |inner: Item| Item { keys: [&keys[..], &inner.keys].concat(), ..inner };
            all.into_iter().map(labelled).flat_map(flatten).collect()
        }
        Value::Object(all) => {
            vec![Item {
                keys,
                value: Value::Object(all.into_iter().flat_map(flatten).collect()),
                at,
            }]
        }
        value => vec![Item { keys, value, at }],
    }
}
