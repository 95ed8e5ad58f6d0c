use std::net::{IpAddr, SocketAddr};

use super::fixes::is_local_bridge;
use super::for_each_agent;
use crate::model::agent::{MAX_PEERS, Suspect, Target};
use crate::parse::error::ErrorKind::{Refuted, UdpProbeFailed};
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::host::network::Reach;

pub const RULE: Rule = Rule {
    id: "agent-address-wrong",
    title: "An agent on this host advertises an address that does not lead to it",
    fault: "Other agents connect to the address that an agent advertises. They fail if the agent \
        is bound to another address, if the address belongs to a bridge that only this host has, \
        or if this host does not have the address.",
    not_a_fault: "A public address behind NAT, while the other agents work. An agent in a \
        container. A cluster on a single machine.",
    fix: "Advertise an address that the agent listens on and that other hosts can reach, and \
        restart the agent.",
    check: |cluster| Ok(for_each_agent(cluster, check)),
};

fn check<'s>(cluster: &Cluster<'s>, agent: Suspect<'s>) -> Option<Fault> {
    let own = agent.own_member(cluster).filter(|_| !agent.is_in_container())?;
    let listeners = &agent.usage(cluster)?.listeners;
    let advertised = [own.rpc.map(|it| (it, true)), Some((own.gossip, false))];
    let is_foreign = advertised.iter().flatten().any(|(it, _)| !agent.is_own(it.ip()));
    let agent = if is_foreign { agent.with_log(cluster) } else { agent };
    advertised.into_iter().flatten().find_map(|(address, is_rpc)| {
        // Another agent may still list this agent with an earlier address.
        let key = agent.config.advertise_keys(is_rpc)[0];
        let is_written =
            agent.config.text(key).is_some_and(|it| it.contains(&address.ip().to_string()));
        (agent.is_connected || is_written).then_some(())?;
        let port = if is_rpc { agent.config.rpc_port() } else { agent.config.gossip_port() };
        let bound = listeners.iter().find(|it| it.port() == port)?;
        check_address(cluster, &agent, address, *bound, is_rpc)
    })
}

fn check_address<'s>(
    cluster: &Cluster<'s>,
    agent: &Suspect<'s>,
    address: SocketAddr,
    bound: SocketAddr,
    is_rpc: bool,
) -> Option<Fault> {
    let (ip, target) = (address.ip(), Target::at(address, is_rpc));
    let keys = agent.config.advertise_keys(is_rpc);
    let key = keys.iter().find(|key| agent.config.get(key).is_some());
    let interface = agent.host.addresses.iter().find(|own| own.ip == ip).map(|it| &it.interface);
    let is_bridge = |name: &&String| is_local_bridge(name);
    let listens =
        (bound.ip().is_unspecified() || bound.ip() == ip) && bound.port() == address.port();
    let fails = || agent.reach(cluster, &target).filter(|reach| *reach != Reach::Open);
    let missing = missing_agents(cluster, agent);
    // Peers send their pings, and their answers over UDP, to the advertised address.
    let is_troubled = || {
        agent.is_cut_off()
            || !missing.is_empty()
            || (is_rpc && agent.product() == Product::Nomad && has_silent_client(cluster))
            || agent.ongoing(cluster, &[Refuted, UdpProbeFailed]).is_some()
    };
    let mut bind_key = None;
    let (cause, is_proven) = if !agent.is_own(ip) {
        is_troubled().then(fails)??;
        (format!("{ip} is not an address of this host, and nothing answers at {target}"), false)
    } else if !listens {
        fails()?;
        bind_key = keys[1..].iter().find(|key| agent.config.get(key).is_some());
        (format!("the agent listens only on {bound}"), true)
    } else {
        let place = interface.filter(is_bridge).map(|name| format!("the bridge {name}"));
        let place = place.or(ip.is_loopback().then(|| "the loopback interface".into()))?;
        // A guest on the bridge can reach the address.
        has_distant_peer(cluster, agent, ip).then_some(())?;
        (format!("{ip} belongs to {place}, which other hosts cannot reach"), true)
    };
    let severity = if is_troubled() { Severity::Error } else { Severity::Warning };
    let origin =
        key.map_or(format!("{} is not set", keys[0]), |key| format!("{key} decides the address"));
    let right = Some(bound.ip()).filter(|ip| agent.is_reachable(*ip));
    let right = right.or(agent.reachable_address().map(|it| it.ip));
    // The agent must also listen on the address that it advertises.
    let rebound = keys[1..].iter().find(|key| agent.config.get(key).is_some());
    let rebound = rebound.filter(|_| !bound.ip().is_unspecified() && right != Some(bound.ip()));
    let edited = [keys[0]].into_iter().chain(rebound.copied()).collect::<Vec<_>>();
    let to = right.map_or("an address that other hosts can reach".into(), |ip| ip.to_string());
    let edits = edited.iter().map(|key| agent.steps().set_address(key, right));
    // The other agents keep the wrong address, until they start again.
    let others = missing.iter().take(MAX_PEERS);
    let others = others.map(|name| AgentSteps::named(cluster, agent.product(), name).restart());
    let fault = agent
        .fault(
            severity,
            format!(
                "advertises {target} for {}, where other agents cannot reach it",
                target.purpose()
            ),
        )
        .cause(format!("{cause}. {origin}"))
        .seen(members_source(agent), format!("{} has the address {target}", agent.name))
        .seen("this host's sockets", format!("the agent listens on {bound}"))
        .written_in(agent, key.into_iter().chain(bind_key.filter(|it| Some(*it) != key)))
        .fix_and_restart(agent, format!("set {} to {to}", list(&edited)), edits)
        .steps(others)
        .permanent()
        .explains([State::AgentRefused(agent.product(), agent.name.clone())])
        .explains([State::AddressWrong(agent.product(), ip.to_string())])
        .explains(agent.absence())
        .explains(missing.iter().flat_map(|name| agent.absence_of(name)));
    Some(if is_proven { fault } else { fault.likely() })
}

