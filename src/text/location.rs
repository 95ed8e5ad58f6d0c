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
        let start = self.text.floor_char_boundary(span.start);
        let line = self.line_starts.partition_point(|&at| at <= start);
        let from = self.line_starts[line - 1];
        let text = self.text[from..].lines().next().unwrap_or_default();
        let end = self.text.floor_char_boundary(span.end.min(from + text.len())).max(start);
        Location {
            file: self.file.clone(),
            line,
            column: self.text[from..start].chars().count() + 1,
            width: self.text[start..end].chars().count().max(1),
            text: secret::mask_line(text),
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
    fn a_range_past_the_end_points_at_the_end() {
        assert_eq!(Source::new("a.hcl", "a = 1\n").locate(90..99).line, 2);
    }
}
