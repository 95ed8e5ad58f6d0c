//! Splits a text into known words, typed parts and unknown words. Only the first two are kept.
//!
//! Each word is classified as a whole, so no piece of a password is kept by mistake.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::part::{Part, is_query};
use super::shape::{DROPPED, fits, is_plain};
use super::{address, words};
use crate::text::secret::pattern;

/// The words after which a part follows, in quotes or not. `^` is the start of the text.
const BEFORE_PART: &[(Part, &[&str])] = &[
    (Part::Number, &[" exit code:", " exit code", " exit status", " port", " line", " version"]),
    (Part::Status, &[" code:", " code", " status:", " status", " api error"]),
    (Part::Program, &[" fork/exec", ": stat", ": lstat"]),
    (Part::Image, &[" such image:", " access denied for", " manifest for"]),
    (Part::Host, &["^ lookup", ": lookup", " dial tcp", " tcp connect", " is valid for"]),
    // An item in a list of errors.
    (Part::Host, &[" * lookup"]),
    (Part::Service, &[" for service"]),
    (Part::Task, &[" for task"]),
    (Part::Name, &["^ plugin:", " error calling", " evaluate field", " in type", " exists at"]),
    (Part::Name, &[" was able to connect to"]),
    (Part::Name, &[" args for", " unknown user", " find user", " on endpoint", " network name"]),
];

/// The words after which a part follows only in quotes.
const BEFORE_QUOTED_PART: &[(Part, &[&str])] = &[
    (Part::Program, &[" exec:", " binary", " command", " executable", " file", " script"]),
    (Part::Image, &[" pull", " image", " reference", " repo"]),
    (Part::QueryArgument, &[" invalid format:"]),
    (Part::Service, &[" service"]),
    (Part::Task, &[" task", " sibling"]),
    (Part::Check, &[" check"]),
    (Part::Name, &[" alloc", " allocation", " evaluation", " job", " group", " node", " hook"]),
    (Part::Name, &[" driver", " plugin", " volume", " device", " network", " port", " label"]),
    (Part::Name, &[" user", " role", " policy", " method", " namespace", " cluster", " runtime"]),
    (Part::Name, &[" member", " datacenter"]),
    (Part::Name, &[" claim"]),
    (Part::Name, &[" function", " undefined variable", " entry for key", " named", " mode"]),
    (Part::Name, &[" mode is", " protocol", " for type", " ports, use"]),
];

/// The words after which an unknown word is a name, if it does not look generated.
const BEFORE_PLAIN_NAME: &[(Part, &[&str])] =
    &[(Part::Name, &[" file", " network", " volume", " chain", " unknown service"])];

/// The word after one of these labels is dropped, even if it is a known word.
const BEFORE_SECRET: &[&str] = &["password", "passphrase", "bearer"];

/// Settings whose value is kept in `setting="value"`.
const SETTINGS: &[&str] = &["address_mode", "network_mode", "mode", "type", "name"];

const QUOTES: [char; 3] = ['"', '`', '\''];

/// The most that is read of one error, or of one line of a log.
pub const MAX_BYTES: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Known,
    Part(Part),
    Unknown,
}

pub struct Word {
    pub class: Class,
    /// What may be shown, without the brackets, quotes and punctuation around it.
    pub kept: String,
    before: String,
    after: String,
    /// The original word, which may be a secret.
    written: String,
}

impl Word {
    /// The word for matching phrases, unless it is a name or a value.
    pub fn prose(&self) -> Option<&str> {
        let is_name = || {
            !self.written.contains(' ')
                && (self.written.contains(['/', '-', '.']) || self.before.contains(QUOTES))
        };
        match self.class {
            Class::Known | Class::Part(Part::Status | Part::Number) => Some(&self.kept),
            Class::Unknown if !is_name() => Some(&self.written),
            _ => None,
        }
    }

    fn drop(&mut self) {
        (self.class, self.kept) = (Class::Unknown, DROPPED.into());
    }
}

/// Cuts a long text between words, because the login in half a URL could be mistaken for a host.
pub fn within_limit(text: &str) -> &str {
    match text.len() > MAX_BYTES {
        true => text[..text.floor_char_boundary(MAX_BYTES)].rsplit_once(' ').unwrap_or_default().0,
        false => text,
    }
}

/// The text with a mark in place of each run of unknown words.
pub fn reduce(text: &str) -> String {
    join(scan(text))
}

