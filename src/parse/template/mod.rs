//! The queries that a consul-template template makes.

pub mod env;
mod function;
mod names;
mod parse;
mod prints;
mod target;
mod value;
mod walk;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use function::{Backend, Function};
pub use target::Target;

/// The queries of a template. Holds none of the template's own text, which may be secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scan {
    pub queries: Vec<Query>,
    /// Why the template gave no queries, if it could not be read.
    pub error: Option<ScanError>,
    /// Whether the only error is a function that a newer Nomad than nclu knows may have.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_unknown_function: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wrong_calls: Vec<WrongCall>,
    /// The functions that only some releases allow, each with the line of its first call.
    #[serde(skip)]
    pub functions: BTreeMap<String, usize>,
}

/// A call with the wrong number of arguments. Go notices that only when it makes the call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WrongCall {
    pub function: String,
    pub line: usize,
    pub wanted: usize,
    pub given: usize,
    /// The call is in a branch, a loop or a named template, so it may never be made.
    pub conditional: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScanError {
    /// Go would refuse the template.
    Syntax { line: usize, message: String },
    /// Go may accept the template, but this parser cannot read it.
    Unread { reason: String },
}

/// One call of a function that reads from Consul, Nomad or Vault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Query {
    pub function: Function,
    pub argument: Argument,
    /// The argument as written, such as `(printf "%s-http" $name)`.
    pub written: String,
    /// The line in the template, counted from 1.
    pub line: usize,
    /// The template handles an empty result, with an `else` branch or a guard.
    pub optional: bool,
    /// The call is in a branch, a loop or a named template, so it may never be made.
    pub conditional: bool,
    pub prints: Prints,
    /// Set if the template reads fields of a secret's data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<SecretFields>,
}

/// Where a template expects the keys of a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecretFields {
    /// `.Data.KEY`, as KV version 1 answers.
    Flat,
    /// `.Data.data.KEY`, as KV version 2 answers.
    Nested,
    Both,
}

/// What a `range` over the query writes for every instance, and so what its output must hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Prints {
    #[default]
    Unknown,
    Address,
    AddressAndPort,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    Resolved(String),
    /// Names what is only known when the template is rendered, such as `env "HOST"`.
    Unresolved(String),
}

impl Query {
    /// What the query asks for, or why it is refused. `None` if the argument is unresolved, or
    /// empty where that makes no request.
    pub fn target(&self) -> Option<Result<Target, String>> {
        let Argument::Resolved(argument) = &self.argument else { return None };
        let asks = !argument.is_empty() || self.function.lists_everything();
        asks.then(|| Target::parse(self.function, argument))
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.argument {
            _ if self.written.is_empty() => write!(f, "{}", self.function),
            Argument::Resolved(argument) => write!(f, "{} {argument:?}", self.function),
            Argument::Unresolved(_) => write!(f, "{} {}", self.function, self.written),
        }
    }
}

/// Finds the queries in a template. An empty delimiter means the default, and `env` returns
/// the variables that have one known value wherever the template is rendered.
pub fn scan(
    text: &str,
    left_delimiter: &str,
    right_delimiter: &str,
    env: &dyn Fn(&str) -> Option<String>,
) -> Scan {
    let left = if left_delimiter.is_empty() { "{{" } else { left_delimiter };
    let right = if right_delimiter.is_empty() { "}}" } else { right_delimiter };
    if !text.contains(left) {
        return Scan::default();
    }
    let scan = parse::parse(text, left, right).and_then(|tree| walk::scan(&tree, env));
    scan.unwrap_or_else(|error| Scan { error: Some(error), ..Scan::default() })
}
