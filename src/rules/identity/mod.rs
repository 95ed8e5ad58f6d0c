//! The tokens that workloads get by logging in to Consul and Vault.

pub mod access_denied;
pub mod consul_steps;
pub mod nomad_steps;
pub mod token_lost;
pub mod vault_disabled;
pub mod vault_identity_missing;
pub mod vault_renewal_denied;
pub mod vault_steps;
pub mod vault_token_lost;
pub mod vault_token_not_renewed;
pub mod vault_token_restarts;

use super::Family;
use crate::model::login;

pub const FAMILY: Family = Family {
    name: "identity",
    title: "Workload identities and their tokens",
    rules: &[
        token_lost::RULE,
        access_denied::RULE,
        vault_disabled::RULE,
        vault_identity_missing::RULE,
        vault_token_lost::RULE,
        vault_token_not_renewed::RULE,
        vault_renewal_denied::RULE,
        vault_token_restarts::RULE,
    ],
    prefetch: |cluster| cluster.optionally(|| login::prefetch(cluster)),
};
