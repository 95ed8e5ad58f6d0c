//! Compares the services that jobs declare with Consul's catalog and Nomad's own registry.

mod checks;
mod deployed;
mod dns;
mod dns_name;
mod entry_index;
mod pairing;
mod varying_name;

pub use checks::FailedCheck;
pub use deployed::{DeployedService, Listing};
pub use dns::{ConsulAnswer, DnsServer, Lookup};
pub use dns_name::{DnsName, dns_domains};
pub use pairing::Pairing;
