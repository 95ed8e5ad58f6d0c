//! A datacenter's links to other datacenters and to its peers.

use crate::snapshot::{Answer, Time};

kept! {
    pub struct Replication {
        pub enabled: bool,
        pub running: bool,
        pub source_datacenter: String,
        pub last_success: Time,
        pub last_error: Time,
    }

    pub struct Peering {
        pub name: String,
        /// `PENDING`, `ESTABLISHING`, `ACTIVE`, `FAILING`, `DELETING` or `TERMINATED`.
        pub state: String,
        /// Only on the side that connects.
        pub peer_server_addresses: Vec<String>,
        pub stream_status: PeeringStream,
    }

    pub struct PeeringStream {
        pub last_heartbeat: Time,
    }
}

impl Answer for Replication {}

impl Answer for Peering {
    fn is_valid(&self) -> bool {
        !self.name.is_empty()
    }
}
