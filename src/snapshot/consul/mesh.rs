//! Consul's side of the service mesh: proxies, intentions, config entries and logins.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::parse::error::Address;
use crate::snapshot::answer::Dropped;
use crate::snapshot::nomad::{Listener, Present};
use crate::snapshot::{Answer, Keys};
use crate::text::secret;

kept! {
    pub struct Proxy {
        pub local_service_port: i64,
        pub config: FreeForm,
    }

    pub struct ProxyConfig {
        #[serde(rename = "protocol")]
        pub protocol: String,
        /// No rule reads this field. It is kept because snapshots of format 1 contain it.
        #[serde(rename = "envoy_gateway_bind_addresses")]
        pub bind_addresses: BTreeMap<String, BindAddress>,
    }

    pub struct BindAddress {
        #[serde(alias = "port")]
        pub port: i64,
    }

    /// The fields that nclu uses, from every kind of config entry.
    pub struct ConfigEntry {
        pub name: String,
        /// Of `service-defaults`.
        pub protocol: String,
        /// Of `service-defaults`, for an address outside the catalog.
        pub destination: Option<Present>,
        /// Of `proxy-defaults`.
        pub config: FreeForm,
        /// Of `ingress-gateway`.
        pub listeners: Vec<Listener>,
        /// Of `service-resolver`.
        pub redirect: Option<Present>,
        pub failover: Keys,
        pub default_subset: Option<String>,
        pub subsets: Option<BTreeMap<String, Subset>>,
        /// Of `service-splitter`.
        pub splits: Vec<ServiceReference>,
        /// Of `service-router`.
        pub routes: Vec<Route>,
    }

    pub struct Subset {
        pub filter: Option<String>,
    }

    pub struct Route {
        pub destination: ServiceReference,
        /// Not saved, because a route may match on a secret header.
        #[serde(rename = "Match", skip_serializing)]
        pub conditions: Option<Value>,
        /// Derived by nclu from the conditions.
        pub matches_all: Option<bool>,
    }

    pub struct ServiceReference {
        /// Empty for the entry's own service.
        pub service: String,
        pub service_subset: Option<String>,
        /// Of a split, in percent.
        pub weight: Option<f64>,
    }

    /// The part of nclu's own token that decides where its requests go in Consul Enterprise.
    pub struct TokenPlace {
        pub namespace: Option<String>,
        pub partition: Option<String>,
    }

    pub struct Intention {
        pub source_name: String,
        #[serde(rename = "SourceNS")]
        pub source_namespace: String,
        pub source_peer: String,
        pub destination_name: String,
        /// Empty if the intention has L7 permissions, which decide for each request.
        pub action: String,
        pub permissions: Vec<Permission>,
    }

    pub struct Permission {
        pub action: String,
    }

    pub struct Verdict {
        pub allowed: Option<bool>,
    }

    pub struct AuthMethod {
        pub r#type: String,
        /// Such as `1h0m0s`. Empty for tokens that never expire.
        #[serde(rename = "MaxTokenTTL")]
        pub max_token_ttl: String,
        pub config: JwtConfig,
    }

    pub struct JwtConfig {
        pub bound_audiences: Vec<String>,
        #[serde(rename = "JWKSURL")]
        pub jwks_url: Address,
        #[serde(rename = "JWTSupportedAlgs")]
        pub algorithms: Vec<String>,
        pub bound_issuer: Option<Address>,
        #[serde(rename = "OIDCDiscoveryURL")]
        pub discovery_url: Option<Address>,
        /// Their fingerprints.
        #[serde(rename = "JWTValidationPubKeys")]
        pub public_keys: Option<Vec<String>>,
        /// A duration, as text or in nanoseconds. A negative duration turns a leeway off.
        pub expiration_leeway: Option<Value>,
        pub clock_skew_leeway: Option<Value>,
        /// From a claim to its name in binding rules.
        pub claim_mappings: Option<BTreeMap<String, String>>,
    }

    pub struct BindingRule {
        pub selector: String,
        pub bind_type: String,
        pub bind_name: String,
    }
}

/// The intentions for the requested name, in order of precedence. Consul sends `null` for none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MatchingIntentions(BTreeMap<String, Option<Vec<Intention>>>);

