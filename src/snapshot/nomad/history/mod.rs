//! The versions of a job that Nomad remembers, reduced to the fields in which they differ.
//!
//! The versions are compared while the answer is decoded. So a change to a secret is known,
//! although neither its value nor a checksum of it is kept.

mod fields;
mod shown;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::job_words;
use crate::snapshot::{Answer, Time};

kept! {
    pub struct JobHistory {
        /// Newest first, and never empty.
        pub versions: Vec<JobVersion>,
    }

    pub struct JobVersion {
        pub version: u64,
        pub submit_time: Time,
        /// Set when the version's deployment succeeds.
        pub stable: bool,
        pub stop: bool,
        pub group_count: usize,
        /// By the path in the API's form of the job. Only the fields that another version does not
        /// have with the same value.
        pub fields: BTreeMap<String, FieldValue>,
    }

    pub struct ScaleStatus {
        #[serde(rename = "JobID")]
        pub job_id: String,
        pub task_groups: BTreeMap<String, GroupScaling>,
    }

    pub struct GroupScaling {
        /// The last twenty, newest first.
        pub events: Vec<ScalingEvent>,
    }

    pub struct ScalingEvent {
        pub time: Time,
        /// `None` if an autoscaler only reports something.
        pub count: Option<i64>,
        pub previous_count: i64,
        pub error: bool,
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct FieldValue {
    /// Two versions have the same value exactly if they have the same number here.
    pub variant: usize,
    /// The value without its secrets. Empty for a block, whose fields have paths of their own.
    pub shown: String,
}

impl JobHistory {
    pub fn version(&self, number: u64) -> Option<&JobVersion> {
        self.versions.iter().find(|it| it.version == number)
    }
}

impl Answer for JobHistory {
    fn decode(body: &[u8]) -> Option<(Self, usize)> {
        let whole: Value = serde_json::from_slice(body).ok()?;
        let jobs = whole["Versions"].as_array().filter(|jobs| !jobs.is_empty())?;
        let all_fields = jobs.iter().map(fields::of).collect_vec();
        let version = |(job, own): (&Value, &fields::Fields)| {
            let words = LazyCell::new(|| job_words::of(job));
            let differing = own.iter().filter_map(|(path, field)| {
                let is_same = |other: &fields::Fields| other.get(path) == Some(field);
                let variant = all_fields.iter().position(is_same)?;
                let value = || FieldValue { variant, shown: shown::of(field, &words) };
                (!all_fields.iter().all(is_same)).then(|| (path.clone(), value()))
            });
            Some(JobVersion {
                version: job["Version"].as_u64()?,
                submit_time: Time::deserialize(&job["SubmitTime"]).ok()?,
                stable: job["Stable"] == true,
                stop: job["Stop"] == true,
                group_count: job["TaskGroups"].as_array().map_or(0, Vec::len),
                fields: differing.collect(),
            })
        };
        let mut versions = jobs.iter().zip(&all_fields).map(version).collect::<Option<Vec<_>>>()?;
        versions.sort_by_key(|it| std::cmp::Reverse(it.version));
        Some((Self { versions }, 0))
    }
}

impl Answer for ScaleStatus {
    fn is_valid(&self) -> bool {
        !self.job_id.is_empty()
    }
}
