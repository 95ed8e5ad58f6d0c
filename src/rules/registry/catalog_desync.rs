use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::registry::Pairing;
use crate::rules::prelude::*;
use crate::snapshot::consul::{NodeServices, Service};

pub const RULE: Rule = Rule {
    id: "consul-catalog-desync",
    title: "A Consul agent has services that are missing from the catalog",
    fault: "An agent accepts a registration at once, and syncs it to the servers later. The sync \
        fails if the servers refuse the agent's token, if another node ID has the agent's name, or \
        if the agent knows no server. The service then looks fine on the agent, but nobody else \
        can see the service.",
    not_a_fault: "An agent that does not list the services of other nodes. `/v1/agent/services` \
        lists only the agent's own services, so on a server it shows little more than Nomad. A \
        delay of a few seconds.",
    fix: "Give the agent a token with `node:write` on its own node, or remove the stale node that \
        has the agent's name. The agent's log shows what was refused.",
    check: |cluster| for_each::cluster(cluster, check),
};

/// The most nodes with unregistered allocations whose Consul agent nclu connects to.
const MAX_AGENTS_READ: usize = 3;

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let local_consul = cluster.consul()?;
    let (own, pairing) = (&local_consul.agent()?.config.node_name, Pairing::of(cluster)?);
    let suspects =
        all_seen(pairing.unlisted.iter().take(MAX_AGENTS_READ).map(|id| cluster.node(id)))?;
    let names = suspects.iter().filter_map(|node| node.consul_name()).chain([own.as_str()]);
    for_each::of(names.unique(), |name| {
        // An agent that is not in the catalog counts as down, which is another fault.
        let Some(catalog) = cluster.find(consul::node(name, ""))? else { return Ok(None) };
        let url = local_consul.url_of(&catalog.node)?;
        let on_agent = cluster.get(consul::agent_services().at(url.as_deref()))?;
        let (fresh, settled) = unsynced(cluster, on_agent, catalog)?;
        let is_fresh = settled.is_empty();
        let unsynced = if is_fresh { fresh } else { settled };
        if unsynced.is_empty() {
            return Ok(None);
        }
        // Some Consul versions filter a node's services by ID, even for a token that may read them.
        local_consul.sees_all_services()?;
        let clients = suspects.iter().filter(|node| node.consul_name() == Some(name));
        let states = clients.map(|node| State::ConsulUnusable(node.id.clone()));
        Ok(fault(cluster, catalog, url.as_deref(), &unsynced)?
            .map(|fault| fault.note_while(is_fresh).explains(states)))
    })
}

/// The agent's services that are not in the catalog: first the new services, then the rest.
fn unsynced<'a>(
    cluster: &Cluster,
    on_agent: &'a BTreeMap<String, Service>,
    catalog: &NodeServices,
) -> Seen<(Vec<&'a Service>, Vec<&'a Service>)> {
    let (mut fresh, mut settled) = (Vec::new(), Vec::new());
    for service in on_agent.values().filter(|service| !catalog.services.contains_key(&service.id)) {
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
    let summary = format!(
        "the catalog is missing {}, which the Consul agent on {name} has registered",
        list(&services)
    );
    let fault = Fault::error(Subject::node(name), summary)
        .also(services.iter().map(|service| Subject::service(service)))
        .seen(consul::agent_services().at(url), format!("lists {}", list(&services)))
        .seen(consul::node(name, ""), format!("does not list {}", list(&services)));
    let (own_id, listed_id) = (&agent.config.node_id, &catalog.node.id);
    Ok(Some(if agent.stats.consul.known_servers.as_deref() == Some("0") {
        fault
            .cause("the agent knows no Consul server")
            .seen(consul::agent().at(url), "known_servers is 0")
            .fix(Risk::Safe, "check the agent's retry_join, and ports 8300 and 8301 to the servers")
    } else if !listed_id.is_empty() && own_id != listed_id {
        fault
            .cause(
                "another node ID has the agent's name. This happens after the data directory is \
                 wiped or a machine is cloned",
            )
            .seen(
                consul::agent().at(url),
                format!(
                    "the agent's node ID is {own_id}, but {name} has node ID {listed_id} in the \
                     catalog"
                ),
            )
            .fix(
                Risk::MayInterrupt,
                "give the agent a unique name. If the old node is gone, remove the old node \
                 instead",
            )
            .command(["consul", "force-leave", "-prune", name])
    } else if agent.debug_config.acls_enabled {
        fault
            .likely()
            .cause("the servers refuse the agent's token, or the token that registered the service")
            .seen(consul::agent().at(url), "ACLs are enabled")
            .fix(
                Risk::Safe,
                format!(
                    "give node:write on {name} to acl.tokens.agent, and service:write to the token \
                     that registers the service. The agent's log shows which update is \"blocked \
                     by ACLs\""
                ),
            )
    } else {
        fault.cause("the agent's updates do not reach the servers, or are refused").fix(
            Risk::Safe,
            "search the agent's log for \"failed to sync\", and check port 8300 to the servers",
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
    fn a_node_id_conflict_is_named_as_the_cause() {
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
    fn a_server_without_the_workers_services_is_in_sync() {
        Fixture::recorded("address-loopback-1").silent(&RULE);
    }
}
