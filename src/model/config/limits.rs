//! The values that an agent rejects although they have the right type.

use super::merged::{Config, Refusal};
use crate::parse::agent::mask::NOT_BASE64;
use crate::snapshot::Product;
use crate::snapshot::host::LocalAgent;
use crate::text::secret::is_masked;

const DEFAULT_DYNAMIC_PORTS: (i64, i64) = (20000, 32000);
/// Nomad's own limit, which is one more than the highest port.
const MAX_PORT: i64 = 65536;
const NAME_RULE: &str = "may have only letters, digits, - and _";

impl Config {
    pub(super) fn refused_values(&self, agent: &LocalAgent) -> Vec<Refusal> {
        let (gossip_key, mut wrong) = match self.product {
            Product::Nomad => ("server.encrypt", self.wrong_for_nomad()),
            _ => ("encrypt", self.wrong_for_consul(agent)),
        };
        if self.text(gossip_key) == Some(NOT_BASE64) {
            wrong.push((gossip_key, "must be a key in base64"));
        }
        let refusal = |(key, rule): (&str, &str)| {
            Some(Refusal { message: format!("{key} {rule}"), at: self.get(key)?.at.clone() })
        };
        wrong.into_iter().filter_map(refusal).collect()
    }

    /// Each wrong key, with the rule that its value breaks.
    fn wrong_for_nomad(&self) -> Vec<(&'static str, &'static str)> {
        let mut wrong = Vec::new();
        if self.unmasked("datacenter").is_some_and(|name| name.contains('*')) {
            wrong.push(("datacenter", "cannot contain *"));
        }
        match self.unmasked("client.node_pool") {
            Some("all") => wrong.push(("client.node_pool", "cannot be the built-in pool \"all\"")),
            Some(pool) if !is_name(pool) => wrong.push(("client.node_pool", NAME_RULE)),
            _ => {}
        }
        let keys = ["client.min_dynamic_port", "client.max_dynamic_port"];
        let [min, max] = keys.map(|key| self.integer(key).filter(|port| *port != 0));
        let is_outside =
            |key: &&str| self.integer(key).is_some_and(|n| !(0..=MAX_PORT).contains(&n));
        if let Some(key) = keys.into_iter().find(is_outside) {
            wrong.push((key, "must be a port number"));
        } else if min.unwrap_or(DEFAULT_DYNAMIC_PORTS.0) > max.unwrap_or(DEFAULT_DYNAMIC_PORTS.1) {
            wrong.push(match max {
                Some(_) => (keys[1], "is below min_dynamic_port, which is 20000 by default"),
                None => (keys[0], "is above max_dynamic_port, which is 32000 by default"),
            });
        }
        wrong
    }

    fn wrong_for_consul(&self, agent: &LocalAgent) -> Vec<(&'static str, &'static str)> {
        let mut wrong = Vec::new();
        for key in ["datacenter", "primary_datacenter"] {
            if self.unmasked(key).is_some_and(|name| !is_name(name)) {
                wrong.push((key, NAME_RULE));
            }
        }
        for key in ["advertise_addr", "advertise_addr_wan"] {
            if matches!(self.text(key), Some("0.0.0.0" | "::" | "[::]")) {
                wrong.push((key, "must be one address of this host, not 0.0.0.0 or ::"));
            }
        }
        // Without a process, nclu cannot see whether the agent is started with `-server`.
        let is_client = match self.get("server") {
            Some(server) => server.value == false,
            None => agent.process.is_some(),
        };
        let expected = self.integer("bootstrap_expect").unwrap_or_default();
        for (key, is_set) in
            [("bootstrap", self.is_on("bootstrap")), ("bootstrap_expect", expected > 0)]
        {
            if is_set && is_client && !agent.is_dev() {
                wrong.push((key, "needs server = true"));
            }
        }
        // Consul reads `bootstrap_expect = 1` as `bootstrap = true`.
        if expected > 1 && self.is_on("bootstrap") {
            wrong.push(("bootstrap", "cannot be combined with bootstrap_expect"));
        }
        wrong
    }

    fn unmasked(&self, key: &str) -> Option<&str> {
        self.text(key).filter(|text| !is_masked(text))
    }

    fn integer(&self, key: &str) -> Option<i64> {
        self.get(key)?.value.as_i64()
    }
}

fn is_name(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}
