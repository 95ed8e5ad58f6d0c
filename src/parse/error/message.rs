//! Free text from the cluster, which can be shown and matched by type, but not searched.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use serde::{Deserialize, Serialize, Serializer};

use super::shape::DROPPED;
use super::{Error, ErrorKind, Part, PublicWords, scan};

/// Nearly every text stays the same after its first reduction.
const MAX_REDUCTIONS: usize = 10;

/// A task event, a check's output or a description.
///
/// Only its reduced form can be printed or saved, whether it came from an agent or from a snapshot.
/// It is reduced and parsed when first needed, since most messages never are.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "String")]
pub struct Message {
    written: Box<str>,
    parsed: OnceLock<Arc<Parsed>>,
}

struct Parsed {
    reduced: String,
    error: Error,
}

impl Message {
    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    pub fn error(&self) -> &Error {
        &self.parsed().error
    }

    pub fn is(&self, kind: ErrorKind) -> bool {
        self.error().is(kind)
    }

    /// The line of a template at which Go reports an error, as in `template: :2:14:`.
    pub fn template_line(&self) -> Option<usize> {
        let (_, place) = self.parsed().reduced.split_once(" template: :")?;
        place.split(':').next()?.parse().ok()
    }

    /// The message, and the command that shows all of it if anything was dropped.
    pub fn with_source(&self, command: &[impl AsRef<str>]) -> String {
        let reduced = &self.parsed().reduced;
        match shlex::try_join(command.iter().map(AsRef::as_ref)) {
            Ok(command) if reduced.contains(DROPPED) => format!("{reduced} (full text: {command})"),
            _ => reduced.clone(),
        }
    }

    /// Of the body of a response, only a known reason why the server rejected the request.
    pub fn as_rejection(&self) -> Self {
        rejection(&self.written).map(Self::from).unwrap_or_default()
    }

    /// Keeps only the common words in the name of a program that a driver did not find. The driver
    /// has interpolated the task's variables into that name, and they may hold secrets.
    pub fn reduce_missing_program(&mut self) {
        let error = self.error();
        let parts: &[Part] = match error.is(ErrorKind::NoSuchProgram) {
            true => &[Part::Program, Part::Path, Part::Name],
            false if error.is(ErrorKind::NoSuchFile) => &[Part::Program],
            false => return,
        };
        let mut words = scan::scan(&self.written);
        for word in &mut words {
            if let scan::Class::Part(part) = word.class
                && parts.contains(&part)
            {
                word.kept = PublicWords::default().reduce(part, &word.kept);
            }
        }
        *self = scan::join(words).into();
    }

    fn parsed(&self) -> &Parsed {
        // Thousands of allocations have the same few messages.
        static SEEN: LazyLock<Mutex<HashMap<Box<str>, Arc<Parsed>>>> =
            LazyLock::new(Mutex::default);
        self.parsed.get_or_init(|| {
            let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
            let parsed = seen.entry(self.written.clone()).or_insert_with(|| {
                let reduced = reduce_fully(&self.written);
                Arc::new(Parsed { error: Error::parse(&reduced), reduced })
            });
            Arc::clone(parsed)
        })
    }
}

/// A snapshot has the reduced text, which is reduced again when the snapshot is read. So a live run
/// gets the same result only from a text that a further reduction does not change.
fn reduce_fully(written: &str) -> String {
    let mut text = written.to_owned();
    for _ in 0..MAX_REDUCTIONS {
        let reduced = scan::reduce(&Message::from(text.as_str()).written);
        if reduced == text {
            break;
        }
        text = reduced;
    }
    text
}

/// The table's own phrase for a response that blames the request's scheme or host.
fn rejection(body: &str) -> Option<&'static str> {
    let text =
        body[..body.floor_char_boundary(scan::MAX_BYTES)].replace(['<', '>', '"', '\''], " ");
    let error = Error::parse(&text);
    error.phrase(ErrorKind::PlainToHttps).or(error.phrase(ErrorKind::HostRejected))
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        // Nomad puts this prefix before the errors of its own checks.
        if let Some(error) = text.strip_prefix("nomad: ") {
            return error.trim_start_matches("nomad: ").into();
        }
        // Consul appends the body of the response to a check's status.
        let (head, body) = text.split_once(" Output:").unwrap_or((&text, ""));
        let end = scan::within_limit(head).len();
        let written = match end < head.len() || !body.trim().is_empty() {
            true => {
                let is_rejected = head.contains(": 40") && head.starts_with("HTTP ");
                let reason = is_rejected.then(|| rejection(body)).flatten();
                [&head[..end], DROPPED].into_iter().chain(reason).collect::<Vec<_>>().join(" ")
            }
            false if end < text.len() => head.to_owned(),
            false => text,
        };
        Self { written: written.into(), parsed: OnceLock::new() }
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.parsed().reduced)
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(&self.parsed().reduced, f)
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.parsed().reduced)
    }
}