impl MatchingIntentions {
    pub fn values(&self) -> impl Iterator<Item = &Vec<Intention>> {
        self.0.values().flatten()
    }
}

/// Consul does not validate a proxy's settings, so a malformed value must not fail the whole
/// service.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum FreeForm {
    Understood(ProxyConfig),
    Odd(Dropped),
}

impl<'de> Deserialize<'de> for FreeForm {
    /// Consul matches the keys in any case.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Value::Object(fields) = Value::deserialize(deserializer)? else {
            return Ok(Self::default());
        };
        let fields = fields.into_iter().map(|(key, value)| (key.to_lowercase(), value));
        let config = ProxyConfig::deserialize(Value::Object(fields.collect()));
        Ok(config.map(Self::Understood).unwrap_or_default())
    }
}

impl Default for FreeForm {
    fn default() -> Self {
        Self::Odd(Dropped)
    }
}

impl FreeForm {
    pub fn understood(&self) -> Option<&ProxyConfig> {
        match self {
            Self::Understood(config) => Some(config),
            Self::Odd(_) => None,
        }
    }
}

impl Answer for ConfigEntry {
    fn scrub(&mut self) {
        for route in &mut self.routes {
            let conditions = route.conditions.take().unwrap_or_default();
            let is_empty = |(key, value): (&String, &Value)| {
                key == "CaseInsensitive" || (key == "PathPrefix" && *value == "/")
            };
            route.matches_all =
                Some(conditions["HTTP"].as_object().into_iter().flatten().all(is_empty));
        }
        for subset in self.subsets.iter_mut().flat_map(BTreeMap::values_mut) {
            subset.filter = subset.filter.as_deref().map(|it| secret::mask_value("filter", it));
        }
    }
}

impl Answer for TokenPlace {}
impl Answer for MatchingIntentions {}
impl Answer for Intention {}

impl Answer for BindingRule {}

impl Answer for Verdict {
    fn is_valid(&self) -> bool {
        self.allowed.is_some()
    }
}

impl Answer for AuthMethod {
    /// Consul returns the config's keys as they were written, and reads them in any letter case.
    fn decode(body: &[u8]) -> Option<(Self, usize)> {
        let mut whole: serde_json::Value = serde_json::from_slice(body).ok()?;
        let known = serde_json::to_value(JwtConfig::default()).ok()?;
        if let Some(config) = whole.get_mut("Config").and_then(|it| it.as_object_mut()) {
            for (key, value) in std::mem::take(config) {
                let usual = known.as_object()?.keys().find(|it| it.eq_ignore_ascii_case(&key));
                config.extend(usual.map(|usual| (usual.clone(), value)));
            }
        }
        let mut method = Self::deserialize(&whole).ok()?;
        method.config.public_keys.iter_mut().for_each(crate::snapshot::nomad::reduce_public_keys);
        method.scrub();
        Some((method, 0))
    }

    fn scrub(&mut self) {
        self.config.bound_issuer.get_or_insert_default();
        self.config.discovery_url.get_or_insert_default();
        self.config.claim_mappings.get_or_insert_default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_with_malformed_settings_still_decodes() {
        let proxy = r#"{"LocalServicePort": 80, "Config": {"protocol": [7], "key": "hunter2"}}"#;
        let proxy: Proxy = serde_json::from_str(proxy).unwrap();
        let saved = serde_json::to_string(&proxy).unwrap();
        assert_eq!(saved, r#"{"LocalServicePort":80,"Config":null}"#);
    }

    #[test]
    fn a_route_keeps_only_whether_it_matches_every_request() {
        let route = |conditions: &str| {
            let entry = format!(r#"{{"Routes": [{{"Match": {conditions}}}]}}"#);
            let (entry, _) = ConfigEntry::decode(entry.as_bytes()).unwrap();
            assert!(!serde_json::to_string(&entry).unwrap().contains("hunter2"));
            entry.routes[0].matches_all.unwrap()
        };
        assert!(route("null") && route(r#"{"HTTP": {"PathPrefix": "/"}}"#));
        assert!(!route(r#"{"HTTP": {"PathPrefix": "/admin"}}"#));
        assert!(!route(r#"{"HTTP": {"Header": [{"Name": "key", "Exact": "hunter2"}]}}"#));
    }
}
