//! Reads the end of an agent's own log: its `log_file`, its redirected output, or the journal.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value as Json;

use super::Found;
use crate::collect::logs;
use crate::model::config;
use crate::parse::error::agent_log::{self, Activity};
use crate::snapshot::endpoints::local;
use crate::snapshot::host::agent::AgentLog;
use crate::snapshot::{Failure, FailureKind, LogUse, Request, Time};

const TAIL_BYTES: u64 = 1 << 20;
const JOURNAL_LINES: &str = "--lines=3000";

struct Tail {
    source: String,
    text: String,
    last_written: Option<Timestamp>,
}

/// `None` if the agent logs to no place that can be read again, such as a terminal or a pipe.
pub(super) fn read(
    found: &Found,
    request: &Request,
    allowed: LogUse,
) -> Result<Option<AgentLog>, Failure> {
    let mut is_denied = false;
    let sources: [fn(&Found) -> io::Result<Tail>; 3] = [log_file, output, journal];
    let mut tails = sources.iter().filter_map(|source| {
        let tail = source(found);
        is_denied |= tail.as_ref().is_err_and(|it| it.kind() == ErrorKind::PermissionDenied);
        tail.ok()
    });
    // A start that fails early never opens `log_file`, so only the journal has the last start.
    let tail = match found.agent.process {
        Some(_) => tails.next(),
        None => tails.max_by_key(|tail| tail.last_written),
    };
    let Some(Tail { source, text, last_written }) = tail else {
        let denied = Failure::new(FailureKind::Denied, "permission denied")
            .remedy("run nclu as root, or as the agent's user");
        return if is_denied { Err(denied) } else { Ok(None) };
    };
    let process = found.agent.process.as_ref();
    let started = process.and_then(|process| process.started).map(|started| started.0);
    let last_written = last_written.map(Time);
    if request.endpoint.path == local::agent_events("", "").request.endpoint.path {
        let hour_ago = Timestamp::now() - jiff::SignedDuration::from_hours(1);
        let events = agent_log::events::events(&text, started.unwrap_or_default().max(hour_ago));
        return Ok(Some(AgentLog { source, errors: Vec::new(), last_written, events }));
    }
    let mut errors = agent_log::errors(&text, started, process.map(|_| Timestamp::now()));
    for error in &mut errors {
        if let Some(line) = error.line.as_ref().filter(|_| error.activity == Activity::Starting) {
            error.settings = config::load(&found.agent).named_in(line);
        }
        let line = error.line.take().filter(|_| allowed == LogUse::Lines);
        error.line = line.map(|line| logs::quote_line(&line));
    }
    Ok(Some(AgentLog { source, errors, last_written, events: Vec::new() }))
}

fn log_file(Found { agent, root, .. }: &Found) -> io::Result<Tail> {
    let config = config::load(agent);
    let path = config.text("log_file").ok_or(ErrorKind::NotFound)?;
    let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
    let name = if name.is_empty() { agent.product.program() } else { name };
    let files = fs::read_dir(root.resolve(&format!("{folder}/"))?)?.flatten();
    let newest = files
        .filter(|file| is_log_named(&file.file_name().to_string_lossy(), name))
        .max_by_key(|file| file.metadata().and_then(|it| it.modified()).ok());
    let path = format!("{folder}/{}", newest.ok_or(ErrorKind::NotFound)?.file_name().display());
    tail(&root.resolve(&path)?, path)
}

/// An agent may put a time before the extension, and uses `.log` if the name has no extension.
fn is_log_named(file: &str, name: &str) -> bool {
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, "log"));
    let time = file.strip_prefix(stem).and_then(|it| it.strip_suffix(extension)?.strip_suffix('.'));
    file == name || time.is_some_and(|time| time.chars().all(|c| c == '-' || c.is_ascii_digit()))
}

