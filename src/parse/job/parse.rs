//! Parses HCL 2 text to a syntax tree, and explains syntax errors.

use std::ops::Range;
use std::sync::LazyLock;

use hcl::edit::parser::{Error, parse_body};
use hcl::edit::structure::Body;
use regex::Regex;

use super::outline::{Opened, Opening, Outline, open_at_end, outline};
use super::privacy::{Place, private_values};
use super::problem::{Outcome, Problem, ProblemKind};
use super::span::{Span, range_in};
use crate::parse::agent;
use crate::text::secret::{names_secret_meta, pattern};

pub const HCL1_HELP: &str = "Nomad reads HCL 1 jobs only with -hcl1, up to version 1.8. With \
    those versions, check the unchanged job with `nomad job run -hcl1 -output FILE | nclu lint -`";

/// The file's body and its span. `place` decides which of the file's values may be shown.
pub fn parse(name: &str, bytes: &[u8], place: Place) -> Outcome<(Body, Span)> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let text = &*String::from_utf8_lossy(bytes);
    let Outline { comments, unclosed } = outline(text);
    let parsed = parse_allowing_repeated_keys(text);
    // Unlike Nomad, hcl-edit lets a string continue past the end of its line, so hcl-edit fails
    // later or not at all.
    if let Some(quote) = unclosed.as_ref().filter(|opening| opening.what == Opened::Quote)
        && parsed.as_ref().err().is_none_or(|error| {
            text[quote.mark.end..]
                .find('\n')
                .is_some_and(|end| quote.mark.end + end < error.location().offset())
        })
    {
        return Err(never_closed(name, text, quote, place));
    }
    let body = parsed.map_err(|error| syntax_problem(name, text, &error, unclosed, place))?;
    // Nomad accepts any bytes in a comment.
    let in_comment = |at: &usize| {
        comments.get(comments.partition_point(|it| it.end <= *at)).is_some_and(|it| it.contains(at))
    };
    let invalid = replaced_offsets(bytes).find(|at| !in_comment(at));
    let file = Span::of_file(name, text, [private_values(&body, place), comments].concat());
    match invalid {
        Some(at) => Err(not_utf8(&file.at(at..text.ceil_char_boundary(at + 1)))),
        None => Ok((body, file)),
    }
}

/// Where `from_utf8_lossy` puts a replacement character in the text of these bytes.
fn replaced_offsets(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let chunks = bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty());
    chunks.scan(0, |next, chunk| {
        let at = *next + chunk.valid().len();
        *next = at + char::REPLACEMENT_CHARACTER.len_utf8();
        Some(at)
    })
}

fn not_utf8(at: &Span) -> Box<Problem> {
    Problem::invalid(at, "the file is not UTF-8 text").help("save the file as UTF-8")
}

/// In `{ a = 1, a = 2 }`, Nomad uses the later key, but hcl-edit rejects the object. So a repeated
/// key is renamed for the parser only. The evaluator takes keys from the original text.
fn parse_allowing_repeated_keys(text: &str) -> Result<Body, Error> {
    let mut parsed = parse_body(text);
    let mut renamed = None;
    for letter in ('A'..='Z').chain('a'..='z') {
        let Err(error) = &parsed else { break };
        let at = error.location().offset();
        let at = at + usize::from(text.as_bytes().get(at) == Some(&b'"'));
        let plain = text.as_bytes().get(at).is_some_and(u8::is_ascii_alphanumeric);
        if !plain || !error.message().contains("redefined object key") {
            break;
        }
        let renamed = renamed.get_or_insert_with(|| text.to_owned());
        renamed.replace_range(at..=at, &letter.to_string());
        parsed = parse_body(renamed);
    }
    parsed
}

fn never_closed(
    name: &str,
    text: &str,
    Opening { what, mark, .. }: &Opening,
    top: Place,
) -> Box<Problem> {
    let start = text[..mark.start].rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    let around = |r: Range<usize>| [r.start..r.end.min(mark.start), r.start.max(mark.end)..r.end];
    let private = private_ranges(text, line, top).into_iter().flat_map(around).collect();
    let here = Span::of_file(name, text, private).at(mark.clone());
    let (noun, help) = match what {
        Opened::Quote => (
            "string".into(),
            "close the string on this line. For several lines, use a heredoc".into(),
        ),
        Opened::Heredoc => {
            ("heredoc".into(), "end the heredoc with its marker, alone on a line".into())
        }
        Opened::Bracket(closer) => {
            (format!("`{}`", here.text()), format!("add the closing `{}`", char::from(*closer)))
        }
    };
    Problem::invalid(&here, format!("this {noun} is never closed")).help(help)
}

