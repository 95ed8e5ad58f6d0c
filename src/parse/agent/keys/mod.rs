//! The keys that each agent knows, and how it treats them. The tables beside this file are HCL 1.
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
    /// Of strings.
    List,
    /// Of strings, under keys of the operator's choice.
    Map,
    /// A block whose keys are someone else's business, such as a plugin's.
    Any,
    #[default]
    Block,
}

#[derive(Clone, Debug, Default)]
pub struct Key {
    pub name: String,
    pub kind: Kind,
    pub children: Vec<Key>,

    /// Nomad refuses an unknown or repeated key in this block, and ignores it in others.
    pub strict: bool,
    /// Keys that a strict block lets pass without effect.
    pub tolerates: Vec<String>,
    /// How often one file may hold it in a strict block.
    pub repeats: usize,
    /// There is one block for each label.
    pub labelled: bool,
    /// There is one block for each `name` in it, and `default` needs none.
    pub clusters: bool,
    /// `one=NAME`, or `many=NAME` if it may be a list: each block adds a definition under that name.
    pub adds: Option<String>,
    pub many: bool,
    /// The child in which any unknown key belongs.
    pub unknown_keys: Option<String>,

    /// A later block replaces an earlier one, instead of merging with it.
    pub whole: bool,
    /// In Nomad, a later list adds to an earlier one.
    pub appends: bool,
    /// In Nomad, a later `false`, `0` or empty value counts. Elsewhere it is taken for unset.
    pub resets: bool,
    /// A block that leaves it out sets it to `false`.
    pub implied: bool,

    /// The command-line flag that sets it.
    pub flag: Option<String>,
    /// Its names in `/v1/agent/self`, where they are not its own in Go's spelling.
    pub api: Vec<String>,
    /// `/v1/agent/self` leaves it out, or does not give it as written.
    pub unreported: bool,
    /// It has no default, so an agent that has a value for it was given one.
    pub blank: bool,
    /// A reload applies it. Everything else needs a restart.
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

/// Whether two names are one but for case and underscores, as `cni_path` and `CNIPath` are.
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
        let list = || argument.split(',').map(String::from).collect();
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
            "tolerates" => key.tolerates = list(),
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
            "api" => key.api = list(),
            "unreported" => key.unreported = true,
            "blank" => key.blank = true,
            "reloads" => key.reloads = true,
            "like" => {
                let step = |item, name| Item::items(item).iter().find(|child| child.key() == name);
                model = argument.split('.').try_fold(root, step).expect("`like` names a block");
            }
            _ => unreachable!("{word} is no trait of a key"),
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
