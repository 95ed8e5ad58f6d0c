//! One step of a fix: a place, one action and a risk.

use std::fmt::Display;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Edit, Risk};
use crate::facts::JobKey;
use crate::snapshot::nomad::Job;
use crate::text::prose::plain;

/// The blank for the path of a job's file.
pub const JOB_FILE: &str = "<JOB_FILE>";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Step {
    pub place: Place,
    pub action: Action,
    pub risk: Risk,
    /// What the step does. May be empty if `command` or `edit` says it all.
    pub text: String,
    /// For `run`: quoted for a POSIX shell.
    pub command: Option<String>,
    /// For `edit`. Null if only `text` describes the change.
    pub edit: Option<Edit>,
    /// For `wait`: the longest that it usually takes.
    pub seconds: Option<u64>,
    /// What only the operator can know.
    pub blanks: Vec<Blank>,
    pub purpose: Purpose,
    /// The job that this step only makes Nomad try again.
    #[serde(skip)]
    pub(super) retried: Option<JobKey>,
    /// The config paths of the agent on this host that this step starts, restarts or reloads.
    #[serde(skip)]
    pub loads: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Place {
    /// Any shell that reaches the cluster.
    Shell,
    /// `is_this_host` if nclu ran on the node.
    Node {
        name: String,
        is_this_host: bool,
    },
    JobFile {
        job: String,
        namespace: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Run,
    Edit,
    Wait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// A part of the fix itself.
    Fix,
    /// Shows something, and changes nothing.
    Look,
    /// The last step, which exits 0 if the fix has worked.
    Check,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Blank {
    /// As it stands in the step, such as `<IMAGE>`.
    pub name: String,
    pub meaning: String,
}

impl Step {
    fn new(action: Action, risk: Risk) -> Self {
        let (text, command, edit, seconds, blanks, retried, loads) = Default::default();
        let (place, purpose) = (Place::Shell, Purpose::Fix);
        Self { place, action, risk, text, command, edit, seconds, blanks, purpose, retried, loads }
    }

    /// A command, word by word, so that no name can become shell syntax.
    pub fn run(risk: Risk, words: impl IntoIterator<Item = impl Display>) -> Self {
        Self { command: Some(command_line(words)), ..Self::new(Action::Run, risk) }
    }

    /// Sends the command's output to another command.
    pub fn piped_to(self, words: impl IntoIterator<Item = impl Display>) -> Self {
        let next = Self::run(self.risk, words).command;
        Self { command: self.command.zip(next).map(|(a, b)| format!("{a} | {b}")), ..self }
    }

    /// Sends the command's output to a file.
    pub fn saved_as(self, file: &str) -> Self {
        let command = self.command.map(|it| format!("{it} > {}", quoted(&plain(file))));
        Self { command, ..self }
    }

    pub fn look(words: impl IntoIterator<Item = impl Display>) -> Self {
        Self { purpose: Purpose::Look, ..Self::run(Risk::Safe, words) }
    }

    pub fn check(words: impl IntoIterator<Item = impl Display>) -> Self {
        Self { purpose: Purpose::Check, ..Self::look(words) }.to("check that the fix has worked")
    }

    /// An edit is safe. The risk lies in the step that makes a program read the file.
    pub fn edit(edit: Edit) -> Self {
        Self { edit: Some(edit), ..Self::new(Action::Edit, Risk::Safe) }
    }

    /// A change that nclu can only describe, such as one to a cloud's firewall.
    pub fn by_hand(risk: Risk, text: impl Display) -> Self {
        Self::new(Action::Edit, risk).to(text)
    }

    /// `until` follows the words "wait until".
    pub fn wait(until: impl Display, seconds: u64) -> Self {
        let step = Self::new(Action::Wait, Risk::Safe).to(format!("wait until {until}"));
        Self { seconds: Some(seconds), ..step }
    }

    /// `path` is in the API's form of the job. A periodic or dispatched run is edited in its
    /// parent's file.
    pub fn edit_job(job: &Job, path: &str, edit: Edit) -> Self {
        Self::edit(edit.in_job(path)).on(Place::file_of(&JobKey::origin(job)))
    }

    pub fn run_job(job: &Job) -> Self {
        let job = JobKey::origin(job);
        Self::run(Risk::RestartsTasks, job.command(&["job", "run"], &["-detach", JOB_FILE]))
            .on(Place::file_of(&job))
            .to("run the job again")
            .blank(JOB_FILE, "the job's file")
    }

    pub fn on(self, place: Place) -> Self {
        Self { place, ..self }
    }

    pub fn to(self, text: impl Display) -> Self {
        Self { text: plain(text), ..self }
    }

    /// `meaning` follows the words "`<NAME>` is".
    pub fn blank(mut self, name: impl Display, meaning: impl Display) -> Self {
        self.blanks.push(Blank { name: plain(name), meaning: plain(meaning) });
        self
    }

    /// For a value that is a blank only where the cluster does not show it.
    pub fn blank_if_used(self, name: &'static str, meaning: impl Display) -> Self {
        let pasted = self.edit.as_ref().map(|edit| &edit.text).or(self.command.as_ref());
        if pasted.is_some_and(|text| text.contains(name)) {
            self.blank(name, meaning)
        } else {
            self
        }
    }

    /// Marks a step that only makes Nomad try a job again. An effect passes such a step on to the
    /// fix of its cause. The step is left out of a fix that runs the job again anyway.
    pub fn retrying(self, job: &Job) -> Self {
        Self { retried: Some(job.into()), ..self }
    }

    pub fn is_retry(&self) -> bool {
        self.retried.is_some()
    }

    /// Puts words in the place of a blank that is a whole word of the command.
    pub fn fill(&mut self, name: &str, words: impl IntoIterator<Item = impl Display>) {
        if let Some(command) = &mut self.command {
            *command = command.replace(&quoted(name), &command_line(words));
            self.blanks.retain(|blank| blank.name != name);
        }
    }

    /// The job whose file this step submits.
    pub fn submits(&self) -> Option<JobKey> {
        self.place.job().filter(|_| self.action == Action::Run && self.purpose == Purpose::Fix)
    }
}

impl Place {
    pub fn node(name: &str) -> Self {
        Self::Node { name: plain(name), is_this_host: false }
    }

    pub fn this_host(name: &str) -> Self {
        Self::Node { name: plain(name), is_this_host: true }
    }

    pub fn file_of(job: &JobKey) -> Self {
        Self::JobFile { job: plain(&job.id), namespace: plain(&job.namespace) }
    }

    pub fn job(&self) -> Option<JobKey> {
        let Self::JobFile { job, namespace } = self else { return None };
        Some(JobKey::new(namespace, job))
    }
}

fn command_line(words: impl IntoIterator<Item = impl Display>) -> String {
    words.into_iter().map(|word| quoted(&plain(word))).join(" ")
}

fn quoted(word: &str) -> String {
    let is_harmless = |c: char| c.is_ascii_alphanumeric() || "-_=./:,@".contains(c);
    match !word.is_empty() && word.chars().all(is_harmless) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// An nclu command, written so that a name that starts with a dash is not read as a flag.
pub fn nclu_words(verb: &str, flags: &[(&str, &str)], name: Option<&str>) -> Vec<String> {
    let mut words = vec!["nclu".to_owned(), verb.to_owned()];
    for &(flag, value) in flags {
        match value.starts_with('-') {
            true => words.push(format!("{flag}={value}")),
            false => words.extend([flag, value].map(str::to_owned)),
        }
    }
    let separator = name.filter(|name| name.starts_with('-')).map(|_| "--");
    words.extend(separator.into_iter().chain(name).map(str::to_owned));
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_word_of_a_command() {
        let name = "it's $(reboot); `x` \"y\"";
        let step = Step::run(Risk::Safe, ["nomad", "job", "stop", name, "a\nb"]);
        let words = shlex::split(&step.command.unwrap()).unwrap();
        assert_eq!(words, ["nomad", "job", "stop", name, r"a\nb"]);
    }
}
