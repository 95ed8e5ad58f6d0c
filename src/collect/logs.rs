//! Reads the end of a task's log, and keeps the known errors and perhaps a few masked lines.

use std::sync::LazyLock;
use std::time::Instant;

use regex::Regex;

use super::api::Api;
use super::local;
use crate::parse::error::{DROPPED, PublicWords, log};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{JobValues, LogTail, TaskLog};
use crate::snapshot::{LogUse, Outcome, Request};
use crate::text::secret::{self, MASK};

const QUOTED_LINES: usize = 4;
const MAX_QUOTED_BYTES: usize = 300;

pub async fn fetch(api: &Api, request: &Request, allowed: LogUse, deadline: Instant) -> Outcome {
    let [id, task, stream, namespace] = &request.arguments[..] else {
        return api.fetch(request, deadline).await;
    };
    // A sidecar's log has a decoder of its own.
    if nomad::task_log(id, task, stream, namespace).request.key() != request.key() {
        return api.fetch(request, deadline).await;
    }
    let tail = api.fetch(&nomad::log_tail(id, task, stream, namespace).request, deadline).await;
    let Outcome::Known(held) = &tail else { return tail };
    let text = held.get().map_or("", |tail: &LogTail| &tail.0);
    let (mut errors, has_unknown_end) = (log::errors(text), log::has_unknown_end(text));
    let may_quote = allowed == LogUse::Lines && !text.is_empty();
    let common = PublicWords::default();
    let job = match may_quote || !errors.iter().all(|error| error.has_only(&common)) {
        true => api.fetch(&nomad::job_values(id, namespace).request, deadline).await,
        false => Outcome::Absent,
    };
    // Without the job's values, no line and no uncommon word is safe to keep.
    let job: Option<&JobValues> = if let Outcome::Known(held) = &job { held.get() } else { None };
    for error in &mut errors {
        error.reduce_to(job.map_or(&common, |job| &job.words));
    }
    let lines = job.filter(|_| may_quote).map_or_else(Vec::new, |job| quote(text, &job.values));
    local(request, Ok(TaskLog { errors, has_unknown_end, lines }))
}

fn quote(text: &str, job_values: &[String]) -> Vec<String> {
    let lines = log::lines(text);
    let last = &lines[lines.len().saturating_sub(QUOTED_LINES)..];
    last.iter().map(|line| shorten(&mask(line, job_values))).collect()
}

/// A line of an agent's log, which has no job whose values could be masked.
pub fn quote_line(line: &str) -> String {
    shorten(&mask(line, &[]))
}

fn mask(line: &str, job_values: &[String]) -> String {
    static AFTER_LABEL: LazyLock<Regex> = LazyLock::new(|| {
        secret::pattern(
            r"(?i)\b(password|passphrase|secret|token|key)( is)? \S*([0-9]|[[:punct:]]\w)\S*",
        )
    });
    let line = job_values.iter().fold(line.to_owned(), |line, value| line.replace(value, MASK));
    AFTER_LABEL.replace_all(&secret::mask_value("", &line), format!("$1$2 {MASK}")).into_owned()
}

fn shorten(line: &str) -> String {
    match line.len() > MAX_QUOTED_BYTES {
        true => format!("{}{DROPPED}", &line[..line.floor_char_boundary(MAX_QUOTED_BYTES)]),
        false => line.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_lines_are_few_and_masked() {
        let log = "first\nsigned with plumorchard\npassword is hunter2\n\tat Main.java\n\
            the token has expired\nFATAL: no table in postgres://app:swordfish@db/app\n";
        let expected = [
            "signed with ********",
            "password is ********",
            "the token has expired",
            "FATAL: no table in postgres://app:********@db/app",
        ];
        assert_eq!(quote(log, &["plumorchard".into()]), expected);
    }
}
