//! An agent's ports, the addresses that it is told to join, and its directories.

use std::net::IpAddr;

use super::Config;
use crate::snapshot::Product;
use crate::text::prose::socket;

pub const NOMAD_HTTP_PORT: u16 = 4646;
pub const NOMAD_RPC_PORT: u16 = 4647;
const NOMAD_GOSSIP_PORT: u16 = 4648;
const CONSUL_RPC_PORT: u16 = 8300;
const CONSUL_GOSSIP_PORT: u16 = 8301;
const CONSUL_HTTP_PORT: u16 = 8500;

/// The names in Nomad's `ports` and `addresses` blocks, with their default ports.
pub(super) const NOMAD_LISTENERS: [(&str, u16); 3] =
    [("http", NOMAD_HTTP_PORT), ("rpc", NOMAD_RPC_PORT), ("serf", NOMAD_GOSSIP_PORT)];

/// The usual ports of both products.
pub const USUAL_PORTS: &[(u16, &str)] = &[
    (NOMAD_HTTP_PORT, "Nomad's HTTP port"),
    (NOMAD_RPC_PORT, "Nomad's RPC port"),
    (NOMAD_GOSSIP_PORT, "Nomad's gossip port"),
    (CONSUL_RPC_PORT, "Consul's RPC port"),
    (CONSUL_GOSSIP_PORT, "Consul's gossip port"),
    (8302, "Consul's WAN gossip port"),
    (CONSUL_HTTP_PORT, "Consul's HTTP port"),
    (8501, "Consul's HTTPS port"),
    (8502, "Consul's gRPC port"),
    (8600, "Consul's DNS port"),
];

/// One entry of `servers` or `retry_join`.
pub struct JoinEntry<'a> {
    pub key: &'static str,
    pub text: &'a str,
    pub host: &'a str,
    pub port: u16,
}

impl Config {
    pub fn gossips(&self) -> bool {
        self.product == Product::Consul || self.is_server()
    }

    pub fn rpc_port(&self) -> u16 {
        self.port(self.either(("ports.rpc", NOMAD_RPC_PORT), ("ports.server", CONSUL_RPC_PORT)))
    }

    pub fn gossip_port(&self) -> u16 {
        self.port((self.either("ports.serf", "ports.serf_lan"), self.default_gossip_port()))
    }

    pub fn default_gossip_port(&self) -> u16 {
        self.either(NOMAD_GOSSIP_PORT, CONSUL_GOSSIP_PORT)
    }

    /// The HTTP port, and Consul's HTTPS port if it is set. A port that is off is negative.
    pub fn api_ports(&self) -> Vec<i64> {
        let default = self.either(NOMAD_HTTP_PORT, CONSUL_HTTP_PORT).into();
        let http = self.integer("ports.http").unwrap_or(default);
        [http].into_iter().chain(self.integer("ports.https")).collect()
    }

    /// Where this host reaches the agent's API. `None` if the API is off.
    pub fn api_url(&self) -> Option<String> {
        let (index, port) = self.api_ports().into_iter().enumerate().find(|(_, port)| *port > 0)?;
        let own_key = if index == 0 { "addresses.http" } else { "addresses.https" };
        let bound = self.text(own_key).or(self.text(self.either("bind_addr", "client_addr")));
        if let Some(path) = bound.filter(|bound| bound.starts_with("unix://")) {
            return Some(path.to_owned());
        }
        let host = match bound.and_then(|bound| bound.split(' ').next()).map(str::parse::<IpAddr>) {
            Some(Ok(ip)) if !ip.is_unspecified() => ip.to_string(),
            // A template decides the address.
            Some(Err(_)) => "ADDRESS".to_owned(),
            _ => "127.0.0.1".to_owned(),
        };
        let scheme = if index > 0 || self.is_on("tls.http") { "https" } else { "http" };
        Some(format!("{scheme}://{}", socket(&host, port)))
    }

    /// The port of an entry that has none.
    pub fn join_port(&self) -> u16 {
        if self.gossips() { self.gossip_port() } else { NOMAD_RPC_PORT }
    }

    /// `None` if an entry is a template or a cloud query, whose addresses nclu cannot know.
    pub fn join_entries(&self) -> Option<Vec<JoinEntry<'_>>> {
        let mut entries = Vec::new();
        for key in self.join_keys() {
            for text in self.get(key).and_then(|it| it.value.as_array()).into_iter().flatten() {
                let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_:[]".contains(c);
                let text = text.as_str().filter(|text| text.chars().all(is_plain))?;
                let with_port = text.rsplit_once(':').filter(|_| text.parse::<IpAddr>().is_err());
                let with_port = with_port.and_then(|(host, port)| Some((host, port.parse().ok()?)));
                let (host, port) = with_port.unwrap_or((text, self.join_port()));
                entries.push(JoinEntry { key, text, host: host.trim_matches(['[', ']']), port });
            }
        }
        Some(entries)
    }

    /// The keys that can decide the advertised RPC or gossip address, the strongest first.
    pub fn advertise_keys(&self, is_rpc: bool) -> &'static [&'static str] {
        match (self.product, is_rpc) {
            (Product::Nomad, true) => &["advertise.rpc", "addresses.rpc", "bind_addr"],
            (Product::Nomad, false) => &["advertise.serf", "addresses.serf", "bind_addr"],
            _ => &["advertise_addr", "bind_addr"],
        }
    }

    /// The keys that name a directory for the agent's state.
    pub fn data_dir_keys(&self) -> impl Iterator<Item = &'static str> {
        let keys = ["data_dir", "server.data_dir", "client.state_dir", "client.alloc_dir"];
        keys.into_iter().filter(|key| self.text(key).is_some_and(|path| !path.is_empty()))
    }

    fn port(&self, (key, default): (&str, u16)) -> u16 {
        self.integer(key).and_then(|port| port.try_into().ok()).unwrap_or(default)
    }
}

#[cfg(test)]
mod tests {
    use super::super::read_alone;
    use super::*;
    use crate::parse::agent::parse;

    fn entries(list: &str) -> Option<Vec<String>> {
        let document = parse("consul.hcl", &format!("retry_join = {list}")).unwrap();
        let config = read_alone(Product::Consul, &document);
        Some(config.join_entries()?.iter().map(|it| format!("{} {}", it.host, it.port)).collect())
    }

    #[test]
    fn an_entry_without_a_port_uses_the_gossip_port() {
        assert_eq!(
            entries(r#"["a.example", "10.0.0.2:8300", "fd00::2", "[fd00::2]", "[fd00::2]:1"]"#)
                .unwrap(),
            ["a.example 8301", "10.0.0.2 8300", "fd00::2 8301", "fd00::2 8301", "fd00::2 1"]
        );
        assert_eq!(entries(r#"["10.0.0.2", "provider=aws tag_key=role"]"#), None);
    }
}
