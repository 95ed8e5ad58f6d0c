//! How to have failed work run again, where Nomad will not by itself.

use crate::facts::JobKey;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Job;

pub struct Retry {
    risk: Risk,
    advice: String,
    command: Option<Vec<String>>,
}

impl Retry {
    /// For allocations that have failed.
    pub fn of_failed(group: Group) -> Self {
        let policy = group.reschedule_policy.as_ref();
        match group.job.r#type.as_str() {
            "system" => Self::evaluating(group, &["job", "eval"]),
            "service" | "batch" if policy.is_none_or(|it| it.unlimited || it.attempts > 0) => {
                Self::evaluating(group, &["job", "eval", "-force-reschedule"])
            }
            // Neither a forced reschedule nor the same job again has any effect here.
            _ => Self {
                risk: Risk::RestartsTasks,
                advice:
                    "submit a new version (any change to its meta will do), as rescheduling is off"
                        .into(),
                command: None,
            },
        }
    }

    pub fn of_lost(group: Group) -> Self {
        Self::evaluating(group, &["job", "eval"])
    }

    /// For a periodic or dispatched run that is over.
    pub fn launching(parent: &Job) -> Self {
        let key = JobKey::from(parent);
        // A dispatch needs a payload and meta that only the operator has.
        let command = (parent.parameterized_job.is_none())
            .then(|| key.command(&["job", "periodic", "force"], &[&key.id]));
        Self { risk: Risk::Safe, advice: format!("launch {key} again"), command }
    }

    fn evaluating(group: Group, verb: &[&str]) -> Self {
        let key = group.job_key();
        let command = Some(key.command(verb, &[&key.id]));
        Self { risk: Risk::Safe, advice: "have it placed again".into(), command }
    }

    /// Makes it the fault's fix, after a first step.
    pub fn after(self, first: &str, fault: Fault) -> Fault {
        let fault = fault.fix(self.risk, format!("{first}; then {}", self.advice));
        fault.with(self.command, Fault::command)
    }
}
