//! Finds the known errors in the log of a Nomad or Consul agent, in its plain or its JSON form.

pub mod events;

use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::ErrorKind::{self, *};
use super::shape::fits;
use super::{Error, Part};
use crate::text::secret::pattern;

const MAX_ENTRIES: usize = 5000;
const MAX_ERRORS: usize = 40;
const MAX_PARTS: usize = 16;
/// An agent repeats a failed call well within this time, so an error that stops for longer is over.
const RETRY_TIME: SignedDuration = SignedDuration::from_mins(5);
/// An agent that fails to start has exited after this time. Later lines are from another start.
const EXIT_TIME: SignedDuration = SignedDuration::from_secs(5);

const PARTS: &[Part] =
    &[Part::Address, Part::Url, Part::Host, Part::Path, Part::Name, Part::Status];
/// The fields that hold an error or the other side's address. No other field is read.
const FIELDS: &[&str] = &[
    "error",
    "err",
    "server",
    "peer",
    "peer_address",
    "target",
    "address",
    "from",
    "remote_addr",
    "conn",
];
const ANONYMOUS_ACCESSORS: &[&str] = &["00000000-0000-0000-0000-000000000002", "anonymous token"];

/// A line of the first kind shows that the earlier errors of these activities are over.
const RECOVERIES: &[(ErrorKind, &[Activity])] = &[
    (Joined, &[Activity::Joining]),
    (Registered, &[Activity::Rpc]),
    (AgentTokenSet, &[Activity::Rpc]),
    (ConsulDetected, &[Activity::Consul]),
];

/// What the agent was doing when it met an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Starting,
    /// Its own attempt to join a gossip pool.
    Joining,
    /// Any other gossip.
    Gossip,
    /// Its own call to a server, including Raft.
    Rpc,
    /// Another agent's connection to its gossip or RPC port.
    Incoming,
    /// A request to its HTTP API.
    Http,
    /// Nomad's call to Consul.
    Consul,
    /// Nomad's call to Vault.
    Vault,
    #[serde(other)]
    Other,
}

/// A known error that the agent has not got over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentError {
    pub activity: Activity,
    pub error: Error,
    /// When the agent last logged the error, on its host's clock.
    pub time: Option<Timestamp>,
    /// How often the error was repeated without a long pause, and when that series began.
    #[serde(default)]
    pub repeats: u32,
    pub since: Option<Timestamp>,
    /// For a failed start: the keys of the agent's settings whose name or value the entry has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<String>,
    /// The entry itself, which may hold secrets until `collect` masks or drops it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
}

#[derive(Default)]
struct Entry {
    time: Option<Timestamp>,
    level: String,
    module: String,
    message: String,
    fields: Vec<(String, String)>,
}

