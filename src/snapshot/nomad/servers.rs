//! The servers: gossip, Raft health and the scheduler's settings.

use crate::snapshot::Answer;

kept! {
    pub struct Members {
        pub server_region: String,
        pub members: Vec<Member>,
    }

    pub struct Member {
        pub name: String,
        pub addr: String,
        pub status: String,
        pub tags: MemberTags,
    }

    pub struct MemberTags {
        #[serde(rename = "region")]
        pub region: String,
        #[serde(rename = "build")]
        pub build: String,
        #[serde(rename = "expect")]
        pub expect: String,
        #[serde(rename = "bootstrap")]
        pub bootstrap: String,
        #[serde(rename = "rpc_addr")]
        pub rpc_addr: String,
        #[serde(rename = "port")]
        pub port: String,
    }

    /// Consul's autopilot health has the same shape.
    pub struct Autopilot {
        pub healthy: bool,
        pub failure_tolerance: i64,
        pub servers: Vec<ServerHealth>,
    }

    pub struct ServerHealth {
        pub name: String,
        pub address: String,
        pub serf_status: String,
        pub healthy: bool,
        pub voter: bool,
        pub last_index: u64,
        pub stable_since: crate::snapshot::Time,
    }

    pub struct Scheduler {
        pub scheduler_config: SchedulerConfig,
    }

    pub struct SchedulerConfig {
        pub scheduler_algorithm: String,
        pub memory_oversubscription_enabled: bool,
        pub reject_job_registration: bool,
        pub pause_eval_broker: bool,
        pub preemption_config: Preemption,
    }

    pub struct Preemption {
        pub system_scheduler_enabled: bool,
        pub sys_batch_scheduler_enabled: bool,
        pub batch_scheduler_enabled: bool,
        pub service_scheduler_enabled: bool,
    }
}

impl Answer for Members {}
impl Answer for Scheduler {}

impl Answer for Autopilot {
    fn is_valid(&self) -> bool {
        !self.servers.is_empty()
    }
}
