//! Finds the known errors in the end of a program's log.
//!
//! Other runtimes report the same libc errors as Go, in other words. Those lines are first
//! rewritten in Go's form, so that one table and one scanner serve all of them.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::ErrorKind::{self, *};
use super::shape::fits;
use super::{DROPPED, Error, Part, PublicWords, scan, table};
use crate::text::secret::pattern;

/// How many lines from the end are searched, not counting stack traces.
const MAX_LINES: usize = 40;
const MAX_ERRORS: usize = 5;
const MAX_PARTS: usize = 4;

/// The kinds that count in a log, the most specific first. The other kinds are Nomad's own.
const KINDS: &[ErrorKind] = &[
    CarriageReturn,
    BadInterpreter,
    ExecFormat,
    LibraryMissing,
    ModuleMissing,
    JavaTooOld,
    HeapExhausted,
    NoSuchProgram,
    UnknownAuthority,
    CertificateExpired,
    CertificateForOtherName,
    BadCertificate,
    PlainToHttps,
    HttpsToPlain,
    NoSuchHost,
    LookupFailed,
    AddressInUse,
    AddressNotAvailable,
    ConnectionRefused,
    NoRoute,
    Timeout,
    NoSpace,
    ReadOnlyFileSystem,
    PermissionDenied,
    NotPermitted,
    NoSuchFile,
    VariableUnset,
    ChildKilled,
];

/// These kinds only say which call failed, and are kept beside one of [`KINDS`].
const CALLS: &[ErrorKind] = &[ExecFailed, BindFailed, DialFailed, ChownFailed, SetUserFailed];

const PARTS: &[Part] = &[Part::Address, Part::Host, Part::Path, Part::Program, Part::Name];

const LIBRARY: &str = r#"missing shared library named "$name""#;
const VARIABLE: &str = r#"missing variable named "$name""#;
const REFUSED: &str = "dial tcp $host:$port: connect: connection refused";

