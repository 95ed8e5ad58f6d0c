//! The grammar of HCL 1, in which line breaks mean nothing and there are no expressions.

use super::cursor::{Cursor, Parsed};
use super::{Document, Item, Value, literal};

pub fn parse(mut cursor: Cursor) -> Parsed<Document> {
    let items = items(&mut cursor)?;
    match cursor.peek() {
        None => Ok(Document { items, strict_json: false, unread: cursor.unread }),
        Some(_) => cursor.fail("this } closes no block"),
    }
}

fn items(cursor: &mut Cursor) -> Parsed<Vec<Item>> {
    let mut items = Vec::new();
    while !matches!(next(cursor)?, None | Some('}')) {
        items.extend(item(cursor)?);
        next(cursor)?;
        cursor.eat(",");
    }
    Ok(items)
}

/// Returns `None` for a `key =` at the end of the file, which HCL 1 drops.
fn item(cursor: &mut Cursor) -> Parsed<Option<Item>> {
    let (start, mut end) = (cursor.here, cursor.here);
    let mut keys = Vec::new();
    loop {
        match (next(cursor)?, keys.len()) {
            (Some('"'), _) => keys.push(literal::string(cursor)?),
            (Some(c), _) if starts_word(c) => keys.push(word(cursor).to_owned()),
            (Some('{'), 1..) => break,
            (Some('='), 1) => {
                cursor.bump();
                match next(cursor)? {
                    Some(_) => break,
                    None => return Ok(None),
                }
            }
            (Some(':'), 1) => return cursor.fail("HCL 1 assigns with =, not with a colon"),
            (Some('{'), 0) => {
                return cursor.fail(
                    "a block needs a key, and JSON may have nothing before its first {, not even \
                        a comment",
                );
            }
            (Some(c), 0) => {
                return cursor.fail(format!("expected a key, which cannot start with {c:?}"));
            }
            _ => return cursor.fail_at(start, "expected = or { after this key"),
        }
        end = cursor.here;
    }
    cursor.item(keys, (start, end), value).map(Some)
}

fn value(cursor: &mut Cursor) -> Parsed<Value> {
    let start = cursor.here;
    match cursor.peek() {
        Some('{') => cursor.nested(object),
        Some('[') => cursor.nested(list),
        Some('"') => literal::string(cursor).map(Value::String),
        Some('<') => literal::heredoc(cursor).map(Value::String),
        Some('0'..='9' | '-' | '.') => literal::number(cursor),
        Some('\'' | '“' | '”') => cursor.fail("a string needs plain double quotes"),
        Some(c) if starts_word(c) => match word(cursor) {
            "true" => Ok(Value::Bool(true)),
            "false" => Ok(Value::Bool(false)),
            _ => cursor.fail_at(
                start,
                "HCL 1 has no bare words or expressions: put text in double quotes",
            ),
        },
        _ => cursor.fail("expected a value"),
    }
}

fn object(cursor: &mut Cursor) -> Parsed<Value> {
    let start = cursor.here;
    cursor.bump();
    let items = items(cursor)?;
    match cursor.eat("}") {
        true => Ok(Value::Object(items)),
        false => cursor.fail_at(start, super::UNCLOSED_BLOCK),
    }
}

fn list(cursor: &mut Cursor) -> Parsed<Value> {
    let start = cursor.here;
    cursor.bump();
    let (mut values, mut separated) = (Vec::new(), true);
    while next(cursor)?.is_some() {
        if cursor.eat("]") {
            return Ok(Value::List(values));
        }
        let comma = cursor.eat(",");
        match (comma, separated) {
            (true, _) => {}
            (false, true) => values.push(value(cursor)?),
            (false, false) => return cursor.fail("expected a comma or ] before this"),
        }
        separated = comma;
    }
    cursor.fail_at(start, "this list is never closed")
}

/// Moves to the next character that is neither blank nor in a comment.
fn next(cursor: &mut Cursor) -> Parsed<Option<char>> {
    loop {
        cursor.skip_spaces();
        let start = cursor.here;
        if cursor.eat("#") || cursor.eat("//") {
            if cursor.take_while(|c| c != '\n').trim_end().contains('\r') && cursor.unread.is_none()
            {
                let message = "the lines end in a carriage return alone, so HCL 1 takes those \
                    after this comment for part of it";
                cursor.unread = Some(cursor.error_at(start, message));
            }
        } else if cursor.eat("/*") {
            while !cursor.eat("*/") {
                if cursor.bump().is_none() {
                    return cursor.fail_at(start, "this comment is never closed");
                }
            }
        } else if cursor.peek().is_some_and(char::is_whitespace) {
            return cursor.fail("this is no plain space, though it looks like one");
        } else {
            return Ok(cursor.peek());
        }
    }
}

fn starts_word(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

fn word<'a>(cursor: &mut Cursor<'a>) -> &'a str {
    cursor.take_while(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.'))
}