/// Like [`reduce`], for a text that has been scanned.
pub fn join(mut words: Vec<Word>) -> String {
    // A known word with no known neighbour tells nothing, and may be a weak password.
    for at in 0..words.len() {
        let mut neighbours =
            [at.wrapping_sub(1), at + 1].into_iter().filter_map(|at| words.get(at));
        let is_alone = words.len() > 1 && neighbours.all(|word| word.class == Class::Unknown);
        if is_alone && words[at].class == Class::Known && !words::is_error(&words[at].kept) {
            words[at].drop();
        }
    }
    let runs = words.chunk_by(|a, b| a.class == Class::Unknown && b.class == Class::Unknown);
    let shown = runs.map(|run| match run {
        [word] => format!("{}{}{}", word.before, word.kept, word.after),
        _ => {
            let end = run.last().map_or("", |word| &word.after);
            format!("{DROPPED}{}", end.trim_start_matches(|c| !".,:;".contains(c)))
        }
    });
    shown.collect::<Vec<_>>().join(" ")
}

pub fn scan(text: &str) -> Vec<Word> {
    // Nomad quotes the error of a task that exited.
    let exit = text.split_once(" Message: \"").filter(|_| text.starts_with("Exit Code: "));
    let Some((head, quoted)) = exit else { return scan_sentence(text) };
    let mut error = scan_sentence(&unescape(quoted.strip_suffix('"').unwrap_or(quoted)));
    error.first_mut().into_iter().for_each(|word| word.before.insert(0, '"'));
    error.last_mut().into_iter().for_each(|word| word.after.push('"'));
    scan_sentence(&format!("{head} Message:")).into_iter().chain(error).collect()
}

fn unescape(text: &str) -> String {
    text.replace("\\n", " ").replace("\\t", " ").replace("\\\"", "\"")
}

