//! Edits to recorded clusters that the template rules' tests share.

use serde_json::{Value, json};

use crate::parse::template::scan;
use crate::rules::connect::testing::MeshEdits;
use crate::rules::testing::Fixture;

impl Fixture {
    /// Replaces the text of the first template of a recorded job.
    pub fn with_template(self, job: &str, text: &str) -> Self {
        let scan = json!(scan(text, "", "", &|_| None));
        self.edit_group(job, |group| group["Tasks"][0]["Templates"][0]["Scan"] = scan.clone())
    }

    /// Judges a recorded job as a file whose first template has this text.
    pub fn linting_template(self, job: &str, text: &str) -> Self {
        self.edit_group(job, |group| {
            group["Tasks"][0]["Templates"][0]["EmbeddedTmpl"] = text.into()
        })
        .linting(job)
    }

    /// Proposes a job "draft" that has this template.
    pub fn proposing_template(self, text: &str) -> Self {
        let template = json!({"EmbeddedTmpl": text, "DestPath": "local/app.conf"});
        let task = json!({"Name": "main", "Templates": [template]});
        let group = json!({"Name": "app", "Count": 1, "Tasks": [task]});
        self.proposing(json!({"ID": "draft", "Namespace": "default", "TaskGroups": [group]}))
    }

    /// Changes the task's state in each allocation of a job.
    pub fn edit_task(self, job: &str, mut change: impl FnMut(&mut Value)) -> Self {
        self.edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
            if alloc["JobID"] == job {
                change(&mut alloc["TaskStates"]["main"]);
            }
        })
    }

    /// Rewrites the last event of a job's task.
    pub fn with_event(self, job: &str, message: &str) -> Self {
        self.edit_task(job, |task| {
            if let Some(event) = task["Events"].as_array_mut().and_then(|all| all.last_mut()) {
                event["DisplayMessage"] = message.into();
            }
        })
    }
}
