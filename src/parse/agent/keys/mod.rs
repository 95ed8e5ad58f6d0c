//! The keys that each agent knows, and how the agent treats them. The tables in this directory are
//! written in HCL 1.
//!
//! A plain key is `name = "KIND TRAIT…"` and a block is `name "TRAIT"… { … }`. The traits are the
//! fields of [`Key`], [`Releases`] and [`Limit`], and `like=PATH`, which borrows the keys of
//! another block.

mod guess;
mod limit;
mod releases;

use std::sync::LazyLock;

pub use guess::Guess;
pub use limit::{Form, Limit};
pub use releases::{Number, Releases, has_reached};

use super::{Item, Value};
use crate::parse::version::Version;

pub static NOMAD: LazyLock<Key> = LazyLock::new(|| table(include_str!("nomad.hcl")));
pub static CONSUL: LazyLock<Key> = LazyLock::new(|| table(include_str!("consul.hcl")));
pub static DRIVERS: LazyLock<Key> = LazyLock::new(|| table(include_str!("drivers.hcl")));

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Text,
    Int,
    Float,
    Bool,
    Duration,
    /// A list of strings.
    List,
    /// A map of strings, whose keys the operator chooses.
    Map,
    /// A block whose keys the agent does not check, such as a plugin's `config`.
    Any,
    #[default]
    Block,
}

#[derive(Clone, Debug, Default)]
pub struct Key {
    pub name: String,
    pub kind: Kind,
    pub children: Vec<Key>,
    /// Another name that Consul accepts for this key.
    pub alias: Option<String>,
    pub releases: Releases,
    /// For a whole table: in each series, the last release whose keys the table has.
    pub covers: Vec<Number>,
    pub limit: Limit,

    /// Nomad rejects an unknown or repeated key in this block. In other blocks, Nomad ignores it.
    pub strict: bool,
    /// `strict=RELEASE`: the block is strict only before this release.
    pub strict_until: Option<Number>,
    /// Keys that a strict block accepts and ignores. The trait can be repeated.
    pub tolerates: Vec<String>,
    /// How many times one file may have this key in a strict block.
    pub repeats: usize,
    /// There is one block for each label.
    pub labelled: bool,
    /// There is one block for each `name` value. The `default` block needs no name.
    pub clusters: bool,
    /// `one=NAME`, or `many=NAME` if it may be a list: each block adds a definition under that
    /// name.
    pub adds: Option<String>,
    pub many: bool,
    /// `strays=NAME`: the child block in which any unknown key belongs.
    pub unknown_keys: Option<String>,

    /// A later block replaces an earlier one, instead of merging with it.
    pub whole: bool,
    /// In Nomad, a later list adds to an earlier one.
    pub appends: bool,
    /// In Nomad, a later `false`, `0` or empty value applies. For other keys, it means unset.
    pub resets: bool,
    /// A block that omits this key sets the key to `false`.
    pub implied: bool,

    /// The command-line flag that sets this key.
    pub flag: Option<String>,
    /// The key's names in `/v1/agent/self`, if they differ from the key's name in Go spelling.
    /// Consul's names are below the parent's name in `DebugConfig`, unless they start with `/`.
    pub api: Vec<String>,
    /// `/v1/agent/self` omits this key, or does not report it as written.
    pub unreported: bool,
    /// The key has no default, so any value that an agent reports was configured.
    pub blank: bool,
    /// A driver fills this key in if no file sets the key.
    pub default: bool,
    /// A reload applies this key. Every other key needs a restart.
    pub reloads: bool,
}

impl Key {
    /// Letter case does not matter to either agent.
    pub fn child(&self, name: &str) -> Option<&Key> {
        let is_named = |known: &String| known.eq_ignore_ascii_case(name);
        self.children.iter().find(|child| is_named(&child.name) || child.alias.iter().any(is_named))
    }

    /// Every key below this one, with its path from here.
    pub fn descendants(&self) -> Vec<(Vec<&str>, &Key)> {
        let mut all = Vec::new();
        for child in &self.children {
            let name = vec![child.name.as_str()];
            all.push((name.clone(), child));
            all.extend(
                child
                    .descendants()
                    .into_iter()
                    .map(|(path, key)| ([&name[..], &path].concat(), key)),
            );
        }
        all
    }
}

