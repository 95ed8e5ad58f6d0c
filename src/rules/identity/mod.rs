//! The tokens that workloads get by logging in to Consul and Vault.

pub mod access_denied;
pub mod token_lost;
pub mod vault_identity_missing;

use super::Family;
use crate::model::login;

pub const FAMILY: Family = Family {
    name: "identity",
    title: "Workload identities and their tokens",
    rules: &[token_lost::RULE, access_denied::RULE, vault_identity_missing::RULE],
    prefetch: |cluster| cluster.optionally(|| login::prefetch(cluster)),
};
