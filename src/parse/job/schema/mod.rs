//! Every key of a job: its name in a file, its name in the API, and what it holds.

mod connect;
mod group;
mod job;
mod service;
mod shared;
mod task;

use std::ops::RangeInclusive;

use itertools::Itertools;

pub use job::JOB;

/// A version of Nomad.
pub type Release = (u64, u64, u64);

/// The releases whose keys the tables list.
pub const KNOWN_RELEASES: RangeInclusive<Release> = (1, 3, 0)..=(2, 0, 5);

/// Releases, each with the keys that changed in that release, separated by spaces.
type Changes = &'static [(Release, &'static str)];

/// A key's name in a file, its name in the API, and its kind.
pub type Field = (&'static str, &'static str, Kind);

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    Integer,
    /// Any number, of which Nomad keeps the whole part.
    Number,
    Bool,
    /// Nanoseconds, or text such as `1m30s`.
    Duration,
    Texts,
    Integers,
    /// `key = { name = "text" }`
    Map,
    /// `key { name = "text" }`
    MapBlock,
    MapOrBlock,
    /// `key { name = ["text"] }`
    ListsBlock,
    /// A block that only a driver or proxy can validate.
    FreeBlock,
    Block(&'static Shape),
    Blocks(&'static Shape),
    /// Blocks that become a map, keyed by their labels.
    Keyed(&'static Shape),
}

impl Kind {
    pub fn shape(self) -> Option<&'static Shape> {
        match self {
            Self::Block(shape) | Self::Blocks(shape) | Self::Keyed(shape) => Some(shape),
            _ => None,
        }
    }

    pub fn takes_block(self) -> bool {
        matches!(self, Self::MapOrBlock) || !self.takes_value()
    }

    pub fn takes_value(self) -> bool {
        self.shape().is_none()
            && !matches!(self, Self::MapBlock | Self::ListsBlock | Self::FreeBlock)
    }
}

pub struct Shape {
    pub fields: &'static [Field],
    /// The API field that the block's label goes into.
    pub label: Option<&'static str>,
    pub required: Option<&'static str>,
    /// Whether `null` leaves a string, number or bool unset. Otherwise Nomad refuses `null`.
    pub takes_null: bool,
    added: Changes,
    removed: Changes,
}

impl Shape {
    const fn of(fields: &'static [Field]) -> Self {
        Self { fields, label: None, required: None, takes_null: true, added: &[], removed: &[] }
    }

    const fn labelled(self, field: &'static str) -> Self {
        Self { label: Some(field), ..self }
    }

    const fn requiring(self, key: &'static str) -> Self {
        Self { required: Some(key), ..self }
    }

    const fn without_nulls(self) -> Self {
        Self { takes_null: false, ..self }
    }

    const fn added(self, added: Changes) -> Self {
        Self { added, ..self }
    }

    const fn removed(self, removed: Changes) -> Self {
        Self { removed, ..self }
    }

    /// The releases that added and removed a key, where the tables cover those releases.
    pub fn history(&self, key: &str) -> [Option<Release>; 2] {
        [self.added, self.removed].map(|changes| {
            let change = changes.iter().find(|(_, keys)| keys.split(' ').contains(&key));
            change.map(|(release, _)| *release)
        })
    }

    pub fn field(&self, key: &str) -> Option<Field> {
        self.fields.iter().copied().find(|(name, ..)| *name == key)
    }
}

/// The blocks that accept `key`. The blocks closest below `from` come first.
pub fn homes(key: &str, from: &'static Shape) -> Vec<&'static str> {
    let below = |shape: &'static Shape| {
        shape.fields.iter().filter_map(|(name, _, kind)| Some((*name, kind.shape()?)))
    };
    let mut blocks: Vec<_> = below(from).chain([("job", &JOB)]).collect();
    let mut next = 0;
    while let Some(&(_, shape)) = blocks.get(next) {
        blocks.extend(below(shape));
        next += 1;
    }
    let accepting = blocks.into_iter().filter(|(_, shape)| shape.field(key).is_some());
    // Nomad accepts `reserved_ports` blocks, but discards them as soon as there is a `port`.
    accepting.map(|(name, _)| name).filter(|name| *name != "reserved_ports").unique().collect()
}

#[test]
fn every_added_or_removed_key_is_a_key_of_its_block() {
    let mut shapes = vec![&JOB];
    while let Some(shape) = shapes.pop() {
        for (release, keys) in shape.added.iter().chain(shape.removed) {
            assert!(KNOWN_RELEASES.contains(release), "{keys}");
            assert!(keys.split(' ').all(|key| shape.field(key).is_some()), "{keys}");
        }
        shapes.extend(shape.fields.iter().filter_map(|(.., kind)| kind.shape()));
    }
}
