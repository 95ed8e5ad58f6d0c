//! How to run failed allocations again when Nomad does not do so automatically.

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
    pub fn of_failed(cluster: &Cluster, group: Group) -> Self {
        let policy = group.reschedule_policy.as_ref();
        let deployment = cluster.deployment_of(group.job).ok().flatten();
        let deployment_failed = deployment
            .is_some_and(|it| it.status == "failed" && it.job_version == group.job.version);
        // In these cases, forcing a reschedule or resubmitting the same job has no effect.
        let new_version = |reason: &str| Self {
            risk: Risk::RestartsTasks,
            advice: format!(
                "submit a new version of the job, because {reason}. Any change to its meta block \
                 is enough"
            ),
            command: None,
        };
        match group.job.r#type.as_str() {
            _ if deployment_failed => {
                new_version("Nomad reschedules nothing of a failed deployment")
            }
            "system" => Self::evaluating(group, &["job", "eval"]),
            "service" | "batch" if policy.is_none_or(|it| it.unlimited || it.attempts > 0) => {
                Self::evaluating(group, &["job", "eval", "-force-reschedule"])
            }
            _ => new_version("rescheduling is disabled"),
        }
    }

    pub fn of_lost(group: Group) -> Self {
        Self::evaluating(group, &["job", "eval"])
    }

    /// For a periodic or dispatched run that is over.
    pub fn launching(parent: &Job) -> Self {
        let key = JobKey::from(parent);
        if parent.periodic.is_none() {
            // A dispatch needs a payload and meta that only the operator has.
            return Self {
                risk: Risk::Safe,
                advice: "dispatch the job again".into(),
                command: None,
            };
        }
        let command = Some(key.command(&["job", "periodic", "force"], &[&key.id]));
        Self { risk: Risk::Safe, advice: "launch the job again".into(), command }
    }

    fn evaluating(group: Group, verb: &[&str]) -> Self {
        let key = group.job_key();
        let command = Some(key.command(verb, &[&key.id]));
        Self {
            risk: Risk::Safe,
            advice: "create an evaluation, so that Nomad places the allocation again".into(),
            command,
        }
    }

    /// Sets the fault's fix to two steps: `first`, then this retry.
    pub fn after(self, first: &str, fault: Fault) -> Fault {
        let fault = fault.fix_steps(self.risk, [first, &self.advice]);
        fault.with(self.command, Fault::command)
    }
}
