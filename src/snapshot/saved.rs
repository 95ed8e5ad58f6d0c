//! The snapshot file: one JSON object that maps each request to its outcome, one request per line.

use std::collections::HashMap;
use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::outcome::StoredAnswer;
use super::{Connection, Outcome, Snapshot, Time};

const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct Version {
    nclu_snapshot: u32,
}

#[derive(Deserialize)]
struct Saved<'a> {
    nclu_snapshot: u32,
    taken: Time,
    connection: Connection,
    #[serde(borrow)]
    reads: HashMap<String, Outcome<&'a RawValue>>,
}

impl Snapshot {
    pub fn from_json(file: impl Into<Bytes>) -> Result<Self> {
        let file = file.into();
        let text = str::from_utf8(&file)
            .context("the file is not UTF-8 text")?
            .trim_start_matches('\u{feff}');
        if let Some(snapshot) = Self::from_lines(text, &file) {
            return Ok(snapshot);
        }
        let error = match serde_json::from_str(text) {
            Ok(Saved { nclu_snapshot: FORMAT, taken, connection, reads }) => {
                let reads =
                    reads.into_iter().map(|(key, entry)| (key, Outcome::saved(entry, &file)));
                return Ok(Self { taken, connection, reads: reads.collect() });
            }
            other => other.err(),
        };
        match (serde_json::from_str(text), error) {
            (Ok(Version { nclu_snapshot }), _) if nclu_snapshot != FORMAT => {
                bail!(
                    "the file has snapshot format {nclu_snapshot}, but this version of nclu \
                     reads format {FORMAT}: upgrade nclu"
                )
            }
            (_, Some(error)) if error.is_eof() => bail!("the file is empty or truncated"),
            (_, error) => {
                let line = error.map_or(1, |error| error.line());
                bail!("this is not a file that `nclu snapshot` wrote (see line {line})")
            }
        }
    }

    /// The fast path for a file in nclu's own layout. Each answer is parsed only on first use.
    fn from_lines(text: &str, file: &Bytes) -> Option<Self> {
        let mut lines = text.lines();
        let head = lines.next().filter(|head| head.ends_with(r#","reads":{"#))?;
        let tail = lines.next_back().filter(|tail| *tail == "}}")?;
        let empty = [head, tail].concat();
        let Saved { nclu_snapshot: FORMAT, taken, connection, .. } =
            serde_json::from_str(&empty).ok()?
        else {
            return None;
        };
        let read = |line: &str| {
            let (key, entry) = line.trim_end_matches(',').strip_prefix('"')?.split_once("\":")?;
            let outcome = match entry.strip_prefix("{\"known\":") {
                Some(rest) => Outcome::Known(StoredAnswer::saved(rest.strip_suffix('}')?, file)),
                None => Outcome::saved(serde_json::from_str(entry).ok()?, file),
            };
            (!key.contains(['\\', '"'])).then(|| (key.to_owned(), outcome))
        };
        Some(Self { taken, connection, reads: lines.map(read).collect::<Option<_>>()? })
    }

    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        let connection = serde_json::to_string(&self.connection)?;
        let taken = self.taken.0;
        write!(
            out,
            r#"{{"nclu_snapshot":{FORMAT},"taken":"{taken}","connection":{connection},"reads":{{"#
        )?;
        for (index, (key, outcome)) in self.reads.iter().sorted_by_key(|(key, _)| *key).enumerate()
        {
            out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
            serde_json::to_writer(&mut out, key)?;
            out.write_all(b":")?;
            let damaged = outcome.is_damaged().then(Outcome::damaged);
            serde_json::to_writer(&mut out, damaged.as_ref().unwrap_or(outcome))?;
        }
        out.write_all(b"\n}}\n")?;
        out.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufRead;

    use super::*;
    use crate::snapshot::{FailureKind, LogUse};

    fn with_reads(reads: &str) -> Snapshot {
        let head = include_str!("../demo.json").lines().next().unwrap();
        Snapshot::from_json(format!("{head}{reads}\n}}}}")).unwrap()
    }

    fn is_malformed(outcome: &Outcome) -> bool {
        matches!(outcome, Outcome::Unknown(failure) if failure.kind == FailureKind::Malformed)
    }

    #[test]
    fn no_read_is_lost_in_a_file_with_other_line_breaks() {
        for reads in [r#""a":"absent","b":"absent""#, "\n\"a\" :\"absent\",\"b\":\"absent\""] {
            assert_eq!(with_reads(reads).reads.into_keys().sorted().collect_vec(), ["a", "b"]);
        }
    }

    #[test]
    fn a_damaged_answer_is_saved_as_unknown() {
        let mut file = Vec::new();
        with_reads("\n\"a\":{\"known\":[1,}").write_json(&mut file).unwrap();
        assert!(is_malformed(&Snapshot::from_json(file).unwrap().reads["a"]));
    }

    #[test]
    fn a_damaged_log_is_unknown_and_not_empty() {
        for key in ["nomad /v1/client/fs/logs/a?task=t", "agent log?of=nomad"] {
            let mut snapshot = with_reads(&format!(r#""{key}":{{"known":{{"errors":7}}}}"#));
            snapshot.limit_logs(LogUse::Errors);
            assert!(is_malformed(&snapshot.reads[key]), "{key}");
        }
    }

    fn error_message(text: &'static str) -> String {
        Snapshot::from_json(text).err().unwrap().to_string()
    }

    #[test]
    fn line_endings_and_reformatting_change_nothing() {
        let saved = |file: String| {
            let mut json = Vec::new();
            Snapshot::from_json(file).unwrap().write_json(&mut json).unwrap();
            assert_eq!(json.lines().count(), include_str!("../demo.json").lines().count());
            serde_json::from_slice::<serde_json::Value>(&json).unwrap()
        };
        let demo = include_str!("../demo.json");
        let whole: serde_json::Value = serde_json::from_str(demo).unwrap();
        for form in
            [demo.into(), demo.replace('\n', "\r\n"), format!("{whole:#}"), whole.to_string()]
        {
            assert_eq!(saved(form), whole);
        }
        assert!(error_message(&demo[..demo.len() - 3]).contains("truncated"));
    }

    #[test]
    fn says_why_a_file_is_not_a_snapshot() {
        assert!(error_message(r#"{"nclu_snapshot": 2, "other": []}"#).contains("upgrade nclu"));
        assert!(error_message(r#"{"nclu_snapshot": 1, "taken": "#).contains("truncated"));
        assert!(error_message(r#"{"Job": {}}"#).contains("not a file that"));
    }
}
