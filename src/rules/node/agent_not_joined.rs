use std::net::IpAddr;

use ipnet::IpNet;
use itertools::Itertools;

use crate::model::agent::{Sign, Suspect, connected_suspect, evidence, outsiders, suspects};
use crate::model::quorum::{Quorum, consul_agent, quorums};
use crate::model::settings::AgentSettings;
use crate::rules::agent::fixes::with_next_step;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::consul::Node;
use crate::snapshot::endpoints::local;
use crate::snapshot::host::{Host, LocalAgent};

pub const RULE: Rule = Rule {
    id: "agent-not-joined",
    title: "A Nomad server or a Consul agent has not joined its cluster",
    fault: "The agent runs, and its `retry_join` names a member of the cluster, but the cluster \
        does not list the agent. Or a server on this host knows no other member and has no \
        leader. Or the Consul client that nclu talks to knows no server. Or a Consul agent has \
        written its node to the catalog, but is not in the servers' LAN gossip pool.",
    not_a_fault: "An agent that has just started. An agent that names no member of this cluster. A \
        Nomad client, which `client-not-registered` reports. An external node in Consul's catalog.",
    fix: "Run nclu as root on the agent's machine, so that nclu can read the agent's log. If \
        the machine of a catalog node is gone, remove the node with `PUT /v1/catalog/deregister`.",
    check: |cluster| for_each::cluster(cluster, check),
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let host = cluster.get(local::host())?;
    let mut faults = for_each::of(quorums(cluster), |quorum| {
        let agents = host.agents.iter().filter(|agent| agent.product == quorum.product);
        let unlisted = for_each::of(agents, |agent| check_listed(&quorum, host, agent))?;
        Ok(unlisted.into_iter().chain(check_alone(&quorum)))
    })?;
    faults.extend(check_knows_servers(cluster));
    if consul_agent(cluster).is_some() {
        let outsiders = cluster.if_recorded(|| outsiders(cluster)).unwrap_or_default();
        faults.extend(outsiders.iter().map(|node| outsider(cluster, node)));
        faults = faults.into_iter().unique_by(|fault| fault.subjects[0].clone()).collect();
    }
    Ok(faults)
}

fn join_keys(product: Product) -> &'static [&'static str] {
    match product {
        Product::Nomad => &["server.server_join.retry_join", "server.retry_join"],
        _ => &["retry_join", "start_join"],
    }
}

/// For an agent other than the one that nclu talks to, which always lists itself.
fn check_listed(quorum: &Quorum, host: &Host, agent: &LocalAgent) -> Seen<Option<Fault>> {
    let settings = AgentSettings::of_files(&host.name, agent);
    let is_on = |key| settings.value(key).is_some_and(|value| *value == true);
    // In a container, the agent has other addresses and another name than this host.
    let runs_here = agent.process.as_ref().is_some_and(|process| !process.in_container);
    let gossips = agent.product == Product::Consul || is_on("server.enabled");
    let targets = join_keys(agent.product).iter().filter_map(|key| settings.value(key)?.as_array());
    let targets: Vec<_> =
        targets.flatten().filter_map(|it| it.as_str()?.split(':').next()).collect();
    if !runs_here || !gossips || targets.is_empty() || !settings.is_complete() {
        return Ok(None);
    }
    let name = settings.text("name").or(settings.text("node_name")).unwrap_or(&host.name);
    let members = quorum.members()?;
    let is_listed = members.iter().any(|member| {
        member.name.eq_ignore_ascii_case(name)
            || host.addresses.iter().any(|own| member.ip.parse() == Ok(own.ip))
    });
    if is_listed || !members.iter().any(|member| targets.contains(&member.ip)) {
        return Ok(None);
    }
    if agent.product == Product::Consul {
        quorum.cluster.consul()?.sees_all_nodes()?;
    }
    let local = suspects(quorum.cluster)?.into_iter().find(|it| std::ptr::eq(it.agent, agent));
    let fault = not_joined(quorum.cluster, agent.product, name, "", local.as_ref())
        .cause_not_found("the cluster does not list the agent", ["a wrong address to join"])
        .seen(quorum.source("/v1/agent/members"), format!("no member has the name {name}"));
    Ok(Some(fault))
}

fn check_alone(quorum: &Quorum) -> Option<Fault> {
    let (cluster, product) = (quorum.cluster, quorum.product);
    let server = connected_suspect(cluster, product).filter(|it| it.has(Sign::Alone))?;
    if quorum.has_leader || quorum.members().ok()?.len() > 1 {
        return None;
    }
    let fault = not_joined(cluster, product, &server.name, "", Some(&server))
        .cause_not_found("the server knows no other member", ["a server that does not answer"])
        .seen(quorum.source("/v1/agent/members"), "the server lists only itself")
        .caused_by([State::NoLeader(product)]);
    Some(fault)
}

