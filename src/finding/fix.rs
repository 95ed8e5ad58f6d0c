//! A fix: what to do in a sentence, and the steps that do it.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::step::nclu_words;
use super::{Edit, Fault, Kind, Purpose, Step, Subject};
use crate::snapshot::nomad::Job;
use crate::text::prose::plain;

/// From the least to the most.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Risk {
    #[default]
    Safe,
    /// A Nomad client is restarted, and its tasks keep running.
    RestartsClient,
    /// A Nomad server or a Consul agent is restarted, or who may use something changes.
    MayInterrupt,
    RestartsTasks,
    RisksData,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Fix {
    pub text: String,
    /// The risk of the riskiest step.
    pub risk: Risk,
    /// The commands of the steps, without the closing check. nclu never runs them.
    pub commands: Vec<String>,
    /// In the order in which to take them.
    pub steps: Vec<Step>,
}

impl Fix {
    /// One fix for the faults of a finding, followed by the steps that make Nomad try the jobs of
    /// the finding's effects again.
    pub(super) fn of(text: String, faults: &[&Fault], effects: &[&Fault]) -> Self {
        let mut steps = merge(faults.iter().map(|fault| &fault.fix.steps).collect());
        let is_found = faults.iter().all(|fault| fault.ruled_out.is_none());
        let acts = |step: &Step| step.purpose == Purpose::Fix && step.retried.is_none();
        if steps.is_empty() || is_found && !steps.iter().any(acts) {
            steps.insert(0, Step::by_hand(faults[0].fix.risk, &text));
        }
        let of_effects = effects.iter().filter(|_| is_found).flat_map(|fault| &fault.fix.steps);
        steps.extend(of_effects.filter(|step| step.retried.is_some()).cloned());

        let own: HashSet<_> = steps.iter().filter(|it| it.retried.is_none()).cloned().collect();
        let submitted: HashSet<_> = own.iter().filter_map(Step::submits).collect();
        // Of equal retries the last one stays, so that a job runs after all of its edits.
        let mut taken = own;
        steps.reverse();
        steps.retain(|step| match &step.retried {
            Some(job) => {
                !submitted.contains(job) && taken.insert(Step { retried: None, ..step.clone() })
            }
            None => true,
        });
        steps.reverse();
        steps.sort_by_key(|step| step.purpose == Purpose::Check);
        let risk = steps.iter().map(|step| step.risk).max().unwrap_or_default();
        Self { text, risk, commands: commands(&steps), steps }
    }

    /// Adds the command that shows whether the subjects have recovered, unless the fix has one.
    pub fn end_with_check(&mut self, subjects: &[Subject]) {
        if self.steps.iter().any(|step| step.purpose == Purpose::Check) {
            return;
        }
        let jobs = subjects.iter().filter(|subject| subject.kind == Kind::Job);
        let only_job = jobs.map(Subject::whole).all_equal_value().ok();
        let mut flags = Vec::new();
        if let Some(job) = only_job.as_ref().filter(|_| subjects[0].kind == Kind::Job) {
            let namespace = job.namespace.as_deref().filter(|name| *name != "default");
            flags.extend(namespace.map(|name| ("--namespace", name)));
            flags.push(("--job", &job.name));
        }
        flags.push(("--wait", "5m"));
        self.steps.push(Step::check(nclu_words("doctor", &flags, None)));
    }

    /// Changes the steps, and keeps `commands` in line with them.
    pub fn change_steps(&mut self, change: impl FnOnce(&mut Vec<Step>)) {
        change(&mut self.steps);
        self.commands = commands(&self.steps);
    }

    /// Every text that may quote a job's file.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let of_steps = self.steps.iter_mut().flat_map(|step| {
            let edit = step.edit.iter_mut();
            let edit = edit.flat_map(|edit| [&mut edit.text].into_iter().chain(&mut edit.old));
            [&mut step.text].into_iter().chain(&mut step.command).chain(edit)
        });
        [&mut self.text].into_iter().chain(&mut self.commands).chain(of_steps)
    }
}

fn commands(steps: &[Step]) -> Vec<String> {
    let steps = steps.iter().filter(|step| step.purpose != Purpose::Check);
    steps.filter_map(|step| step.command.clone()).unique().collect()
}

/// A step that several lists have is taken once. If all have it, it keeps its place in each: two
/// edits to one job come before the one step that runs the job.
fn merge(lists: Vec<&Vec<Step>>) -> Vec<Step> {
    let counts: HashMap<_, _> = lists.iter().flat_map(|steps| steps.iter().unique()).counts();
    let mut ranked = Vec::new();
    let mut taken = HashSet::new();
    for steps in &lists {
        let mut shared_before = 0;
        for step in steps.iter().filter(|step| !taken.contains(step) || counts[step] == lists.len())
        {
            let is_shared = counts[step] == lists.len();
            if !taken.contains(step) {
                ranked.push(((shared_before, is_shared), step));
            }
            shared_before += usize::from(is_shared);
        }
        taken.extend(steps.iter());
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, step)| step.clone()).collect()
}

