//! Recorded clusters for the rules' tests.

use itertools::Itertools;
use serde_json::{Value, json};

use super::Rule;
use super::snapshots::assert_snapshots;
use crate::facts::{Cluster, JobKey, Scope};
use crate::finding::{Fault, Finding, fold};
use crate::snapshot::endpoints::local;
use crate::snapshot::nomad::Job;
use crate::snapshot::{Answer, Failure, FailureKind, Outcome, Read, Snapshot};

/// A snapshot of real agents from `tests/fixtures/`, with methods to edit it.
#[derive(Clone)]
pub struct Fixture {
    saved: Value,
    pub scope: Scope,
}

impl Fixture {
    pub fn recorded(name: &str) -> Self {
        let path = format!("{}/tests/fixtures/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let saved = serde_json::from_str(&std::fs::read_to_string(&path).expect(&path)).unwrap();
        Self { saved, scope: Scope::default() }
    }

    /// Changes every saved answer whose key starts with this, such as `nomad /v1/node/`.
    pub fn edit(mut self, key: &str, mut change: impl FnMut(&mut Value)) -> Self {
        let reads = self.saved["reads"].as_object_mut().unwrap().iter_mut();
        let answers = reads
            .filter(|(saved, _)| saved.starts_with(key))
            .filter_map(|(_, read)| read.get_mut("known"));
        assert!(answers.map(&mut change).count() > 0, "the fixture has no answer for {key}");
        self
    }

    /// Changes each item of the lists whose key starts with this.
    pub fn edit_each(self, key: &str, mut change: impl FnMut(&mut Value)) -> Self {
        self.edit(key, |list| list.as_array_mut().unwrap().iter_mut().for_each(&mut change))
    }

    /// Changes the first group of a job.
    pub fn edit_group(self, job: &str, mut change: impl FnMut(&mut Value)) -> Self {
        self.edit(&format!("nomad /v1/job/{job}?"), |job| change(&mut job["TaskGroups"][0]))
    }

    /// Answers a request with this body, which is decoded and scrubbed like a live response.
    pub fn answer<T: Answer>(self, read: Read<T>, body: Value) -> Self {
        let body = if let Value::String(text) = body { text } else { body.to_string() };
        let outcome = read.request.outcome(body.as_bytes());
        assert!(!matches!(outcome, Outcome::Unknown(_)), "not an answer to {read}");
        self.outcome(read, outcome)
    }

    pub fn deny<T: Answer>(self, read: Read<T>) -> Self {
        self.outcome(read, Outcome::Unknown(Failure::new(FailureKind::Denied, "denied")))
    }

    pub fn outcome<T: Answer>(mut self, read: Read<T>, outcome: Outcome) -> Self {
        self.saved["reads"][read.request.key()] =
            serde_json::from_str(&serde_json::to_string(&outcome).unwrap()).unwrap();
        self
    }

    /// Gives the first agent on this host a log with these changes, each so many seconds ago.
    pub fn with_events(self, changes: impl IntoIterator<Item = (i64, Value)>) -> Self {
        let host = self.ask(|cluster| cluster.get(local::host()).unwrap().clone());
        let events = changes.into_iter().map(|(seconds, change)| {
            let time = host.read_at.unwrap().0 - jiff::SignedDuration::from_secs(seconds);
            json!({"time": time, "change": change})
        });
        let log = json!({"source": "the journal", "errors": [], "events": events.collect_vec()});
        let (agent, pid) = (&host.agents[0], host.agents[0].process.as_ref().unwrap().pid);
        self.answer(local::agent_events(agent.product.program(), &pid.to_string()), log)
    }

    /// Narrows the scope to a job, as `--job` does.
    pub fn about(mut self, job: &str) -> Self {
        self.scope.jobs.push(JobKey::new("default", job));
        self
    }

    /// Changes how the cluster was reached, as a flag or a variable does.
    pub fn connected_with(mut self, key: &str, value: &str) -> Self {
        self.saved["connection"][key] = value.into();
        self
    }

    /// Moves the clock.
    pub fn later(mut self, seconds: i64) -> Self {
        self.saved["taken"] =
            json!(self.snapshot().taken.0 + jiff::SignedDuration::from_secs(seconds));
        self
    }

    /// Adds a proposed job, given in the API's form with its defaults filled in.
    pub fn proposing(mut self, job: Value) -> Self {
        let (job, _) = Job::decode(job.to_string().as_bytes()).unwrap();
        self.scope.overlay.jobs.push(Job { proposed: true, ..job });
        self
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::from_json(self.saved.to_string()).unwrap()
    }

    pub fn ask<T>(&self, question: impl FnOnce(&Cluster) -> T) -> T {
        question(&Cluster::new(&self.snapshot(), &self.scope))
    }

    pub fn faults(&self, rule: &Rule) -> Vec<Fault> {
        let faults = self.ask(|cluster| rule.run(cluster));
        assert_snapshots(&faults);
        faults
    }

    /// The folded findings of all rules.
    pub fn findings(&self) -> Vec<Finding> {
        self.ask(|cluster| fold(&super::all().flat_map(|rule| rule.run(cluster)).collect_vec()))
    }

    /// Asserts that the rule reports exactly one fault, whose text contains each of `mentions`.
    #[track_caller]
    pub fn fires(&self, rule: &Rule, mentions: &[&str]) -> Fault {
        let (faults, gaps) = self.faults_and_gaps(rule);
        let [fault] = &faults[..] else {
            panic!("{} gave {faults:#?}, not checked: {gaps:?}", rule.id)
        };
        let evidence = fault.evidence.iter().flat_map(|seen| [&seen.source, &seen.text]);
        let text = [&fault.summary, &fault.cause, &fault.fix.text]
            .into_iter()
            .chain(evidence)
            .chain(&fault.fix.commands)
            .chain(fault.fix.steps.iter().filter_map(|step| Some(&step.edit.as_ref()?.text)))
            .join("\n");
        for mention in mentions {
            assert!(text.contains(mention), "no {mention:?} in:\n{text}");
        }
        assert!(
            !fault.cause.is_empty() && !fault.fix.text.is_empty() && !fault.evidence.is_empty(),
            "{fault:#?}"
        );
        assert_snapshots(&faults);
        fault.clone()
    }

    /// Asserts that the rule could read all its data, and found nothing.
    #[track_caller]
    pub fn silent(&self, rule: &Rule) {
        let (faults, gaps) = self.faults_and_gaps(rule);
        assert!(
            faults.is_empty() && gaps.is_empty(),
            "{} gave {faults:#?}, not checked: {gaps:?}",
            rule.id
        );
    }

    /// Asserts that the rule found nothing, and listed something as not checked.
    #[track_caller]
    pub fn not_checked(&self, rule: &Rule) {
        let (faults, gaps) = self.faults_and_gaps(rule);
        assert!(faults.is_empty() && !gaps.is_empty(), "{} gave {faults:#?} and no gap", rule.id);
    }

    fn faults_and_gaps(&self, rule: &Rule) -> (Vec<Fault>, Vec<String>) {
        self.ask(|cluster| {
            let faults = rule.run(cluster);
            (
                faults,
                cluster
                    .gaps()
                    .iter()
                    .map(|(gap, _)| format!("{}: {}", gap.what, gap.failure.reason))
                    .collect(),
            )
        })
    }
}

/// The names of all fixtures.
pub fn recordings() -> impl Iterator<Item = String> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap();
    let paths = folder.map(|entry| entry.unwrap().path()).sorted();
    paths.map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned())
}
