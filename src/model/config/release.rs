//! The release of Nomad or Consul by which an agent's files are judged.

use std::fmt;

use crate::parse::agent::keys::{Guess, Number};
use crate::parse::version::Version;
use crate::snapshot::Product;

#[derive(Clone, Copy, Debug)]
pub struct Release {
    pub product: Product,
    pub number: Number,
    /// The agent's version is not known, so this is the newest series in the key table.
    pub is_assumed: bool,
}

impl Release {
    pub fn new(product: Product, version: Option<&str>) -> Self {
        let known = version.and_then(Version::parse).map(|version| version.first_three());
        let [major, minor, _] = newest(product);
        let number = known.unwrap_or([major, minor, u64::MAX]);
        Self { product, number, is_assumed: known.is_none() }
    }

    pub fn is_newer_than_table(self) -> bool {
        !self.is_assumed && self.number > newest(self.product)
    }

    /// Whether this release certainly does not have a key that the table does not give it.
    pub fn lacks(self, guess: &Guess) -> bool {
        let covers = &super::table(self.product).covers;
        let last = covers.iter().find(|last| last[..2] == self.number[..2]);
        match guess {
            Guess::Dotted => true,
            Guess::OtherRelease(releases) if releases.ended_before(self.number) => true,
            _ if self.is_assumed => true,
            _ if self.is_newer_than_table() => false,
            Guess::Misspelled(_) | Guess::Misplaced(_) => last.is_some(),
            // Enterprise continues a series with patch releases, which may have backported keys.
            Guess::OtherRelease(_) | Guess::Unknown => last.is_some_and(|it| self.number <= *it),
        }
    }

    /// For a sentence about the agent. An assumed version is left out.
    pub fn name(self) -> String {
        if self.is_assumed { self.product.to_string() } else { self.to_string() }
    }

    /// Says that the release is assumed, if it is.
    pub fn assumption(self) -> Option<String> {
        self.is_assumed.then(|| format!("nclu does not know your version, and assumes {self}"))
    }
}

fn newest(product: Product) -> Number {
    super::table(product).covers.last().copied().unwrap_or_default()
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [major, minor, patch] = self.number;
        write!(f, "{} {major}.{minor}", self.product)?;
        if self.is_assumed { Ok(()) } else { write!(f, ".{patch}") }
    }
}