/// The errors since the agent `started`, each once and the latest last. `now` is the time for a
/// running agent, and `None` for a stopped agent, whose errors are judged as of its last line.
pub fn errors(log: &str, started: Option<Timestamp>, now: Option<Timestamp>) -> Vec<AgentError> {
    let written = split(log);
    let this_run = written.iter().rposition(|text| fits!(text, r"^==> Starting \w+ agent"));
    let written = &written[this_run.unwrap_or(0).max(written.len().saturating_sub(MAX_ENTRIES))..];
    let mut entries = written.iter().map(|text| (text, Entry::parse(text))).collect_vec();
    let end = entries.iter().filter_map(|(_, entry)| entry.time).max();
    // An agent that exits before its logger starts prints the reason last, in any wording.
    if let Some((_, last)) = entries.last_mut().filter(|_| end.or(now).is_none())
        && !fits!(&last.message, r"^==> (Starting|Caught|Gracefully|Newer|.*(started|running|Log))")
    {
        last.message += " (error starting agent)";
    }
    let mut parsed = HashMap::<String, Error>::new();
    let mut errors = Vec::<AgentError>::new();
    for (text, entry) in entries {
        let is_earlier = entry.time.zip(started).is_some_and(|(time, started)| time < started);
        if is_earlier || entry.is_irrelevant() {
            continue;
        }
        let error = parsed.entry(entry.text()).or_insert_with_key(|text| recognize(text)).clone();
        if let Some((_, over)) = RECOVERIES.iter().find(|(kind, _)| error.is(*kind)) {
            errors.retain(|earlier| !over.contains(&earlier.activity));
        } else if error.has_reason() || error.is(StartFailed) {
            let (activity, line) = (entry.activity(&error), text.split_whitespace().join(" "));
            let (time, line) = (entry.time, Some(line));
            let (repeats, settings) = Default::default();
            let mut found =
                AgentError { activity, error, time, repeats, since: time, settings, line };
            let is_series =
                |it: &&AgentError| it.is_same(&found) && !it.is_before(time, RETRY_TIME);
            if let Some(earlier) = errors.iter().find(is_series) {
                (found.repeats, found.since) = (earlier.repeats + 1, earlier.since);
            }
            errors.retain(|earlier| !earlier.is_same(&found));
            errors.push(found);
        }
    }
    let latest: HashMap<_, _> = errors.iter().map(|error| (error.activity, error.time)).collect();
    errors.retain(|error| match error.activity {
        Activity::Starting => !error.is_before(end, EXIT_TIME),
        // An agent logs these once, and then does not try again.
        _ if error.error.is_any(&[NameConflict, PeerHasRaftState]) => true,
        // An agent may give up on a call of its own, so only another error replaces the error.
        Activity::Joining | Activity::Rpc | Activity::Consul | Activity::Vault => {
            !error.is_before(latest[&error.activity], RETRY_TIME)
        }
        _ => !error.is_before(now.or(end), RETRY_TIME),
    });
    errors.split_off(errors.len().saturating_sub(MAX_ERRORS))
}

impl AgentError {
    /// The mean time between repeats, if the agent has logged the error at least three times.
    pub fn interval(&self) -> Option<SignedDuration> {
        let repeats = self.repeats.try_into().ok().filter(|repeats| *repeats >= 2)?;
        self.time?.duration_since(self.since?).checked_div(repeats)
    }

    /// Without the addresses, whose port changes with each connection.
    fn is_same(&self, other: &Self) -> bool {
        (self.activity, &self.error.kinds) == (other.activity, &other.error.kinds)
            && self.error.parts(Part::Host).eq(other.error.parts(Part::Host))
    }

    fn is_before(&self, end: Option<Timestamp>, by: SignedDuration) -> bool {
        self.time.zip(end).is_some_and(|(time, end)| end.duration_since(time) > by)
    }
}