/// Whether two names differ only in case and underscores, such as `cni_path` and `CNIPath`.
pub fn same_letters(a: &str, b: &str) -> bool {
    let letters = |name| str::bytes(name).filter(|c| *c != b'_').map(|c| c.to_ascii_lowercase());
    letters(a).eq(letters(b))
}

fn table(text: &str) -> Key {
    let document = super::parse("keys", text).expect("the tables in the source are valid");
    build(&document.items[0], &document.items[0], &Key::default(), &[])
}

fn number(text: &str) -> Number {
    Version::parse(text).expect("the releases in the tables are valid").first_three()
}

/// `borrowed` has the `like` paths of the enclosing blocks.
fn build(item: &Item, root: &Item, parent: &Key, borrowed: &[&str]) -> Key {
    let Key { unreported, reloads, default, .. } = *parent;
    let name = item.key().into();
    let mut key = Key { name, repeats: 1, unreported, reloads, default, ..Key::default() };
    let mut borrowed = borrowed.to_vec();
    let mut model = item;
    let words = match &item.value {
        Value::String(words) => words.clone(),
        _ => item.keys[1..].join(" "),
    };
    for word in words.split_whitespace() {
        let (word, argument) = word.split_once('=').unwrap_or((word, ""));
        let list = || argument.split(',').map(String::from);
        match word {
            "text" => key.kind = Kind::Text,
            "int" => key.kind = Kind::Int,
            "float" => key.kind = Kind::Float,
            "bool" => key.kind = Kind::Bool,
            "duration" => key.kind = Kind::Duration,
            "list" => key.kind = Kind::List,
            "map" => key.kind = Kind::Map,
            "any" => key.kind = Kind::Any,
            "alias" => key.alias = Some(argument.into()),
            "since" => key.releases.since = argument.split(',').map(number).collect(),
            "until" => key.releases.until = Some(number(argument)),
            "covers" => key.covers.extend(argument.split(',').map(number)),
            "min" => key.limit.min = Some(argument.into()),
            "above" => key.limit.above = Some(argument.into()),
            "max" => key.limit.max = Some(argument.into()),
            "words" => key.limit.words = list().collect(),
            "form" => key.limit.form = Some(Form::named(argument)),
            "filled" => key.limit.filled = true,
            "zero" => key.limit.zero = true,
            "role" => key.limit.role = Some(argument.into()),
            "checked" => key.limit.checked = Some(number(argument)),
            "strict" if argument.is_empty() => key.strict = true,
            "strict" => key.strict_until = Some(number(argument)),
            "tolerates" => key.tolerates.extend(list()),
            "repeats" => key.repeats = argument.parse().unwrap_or(usize::MAX),
            "labelled" => key.labelled = true,
            "clusters" => key.clusters = true,
            "one" | "many" => (key.adds, key.many) = (Some(argument.into()), word == "many"),
            "strays" => key.unknown_keys = Some(argument.into()),
            "whole" => key.whole = true,
            "appends" => key.appends = true,
            "resets" => key.resets = true,
            "implied" => key.implied = true,
            "flag" => key.flag = Some(argument.into()),
            "api" => key.api = list().collect(),
            "unreported" => key.unreported = true,
            "blank" => key.blank = true,
            "reloads" => key.reloads = true,
            "default" => key.default = true,
            // A sidecar service is like a service, which can have a sidecar service.
            "like" if borrowed.iter().filter(|path| **path == argument).count() > 1 => {
                key.kind = Kind::Any;
            }
            "like" => {
                borrowed.push(argument);
                let step = |item, name| Item::items(item).iter().find(|child| child.key() == name);
                model = argument.split('.').try_fold(root, step).expect("`like` names a block");
            }
            _ => unreachable!("{word} is not a trait of a key"),
        }
    }
    key.children = model.items().iter().map(|child| build(child, root, &key, &borrowed)).collect();
    key
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn no_table_holds_a_key_or_a_flag_twice() {
        for table in [&NOMAD, &CONSUL] {
            let keys = table.descendants();
            assert!(keys.len() > 300);
            assert!(keys.iter().map(|(path, _)| path).all_unique());
            assert!(keys.iter().filter_map(|(_, key)| key.flag.as_ref()).all_unique());
        }
    }
}
