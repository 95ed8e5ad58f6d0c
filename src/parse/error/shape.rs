//! Tells plain names and paths from what could be a secret, by their shape.

use itertools::Itertools;

/// The placeholder for dropped text.
pub const DROPPED: &str = "…";

/// Whether a text matches a pattern, which is compiled once.
macro_rules! fits {
    ($text:expr, $pattern:literal) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| $crate::text::secret::pattern($pattern));
        PATTERN.is_match($text)
    }};
}
pub(super) use fits;

/// Whether a file's name is made of words and small numbers, which a generated secret is not.
pub(super) fn is_plain(name: &str) -> bool {
    let is_word = |piece| {
        fits!(
            piece,
            r"^(([A-Z]?[a-z]{0,16}|[A-Z]{1,8})[0-9]{0,2}|[0-9]{1,4}|[a-z][0-9][a-z]{1,2})$"
        )
    };
    name.trim_end_matches(':').split(['-', '_', '.']).all(is_word)
        || fits!(name, "^([A-Z][a-z]{2,12}){2,3}$")
}

/// The segments that `keep` allows, with one mark for each run of others.
pub(super) fn reduce_path(path: &str, keep: fn(&str) -> bool) -> String {
    let separator = if path.contains('/') { "/" } else { "\\" };
    let segments = path.split(separator).map(|it| if keep(it) { it } else { DROPPED });
    segments.dedup_by(|a, b| [*a, *b] == [DROPPED; 2]).join(separator)
}
