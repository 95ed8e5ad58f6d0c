//! Usage errors that do not repeat a token, key or password that was typed in the wrong place.

use std::path::Path;
use std::sync::LazyLock;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use itertools::Itertools;
use regex::Regex;

use crate::text::prose::plain;
use crate::text::secret;
use crate::text::secret::{MASK, pattern};

fn arguments() -> impl Iterator<Item = String> {
    std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned())
}

/// A message without the tokens and keys that the command line holds.
pub fn without_secrets(message: &str) -> String {
    static SECRETS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let mut found = Vec::new();
        for word in arguments().filter(|word| !Path::new(word).exists()) {
            for token in secret::tokens_in(&word).into_iter().map(str::trim) {
                // A message may quote a part of the token, or escape its punctuation.
                let parts = token.split(|c: char| !c.is_ascii_alphanumeric());
                found.extend(parts.filter(|part| part.len() >= 8).chain([token]).map(String::from));
            }
            let masked = secret::mask_value("", &word);
            found.extend((masked != word).then(|| word.trim().to_owned()));
        }
        found.into_iter().filter(|it| !it.is_empty()).sorted_by_key(String::len).rev().collect()
    });
    let hide = |text: String, it: &String| text.replace(it, MASK).replace(&plain(it), MASK);
    SECRETS.iter().fold(message.to_owned(), hide)
}

/// A name that ends in a commit hash, such as a review app's, does not count as a token.
pub fn is_token(name: &str) -> bool {
    const UUID_LENGTH: usize = 36;
    let may_be_token = name.len() == UUID_LENGTH || name.contains(char::is_uppercase);
    may_be_token && !secret::tokens_in(name).is_empty()
}

/// clap's errors quote the rejected value. This masks the value, unless it looks like a typo.
pub fn hide_value(mut error: clap::Error) -> clap::Error {
    let context = match error.kind() {
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        _ => ContextKind::InvalidValue,
    };
    let Some(ContextValue::String(typed)) = error.get(context).cloned() else { return error };
    if looks_like_typo(&typed) {
        return error;
    }
    if error.kind() == ErrorKind::ValueValidation {
        let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
        let why = std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default();
        let typed = typed.trim();
        let why = without_secrets(&why.replace(typed, MASK).replace(&plain(typed), MASK));
        return clap::Error::raw(error.kind(), format!("invalid value for '{flag}': {why}\n"));
    }
    error.insert(context, ContextValue::String(MASK.into()));
    error.remove(ContextKind::Suggested);
    error
}

fn looks_like_typo(typed: &str) -> bool {
    static TYPO: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(-[[:alnum:]]|[a-z_./ -]{0,40}|[A-Z]?[a-z]+|[A-Z]{1,12}|-?[0-9.]{1,5} ?[a-z]*)$")
    });
    // As in `--nomad-http-auth USER PASSWORD` and `--var NAME VALUE`.
    let takes_secret =
        |flag: &str| ["-token", "-auth", "--var"].iter().any(|it| flag.ends_with(it));
    let follows_secret =
        arguments().tuple_windows().any(|(flag, _, word)| word == typed && takes_secret(&flag));
    Path::new(typed).exists()
        || TYPO.is_match(typed) && (typed.starts_with("--") || !follows_secret)
}
