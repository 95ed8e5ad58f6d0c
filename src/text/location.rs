//! A location in a file, with the one line that a report may show.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::secret;

#[derive(
    Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Location {
    pub file: String,
    /// From 1.
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    /// How many characters to underline.
    pub width: usize,
    /// The line, with secrets masked character for character so that columns still fit.
    pub text: String,
    /// How many characters of a very long line come before `text`. `column` counts them too.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub skipped: usize,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl Location {
    /// How many characters of `text` come before the underline.
    pub fn offset(&self) -> usize {
        self.column.saturating_sub(1).saturating_sub(self.skipped)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A file's text, indexed to turn byte ranges into locations.
#[derive(Clone, Debug)]
pub struct Source {
    pub file: String,
    pub text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(file: impl Into<String>, text: impl Into<String>) -> Self {
        let text = text.into();
        let breaks = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts = std::iter::once(0).chain(breaks).collect();
        Self { file: file.into(), text, line_starts }
    }

    /// The first line of a byte range.
    pub fn locate(&self, span: Range<usize>) -> Location {
        self.locate_in(self.line_at(span.start), span)
    }

    /// The bytes to show for a range: its first line, or a part of a very long line such as
    /// compact JSON. The part is cut at quotes, so that a secret is not cut and then missed.
    pub fn excerpt(&self, span: Range<usize>) -> Range<usize> {
        const LONG_LINE: usize = 1000;
        const CONTEXT: usize = 120;
        let line = self.line_at(span.start);
        if line.len() <= LONG_LINE {
            return line;
        }
        let inside = |at: usize| self.text.floor_char_boundary(at.clamp(line.start, line.end));
        let start = inside(span.start);
        let (first, last) = (inside(start.saturating_sub(CONTEXT)), inside(start + 2 * CONTEXT));
        let from = self.text[first..start].find('"').map_or(start, |at| first + at);
        let to = self.text[start..last].rfind('"').map(|at| start + at + 1);
        from..to.unwrap_or(inside(span.end).clamp(start, last))
    }

    fn line_number(&self, byte: usize) -> usize {
        self.line_starts.partition_point(|&at| at <= byte)
    }

    fn line_at(&self, byte: usize) -> Range<usize> {
        let from = self.line_starts[self.line_number(byte) - 1];
        from..from + self.text[from..].lines().next().map_or(0, str::len)
    }

    /// Like `locate`, but keeps only the `shown` bytes of the line.
    pub fn locate_in(&self, shown: Range<usize>, span: Range<usize>) -> Location {
        let start = self.text.floor_char_boundary(span.start);
        let line = self.line_number(start);
        let from = self.line_starts[line - 1];
        let end = self.text.floor_char_boundary(span.end.min(shown.end)).max(start);
        Location {
            file: self.file.clone(),
            line,
            column: self.text[from..start].chars().count() + 1,
            width: self.text[start..end].chars().count().max(1),
            skipped: self.text[from..shown.start].chars().count(),
            text: secret::mask_line(&self.text[shown]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_characters_and_stops_at_the_end_of_the_line() {
        let source = Source::new("a.hcl", "a = 1\r\né = [\r\n]\r\n");
        let found = source.locate(12..17);
        assert_eq!((found.line, found.column, found.width), (2, 5, 1));
        assert_eq!(found.text, "é = [");
    }

    #[test]
    fn an_excerpt_of_a_long_line_is_short_and_keeps_the_true_column() {
        let filler = "\"é\",".repeat(500);
        let source = Source::new("a.json", format!("[{filler}\"here\",{filler}0]"));
        let span = filler.len() + 2..filler.len() + 6;
        let found = source.locate_in(source.excerpt(span.clone()), span);
        let marked: String = found.text.chars().skip(found.offset()).take(found.width).collect();
        assert_eq!((found.column, marked.as_str()), (2003, "here"));
        assert!(found.text.len() < 400);
    }

    #[test]
    fn a_range_past_the_end_points_at_the_end() {
        assert_eq!(Source::new("a.hcl", "a = 1\n").locate(90..99).line, 2);
    }
}
