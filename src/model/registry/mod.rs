//! What jobs declare, held against what Consul's catalog and Nomad's own registry list.

mod checks;
mod dns;
mod offer;
mod pairing;
mod roster;

pub use checks::FailedCheck;
pub use dns::{DnsServer, Lookup};
pub use offer::{Listing, Offer};
pub use pairing::Pairing;
