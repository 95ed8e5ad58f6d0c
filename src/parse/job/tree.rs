//! Values with their source locations: the results of expressions, and the job itself.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value as Json;

use super::span::Span;

/// The placeholder for a part of a string that could not be evaluated. It looks like a runtime
/// variable, so any check that skips runtime variables skips it too.
pub const UNKNOWN: &str = "${nclu.unknown}";

pub type Entries = BTreeMap<String, Node>;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Unknown,
    Null,
    Bool(bool),
    Number(f64),
    Text(String),
    List(Vec<Node>),
    /// Sorted and without duplicates. Unlike a list, a set is iterated with its values as keys.
    Set(Vec<Node>),
    Map(Entries),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    /// The attribute or block that holds the value.
    pub span: Span,
    /// Where the value is written, which may be a local, a variable or another file.
    pub origin: Span,
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl Node {
    pub fn new(value: impl Into<Value>, span: &Span) -> Self {
        Self { value: value.into(), span: span.clone(), origin: span.clone() }
    }

    /// A value derived from this node, with the same source location.
    pub fn derive(&self, value: impl Into<Value>) -> Self {
        Self { value: value.into(), span: self.span.clone(), origin: self.origin.clone() }
    }

    /// Data that was not written in any file, attributed to `span`.
    pub fn from_json(json: Json, span: &Span) -> Self {
        let node = |json| Self::from_json(json, span);
        let value = match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(flag),
            Json::Number(number) => number.as_f64().map_or(Value::Unknown, Value::Number),
            Json::String(text) => Value::Text(text),
            Json::Array(items) => Value::List(items.into_iter().map(node).collect()),
            Json::Object(map) => Value::Map(map.into_iter().map(|(k, v)| (k, node(v))).collect()),
        };
        Self::new(value, span)
    }

    /// An unknown value becomes the text [`UNKNOWN`].
    pub fn to_json(&self) -> Json {
        match &self.value {
            Value::Unknown => UNKNOWN.into(),
            Value::Null => Json::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Number(number) => whole(*number).map_or(rounded(*number).into(), Json::from),
            Value::Text(text) => text.as_str().into(),
            Value::List(items) | Value::Set(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(map) => map.iter().map(|(k, v)| (k.clone(), v.to_json())).collect(),
        }
    }

    /// Whether this value and everything in it is known.
    pub fn is_known(&self) -> bool {
        match &self.value {
            Value::Unknown => false,
            Value::Text(text) => !text.contains(UNKNOWN),
            _ => self.children().all(Self::is_known),
        }
    }

    pub fn children(&self) -> impl Iterator<Item = &Node> {
        self.items().iter().chain(self.entries().map(|(_, node)| node))
    }

    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) | Value::Set(items) => items,
            _ => &[],
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&String, &Node)> {
        self.as_map().into_iter().flatten()
    }

    pub fn as_map(&self) -> Option<&Entries> {
        if let Value::Map(map) = &self.value { Some(map) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.as_map()?.get(key)
    }

    /// The node under several keys, such as `Connect/Gateway`.
    pub fn at(&self, keys: &str) -> Option<&Node> {
        keys.split('/').try_fold(self, Self::get)
    }

    pub fn at_mut(&mut self, keys: &str) -> Option<&mut Node> {
        keys.split('/').try_fold(self, Self::get_mut)
    }

    /// The text under `key`, or "" as in the API.
    pub fn text(&self, key: &str) -> &str {
        self.get(key).and_then(Self::as_text).unwrap_or_default()
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        if let Value::Number(number) = self.get(key)?.value { Some(number) } else { None }
    }

    pub fn flag(&self, key: &str) -> bool {
        self.get(key).is_some_and(|node| node.value == Value::Bool(true))
    }

    /// The blocks listed under `key`, without those that are unknown as a whole.
    pub fn blocks(&self, key: &str) -> impl Iterator<Item = &Node> + Clone + use<'_> {
        let items = self.get(key).map(Self::items).unwrap_or_default();
        items.iter().filter(|item| item.as_map().is_some())
    }

    pub fn blocks_mut(&mut self, key: &str) -> impl Iterator<Item = &mut Node> + use<'_> {
        let items = match self.get_mut(key).map(|list| &mut list.value) {
            Some(Value::List(items)) => items.as_mut_slice(),
            _ => &mut [],
        };
        items.iter_mut().filter(|item| item.as_map().is_some())
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        if let Value::Map(map) = &mut self.value { map.get_mut(key) } else { None }
    }

    pub fn insert(&mut self, key: &str, node: Node) {
        if let Value::Map(map) = &mut self.value {
            map.insert(key.to_owned(), node);
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Node> {
        if let Value::Map(map) = &mut self.value { map.remove(key) } else { None }
    }

    /// Sets a value, and keeps the source location of the value that it replaces.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.insert(key, self.get(key).unwrap_or(self).derive(value));
    }

    /// Adds to the list under `key`.
    pub fn push(&mut self, key: &str, item: Node) {
        match self.get_mut(key).map(|list| &mut list.value) {
            Some(Value::List(items)) => items.push(item),
            _ => self.insert(key, item.derive(vec![item.clone()])),
        }
    }

    /// Copies from `defaults` every value that is not set here, in nested blocks too.
    pub fn inherit(&mut self, defaults: &Node) {
        for (key, default) in defaults.entries() {
            match self.get_mut(key) {
                Some(own) => own.inherit(default),
                None => self.insert(key, default.clone()),
            }
        }
    }

    pub fn default_to(&mut self, defaults: Json) {
        self.inherit(&Self::from_json(defaults, &self.span));
    }

    /// The name of this list element in a path.
    pub fn name(&self) -> Option<&str> {
        self.get("Name").or(self.get("Label"))?.as_text()
    }

    /// Finds `text` in this node's source, which may be a local or another file.
    pub fn find(&self, text: &str) -> Option<Span> {
        let here = self.origin.find(text).or_else(|| self.span.find(text));
        here.or_else(|| self.children().find_map(|child| child.find(text)))
    }

    /// The source of a line of this text, counted from 1. The line is found if a heredoc or file
    /// matches the text line for line, or contains the line exactly once.
    pub fn line(&self, number: usize) -> Option<Span> {
        let (text, source) = (self.as_text()?, self.origin.text());
        let (index, markers) = (number.checked_sub(1)?, usize::from(source.starts_with("<<")));
        let line = if source.lines().count() == text.lines().count() + 2 * markers {
            source.lines().nth(index + markers)?
        } else {
            let wanted = text.lines().nth(index)?.trim();
            source.lines().filter(|line| line.trim() == wanted).exactly_one().ok()?
        };
        Some(self.origin.part(line.trim()))
    }

    /// The deepest node on a path such as `TaskGroups/app/Networks/0`. A step into a list is an
    /// element's name, or else its index.
    pub fn nearest(&self, path: &str) -> &Node {
        // A name may contain a slash, so match each name against the path instead of splitting the
        // path.
        let after = |name: &str| match path.strip_prefix(name)? {
            "" => Some(""),
            rest => rest.strip_prefix('/'),
        };
        let keyed = self.entries().map(|(key, node)| (key.as_str(), node));
        let named = self.items().iter().filter_map(|item| Some((item.name()?, item)));
        let by_name = keyed.chain(named).find_map(|(name, node)| Some((node, after(name)?)));
        let (step, rest) = path.split_once('/').unwrap_or((path, ""));
        let by_index = || Some((self.items().get(step.parse::<usize>().ok()?)?, rest));
        by_name.or_else(by_index).map_or(self, |(node, rest)| node.nearest(rest))
    }
}

/// The number as an integer, if it is one.
pub fn whole(number: f64) -> Option<i64> {
    let number = if number.fract() == 0.0 { number } else { rounded(number) };
    (number.fract() == 0.0 && number.abs() < i64::MAX as f64).then_some(number as i64)
}

/// Rounds away floating-point error. Nomad computes with more digits, so `0.1 + 0.2` is `0.3`.
pub fn rounded(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}

macro_rules! values_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

values_from! {
    bool => Bool, f64 => Number, &str => Text, String => Text, Vec<Node> => List, Entries => Map
}
