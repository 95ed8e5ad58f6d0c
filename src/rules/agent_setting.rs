//! Agent settings in a fault: the line that sets one.

use crate::model::config::{Identity, Local, local_agents};
use crate::rules::prelude::*;

/// Adds the line that sets `key`, if this node's Nomad client runs on this host.
pub fn in_nomad_file(fault: Fault, cluster: &Cluster, node_id: &str, key: &str) -> Fault {
    in_file(fault, cluster, key, |local| local.node_id() == Some(node_id))
}

/// Adds the line that sets `key`, if the Consul agent with this name runs on this host.
pub fn in_consul_file(fault: Fault, cluster: &Cluster, name: &str, key: &str) -> Fault {
    in_file(fault, cluster, key, |local| match local.identity {
        Identity::ConnectedConsul(agent) => agent.config.node_name == name,
        _ => false,
    })
}

fn in_file(fault: Fault, cluster: &Cluster, key: &str, is_agent: impl Fn(&Local) -> bool) -> Fault {
    let locals = cluster.optionally(|| local_agents(cluster)).unwrap_or_default();
    let local = locals.into_iter().find(is_agent);
    let Some((local, setting)) = local.as_ref().and_then(|it| Some((it, it.config.get(key)?)))
    else {
        return fault;
    };
    match setting.is_flag() {
        true => fault.seen(&setting.at.file, format!("this flag sets {key}")),
        // A file that changed later may not hold the running value.
        false if local.agent.started_with(&setting.at.file) => {
            fault.at(&setting.at, format!("{key} is set here"))
        }
        false => fault,
    }
}
