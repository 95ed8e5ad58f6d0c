//! A task's templates, and what they read and write. No template text is kept.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};

use crate::parse::template;
use crate::parse::template::env::{self, EnvLine};
use crate::parse::template::{Backend, Scan};
use crate::snapshot::{Answer, Time};

kept! {
    pub struct Template {
        #[serde(rename = "EmbeddedTmpl", skip_serializing)]
        pub text: String,
        pub source_path: String,
        pub dest_path: String,
        pub left_delim: String,
        pub right_delim: String,
        pub change_mode: String,
        pub change_signal: Option<String>,
        pub once: Option<bool>,
        #[serde(rename = "Envvars")]
        pub is_env: Option<bool>,
        /// For an `env` template.
        pub env_flaws: Option<Vec<EnvLine>>,
        /// The variables that a template without `env` assigns, if it holds nothing else.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub assigned_names: Option<Vec<String>>,
        pub perms: Option<String>,
        pub scan: Scan,
        /// The Sprig functions and `executeTemplate`, each with the line of its first call.
        pub functions: Option<BTreeMap<String, usize>>,
        /// Rendered by a standalone consul-template, outside any job.
        #[serde(skip)]
        pub standalone: bool,
    }

    pub struct Variable {
        pub namespace: String,
        pub path: String,
        pub create_time: Option<Time>,
        pub modify_time: Option<Time>,
    }

    pub struct RenderedFile {
        pub size: u64,
        /// Each IPv4 address in the file, alone and with the port that follows it.
        pub addresses: BTreeSet<String>,
    }
}

impl Template {
    pub(super) fn scrub(&mut self, env: &dyn Fn(&str) -> Option<String>) {
        let text = std::mem::take(&mut self.text);
        self.scan = template::scan(&text, &self.left_delim, &self.right_delim, env);
        self.functions = Some(std::mem::take(&mut self.scan.functions));
        let flaws = || env::flaws(&text, &self.left_delim, &self.right_delim);
        self.env_flaws = (self.is_env == Some(true)).then(flaws);
        let names = || env::assigned_names(&text, &self.left_delim, &self.right_delim);
        self.assigned_names = (self.is_env != Some(true)).then(names).filter(|it| !it.is_empty());
    }

    /// The destination, relative to the task's directory.
    pub fn path_in_task(&self) -> String {
        self.dest_path
            .trim_start_matches('/')
            .replace("${NOMAD_TASK_DIR}", "local")
            .replace("${NOMAD_SECRETS_DIR}", "secrets")
            .replace("${NOMAD_ALLOC_DIR}", "alloc")
    }

    /// Whether the template queries Consul.
    pub fn uses_consul(&self) -> bool {
        self.scan.queries.iter().any(|query| query.function.backend() == Backend::Consul)
    }
}

impl Answer for Variable {}

impl Answer for RenderedFile {
    fn decode(body: &[u8]) -> Option<(Self, usize)> {
        let text = String::from_utf8_lossy(body);
        let mut addresses = BTreeSet::new();
        for run in text.split(|c: char| !c.is_ascii_digit() && !".:".contains(c)) {
            let parts: Vec<_> = run.split(':').map(|part| part.trim_matches('.')).collect();
            let hosts = parts.iter().filter_map(|part| part.parse::<Ipv4Addr>().ok());
            let sockets =
                parts.windows(2).filter_map(|two| two.join(":").parse::<SocketAddrV4>().ok());
            addresses.extend(hosts.map(|ip| ip.to_string()).chain(sockets.map(|s| s.to_string())));
        }
        Some((Self { size: body.len() as u64, addresses }, 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rendered_file_keeps_its_addresses_and_nothing_else() {
        let body = b"pin=4417 db=pg://u:1234@10.0.0.2:5432/x host:10.0.0.3.\r\n";
        let (file, _) = RenderedFile::decode(body).unwrap();
        assert_eq!(Vec::from_iter(file.addresses), ["10.0.0.2", "10.0.0.2:5432", "10.0.0.3"]);
    }
}
