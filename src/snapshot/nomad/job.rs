//! A job as the servers store it, with defaults and the constraints that they inject.

use std::collections::BTreeMap;
use std::fmt;

use super::{Service, Task, mask_meta, names_secret_meta};
use crate::snapshot::{Answer, Time};
use crate::text::secret;

kept! {
    pub struct JobStub {
        #[serde(rename = "ID")]
        pub id: String,
        pub namespace: String,
        #[serde(rename = "ParentID")]
        pub parent_id: String,
        pub r#type: String,
        pub status: String,
        pub stop: bool,
        pub submit_time: Time,
        pub job_modify_index: Option<u64>,
        pub job_summary: JobSummary,
    }

    pub struct JobSummary {
        pub summary: BTreeMap<String, GroupSummary>,
        /// `None` in older snapshots.
        pub children: Option<RunCounts>,
    }

    pub struct RunCounts {
        pub pending: i64,
        pub running: i64,
        pub dead: i64,
    }

    pub struct GroupSummary {
        pub queued: i64,
    }

    pub struct JobVersions {
        pub versions: Vec<Job>,
    }

    pub struct Job {
        #[serde(rename = "ID")]
        pub id: String,
        pub name: String,
        pub namespace: String,
        pub region: String,
        #[serde(rename = "ParentID")]
        pub parent_id: String,
        pub r#type: String,
        pub priority: i64,
        pub version: u64,
        pub stable: Option<bool>,
        pub stop: bool,
        pub submit_time: Time,
        pub datacenters: Vec<String>,
        pub node_pool: String,
        pub constraints: Vec<Constraint>,
        pub task_groups: Vec<TaskGroup>,
        pub periodic: Option<Periodic>,
        pub parameterized_job: Option<Present>,
        pub dispatched: bool,
        pub meta: BTreeMap<String, String>,
        /// Read from a file, and not submitted.
        #[serde(skip)]
        pub proposed: bool,
    }

    /// A block whose content does not matter, only its presence.
    pub struct Present {}

    pub struct Periodic {
        pub enabled: bool,
        pub prohibit_overlap: bool,
        pub spec: String,
        pub specs: Vec<String>,
    }

    #[derive(PartialEq, Eq, Hash)]
    pub struct Constraint {
        pub l_target: String,
        pub operand: String,
        pub r_target: String,
    }

    pub struct TaskGroup {
        pub name: String,
        pub count: usize,
        pub constraints: Vec<Constraint>,
        pub networks: Vec<Network>,
        pub services: Vec<Service>,
        pub tasks: Vec<Task>,
        pub volumes: BTreeMap<String, VolumeRequest>,
        pub ephemeral_disk: EphemeralDisk,
        pub update: Option<Update>,
        pub reschedule_policy: Option<ReschedulePolicy>,
        pub consul: Option<ConsulBlock>,
        pub disconnect: Option<Disconnect>,
        /// In nanoseconds, like the next. The `disconnect` block replaces these three.
        pub max_client_disconnect: Option<i64>,
        pub stop_after_client_disconnect: Option<i64>,
        pub prevent_reschedule_on_lost: Option<bool>,
        pub migrate: Option<Migrate>,
        pub meta: BTreeMap<String, String>,
    }

    pub struct ConsulBlock {
        pub cluster: String,
        pub namespace: String,
        pub partition: Option<String>,
    }

    pub struct Network {
        pub mode: String,
        /// Set in an allocation.
        #[serde(rename = "IP")]
        pub ip: String,
        pub reserved_ports: Vec<Port>,
        pub dynamic_ports: Vec<Port>,
        #[serde(rename = "DNS")]
        pub dns: Dns,
    }

    pub struct Dns {
        pub servers: Vec<String>,
    }

    pub struct Port {
        pub label: String,
        pub value: i64,
        /// 0 when unset; -1 is "the same as on the host".
        pub to: i64,
        pub host_network: String,
        /// Set in an allocation.
        #[serde(rename = "HostIP")]
        pub host_ip: String,
        pub ignore_collision: bool,
    }

    pub struct VolumeRequest {
        pub r#type: String,
        pub source: String,
        pub read_only: bool,
        pub per_alloc: bool,
        pub sticky: Option<bool>,
        pub access_mode: Option<String>,
        pub attachment_mode: Option<String>,
    }

    pub struct Disconnect {
        /// In nanoseconds.
        pub lost_after: i64,
        /// `None` means true.
        pub replace: Option<bool>,
        /// In nanoseconds.
        pub stop_on_client_after: Option<i64>,
    }

    pub struct Migrate {
        pub max_parallel: i64,
        /// In nanoseconds, like the next.
        pub healthy_deadline: i64,
        pub min_healthy_time: Option<i64>,
    }

    pub struct EphemeralDisk {
        #[serde(rename = "SizeMB")]
        pub size_mb: i64,
        pub sticky: Option<bool>,
        pub migrate: Option<bool>,
    }

    pub struct Update {
        pub canary: usize,
        pub auto_promote: bool,
        /// In nanoseconds, like the next two.
        pub healthy_deadline: i64,
        pub min_healthy_time: Option<i64>,
        pub progress_deadline: Option<i64>,
    }

    pub struct ReschedulePolicy {
        pub attempts: i64,
        pub unlimited: bool,
        /// In nanoseconds.
        pub delay: Option<i64>,
        pub delay_function: Option<String>,
    }
}

