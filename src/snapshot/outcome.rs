//! The outcome of a request: an answer, "does not exist", or the reason that neither is known.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use super::Answer;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome<A = StoredAnswer> {
    Known(A),
    /// Part of a list, and why the rest is missing.
    Partial(A, Failure),
    Absent,
    Unknown(Failure),
}

impl Outcome {
    /// The outcome for an entry of the saved snapshot `file`.
    pub(super) fn saved(entry: Outcome<&RawValue>, file: &Bytes) -> Self {
        let held = |raw: &RawValue| StoredAnswer::saved(raw.get(), file);
        match entry {
            Outcome::Known(raw) => Self::Known(held(raw)),
            Outcome::Partial(raw, failure) => Self::Partial(held(raw), failure),
            Outcome::Absent => Self::Absent,
            Outcome::Unknown(failure) => Self::Unknown(failure),
        }
    }

    /// In place of a saved answer that cannot be read.
    pub(super) fn damaged() -> Self {
        Self::Unknown(Failure::new(FailureKind::Malformed, "the entry in the snapshot is damaged"))
    }

    /// Whether the saved answer is not JSON, which opening a snapshot does not check.
    pub(super) fn is_damaged(&self) -> bool {
        let (Self::Known(held) | Self::Partial(held, _)) = self else { return false };
        !matches!(held.decoded.get(), Some(Some(_))) && held.parse::<IgnoredAny>().is_err()
    }

    pub(super) fn decoded(answer: Option<(StoredAnswer, usize)>, start: &[u8]) -> Self {
        let malformed = |reason: String| {
            Failure::new(FailureKind::Malformed, reason).remedy(
                "check that the address points directly to the agent, and that no proxy rewrites \
                 responses",
            )
        };
        match answer {
            Some((held, 0)) => Self::Known(held),
            Some((held, count)) => Self::Partial(
                held,
                malformed(format!("{count} of the entries could not be parsed")),
            ),
            None if start.trim_ascii() == b"null" => Self::Absent,
            None => {
                Self::Unknown(malformed("the response is not in the format of this API".into()))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub reason: String,
    /// The permission, flag or command that would fix the failure.
    pub remedy: Option<String>,
    /// Whether nothing answered at the address. An error of TLS or of a proxy does not count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_answer: bool,
    /// Whether the connection was refused, so that nothing listens at the address.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
    /// The limit because of which the request was refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Denied,
    /// ACLs filtered the answer.
    Filtered,
    Unreachable,
    /// The agent answered with an error.
    Failed,
    Malformed,
    /// A flag such as `--offline` turned the read off.
    Skipped,
    /// The snapshot has no answer: the read is still to come, or an older nclu did not make it.
    NotRecorded,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Connections,
    Rate,
    /// A 429 without a known reason, as from an older Consul or from a proxy.
    Unnamed,
}

impl FailureKind {
    /// Whether the request was allowed, and got no usable answer.
    pub fn is_outage(self) -> bool {
        matches!(self, Self::Unreachable | Self::Failed | Self::Malformed)
    }
}

impl Failure {
    pub fn new(kind: FailureKind, reason: impl Into<String>) -> Self {
        Self {
            kind,
            reason: reason.into(),
            remedy: None,
            limit: None,
            no_answer: false,
            refused: false,
        }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }
}

/// An answer of any type. A saved answer is decoded on first use.
#[derive(Clone)]
pub struct StoredAnswer {
    /// Empty for a live answer.
    saved: Bytes,
    decoded: OnceLock<Option<Arc<dyn AnyAnswer>>>,
}

trait AnyAnswer: Any + Send + Sync {
    fn to_json(&self) -> serde_json::Result<Box<RawValue>>;
}

impl<T: Answer> AnyAnswer for T {
    fn to_json(&self) -> serde_json::Result<Box<RawValue>> {
        serde_json::value::to_raw_value(self)
    }
}

impl StoredAnswer {
    pub(super) fn new<T: Answer>(answer: T) -> Self {
        Self { saved: Bytes::new(), decoded: OnceLock::from(Some(Arc::new(answer) as _)) }
    }

    /// `json` is a part of `file`, and is not copied.
    pub(super) fn saved(json: &str, file: &Bytes) -> Self {
        Self { saved: file.slice_ref(json.as_bytes()), decoded: OnceLock::new() }
    }

    /// `None` if the saved answer does not decode as a `T`.
    pub fn get<T: Answer>(&self) -> Option<&T> {
        let decode = || Some(Arc::new(self.parse::<T>().ok()?) as _);
        (self.decoded.get_or_init(decode).as_deref()? as &dyn Any).downcast_ref()
    }

    fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(str::from_utf8(&self.saved).unwrap_or_default())
    }
}

impl Serialize for StoredAnswer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let decoded = self.decoded.get().and_then(Option::as_deref);
        // A file that was reformatted has line breaks, which JSON allows only between values.
        let in_one_line = || {
            RawValue::from_string(String::from_utf8_lossy(&self.saved).replace(['\n', '\r'], ""))
        };
        let json = decoded.map_or_else(in_one_line, AnyAnswer::to_json);
        json.map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}
