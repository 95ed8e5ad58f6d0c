//! Guesses what the operator meant by an unknown key.

use super::{Key, Releases};
use crate::text::near;

/// A name that this many blocks share, such as `enabled`, says nothing about where it belongs.
const COMMON: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Guess {
    Misspelled(String),
    /// The blocks that have this key, nearest first. An empty string is the top level.
    Misplaced(Vec<String>),
    /// The key exists, but only in these releases.
    OtherRelease(Releases),
    /// The name is a path such as `ports.grpc`, which HCL 1 does not read as nested blocks.
    Dotted,
    /// Perhaps a key of a newer version.
    Unknown,
}

impl Key {
    /// `self` is the whole table, and `block` is the block in which the name was written.
    pub fn guess(&self, block: &Key, name: &str) -> Guess {
        if name.split_once('.').is_some_and(|(first, _)| block.child(first).is_some()) {
            return Guess::Dotted;
        }
        let keys = self.descendants();
        let here = keys
            .iter()
            .find(|(_, key)| std::ptr::eq(*key, block))
            .map_or(&[][..], |(path, _)| path);
        let named = keys.iter().filter(|(_, key)| key.name.eq_ignore_ascii_case(name));
        let mut homes: Vec<_> = named.map(|(path, _)| &path[..path.len() - 1]).collect();
        let related = |home: &[&str]| home.starts_with(here) || here.starts_with(home);
        homes.sort_by_key(|home| (!related(home), home.len().abs_diff(here.len())));
        let misplaced =
            |homes: &[&[&str]]| Guess::Misplaced(homes.iter().map(|home| home.join(".")).collect());

        let close = homes.iter().take_while(|home| related(home)).count();
        let siblings = block.children.iter().map(|child| child.name.as_str());
        // `servers` at the top level belongs in `client`, although it is one letter from `server`.
        if (1..COMMON).contains(&close) {
            misplaced(&homes[..close])
        } else if let Some(meant) = near::nearest(name, siblings) {
            Guess::Misspelled(meant.to_owned())
        } else if let Some(child) = &block.unknown_keys {
            misplaced(&[&[here, &[child.as_str()]].concat()])
        } else if (1..COMMON).contains(&homes.len()) {
            misplaced(&homes)
        } else {
            Guess::Unknown
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::NOMAD;
    use super::*;

    fn guess(block: &str, name: &str) -> Guess {
        NOMAD.guess(NOMAD.child(block).unwrap_or(&NOMAD), name)
    }

    #[test]
    fn distinguishes_misspelled_misplaced_and_unknown_keys() {
        assert_eq!(guess("client", "gc_max_alocs"), Guess::Misspelled("gc_max_allocs".into()));
        assert_eq!(guess("", "servers"), Guess::Misplaced(vec!["client".into()]));
        assert_eq!(
            guess("client", "retry_join"),
            Guess::Misplaced(vec!["client.server_join".into()])
        );
        assert_eq!(guess("server", "host_network"), Guess::Misplaced(vec!["client".into()]));
        assert_eq!(
            guess("plugin", "allow_privileged"),
            Guess::Misplaced(vec!["plugin.config".into()])
        );
        assert_eq!(guess("client", "quantum_scheduling"), Guess::Unknown);
        assert_eq!(guess("", "ports.http"), Guess::Dotted);
        assert_eq!(guess("consul", "enabled"), Guess::Unknown);
    }
}
