//! Everything that was seen, and for everything else why not. No I/O.

#[macro_use]
mod answer;
pub mod consul;
pub mod dns;
pub mod endpoints;
pub mod grant;
pub mod host;
mod list;
pub mod nomad;
mod outcome;
mod product;
mod request;
mod saved;
pub mod tls;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

pub use answer::{Answer, Keys, Time};
pub use outcome::{Failure, FailureKind, Outcome};
pub use product::Product;
pub use request::{Channel, Cost, Endpoint, Read, Request};

#[derive(Default)]
pub struct Snapshot {
    /// The rules' clock, which is the cluster's. Times on this host go by [`host::Host::age`].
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
    /// Whether the operator named Consul's address. A default one may be any Consul, or none.
    pub consul_named: bool,
}
