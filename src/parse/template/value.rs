//! What is known of an expression before the template is rendered.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::text::secret::looks_secret;

/// No query is this long, and `printf` can double a string at every step.
const MAX_LENGTH: usize = 1024;

#[derive(Clone, Debug)]
pub struct Value {
    /// The text, or the expression whose value is not known.
    pub text: Result<String, String>,
    pub written: String,
    /// The indexes of the queries that the value depends on.
    pub queries: BTreeSet<usize>,
    /// The index of the query whose unchanged result this is.
    pub result_of: Option<usize>,
}

impl Value {
    pub fn new(text: Result<String, String>, written: &str) -> Self {
        let text = text.and_then(|text| match text.len() > MAX_LENGTH {
            true => Err("a very long string".to_owned()),
            false => Ok(text),
        });
        Self { text, written: shortened(written), queries: BTreeSet::new(), result_of: None }
    }

    pub fn unknown(written: &str) -> Self {
        Self::new(Err(shortened(written)), written)
    }

    pub fn written_as(&self, written: &str) -> Self {
        Self { written: shortened(written), ..self.clone() }
    }

    /// The result of a call. Only the functions that are used to build names are evaluated.
    pub fn of_call(name: &str, arguments: &[Self], env: &dyn Fn(&str) -> Option<String>) -> Self {
        let words = arguments.iter().map(|argument| argument.written.as_str());
        let call = std::iter::once(name).chain(words).join(" ");
        let texts: Result<Vec<&str>, _> = arguments.iter().map(|a| a.text.as_deref()).collect();
        let text = texts
            .map_err(String::clone)
            .and_then(|texts| apply(name, &texts, env).ok_or_else(|| shortened(&call)));
        let queries = arguments.iter().flat_map(|a| &a.queries).copied().collect();
        Self { queries, ..Self::new(text, &format!("({call})")) }
    }
}

fn shortened(written: &str) -> String {
    match written.char_indices().nth(120) {
        Some((at, _)) => format!("{}…", &written[..at]),
        None => written.to_owned(),
    }
}

fn apply(name: &str, arguments: &[&str], env: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    match (name, arguments) {
        ("env" | "mustEnv", [name]) | ("envOrDefault", [name, _]) if !looks_secret(name) => {
            env(name)
        }
        ("printf", [format, values @ ..]) => printf(format, values),
        ("print", texts) => Some(texts.concat()),
        ("toLower", [text]) => Some(text.to_lowercase()),
        ("toUpper", [text]) => Some(text.to_uppercase()),
        ("trimSpace", [text]) => Some(text.trim().to_owned()),
        ("replaceAll", [from, to, text]) => Some(text.replace(from, to)),
        _ => None,
    }
}

/// Supports only the verbs that insert a value unchanged.
fn printf(format: &str, values: &[&str]) -> Option<String> {
    let mut values = values.iter();
    let mut pieces = format.split('%');
    let mut text = pieces.next()?.to_owned();
    for piece in pieces {
        text.extend([*values.next()?, piece.strip_prefix(['s', 'v', 'd'])?]);
    }
    values.next().is_none().then_some(text)
}