/// A client that has lost its servers may count as ready for minutes, or come back now and then.
/// But it never reports on its new allocations.
fn has_silent_client(cluster: &Cluster) -> bool {
    cluster.without_gaps(|| cluster.allocs()).into_iter().flatten().any(|alloc| {
        let waits = alloc.is_live() && !cluster.is_fresh(alloc.create_time);
        let is_lost = alloc.client_status == "lost" && cluster.age(alloc.modify_time).as_mins() < 5;
        alloc.task_states.is_empty() && (waits || is_lost)
    })
}

fn members_source(agent: &Suspect) -> String {
    match agent.product() {
        Product::Nomad => nomad::members().to_string(),
        _ => consul::members().to_string(),
    }
}

/// The other hosts' agents, if this agent is a server and none of them works.
fn missing_agents<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Vec<&'s str> {
    let others = distant_agents(cluster, agent);
    let are_missing = agent.config.is_server() && others.iter().all(|(.., is_well)| !is_well);
    others.into_iter().filter(|_| are_missing).map(|(name, ..)| name).collect()
}

fn has_distant_peer<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>, ip: IpAddr) -> bool {
    let own = agent.host.addresses.iter().find(|own| own.ip == ip);
    let network = own.and_then(|own| ipnet::IpNet::new(ip, own.prefix).ok());
    let is_guest = |other: &IpAddr| network.is_some_and(|network| network.contains(other));
    distant_agents(cluster, agent).iter().any(|(_, other, _)| !is_guest(other))
}

/// The name, the address and the health of each agent on another host.
fn distant_agents<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Vec<(&'s str, IpAddr, bool)> {
    let peers = agent.peers(cluster).into_iter().map(|it| (it.name, it.gossip.ip(), it.is_alive));
    let nodes =
        (agent.product() == Product::Nomad).then(|| cluster.optionally(|| cluster.nodes()).ok());
    let nodes = nodes.flatten().into_iter().flatten();
    let nodes = nodes.filter_map(|it| Some((&*it.name, it.address.parse().ok()?, !it.is_down())));
    peers.chain(nodes).filter(|(_, ip, _)| !agent.is_own(*ip)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the address is on an ordinary interface.
    #[test]
    fn an_address_on_a_bridge_is_wrong() {
        let on_bridge = Fixture::recorded("paths-nomad-12");
        on_bridge.fires(&RULE, &["the bridge docker0", "nomad.hcl:10"]);
        on_bridge
            .edit("host agents", |host| {
                host["addresses"]
                    .as_array_mut()
                    .unwrap()
                    .iter_mut()
                    .for_each(|it| it["interface"] = "eth1".into())
            })
            .silent(&RULE);
    }

    /// Edited: something forwards the advertised address.
    #[test]
    fn the_agent_must_listen_on_the_address_unless_the_address_answers() {
        let unbound = Fixture::recorded("paths-consul-12");
        unbound.fires(&RULE, &["listens only on 10.0.0.3:8301", "bind_addr"]);
        unbound.edit("network connect", |it| it["result"] = "open".into()).silent(&RULE);
    }

    /// Edited: the host does not have the address, and nothing answers there from this host.
    fn behind_nat() -> Fixture {
        Fixture::recorded("paths-nomad-12")
            .edit("host agents", |host| {
                host["addresses"].as_array_mut().unwrap().retain(|it| it["interface"] != "docker0")
            })
            .answer(
                crate::snapshot::endpoints::local::connect("172.17.0.1:4647"),
                serde_json::json!({"result": "timed_out"}),
            )
    }

    #[test]
    fn an_address_behind_nat_is_wrong_only_while_no_node_is_ready() {
        behind_nat().fires(&RULE, &["not an address of this host"]);
        behind_nat().edit_each("nomad /v1/nodes", |it| it["Status"] = "ready".into()).silent(&RULE);
    }

    /// Edited: as above with ready nodes, and no client has reported on its allocation.
    #[test]
    fn an_address_behind_nat_is_wrong_while_a_ready_node_stays_silent() {
        let alloc = json!({"ID": "a", "DesiredStatus": "run", "ClientStatus": "pending"});
        behind_nat()
            .edit_each("nomad /v1/nodes", |it| it["Status"] = "ready".into())
            .answer(nomad::allocs(), json!([alloc]))
            .fires(&RULE, &["not an address of this host"]);
    }
}