impl JobStub {
    /// Whether the job is a batch run that has ended, successfully or not.
    pub fn has_ended(&self) -> bool {
        self.status == "dead" && self.r#type.ends_with("batch")
    }
}

impl Job {
    /// Whether the job runs one allocation on every feasible node.
    pub fn is_system(&self) -> bool {
        matches!(self.r#type.as_str(), "system" | "sysbatch")
    }

    pub fn is_batch(&self) -> bool {
        matches!(self.r#type.as_str(), "batch" | "sysbatch")
    }

    /// A periodic or parameterized job runs nothing itself: its children do.
    pub fn is_parent(&self) -> bool {
        self.periodic.is_some() || (self.parameterized_job.is_some() && !self.dispatched)
    }

    /// False for a parent job, and for a job whose groups are all scaled to zero.
    pub fn wants_allocs(&self) -> bool {
        !self.is_parent() && self.task_groups.iter().any(|group| group.count > 0)
    }
}

impl Job {
    /// Masks the meta values that no rule reads. Rules read only nclu's own keys, and keys that a
    /// service or a template destination refers to. Template queries are already resolved.
    fn drop_unused_meta(&mut self) {
        let services = self.task_groups.iter().flat_map(|group| {
            group.services.iter().chain(group.tasks.iter().flat_map(|task| &task.services))
        });
        let tasks = self.task_groups.iter().flat_map(|group| &group.tasks);
        let paths: Vec<_> =
            tasks.flat_map(|task| &task.templates).map(|it| &it.dest_path).collect();
        let text = serde_json::to_string(&(Vec::from_iter(services), paths)).unwrap_or_default();
        let keep_used = |meta: &mut BTreeMap<String, String>| {
            for (key, value) in meta {
                if !key.starts_with("nclu_") && !text.contains(&format!("NOMAD_META_{key}}}")) {
                    *value = secret::MASK.into();
                }
            }
        };
        keep_used(&mut self.meta);
        for group in &mut self.task_groups {
            keep_used(&mut group.meta);
            group.tasks.iter_mut().for_each(|task| keep_used(&mut task.meta));
        }
    }
}

impl Network {
    pub fn ports(&self) -> impl Iterator<Item = &Port> {
        self.reserved_ports.iter().chain(&self.dynamic_ports)
    }
}

impl Constraint {
    pub(super) fn scrub(&mut self) {
        if names_secret_meta(&self.r_target) {
            self.l_target = self.r_target.clone();
        }
        let masked = |text: &str, other: &str| {
            let masked = secret::mask_value(other.trim_end_matches('}'), text);
            if secret::is_unknown(&masked) { secret::MASK.into() } else { masked }
        };
        if names_secret_meta(&self.l_target) && !self.r_target.is_empty() {
            self.r_target = secret::MASK.into();
        }
        self.r_target = masked(&self.r_target, &self.l_target);
        if !self.l_target.starts_with("${") {
            self.l_target = masked(&self.l_target, &self.r_target);
        }
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(format!("{} {} {}", self.l_target, self.operand, self.r_target).trim())
    }
}

impl Answer for Job {
    fn scrub(&mut self) {
        mask_meta(&mut self.meta);
        self.constraints.iter_mut().for_each(Constraint::scrub);
        let mut groups = std::mem::take(&mut self.task_groups);
        for group in &mut groups {
            mask_meta(&mut group.meta);
            group.max_client_disconnect.get_or_insert_default();
            group.stop_after_client_disconnect.get_or_insert_default();
            group.prevent_reschedule_on_lost.get_or_insert_default();
            group.constraints.iter_mut().for_each(Constraint::scrub);
            group.services.iter_mut().for_each(Service::scrub);
            let mut tasks = std::mem::take(&mut group.tasks);
            tasks.iter_mut().for_each(|task| task.scrub(self, group));
            group.tasks = tasks;
            group.tasks.shrink_to_fit();
            group.services.shrink_to_fit();
        }
        self.task_groups = groups;
        self.task_groups.shrink_to_fit();
        self.drop_unused_meta();
    }

    fn is_valid(&self) -> bool {
        !self.id.is_empty()
    }
}

impl Answer for JobStub {
    fn is_valid(&self) -> bool {
        !self.id.is_empty()
    }
}

impl Answer for JobVersions {
    fn scrub(&mut self) {
        self.versions.iter_mut().for_each(Job::scrub);
    }
}