fn check_knows_servers(cluster: &Cluster) -> Option<Fault> {
    let local = connected_suspect(cluster, Product::Consul);
    let is_in_use = cluster.snapshot.connection.consul_named || cluster.uses_consul();
    let (name, address, source, seen) =
        match (local.is_some() || is_in_use).then(|| cluster.get(consul::agent()))? {
            Ok(agent) => {
                agent.stats.consul.known_servers.as_ref().filter(|known| *known == "0")?;
                let (name, address) = (&agent.config.node_name, &agent.debug_config.advertise_addr);
                (name.as_str(), address.as_str(), consul::agent().to_string(), "known_servers is 0")
            }
            Err(_) if cluster.consul_cannot_check_tokens() => {
                let url = &cluster.snapshot.connection.consul;
                let host = url.split('/').nth(2).and_then(|it| it.rsplit_once(':')).unzip().0;
                let name = local.as_ref().map(|it| it.name.as_str()).or(host).unwrap_or(url);
                (name, "", consul::leader().to_string(), "No known Consul servers")
            }
            Err(_) => return None,
        };
    let fault = not_joined(cluster, Product::Consul, name, address, local.as_ref())
        .also([Subject::cluster(Product::Consul)])
        .seen(source, seen)
        .explains([State::NoLeader(Product::Consul)]);
    let by_log = local.iter().flat_map(Suspect::ruled_out);
    let ruled_out = by_log.chain(["an agent that is down"]).collect_vec();
    let explained = local.as_ref().and_then(|local| {
        let fault = || fault.clone().without_fix();
        names_no_server(local, fault()).or_else(|| rejects_servers(cluster, local, fault()))
    });
    Some(explained.unwrap_or_else(|| fault.cause_not_found("the agent knows no server", ruled_out)))
}

fn names_no_server(agent: &Suspect, fault: Fault) -> Option<Fault> {
    let is_unset = agent.config.join_keys().iter().all(|key| agent.config.get(key).is_none());
    (agent.is_complete() && is_unset).then(|| {
        let edit = agent.steps().ask_for_server("retry_join");
        let fault = fault.cause("the agent's configuration has no retry_join");
        fault.fix_and_restart(agent, "list the servers in retry_join", [edit])
    })
}

fn rejects_servers<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>, fault: Fault) -> Option<Fault> {
    const KEY: &str = "serf_lan_allowed_cidrs";
    let written = agent.config.get(KEY)?.value.as_array().filter(|list| !list.is_empty())?;
    let allowed = written.iter().map(|it| it.as_str()?.parse().ok());
    let allowed: Vec<IpNet> = allowed.collect::<Option<_>>()?;
    let targets = agent.configured_targets();
    let servers = targets.iter().filter_map(|it| agent.attempt(cluster, it)?.ip).collect_vec();
    if servers.is_empty() || servers.iter().any(|ip| allowed.iter().any(|net| net.contains(ip))) {
        return None;
    }
    let own = agent.host.addresses.iter().flat_map(|it| IpNet::new(it.ip, it.prefix)).collect_vec();
    let network =
        |ip: &IpAddr| own.iter().find(|it| it.contains(ip)).map_or((*ip).into(), IpNet::trunc);
    let missing = servers.iter().map(network).unique().collect_vec();
    let edit =
        agent.steps().set(KEY, allowed.iter().chain(&missing).map(IpNet::to_string).collect_vec());
    let text = format!("add {} to {KEY}, with the network of every other member", list(&missing));
    let fault = fault
        .cause(format!(
            "{KEY} allows only {}, so the agent rejects the gossip of {}",
            list(&allowed),
            list(&servers)
        ))
        .written_in(agent, [KEY]);
    Some(fault.fix_and_restart(agent, text, [edit]))
}

fn outsider(cluster: &Cluster, node: &Node) -> Fault {
    let Node { name, address, .. } = node;
    let suspects = suspects(cluster).unwrap_or_default();
    let local = suspects.iter().find(|it| it.product() == Product::Consul && it.name == *name);
    let entry = evidence(cluster, || consul::node(name, "")).ok().flatten();
    let services = entry.iter().flat_map(|entry| entry.services.values());
    not_joined(cluster, Product::Consul, name, address, local)
        .also(services.map(|service| Subject::service(&service.name)).unique())
        .cause_not_found(
            "the agent writes to the catalog, but is not in the servers' gossip pool. So \
             its services stay in the catalog as they are, even if the agent dies",
            ["an external node", "a member that has failed"],
        )
        .with(entry, |fault, _| {
            fault.seen(consul::nodes(""), format!("the catalog has the node {name} ({address})"))
        })
        .seen(consul::members(), format!("the servers' LAN pool does not have {name}"))
}

