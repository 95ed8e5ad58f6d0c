//! Finds the comments and unclosed delimiters in HCL 2 text. The parser reports neither location.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::secret::pattern;

#[derive(Default)]
pub struct Outline {
    /// The text of each comment, without its opening marker.
    pub comments: Vec<Range<usize>>,
    pub unclosed: Option<Opening>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opened {
    Quote,
    Heredoc,
    /// A bracket, with the character that closes it.
    Bracket(u8),
}

#[derive(Clone)]
pub struct Opening {
    pub what: Opened,
    pub mark: Range<usize>,
    indent: usize,
}

struct Scanner<'t> {
    text: &'t str,
    at: usize,
    /// The indentation of the current line.
    indent: usize,
    line_start: usize,
    open: Vec<Opening>,
    /// The first bracket whose closer is indented less than its opening line. That closer probably
    /// belongs to another bracket.
    mismatched: Option<Opening>,
    comments: Vec<Range<usize>>,
}

fn scan(text: &str) -> Scanner<'_> {
    let (at, indent, line_start, open, mismatched, comments) = Default::default();
    let mut scanner = Scanner { text, at, indent, line_start, open, mismatched, comments };
    while scanner.at < text.len() && scanner.step() {}
    scanner
}

/// The delimiters that are open at the end of a text, outermost first. `None` if the text ends in a
/// comment or is malformed.
pub fn open_at_end(text: &str) -> Option<Vec<Opening>> {
    let Scanner { open, comments, at, .. } = scan(text);
    (at >= text.len() && comments.last().is_none_or(|last| last.end < text.len())).then_some(open)
}

pub fn outline(text: &str) -> Outline {
    let Scanner { mut open, mismatched, comments, at, .. } = scan(text);
    let unclosed = open.pop().map(|last| match last.what {
        Opened::Bracket(_) if at >= text.len() => mismatched.unwrap_or(last),
        _ => last,
    });
    Outline { comments, unclosed }
}

impl Scanner<'_> {
    /// Advances the scanner. Returns false if the innermost delimiter can no longer be closed.
    fn step(&mut self) -> bool {
        let inside = self.open.last().map(|opening| opening.what);
        match (inside, &self.text.as_bytes()[self.at..]) {
            (Some(Opened::Quote), [b'\n', ..]) => return false,
            (_, [b'\n', ..]) => return self.next_line(),
            (Some(Opened::Quote), [b'\\', b'\\' | b'"', ..]) => self.at += 2,
            (Some(Opened::Quote), [b'"', ..]) => self.close(),
            (Some(Opened::Quote | Opened::Heredoc), rest) => match rest {
                [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => self.at += 3,
                [b'$' | b'%', b'{', ..] => self.open(Opened::Bracket(b'}'), 2),
                _ => self.at += 1,
            },
            (_, [b'"', ..]) => self.open(Opened::Quote, 1),
            (_, [b'{', ..]) => self.open(Opened::Bracket(b'}'), 1),
            (_, [b'[', ..]) => self.open(Opened::Bracket(b']'), 1),
            (_, [b'(', ..]) => self.open(Opened::Bracket(b')'), 1),
            (Some(Opened::Bracket(closer)), [found, ..]) if closer == *found => self.close(),
            (Some(_), [b'}', ..]) => return false,
            (_, [b'#', ..]) => self.comment(1, "\n"),
            (_, [b'/', b'/', ..]) => self.comment(2, "\n"),
            (_, [b'/', b'*', ..]) => self.comment(2, "*/"),
            (_, [b'<', b'<', ..]) => self.heredoc(),
            _ => self.at += 1,
        }
        true
    }

    fn open(&mut self, what: Opened, width: usize) {
        self.open.push(Opening { what, mark: self.at..self.at + width, indent: self.indent });
        self.at += width;
    }

    fn close(&mut self) {
        let starts_line = self.at == self.line_start + self.indent;
        let closed = self.open.pop().filter(|opening| starts_line && self.indent < opening.indent);
        self.mismatched = self.mismatched.take().or(closed);
        self.at += 1;
    }

    fn comment(&mut self, width: usize, end: &str) {
        let start = self.at + width;
        let length = self.text[start..].find(end).unwrap_or(self.text.len() - start);
        self.comments.push(start..start + length);
        self.at = start + length + end.trim().len();
    }

    fn heredoc(&mut self) {
        static MARK: LazyLock<Regex> = LazyLock::new(|| pattern(r"^<<-?[\w-]+"));
        match MARK.find(&self.text[self.at..]) {
            Some(mark) => self.open(Opened::Heredoc, mark.end()),
            None => self.at += 2,
        }
    }

    fn next_line(&mut self) -> bool {
        self.at += 1;
        let line = self.text[self.at..].lines().next().unwrap_or_default();
        (self.line_start, self.indent) = (self.at, line.len() - line.trim_start().len());
        let ends = |opening: &Opening| {
            let word = self.text[opening.mark.clone()].trim_start_matches(['<', '-']);
            opening.what == Opened::Heredoc && word == line.trim()
        };
        match &self.open[..] {
            [.., heredoc] if ends(heredoc) => drop(self.open.pop()),
            [.., heredoc, inner] if ends(heredoc) && inner.what != Opened::Heredoc => return false,
            _ => {}
        }
        true
    }
}
