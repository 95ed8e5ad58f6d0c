use jiff::SignedDuration;

use crate::model::config;
use crate::model::config::local_agents;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::endpoints::local;

pub const RULE: Rule = Rule {
    id: "client-not-registered",
    title: "A client agent reaches no server",
    fault: "The agent calls itself healthy, but no server answers it: `servers` has a wrong \
        address or port, a firewall is in the way, or the region differs. The servers cannot know \
        of it, so this shows only \
        on that machine, or when nclu talks to that agent.",
    not_a_fault: "An agent that has just started.",
    fix: "Use the servers' RPC port, 4647 by default, open it, and match the region and TLS \
        settings.",
    check: |cluster| for_each::of([at_hand, on_this_host], |check| check(cluster)),
};

const RPC_PORT: &str = "4647";

fn at_hand(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let agent = cluster.agent()?;
    let Some(stats) = agent.stats.client.as_ref().filter(|_| cluster.is_cut_off()) else {
        return Ok(Vec::new());
    };
    let silence = stats.last_heartbeat.parse::<SignedDuration>().unwrap_or_default();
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
    let what = if stats.heartbeat_ttl == "0s" {
        "has never registered with a server"
    } else {
        "has lost its servers"
    };
    let fault = cut_off(name, what, &servers)
        .also([Subject::cluster(Product::Nomad)])
        .seen(
            nomad::agent(),
            format!(
                "no heartbeat for {}; region {}; servers: {}",
                duration(silence),
                agent.config.region,
                list(&servers)
            ),
        )
        .note_while(silence < cluster.scope.settle)
        .caused_by([
            State::CertificateRefused(Product::Nomad),
            State::setting_missing(&stats.node_id, "client.servers"),
        ]);
    Ok(vec![fault])
}

/// The operator is on the new machine, and NOMAD_ADDR names a server.
fn on_this_host(cluster: &Cluster) -> Seen<Vec<Fault>> {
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
                && !matches!(local.identity, config::Identity::Stranger)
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
        // Only the list of nodes can show that it is not among them.
        cluster.nodes()?;
        // A client that dials none of this cluster's servers may well belong to another.
        let ours = &cluster.get(nomad::members())?.members;
        let is_ours = |server: &&str| {
            ours.iter().any(|member| server.split(':').next() == Some(&member.addr))
        };
        let age = process.started.map(|started| host.age(started, cluster.snapshot));
        let fault = cut_off(&host.name, "is not among the cluster's nodes", &servers)
            .at(&setting.at, "no server has registered it")
            .note_while(age.is_some_and(|age| age < cluster.scope.settle));
        Ok(servers.iter().any(is_ours).then_some(fault))
    })
}

fn cut_off(name: &str, what: &str, servers: &[&str]) -> Fault {
    let has_odd_port =
        |server: &&str| server.rsplit_once(':').is_some_and(|(_, port)| port != RPC_PORT);
    let cause = match servers {
        [] => "it knows no server: client.servers is empty, and neither retry_join nor Consul has given one".to_owned(),
        _ if servers.iter().all(has_odd_port) => format!("it dials {}, and servers take RPC on port {RPC_PORT} unless told otherwise", list(servers)),
        _ => format!("it gets no answer from {}: the servers are down or leaderless, a firewall is in the way, or its region or TLS settings differ from theirs", list(servers)),
    };
    Fault::error(Subject::node(name), format!("the Nomad client {name} {what}"))
        .likely()
        .cause(cause)
        .fix(Risk::RestartsClient, format!("point client.servers at the servers' RPC port ({RPC_PORT}), open that port, and restart the agent"))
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
    fn names_the_odd_port_once_the_agent_has_had_time() {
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
