//! Vault's seal status and settings. nclu never asks Vault for a secret.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Answer;
use super::answer::{Dropped, nullable};
use super::nomad::reduce_public_keys;
use crate::parse::error::Address;
use crate::parse::policy::{self, PolicyRule};
use crate::text::secret;

/// Declares structs whose field names are the API's. Go sends an empty value as `null`.
macro_rules! settings {
    ($(
        pub struct $name:ident { $( $(#[$attribute:meta])* pub $field:ident: $type:ty, )* }
    )*) => {$(
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        #[serde(default)]
        pub struct $name {$(
            $(#[$attribute])*
            #[serde(deserialize_with = "nullable")]
            pub $field: $type,
        )*}
    )*};
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SealStatus {
    pub initialized: bool,
    pub sealed: bool,
    /// Empty while Vault is sealed.
    #[serde(default)]
    pub cluster_id: String,
    #[serde(default)]
    pub version: String,
}

/// The envelope of every other answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply<T> {
    pub data: T,
}

/// By path, with a slash at the end.
pub type Mounts = BTreeMap<String, Mount>;

settings! {
    pub struct Mount {
        pub r#type: String,
        /// The mount's name in a templated policy.
        pub accessor: String,
        pub options: MountOptions,
        pub config: MountConfig,
    }

    pub struct MountConfig {
        pub token_type: String,
        /// In seconds, like every duration in Vault's answers. 0 stands for Vault's default.
        pub default_lease_ttl: i64,
        pub max_lease_ttl: i64,
    }

    pub struct MountOptions {
        pub version: String,
    }

    pub struct AuthConfig {
        pub default_role: String,
        pub bound_issuer: Address,
        pub jwks_url: Address,
        pub oidc_discovery_url: Address,
        pub jwt_supported_algs: Vec<String>,
        /// Their fingerprints.
        pub jwt_validation_pubkeys: Vec<String>,
    }

    pub struct Names {
        pub keys: Vec<String>,
    }

    pub struct Role {
        pub role_type: String,
        pub bound_audiences: Vec<String>,
        pub bound_subject: String,
        /// Each value is a string or a list of strings.
        pub bound_claims: BTreeMap<String, Value>,
        /// `string` or `glob`.
        pub bound_claims_type: String,
        pub user_claim: String,
        pub user_claim_json_pointer: bool,
        pub groups_claim: String,
        /// From a claim to a key of the metadata that a templated policy can use.
        pub claim_mappings: BTreeMap<String, String>,
        pub token_bound_cidrs: Vec<String>,
        pub token_policies: Vec<String>,
        pub token_no_default_policy: bool,
        pub token_type: String,
        pub token_num_uses: Option<i64>,
        pub token_period: i64,
        pub token_ttl: i64,
        pub token_max_ttl: i64,
        pub token_explicit_max_ttl: i64,
        /// A negative duration turns a leeway off.
        pub expiration_leeway: i64,
        pub clock_skew_leeway: i64,
    }

    pub struct Leases {
        #[serde(skip_serializing)]
        pub keys: Vec<Dropped>,
        /// Derived by nclu. No lease's ID is kept.
        pub count: usize,
    }

    pub struct Aliases {
        /// Only those of JWT auth methods.
        pub key_info: BTreeMap<String, Alias>,
    }

    pub struct Alias {
        pub name: String,
        pub mount_accessor: String,
        pub mount_type: String,
        /// The entity's ID.
        pub canonical_id: String,
    }

    pub struct EntityOrGroup {
        pub policies: Vec<String>,
        /// Of an entity, with the parents of its groups.
        pub group_ids: Vec<String>,
    }

    pub struct Policy {
        #[serde(skip_serializing)]
        pub policy: String,
        /// Derived from the text. `None` if nclu cannot parse the text.
        pub rules: Option<Vec<PolicyRule>>,
    }
}

impl Mount {
    /// The version of a KV secrets engine.
    pub fn kv_version(&self) -> Option<u8> {
        let is_kv = ["kv", "generic"].contains(&self.r#type.as_str());
        is_kv.then_some(if self.options.version == "2" { 2 } else { 1 })
    }
}

impl Role {
    /// The policies that the role gives a token.
    pub fn policies(&self) -> impl Iterator<Item = &str> {
        let default = (!self.token_no_default_policy).then_some("default");
        self.token_policies.iter().map(String::as_str).chain(default)
    }
}

impl Answer for SealStatus {}
impl Answer for Reply<Mounts> {}
impl Answer for Reply<Names> {}
impl Answer for Reply<EntityOrGroup> {}

impl Answer for Reply<AuthConfig> {
    fn scrub(&mut self) {
        reduce_public_keys(&mut self.data.jwt_validation_pubkeys);
    }
}

impl Answer for Reply<Leases> {
    fn scrub(&mut self) {
        self.data.count = std::mem::take(&mut self.data.keys).len();
    }
}

impl Answer for Reply<Aliases> {
    fn scrub(&mut self) {
        self.data.key_info.retain(|_, alias| alias.mount_type == "jwt");
    }
}

impl Answer for Reply<Role> {
    fn scrub(&mut self) {
        for (claim, bound) in &mut self.data.bound_claims {
            let values = bound.as_array().map_or(std::slice::from_ref(bound), Vec::as_slice);
            let masked = |value: &Value| {
                value.as_str().map_or(secret::MASK.into(), |text| secret::mask_label(claim, text))
            };
            *bound = values.iter().map(masked).collect();
        }
    }
}

impl Answer for Reply<Policy> {
    fn scrub(&mut self) {
        let text = std::mem::take(&mut self.data.policy);
        self.data.rules = self.data.rules.take().or_else(|| policy::rules(&text));
    }
}
