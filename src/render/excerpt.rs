//! A line of a file, with a mark under the text that a finding is about.

use annotate_snippets::{AnnotationKind, Group, Level, Patch, Renderer, Snippet};

use crate::finding::{Evidence, Severity};
use crate::text::location::Location;

pub fn render(at: &Location, seen: &Evidence, severity: Severity, width: usize) -> String {
    let byte = |column: usize| at.text.char_indices().nth(column).map_or(at.text.len(), |it| it.0);
    let start = at.offset();
    let marked = byte(start)..byte(start.saturating_add(at.width));
    let level = match severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::HELP,
    };
    let label = Some(&seen.text).filter(|text| !text.is_empty());
    let mark = AnnotationKind::Primary.span(marked.clone()).label(label);
    let line = Snippet::source(&at.text).line_start(at.line).path(&at.file).annotation(mark);
    let mut group = Group::with_level(level).element(line);

    // An edit is shown as two whole lines, so it is left out if the line is too long.
    let (before, after) = (&at.text[..marked.start], &at.text[marked.end..]);
    let corrected = seen.corrected.as_ref().filter(|line| line.len() < 2 * width);
    if let Some(new) = corrected.and_then(|line| line.strip_prefix(before)?.strip_suffix(after)) {
        let edit = Snippet::source(&at.text).line_start(at.line).patch(Patch::new(marked, new));
        group = group.element(edit);
    }
    Renderer::styled().term_width(width).render(&[group])
}
