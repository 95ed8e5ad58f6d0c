//! Allocations and the recent history of their tasks.

use indexmap::IndexMap;

use crate::parse::error::{ErrorKind, EventKind, EventType, Message};
use crate::snapshot::{Answer, Interned, Time};

kept! {
    pub struct Alloc {
        #[serde(rename = "ID")]
        pub id: String,
        /// `JOB.GROUP[INDEX]`.
        pub name: String,
        pub namespace: Interned,
        #[serde(rename = "JobID")]
        pub job_id: Interned,
        pub job_version: u64,
        pub task_group: Interned,
        #[serde(rename = "NodeID")]
        pub node_id: String,
        pub node_name: String,
        pub desired_status: Interned,
        pub client_status: Interned,
        pub desired_transition: Transition,
        pub deployment_status: AllocHealth,
        #[serde(rename = "FollowupEvalID")]
        pub followup_eval_id: String,
        pub reschedule_tracker: RescheduleTracker,
        pub task_states: IndexMap<String, TaskState>,
        pub create_time: Time,
        pub modify_time: Time,
    }

    pub struct Transition {
        pub migrate: bool,
    }

    pub struct AllocHealth {
        /// `None` until a deployment or a migration has decided the allocation's health.
        pub healthy: Option<bool>,
        pub canary: bool,
    }

    pub struct RescheduleTracker {
        pub events: Vec<Reschedule>,
    }

    pub struct Reschedule {
        #[serde(rename = "PrevAllocID")]
        pub previous: String,
        pub reschedule_time: Time,
    }

    pub struct TaskState {
        pub state: Interned,
        pub failed: bool,
        pub restarts: u64,
        pub started_at: Time,
        /// Oldest first. Empty for a task that has only been received, set up and started.
        pub events: Vec<TaskEvent>,
    }

    pub struct TaskEvent {
        pub r#type: EventType,
        pub time: Time,
        #[serde(rename = "DisplayMessage")]
        pub message: Message,
        pub exit_code: i64,
        pub details: EventDetails,
    }

    pub struct EventDetails {
        #[serde(rename = "oom_killed")]
        pub oom_killed: String,
    }

    pub struct FileEntry {
        pub name: String,
        pub size: u64,
    }
}

impl Alloc {
    /// The form that Nomad's CLI prints.
    pub fn short_id(&self) -> &str {
        short_id(&self.id)
    }

    /// The allocation's index within its group's `count`.
    pub fn index(&self) -> usize {
        let digits = self.name.rsplit_once('[').map(|(_, rest)| rest.trim_end_matches(']'));
        digits.and_then(|digits| digits.parse().ok()).unwrap_or(0)
    }

    /// Whether the allocation should run and has not ended. Only such allocations hold resources.
    pub fn is_live(&self) -> bool {
        self.desired_status == "run" && !self.has_ended()
    }

    pub fn is_running(&self) -> bool {
        self.desired_status == "run" && self.client_status == "running"
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.client_status.as_str(), "complete" | "failed" | "lost")
    }

    /// Nomad marks an allocation that reached its `max_run_duration` as complete.
    pub fn has_failed(&self) -> bool {
        let mut events = self.task_states.values().flat_map(|state| &state.events);
        self.client_status == "failed"
            || (self.client_status == "complete"
                && events.any(|event| event.kind() == EventKind::KillingForTimeout))
    }

    /// A message about the allocation, as evidence. `nomad alloc VERB` shows the full message.
    pub fn quote(&self, message: &Message, verb: &str) -> String {
        let namespace = format!("-namespace={}", self.namespace);
        match self.namespace.as_str() {
            "default" => message.with_source(&["nomad", "alloc", verb, self.short_id()]),
            _ => message.with_source(&["nomad", "alloc", verb, &namespace, self.short_id()]),
        }
    }
}

impl TaskState {
    /// Newest first.
    pub fn events_since_start(&self) -> impl Iterator<Item = &TaskEvent> {
        self.events.iter().rev().take_while(|event| event.kind() != EventKind::Started)
    }
}

impl TaskEvent {
    pub fn kind(&self) -> EventKind {
        self.r#type.classify(&self.message)
    }

    pub fn is_out_of_memory(&self) -> bool {
        self.details.oom_killed == "true"
            || (self.kind() == EventKind::Exited && self.message.is(ErrorKind::OutOfMemory))
    }
}

pub fn short_id(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

impl Answer for Alloc {
    fn scrub(&mut self) {
        use EventKind::{Downloading, Preparing, Started};
        let routine = |event: &TaskEvent| matches!(event.kind(), Preparing | Downloading | Started);
        for task in self.task_states.values_mut() {
            if task.state == "running" && task.events.iter().all(routine) {
                task.events = Vec::new();
            }
            let failed = task.events.iter_mut().filter(|it| it.kind() == EventKind::StartFailed);
            failed.for_each(|event| event.message.reduce_missing_program());
        }
        self.task_states.sort_keys();
        self.task_states.shrink_to_fit();
    }

    fn is_valid(&self) -> bool {
        !self.id.is_empty()
    }
}

impl Answer for FileEntry {}
