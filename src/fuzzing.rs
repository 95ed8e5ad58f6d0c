//! What must hold for any input of a reader, and the inputs from which a fuzzer starts.
//!
//! The crate in `fuzz/` includes this file. The test below keeps the file working.

use std::cmp::Reverse;
use std::fs;

use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::parse::error::{Address, Error, Message, agent_log, log};
use crate::snapshot::endpoints::{Decoder, consul, docker, local, nomad, vault};
use crate::snapshot::nomad::{JobStub, LogTail, SidecarLog};
use crate::snapshot::{Answer, Outcome, Snapshot, list};
use crate::text::secret::pattern;

pub struct Target {
    pub name: &'static str,
    /// Panics if a property does not hold.
    pub check: fn(&[u8]),
    pub seeds: fn() -> Vec<String>,
}

pub const TARGETS: [Target; 4] = [
    Target { name: "errors", check: check_error, seeds: error_seeds },
    Target { name: "logs", check: check_log, seeds: log_seeds },
    Target { name: "list", check: check_list, seeds: list_seeds },
    Target { name: "snapshot", check: check_snapshot, seeds: snapshot_seeds },
];

/// Longer seeds would make each run slow.
const MAX_SEED_BYTES: usize = 6000;
const SECRET: &str = "Zq81xKw93Lp0TtV7";

/// The input as text, with the assignment of a secret in place of each byte 1.
fn with_secrets(input: &[u8]) -> String {
    // The fuzzer learns the secret from comparisons, and may use it as an ordinary name.
    let text = String::from_utf8_lossy(input).replace(SECRET, "name");
    text.replace('\u{1}', &format!(" KEY={SECRET} "))
}

/// A value has no secret when it is saved, and is saved as the same once it was opened again.
fn save_and_open<T: Serialize + DeserializeOwned>(value: &T) -> T {
    let saved = serde_json::to_string(value).unwrap();
    assert!(!saved.contains(SECRET), "{saved}");
    let opened = serde_json::from_str(&saved).unwrap();
    assert_eq!(serde_json::to_string(&opened).unwrap(), saved);
    opened
}

fn check_error(input: &[u8]) {
    let text = with_secrets(input);
    let message = Message::from(text.as_str());
    assert_eq!(save_and_open(&message).error().to_string(), message.error().to_string());
    let error = Error::parse(&text);
    assert_eq!(save_and_open(&error).socket(), error.socket());
    save_and_open(&Address::from(text));
}

fn check_log(input: &[u8]) {
    let text = with_secrets(input);
    let errors = log::errors(&text);
    assert_eq!(save_and_open(&errors).iter().join("\n"), errors.iter().join("\n"));
    assert!(errors.iter().rev().skip(1).all(|error| !error.is_last));
    assert!(!log::has_unknown_end(&text) || errors.iter().all(|error| !error.is_last));
    for logged in agent_log::errors(&text, None, None) {
        assert_eq!(save_and_open(&logged.error).to_string(), logged.error.to_string());
    }
    save_and_open(&agent_log::events::events(&text, jiff::Timestamp::MIN));
    save_and_open(&SidecarLog::decode(text.as_bytes()).unwrap().0);
    LogTail::read(&mut &*input).unwrap();
}

/// The first byte is the size of a chunk. serde_json, with the whole body, says what is right.
fn check_list(input: &[u8]) {
    fn check<T: Answer>(mut body: &[u8], chunk: usize) {
        let whole = serde_json::from_slice::<Option<Vec<&RawValue>>>(body).ok();
        let expected = whole.map(Option::unwrap_or_default).map(|all| {
            let items = all.iter().filter_map(|it| Some(T::decode(it.get().as_bytes())?.0));
            let items = items.collect_vec();
            let malformed = all.len() - items.len();
            (items, malformed)
        });
        let read = list::read::<T>(&mut body, chunk).unwrap();
        assert_eq!(
            serde_json::to_string(&read).unwrap(),
            serde_json::to_string(&expected).unwrap()
        );
    }
    let Some((chunk, body)) = input.split_first() else { return };
    check::<String>(body, usize::from(*chunk) + 1);
    check::<JobStub>(body, usize::from(*chunk) + 1);
}

fn check_snapshot(input: &[u8]) {
    let save = |snapshot: &Snapshot| {
        let mut file = Vec::new();
        snapshot.write_json(&mut file).unwrap();
        let lines = file.iter().filter(|byte| **byte == b'\n').count();
        assert_eq!(lines, snapshot.reads.len() + 2, "each request has one line");
        file
    };
    let Ok(snapshot) = Snapshot::from_json(input.to_vec()) else { return };
    let unused = save(&snapshot);
    assert_eq!(save(&Snapshot::from_json(unused.clone()).unwrap()), unused);

    // A space at the end turns the fast path off. That path may find an answer damaged, because it
    // does not parse the answers. It may not differ in any other way.
    if let Ok(slow) = Snapshot::from_json([input, b" "].concat()) {
        let has_damage = || String::from_utf8_lossy(&unused).contains("is damaged");
        assert!(save(&slow) == unused || has_damage());
    }

    let decoded = decode_answers(&snapshot);
    let used = save(&snapshot);
    let again = Snapshot::from_json(used.clone()).unwrap();
    assert_eq!(decode_answers(&again), decoded);
    // The keys of a hash map have no order.
    let as_json = |file: &[u8]| serde_json::from_slice::<Value>(file).ok();
    assert_eq!(as_json(&save(&again)), as_json(&used));
}