/// Both agents log to stdout, and print some errors to stderr.
fn output(found: &Found) -> io::Result<Tail> {
    let pid = found.agent.process.as_ref().ok_or(ErrorKind::NotFound)?.pid;
    let stream = |number: u8| {
        let link = PathBuf::from(format!("/proc/{pid}/fd/{number}"));
        tail(&link, fs::read_link(&link)?.to_string_lossy().into_owned())
    };
    stream(1).or_else(|_| stream(2))
}

fn tail(path: &Path, source: String) -> io::Result<Tail> {
    // Reading a pipe or a terminal would take the agent's output away from its reader.
    let metadata = Some(fs::metadata(path)?).filter(|it| it.is_file() && it.len() > 0);
    let metadata = metadata.ok_or(ErrorKind::NotFound)?;
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(metadata.len().saturating_sub(TAIL_BYTES)))?;
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let last_written = metadata.modified().ok().and_then(|time| time.try_into().ok());
    Ok(Tail { source, text: String::from_utf8_lossy(&bytes).into_owned(), last_written })
}

fn journal(found: &Found) -> io::Result<Tail> {
    let program = found.agent.product.program();
    let matches = match &found.agent.process {
        Some(process) => vec!["--boot".to_owned(), format!("_PID={}", process.pid)],
        None => {
            let unit = format!("_SYSTEMD_UNIT={program}.service");
            vec![unit, "+".to_owned(), format!("SYSLOG_IDENTIFIER={program}")]
        }
    };
    let ran = Command::new("journalctl")
        .args(["--no-pager", "--all", "--output=json", JOURNAL_LINES])
        .args(matches)
        .stdin(Stdio::null())
        .output()?;
    // Without the right to read the system's journal, journalctl only prints a hint.
    let hint = String::from_utf8_lossy(&ran.stderr);
    let is_denied = hint.contains("not seeing messages") || hint.contains("permissions");
    let missing = if is_denied { ErrorKind::PermissionDenied } else { ErrorKind::NotFound };
    last_run(&String::from_utf8_lossy(&ran.stdout)).ok_or(missing.into())
}

/// The lines of the process that wrote last.
fn last_run(journal: &str) -> Option<Tail> {
    let records: Vec<Json> = journal.lines().flat_map(serde_json::from_str).collect();
    let last = records.last()?;
    let of_last = records.iter().filter(|record| record["_PID"] == last["_PID"]);
    let time = last["__REALTIME_TIMESTAMP"].as_str().and_then(|time| time.parse().ok());
    let mut text = of_last.filter_map(|record| record["MESSAGE"].as_str()).join("\n");
    let start = text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES as usize));
    Some(Tail {
        source: "the journal".into(),
        text: text.split_off(start),
        last_written: time.and_then(|time| Timestamp::from_microsecond(time).ok()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_file_may_have_a_time_in_its_name() {
        for (file, name) in [("a.log", "a.log"), ("a-17.txt", "a.txt"), ("a-17.log", "a")] {
            assert!(is_log_named(file, name), "{file}");
        }
        assert!(!is_log_named("a-audit.log", "a.log") && !is_log_named("a.log.1.gz", "a.log"));
    }

    #[test]
    fn only_the_last_process_in_the_journal_counts() {
        let journal = r#"{"_PID":"7","MESSAGE":"old"}
            {"_PID":"9","MESSAGE":"new","__REALTIME_TIMESTAMP":"2000000"}"#;
        let tail = last_run(journal).unwrap();
        assert_eq!((&*tail.text, tail.last_written.unwrap().as_second()), ("new", 2));
    }

    #[test]
    fn only_the_end_of_a_long_log_is_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let long = "x".repeat(TAIL_BYTES as usize) + "end";
        fs::write(&file, &long).unwrap();
        let of_journal = last_run(&format!(r#"{{"MESSAGE":"{long}"}}"#)).unwrap();
        for Tail { text, .. } in [tail(file.path(), String::new()).unwrap(), of_journal] {
            assert!(text.len() == TAIL_BYTES as usize && text.ends_with("end"));
        }
    }
}
