//! Compares the services that jobs declare with Consul's catalog and Nomad's own registry.

mod checks;
mod deployed;
mod dns;
mod entry_index;
mod pairing;

pub use checks::FailedCheck;
pub use deployed::{DeployedService, Listing};
pub use dns::{DnsServer, Lookup};
pub use pairing::Pairing;
