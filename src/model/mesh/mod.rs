//! The path of a call through the service mesh.
//!
//! A [`Member`] is a service with a `connect` block. Its [`Proxy`] must start, present a token and
//! reach Consul's gRPC port. Each [`Call`] that it makes needs a destination and an intention.

mod bugs;
mod call;
mod chain;
mod destination;
mod foreign;
mod intention;
mod member;
mod ports;
mod proxy;
mod router;
mod sample;
mod start;
mod stream;
mod token;

pub use bugs::{Bug, Symptom};
pub use call::{Call, Via, protocol_of};
pub use chain::EmptySubset;
pub use destination::Reach;
pub use foreign::ExternalRoute;
pub use intention::Access;
pub use member::{Member, Role};
pub use ports::ListenerAccess;
pub use proxy::{Proxy, ProxyState};
pub use router::{CONNECT_TAG, Routing, has_unread_mesh_traefik};
pub use start::FailedStart;
pub use stream::TlsProblem;
pub use token::{TokenProblem, TokenSource};

use crate::facts::Cluster;
use crate::snapshot::endpoints::consul;

/// Fetches what the rules may need to judge a job that is not submitted yet.
pub fn prefetch(cluster: &Cluster) {
    let Ok(local_dc) = cluster.consul() else { return };
    local_dc.sees_all_services().ok();
    for name in local_dc.service_names().into_iter().flatten() {
        if local_dc.mesh_instances(name).is_ok_and(|proxies| !proxies.is_empty()) {
            intention::prefetch(local_dc, name);
            chain::empty_subset(local_dc, name).ok();
        }
    }
    for kind in chain::KINDS.into_iter().chain(["service-defaults", "proxy-defaults"]) {
        cluster.find(consul::config_entries(kind, "")).ok();
    }
    sample::prefetch(cluster);
    for member in Member::in_scope(cluster) {
        member.prefetch(cluster).ok();
        for call in member.calls() {
            call.access_by_name(cluster).ok();
        }
    }
}
