//! A range of a job file, and how to show it without the secrets around it.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::text::location::{Location, Source};
use crate::text::secret;

struct File {
    source: Source,
    private: Vec<Range<usize>>,
}

#[derive(Clone)]
pub struct Span {
    file: Arc<File>,
    range: Range<usize>,
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.locate())
    }
}

impl Span {
    /// A whole file. The `private` ranges are masked when a line is shown.
    pub fn of_file(name: &str, text: &str, private: Vec<Range<usize>>) -> Self {
        let file = Arc::new(File { source: Source::new(name, text), private });
        Self { file, range: 0..text.len() }
    }

    pub fn of_private_file(name: &str, text: &str) -> Self {
        Self::of_file(name, text, std::iter::once(0..text.len()).collect())
    }

    /// Another range of the same file.
    pub fn at(&self, range: Range<usize>) -> Self {
        Self { file: self.file.clone(), range }
    }

    pub fn whole_file(&self) -> Self {
        self.at(0..self.file.source.text.len())
    }

    pub fn of(&self, syntax: &impl hcl::edit::Span) -> Self {
        self.at(syntax.span().unwrap_or(self.range.clone()))
    }

    /// The span of a slice of this span's text.
    pub fn part(&self, slice: &str) -> Self {
        self.at(range_in(&self.file.source.text, slice))
    }

    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    pub fn file_name(&self) -> &str {
        &self.file.source.file
    }

    pub fn text(&self) -> &str {
        self.file.source.text.get(self.range.clone()).unwrap_or_default()
    }

    /// Finds `needle` in this span. Prefers a quoted match, then a whole word.
    pub fn find(&self, needle: &str) -> Option<Self> {
        let text = Some(self.text()).filter(|_| !needle.is_empty())?;
        let in_word = |c: char| c.is_alphanumeric() || "_-".contains(c);
        let rank = |found: &Range<usize>| {
            let (before, after) = (&text[..found.start], &text[found.end..]);
            let quoted = before.ends_with('"') && after.starts_with(['"', '\\']);
            (!quoted, before.ends_with(in_word) || after.starts_with(in_word))
        };
        let spellings = [needle.to_owned(), needle.replace('"', "\\\"")];
        let matches = spellings.iter().flat_map(|spelling| text.match_indices(spelling.as_str()));
        let best = matches.map(|(at, found)| at..at + found.len()).min_by_key(rank)?;
        Some(self.at(self.range.start + best.start..self.range.start + best.end))
    }

    /// The first line, with everything private masked.
    pub fn locate(&self) -> Location {
        self.locate_showing(&[])
    }

    /// Like `locate`, for a span that is known to be harmless although it may be in a template or
    /// in `env`. The enclosing template action is shown too, up to its first string.
    pub fn reveal(&self) -> Location {
        static ACTION: LazyLock<Regex> = LazyLock::new(|| secret::pattern(r"\{\{.*?\}\}"));
        // Matches everything from the first quote, so that an escape or `}}` inside a string cannot
        // expose the string.
        static STRING: LazyLock<Regex> =
            LazyLock::new(|| secret::pattern(r#"(["`]|/\*).*[^\s}-]"#));
        let from = self.line_start();
        let line = self.file.source.text[from..].lines().next().unwrap_or_default();
        let mut actions = ACTION.find_iter(line);
        let mut shown = vec![self.range.clone()];
        if let Some(action) = actions.find(|a| a.range().contains(&(self.range.start - from))) {
            let code = STRING.split(action.as_str());
            shown.extend(code.map(|code| range_in(&self.file.source.text, code)));
        }
        self.locate_showing(&shown)
    }

    fn line_start(&self) -> usize {
        let text = &self.file.source.text;
        text[..text.floor_char_boundary(self.range.start)].rfind('\n').map_or(0, |at| at + 1)
    }

    fn locate_showing(&self, shown: &[Range<usize>]) -> Location {
        let first = self.text().lines().next().unwrap_or_default();
        let header = first.strip_suffix(" {").unwrap_or(first);
        let start = self.range.start;
        let (source, marked) = (&self.file.source, start..start + header.len());
        let excerpt = source.excerpt(marked.clone());
        let mut location = source.locate_in(excerpt.clone(), marked);
        let (from, line) = (excerpt.start, &source.text[excerpt]);
        let mut hidden = vec![false; line.len()];
        let overlaps = |range: &&Range<usize>| range.end > from && range.start < from + line.len();
        let marks = self.file.private.iter().filter(overlaps).map(|range| (range, true));
        for (range, hide) in marks.chain(shown.iter().map(|range| (range, false))) {
            let in_line = |at: usize| at.saturating_sub(from).min(line.len());
            hidden[in_line(range.start)..in_line(range.end.max(range.start))].fill(hide);
        }
        let mask = |(c, (at, _)): (char, (usize, char))| {
            if hidden[at] && !matches!(c, ' ' | '\t' | '"') { '*' } else { c }
        };
        location.text = location.text.chars().zip(line.char_indices()).map(mask).collect();
        location
    }
}

/// The range of `part` in `whole`. `part` must be a slice of `whole`.
pub fn range_in(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr() as usize - whole.as_ptr() as usize;
    start..start + part.len()
}
