//! The checks that an agent runs on its merged settings at startup, and the IDs that it stores.

use super::merged::{Config, KeyPath, Refusal};
use crate::snapshot::Product;
use crate::snapshot::host::LocalAgent;
use crate::text::location::Location;

const NOMAD_DIRECTORIES: [&str; 5] =
    ["data_dir", "plugin_dir", "client.alloc_dir", "client.alloc_mounts_dir", "client.state_dir"];

/// The log levels of both agents, in any version.
const LOG_LEVELS: [&str; 7] = ["trace", "debug", "info", "warn", "err", "error", "off"];

impl Config {
    /// Reasons why the agent would not start that show only after the files are merged.
    pub fn startup_refusals(&self, agent: &LocalAgent) -> Vec<Refusal> {
        let mut refusals = self.refused_values(agent);
        let mut refuse =
            |message, at: &Location| refusals.push(Refusal { message, at: at.clone() });
        for (key, path, at) in self
            .needed_paths()
            .filter(|(_, path, _)| agent.absent.iter().any(|absent| absent == path))
        {
            refuse(format!("{key} is {path}, which does not exist"), at);
        }
        let is_level = |level: &str| {
            level.is_empty() || LOG_LEVELS.iter().any(|known| known.eq_ignore_ascii_case(level))
        };
        if let Some(level) =
            self.get("log_level").filter(|level| !level.value.as_str().is_some_and(is_level))
        {
            refuse("log_level must be one of trace, debug, info, warn and error".into(), &level.at);
        }
        if self.product == Product::Nomad {
            for (key, ports) in
                self.settings.iter().filter(|(_, setting)| setting.key.name == "reserved_ports")
            {
                if !ports.value.as_str().is_some_and(is_port_list) {
                    refuse(
                        format!(r#"{key} must list ports and ranges, as in "22,8500-8600""#),
                        &ports.at,
                    );
                }
            }
            for (key, setting) in
                NOMAD_DIRECTORIES.iter().filter_map(|key| Some((key, self.get(key)?)))
            {
                // A path with a colon starts with a Windows drive letter.
                if setting.value.as_str().is_some_and(|path| {
                    !path.is_empty() && !path.starts_with(['/', '\\']) && !path.contains(':')
                }) {
                    refuse(format!("{key} must be an absolute path"), &setting.at);
                }
            }
            for (block, at) in &self.blocks {
                if let ["client", "host_volume", _] = block.parts()[..]
                    && self.settings.get(&block.join("path")).is_none_or(|path| path.value == "")
                {
                    refuse(format!("{block} has no path"), at);
                }
            }
        }
        refusals
    }

    /// The settings that name a file or directory that the agent needs in order to start.
    pub fn needed_paths(&self) -> impl Iterator<Item = (&KeyPath, &str, &Location)> {
        let needed = |key: &KeyPath| match (self.product, &key.parts()[..]) {
            (Product::Nomad, ["client", "host_volume", _, "path"]) => self.is_on("client.enabled"),
            (Product::Nomad, ["tls", "ca_file" | "cert_file" | "key_file"]) => {
                self.is_on("tls.http") || self.is_on("tls.rpc")
            }
            (Product::Consul, [name] | ["tls", _, name]) => {
                matches!(*name, "ca_file" | "cert_file" | "key_file")
            }
            _ => false,
        };
        let settings = self.settings.iter().filter(move |(key, _)| needed(key));
        let paths =
            settings.filter_map(|(key, setting)| Some((key, setting.value.as_str()?, &setting.at)));
        paths.filter(|(_, path, _)| path.starts_with('/'))
    }

    /// The files in which the agent stores its IDs.
    pub fn id_files(&self) -> Vec<String> {
        let under = |own: &str, default: &str| {
            let data = self.text("data_dir").map(|folder| format!("{folder}{default}"));
            self.text(own).map(String::from).or(data)
        };
        let places = match self.product {
            Product::Nomad => vec![
                (under("client.state_dir", "/client"), "client-id"),
                (under("server.data_dir", "/server"), "node-id"),
            ],
            _ => vec![(under("data_dir", ""), "node-id")],
        };
        places
            .into_iter()
            .filter_map(|(folder, file)| Some(format!("{}/{file}", folder?)))
            .collect()
    }
}

fn is_port_list(text: &str) -> bool {
    text.is_empty() || text.split([',', '-']).all(|port| port.trim().parse::<u32>().is_ok())
}
