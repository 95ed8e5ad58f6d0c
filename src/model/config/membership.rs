//! The settings with which an agent joins its cluster, whose keys differ between the products.

use super::Config;
use crate::snapshot::Product;

impl Config {
    pub fn is_server(&self) -> bool {
        self.is_on(self.either("server.enabled", "server"))
    }

    pub fn name_key(&self) -> &'static str {
        self.either("name", "node_name")
    }

    pub fn encrypt_key(&self) -> &'static str {
        self.either("server.encrypt", "encrypt")
    }

    /// The keys that name the agents to join.
    pub fn join_keys(&self) -> &'static [&'static str] {
        match self.product {
            Product::Nomad if self.is_server() => {
                &["server.server_join.retry_join", "server.retry_join"]
            }
            Product::Nomad => &["client.servers", "client.server_join.retry_join"],
            _ => &["retry_join", "start_join"],
        }
    }

    /// The hosts in those keys, without their ports.
    pub fn join_hosts(&self) -> Vec<&str> {
        let lists = self.join_keys().iter().filter_map(|key| self.get(key)?.value.as_array());
        let targets = lists.flatten().filter_map(|target| target.as_str());
        let host = |target| match str::strip_prefix(target, '[') {
            Some(rest) => rest.split(']').next(),
            None => str::split(target, ':').next(),
        };
        targets.filter_map(host).collect()
    }

    /// The key that gives a TLS setting, such as `ca_file`, to RPC connections.
    pub fn rpc_tls_key(&self, name: &str) -> String {
        let blocks = self.either(&["tls."][..], &["tls.internal_rpc.", "tls.defaults.", ""]);
        let mut keys = blocks.iter().map(|block| format!("{block}{name}"));
        let unset = || format!("{}{name}", self.either("tls.", ""));
        keys.find(|key| self.get(key).is_some()).unwrap_or_else(unset)
    }

    /// Whether the agent's own RPC calls use TLS.
    pub fn calls_with_tls(&self) -> bool {
        let switches = self.either(&["rpc"][..], &["verify_outgoing", "verify_server_hostname"]);
        switches.iter().any(|name| self.is_on(&self.rpc_tls_key(name)))
            || self.is_on("auto_encrypt.tls")
            || self.is_on("auto_config.enabled")
    }

    /// A path in the directory of a Nomad server's or a Consul agent's state.
    pub fn state_path(&self, name: &str) -> Option<String> {
        let under_data = self.either("/server", "");
        let default = || Some(format!("{}{under_data}", self.text("data_dir")?));
        let folder = self.text("server.data_dir").map(String::from).or_else(default)?;
        Some(format!("{folder}/{name}"))
    }

    /// A path in the directory of a Nomad client's state.
    pub fn client_state_path(&self, name: &str) -> Option<String> {
        let default = || Some(format!("{}/client", self.text("data_dir")?));
        let folder = self.text("client.state_dir").map(String::from).or_else(default)?;
        Some(format!("{folder}/{name}"))
    }

    pub fn keyring_file(&self) -> Option<String> {
        let is_used = self.either(self.is_server(), !self.is_on("disable_keyring_file"));
        self.state_path(self.either("serf.keyring", "serf/local.keyring")).filter(|_| is_used)
    }

    pub(super) fn either<T>(&self, in_nomad: T, in_consul: T) -> T {
        if self.product == Product::Nomad { in_nomad } else { in_consul }
    }
}
