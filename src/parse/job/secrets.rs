//! The secrets of a job file that a message could quote, because they are in a harmless key.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::privacy::Place;
use super::problem::Problem;
use super::tree::Node;
use crate::text::prose::plain;
use crate::text::secret;
use crate::text::secret::{MASK, pattern};

/// Each secret value, with its masked replacement.
#[derive(Clone, Debug, Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// `named` has the values of the variables and locals whose names look secret.
    pub(super) fn of(job: &Node, named: &[String]) -> Self {
        let mut secrets = Self::default();
        secrets.gather("", job, Place::top(), named);
        secrets.0.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        secrets
    }

    fn gather(&mut self, key: &str, node: &Node, place: Place, named: &[String]) {
        if let Some(text) = node.as_text().filter(|_| place.is_shown()) {
            let is_inserted =
                |value: &&String| text.contains(*value) && !node.span.text().contains(*value);
            self.0
                .extend(named.iter().filter(is_inserted).map(|value| (value.clone(), MASK.into())));
            let masked = secret::mask_value(key, text);
            self.0.extend((masked != text).then(|| (text.to_owned(), masked)));
        }
        node.items().iter().for_each(|item| self.gather(key, item, place, named));
        node.entries().for_each(|(key, node)| self.gather(key, node, place.enter(key), named));
    }

    pub fn mask_sentence(&self, text: &str) -> String {
        let mask = |text: String, (value, masked): &(String, String)| {
            text.replace(value, masked).replace(&plain(value), masked)
        };
        self.0.iter().fold(text.to_owned(), mask)
    }

    /// Masks character for character, so that column numbers stay correct.
    pub fn mask_line(&self, line: &str) -> String {
        let mask = |line: String, (value, _): &(String, String)| {
            line.replace(value, &"*".repeat(value.chars().count()))
        };
        self.0.iter().filter(|(_, masked)| masked == MASK).fold(line.to_owned(), mask)
    }
}

/// The strings, at any depth, under a name that ends in a word for a secret. `auth_service` is not
/// such a name.
pub(super) fn named(name: &str, node: &Node, is_secret: bool) -> Vec<String> {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            "(?i-u)(token|secret|passw(or)?d|passphrase|pwd|credentials?",
            "|(^|[_-])(pass|pw|psk|jwt|dsn)",
            "|(api|access|secret|private|licen[cs]e|encrypt|encryption|gossip)[_-]?key)$"
        ))
    });
    let is_secret = is_secret || SECRET.is_match(name);
    let own = node.as_text().filter(|text| is_secret && text.len() > 3 && node.is_known());
    let items = node.items().iter().flat_map(|item| named(name, item, is_secret));
    let entries = node.entries().flat_map(|(key, node)| named(key, node, is_secret));
    own.map(str::to_owned).into_iter().chain(items).chain(entries).collect()
}

/// A weak password such as `postgres` may also be a task's name, which must not be masked.
pub(super) fn drop_common_words(named: &mut Vec<String>, text: &str) {
    let counts = named.iter().cloned().counts();
    named.retain(|value| text.matches(value.as_str()).count() <= counts[value]);
}

/// A few messages quote a path, a key or a name, which may be a misplaced secret.
pub(super) fn mask_problem(problem: &mut Problem, named: &[String]) {
    let inserted = named.iter().filter(|value| !problem.span.text().contains(*value)).collect_vec();
    for text in [&mut problem.message].into_iter().chain(&mut problem.help) {
        let tokens = secret::tokens_in(text).into_iter().map(str::to_owned).collect_vec();
        for secret in inserted.iter().copied().chain(&tokens) {
            *text = text.replace(secret, MASK);
        }
    }
}
