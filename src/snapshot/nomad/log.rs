//! The end of a task's log. A log can hold anything, so only [`TaskLog`] enters a snapshot.

use std::io::{self, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::job_words;
use crate::parse::error::PublicWords;
use crate::parse::error::log::LogError;
use crate::snapshot::Answer;
use crate::text::secret;

/// The `offset` of the request.
pub(super) const TAIL_BYTES: usize = 16384;
/// The log may grow while Nomad sends it.
const MAX_RESPONSE_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskLog {
    /// Oldest first.
    pub errors: Vec<LogError>,
    /// Whether the last line calls something fatal that nclu does not recognise.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_unknown_end: bool,
    /// The last few lines, masked. Empty unless `--logs` allows quoting.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<String>,
}

impl TaskLog {
    /// The error with which the log ends.
    pub fn last_error(&self) -> Option<&LogError> {
        self.errors.last().filter(|error| error.is_last)
    }
}

impl Answer for TaskLog {}

/// The text of the log, which is never saved.
#[derive(Serialize, Deserialize)]
pub struct LogTail(#[serde(skip)] pub String);

impl Answer for LogTail {
    /// The frames are JSON. In plain text, an error of the agent would look like the task's own.
    fn read(body: &mut dyn Read) -> io::Result<Option<(Self, usize)>> {
        #[derive(Deserialize)]
        struct Frame {
            #[serde(rename = "Data")]
            data: Option<String>,
        }
        let mut response = Vec::new();
        body.take(MAX_RESPONSE_BYTES).read_to_end(&mut response)?;
        let mut frames = serde_json::Deserializer::from_slice(&response).into_iter().peekable();
        if frames.peek().is_some_and(Result::is_err) {
            return Ok(None);
        }
        let data = frames.map_while(Result::ok).filter_map(|frame: Frame| frame.data);
        let bytes: Vec<_> = data.flat_map(|it| BASE64_STANDARD.decode(it)).flatten().collect();
        let text = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        // Half a line may start in the middle of a secret, where nothing marks the secret.
        let whole_lines = match bytes.len() < TAIL_BYTES {
            true => &*text,
            false => text.split_once('\n').unwrap_or_default().1,
        };
        Ok(Some((Self(whole_lines.to_owned()), 0)))
    }
}

/// What an allocation's job says. It is read only to keep secrets out of what is kept of a log, and
/// is never saved.
#[derive(Default, Serialize, Deserialize)]
pub struct JobValues {
    /// The values that the job gives to its tasks, longest first.
    #[serde(skip)]
    pub values: Vec<String>,
    #[serde(skip)]
    pub words: PublicWords,
}

impl Answer for JobValues {
    fn decode(body: &[u8]) -> Option<(Self, usize)> {
        let alloc: Value = serde_json::from_slice(body).ok()?;
        let job = alloc.get("Job").filter(|job| job.is_object())?;
        let mut values = Vec::new();
        collect_values(job, "", false, &mut values);
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Some((Self { values, words: job_words::of(job) }, 0))
    }
}

fn collect_values(json: &Value, key: &str, is_given: bool, values: &mut Vec<String>) {
    /// A shorter value, such as `true` or `8080`, is masked only if its name looks secret.
    const MIN_LENGTH: usize = 6;
    match json {
        Value::Object(fields) => fields.iter().for_each(|(key, field)| {
            let gives = ["Env", "Meta", "args", "auth"].contains(&key.as_str());
            collect_values(field, key, is_given || gives, values);
        }),
        Value::Array(all) => all.iter().for_each(|it| collect_values(it, key, is_given, values)),
        Value::String(text) if key == "EmbeddedTmpl" => {
            for (key, value) in text.lines().filter_map(|line| line.split_once(['=', ':'])) {
                let value = value.trim().trim_matches(['"', '\'', ',']);
                collect_values(&value.into(), key.trim(), true, values);
            }
        }
        Value::String(text) if is_given => {
            let shortest = if secret::looks_secret(key) { 1 } else { MIN_LENGTH };
            let lines = text.lines().map(str::trim).filter(|line| line.len() >= shortest);
            values.extend(lines.map(String::from));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(text: &str) -> String {
        format!(r#"{{"Data":"{}","Offset":1}}"#, BASE64_STANDARD.encode(text))
    }

    fn tail(mut body: impl Read) -> Option<String> {
        LogTail::read(&mut body).unwrap().map(|(tail, _)| tail.0)
    }

    #[test]
    fn frames_are_joined_and_an_agents_error_is_no_log() {
        let frames = [frame("one\n"), "{}".into(), frame("two\n")].concat();
        assert_eq!(tail(frames.as_bytes()).unwrap(), "one\ntwo\n");
        assert_eq!(tail(&b""[..]).unwrap(), "");
        assert_eq!(tail(&b"Permission denied"[..]), None);
    }

    #[test]
    fn an_endless_log_is_cut_to_whole_lines() {
        let start = frame(&"a line of some length\n".repeat(2000));
        let text = tail(start.as_bytes().chain(io::repeat(b' '))).unwrap();
        assert!(text.len() <= TAIL_BYTES && text.starts_with("a line"));
    }
}
