//! Secrets that are recognized by their format, whatever the name of their key.

use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::pattern;

/// Keys and hashes with a well-known prefix. Most of them also look random, but not all.
const MARKED: &[&str] = &[
    r"(?s)PRIVATE KEY(?: BLOCK)?-----(.+)",
    r"(?-u:\b)((?:gh[opsur]_|github_pat_|glpat-|xox[a-z]-|[rs]k_(?:live|test)_)[[:word:]-]{10,})",
    r"(?-u:\b)((?:hv[sbr]\.|AIza|AGE-SECRET-KEY-)[[:word:]-]{20,}|A[KS]IA[A-Z0-9]{16})",
    r"(?-u:\b)(eyJ[[:word:]-]+\.[[:word:].-]+)",
    r"(\$(?:apr1|2[aby]|[156]|argon2id?)\$[[:word:]$./+=,]{8,})",
];

/// The keys and hashes in a text that have a well-known prefix.
pub(super) fn marked(text: &str) -> impl Iterator<Item = Range<usize>> {
    static MARK: LazyLock<Regex> = LazyLock::new(|| pattern(&MARKED.join("|")));
    MARK.captures_iter(text).filter_map(|all| Some(all.iter().skip(1).flatten().next()?.range()))
}

/// The words that look randomly generated. `key` is the key of the whole text.
///
/// A random word in lower case may also be an ID, a commit or part of a hostname. The word is kept
/// if its key or the text around it suggests that.
pub(super) fn random_words(key: &str, text: &str) -> Vec<Range<usize>> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Za-z0-9+/_-]{16,}={0,2}"));
    let is_secret = |word: &regex::Match| {
        let before =
            &text[text.floor_char_boundary(word.start().saturating_sub(200))..word.start()];
        let (after, word) = (&text[word.end()..], word.as_str());
        let runs = || word.split(|c: char| !c.is_ascii_alphanumeric());
        if is_in_path(before, word) {
            return runs().any(|run| run.len() >= 20 && is_mixed_random(run));
        }
        let is_in_host =
            after.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
        is_base64(word, after)
            || is_mixed_random(word)
            || runs().any(is_mixed_random)
            || (has_uuid(word) || runs().any(is_one_case_random))
                && !(is_in_host || names_an_id(key) || names_an_id(key_at_end(before)))
    };
    WORD.find_iter(text).filter(is_secret).map(|word| word.range()).collect()
}

/// For each URL, the rest of its path from the first segment that may be a token.
pub(super) fn url_paths(text: &str) -> impl Iterator<Item = Range<usize>> {
    static URL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"://[^\s/"'`]+/([^\s"'`\\?]+)"#));
    let is_token = |run: &str| {
        let has = |kind: fn(&u8) -> bool| run.as_bytes().iter().any(kind);
        let capitals = run.bytes().filter(u8::is_ascii_uppercase).count();
        run.len() >= 10 && (has(u8::is_ascii_digit) || capitals > 3)
    };
    URL.captures_iter(text).filter_map(move |url| {
        let (whole, path) = (url.get_match(), url.get(1)?);
        let mut start = path.start();
        for step in path.as_str().split('/') {
            let is_name = step.starts_with("${");
            let follows_hook = text[whole.start()..start].contains("hook");
            let mut runs = step.split(|c: char| !c.is_ascii_alphanumeric());
            if !is_name && !step.is_empty() && (follows_hook || runs.any(is_token)) {
                return Some(start..path.end());
            }
            start += step.len() + 1;
        }
        None
    })
}

fn is_in_path(before: &str, word: &str) -> bool {
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(\.{0,2}|~|\$\{[^}]*\})/[A-Za-z.][a-z0-9._-]*(/|$)"));
    let start = before.rsplit([' ', '"', '\'', '=', ':', ',']).next().unwrap_or_default();
    !word.contains(['+', '=']) && PATH.is_match(&[start, word].concat())
}

fn key_at_end(text: &str) -> &str {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"([[:word:].-]+)["'\\ ]*[=:][ "'\[\\]*$"#));
    KEY.captures(text).and_then(|found| found.get(1)).map_or("", |key| key.as_str())
}

fn names_an_id(key: &str) -> bool {
    const ENDINGS: &str = "ids?|name|namespace|class|sha[0-9]*|commit|version|rev|revision|ref|\
        hash|digest|checksum|fingerprint|image|serial|release|build|source|^value|^rtarget";
    static ID: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?i-u)({ENDINGS})$")));
    ID.is_match(key)
}

/// Nomad's and Consul's tokens have this form.
fn has_uuid(word: &str) -> bool {
    static UUID: LazyLock<Regex> =
        LazyLock::new(|| pattern("[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}"));
    UUID.is_match(word)
}

/// An `=` that is followed by a value is not base64 padding.
fn is_base64(word: &str, after: &str) -> bool {
    word.ends_with('=')
        && word.len().is_multiple_of(4)
        && !word.contains(['_', '-'])
        && word.bytes().filter(u8::is_ascii_uppercase).count() > 3
        && after.chars().next().is_none_or(|next| " \t\r\n\",;\\".contains(next))
}

/// How often the word switches between digits, lowercase letters and capitals. A capital that
/// starts a word does not count.
fn changes(word: &str) -> usize {
    let differ = |(a, b): &(u8, u8)| {
        a.is_ascii_alphanumeric()
            && b.is_ascii_alphanumeric()
            && (a.is_ascii_digit() != b.is_ascii_digit()
                || a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    word.bytes().tuple_windows().filter(differ).count()
}

fn is_mixed_random(word: &str) -> bool {
    static SYLLABLES: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Z]?[a-z]{2,}"));
    let count = |kind: fn(&u8) -> bool| word.bytes().filter(kind).count();
    let length = count(u8::is_ascii_alphanumeric);
    if length < 16 || count(u8::is_ascii_uppercase) < 2 || count(u8::is_ascii_lowercase) < 2 {
        return false;
    }
    let syllables = SYLLABLES.find_iter(word).map(|found| found.as_str());
    let readable = syllables
        .filter(|syllable| syllable.to_lowercase().contains(['a', 'e', 'i', 'o', 'u', 'y']));
    let is_long_run = length == word.len() && length >= 32 && count(u8::is_ascii_digit) > 2;
    // A name has a separator after each of its words.
    let is_name = (word.len() - length) * 6 > length;
    is_long_run
        || !is_name
            && changes(word) * 6 >= length
            && readable.map(str::len).sum::<usize>() * 10 < length * 7
}

/// The IDs of cloud machines, such as `i-0a1b2c3d4e5f60718`, are shorter.
fn is_one_case_random(run: &str) -> bool {
    let is_hex = run.len() >= 24 && run.bytes().all(|c| c.is_ascii_hexdigit());
    is_hex || run.len() >= 20 && changes(run) * 5 >= run.len() && run.contains(char::is_numeric)
}
