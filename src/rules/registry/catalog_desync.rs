use std::collections::BTreeMap;

use itertools::Itertools;

use super::sync_failure::{Change, agent_of, with_cause};
use crate::model::registry::Pairing;
use crate::rules::prelude::*;
use crate::snapshot::consul::{NodeServices, Service};

pub const RULE: Rule = Rule {
    id: "consul-catalog-desync",
    title: "A Consul agent and the catalog have different services",
    fault: "An agent accepts a registration at once, and syncs it to the servers later. The sync \
        fails if the servers refuse the agent's token, if another node ID has the agent's name, or \
        if the agent knows no server. The service then looks fine on the agent, but nobody else \
        can see the service. In the same way, a service that the agent has removed stays in the \
        catalog.",
    not_a_fault: "An agent that does not list the services of other nodes. `/v1/agent/services` \
        lists only the agent's own services, so on a server it shows little more than Nomad. A \
        delay of a few seconds.",
    fix: "Give the agent a token with `node:write` on its own node, or remove the stale node that \
        has the agent's name. The agent's log shows what was refused.",
    check: |cluster| for_each::whole_cluster(cluster, check),
};

/// The most nodes with unregistered allocations whose Consul agent nclu connects to.
const MAX_AGENTS_READ: usize = 3;

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let local_consul = cluster.consul()?;
    // An agent lists the services of the default namespace.
    local_consul.require_namespace("default")?;
    let (own, pairing) = (&local_consul.agent()?.config.node_name, Pairing::of(cluster)?);
    let suspects =
        all_seen(pairing.unlisted.iter().take(MAX_AGENTS_READ).map(|id| cluster.node(id)))?;
    let names = suspects.iter().filter_map(|node| node.consul_name()).chain([own.as_str()]);
    for_each::of(names.unique(), |name| {
        // An agent that is not in the catalog counts as down, which is another fault.
        let Some(catalog) = cluster.find(consul::node(name, ""))? else { return Ok(Vec::new()) };
        let url = local_consul.url_of(&catalog.node)?;
        let url = url.as_deref();
        let on_agent = cluster.get(consul::agent_services().at(url))?;
        let (fresh, settled) = unsynced(cluster, on_agent, catalog)?;
        let is_fresh = settled.is_empty();
        let unsynced = if is_fresh { fresh } else { settled };
        let leftovers = leftovers(cluster, on_agent, catalog)?;
        if unsynced.is_empty() && leftovers.is_empty() {
            return Ok(Vec::new());
        }
        // Some Consul versions filter a node's services by ID, even for a token that may read them.
        local_consul.sees_all_services()?;
        let Some(agent) = agent_of(cluster, &catalog.node, url)? else { return Ok(Vec::new()) };
        let diagnosed = |fault, change| with_cause(fault, cluster, (&catalog.node, agent), change);
        let clients = suspects.iter().filter(|node| node.consul_name() == Some(name));
        let missing = (!unsynced.is_empty()).then(|| {
            let fault = diagnosed(missing(name, url, &unsynced), Change::Registration(&unsynced));
            let may_sync = is_fresh && !fault.is_permanent;
            let states = clients.map(|node| State::ConsulUnusable(node.id.clone()));
            fault.note_while(may_sync).explains(states)
        });
        let stale = (!leftovers.is_empty())
            .then(|| diagnosed(stale(name, url, &leftovers), Change::Removal(&leftovers)));
        Ok(missing.into_iter().chain(stale).collect())
    })
}

/// The catalog's entries that the agent has removed. The leader registers the `consul` service.
fn leftovers<'a>(
    cluster: &Cluster,
    on_agent: &BTreeMap<String, Service>,
    catalog: &'a NodeServices,
) -> Seen<Vec<&'a Service>> {
    let mut leftovers = Vec::new();
    for service in catalog.services.values().filter(|service| !on_agent.contains_key(&service.id)) {
        let is_settled = match service.alloc_id() {
            None => service.id != "consul" && !service.is_nomad_agent(),
            Some(id) => (cluster.alloc(id)?)
                .is_some_and(|alloc| alloc.has_ended() && !cluster.is_fresh(alloc.modify_time)),
        };
        leftovers.extend(is_settled.then_some(service));
    }
    Ok(leftovers)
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

fn missing(name: &str, url: Option<&str>, unsynced: &[&Service]) -> Fault {
    let services = unsynced.iter().map(|service| &service.name).unique().collect_vec();
    let summary = format!(
        "the catalog is missing {}, which the Consul agent on {name} has registered",
        list(&services)
    );
    Fault::error(Subject::node(name), summary)
        .also(services.iter().map(|service| Subject::service(service)))
        .seen(consul::agent_services().at(url), format!("lists {}", list(&services)))
        .seen(consul::node(name, ""), format!("does not list {}", list(&services)))
}

fn stale(name: &str, url: Option<&str>, leftovers: &[&Service]) -> Fault {
    let services = leftovers.iter().map(|service| &service.name).unique().collect_vec();
    let ids = list(leftovers.iter().map(|service| &service.id));
    let summary = format!(
        "the catalog still lists {}, which the Consul agent on {name} does not have",
        list(&services)
    );
    Fault::warning(Subject::node(name).part("removed"), summary)
        .also(services.iter().map(|service| Subject::service(service)))
        .seen(consul::node(name, ""), format!("lists {ids}"))
        .seen(consul::agent_services().at(url), "does not list these IDs")
        .explains([State::CatalogStale(name.to_owned())])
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

    /// Edited: the agent has removed the service, and the catalog still has it.
    #[test]
    fn from_consul_1_15_an_entry_that_only_the_catalog_has_points_at_the_agent_token() {
        let service = serde_json::json!({"ID": "legacy-db", "Service": "legacy-db"});
        let stale = Fixture::recorded("consul-catalog-desync-1")
            .edit("consul /v1/agent/services", |all| {
                drop(all.as_object_mut().unwrap().remove("legacy-db"))
            })
            .edit("consul /v1/catalog/node/", |it| it["Services"]["legacy-db"] = service.clone());
        stale.fires(&RULE, &["still lists legacy-db", "service:write", "register -id=legacy-db"]);
        stale
            .edit("consul /v1/agent/self", |agent| agent["Config"]["Version"] = "1.15.0".into())
            .fires(&RULE, &["acl.tokens.agent", "-node-identity node-1:dc1"]);
    }

    /// Edited: a file of the agent defines the service.
    #[test]
    fn a_service_in_a_file_may_have_no_token() {
        let defined = |token: &str| {
            let text = format!("service {{\n  name = \"legacy-db\"\n  {token}\n}}");
            Fixture::recorded("consul-catalog-desync-1").with_file("/etc/consul.d/db.hcl", &text)
        };
        defined("").fires(&RULE, &["no token is set", "db.hcl:1", "token = \"<SECRET_ID>\""]);
        defined("token = \"a\"").fires(&RULE, &["the token that registered the service"]);
    }
}
