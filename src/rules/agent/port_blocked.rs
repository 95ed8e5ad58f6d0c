use std::net::IpAddr;

use itertools::Itertools;

use super::fixes::diagnose_on;
use super::for_each_agent;
use crate::model::agent::{MAX_PEERS, Sign, Suspect, Target};
use crate::parse::firewall::Direction;
use crate::rules::firewall::BlockedPort;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::host::network::Reach;
use crate::snapshot::host::sockets::Protocol;
use crate::text::host::socket_of_url;

pub const RULE: Rule = Rule {
    id: "agent-port-blocked",
    title: "Packets do not arrive at an agent's RPC, gossip or API port",
    fault: "An agent is cut off, and a rule of this host's iptables or nftables drops the packets \
        between the agents. Or a server answers on one of its ports and not on the other, so a \
        firewall elsewhere or the server's bind address keeps the agent out. Or this host's \
        firewall drops its own requests to the agent's API.",
    not_a_fault: "A server that answers on no port, which may be down. A rule that drops the \
        packets of a host that has left the cluster.",
    fix: "Allow the port between the agents: TCP for RPC, and TCP and UDP for gossip. The agents \
        reconnect by themselves.",
    check: |cluster| Ok(for_each_agent(cluster, check)),
};

fn check<'s>(cluster: &Cluster<'s>, agent: Suspect<'s>) -> Option<Fault> {
    if agent.has(Sign::NotRunning) {
        return None;
    }
    if let Some(fault) = agent.has(Sign::NoAnswer).then(|| closed_api(cluster, &agent)).flatten() {
        return Some(fault);
    }
    let targets = match agent.is_cut_off() {
        true => [agent.advertised_targets(cluster), agent.configured_targets()].concat(),
        false => Vec::new(),
    };
    let attempts = targets.iter().unique().filter_map(|it| Some((it, agent.attempt(cluster, it)?)));
    let attempts = attempts.filter_map(|(target, it)| Some((target, it.ip?, it.result)));
    let attempts = attempts.filter(|(_, ip, _)| !agent.is_own(*ip)).collect_vec();
    // A client needs only one server.
    let has_other = |target: &Target| {
        !agent.config.is_server()
            && attempts.iter().any(|it| it.0.is_rpc == target.is_rpc && it.2 == Reach::Open)
    };
    let mut closed = attempts.iter().filter(|it| it.2 != Reach::Open && !has_other(it.0));
    let here = closed.clone().find_map(|&(target, ip, _)| {
        let blocked = BlockedPort::of(cluster, &agent, ip, target)?;
        // An agent calls out for RPC, so a rule for incoming RPC does not stop that agent.
        let stops_calls = !target.is_rpc || blocked.has(Direction::Out, Protocol::Tcp);
        stops_calls.then(|| blocked.describe(&agent, target, cut_off(cluster, &agent, ip, target)))
    });
    // An agent that waits for a server may not answer. Only a rule of this host proves that.
    if agent.has(Sign::NoAnswer) {
        return here;
    }
    here.or_else(|| closed.find_map(|&(target, ip, it)| elsewhere(cluster, &agent, ip, target, it)))
        .or_else(|| keeps_others_out(cluster, &agent))
}

/// This host's firewall drops the connections from this host to the API of its own agent.
fn closed_api(cluster: &Cluster, agent: &Suspect) -> Option<Fault> {
    let (product, connection) = (agent.product(), &cluster.snapshot.connection);
    let url = if product == Product::Nomad { &connection.nomad } else { &connection.consul };
    let (host, port) = socket_of_url(url)?;
    let from = if host == "localhost" { "127.0.0.1" } else { host };
    let blocked = BlockedPort::of_connection(cluster, from, (host, port))?;
    let fault = agent
        .fault(Severity::Warning, format!("gets no requests on its API port {port}"))
        .explains(agent.unusable(cluster))
        .explains([State::AgentMissing(product, agent.name.clone())]);
    let fix =
        format!("allow TCP port {port} from this host, and from each other caller of the API");
    Some(blocked.explain(fault, agent.steps().place, fix))
}

fn cut_off<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>, ip: IpAddr, target: &Target) -> Fault {
    let peers = agent.peers(cluster).into_iter().filter(|it| it.gossip.ip() == ip);
    agent
        .kept_out(format!("cannot reach the {} port at {target}", target.purpose()))
        .with(agent.error_about(&target.host, target.port), |it, error| it.logged_by(agent, error))
        .explains(peers.flat_map(|peer| agent.absence_of(peer.name)))
}

/// The server's other port shows that its agent runs, and that this host has a route to it.
fn elsewhere<'s>(
    cluster: &Cluster<'s>,
    agent: &Suspect<'s>,
    ip: IpAddr,
    target: &Target,
    reach: Reach,
) -> Option<Fault> {
    let (other, host, port) = (agent.other_port(cluster, target), &target.host, target.port);
    // A Consul client, which has no RPC port, is no reason to look at a firewall.
    agent.reach(cluster, &other).filter(|reach| *reach == Reach::Open)?;
    if agent.default_port_beside(cluster, target).is_some() {
        return None;
    }
    let protocols = if target.is_rpc { "TCP" } else { "TCP and UDP" };
    let allow = format!("allow {protocols} port {port} from this host to {host}");
    let (cause, fix) = match reach.is_silent() {
        true => (
            format!(
                "a firewall on {host} or on the way drops the packets to port {port}. The agent on \
                 {host} runs, and answers on port {}",
                other.port
            ),
            format!(
                "{allow}. If the rule is on {host}, nclu shows the rule when it runs there as root"
            ),
        ),
        false => (
            format!("the agent on {host} runs, but its host refuses connections to port {port}"),
            format!(
                "run nclu on {host} as root, to check the agent's bind address and the firewall"
            ),
        ),
    };
    let fault = cut_off(cluster, agent, ip, target)
        .cause(cause)
        .seen("this host", format!("a connection to {target} {}", reach.describe()))
        .seen("this host", format!("a connection to {other} succeeds"))
        .note_while(agent.is_fresh(cluster));
    let risk = if reach.is_silent() { Risk::MayInterrupt } else { Risk::Safe };
    let allowing = reach.is_silent().then(|| allow_on_server(ip, target)).into_iter().flatten();
    Some(fault.likely().fix(risk, fix).step(diagnose_on(host)).steps(allowing))
}

