//! An agent's command line, as Go's `flag` package splits it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flag {
    pub name: String,
    /// `None` for a boolean flag without a value.
    pub value: Option<String>,
}

/// Agents take no positional arguments, so any other word is the value of the flag before it.
pub fn parse<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Vec<Flag> {
    let is_flag = |word: &str| word.starts_with('-') && word.parse::<i64>().is_err();
    let mut words = arguments.into_iter().peekable();
    let mut flags = Vec::new();
    while let Some(word) = words.next_if(|word| is_flag(word)) {
        let word = word.trim_start_matches('-');
        let (name, value) = match word.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (word, words.next_if(|next| !is_flag(next))),
        };
        flags.push(Flag { name: name.to_owned(), value: value.map(str::to_owned) });
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_follows_an_equals_sign_or_a_space() {
        let flags = parse("-dev --config /a -meta=k=v -dns-port -1 -ui".split(' '));
        let found: Vec<_> =
            flags.iter().map(|flag| (flag.name.as_str(), flag.value.as_deref())).collect();
        let values = [("config", Some("/a")), ("meta", Some("k=v")), ("dns-port", Some("-1"))];
        assert_eq!(found, [&[("dev", None)], &values[..], &[("ui", None)]].concat());
    }
}