impl Fault {
    /// What to do, in a sentence. If no step follows that does it, the sentence is the step.
    pub fn fix(mut self, risk: Risk, text: impl Display) -> Self {
        let risk = self.fix.steps.iter().map(|step| step.risk).fold(risk, Ord::max);
        (self.fix.risk, self.fix.text) = (risk, plain(text));
        self
    }

    /// Drops the fix with its steps, before another one is given.
    pub fn without_fix(self) -> Self {
        Self { fix: Fix::default(), ..self }
    }

    pub fn step(mut self, step: Step) -> Self {
        self.fix.risk = self.fix.risk.max(step.risk);
        self.fix.change_steps(|steps| steps.push(step));
        self
    }

    pub fn steps(self, steps: impl IntoIterator<Item = Step>) -> Self {
        steps.into_iter().fold(self, Self::step)
    }

    /// A step that runs a command in any shell, with the risk that the fix has so far.
    pub fn command(self, words: impl IntoIterator<Item = impl Display>) -> Self {
        let risk = self.fix.risk;
        self.step(Step::run(risk, words))
    }

    /// A step that only shows something.
    pub fn look(self, words: impl IntoIterator<Item = impl Display>) -> Self {
        self.step(Step::look(words))
    }

    pub fn nclu_command(self, verb: &str, flags: &[(&str, &str)], name: Option<&str>) -> Self {
        self.look(nclu_words(verb, flags, name))
    }

    /// An edit to a job's file. One step that runs the job follows all of its edits.
    pub fn edit_job(self, job: &Job, path: &str, edit: Edit) -> Self {
        self.step_in_job(job, Step::edit_job(job, path, edit))
    }

    /// Like `edit_job`, for a step with a blank or a text of its own.
    pub fn step_in_job(mut self, job: &Job, step: Step) -> Self {
        let run = Step::run_job(job);
        self.fix.change_steps(|steps| steps.retain(|step| *step != run));
        self.steps([step, run])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::{State, fold};

    fn job() -> Job {
        Job { id: "web".into(), namespace: "default".into(), ..Job::default() }
    }

    fn running(name: &str, commands: &[&str]) -> Fault {
        let steps = commands.iter().map(|word| Step::run(Risk::Safe, [word]));
        Fault::error(Subject::node(name), "").merge((), "").fix(Risk::Safe, "do it").steps(steps)
    }

    #[test]
    fn a_step_that_all_subjects_share_is_taken_once_in_its_place() {
        let faults = [running("a", &["create", "a", "run"]), running("b", &["create", "b", "run"])];
        assert_eq!(fold(&faults)[0].fix.commands, ["create", "a", "b", "run"]);
    }

    #[test]
    fn one_subject_is_finished_before_the_next_is_begun() {
        let faults = [running("a", &["a1", "a2"]), running("b", &["b1", "b2"])];
        assert_eq!(fold(&faults)[0].fix.commands, ["a1", "a2", "b1", "b2"]);
    }

    #[test]
    fn the_risk_is_that_of_the_riskiest_step() {
        let fault = running("a", &["a"]).step(Step::run(Risk::RisksData, ["b"])).look(["c"]);
        assert_eq!(fold(&[fault])[0].fix.risk, Risk::RisksData);
    }

    #[test]
    fn a_sentence_without_steps_is_the_step() {
        let fault = running("a", &[]).fix(Risk::MayInterrupt, "open the port").look(["ss"]);
        let steps = fold(&[fault]).remove(0).fix.steps;
        assert_eq!(steps, [Step::by_hand(Risk::MayInterrupt, "open the port"), Step::look(["ss"])]);
    }

    #[test]
    fn an_effect_is_retried_after_its_cause_unless_the_job_runs_again_anyway() {
        let state = || [State::NodeDown("a".into())];
        let retry = Step::run(Risk::Safe, ["retry"]).retrying(&job());
        let effect = Fault { rule: "effect", ..running("b", &["other"]) };
        let effect = effect.step(retry).caused_by(state());
        let cause = running("a", &["start"]).explains(state());
        let commands = |cause: Fault| fold(&[cause, effect.clone()]).remove(0).fix.commands;
        assert_eq!(commands(cause.clone()), ["start", "retry"]);
        let edited = cause.edit_job(&job(), "NodePool", Edit::remove());
        assert_eq!(commands(edited), ["start", "nomad job run -detach '<JOB_FILE>'"]);
    }

    #[test]
    fn the_check_is_about_the_job_if_there_is_only_one() {
        let check = |subjects: &[Subject]| {
            let mut fix = Fix::default();
            fix.end_with_check(subjects);
            fix.steps.remove(0).command.unwrap()
        };
        let (job, node) = (Subject::from(&job()), Subject::node("a"));
        assert_eq!(check(&[job.clone(), node.clone()]), "nclu doctor --job web --wait 5m");
        assert_eq!(check(&[node, job]), "nclu doctor --wait 5m");
    }
}
