//! Turns error text into typed errors. No other code searches the text of a message.
//!
//! `table` has a row for each kind of error. `scan` splits a text into known words, typed parts
//! and the rest. The rest is never shown or saved, because any of it could be a password.

mod address;
pub mod agent_log;
mod event;
pub mod log;
mod message;
mod part;
mod public;
mod reason;
mod scan;
mod shape;
mod table;
mod words;

pub use address::Address;
pub use event::{EventKind, EventType};
pub use message::Message;
pub use part::Part;
pub use public::PublicWords;
pub use shape::DROPPED;
pub use table::ErrorKind;

use crate::text::host::socket_of_url;

use scan::Class;

/// What a text reports. Go wraps one error in another, so a text can be of several kinds.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(from = "reason::Saved", into = "reason::Saved")]
pub struct Error {
    /// In the order of the table, each with the phrase that matched.
    kinds: Vec<(ErrorKind, &'static str)>,
    /// In the order of the text.
    parts: Vec<(Part, String)>,
}

impl Error {
    /// Reads a line of a log, or the body of an agent's error.
    pub fn parse(text: &str) -> Self {
        let words = scan::scan(scan::within_limit(text));
        let mut parts = Vec::new();
        for word in &words {
            let Class::Part(part) = word.class else { continue };
            parts.push((part, word.kept.clone()));
            parts.extend(part.host_in(&word.kept).map(|host| (Part::Host, host.to_owned())));
        }
        Self { kinds: table::matches(words.iter().map(scan::Word::prose)), parts }
    }

    pub fn is(&self, kind: ErrorKind) -> bool {
        self.phrase(kind).is_some()
    }

    pub fn is_any(&self, kinds: &[ErrorKind]) -> bool {
        kinds.iter().any(|kind| self.is(*kind))
    }

    /// The table's own wording of the phrase that matched.
    pub fn phrase(&self, kind: ErrorKind) -> Option<&'static str> {
        self.kinds.iter().find(|(found, _)| *found == kind).map(|(_, phrase)| *phrase)
    }

    pub fn parts(&self, part: Part) -> impl Iterator<Item = &str> {
        self.parts.iter().filter(move |(found, _)| *found == part).map(|(_, text)| text.as_str())
    }

    /// The first host and port. For a failed connection or bind, this is the address in question.
    pub fn socket(&self) -> Option<(&str, Option<u16>)> {
        let text = self.parts(Part::Address).chain(self.parts(Part::Host)).next()?;
        let text = text.rsplit("->").next()?;
        let host = address::host_name(text);
        let port = text[host.len()..].strip_prefix(':').and_then(|port| port.parse().ok());
        Some((host.trim_matches(['[', ']']), port))
    }

    /// The host and the port of a connection that was refused, or got no answer.
    pub fn unreachable(&self) -> Option<(&str, u16)> {
        use ErrorKind::*;
        self.is_any(&[ConnectionRefused, NoRoute, Timeout]).then_some(())?;
        let dialed = self.socket().and_then(|(host, port)| Some((host, port?)));
        let asked = || socket_of_url(self.parts(Part::Url).next()?);
        dialed.or_else(asked).filter(|_| !self.is_any(&[NoSuchHost, LookupFailed]))
    }

    /// The first HTTP status.
    pub fn status(&self) -> Option<u16> {
        self.parts(Part::Status).next()?.parse().ok()
    }

    /// Whether Vault, or the connection to Vault, fails.
    pub fn concerns_vault(&self) -> bool {
        self.is(ErrorKind::FromVault) || self.parts(Part::Query).any(|it| it.starts_with("vault."))
    }

    /// The template requests that the error names, each with its `[TAG.]NAME` or path.
    pub fn queries(&self) -> impl Iterator<Item = (super::template::Function, &str)> {
        self.parts(Part::Query).filter_map(part::split_query)
    }
}

#[cfg(test)]
mod tests;
