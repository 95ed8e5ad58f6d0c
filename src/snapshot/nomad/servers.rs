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
        pub port: Option<u16>,
        pub status: String,
        pub tags: MemberTags,
    }

    pub struct MemberTags {
        #[serde(rename = "region")]
        pub region: String,
        #[serde(rename = "dc")]
        pub datacenter: Option<String>,
        #[serde(rename = "build")]
        pub build: String,
        #[serde(rename = "expect")]
        pub expect: String,
        #[serde(rename = "bootstrap")]
        pub bootstrap: String,
        #[serde(rename = "id")]
        pub id: Option<String>,
        #[serde(rename = "rpc_addr")]
        pub rpc_addr: String,
        #[serde(rename = "port")]
        pub port: String,
        /// Set on a server that is not meant to vote.
        #[serde(rename = "nonvoter")]
        pub nonvoter: Option<String>,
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
        pub last_term: Option<u64>,
        /// A new leader starts this time again for every server. It can be unset for a server that
        /// does not answer the leader.
        pub stable_since: crate::snapshot::Time,
    }

    /// A server's own view of Raft. Consul's has the same shape.
    pub struct RaftStats {
        /// The time since the leader was heard from: `0` on the leader, a duration, or `never`.
        #[serde(rename = "last_contact")]
        pub last_contact: String,
        /// `[{Suffrage:Voter ID:… Address:…} …]`
        #[serde(rename = "latest_configuration")]
        pub configuration: String,
        #[serde(rename = "last_snapshot_index")]
        pub snapshot_index: String,
        #[serde(rename = "last_snapshot_term")]
        pub snapshot_term: String,
    }

    /// Consul's autopilot configuration has the same shape.
    pub struct AutopilotConfig {
        pub server_stabilization_time: String,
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

impl RaftStats {
    pub fn silence(&self) -> Option<jiff::SignedDuration> {
        self.last_contact.parse().ok()
    }

    /// `None` for an address that is not in the Raft configuration.
    pub fn is_voter(&self, address: &str) -> Option<bool> {
        let ending = format!(" Address:{address}");
        let server = self.configuration.split(['{', '}']).find(|it| it.ends_with(&ending))?;
        Some(server.starts_with("Suffrage:Voter "))
    }
}

impl Autopilot {
    pub fn leader_since(&self) -> Option<crate::snapshot::Time> {
        self.servers.iter().map(|server| server.stable_since).filter(|time| time.is_set()).min()
    }

    /// The Raft term, which every election raises.
    pub fn term(&self) -> Option<u64> {
        self.servers.iter().filter_map(|server| server.last_term).max()
    }
}

impl Answer for AutopilotConfig {}
impl Answer for Members {}
impl Answer for Scheduler {}

impl Answer for Autopilot {
    fn is_valid(&self) -> bool {
        !self.servers.is_empty()
    }
}
