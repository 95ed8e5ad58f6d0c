//! The sockets of a node, which nclu can see only from the node itself.

use std::rc::Rc;

use crate::facts::Cluster;
use crate::model::config::{Local, local_agents};
use crate::snapshot::endpoints::local;
use crate::snapshot::host::sockets::Sockets;

/// The IDs of the nodes whose clients are shown to run on this host.
pub fn local_nodes(cluster: &Cluster) -> Rc<Vec<String>> {
    let ids = || {
        let agents = cluster.without_gaps(|| local_agents(cluster)).unwrap_or_default();
        Ok(agents.iter().filter_map(Local::node_id).map(String::from).collect())
    };
    cluster.cached("the nodes on this host", ids).unwrap_or_default()
}

/// Call this only for a suspect. Sockets that are out of reach are not listed as not checked.
pub fn sockets_on<'s>(cluster: &Cluster<'s>, node_id: &str) -> Option<&'s Sockets> {
    let is_local = local_nodes(cluster).iter().any(|id| id == node_id);
    is_local.then(|| cluster.without_gaps(|| cluster.get(local::sockets())))?
}
