//! The steps that change a task in its job's file, or something on the task's node.

use std::fmt::Display;

use serde_json::Value;

use super::diagnosis::TaskRun;
use crate::parse::error::DROPPED;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Task;
use crate::text::secret::{MASK, pattern};

pub const CA_FILE: &str = "<CA_FILE>";
pub const IMAGE: &str = "<IMAGE>";
pub const USER: &str = "<USER>";

/// A task's block in its job's file. Each `setting` is a path in the task, such as `Config/image`.
#[derive(Clone, Copy)]
pub struct TaskBlock<'a> {
    pub group: Group<'a>,
    pub task: &'a Task,
}

impl TaskBlock<'_> {
    pub fn edit(self, setting: &str, edit: Edit) -> Step {
        let path = format!("{}/Tasks/{}/{setting}", self.group.path(), self.task.name);
        Step::edit_job(self.group.job, path.trim_end_matches('/'), edit)
    }

    pub fn set(self, setting: &str, settings: Value) -> Step {
        self.edit(setting, Edit::set(settings))
    }

    pub fn remove(self, setting: &str) -> Step {
        self.edit(setting, Edit::remove())
    }

    /// `setting` is a path in the group.
    pub fn set_in_group(self, setting: &str, settings: Value) -> Step {
        let path = format!("{}/{setting}", self.group.path());
        Step::edit_job(self.group.job, &path, Edit::set(settings))
    }

    /// Makes a template take its text from a file on the operator's machine, and not on the node.
    pub fn embed_template(self, index: usize, file: &str) -> [Step; 2] {
        let data = reading_file(Edit::set(json!({"data": file})));
        [
            self.remove(&format!("Templates/{index}/SourcePath")),
            self.edit(&format!("Templates/{index}"), data).to("make the file's text the data"),
        ]
    }
}

/// Makes the value of `data` the name of a file that `nomad job run` reads.
pub fn reading_file(mut edit: Edit) -> Edit {
    edit.text = pattern("data = (.*)").replace(&edit.text, "data = file($1)").into_owned();
    edit
}

impl<'a> TaskRun<'a> {
    pub fn block(&self) -> TaskBlock<'a> {
        TaskBlock { group: self.group, task: self.task }
    }

    pub fn agent(&self) -> AgentSteps<'a> {
        AgentSteps::of_node(self.cluster, &self.alloc.node_id, self.node_name())
    }
}

impl Fault {
    /// A fix in the job's file. Without edits, the sentence describes the edit.
    pub(super) fn fix_in_job(
        self,
        group: Group,
        change: impl Display,
        edits: impl IntoIterator<Item = Step>,
    ) -> Self {
        let run = Step::run_job(group.job);
        self.fix(Risk::Safe, format!("{change}. Then run the job again"))
            .steps(or_by_hand(edits, &run.place, change))
            .step(run)
    }

    /// A fix on the task's node. Without steps, the sentence describes the step.
    pub(super) fn fix_on_node(
        self,
        run: &TaskRun,
        change: impl Display,
        steps: impl IntoIterator<Item = Step>,
    ) -> Self {
        let place = run.agent().place;
        let steps = steps.into_iter().map(|step| step.on(place.clone()));
        self.fix(Risk::Safe, &change).steps(or_by_hand(steps, &place, change))
    }

    /// A fix in the config of the node's client.
    pub(super) fn fix_in_client(
        self,
        run: &TaskRun,
        change: impl Display,
        edits: impl IntoIterator<Item = Step>,
    ) -> Self {
        self.fix_on_node(run, &change, edits)
            .fix(Risk::Safe, format!("{change}. Then restart the client"))
            .step(run.agent().restart())
    }

    /// Leaves only the sentence, if a step needs a name of which nclu has not kept every part.
    pub(super) fn without_partial_names(self) -> Self {
        let is_partial = |step: &Step| {
            let edit = step.edit.iter().flat_map(|edit| edit.old.iter().chain([&edit.text]));
            edit.chain(&step.command).any(|text| text.contains(DROPPED) || text.contains(MASK))
        };
        if !self.fix.steps.iter().any(is_partial) {
            return self;
        }
        let (risk, text) = (self.fix.risk, self.fix.text.clone());
        self.without_fix().fix(risk, text)
    }

    pub(super) fn runs_job_again(&self) -> bool {
        self.fix.steps.iter().any(|step| step.submits().is_some())
    }
}

fn or_by_hand(
    steps: impl IntoIterator<Item = Step>,
    place: &Place,
    change: impl Display,
) -> Vec<Step> {
    let steps = Vec::from_iter(steps);
    match steps.is_empty() {
        true => vec![Step::by_hand(Risk::Safe, change).on(place.clone())],
        false => steps,
    }
}
