//! A client that the servers do not know may still have registered itself in Consul. That is the
//! only trace of the client that can be seen from another host.

use std::collections::HashSet;

use super::{Client, unregistered_fault};
use crate::model::agent::evidence;
use crate::model::settings::AgentSettings;
use crate::rules::node::agent_identity_differs::with_new_id;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::consul::Instance;
use crate::snapshot::endpoints::local;
use crate::text::prose::socket;

const SERVICE: &str = "nomad-client";
/// In a larger cluster, the list of clients costs more than this check is worth in every run.
const MAX_NODES: usize = 500;
const MAX_CLIENTS_READ: usize = 3;

pub fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let is_in_use = cluster.snapshot.connection.consul_named
        || cluster.without_gaps(|| Ok(cluster.uses_consul())) == Some(true);
    if !cluster.scope.has_agents() || cluster.is_cut_off() || !is_in_use {
        return Ok(Vec::new());
    }
    let (nodes, _) = (cluster.nodes()?, cluster.consul()?);
    let read = || evidence(cluster, || consul::instances(SERVICE, "")).ok().flatten();
    let listed = (nodes.len() <= MAX_NODES).then(read).flatten().into_iter().flatten();
    let known: HashSet<_> = nodes.iter().flat_map(|node| [&*node.address, &node.name]).collect();
    // The agents on this host have checks of their own, with more evidence.
    let own = cluster.without_gaps(|| cluster.get(local::host())).map(|host| &host.addresses);
    let is_own = |ip: &str| own.into_iter().flatten().any(|own| ip.parse() == Ok(own.ip));
    let unknown = listed.filter(|it| {
        let is_known = known.contains(it.address()) || known.contains(it.node.name.as_str());
        it.is_passing() && !is_known && !is_own(it.address())
    });
    for_each::of(unknown.take(MAX_CLIENTS_READ), |instance| check_client(cluster, instance))
}

fn check_client(cluster: &Cluster, instance: &Instance) -> Seen<Option<Fault>> {
    let (name, address) = (&instance.node.name, socket(instance.address(), instance.service.port));
    let (source, seen) =
        (consul::instances(SERVICE, ""), format!("Consul lists a client at {address}"));
    let uses_https = cluster.agent().is_ok_and(|agent| agent.config.tls.http);
    let url = format!("http{}://{address}", if uses_https { "s" } else { "" });
    let Ok(agent) = cluster.if_recorded(|| cluster.get(nomad::agent().at(Some(&url)))) else {
        // The client may be new, or belong to another Nomad cluster that shares Consul.
        let summary = format!("Nomad does not list the client that runs on {name}");
        let fault = Fault::note(Subject::node(name), summary)
            .likely()
            .cause_not_found(
                "the client is in Consul, and is not among Nomad's nodes",
                ["a client that has stopped"],
            )
            .seen(source, seen);
        return Ok(Some(fault.look_on(name, "")));
    };
    let Some(stats) = &agent.stats.client else { return Ok(None) };
    if let Some(listed) = cluster.node_stub(&stats.node_id)? {
        let summary = format!("the cluster lists the Nomad client on {name} as {}", listed.name);
        let fault = Fault::warning(Subject::node(name), summary)
            .likely()
            .cause(format!("{name} and {} have the same ID in the file client-id", listed.name))
            .seen(source, seen)
            .seen(
                nomad::nodes(),
                format!("the client's ID {} is at {}", listed.id, listed.address),
            );
        let has_own_address = agent.config.advertise_addrs.http == address;
        let steps = || AgentSteps::named(cluster, Product::Nomad, name);
        return Ok(has_own_address.then(|| with_new_id(cluster, fault, listed, &steps())));
    }
    let servers: Vec<_> = stats.known_servers.split(',').collect();
    let members = &cluster.get(nomad::members())?.members;
    let is_member =
        |server: &&str| members.iter().any(|it| server.split(':').next() == Some(&it.addr));
    if !servers.iter().any(is_member) {
        return Ok(None);
    }
    let settings = AgentSettings::of_answer(name, agent);
    let client = Client { name, servers, settings, was_registered: false, local: None };
    let server = cluster.agent().ok().filter(|agent| agent.config.server.enabled);
    let age = stats.last_heartbeat.parse().unwrap_or_default();
    let fault = unregistered_fault(cluster, &client, "is not registered in the cluster", server);
    Ok(Some(fault.seen(source, seen).note_while(cluster.scope.settle > age)))
}

#[cfg(test)]
mod tests {
    use super::super::RULE;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_client_that_only_consul_lists_is_named_from_a_laptop() {
        let recorded = Fixture::recorded("joining-from-afar-2");
        assert!(recorded.fires(&RULE, &["worker-1", "region is west"]).is_problem());
        // Edited: the client names the server of another cluster.
        recorded
            .edit("nomad http://", |it| it["stats"]["client"]["known_servers"] = "10.9.0.1".into())
            .silent(&RULE);
    }
}