fn syntax_problem(
    name: &str,
    text: &str,
    error: &Error,
    unclosed: Option<Opening>,
    top: Place,
) -> Box<Problem> {
    static OPEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|[^$%])([$%]\{[^}]*)$"));
    static QUOTED_KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^\s*"[^"]*"\s*[={]"#));
    static TEMPLATED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^[^"]*(\[\[[- .]|\{\{|\{%|<%)"#));
    let at = text.floor_char_boundary(error.location().offset());
    let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    let file = Span::of_file(name, text, private_ranges(text, line, top));
    let here = file.at(at..text.ceil_char_boundary(at + 1));
    let reason = error.message();
    if text.contains('\0') {
        return not_utf8(&here);
    }
    if !text.contains('\n') && text.contains('\r') {
        return Problem::invalid(&here, "its lines end in CR alone")
            .help("save the file with LF or CRLF line endings");
    }
    if let Some(character) =
        here.text().chars().find(|c| !c.is_ascii_graphic() && !c.is_ascii_whitespace())
    {
        let message =
            format!("the character U+{:04X} cannot stand outside a string", u32::from(character));
        return Problem::invalid(&here, message)
            .help("replace the character with a plain space, quote or dash");
    }
    if reason.contains("at most") || reason.contains("redefined object key") {
        return Problem::new(ProblemKind::Unsupported, &here, reason);
    }
    if let Some(open) = OPEN.captures(&text[start..at]).and_then(|found| found.get(1)) {
        let (from, marker) = (start + open.start(), &open.as_str()[..2]);
        let escaped = format!("{}{marker}", &marker[..1]);
        // Show the name, but not a shell default such as the `b` in `${A:-b}`.
        let in_name = |c: char| c.is_alphanumeric() || "_.".contains(c);
        let rest = open.as_str()[2..].trim_start_matches(in_name);
        let name_part = from..at - rest.len();
        let around = |r: Range<usize>| {
            [r.start..r.end.min(name_part.start), r.start.max(name_part.end)..r.end]
        };
        let private = private_ranges(text, line, top).into_iter().flat_map(around).collect();
        let file = Span::of_file(name, text, private);
        let message = format!("`{marker}` starts an HCL expression, and what follows is not one");
        let help = format!("if the text is meant for a shell or the task, write `{escaped}`");
        let mut problem = Problem::invalid(&file.at(from..from + 2), message).help(help);
        problem.replacement = Some(escaped);
        return problem;
    }
    if reason.contains("redefined attribute") {
        return Problem::invalid(&here, "this key is set twice in its block")
            .help("remove one of the two lines that set the key");
    }
    if TEMPLATED.is_match(line) {
        return Problem::invalid(&here, "this is a template for a job, not yet a job")
            .help("render the template first, and pipe the result into `nclu lint -`");
    }
    if let Some(opening) = unclosed.filter(|opening| opening.mark.start <= start + line.len()) {
        return never_closed(name, text, &opening, top);
    }
    if QUOTED_KEY.is_match(line) {
        let help = "remove the quotes, or write the block as a map: `env = { \"a.b\" = 1 }`";
        return Problem::invalid(&here, "a quoted key is HCL 1, and Nomad reads jobs as HCL 2")
            .help(format!("{help}. {HCL1_HELP}"));
    }
    if agent::parse(name, text).is_ok() {
        let message = format!("this is HCL 1, and Nomad reads jobs as HCL 2: {reason}");
        return Problem::invalid(&here, message)
            .help(format!("rewrite this line in HCL 2. {HCL1_HELP}"));
    }
    Problem::invalid(&here, format!("this is not valid HCL: {reason}"))
}

/// The private ranges of a line that does not parse. Only the key is shown, and its value too if
/// the key is harmless in the enclosing blocks.
fn private_ranges(text: &str, line: &str, top: Place) -> Vec<Range<usize>> {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^\s*(?:"?([\w.-]+)"?\s*=|([\w-]+)(?:\s+"[\w.-]*")*\s*\{)"#));
    static VALUE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#""(?:[^"\\]|\\.)*"?|[^\s\[\]{}(),="]+"#));
    // Up to a comment, an object or another key.
    static OWN_VALUE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^(?:"(?:[^"\\]|\\.)*"|\$\{|\{\{|[^"={\#/<])*"#));
    let place = place_after(&text[..range_in(text, line).start], top);
    // In a heredoc or a comment, what looks like a key is text.
    let key = KEY.captures(line).filter(|_| place.is_some());
    let mut shown = key.as_ref().map_or(0, |key| key[0].len());
    let place = match key.map(|key| key.get(1).map(|name| name.as_str())) {
        Some(Some("value" | "attribute")) if names_secret_meta(text) => None,
        Some(name) => place.zip(name).map(|(place, name)| place.enter(name)),
        None => place,
    };
    if place.is_some_and(Place::is_shown) {
        shown += OWN_VALUE.find(&line[shown..]).map_or(0, |value| value.end());
    }
    VALUE.find_iter(&line[shown..]).map(|value| range_in(text, value.as_str())).collect()
}

/// The place of the line after this text, from the keys of the open brackets.
fn place_after(text: &str, top: Place) -> Option<Place> {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?:^|[\s{])(?:dynamic\s+"([\w-]+)"|([\w-]+)(?:\s+"[^"]*")*(?:\s*=)?)\s*$"#)
    });
    open_at_end(text)?.iter().try_fold(top, |place, opening| {
        let Opened::Bracket(_) = opening.what else { return None };
        let line = text[..opening.mark.start].rsplit('\n').next()?;
        let key = HEADER.captures(line).and_then(|found| found.get(1).or(found.get(2)));
        Some(match key.map(|key| place.enter(key.as_str())) {
            Some(Place::Keyed(shape)) => Place::Block(shape),
            place => place.unwrap_or(Place::Private),
        })
    })
}
