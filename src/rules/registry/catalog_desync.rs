use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::registry::Pairing;
use crate::rules::prelude::*;
use crate::snapshot::consul::{NodeServices, Service};

pub const RULE: Rule = Rule {
    id: "consul-catalog-desync",
    title: "A Consul agent has services that the catalog lacks",
    fault: "An agent accepts a registration at once and copies it to the servers later. If they refuse \
        its token, or another node ID holds its name, or it knows no server, the service looks fine on \
        the agent and exists for nobody else.",
    not_a_fault: "An agent that lacks other nodes' services: `/v1/agent/services` lists only its own, so \
        on a server it shows little but Nomad. A lag of seconds.",
    fix: "Give the agent a token with `node:write` on itself, or remove the stale node that holds its \
        name. The agent's log names the refusal.",
    check: |cluster| for_each::cluster(cluster, check),
};

/// How many nodes with unregistered allocations have their agent dialled.
const DIALLED: usize = 3;

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let ours = cluster.consul()?;
    let (own, pairing) = (&ours.agent()?.config.node_name, Pairing::of(cluster)?);
    let suspects = all_seen(pairing.unlisted.iter().take(DIALLED).map(|id| cluster.node(id)))?;
    let names = suspects.iter().filter_map(|node| node.consul_name()).chain([own.as_str()]);
    for_each::of(names.unique(), |name| {
        // An agent that is not in the catalog at all is down, as far as others can tell.
        let Some(catalog) = cluster.find(consul::node(name, ""))? else { return Ok(None) };
        let url = ours.url_of(&catalog.node)?;
        let held = cluster.get(consul::agent_services().at(url.as_deref()))?;
        let (fresh, settled) = unsynced(cluster, held, catalog)?;
        let is_fresh = settled.is_empty();
        let unsynced = if is_fresh { fresh } else { settled };
        if unsynced.is_empty() {
            return Ok(None);
        }
        // Some releases hide a node's services by their IDs, even from a token that may read them.
        ours.sees_all_services()?;
        let clients = suspects.iter().filter(|node| node.consul_name() == Some(name));
        let states = clients.map(|node| State::ConsulUnusable(node.id.clone()));
        Ok(fault(cluster, catalog, url.as_deref(), &unsynced)?
            .map(|fault| fault.note_while(is_fresh).explains(states)))
    })
}

/// What the agent holds and the catalog lacks: what has only just come, and the rest.
fn unsynced<'a>(
    cluster: &Cluster,
    held: &'a BTreeMap<String, Service>,
    catalog: &NodeServices,
) -> Seen<(Vec<&'a Service>, Vec<&'a Service>)> {
    let (mut fresh, mut settled) = (Vec::new(), Vec::new());
    for service in held.values().filter(|service| !catalog.services.contains_key(&service.id)) {
        let Some(id) = service.alloc_id() else {
            settled.extend((!service.is_nomad_agent()).then_some(service));
            continue;
        };
        match cluster.alloc(id)?.filter(|alloc| alloc.is_running()) {
            Some(alloc) if cluster.is_fresh(alloc.modify_time) => fresh.push(service),
            Some(_) => settled.push(service),
            None => {}
        }
    }
    Ok((fresh, settled))
}

fn fault(
    cluster: &Cluster,
    catalog: &NodeServices,
    url: Option<&str>,
    unsynced: &[&Service],
) -> Seen<Option<Fault>> {
    let name = &catalog.node.name;
    let agent = cluster.get(consul::agent().at(url))?;
    if agent.config.node_name != *name {
        return Ok(None);
    }
    let services = unsynced.iter().map(|service| &service.name).unique().collect_vec();
    let summary =
        format!("the Consul agent on {name} has {}, and the catalog does not", list(&services));
    let fault = Fault::error(Subject::node(name), summary)
        .also(services.iter().map(|service| Subject::service(service)))
        .seen(consul::agent_services().at(url), format!("lists {}", list(&services)))
        .seen(
            consul::node(name, ""),
            format!("lacks {}", if services.len() == 1 { "it" } else { "them" }),
        );
    let (own_id, listed_id) = (&agent.config.node_id, &catalog.node.id);
    Ok(Some(if agent.stats.consul.known_servers.as_deref() == Some("0") {
        fault
            .cause("the agent knows no Consul server")
            .seen(consul::agent().at(url), "known_servers is 0")
            .fix(Risk::Safe, "check the agent's retry_join, and ports 8300 and 8301 to the servers")
    } else if !listed_id.is_empty() && own_id != listed_id {
        fault
            .cause("another node ID holds the agent's name, as after its data folder was wiped or a machine was cloned")
            .seen(consul::agent().at(url), format!("its ID is {own_id}, and the catalog's {name} has {listed_id}"))
            .fix(Risk::MayInterrupt, "give the agent a name of its own, or remove the old node if it is gone")
            .command(["consul", "force-leave", "-prune", name])
    } else if agent.debug_config.acls_enabled {
        fault
            .likely()
            .cause("the servers refuse the agent's token, or the token with which the service was registered")
            .seen(consul::agent().at(url), "ACLs are on")
            .fix(Risk::Safe, format!("give acl.tokens.agent node:write on {name}, and the registering token service:write; the agent's log says which is \"blocked by ACLs\""))
    } else {
        fault.cause("the agent's updates do not reach the servers, or are refused").fix(
            Risk::Safe,
            "read the agent's log for \"failed to sync\", and check port 8300 to the servers",
        )
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_service_that_only_its_agent_has_was_refused_by_the_servers() {
        Fixture::recorded("consul-catalog-desync-1")
            .fires(&RULE, &["legacy-db", "node-1", "service:write"]);
    }

    /// Edited from a refused token.
    #[test]
    fn another_id_under_the_agents_name_is_the_cause_where_there_is_one() {
        let cloned = |node: &mut serde_json::Value| node["Node"]["ID"] = "other".into();
        Fixture::recorded("consul-catalog-desync-1")
            .edit("consul /v1/catalog/node/", cloned)
            .fires(&RULE, &["another node ID"]);
    }

    /// Edited: the node's entries are taken out of the catalog.
    #[test]
    fn the_entry_of_an_allocation_that_has_just_started_is_a_note() {
        let mut lagging = Fixture::recorded("dev-agents-1")
            .edit("consul /v1/catalog/node/", |node| {
                node["Services"]
                    .as_object_mut()
                    .unwrap()
                    .retain(|id, _| !id.starts_with("_nomad-task"))
            })
            .later(60);
        assert_eq!(lagging.fires(&RULE, &[]).severity, Severity::Error);
        lagging.scope.settle = jiff::SignedDuration::from_hours(1);
        assert_eq!(lagging.fires(&RULE, &[]).severity, Severity::Note);
    }

    #[test]
    fn a_server_that_lacks_the_workers_services_is_in_step() {
        Fixture::recorded("address-loopback-1").silent(&RULE);
    }
}
