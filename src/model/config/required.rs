//! The settings that an agent cannot start without, and that either a file or a flag must give.

use super::consul;
use super::merged::Config;
use crate::snapshot::Product;
use crate::snapshot::host::LocalAgent;
use crate::text::location::Location;

/// A client that sets all of these needs no `data_dir`.
const CLIENT_DIRECTORIES: [&str; 3] = ["client.alloc_dir", "client.state_dir", "plugin_dir"];

pub struct Missing {
    /// Baselines store this as the subject's `part`.
    pub key: &'static str,
    /// Completes "… needs".
    pub need: String,
    /// What to write in a file.
    pub setting: String,
    /// The flags that would also do.
    pub flags: &'static str,
    /// The setting that is wrong, or that causes the need.
    pub at: Option<Location>,
}

impl Config {
    pub fn missing_settings(&self, agent: &LocalAgent) -> Vec<Missing> {
        let at = |key| self.get(key).map(|setting| setting.at.clone());
        let mut missing = Vec::new();
        let has_own_directories = !self.is_on("server.enabled")
            && CLIENT_DIRECTORIES.iter().all(|key| self.is_set(key))
            && (self.is_set("client.alloc_mounts_dir") || !self.has([1, 8, 0]));
        if !self.is_set("data_dir") && !has_own_directories {
            missing.push(Missing {
                key: "data_dir",
                need: "a data_dir".into(),
                setting: format!("data_dir = \"/opt/{}\"", self.product.program()),
                flags: "-data-dir",
                at: at("data_dir"),
            });
        }
        let role = match self.product {
            Product::Nomad if self.is_on("server.enabled") || self.is_on("client.enabled") => None,
            Product::Nomad => Some(Missing {
                key: "enabled",
                need: "an enabled server or client".into(),
                setting: "enabled = true in the server block or in the client block".into(),
                flags: "-server or -client",
                at: at("server.enabled").or(at("client.enabled")),
            }),
            // If the role is certain, a key that is only for servers is a refusal.
            _ if self.get("server").is_some() || agent.process.is_some() => None,
            _ => consul::server_only(self).next().map(|key| Missing {
                key: "server",
                need: format!("server = true for {key}"),
                setting: "server = true".into(),
                flags: "-server",
                at: at(key),
            }),
        };
        missing.extend(role);
        missing
    }
}
