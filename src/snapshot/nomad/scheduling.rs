//! The scheduler's own record: evaluations and deployments.

use std::collections::BTreeMap;

use super::names_secret_meta;
use crate::parse::error::Message;
use crate::snapshot::answer::WithoutNulls;
use crate::snapshot::{Answer, Time};
use crate::text::secret;

kept! {
    pub struct Evaluation {
        #[serde(rename = "ID")]
        pub id: String,
        pub status: String,
        pub status_description: Message,
        pub triggered_by: Option<String>,
        #[serde(rename = "DeploymentID")]
        pub deployment_id: Option<String>,
        pub wait_until: Time,
        pub create_time: Time,
        pub modify_index: u64,
        #[serde(rename = "FailedTGAllocs")]
        pub failures: BTreeMap<String, PlacementFailure>,
    }

    pub struct PlacementFailure {
        pub nodes_evaluated: usize,
        pub constraint_filtered: BTreeMap<String, i64>,
        pub dimension_exhausted: BTreeMap<String, i64>,
        pub quota_exhausted: Vec<String>,
    }

    pub struct Deployment {
        #[serde(rename = "ID")]
        pub id: String,
        pub namespace: String,
        #[serde(rename = "JobID")]
        pub job_id: String,
        pub job_version: u64,
        pub status: String,
        pub status_description: Message,
        /// Nomad stores `null` for a system job's group that has no feasible node.
        pub task_groups: WithoutNulls<GroupProgress>,
        pub create_index: u64,
        /// Older releases of Nomad do not record it, and 1.11 clears it when the deployment ends.
        pub modify_time: Option<Time>,
    }

    pub struct GroupProgress {
        pub auto_promote: bool,
        pub promoted: bool,
        pub desired_canaries: usize,
        pub desired_total: usize,
        pub placed_allocs: usize,
        pub healthy_allocs: usize,
        pub unhealthy_allocs: usize,
        pub require_progress_by: Time,
    }
}

impl Evaluation {
    pub fn is_of_deployment_watcher(&self) -> bool {
        self.triggered_by.as_deref() == Some("deployment-watcher")
    }
}

impl Deployment {
    pub fn is_active(&self) -> bool {
        !matches!(self.status.as_str(), "successful" | "failed" | "cancelled")
    }

    /// Whether every canary is healthy, and the deployment waits for a manual promotion.
    pub fn awaits_promotion(&self) -> bool {
        let waiting =
            || self.task_groups.values().filter(|g| g.desired_canaries > 0 && !g.promoted);
        self.status == "running"
            && waiting().any(|group| !group.auto_promote)
            && waiting().all(|group| group.healthy_allocs >= group.desired_canaries)
    }
}

impl std::fmt::Display for PlacementFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let filtered =
            self.constraint_filtered.iter().map(|(why, n)| format!("{n} filtered by {why}"));
        let exhausted =
            self.dimension_exhausted.iter().map(|(what, n)| format!("{what} exhausted on {n}"));
        let quotas = self.quota_exhausted.iter().map(|what| format!("quota exhausted: {what}"));
        let evaluated = crate::text::prose::count(self.nodes_evaluated, "node") + " evaluated";
        f.write_str(
            &[evaluated]
                .into_iter()
                .chain(filtered)
                .chain(exhausted)
                .chain(quotas)
                .collect::<Vec<_>>()
                .join("; "),
        )
    }
}

impl Answer for Evaluation {
    fn scrub(&mut self) {
        // The keys quote constraints, and a constraint on a secret meta key contains the secret.
        for failure in self.failures.values_mut() {
            let kept = std::mem::take(&mut failure.constraint_filtered).into_iter();
            let kept = kept.filter(|(text, _)| !names_secret_meta(text)).map(|(text, count)| {
                (secret::mask_value(text.split('}').next().unwrap_or_default(), &text), count)
            });
            failure.constraint_filtered = kept.filter(|(it, _)| !secret::is_unknown(it)).collect();
        }
    }
}

impl Answer for Deployment {
    fn is_valid(&self) -> bool {
        !self.id.is_empty()
    }
}
