//! Everything that nclu read, and the reason for each read that failed. No I/O.

#[macro_use]
mod answer;
pub mod consul;
pub mod dns;
pub mod docker;
pub mod endpoints;
pub mod grant;
pub mod host;
mod interned;
pub mod list;
mod logs;
pub mod nomad;
mod outcome;
mod product;
mod request;
mod saved;
pub mod tls;
pub mod vault;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

pub use answer::{Answer, Keys, Time};
pub use interned::Interned;
pub use logs::LogUse;
pub use outcome::{Failure, FailureKind, Limit, Outcome};
pub use product::Product;
pub use request::{Channel, Cost, Endpoint, Read, Request};

#[derive(Default)]
pub struct Snapshot {
    /// The current time for rules, on the cluster's clock. For times on this host, use
    /// [`host::Host::age`].
    pub taken: Time,
    pub connection: Connection,
    /// By [`Request::key`].
    pub reads: HashMap<String, Outcome>,
}

/// How the cluster was reached. Addresses hold no password.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Connection {
    pub nomad: String,
    pub consul: String,
    /// Whether the operator set Consul's address. The default address may lead to any Consul, or
    /// none.
    pub consul_named: bool,
    /// Whether the operator set no variable or flag of Nomad's connection.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nomad_unnamed: bool,
    /// Empty unless the operator set Vault's address.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub vault: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_vault_token: bool,
    /// The products for which the operator set no client certificate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub without_client_cert: Vec<Product>,
    /// The Consul Enterprise namespace and partition that the operator set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consul_namespace: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consul_partition: Option<String>,
}