/// The first pattern that matches replaces the whole line.
const REWRITES: &[(&str, &str)] = &[
    // Shells and the dynamic loader
    (r"(?:\r|\\r|\^M)'?: .*(?:not found|No such file|bad interpreter)", "carriage return"),
    (
        r"^\S*sh: (?:.*: )?(?<name>[^\s:]+): (?:command )?not found$",
        r#"exec: "$name": executable file not found"#,
    ),
    (r"loading shared librar(?:ies:|y) (?<name>[\w.-]+)", LIBRARY),
    (r"version .(?<name>GLIBC\w*[0-9.]+). not found", LIBRARY),
    // Python, Node and the JVM
    (
        concat!(
            "(?:No module named|Cannot find (?:module|package)|NoClassDefFoundError:",
            r"|ClassNotFoundException:|load main class) '?/?(?<name>[\w./-]+)"
        ),
        r#"missing module named "$name""#,
    ),
    (r"Unable to access jarfile (?<path>\S+)", "open $path: no such file or directory"),
    // Name resolution
    (
        concat!(
            "(?:ENOTFOUND|UnknownHostException:|not resolve host:|bad address|translate host name",
            "|not found in upstream|resolve host address|Unknown (?:MySQL )?server host",
            r#"|NameResolutionError.* resolve) ['"‘]?(?<host>[\w.-]+)"#
        ),
        "lookup $host: no such host",
    ),
    (r"server can't find (?<host>[\w.-]+): NXDOMAIN", "lookup $host: no such host"),
    (r"EAI_AGAIN (?<host>[\w.-]+)", "lookup $host: temporary failure in name resolution"),
    // Connections
    (r"ECONNREFUSED ::1:(?<port>[0-9]+)", "dial tcp [::1]:$port: connect: connection refused"),
    (r"ECONNREFUSED (?<host>[\w.-]+):(?<port>[0-9]+)", REFUSED),
    (r"(?i)connect(?:ion|ing)? to (?<host>[\w.-]+):(?<port>[0-9]+)\b.* refused", REFUSED),
    (r"connect to (?<host>[\w.-]+) port (?<port>[0-9]+).*(?:refused|t connect)", REFUSED),
    (r#"server at "(?<host>[\w.-]+)".* port (?<port>[0-9]+) failed: Connection refused"#, REFUSED),
    (r"host='(?<host>[\w.-]+)', port=(?<port>[0-9]+).* refused", REFUSED),
    (r"Connection refused: (?<host>[\w.-]+)/[0-9.]+:(?<port>[0-9]+)", REFUSED),
    // nginx also names its own client and host.
    (r#"Connection refused.* upstream: "(?:\w+://)?(?<host>[\w.-]+):(?<port>[0-9]+)"#, REFUSED),
    // Listening
    (r"EADDRINUSE.*:(?<port>[0-9]+)$", "listen tcp :$port: bind: address already in use"),
    (r"listen EACCES.*:(?<port>[0-9]+)$", "listen tcp :$port: bind: permission denied"),
    // Child processes
    (r"^Killed$|: line [0-9]+: +[0-9]+ Killed |was sent SIGKILL", "child process killed"),
    // Variables. In a sentence, only an underscore tells a name from a word such as ERROR.
    (r"\b(?<name>[A-Z][A-Z0-9_]+): (?:parameter (?:null or )?not set|unbound variable)", VARIABLE),
    (r"^KeyError: '(?<name>[A-Z][A-Z0-9_]+)'$", VARIABLE),
    (
        concat!(
            r#"\b(?<name>[A-Z][A-Z0-9]*_[A-Z0-9_]+)['"`]?:? (?:environment variable )?"#,
            "(?:(?:is )?(?:not set|not defined|unset|required|missing)|must be (?:set|defined))"
        ),
        VARIABLE,
    ),
    (
        concat!(
            r"(?i:missing (?:required )?env(?:ironment)?(?: var(?:iable)?)?|resolve placeholder)",
            r#":? ['"`]?(?<name>[A-Z][A-Z0-9_]+)\b"#
        ),
        VARIABLE,
    ),
];

/// A known error of a log: its kinds and parts, and no other text of its line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogError {
    #[serde(flatten)]
    pub error: Error,
    /// Whether the program wrote nothing after the error, apart from a stack trace or a goodbye.
    /// If the program went on, the error is history.
    pub is_last: bool,
}

/// The errors of a log, oldest first.
pub fn errors(log: &str) -> Vec<LogError> {
    let mut errors = Vec::<LogError>::new();
    let mut is_last = true;
    for line in lines(log).iter().rev().take(MAX_LINES) {
        let found = recognize(line);
        let found =
            found.map(|error| LogError { error, is_last: is_last && !says_it_goes_on(line) });
        is_last &= found.is_none() && (is_goodbye(line) || is_inner_error(line));
        errors.extend(found.filter(|new| errors.iter().all(|old| !old.is_same(new))));
    }
    errors.into_iter().take(MAX_ERRORS).rev().collect()
}

/// Whether the last line reports a fatal error that the table does not know.
pub fn has_unknown_end(log: &str) -> bool {
    let is_fatal = |line: &str| fits!(line, r"(?i)\b(fatal|panic|critical)\b");
    lines(log).last().is_some_and(|line| is_fatal(line) && recognize(line).is_none())
}

/// The lines of a log without colours and stack traces. They may contain secrets.
pub fn lines(log: &str) -> Vec<String> {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[A-Za-z]"));
    let log = COLOUR.replace_all(log, "");
    let lines = log.lines().filter(|line| !is_trace(line) || is_inner_error(line));
    lines.map(|line| line.trim_end().to_owned()).collect()
}

fn is_trace(line: &str) -> bool {
    fits!(
        line,
        r"(?x)^( \s | $ | [\]}] | goroutine\ [0-9] | created\ by\ | [\w./*()-]+\(.*\)$
            | Traceback | Node\.js\ v | Require\ stack | -\ / | npm\ (ERR|error) | note:\ run\ with
            | Emitted\ 'error'\ event | -+\ Native\ stack | [0-9]+:\ 0x
            | curl\ failed\ to | establish\ a\ secure | how\ to\ fix\ it | More\ details\ here )"
    )
}

/// Whether the line names the cause of the exception above it, as the JVM and Node print that.
fn is_inner_error(line: &str) -> bool {
    fits!(line, r"^Caused by: |^\s+(\[cause\]: )?[\w.]*Error: ")
}

fn says_it_goes_on(line: &str) -> bool {
    fits!(line, r"(?i)\b(using (the )?defaults?|ignor(ing|ed)|skipping|falling back|continuing)\b")
}

/// Whether the line says no more than that the program ends or tries again.
fn is_goodbye(line: &str) -> bool {
    const ENDS: &str = "exit exiting exited shut shutting shutdown stopping stopped aborting \
        aborted terminating terminated giving failed retry retrying";
    const FILLERS: &str = "status code with down up now complete to start startup is in s seconds \
        application server process database system fatal error info log level msg time t z utc \
        core dumped";
    let line = line.to_ascii_lowercase();
    let words = line.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    words.clone().any(|word| is_in(ENDS, word))
        && words.clone().all(|word| is_in(ENDS, word) || is_in(FILLERS, word))
}

