//! A workload identity's login to Consul or Vault.
//!
//! Nomad signs the claims of a [`Login`]. The auth method verifies them. Consul's binding rules
//! ([`Binding`]) or Vault's role ([`VaultRole`]) choose the token's policies. Any of these steps
//! can end in a [`Refusal`]. The policies then allow or deny each request.

mod claims;
mod client;
mod consul;
mod consul_policy;
mod refusal;
mod tokens;
mod vault;
mod vault_entity;
mod vault_policy;
mod vault_tokens;

pub use claims::{Login, server_config};
pub use client::{Client, DEFAULT_METHOD};
pub use consul::{Binding, jwt_methods};
pub use consul_policy::Permission;
pub use refusal::{Refusal, RoleSource, Setting};
pub use tokens::LostToken;
pub use vault::{VaultRole, vault_methods};
pub use vault_policy::{Denial, PathRule};
pub use vault_tokens::{NotRenewed, TokenHolder, TokenShortage};

use crate::facts::Cluster;

/// Fetches what is needed to judge the logins of a job that is not submitted yet.
pub fn prefetch(cluster: &Cluster) {
    consul::prefetch(cluster).ok();
    vault::prefetch(cluster).ok();
}
