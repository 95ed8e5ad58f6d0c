//! The arguments of a function call, converted to the types that the function takes.

use itertools::Itertools;

use super::convert::{self, Converted};
use crate::parse::job::span::Span;
use crate::parse::job::tree::{Entries, Node, Value};

/// A result that could exceed this many bytes is not computed, and is unknown.
pub const MAX_RESULT_BYTES: usize = 16 << 20;

pub struct Call<'a> {
    pub args: &'a [Node],
    pub span: &'a Span,
}

impl<'a> Call<'a> {
    pub fn arg(&self, at: usize) -> Converted<&'a Node> {
        self.args.get(at).ok_or_else(|| "is missing".to_owned())
    }

    pub fn text(&self, at: usize) -> Converted<String> {
        convert::text(self.arg(at)?)
    }

    pub fn number(&self, at: usize) -> Converted<f64> {
        convert::number(self.arg(at)?)
    }

    pub fn integer(&self, at: usize) -> Converted<i64> {
        convert::integer(self.arg(at)?)
    }

    pub fn count(&self, at: usize) -> Converted<usize> {
        usize::try_from(self.integer(at)?).map_err(|_| "must not be negative".to_owned())
    }

    pub fn list(&self, at: usize) -> Converted<&'a [Node]> {
        convert::list(self.arg(at)?)
    }

    pub fn map(&self, at: usize) -> Converted<&'a Entries> {
        convert::map(self.arg(at)?)
    }

    pub fn each<T>(&self, convert: fn(&'a Node) -> Converted<T>) -> Converted<Vec<T>> {
        self.args.iter().map(convert).collect()
    }

    pub fn first(&self, wanted: fn(&&Node) -> bool) -> Converted<Value> {
        Ok(self.args.iter().find(wanted).ok_or("must be set")?.value.clone())
    }

    pub fn nodes<V: Into<Value>>(&self, values: impl IntoIterator<Item = V>) -> Value {
        let limit = MAX_RESULT_BYTES / size_of::<Node>();
        let nodes = values.into_iter().take(limit).map(|v| Node::new(v, self.span)).collect_vec();
        if nodes.len() < limit { nodes.into() } else { Value::Unknown }
    }
}
