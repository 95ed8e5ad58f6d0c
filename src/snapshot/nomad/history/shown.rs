//! What is kept of a changed field's value. Anything that is not listed here is masked.

use std::sync::LazyLock;

use itertools::Itertools;
use jiff::SignedDuration;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::fields::{Field, is_in};
use crate::parse::error::{Address, DROPPED, Part, PublicWords};
use crate::snapshot::nomad::launch::reduce_config;
use crate::snapshot::nomad::{Constraint, SCRIPT_FLAGS, SHELL_OPERATORS};
use crate::text::secret::{MASK, is_masked, looks_secret, mask_label, mask_value, pattern};

/// The settings that hold a name, a keyword or a path on the node.
const NAMES: &str = "AccessMode Address AddressMode AttachmentMode Attribute Audience ChangeMode \
    ChangeSignal Cluster Datacenter Datacenters DelayFunction DestPath Destination \
    DestinationName Driver HealthCheck Hook HostNetwork ID KillSignal Label Method Mode Name \
    Namespace NodePool OnUpdate Perms Policies PortLabel Protocol Provider RelativeDest Role \
    Servers Source SourcePath Spec Specs TaskName TimeZone Type User Volume";

/// How the names of the settings end that hold nanoseconds.
const DURATIONS: &str =
    "After Deadline Delay Disconnect Duration Grace Interval Splay Stagger TTL Time Timeout";

/// The values of common switches, such as a log level or a stage.
const KEYWORDS: &str = "trace debug info notice warn warning error fatal verbose quiet \
    development dev staging production prod true false yes no on off enabled disabled json text";

/// A number is an amount if its name has one of these words.
const AMOUNTS: &str = "workers threads processes replicas concurrency connections conns retries \
    attempts count size limit max min num timeout interval delay ttl sleep ms seconds mb bytes";

/// The longest command line or variable that is kept, in words.
const MAX_WORDS: usize = 100;

pub fn of(field: &Field, words: &PublicWords) -> String {
    match *field {
        Field::Block => String::new(),
        Field::Setting(key, value) => setting(key, value),
        Field::Variable(key, value) => variable(key, value.as_str().unwrap_or_default(), words),
        Field::Config(key, value) => config(key, value, words),
        Field::Constraint(value) => Constraint::deserialize(value).map_or(MASK.into(), |mut it| {
            it.scrub();
            it.to_string()
        }),
    }
}

fn setting(key: &str, value: &Value) -> String {
    let is_duration = || DURATIONS.split_ascii_whitespace().any(|end| key.ends_with(end));
    let text = |text: &str| match key {
        "Tags" | "CanaryTags" => Some(mask_value("", text)),
        "Path" => Some(Address::from(text.to_owned()).to_string()),
        "GetterSource" => Some(Part::Url.reduce(text)),
        _ => is_in(NAMES, key).then(|| mask_label("name", text)),
    };
    match value {
        Value::Number(number) => match number.as_i64().filter(|_| is_duration()) {
            Some(nanoseconds) => {
                format!("{:#}", SignedDuration::from_nanos(nanoseconds)).replace(' ', "")
            }
            None => number.to_string(),
        },
        Value::Bool(_) => value.to_string(),
        Value::String(written) => text(written).map_or(MASK.into(), quoted),
        Value::Array(items) => {
            let items = items.iter().map(|item| text(item.as_str()?));
            items.collect::<Option<Vec<_>>>().map_or(MASK.into(), quoted_list)
        }
        _ => MASK.into(),
    }
}

fn variable(key: &str, value: &str, words: &PublicWords) -> String {
    let is_secret = looks_secret(key) || is_masked(&mask_value("", &format!("{key}=x")));
    match is_secret || is_masked(&mask_label(key, value)) {
        true => MASK.into(),
        false => quoted(line(key, value, words)),
    }
}

fn config(key: &str, value: &Value, words: &PublicWords) -> String {
    if let ("args" | "entrypoint", Value::Array(items)) = (key, value) {
        let arguments = items.iter().map(|item| item.as_str().unwrap_or(DROPPED));
        let pairs = [""].into_iter().chain(arguments).take(MAX_WORDS).tuple_windows();
        return quoted_list(pairs.map(|(flag, argument)| match labels_a_secret(flag) {
            true => MASK.into(),
            false => line(flag, argument, words),
        }));
    }
    let kept = reduce_config([(key.to_owned(), value.clone())].into_iter().collect());
    match kept.get(key) {
        Some(kept) if key != "auth" => kept.to_string(),
        _ if value.is_boolean() => value.to_string(),
        _ => MASK.into(),
    }
}

fn labels_a_secret(flag: &str) -> bool {
    flag.starts_with('-') && mask_value("", &format!("{flag} x")).ends_with(MASK)
}

/// An argument, a script or a variable's value. Any word of it may be a password, so a word is kept
/// only if it is known to be none. `label` is the flag or the name before the text.
fn line(label: &str, text: &str, words: &PublicWords) -> String {
    let masked = mask_value("", text);
    let pairs = [label].into_iter().chain(masked.split_whitespace()).tuple_windows();
    let kept = pairs.take(MAX_WORDS).map(|(label, text)| match text.split_once('=') {
        Some((key, value)) if !key.contains('/') => {
            format!("{}={}", word(label, key, words), word(key, value, words))
        }
        _ => word(label, text, words),
    });
    kept.dedup_by(|one, other| one == DROPPED && other == DROPPED).join(" ")
}

fn word(label: &str, text: &str, words: &PublicWords) -> String {
    /// A flag, one of Nomad's variables, or a small number with its unit.
    static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^(-[[:alpha:]]|--[a-z]{1,14}([.-][a-z]{1,14})*|\$\{?NOMAD_[[:word:]]+\}?",
            r"|[0-9]{1,3}(ms|[smhkKMG])?)$"
        ))
    });
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[[:word:]./:-]*$"));
    if let Some(command) = text.strip_suffix(';').filter(|rest| !rest.ends_with(';')) {
        return word(label, command, words) + ";";
    }
    let is_port = label.to_lowercase().ends_with("port") && text.parse::<u16>().is_ok();
    let is_amount = text.parse::<u32>().is_ok()
        && label.to_lowercase().split(['_', '-', '.']).any(|part| is_in(AMOUNTS, part));
    let is_keyword = is_in(KEYWORDS, &text.to_lowercase());
    let is_syntax = SHELL_OPERATORS.contains(&text) || SCRIPT_FLAGS.contains(&text);
    match () {
        _ if is_masked(text) => MASK.into(),
        _ if is_port || is_amount || is_keyword || is_syntax || HARMLESS.is_match(text) => {
            text.into()
        }
        _ if NAME.is_match(text) => words.reduce(Part::Path, text),
        _ => DROPPED.into(),
    }
}

fn quoted(text: String) -> String {
    format!("\"{text}\"")
}

fn quoted_list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", items.into_iter().map(quoted).join(", "))
}
