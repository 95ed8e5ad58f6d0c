//! HCL 1's strings, heredocs and numbers.

use super::Value;
use super::cursor::{Cursor, Parsed};

pub fn string(cursor: &mut Cursor) -> Parsed<String> {
    let start = cursor.here;
    cursor.bump();
    let mut bytes = Vec::new();
    // Inside `${ }` everything is plain text: quotes, escapes and line breaks too.
    let mut braces = 0_usize;
    loop {
        let before = cursor.here;
        match cursor.bump() {
            Some('"') if braces == 0 => return Ok(String::from_utf8_lossy(&bytes).into_owned()),
            Some('\\') if braces == 0 => {
                let escaped = escape(cursor);
                let message = "unknown escape: write a backslash as \\\\";
                bytes.extend(escaped.map_or_else(|| cursor.fail_at(before, message), Ok)?);
                continue;
            }
            Some('$') if braces == 0 && cursor.eat("{") => braces = 1,
            Some('{') if braces > 0 => braces += 1,
            Some('}') if braces > 0 => braces -= 1,
            Some(c) if c != '\n' || braces > 0 => {}
            _ => return cursor.fail_at(start, "this string is never closed"),
        }
        bytes.extend(cursor.since(before).bytes());
    }
}

fn escape(cursor: &mut Cursor) -> Option<Vec<u8>> {
    let byte = |code: u32| Some(vec![u8::try_from(code).ok()?]);
    let character = |code: u32| Some(char::from_u32(code)?.to_string().into_bytes());
    if cursor.peek()?.is_digit(8) {
        return byte(code(cursor, 3, 8)?);
    }
    match cursor.bump()? {
        'x' => byte(code(cursor, 2, 16)?),
        'u' => character(code(cursor, 4, 16)?),
        'U' => character(code(cursor, 8, 16)?),
        letter => Some(vec![b"\x07\x08\x0c\n\r\t\x0b\\\""["abfnrtv\\\"".find(letter)?]]),
    }
}

fn code(cursor: &mut Cursor, digits: usize, radix: u32) -> Option<u32> {
    (0..digits).try_fold(0, |code, _| Some(code * radix + cursor.bump()?.to_digit(radix)?))
}

pub fn heredoc(cursor: &mut Cursor) -> Parsed<String> {
    let start = cursor.here;
    cursor.eat("<<");
    let indented = cursor.eat("-");
    let marker = cursor.take_while(|c| c.is_alphanumeric() || c == '_');
    if marker.is_empty() || !(cursor.eat("\n") || cursor.eat("\r\n")) {
        return cursor.fail_at(start, "a heredoc opens with <<MARKER and a line break");
    }
    let mut lines = Vec::new();
    let indent = loop {
        let line = cursor.take_while(|c| c != '\n').trim_end_matches('\r');
        if !cursor.eat("\n") {
            let message = "this heredoc never ends: its marker needs a line of its own, and a \
                line break after it";
            return cursor.fail_at(start, message);
        }
        match line.strip_suffix(marker).filter(|indent| indent.trim().is_empty()) {
            Some(indent) => break indent,
            None => lines.push(line),
        }
    };
    let cut = indented && lines.iter().all(|line| line.starts_with(indent));
    let body = lines.iter().flat_map(|line| [&line[if cut { indent.len() } else { 0 }..], "\n"]);
    Ok(body.chain([if indented { "" } else { indent }]).collect())
}

pub fn number(cursor: &mut Cursor) -> Parsed<Value> {
    let start = cursor.here;
    let digits = |cursor: &mut Cursor| _ = cursor.take_while(|c| c.is_ascii_digit());
    cursor.eat("-");
    if cursor.eat("0x") || cursor.eat("0X") {
        cursor.take_while(|c| c.is_ascii_hexdigit());
    } else {
        digits(cursor);
        if cursor.eat(".") {
            digits(cursor);
        }
        if cursor.eat("e") || cursor.eat("E") {
            _ = cursor.eat("-") || cursor.eat("+");
            digits(cursor);
        }
    }
    let spelling = cursor.since(start);
    let valid = Value::integer(spelling).is_some() || spelling.parse::<f64>().is_ok();
    // `5s` and `10.0.0.1` are the common mistakes. The only input that HCL 1 accepts and this check
    // rejects is of the form `a = 1b = 2`.
    match valid && !cursor.peek().is_some_and(|c| c.is_alphabetic() || c == '.') {
        true => Ok(Value::Number(spelling.to_owned())),
        false => cursor.fail_at(start, "this is no number: put it in double quotes"),
    }
}
