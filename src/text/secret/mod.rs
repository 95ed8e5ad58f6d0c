//! Recognizes secrets in keys, lines and messages, so that they are dropped when they are read.

mod form;
mod value;

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

pub use value::{
    is_cloud_meta, is_masked, is_unknown, mask_label, mask_line, mask_tags, mask_value, may_hold,
    names_secret_meta, same, tokens_in,
};

/// The placeholder for a value that is set but not shown.
pub const MASK: &str = "********";

/// Patterns that identify a secret by its format alone. The group that matches is the secret.
const SHAPES: &[&str] = &[
    // After a colon, digits and a slash are a port and a path.
    r#"://[^/ :@"]*:([^ /"]+|[^ "0-9/][^ "]*)@"#,
    r#"://([^/ :@"]+)@"#,
    r"^[^ :/]+:([^ /]+)@[^ ]+:[0-9]+$",
    r#":([^ :"]+)@(?:tcp|unix)\("#,
    r#"/[^ ?"]*\?([[:word:].%-]+=[^ "]*)"#,
    // A query string that a job appends to an interpolated address.
    r#"[}"][?&]([[:word:].%-]+=[^ "]*)"#,
    r"(?:[Bb]earer|[:=] ?Basic) ([[:word:].~+/=-]{8,})",
    r#"(?:[Tt]oken|Secret ?ID) "?([[:xdigit:]]{8}-[[:xdigit:]-]{27})"#,
    r"(?-u:\b)(hv[sbr]\.[[:word:]-]{20,}|eyJ[[:word:]-]+\.[[:word:].-]+)",
    r"PRIVATE KEY-----(.+)",
];

const QUOTED: &str = r#""(?:[^"\\]|\\.)*"?"#;

/// Compiles a pattern that is written in the source.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("patterns in the source are valid")
}

/// Whether a key's name suggests that its value is a secret.
pub fn looks_secret(key: &str) -> bool {
    const ANYWHERE: &str = "token|secret|passw|passphrase|pwd|credential|encrypt|licen[sc]e|\
        auth|webhook|(private|api|access)[_-]?key";
    const LAST_WORD: &str = "key|psk|jwt|dsn|signature";
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!("(?-u)[a-z]Key$|(?i){ANYWHERE}|(pass|pw)$|(^|[._-])({LAST_WORD})$"))
    });
    static ONLY_REFERS_TO_SECRET: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            "(?i-u)[._-](file|path|dir|method|ttl|policy|enabled|version)$",
            "|(author|bypass|compass)$"
        ))
    });
    SECRET.is_match(key) && !ONLY_REFERS_TO_SECRET.is_match(key)
}

/// Masks the passwords and secret parameters of the URLs that a sentence quotes.
pub fn mask_urls(text: &str) -> String {
    static SECRET: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(://[^/ :@"]*:)[^ /"]+(@)|([?&]([[:word:].-]+)=)[^\s"&]+"#));
    let mask = |found: &Captures| match found.get(4) {
        Some(key) if !looks_secret(key.as_str()) && key.as_str() != "sig" => found[0].to_owned(),
        Some(_) => format!("{}{MASK}", &found[3]),
        None => format!("{}{MASK}@", &found[1]),
    };
    SECRET.replace_all(text, mask).into_owned()
}

/// The ranges of the secret values. `is_secret` gets a key's name, the key with its separator, and
/// the value.
fn values(
    text: &str,
    key: &Regex,
    value: &Regex,
    is_secret: impl Fn(&str, &str, &str) -> bool,
) -> Vec<Range<usize>> {
    /// Enough bytes to classify a value, so that a long line is not read again for each of its
    /// keys.
    const PREFIX_LENGTH: usize = 64;
    let mut found: Vec<Range<usize>> = Vec::new();
    for captures in key.captures_iter(text) {
        let start = captures.get_match().end();
        let rest = &text[start..];
        let is_new = found.last().is_none_or(|last| last.end <= start);
        let prefix = value.find(&rest[..rest.floor_char_boundary(PREFIX_LENGTH)]);
        if is_new
            && prefix.is_some_and(|prefix| is_secret(&captures[1], &captures[0], prefix.as_str()))
        {
            found.extend(value.find(rest).map(|value| start..start + value.end()));
        }
    }
    found
}

/// Replaces these secrets, and the secrets that are recognized by their format.
fn replace(text: &str, mut secrets: Vec<Range<usize>>, mask: impl Fn(&str) -> String) -> String {
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| pattern(&SHAPES.join("|")));
    let shaped =
        SHAPE.captures_iter(text).filter_map(|groups| groups.iter().skip(1).flatten().next());
    secrets.extend(shaped.map(|secret| secret.range()));
    secrets.sort_by_key(|secret| secret.start);
    let (mut masked, mut done) = (String::new(), 0);
    for secret in secrets {
        if secret.end > done {
            let start = secret.start.max(done);
            masked += &text[done..start];
            masked += &mask(&text[start..secret.end]);
            done = secret.end;
        }
    }
    masked + &text[done..]
}

#[cfg(test)]
mod tests;