/// Podman and registries answer with a JSON object, of which one field is the error.
fn unwrap_json(text: &str) -> Cow<'_, str> {
    static OBJECT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"\{[^{}]*"message": ?"((?:[^"\\]|\\.)*)"[^{}]*\}"#));
    match text.contains('{') {
        true => OBJECT.replace_all(text, |found: &Captures| unescape(&found[1])),
        false => text.into(),
    }
}

fn scan_sentence(text: &str) -> Vec<Word> {
    let text = unwrap_json(text);
    let (mut rest, mut words) = (text.trim_start(), Vec::<Word>::new());
    // What has been kept so far, in lower case.
    let mut context = String::from("^");
    let mut in_arguments = false;
    while !rest.is_empty() {
        let is_action = context.ends_with(" at") && rest.starts_with('<');
        let action = is_action.then(|| rest.rfind(">:")).flatten().map(|end| end + 2);
        let (written, tail) = rest.split_at(action.unwrap_or_else(|| word_length(rest)));
        let mut word = split(written);
        let quoted = word.before.contains(QUOTES);
        in_arguments |= word.written.starts_with('-') && fits!(&word.written, "^--?[[:alpha:]]");
        let classified = match () {
            _ if in_arguments || is_secret_next(&context, &word.written) => None,
            _ if action.is_some() => template_action(&word.written),
            _ if is_next_host(&words, &word.written) => as_part(Part::Host, &word.written),
            _ => classify(&word.written, quoted, &context),
        };
        match classified {
            Some(classified) => (word.class, word.kept) = classified,
            None => word.drop(),
        }
        // An unquoted command line runs up to the colon that Go puts before the error.
        in_arguments |= !quoted && expected(BEFORE_PART, &context) == Some(Part::Program);
        in_arguments &= !word.after.ends_with(':');
        context.extend([" ", &word.kept.to_ascii_lowercase(), &word.after]);
        words.push(word);
        rest = tail.trim_start();
    }
    words
}

/// A word ends at a space, but not inside quotes or the brackets of a template's query.
fn word_length(text: &str) -> usize {
    let (mut closing, mut previous, mut is_escaped) = (None, ' ', false);
    for (at, c) in text.char_indices() {
        match closing {
            Some(end) if c == end && !is_escaped => closing = None,
            Some(_) => {}
            None if c.is_whitespace() => return at,
            None if QUOTES.contains(&c) && " ([{<=:,".contains(previous) => closing = Some(c),
            None if c == '(' && previous.is_alphabetic() && is_query(&text[..at]) => {
                closing = Some(')');
            }
            None => {}
        }
        (previous, is_escaped) = (c, c == '\\' && !is_escaped);
    }
    text.len()
}

/// Takes the brackets, quotes and punctuation off a word.
fn split(written: &str) -> Word {
    let bare = written.trim_end_matches(['.', ',', ':', ';']);
    let is_whole = address::is_socket(bare) || (bare.ends_with(')') && is_query(bare));
    let opened = if is_whole { bare } else { bare.trim_start_matches(['(', '[', '<']) };
    let mut start = bare.len() - opened.len();
    let mut core = match is_whole {
        true => bare,
        false => opened.trim_end_matches([')', ']', '>', '.', ',', ':', ';']),
    };
    if let Some(inner) = QUOTES.iter().find_map(|q| core.strip_prefix(*q)?.strip_suffix(*q)) {
        (core, start) = (inner, start + 1);
    }
    Word {
        class: Class::Unknown,
        kept: String::new(),
        before: written[..start].to_owned(),
        after: written[start + core.len()..].to_owned(),
        written: core.to_owned(),
    }
}

fn classify(text: &str, quoted: bool, context: &str) -> Option<(Class, String)> {
    let announced = |table| {
        let part = expected(table, context).filter(|part| match part {
            // "invalid format" is followed by a quoted name only in the error of a query.
            Part::QueryArgument => follows_query(context),
            // `dial tcp` is followed by an address, or by a host and a port.
            Part::Host => !(text.contains(':') && address::is_socket(text)),
            _ => true,
        });
        as_part(part?, text)
    };
    let known = || (Class::Known, text.to_owned());
    announced(BEFORE_PART)
        .or_else(|| announced(BEFORE_QUOTED_PART).filter(|_| quoted))
        .or_else(|| check_target(text, context))
        .or_else(|| check_status(text, context))
        .or_else(|| Part::by_form(text).map(|(part, kept)| (Class::Part(part), kept)))
        // Quotes hold a value, which may be a password even if it is a known word.
        .or_else(|| match quoted {
            true => (text.is_empty() || (text.contains('_') && words::is_known(text))).then(known),
            false => (words::is_known(text) || is_figure(text)).then(known),
        })
        .or_else(|| announced(BEFORE_PLAIN_NAME).filter(|_| is_plain(text)))
        .or_else(|| setting(text))
}

fn as_part(part: Part, text: &str) -> Option<(Class, String)> {
    Some((Class::Part(part), part.keep(text)?))
}

fn expected(table: &[(Part, &[&str])], context: &str) -> Option<Part> {
    let row = table.iter().find(|(_, ends)| ends.iter().any(|end| context.ends_with(end)));
    row.map(|(part, _)| *part)
}

fn follows_query(context: &str) -> bool {
    let word = context.rsplit(' ').nth(2).unwrap_or_default();
    is_query(word.trim_end_matches(':'))
}

/// Whether the word follows `password`, `password is` or `UNKNOWN =`.
fn is_secret_next(context: &str, text: &str) -> bool {
    let label = context.strip_suffix(" is").or(context.strip_suffix(" =")).unwrap_or(context);
    let is_assigned =
        context.ends_with(" =") && !label.ends_with("code") && !label.ends_with("desc");
    let is_labelled = BEFORE_SECRET.iter().any(|end| label.trim_end_matches(':').ends_with(end));
    (is_assigned || is_labelled) && !["is", "="].contains(&text)
}

/// Whether the word is a further host in "certificate is valid for A, B, not C".
fn is_next_host(words: &[Word], text: &str) -> bool {
    let previous = words.iter().rev().take(2).find(|word| word.kept != "not");
    text != "not"
        && previous.is_some_and(|word| word.class == Class::Part(Part::Host) && word.after == ",")
}

/// A check's output starts with its URL, whose path is often the fault.
fn check_target(text: &str, context: &str) -> Option<(Class, String)> {
    let is_first = || fits!(context, r"^\^ (http )?(get|head|post|put|options)$");
    let url = address::url(text, address::is_route).filter(|_| is_first())?;
    Some((Class::Part(Part::Url), url))
}

/// The status after the URL in the output of Consul's HTTP check.
fn check_status(text: &str, context: &str) -> Option<(Class, String)> {
    as_part(Part::Status, text).filter(|_| fits!(context, r"^\^ http [a-z]+ [^ ]+:$"))
}

/// The function or field of an action that failed, without its arguments.
fn template_action(action: &str) -> Option<(Class, String)> {
    let (first, arguments) = action.split_once(char::is_whitespace).unzip();
    let name = Part::Name.keep(first.unwrap_or(action))?;
    let kept = if arguments.is_some() { format!("{name} {DROPPED}") } else { name };
    Some((Class::Part(Part::Name), kept))
}

fn setting(text: &str) -> Option<(Class, String)> {
    let (name, value) = text.split_once("=\"")?;
    Part::Name.keep(value.strip_suffix('"')?).filter(|_| SETTINGS.contains(&name))?;
    Some((Class::Part(Part::Name), text.to_owned()))
}

/// Punctuation, a small number, a duration, a size, a version, a time or a place in a source.
fn is_figure(text: &str) -> bool {
    ["", "*", "-", "=", "->", "{}"].contains(&text)
        || fits!(
            text,
            r"(?x)^( -?[0-9]{1,3}%?
                | ([0-9]{1,3}(\.[0-9]{1,9})?(ns|µs|ms|s|m|h)){1,3}
                | [0-9]{1,5}([KMG]i?B|MHz)
                | v?[0-9]{1,2}(\.[0-9]{1,2}){1,2}
                | [0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}(Z|[+-][0-9:]{5})
                | ([a-z_]{1,24}\.go)?(:[0-9]{1,4}){1,2}
            )$"
        )
}
