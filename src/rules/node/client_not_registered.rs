use jiff::SignedDuration;

use crate::model::config;
use crate::model::config::local_agents;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::endpoints::local;

pub const RULE: Rule = Rule {
    id: "client-not-registered",
    title: "A client agent cannot reach any server",
    fault: "The agent reports itself as healthy, but no server responds to it. Either `servers` \
        has a wrong address or port, a firewall blocks the connection, or the region differs. The \
        servers do not know about this client. nclu finds the fault only when it runs on the \
        client's machine or talks to the client agent.",
    not_a_fault: "An agent that has just started.",
    fix: "Use the servers' RPC port (4647 by default), and open that port. Use the same region and \
        TLS settings as the servers.",
    check: |cluster| {
        for_each::of([check_connected_agent, check_local_agents], |check| check(cluster))
    },
};

const RPC_PORT: &str = "4647";

fn check_connected_agent(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let agent = cluster.agent()?;
    let Some(stats) = agent.stats.client.as_ref().filter(|_| cluster.is_cut_off()) else {
        return Ok(Vec::new());
    };
    let heartbeat_age = stats.last_heartbeat.parse::<SignedDuration>().unwrap_or_default();
    let known: Vec<_> =
        stats.known_servers.split(',').filter(|server| !server.is_empty()).collect();
    let servers = if known.is_empty() {
        agent.config.client.servers.iter().map(String::as_str).collect()
    } else {
        known
    };
    let name = [&agent.config.node_name, &agent.member.name, &agent.config.advertise_addrs.http]
        .into_iter()
        .find(|name| !name.is_empty());
    let name = name.map_or("", String::as_str);
    let state = if stats.heartbeat_ttl == "0s" {
        "has never registered with a server"
    } else {
        "has lost contact with its servers"
    };
    let fault = unregistered_fault(name, state, &servers)
        .also([Subject::cluster(Product::Nomad)])
        .seen(
            nomad::agent(),
            format!(
                "no heartbeat for {}; region {}; servers: {}",
                duration(heartbeat_age),
                agent.config.region,
                list(&servers)
            ),
        )
        .note_while(heartbeat_age < cluster.scope.settle)
        .caused_by([
            State::CertificateRefused(Product::Nomad),
            State::setting_missing(&stats.node_id, "client.servers"),
        ]);
    Ok(vec![fault])
}

/// For when nclu runs on the client's machine, and NOMAD_ADDR points to a server.
fn check_local_agents(cluster: &Cluster) -> Seen<Vec<Fault>> {
    if cluster.scope.is_about_jobs() || cluster.is_cut_off() {
        return Ok(Vec::new());
    }
    let host = cluster.get(local::host())?;
    for_each::of(host.agents.iter().filter(|agent| agent.product == Product::Nomad), |agent| {
        let (Some(process), config) = (&agent.process, config::load(agent)) else {
            return Ok(None);
        };
        let is_known = |local: &config::Local| {
            std::ptr::eq(local.agent, agent)
                && !matches!(local.identity, config::Identity::NotInCluster)
        };
        if !config.is_on("client.enabled") || local_agents(cluster)?.iter().any(is_known) {
            return Ok(None);
        }
        let Some(setting) =
            config.get("client.servers").or(config.get("client.server_join.retry_join"))
        else {
            return Ok(None);
        };
        let servers: Vec<_> = setting
            .value
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|server| server.as_str())
            .collect();
        // Only the list of nodes can show that the client is not registered.
        cluster.nodes()?;
        // A client that uses none of this cluster's servers may belong to another cluster.
        let members = &cluster.get(nomad::members())?.members;
        let is_member = |server: &&str| {
            members.iter().any(|member| server.split(':').next() == Some(&member.addr))
        };
        let age = process.started.map(|started| host.age(started, cluster.snapshot));
        let fault = unregistered_fault(&host.name, "is not registered in the cluster", &servers)
            .at(&setting.at, "no server has registered this client")
            .note_while(age.is_some_and(|age| age < cluster.scope.settle));
        Ok(servers.iter().any(is_member).then_some(fault))
    })
}

fn unregistered_fault(name: &str, state: &str, servers: &[&str]) -> Fault {
    let has_other_port =
        |server: &&str| server.rsplit_once(':').is_some_and(|(_, port)| port != RPC_PORT);
    let cause = match servers {
        [] => "the client knows no server address. client.servers is empty, and neither \
               retry_join nor Consul has provided an address"
            .to_owned(),
        _ if servers.iter().all(has_other_port) => format!(
            "the client connects to {}, but servers listen for RPC on port {RPC_PORT} by default",
            list(servers)
        ),
        _ => format!(
            "the client gets no response from {}. Either the servers are down or have no leader, \
             a firewall blocks the connection, or the client's region or TLS settings differ from \
             those of the servers",
            list(servers)
        ),
    };
    Fault::error(Subject::node(name), format!("the Nomad client {name} {state}"))
        .likely()
        .cause(cause)
        .fix_steps(
            Risk::RestartsClient,
            [
                format!("use the servers' RPC port ({RPC_PORT}) in client.servers").as_str(),
                "open that port",
                "restart the client agent",
            ],
        )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn silent_for(time: &str) -> Fixture {
        Fixture::recorded("nodes-5").edit("nomad /v1/agent/self", |agent| {
            agent["stats"]["client"]["last_heartbeat"] = time.into()
        })
    }

    #[test]
    fn names_the_wrong_port_once_the_agent_has_had_time() {
        assert_eq!(silent_for("2m3.5s").fires(&RULE, &[":4674", "4647"]).severity, Severity::Error);
        assert_eq!(silent_for("800.2ms").fires(&RULE, &[]).severity, Severity::Note);
    }

    #[test]
    fn a_client_that_heartbeats_is_registered() {
        silent_for("4s")
            .edit("nomad /v1/agent/self", |agent| {
                agent["stats"]["client"]["heartbeat_ttl"] = "12.5s".into()
            })
            .silent(&RULE);
    }
}
