//! Agent settings in a fault: the line that sets one, and the block to write.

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

/// `tls { grpc { verify_incoming = false } }` for `tls.grpc`. The agents refuse dotted keys.
pub fn block(path: &str, settings: &str) -> String {
    path.rsplit('.').fold(settings.to_owned(), |inner, name| format!("{name} {{ {inner} }}"))
}

/// A step of a fix. Consul refuses a file that has the same block twice.
pub fn write_in_consul(place: &str, path: &str, settings: &str) -> String {
    let outer = path.split('.').next().unwrap_or(path);
    let block = block(path, settings);
    format!(
        "in Consul's config on {place}, write this, or merge it into the {outer} block: {block}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::config::read_alone;
    use crate::parse::agent::parse;
    use crate::snapshot::Product;

    #[test]
    fn a_printed_block_sets_its_keys() {
        for (path, settings, key) in [
            ("ports", "grpc = 8502, grpc_tls = -1", "ports.grpc_tls"),
            ("tls.grpc", "verify_incoming = false", "tls.grpc.verify_incoming"),
            ("acl.tokens", "dns = \"SECRET_ID\"", "acl.tokens.dns"),
        ] {
            let document = parse("consul.hcl", &block(path, settings)).unwrap();
            let config = read_alone(Product::Consul, &document);
            assert!(config.get(key).is_some() && config.unknown_keys.is_empty(), "{key}");
        }
    }
}
