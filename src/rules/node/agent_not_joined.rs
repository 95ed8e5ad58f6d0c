use crate::model::config::{Identity, Local, local_agents};
use crate::model::quorum::{Quorum, quorums};
use crate::model::settings::AgentSettings;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::endpoints::local;
use crate::snapshot::host::{Host, LocalAgent};

pub const RULE: Rule = Rule {
    id: "agent-not-joined",
    title: "A Nomad server or Consul agent on this host has not joined its cluster",
    fault: "The agent runs, and its `retry_join` names a member of the cluster, but the cluster \
        does not list the agent. Or the Consul client on this host knows no server.",
    not_a_fault: "An agent that has just started. An agent that names no member of this cluster. A \
        Nomad client, which `client-not-registered` reports.",
    fix: "Read the agent's log. Compare its gossip key and datacenter with those of the cluster, \
        and open the gossip port for TCP and UDP.",
    check: |cluster| for_each::cluster(cluster, check),
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let host = cluster.get(local::host())?;
    let mut faults = for_each::of(quorums(cluster), |quorum| {
        let agents = host.agents.iter().filter(|agent| agent.product == quorum.product);
        for_each::of(agents, |agent| check_listed(&quorum, host, agent))
    })?;
    faults.extend(local_agents(cluster)?.iter().filter_map(|it| check_knows_servers(cluster, it)));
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
    let fault = not_joined(quorum.cluster, host, agent, name)
        .cause_not_found("the cluster does not list the agent", ["a wrong address to join"])
        .seen(quorum.source("/v1/agent/members"), format!("no member has the name {name}"));
    Ok(Some(fault))
}

fn check_knows_servers(cluster: &Cluster, local: &Local) -> Option<Fault> {
    let Identity::ConnectedConsul(agent) = local.identity else { return None };
    agent.stats.consul.known_servers.as_ref().filter(|known| *known == "0")?;
    let names_none = local.is_complete()
        && join_keys(Product::Consul).iter().all(|key| local.config.get(key).is_none());
    let fault = not_joined(cluster, local.host, local.agent, &agent.config.node_name)
        .also([Subject::cluster(Product::Consul)])
        .seen(consul::agent(), "known_servers is 0")
        .explains([State::NoLeader(Product::Consul)]);
    Some(match names_none {
        true => fault
            .cause("the agent's configuration has no retry_join")
            .fix(Risk::MayInterrupt, "list the servers in retry_join, and restart the agent"),
        false => fault.cause_not_found("the agent knows no server", [""; 0]),
    })
}

fn not_joined(cluster: &Cluster, host: &Host, agent: &LocalAgent, name: &str) -> Fault {
    let product = agent.product;
    let started = agent.process.as_ref().and_then(|process| process.started);
    let age = started.map(|started| host.age(started, cluster.snapshot));
    Fault::error(
        Subject::node(name).part(product.program()),
        format!("the {product} agent {name} on this host is not in its cluster"),
    )
    .set_by(&AgentSettings::of_files(name, agent), join_keys(product))
    .fix(Risk::Safe, "read the agent's log, which says why each attempt to join fails")
    .command([product.program(), "monitor"])
    .note_while(age.is_some_and(|age| age < cluster.scope.settle))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: nclu talks to a server that does not list the server on this host.
    fn unlisted() -> Fixture {
        Fixture::recorded("raft-1").edit("nomad /v1/agent/members", |pool| {
            pool["Members"].as_array_mut().unwrap().retain(|it| it["Name"] != "server-1.global")
        })
    }

    #[test]
    fn a_server_that_names_members_must_be_listed() {
        assert!(unlisted().later(60).fires(&RULE, &["server-1", "server.hcl:"]).is_problem());
        Fixture::recorded("raft-1").silent(&RULE);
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
}
