//! Lists, counts and durations in a sentence.

use std::fmt::Display;

use jiff::SignedDuration;

/// `a`, `a and b`, `a, b, c and 12 more`.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 4;
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > SHOWN + 1 {
        let more = items.split_off(SHOWN).len();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        None => "none".to_owned(),
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

/// `1 node`, `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `45 s`, `12 min`, `20 h`, `3 days`.
pub fn duration(span: SignedDuration) -> String {
    match span.as_secs().unsigned_abs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// Escapes the control and text-direction characters in text from the cluster, so that the text
/// cannot change what a terminal shows.
pub fn plain(text: impl Display) -> String {
    let needs_escape = |c: char| {
        c.is_control()
            || matches!(c, '\u{200e}' | '\u{200f}')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let text = text.to_string();
    if !text.contains(needs_escape) {
        return text;
    }
    text.chars()
        .map(|c| if needs_escape(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// `10.0.0.2:80`, `[fd00::2]:80`, or the host alone where there is no port.
pub fn socket(host: &str, port: i64) -> String {
    match port {
        0 => host.to_owned(),
        _ if host.contains(':') => format!("[{host}]:{port}"),
        _ => format!("{host}:{port}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_lists_are_cut() {
        assert_eq!(list(1..=3), "1, 2 and 3");
        assert_eq!(list(1..=400), "1, 2, 3, 4 and 396 more");
    }

    #[test]
    fn control_characters_and_line_breaks_are_escaped() {
        assert_eq!(plain("é\u{1b}[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
    }
}
