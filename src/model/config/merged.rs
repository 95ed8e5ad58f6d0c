//! The result of reading an agent's files and flags: the settings, their origins and the errors.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value as Json;

use super::Release;
use super::scalar::nanoseconds;
use crate::parse::agent::keys::{Guess, Key, Number};
use crate::snapshot::Product;
use crate::text::location::Location;
use crate::text::secret::is_masked;

/// Keys and labels from the top down. A map's key may hold dots, so this is not one string.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyPath(pub Vec<String>);

#[derive(Clone, Debug)]
pub struct Config {
    pub product: Product,
    /// `None` if the keys of every release count.
    pub release: Option<Release>,
    pub settings: BTreeMap<KeyPath, Setting>,
    /// Where each block was last written. Covers labelled blocks, definitions, and blocks that a
    /// later block replaces completely.
    pub blocks: BTreeMap<KeyPath, Location>,
    /// Why the agent would not start.
    pub refusals: Vec<Refusal>,
    pub unknown_keys: Vec<UnknownKey>,
    /// Blocks without a label, which are therefore named after a key.
    pub unlabelled: Vec<(KeyPath, Location)>,
    /// Values that are written but have no effect, although nothing sets the key to another value.
    pub losses: BTreeMap<KeyPath, Loss>,
}

#[derive(Clone, Debug)]
pub struct Setting {
    pub key: &'static Key,
    pub value: Json,
    /// Line 0 means that the value comes from a flag. `file` is then the flag's name.
    pub at: Location,
    /// Earlier values, oldest first. They were overridden, or this value appends to them.
    pub earlier: Vec<(Json, Location)>,
    pub appended: bool,
    /// Counts files and flags in the order in which they are read.
    pub(super) layer: usize,
}

#[derive(Clone, Debug)]
pub struct Refusal {
    /// Do not reword: this becomes the subject's `part`, which baselines store byte for byte.
    pub message: String,
    pub at: Location,
    /// The first release that refuses this, if older releases accept it.
    pub since: Option<Number>,
}

impl Refusal {
    pub fn new(message: impl Into<String>, at: &Location) -> Self {
        Self { message: message.into(), at: at.clone(), since: None }
    }
}

/// A key that its block does not know.
#[derive(Clone, Debug)]
pub struct UnknownKey {
    pub block: KeyPath,
    pub name: String,
    pub guess: Guess,
    /// The keys directly under this key, if it is a block.
    pub holds: Vec<String>,
    /// Whether the agent rejects the key. Otherwise the agent ignores the key.
    pub fatal: bool,
    pub at: Location,
}

#[derive(Clone, Debug)]
pub struct Loss {
    pub how: Lost,
    pub value: Json,
    /// Where the lost value is written. `None` for a built-in default.
    pub written: Option<Location>,
    /// The setting or block that causes the loss.
    pub by: Location,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lost {
    /// A later block replaced this whole block.
    Replaced(KeyPath),
    /// The value is a `false` that comes after a `true`.
    CannotUndo,
    /// A later block omits the setting, which turns the setting off.
    LeftOut,
}

impl Config {
    pub fn new(product: Product) -> Self {
        let (settings, blocks, refusals, unknown_keys, unlabelled, losses) = Default::default();
        Self {
            product,
            release: None,
            settings,
            blocks,
            refusals,
            unknown_keys,
            unlabelled,
            losses,
        }
    }

    pub fn table(&self) -> &'static Key {
        super::table(self.product)
    }

    pub fn get(&self, dotted: &str) -> Option<&Setting> {
        self.settings.get(&KeyPath::dotted(dotted))
    }

    pub fn text(&self, dotted: &str) -> Option<&str> {
        self.get(dotted)?.value.as_str()
    }

    pub fn is_on(&self, dotted: &str) -> bool {
        self.get(dotted).is_some_and(|setting| setting.value == true)
    }

    /// Whether a key has a value other than `false`, zero and empty.
    pub(super) fn is_set(&self, dotted: &str) -> bool {
        self.get(dotted).is_some_and(|setting| !is_zero(&setting.value))
    }

    pub(super) fn unmasked(&self, dotted: &str) -> Option<&str> {
        self.text(dotted).filter(|text| !is_masked(text))
    }

    pub(super) fn integer(&self, dotted: &str) -> Option<i64> {
        self.get(dotted)?.value.as_i64()
    }

    /// In nanoseconds.
    pub(super) fn duration(&self, dotted: &str) -> Option<f64> {
        nanoseconds(self.text(dotted)?)
    }

    /// Whether the agent has a change that came with the release `first`.
    pub(super) fn has(&self, first: Number) -> bool {
        self.release.is_none_or(|release| release.number >= first)
    }

    /// The guess for a key that is in the table, but that this release does not have.
    pub(super) fn other_release(&self, key: &Key) -> Option<Guess> {
        let is_absent = self.release.is_some_and(|release| !key.releases.contains(release.number));
        is_absent.then(|| Guess::OtherRelease(key.releases.clone()))
    }

    /// A Consul service without an ID uses its name as the ID.
    pub fn service_id(&self, service: &KeyPath) -> Option<&str> {
        let setting = |name| self.settings.get(&service.join(name));
        setting("id").or(setting("name"))?.value.as_str()
    }

    pub fn under<'a>(
        &'a self,
        block: &'a KeyPath,
    ) -> impl Iterator<Item = (&'a KeyPath, &'a Setting)> {
        self.settings.range(block..).take_while(|(path, _)| path.is_in(block))
    }
}

impl UnknownKey {
    /// The settings that this key would set if it had the correct name and place.
    pub fn meant(&self) -> Vec<KeyPath> {
        let path = match &self.guess {
            Guess::Misspelled(name) => self.block.join(name),
            // The guessed block is a path in the key table, which has no labels.
            Guess::Misplaced(homes) if homes[0] == "plugin.config" => {
                self.block.join("config").join(&self.name)
            }
            Guess::Misplaced(homes) => KeyPath::dotted(&homes[0]).join(&self.name),
            Guess::OtherRelease(_) => self.block.join(&self.name),
            Guess::Dotted => KeyPath([&self.block.0[..], &KeyPath::dotted(&self.name).0].concat()),
            Guess::Unknown => return Vec::new(),
        };
        if self.holds.is_empty() {
            vec![path]
        } else {
            self.holds.iter().map(|key| path.join(key)).collect()
        }
    }
}

impl Setting {
    pub fn is_flag(&self) -> bool {
        self.at.line == 0
    }
}

impl KeyPath {
    pub fn dotted(text: &str) -> Self {
        Self(text.split_terminator('.').map(String::from).collect())
    }

    pub fn join(&self, name: &str) -> Self {
        Self([&self.0[..], &[name.to_owned()]].concat())
    }

    pub fn is_in(&self, block: &KeyPath) -> bool {
        self.0.starts_with(&block.0)
    }

    pub fn parts(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

/// Whether this is a Go zero value, which Nomad treats as "not set".
pub fn is_zero(value: &Json) -> bool {
    match value {
        Json::Null => true,
        Json::Bool(on) => !on,
        Json::Number(number) => number.as_f64() == Some(0.0),
        Json::String(text) => text.is_empty(),
        Json::Array(all) => all.is_empty(),
        Json::Object(all) => all.is_empty(),
    }
}
