//! The faults of Consul's agents that a task's failed login can follow from.

use super::prelude::*;
use crate::parse::error::ErrorKind::{ConsulLoginFailed, NoLeader, NoServers, RpcConnectionFailed};
use crate::parse::error::{Error, Part};
use crate::snapshot::Product::Consul;
use crate::snapshot::nomad::Alloc;

/// Go's error includes the URL when a request got no response.
pub fn got_no_response(error: &Error) -> bool {
    error.status().is_none() && error.parts(Part::Url).next().is_some()
}

/// Whether the node's agent answered that it could not pass the request on.
pub fn reached_no_server(error: &Error) -> bool {
    error.is_any(&[NoServers, NoLeader, RpcConnectionFailed])
}

/// The host and the RPC port of Consul's leader.
pub fn leader<'s>(cluster: &Cluster<'s>) -> Option<(&'s str, u16)> {
    let (host, port) = cluster.without_gaps(|| cluster.get(consul::leader()))?.rsplit_once(':')?;
    Some((host.trim_matches(['[', ']']), port.parse().ok()?))
}

/// Empty if the error is not from a login, or if Consul's servers judged the login.
pub fn behind_login(cluster: &Cluster, alloc: &Alloc, error: &Error) -> Vec<State> {
    if !error.is(ConsulLoginFailed) || !(got_no_response(error) || reached_no_server(error)) {
        return Vec::new();
    }
    let node = cluster.without_gaps(|| cluster.node(&alloc.node_id));
    let name = node.and_then(|node| node.consul_name()).unwrap_or(&alloc.node_name);
    let mut states = vec![
        State::ConsulAgentDown(name.into()),
        State::AgentMissing(Consul, name.into()),
        State::NotDetected(alloc.node_id.clone(), Consul),
    ];
    if reached_no_server(error) {
        states.extend([State::NoLeader(Consul), State::ServersApart(Consul)]);
    }
    states
}
