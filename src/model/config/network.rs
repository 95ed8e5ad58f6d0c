//! An agent's ports, the addresses that it is told to join, and its directories.

use std::net::IpAddr;

use super::Config;
use crate::snapshot::Product;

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
        self.port(self.either(("ports.rpc", 4647), ("ports.server", 8300)))
    }

    pub fn gossip_port(&self) -> u16 {
        self.port(self.either(("ports.serf", 4648), ("ports.serf_lan", 8301)))
    }

    /// The port of an entry that has none.
    pub fn join_port(&self) -> u16 {
        if self.gossips() { self.gossip_port() } else { 4647 }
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
