//! The typed parts of an error, and how much of each is kept.

use serde::{Deserialize, Serialize};

use super::address;
use super::shape::{DROPPED, fits, is_plain, reduce_path};
use crate::parse::template::Function;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// `host:port` or an IP address.
    Address,
    /// A host that was looked up or verified, and the host of each address and URL.
    Host,
    Url,
    /// The path of a file.
    Path,
    /// A command line, of which only the program is kept.
    Program,
    Image,
    /// An HTTP status.
    Status,
    /// A port, an exit code or a line.
    Number,
    /// A template's request, such as `kv.block(app/colour)`.
    Query,
    /// What a template asked for, in a form that was refused.
    QueryArgument,
    Service,
    Task,
    /// A check's name, which may hold spaces.
    Check,
    /// Any other name, such as a plugin or a template function.
    Name,
}

impl Part {
    /// What may be kept of a setting that holds this part.
    pub fn reduce(self, text: &str) -> String {
        self.keep(text).unwrap_or_else(|| DROPPED.into())
    }

    /// The kind of part that the text's form alone shows, and the text to keep.
    pub(super) fn by_form(text: &str) -> Option<(Self, String)> {
        if !text.contains(['.', ':', '/']) {
            return None;
        }
        let parts = [Self::Query, Self::Url, Self::Address, Self::Path];
        parts.into_iter().find_map(|part| Some((part, part.keep(text)?)))
    }

    /// What is kept of a text, if it has the form of this part.
    pub(super) fn keep(self, text: &str) -> Option<String> {
        let whole = |has_form: bool| has_form.then(|| text.to_owned());
        match self {
            Self::Address => whole(address::is_socket(text)),
            Self::Host => whole(address::is_host(text)),
            Self::Url => address::url(text, address::is_known_route).or_else(|| address::git(text)),
            Self::Path => fits!(text, r"^(\.{0,2}/|(local|secrets|alloc)/|[A-Z]:\\)[^@=]*$")
                .then(|| first_word(text, |path| Some(reduce_path(path, is_plain))))?,
            Self::Program => first_word(text, |program| {
                (!program.contains(['@', '='])).then(|| reduce_path(program, is_plain))
            }),
            Self::Image => image(text),
            Self::Status => whole(fits!(text, "^[1-5][0-9][0-9]$")),
            Self::Number => whole(fits!(text, "^-?[0-9]{1,5}$")),
            Self::Query => query(text),
            Self::QueryArgument => whole(fits!(text, r"^[[:word:]./@|~, -]{1,200}$")),
            Self::Check => whole(fits!(text, r#"^[[:word:]./:"\\ -]{1,200}$"#)),
            Self::Service | Self::Task | Self::Name => {
                whole(fits!(text, r"^[*.$\[\]]{0,3}[[:word:]][[:word:]./-]{0,200}$"))
            }
        }
    }

    pub(super) fn host_in(self, kept: &str) -> Option<&str> {
        let address = match self {
            Self::Address => kept.rsplit("->").next()?,
            Self::Url => kept.split_once("://")?.1.split('/').next()?,
            _ => return None,
        };
        Some(address::host_name(address)).filter(|host| !["", DROPPED].contains(host))
    }
}

/// Keeps the first word only, because the others may be a program's arguments.
fn first_word(text: &str, keep: impl Fn(&str) -> Option<String>) -> Option<String> {
    let kept = match text.split_once(char::is_whitespace) {
        Some((first, _)) => format!("{} {DROPPED}", keep(first)?),
        None => keep(text)?,
    };
    (!kept.starts_with(DROPPED)).then_some(kept)
}

/// An image name without its login and its digest.
fn image(text: &str) -> Option<String> {
    let (name, digest) = match text.rsplit_once("@sha256:") {
        Some((name, _)) => (name, format!("@sha256:{DROPPED}")),
        None => (text, String::new()),
    };
    let (login, name) = match name.rsplit_once('@') {
        Some((_, name)) if name.contains('/') => (format!("{DROPPED}@"), name),
        Some(_) => return None,
        None => (String::new(), name),
    };
    fits!(name, r"^[a-z0-9][a-z0-9._-]*(:[0-9]+)?(/[[:word:].-]+)*(:[[:word:].-]+)?$")
        .then(|| format!("{login}{name}{digest}"))
}

/// A query without its parameters, and without the hash of the data that `vault.write` sends.
fn query(text: &str) -> Option<String> {
    if !is_query(text) {
        return None;
    }
    let Some((function, argument)) = text.split_once('(') else { return Some(text.to_owned()) };
    let argument = argument.strip_suffix(')')?;
    let name = argument.split('?').next()?.split(" ->").next()?;
    Some(match () {
        _ if name.contains("://") || name.contains('=') => format!("{function}({DROPPED})"),
        _ if name == argument => text.to_owned(),
        _ => format!("{function}({name}?{DROPPED})"),
    })
}

/// Whether the text starts with consul-template's name for a request.
pub(super) fn is_query(text: &str) -> bool {
    let name = text.split('(').next().unwrap_or_default();
    name == "vault.token" || split_query(text).is_some()
}

/// The function of a query, and its `[TAG.]NAME` or path.
pub(super) fn split_query(text: &str) -> Option<(Function, &str)> {
    let (name, argument) = text.split_once('(').unwrap_or((text, ""));
    // `secret` writes if it is given data.
    let name = if name == "vault.write" { Function::Secret.dependency() } else { name };
    let function = Function::all().find(|function| function.dependency() == name)?;
    Some((function, argument.split(['@', '|', '~', '?', ')']).next()?))
}
