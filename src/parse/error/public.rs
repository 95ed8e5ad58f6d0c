//! Tells the names that may be kept from those that could be a piece of a secret.
//!
//! A program that is given a password in the wrong place reports it as a host, a file or a command.
//! No form shows that, so each word of such a name must be known from somewhere else.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::LazyLock;

use itertools::Itertools;

use super::shape::{DROPPED, fits};
use super::{Part, address, words};

/// The words that are known to be no secret. `names.txt` and `words.txt` are always among them.
#[derive(Default)]
pub struct PublicWords(HashSet<String>);

impl PublicWords {
    pub fn add(&mut self, text: &str) {
        self.0.extend(words_of(text).map(str::to_lowercase));
    }

    /// The part, with a mark for each name or segment of a path that has any other word.
    pub fn reduce(&self, part: Part, text: &str) -> String {
        let keep = |name: &str| if self.has_all(name) { name.to_owned() } else { DROPPED.into() };
        match part {
            Part::Address | Part::Host if text.split("->").all(is_numeric) => text.into(),
            Part::Address | Part::Host if self.has_all(address::host_name(text)) => text.into(),
            Part::Address | Part::Host => DROPPED.into(),
            // The loader takes these names from the program's own file.
            Part::Name if fits!(text, r"^(lib[\w+.-]+\.so[.0-9]*|GLIBC(XX)?_[0-9.]+)$") => {
                text.into()
            }
            _ => text.split('/').map(keep).dedup_by(|a, b| a == DROPPED && b == DROPPED).join("/"),
        }
    }

    fn has_all(&self, name: &str) -> bool {
        words_of(name).all(|word| self.0.contains(&word.to_lowercase()) || is_common(word))
    }
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// A common word may end in a small number, as `python3` does.
fn is_common(word: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> =
        LazyLock::new(|| include_str!("names.txt").split_ascii_whitespace().collect());
    let is_listed = |word: &str| NAMES.contains(word) || words::is_known(word);
    let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
    is_listed(word) || word.len() - stem.len() <= 2 && (stem.len() <= 1 || is_listed(stem))
}

/// An IP address, a port, or both.
fn is_numeric(socket: &str) -> bool {
    let host = address::host_name(socket).trim_matches(['[', ']']);
    host.is_empty() || host.parse::<IpAddr>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_common_words_added_words_and_numeric_addresses_are_kept() {
        let mut words = PublicWords::default();
        words.add("/srv/Ledger");
        for (part, text, kept) in [
            (Part::Host, "ledger.internal", "ledger.internal"),
            (Part::Host, "cedar.example.com", "…"),
            (Part::Address, "cedar.example.com:4471", "…"),
            (Part::Address, "10.0.0.2:41000->[fd00::53]:53", "10.0.0.2:41000->[fd00::53]:53"),
            (Part::Path, "/var/lib/ledger/state.db", "/var/lib/ledger/state.db"),
            (Part::Path, "/data/plum/orchard/4471/app.conf", "/data/…/app.conf"),
            (Part::Program, "python3.11", "python3.11"),
            (Part::Program, "python4471", "…"),
            (Part::Name, "libvips.so.42", "libvips.so.42"),
        ] {
            assert_eq!(words.reduce(part, text), kept);
        }
    }
}
