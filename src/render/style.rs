//! Colour and line breaking for the terminal. The output stream drops colour where it is unwanted.

use std::fmt::Display;

use itertools::Itertools;
use owo_colors::Style;
use unicode_width::UnicodeWidthStr;

use crate::finding::Severity;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GUTTER: Style = Style::new().blue().bold();
pub const GOOD: Style = Style::new().green().bold();
pub const HELP: Style = Style::new().cyan().bold();

pub fn of(severity: Severity) -> Style {
    match severity {
        Severity::Error => Style::new().red().bold(),
        Severity::Warning => Style::new().yellow().bold(),
        Severity::Note => HELP,
    }
}

pub fn paint(style: Style, text: impl Display) -> String {
    style.style(text).to_string()
}

/// Wraps text that starts at column `start`. Later lines start at column `indent`.
pub fn wrap(text: &str, start: usize, indent: usize, width: usize) -> String {
    let (mut out, mut column) = (String::new(), start);
    for (index, word) in text.split(' ').enumerate() {
        let length = word.width();
        if index > 0 && column + 1 + length > width {
            out.extend(["\n", &" ".repeat(indent)]);
            column = indent;
        } else if index > 0 {
            out.push(' ');
            column += 1;
        }
        out.push_str(word);
        column += length;
    }
    out
}

/// Wraps a line at its ` · ` separators, and inside a part only if the part is too long.
pub fn wrap_parts(text: &str, width: usize) -> String {
    let lines = text.split(" · ").map(str::to_owned).coalesce(|line, part| {
        let joined = format!("{line} · {part}");
        if joined.width() <= width { Ok(joined) } else { Err((line, part)) }
    });
    lines.map(|line| wrap(&line, 0, 0, width)).join("\n")
}
