//! Reads the end of a task's log, and keeps the known errors and perhaps a few masked lines.

use std::sync::LazyLock;
use std::time::Instant;

use regex::Regex;

use super::api::Api;
use super::local;
use crate::parse::error::{DROPPED, log};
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
    let mut errors = log::errors(text);
    let may_quote = allowed == LogUse::Lines && !text.is_empty();
    let job = match may_quote || errors.iter().any(|error| error.doubtful_words().count() > 0) {
        true => api.fetch(&nomad::job_values(id, namespace).request, deadline).await,
        false => Outcome::Absent,
    };
    // Without the job's values, no line and no doubtful word is safe to keep.
    let job: Option<&JobValues> = if let Outcome::Known(held) = &job { held.get() } else { None };
    for error in &mut errors {
        error.drop_doubtful_words(|word| job.is_some_and(|job| job.is_public(word)));
    }
    let lines = job.filter(|_| may_quote).map_or_else(Vec::new, |job| quote(text, &job.values));
    local(request, Ok(TaskLog { errors, lines }))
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

    /// What is kept of the log of a task with these settings.
    fn kept(log: &str, task: serde_json::Value) -> String {
        let alloc = serde_json::json!({"Job": {"TaskGroups": [{"Tasks": [task]}]}}).to_string();
        let (job, _) = <JobValues as crate::snapshot::Answer>::decode(alloc.as_bytes()).unwrap();
        let mut errors = log::errors(log);
        errors[0].drop_doubtful_words(|word| job.is_public(word));
        errors[0].to_string()
    }

    #[test]
    fn a_word_that_may_be_a_piece_of_a_password_is_dropped() {
        use serde_json::json;
        let lookup = "dial tcp: lookup cedar77: no such host";
        let from_vault = json!({"Templates": [{"EmbeddedTmpl": "{{ with secret \"a\" }}"}]});
        let in_login = json!({"Env": {"URL": "postgres://app:pa@cedar77@db/app"}});
        let in_variable = json!({"Env": {"DB_PASSWORD": "pa@cedar77"}});
        for task in [from_vault.clone(), in_login, in_variable] {
            assert_eq!(kept(lookup, task), "no such host");
        }
        assert!(!kept("sh: 1: quiet: not found", from_vault.clone()).contains("quiet"));

        let named = json!({"Vault": {}, "Env": {"URL": "http://cedar77:80"}});
        assert!([json!({}), named].into_iter().all(|it| kept(lookup, it).contains("cedar77")));
        assert!(kept("sh: curl: not found", from_vault.clone()).contains("curl"));
        assert!(kept("lookup db.internal: no such host", from_vault).contains("db.internal"));
    }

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
