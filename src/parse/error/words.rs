//! The words that errors are made of.
//!
//! `words.txt` holds the vocabulary of the errors of Nomad, Consul, Vault, Docker, Go and libc, so
//! that an error without a row in the table can still be read. Add no word that only a user would
//! choose, such as `admin`, `changeme` or `test`.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::table::ROWS;

/// Whether the word is listed: as written, capitalized, or in upper case.
pub fn is_known(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let phrases = ROWS.iter().flat_map(|(_, phrase)| phrase.split([' ', ':', '^', '*']));
        let listed = include_str!("words.txt").split_ascii_whitespace();
        listed.chain(phrases).filter(|word| !word.is_empty()).collect()
    });
    let has_usual_case =
        || !word.chars().skip(1).any(char::is_uppercase) || !word.contains(char::is_lowercase);
    WORDS.contains(word) || (has_usual_case() && WORDS.contains(word.to_ascii_lowercase().as_str()))
}

/// Whether this word alone is an error, as `EOF` is.
pub fn is_error(word: &str) -> bool {
    ROWS.iter().any(|(_, phrase)| phrase.eq_ignore_ascii_case(word))
}