/// `local` is `None` for an agent on another host. Its `address` tells it from another agent with
/// the same name.
fn not_joined(
    cluster: &Cluster,
    product: Product,
    name: &str,
    address: &str,
    local: Option<&Suspect>,
) -> Fault {
    let place = if local.is_some() { " on this host" } else { "" };
    let fault = Fault::error(
        Subject::node(name).part(product.program()),
        format!("the {product} agent {name}{place} is not in its cluster"),
    )
    .with(local, |fault, local| fault.written_in(local, join_keys(product)))
    .note_while(local.is_some_and(|local| local.is_fresh(cluster)))
    .explains([State::AgentMissing(product, name.to_owned())]);
    with_next_step(fault, local, name, address)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: nclu talks to another server, which does not list the server on this host.
    fn unlisted() -> Fixture {
        Fixture::recorded("raft-1")
            .edit("nomad /v1/agent/self", |agent| agent["ServerId"] = "other".into())
            .edit("nomad /v1/agent/members", |pool| {
                let members = pool["Members"].as_array_mut().unwrap();
                members.retain(|it| it["Name"] != "server-1.global")
            })
    }

    #[test]
    fn a_server_that_names_members_must_be_listed() {
        assert!(unlisted().later(60).fires(&RULE, &["server-1", "server.hcl:"]).is_problem());
        Fixture::recorded("raft-1").silent(&RULE);
    }

    /// Edited: the server has met no other server.
    #[test]
    fn a_server_without_a_leader_must_know_another_member() {
        let joined = Fixture::recorded("joining-servers-8");
        assert!(joined.faults(&RULE).is_empty());
        joined
            .edit("nomad /v1/agent/members", |pool| {
                pool["Members"].as_array_mut().unwrap().retain(|it| it["Name"] == "server-2.global")
            })
            .fires(&RULE, &["server-2", "no other member"]);
    }

    #[test]
    fn a_server_of_another_cluster_is_no_fault() {
        let other = json!([{"Name": "other", "Addr": "10.9.0.1", "Status": "alive"}]);
        unlisted()
            .edit("nomad /v1/agent/members", |it| it["Members"] = other.clone())
            .silent(&RULE);
    }

    /// Edited: the Consul agent is a client that knows this many servers.
    #[test]
    fn a_consul_client_must_know_a_server() {
        let knowing = |servers: &str| {
            Fixture::recorded("dead-node-1").later(60).edit("consul /v1/agent/self", |agent| {
                agent["Stats"]["consul"]["known_servers"] = servers.into()
            })
        };
        assert!(knowing("0").fires(&RULE, &["has no retry_join"]).is_problem());
        knowing("1").silent(&RULE);
    }

    /// Edited: the catalog has another node with this meta and these checks.
    fn with_node(meta: serde_json::Value, checks: &[(&str, &str)]) -> Fixture {
        let node = json!({"ID": "1", "Node": "db-1", "Address": "10.0.0.9", "Meta": meta});
        Fixture::recorded("consul-alone-1")
            .edit("consul /v1/catalog/nodes", |it| it.as_array_mut().unwrap().push(node.clone()))
            .answer(
                consul::node_checks("db-1"),
                checks.iter().map(|(id, kind)| json!({"CheckID": id, "Type": kind})).collect(),
            )
    }

    #[test]
    fn a_node_that_an_agent_has_written_must_have_a_gossip_check() {
        let of_agent = json!({"consul-network-segment": ""});
        with_node(of_agent.clone(), &[("disk", "script")]).fires(&RULE, &["on db-1 (10.0.0.9)"]);
        with_node(of_agent.clone(), &[("serfHealth", "")]).silent(&RULE);
        with_node(of_agent, &[("written-by-a-monitor", "")]).silent(&RULE);
        with_node(json!({"external-node": "true"}), &[]).silent(&RULE);
    }

    /// Edited: the client's pool has the servers under their names in the WAN pool.
    #[test]
    fn a_client_must_be_in_the_pool_that_has_the_servers_of_the_catalog() {
        let in_wan =
            Fixture::recorded("consul-alone-1").edit_each("consul /v1/agent/members", |it| {
                if it["Tags"]["role"] == "consul" {
                    it["Name"] = format!("{}.dc1", it["Name"].as_str().unwrap()).into();
                }
            });
        in_wan.fires(&RULE, &["LAN pool does not have app-1"]);
    }

    /// Edited: the agent's files allow the server's network, or the agent has a leader.
    #[test]
    fn with_acls_an_agent_without_a_server_denies_a_good_token() {
        let rejecting = Fixture::recorded("joining-consul-leftovers-3");
        rejecting.fires(&RULE, &["allows only 10.0.1.0/24", "add 10.0.0.0/24"]);
        rejecting
            .clone()
            .with_file("/etc/consul.d/z.hcl", "serf_lan_allowed_cidrs = [\"10.0.0.0/8\"]")
            .fires(&RULE, &["knows no server"]);
        let with_leader = rejecting.answer(consul::leader(), json!("\"10.0.0.2:8300\""));
        assert!(!with_leader.ask(|cluster| cluster.consul_cannot_check_tokens()));
    }
}