/// The entries of a log. An entry goes on over the lines that do not start another.
fn split(log: &str) -> Vec<String> {
    let mut entries = Vec::<String>::new();
    for line in log.lines().map(str::trim) {
        let is_start = fits!(line, r#"^(\{"@|==> |[0-9]{4}-[0-9]{2}-[0-9]{2}T)"#);
        match entries.last_mut() {
            _ if is_start => entries.push(line.to_owned()),
            Some(entry) if !entry.starts_with('{') => entry.extend(["\n", line]),
            _ => {}
        }
    }
    entries
}

fn recognize(text: &str) -> Error {
    let Error { mut kinds, mut parts } = Error::parse(text);
    kinds.dedup_by_key(|(kind, _)| *kind);
    parts.retain(|(part, _)| PARTS.contains(part));
    parts.truncate(MAX_PARTS);
    Error { kinds, parts }
}

impl Entry {
    fn parse(text: &str) -> Self {
        serde_json::from_str(text).map_or_else(|_| Self::of_plain(text), Self::of_json)
    }

    fn of_json(fields: serde_json::Map<String, Json>) -> Self {
        let text = |value: &Json| match (value.as_str(), value["IP"].as_str()) {
            (Some(text), _) => text.to_owned(),
            (_, Some(ip)) if !ip.contains(':') => format!("{ip}:{}", value["Port"]),
            (_, ip) => ip.unwrap_or_default().to_owned(),
        };
        let field = |name: &str| fields.get(name).map(text).unwrap_or_default();
        let mut entry = Self::of_message(&field("@message"));
        entry.fields.extend(fields.iter().map(|(name, value)| (name.clone(), text(value))));
        let time = field("@timestamp").parse().ok();
        Self { time, level: field("@level"), module: field("@module"), ..entry }
    }

    fn of_plain(text: &str) -> Self {
        static HEAD: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"^(\S+) \[([A-Z]+)\] +(?:\S+\.go:[0-9]+: )?(?:([\w.-]+): )?")
        });
        // Later releases write a value of several lines below its name, behind bars.
        static BARS: LazyLock<Regex> = LazyLock::new(|| pattern(r"=((?:\n\|.*)+)"));
        let Some(head) = HEAD.captures(text) else { return Self::of_message(text) };
        let in_quotes = |found: &Captures| format!("=\"{}\"", found[1].replace(['|', '"'], ""));
        Self {
            time: head[1].parse().ok(),
            level: head[2].to_ascii_lowercase(),
            module: head.get(3).map_or("", |module| module.as_str()).to_owned(),
            ..Self::of_message(&BARS.replace_all(&text[head[0].len()..], in_quotes))
        }
    }

    fn of_message(text: &str) -> Self {
        // Older releases do not escape the quotes inside a value, so only the next name ends it.
        static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s([\w.-]+)="));
        let unquoted = |value: &str| {
            let value = value.trim();
            let value =
                value.strip_prefix('"').map_or(value, |it| it.strip_suffix('"').unwrap_or(it));
            value.replace("\\n", " ").replace("\\t", " ").replace("\\\"", "\"")
        };
        let mut texts = NAME.split(text);
        let message = texts.next().unwrap_or_default().to_owned();
        let names = NAME.captures_iter(text).map(|name| name[1].to_owned());
        Self { message, fields: names.zip(texts.map(unquoted)).collect(), ..Self::default() }
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    /// The errors of tasks and checks say nothing about the agent, and may quote a job's secrets.
    fn is_irrelevant(&self) -> bool {
        ["debug", "trace"].contains(&self.level.as_str())
            || fits!(&self.module, "alloc_runner|driver_mgr|csi")
            || fits!(&self.message, r"^\((view|runner)\)")
            || self.field("check").is_some()
    }

    fn text(&self) -> String {
        let values = FIELDS.iter().filter_map(|name| self.field(name));
        let values = values.map(|value| value.trim_start_matches("from=").trim_matches(['{', '}']));
        let is_anonymous =
            self.field("accessorID").is_some_and(|id| ANONYMOUS_ACCESSORS.contains(&id));
        let token = is_anonymous.then_some("anonymous token");
        [self.message.as_str()].into_iter().chain(values).chain(token).join(" ")
    }

    fn activity(&self, error: &Error) -> Activity {
        let module = &self.module;
        let is_incoming = ["from", "remote_addr", "conn"].iter().any(|it| self.field(it).is_some());
        match () {
            // What an agent prints without a time, it prints before its logger starts.
            _ if error.is(StartFailed) || self.message.starts_with("==> ") => Activity::Starting,
            _ if fits!(module, r"(^|\.)http$") => Activity::Http,
            _ if fits!(module, r"(^|\.)consul\b") || error.is(ConsulQueryFailed) => {
                Activity::Consul
            }
            _ if fits!(module, r"(^|\.)vault\b") => Activity::Vault,
            _ if is_incoming => Activity::Incoming,
            // The WAN pool joins datacenters, and has no part in the agent's own cluster.
            _ if module.ends_with(".wan") || self.message.starts_with("(WAN)") => Activity::Other,
            _ if error.is(JoinFailed) => Activity::Joining,
            _ if fits!(&self.message, "^(serf|memberlist): ") => Activity::Gossip,
            _ if fits!(module, "(rpc|raft|stats_fetcher|auto_config)$")
                || error.is_any(&[RpcFailed, OwnUpdateFailed]) =>
            {
                Activity::Rpc
            }
            _ => Activity::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As a rule sees the errors: after a trip through a snapshot.
    fn found(log: &str, started: Option<&str>, now: Option<&str>) -> Vec<String> {
        let time = |text: &str| format!("2026-01-05T{text}Z").parse().unwrap();
        let saved = serde_json::to_string(&errors(log, started.map(time), now.map(time))).unwrap();
        let errors: Vec<AgentError> = serde_json::from_str(&saved).unwrap();
        errors.iter().map(|it| format!("{:?}: {}", it.activity, it.error)).collect()
    }

    /// From Nomad 1.11 and Consul 1.8. Each log is followed by `=> ACTIVITY: ERROR`.
    #[test]
    fn each_form_of_entry_is_read() {
        let cases = include_str!("agent_log_samples.txt").split("\n\n");
        let wrong = cases.filter_map(|case| {
            let (log, expected) = case.trim_end().rsplit_once("\n=> ").unwrap();
            let got = found(log, None, None).pop().unwrap_or("none".into());
            (got != expected).then(|| format!("{log}\n=> {got}\n"))
        });
        assert_eq!(wrong.collect::<String>(), "");
    }

    const REFUSED: &str =
        "2026-01-05T09:00:10.000Z [ERROR] client: error registering: error=\"rpc error: EOF\"\n";

    #[test]
    fn an_error_is_history_after_a_restart_a_success_or_a_long_time() {
        assert_eq!(found(&REFUSED.repeat(2), Some("09:00:00"), Some("09:01:00")), ["Rpc: EOF"]);
        let registered = "2026-01-05T09:00:20.000Z [INFO]  client: node registration complete";
        let history = [
            found(REFUSED, Some("09:00:11"), Some("09:01:00")),
            found(&format!("{REFUSED}==> Starting Nomad agent..."), None, None),
            found(&format!("{REFUSED}{registered}"), None, None),
            found(&REFUSED.replace("client: error", "http: error"), None, Some("09:10:00")),
        ];
        let later = REFUSED.replace("09:00", "09:10").replace("EOF", "no servers");
        assert_eq!(found(&format!("{REFUSED}{later}"), None, None), ["Rpc: no servers"]);
        assert_eq!(history.concat(), [""; 0]);
    }

    #[test]
    fn a_failed_start_is_history_if_the_agent_ran_later() {
        let failed = "2026-01-05T09:00:00.000Z [ERROR] agent: error starting agent: error=odd\n";
        assert_eq!(found(failed, None, None).len(), 1);
        assert_eq!(found(&format!("{failed}{REFUSED}"), None, None), ["Rpc: EOF"]);
    }

    #[test]
    fn the_last_words_before_the_logger_starts_are_a_failed_start() {
        let odd = "==> Failed to parse something new";
        assert_eq!(found(odd, None, None), ["Starting: an unknown error"]);
        let others = [
            found(odd, None, Some("09:00:00")),
            found("==> Nomad agent started! Log data will stream in below:", None, None),
            found("==> Caught signal: interrupt", None, None),
        ];
        assert_eq!(others.concat(), [""; 0]);
    }

    #[test]
    fn nothing_of_an_entry_is_in_its_error_but_the_kind_and_its_parts() {
        let log = "2026-01-05T09:00:00.000Z [WARN]  agent: HUSH0 failed: token=HUSH0 \
            error=\"Get https://u:HUSH0@c.example/HUSH0?k=HUSH0: HUSH0: ACL not found\"";
        let saved = serde_json::to_string(&errors(log, None, None)[0].error).unwrap();
        assert!(!saved.contains("HUSH0"), "{saved}");
    }

    #[test]
    fn an_error_is_shown_in_words_that_the_log_has() {
        for error in [
            "x509: certificate relies on legacy Common Name field",
            "x509: certificate is not valid for any names",
            "x509: certificate specifies an incompatible key usage",
            "x509: failed to load system roots",
            "connection reset",
            "broken pipe",
        ] {
            assert_eq!(
                found(&REFUSED.replace("EOF", error), None, None),
                [format!("Rpc: {error}")]
            );
        }
    }
}
