//! The keys that each agent knows, and how the agent treats them. The tables in this directory are
//! written in HCL 1.
//!
//! A plain key is `name = "KIND TRAIT…"` and a block is `name "TRAIT"… { … }`. The traits are the
//! fields of [`Key`], and `like=PATH`, which borrows the keys of another block.

mod guess;

use std::sync::LazyLock;

pub use guess::Guess;

use super::{Item, Value};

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

    /// Nomad rejects an unknown or repeated key in this block. In other blocks, Nomad ignores it.
    pub strict: bool,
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
    pub api: Vec<String>,
    /// `/v1/agent/self` omits this key, or does not report it as written.
    pub unreported: bool,
    /// The key has no default, so any value that an agent reports was configured.
    pub blank: bool,
    /// A reload applies this key. Every other key needs a restart.
    pub reloads: bool,
}

impl Key {
    /// Letter case does not matter to either agent.
    pub fn child(&self, name: &str) -> Option<&Key> {
        self.children.iter().find(|child| child.name.eq_ignore_ascii_case(name))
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
    build(&document.items[0], &document.items[0], &Key::default())
}

fn build(item: &Item, root: &Item, parent: &Key) -> Key {
    let (unreported, reloads) = (parent.unreported, parent.reloads);
    let mut key =
        Key { name: item.key().into(), repeats: 1, unreported, reloads, ..Key::default() };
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
            "strict" => key.strict = true,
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
            "like" => {
                let step = |item, name| Item::items(item).iter().find(|child| child.key() == name);
                model = argument.split('.').try_fold(root, step).expect("`like` names a block");
            }
            _ => unreachable!("{word} is not a trait of a key"),
        }
    }
    key.children = model.items().iter().map(|child| build(child, root, &key)).collect();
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