/// nclu on the server cannot name the rule for an agent that has never got through.
fn allow_on_server(ip: IpAddr, target: &Target) -> impl Iterator<Item = Step> {
    let protocols = if target.is_rpc { &["tcp"][..] } else { &["tcp", "udp"] };
    let (program, port) = (if ip.is_ipv4() { "iptables" } else { "ip6tables" }, target.port);
    protocols.iter().map(move |protocol| {
        let rule = format!("-I INPUT -s <ADDRESS> -p {protocol} --dport {port} -j ACCEPT");
        Step::run(Risk::MayInterrupt, [program].into_iter().chain(rule.split(' ')))
            .on(Place::node(&target.host))
            .to("allow the port in the host's own firewall, if it has one. Also save the rule for \
                 the next boot")
            .blank("<ADDRESS>", "the address of the host that is cut off")
    })
}

/// This host's firewall drops what a failed member or a down node sends to this agent.
fn keeps_others_out<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    let config = &agent.config;
    let members = config.gossips().then(|| agent.peers(cluster))?;
    // An agent that only the others miss still sees them as alive.
    let is_missed = agent.is_cut_off() || is_failed_in_catalog(cluster, agent);
    let members = members.iter().filter(|it| !it.is_alive || (is_missed && it.rpc.is_some()));
    let members = members.take(MAX_PEERS).flat_map(|it| {
        let calls_rpc = config.is_server() && agent.has(Sign::NoLeader);
        [false]
            .into_iter()
            .chain(calls_rpc.then_some(true))
            .map(|rpc| (it.name, it.gossip.ip(), rpc))
    });
    let nodes =
        (agent.product() == Product::Nomad).then(|| cluster.optionally(|| cluster.nodes()).ok());
    let nodes = nodes.flatten().into_iter().flatten().filter(|node| node.is_down());
    let nodes = nodes.filter_map(|node| Some((&*node.name, node.address.parse().ok()?, true)));
    let blocked = members.chain(nodes.take(MAX_PEERS)).filter_map(|(name, ip, is_rpc)| {
        let port = if is_rpc { config.rpc_port() } else { config.gossip_port() };
        let target = Target::at((ip, port).into(), is_rpc);
        let blocked = BlockedPort::of(cluster, agent, ip, &target)?;
        // Gossip falls back from UDP to TCP.
        blocked.has(Direction::In, Protocol::Tcp).then_some((name, target, blocked))
    });
    let blocked = blocked.collect_vec();
    let (_, target, first) = blocked.first()?;
    let names = list(blocked.iter().map(|(name, ..)| name).unique());
    // The effects decide the severity, because the rule may be meant for a host that is gone.
    let fault = agent
        .fault(Severity::Note, format!("gets no connections from {names} on port {}", first.port))
        .explains(blocked.iter().flat_map(|(name, ..)| agent.absence_of(name)))
        .explains(is_missed.then(|| agent.absence()).into_iter().flatten())
        .explains(is_missed.then(|| State::AgentRefused(agent.product(), agent.name.clone())));
    Some(first.describe(agent, target, fault))
}

fn is_failed_in_catalog(cluster: &Cluster, agent: &Suspect) -> bool {
    let checks = || {
        cluster.without_gaps(|| cluster.get_some(consul::critical_checks(""))).into_iter().flatten()
    };
    agent.product() == Product::Consul
        && checks().any(|check| check.is_of_gossip() && check.node == agent.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: this host's firewall drops nothing.
    fn without_rules(name: &str) -> Fixture {
        Fixture::recorded(name).edit("network firewall", |it| *it = serde_json::json!([]))
    }

    #[test]
    fn a_rule_of_this_host_is_shown_with_its_line() {
        Fixture::recorded("paths-consul-7")
            .fires(&RULE, &["TCP and UDP", "/etc/iptables/rules.v4:3"]);
    }

    #[test]
    fn a_firewall_elsewhere_is_named_only_if_the_other_port_answers() {
        without_rules("paths-consul-7").fires(&RULE, &["on the way", "answers on port 8300"]);
        without_rules("paths-consul-7")
            .edit("network connect", |it| it["result"] = "timed_out".into())
            .silent(&RULE);
    }

    #[test]
    fn a_servers_rule_explains_a_node_that_is_down() {
        let blocked = Fixture::recorded("paths-nomad-8");
        assert!(!blocked.fires(&RULE, &["from worker-1 on port 4647"]).is_problem());
        assert_eq!(blocked.findings()[0].effects[0].rule, "node-down");
        without_rules("paths-nomad-8").silent(&RULE);
    }

    #[test]
    fn a_rule_that_closes_an_agents_api_explains_the_failed_logins() {
        let closed = Fixture::recorded("sweep-f3f92c60");
        closed.fires(&RULE, &["API port 8501", "-A INPUT -p tcp --dport 8501 -j REJECT"]);
        assert_eq!(closed.findings().len(), 1);
        assert!(without_rules("sweep-f3f92c60").faults(&RULE).is_empty());
    }
}