fn recognize(line: &str) -> Option<Error> {
    let line = scan::within_limit(line);
    let Error { mut kinds, parts } = Error::parse(&in_go_form(&message_of(line)));
    kinds.retain(|(kind, _)| KINDS.contains(kind) || CALLS.contains(kind));
    kinds.dedup_by_key(|(kind, _)| *kind);
    let parts = parts.into_iter().filter(|(part, _)| PARTS.contains(part));
    let error = Error { kinds, parts: parts.take(MAX_PARTS).collect() };
    error.is_any(KINDS).then_some(error)
}

/// The message and the error of a line in JSON or logfmt. Any other line is its own message.
fn message_of(line: &str) -> Cow<'_, str> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"\b(?:msg|message|err|error|exception)(?:=|": ?)"((?:[^"\\]|\\.)*)""#)
    });
    let fields = FIELD.captures_iter(line).map(|field| field[1].replace("\\\"", "\"")).join(": ");
    if fields.is_empty() { line.into() } else { fields.into() }
}

fn in_go_form(message: &str) -> String {
    static PATTERNS: LazyLock<Vec<Regex>> =
        LazyLock::new(|| REWRITES.iter().map(|(source, _)| pattern(source)).collect());
    // A Java package hides its exception's name, and `main.go:14` looks like a host and a port.
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"\bjavax?(\.[a-z]+)+\.|\S+\.(go|py|js|ts|rs|rb|java|cc?):[0-9:]+")
    });
    let rewritten = PATTERNS.iter().zip(REWRITES).find_map(|(pattern, (_, form))| {
        let mut text = String::new();
        pattern.captures(message)?.expand(form, &mut text);
        Some(text)
    });
    rewritten.unwrap_or_else(|| NOISE.replace_all(message, "").replace(['‘', '’'], "'"))
}

impl LogError {
    /// Keeps only these words in the error's parts.
    pub fn reduce_to(&mut self, words: &PublicWords) {
        for (part, text) in &mut self.error.parts {
            *text = words.reduce(*part, text);
        }
    }

    /// Whether every word of the error's parts is one of these.
    pub fn has_only(&self, words: &PublicWords) -> bool {
        self.error.parts.iter().all(|(part, text)| words.reduce(*part, text) == *text)
    }

    /// Whether a name, or a piece of one, was not kept.
    pub fn is_shortened(&self) -> bool {
        self.error.parts.iter().any(|(_, text)| text.contains(DROPPED))
    }

    fn is_same(&self, other: &Self) -> bool {
        self.error.kinds == other.error.kinds && self.error.parts == other.error.parts
    }
}

/// The kind in the table's words, and the parts: `address already in use (0.0.0.0:80)`.
impl fmt::Display for LogError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = KINDS.iter().find(|kind| self.error.is(**kind));
        let row = table::ROWS.iter().find(|(listed, _)| Some(listed) == kind);
        let phrase = row.map_or("error", |(_, phrase)| phrase);
        f.write_str(phrase.trim_end_matches(':'))?;
        let parts = self.error.parts.iter().map(|(_, text)| text).collect_vec();
        let is_repeated = |at: usize| parts[..at].iter().any(|it| it.contains(parts[at].as_str()));
        let parts = (0..parts.len()).filter(|at| !is_repeated(*at)).map(|at| parts[at]).join(", ");
        if parts.is_empty() { Ok(()) } else { write!(f, " ({parts})") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As a rule sees the log: after a trip through a snapshot.
    fn last(log: &str) -> Option<String> {
        let saved = serde_json::to_string(&errors(log)).unwrap();
        let errors: Vec<LogError> = serde_json::from_str(&saved).unwrap();
        errors.last().filter(|error| error.is_last).map(LogError::to_string)
    }

    /// Written after the forms that the runtimes print. Each log is followed by `=> ERROR`.
    #[test]
    fn the_errors_of_each_runtime_are_recognized() {
        let cases = include_str!("log_samples.txt").split("\n\n");
        let wrong = cases.filter_map(|case| {
            let (log, expected) = case.trim_end().rsplit_once("\n=> ").unwrap();
            let got = last(log).unwrap_or("none".into());
            (got != expected).then(|| format!("{log}\n=> {got}\n"))
        });
        assert_eq!(wrong.collect::<String>(), "");
    }

    #[test]
    fn an_error_that_the_program_survived_is_history() {
        let log = "open /config/theme.css: no such file or directory\nlistening on :80\n";
        assert_eq!((errors(log).len(), last(log)), (1, None));
    }

    #[test]
    fn nothing_of_a_line_is_kept_but_the_kind_and_its_parts() {
        let log = "secret HUSH0 for postgres://app:HUSH0@db.example/HUSH0?k=HUSH0: timed out";
        let saved = serde_json::to_string(&errors(log)).unwrap();
        assert!(!saved.contains("HUSH0") && !saved.contains("secret"), "{saved}");
        assert_eq!(last(log).unwrap(), "i/o timeout (db.example)");
    }
}
