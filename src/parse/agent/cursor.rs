//! A position in the text, and the size limits. Both grammars use them.

use super::{Item, LARGEST_FILE, SyntaxError, Value, mask};
use crate::text::location::Location;

const MAX_DEPTH: usize = 32;
/// A minified file is one long line, of which only the start is quoted.
const MAX_QUOTE_WIDTH: usize = 240;

pub type Parsed<T> = Result<T, SyntaxError>;

#[derive(Clone, Copy)]
pub struct Mark {
    offset: usize,
    line: usize,
    column: usize,
}

pub struct Cursor<'a> {
    file: &'a str,
    text: &'a str,
    pub here: Mark,
    /// The enclosing keys, which decide whether the line of an error may be quoted.
    pub path: Vec<String>,
    /// Where each enclosing item starts, and its text up to its `{` or `[`.
    headers: Vec<(Mark, &'a str)>,
    depth: usize,
    pub unread: Option<SyntaxError>,
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a str, text: &'a str) -> Parsed<Self> {
        let here = Mark { offset: 0, line: 1, column: 1 };
        let (path, headers) = Default::default();
        let mut cursor = Self { file, text, here, path, headers, depth: 0, unread: None };
        if text.len() > LARGEST_FILE {
            return cursor.fail(format!("the file is larger than {} MiB", LARGEST_FILE >> 20));
        }
        if text.starts_with('\u{feff}') {
            return cursor.fail("the file starts with a byte order mark: save it without one");
        }
        if text.contains('\0') {
            cursor.take_while(|c| c != '\0');
            return cursor.fail("the file holds a zero byte: save it as UTF-8");
        }
        Ok(cursor)
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.here.offset..]
    }

    pub fn since(&self, mark: Mark) -> &'a str {
        &self.text[mark.offset..self.here.offset]
    }

    pub fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub fn bump(&mut self) -> Option<char> {
        let c = self.peek()?;
        let Mark { offset, line, column } = self.here;
        let (line, column) = if c == '\n' { (line + 1, 1) } else { (line, column + 1) };
        self.here = Mark { offset: offset + c.len_utf8(), line, column };
        Some(c)
    }

    pub fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().starts_with(expected);
        if found {
            expected.chars().for_each(|_| _ = self.bump());
        }
        found
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let start = self.here;
        while self.peek().is_some_and(&wanted) {
            self.bump();
        }
        self.since(start)
    }

    pub fn skip_spaces(&mut self) {
        self.take_while(|c| matches!(c, ' ' | '\t' | '\r' | '\n'));
    }

    /// Reads a list or an object, one level deeper.
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth.max(self.path.len()) >= MAX_DEPTH {
            return self.fail(format!("nested more than {MAX_DEPTH} levels deep"));
        }
        self.depth += 1;
        let inner = read(self);
        self.depth -= 1;
        inner
    }

    /// Reads the value that starts here, for the keys that were written between two marks.
    pub fn item(
        &mut self,
        keys: Vec<String>,
        (start, end): (Mark, Mark),
        read: impl FnOnce(&mut Self) -> Parsed<Value>,
    ) -> Parsed<Item> {
        let (opening, outer) = (self.here, self.path.len());
        self.path.extend(keys.iter().cloned());
        let header = &self.text[start.offset..self.text.ceil_char_boundary(opening.offset + 1)];
        self.headers.push((start, header));
        let value = read(self)?;
        self.headers.pop();
        self.path.truncate(outer);

        let plain = |value: &Value| !matches!(value, Value::Object(_) | Value::List(_));
        let whole = match &value {
            Value::List(all) => opening.line == self.here.line && all.iter().all(plain),
            other => plain(other),
        };
        let own = if whole { self.since(start) } else { header };
        let mut quote = Vec::new();
        let parents = self.headers.iter().copied().filter(|(mark, _)| mark.line == start.line);
        for (mark, text) in parents.chain([(start, own)]) {
            quote.resize((mark.column - 1).min(MAX_QUOTE_WIDTH), ' ');
            quote.extend(first_line(text).chars().take(MAX_QUOTE_WIDTH - quote.len()));
        }
        let quote = String::from_iter(quote);
        let width = first_line(&self.text[start.offset..end.offset]).chars().count();
        Ok(Item { keys, value, at: self.locate(start, width, quote.trim_end().to_owned()) })
    }

    pub fn fail<T>(&self, message: impl Into<String>) -> Parsed<T> {
        self.fail_at(self.here, message)
    }

    pub fn fail_at<T>(&self, mark: Mark, message: impl Into<String>) -> Parsed<T> {
        Err(self.error_at(mark, message))
    }

    pub fn error_at(&self, mark: Mark, message: impl Into<String>) -> SyntaxError {
        let from = self.text[..mark.offset].rfind('\n').map_or(0, |at| at + 1);
        let line: String = first_line(&self.text[from..]).chars().take(MAX_QUOTE_WIDTH).collect();
        SyntaxError {
            message: message.into(),
            at: self.locate(mark, 1, mask::unparsed_line(&self.path, &line)),
        }
    }

    fn locate(&self, mark: Mark, width: usize, text: String) -> Location {
        Location {
            file: self.file.to_owned(),
            line: mark.line,
            column: mark.column,
            width,
            text,
            skipped: 0,
        }
    }
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}
