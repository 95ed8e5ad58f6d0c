//! Recorded agents that do not join.

use serde_json::json;

use crate::parse::error::agent_log;
use crate::rules::testing::Fixture;

/// A Consul client whose keyring file has an old key.
pub fn consul_client() -> Fixture {
    Fixture::recorded("joining-consul-7")
}

/// A Nomad client whose certificate is from another CA.
pub fn nomad_client() -> Fixture {
    Fixture::recorded("joining-nomad-7")
}

impl Fixture {
    /// Edited: the agent has logged only this entry, given from its module on.
    pub(super) fn logging(self, entry: &str) -> Self {
        let line = format!("2026-01-05T09:00:00.000Z [ERROR] {entry}");
        let mut errors = agent_log::errors(&line, None, None);
        errors.iter_mut().for_each(|error| error.line = None);
        self.edit("agent log?", |log| log["errors"] = json!(errors))
    }
}