/// Uses each answer as a rule would, and returns the keys of those that decode.
fn decode_answers(snapshot: &Snapshot) -> Vec<&String> {
    let decodes = |(key, outcome): &(&String, &Outcome)| match outcome {
        Outcome::Known(held) | Outcome::Partial(held, _) => {
            decoder_of(key).is_some_and(|(_, decode)| decode(held))
        }
        _ => false,
    };
    snapshot.reads.iter().filter(decodes).map(|(key, _)| key).sorted().collect()
}

/// Of several endpoints with one route, the one with the most parameters in the key.
fn decoder_of(key: &str) -> Option<&'static Decoder> {
    let all =
        [nomad::DECODERS, consul::DECODERS, vault::DECODERS, local::DECODERS, docker::DECODERS];
    let of_route = all.into_iter().flatten().filter(|(endpoint, _)| endpoint.is_route_of(key));
    of_route.min_by_key(|(endpoint, _)| {
        let parameters = endpoint.path.split(['?', '&']).skip(1);
        Reverse(parameters.filter(|it| key.contains(it.trim_end_matches("{}"))).count())
    })
}

fn fixtures() -> impl Iterator<Item = String> {
    let paths = fs::read_dir("tests/fixtures").unwrap().map(|entry| entry.unwrap().path());
    paths.sorted().map(|path| fs::read_to_string(path).unwrap())
}

fn error_seeds() -> Vec<String> {
    let field = pattern(r#"(?:Message|Description|Output)":("(?:[^"\\]|\\.)+")"#);
    let of_fixture = |file: String| -> Vec<String> {
        field.captures_iter(&file).map(|it| serde_json::from_str(&it[1]).unwrap()).collect()
    };
    let samples = include_str!("parse/error/samples.txt").lines().map(String::from);
    let without_digits = |text: &String| text.replace(|c: char| c.is_ascii_hexdigit(), "");
    fixtures().flat_map(of_fixture).chain(samples).unique_by(without_digits).collect()
}

/// A fixture has no log's text.
fn log_seeds() -> Vec<String> {
    let samples = [
        include_str!("parse/error/log_samples.txt"),
        include_str!("parse/error/agent_log_samples.txt"),
        "2026-01-05T09:00:01.000Z [INFO]  agent.lan: serf: EventMemberFailed: db-1 10.0.0.6",
        "[warning][config] gRPC config stream closed: 14, TLS error: WRONG_VERSION_NUMBER",
        r#"{"Data":"b25lCg==","Offset":4}{}"#,
    ];
    let cases = samples.into_iter().flat_map(|samples| samples.split("\n\n"));
    cases.map(|case| case.split("\n=> ").next().unwrap().to_owned()).collect()
}

/// The first line of a fixture with one of its reads, for each endpoint and some sizes of answer.
fn recorded_reads() -> Vec<(String, String)> {
    let of_fixture = |file: String| {
        let (head, reads) = file.split_once('\n').unwrap();
        let reads = reads.lines().filter(|line| (3..MAX_SEED_BYTES).contains(&line.len()));
        reads.map(|line| (head.to_owned(), line.trim_end_matches(',').to_owned())).collect_vec()
    };
    let key = |line: &str| line.split('"').nth(1).unwrap().to_owned();
    let reads = fixtures().flat_map(of_fixture).unique_by(|(_, it)| (key(it), it.len() / 500));
    let endpoint = |line: &str| decoder_of(&key(line)).map(|(endpoint, _)| endpoint.path);
    reads.unique_by(|(_, line)| (endpoint(line), line.len() / 500)).collect()
}

fn list_seeds() -> Vec<String> {
    let list = |(_, line): (String, String)| {
        let (_, items) = line.strip_suffix('}')?.split_once(r#"":{"known":["#)?;
        Some(format!("\u{7}[{items}")).filter(|seed| seed.len() < MAX_SEED_BYTES / 4)
    };
    recorded_reads().into_iter().filter_map(list).chain(["\u{1}null".into()]).collect()
}

fn snapshot_seeds() -> Vec<String> {
    recorded_reads().into_iter().map(|(head, line)| format!("{head}\n{line}\n}}}}\n")).collect()
}

#[test]
fn each_target_holds_for_its_seeds() {
    for target in TARGETS {
        let seeds = (target.seeds)();
        assert!(seeds.len() > 20, "{}", target.name);
        seeds.iter().for_each(|seed| (target.check)(seed.as_bytes()));
    }
}
