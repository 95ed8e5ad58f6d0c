//! The cause, the evidence and the fix for a rule of this host's firewall.

use std::net::IpAddr;

use itertools::Itertools;

use super::prelude::*;
use crate::finding::Confidence;
use crate::parse::firewall::Direction;
use crate::snapshot::endpoints::local;
use crate::snapshot::host::network::Block;
use crate::snapshot::host::sockets::{Listener, Protocol};

/// The rules of this host's firewall that drop the packets for one port.
pub struct BlockedPort<'s> {
    pub port: u16,
    /// The addresses or names of the hosts that need the port. The rules are for the first.
    pub peers: Vec<String>,
    /// Never empty.
    pub blocks: Vec<&'s Block>,
}

impl<'s> BlockedPort<'s> {
    /// For a TCP connection from the IP address `from`, if one of its ends is on this host.
    pub fn of_connection(cluster: &Cluster<'s>, from: &str, to: (&str, u16)) -> Option<Self> {
        let (host, (server, port)) = (cluster.without_gaps(|| cluster.get(local::host()))?, to);
        let server = if server == "localhost" { "127.0.0.1" } else { server };
        let (starts_here, ends_here) = (host.has_address(from), host.has_address(server));
        let peer = match server.parse() {
            _ if !starts_here && !ends_here => return None,
            Ok(ip) if ends_here && !is_served(cluster, ip, port) => return None,
            // Another host's loopback address is not this host's.
            Ok(ip) if !starts_here && ip.is_loopback() => return None,
            _ if starts_here => server,
            _ => from,
        };
        let is_on_the_way = |block: &&Block| {
            let passes = if block.direction == Direction::In { ends_here } else { starts_here };
            passes && block.protocol == Protocol::Tcp
        };
        let all = cluster.without_gaps(|| cluster.get(local::firewall(peer, &port.to_string())))?;
        let blocks = all.iter().filter(is_on_the_way).collect_vec();
        (!blocks.is_empty()).then(|| Self { port, peers: vec![peer.to_owned()], blocks })
    }

    /// For a connection that the node with this ID makes.
    pub fn from_node(cluster: &Cluster<'s>, id: &str, to: (&str, u16)) -> Option<Self> {
        Self::of_connection(cluster, &cluster.without_gaps(|| cluster.node_stub(id))??.address, to)
    }

    pub fn has(&self, direction: Direction, protocol: Protocol) -> bool {
        self.blocks.iter().any(|it| (it.direction, it.protocol) == (direction, protocol))
    }

    pub fn drops(&self, protocol: Protocol) -> bool {
        self.blocks.iter().any(|it| it.protocol == protocol)
    }

    /// Sets the cause and the steps. `fix` says what to allow, and `here` is this host.
    pub fn explain(&self, fault: Fault, here: Place, fix: String) -> Fault {
        let (port, peer) = (self.port, &self.peers[0]);
        let protocols = self.blocks.iter().map(|it| it.protocol).sorted().dedup();
        let protocols = protocols.map(name).join(" and ");
        let mut directions = self.blocks.iter().map(|it| it.direction).dedup().map(|it| match it {
            Direction::In => "from",
            Direction::Out => "to",
        });
        let directions = directions.join(" and ");
        let cause = format!(
            "this host's firewall blocks {protocols} packets for port {port} {directions} {peer}"
        );
        let rules = self.blocks.iter().unique_by(|it| &it.rule);
        let fault = rules.fold(fault.cause(cause), |fault, block| {
            fault.seen(&block.source, &block.rule).with(block.saved_at.as_ref(), |fault, at| {
                fault.at(at, "the rule is loaded from this line")
            })
        });
        let commands = self.blocks.iter().map(|block| self.allow(block)).collect_vec();
        let allow = commands.iter().map(|words| {
            Step::run(Risk::MayInterrupt, words).on(here.clone()).to("allow the port")
        });
        let saved = self.blocks.iter().find_map(|block| block.saved_at.as_ref()).map(|at| {
            let lines = commands.iter().filter(|words| words[0] != "nft");
            let lines = lines.map(|words| words[1..].join(" ") + "\n").join("");
            let start = at.text.split(' ').take(2).join(" ");
            let edit = Edit::replace(&start, lines + &start).at(at);
            Step::edit(edit).on(here.clone()).to("for the next boot")
        });
        let fix = match saved {
            Some(_) => fix,
            None => fix + ". Also add the new rules where this host's firewall is loaded at boot",
        };
        fault.fix(Risk::Safe, fix).steps(allow.chain(saved))
    }

    /// The command that puts an accepting rule before the rule that drops.
    fn allow(&self, block: &Block) -> Vec<String> {
        let (protocol, port) = (name(block.protocol).to_lowercase(), self.port);
        let (chain, flag, field) = match block.direction {
            Direction::In => ("INPUT", "-s", "saddr"),
            Direction::Out => ("OUTPUT", "-d", "daddr"),
        };
        let peers = self.peers.join(",");
        let ip = if peers.contains(':') { "ip6" } else { "ip" };
        let command = match block.rule.split_once(" in chain ") {
            Some((_, chain)) => format!(
                "nft insert rule {chain} {ip} {field} {{{peers}}} {protocol} dport {port} accept"
            ),
            None => {
                format!(
                    "{ip}tables -I {chain} {flag} {peers} -p {protocol} --dport {port} -j ACCEPT"
                )
            }
        };
        command.split(' ').map(String::from).collect()
    }
}

/// Whether a process of this host would take the connection. Docker forwards a published port, so
/// the rules for this host's own ports do not apply to it.
fn is_served(cluster: &Cluster, ip: IpAddr, port: u16) -> bool {
    let sockets = cluster.without_gaps(|| cluster.get(local::sockets()));
    let takes_it = |it: &Listener| {
        (it.protocol, it.address.port()) == (Protocol::Tcp, port)
            && it.accepts(ip)
            && it.owner.as_ref().is_some_and(|owner| owner.name != "docker-proxy")
    };
    sockets.and_then(|it| it.of_host()).is_some_and(|own| own.listeners.iter().any(takes_it))
}

impl Fault {
    /// For a TCP connection that is refused or gets no answer. If this host's firewall drops its
    /// packets, that replaces the cause and the fix. `from` is an IP address.
    pub(super) fn or_firewall(
        self,
        cluster: &Cluster,
        from: &str,
        to: Option<(&str, u16)>,
    ) -> Self {
        let Some((to, blocked)) =
            to.and_then(|to| Some((to, BlockedPort::of_connection(cluster, from, to)?)))
        else {
            return self;
        };
        let host = cluster.get(local::host()).map_or("", |host| &host.name);
        let mut fix = format!("allow TCP connections to port {} of {}", to.1, to.0);
        if blocked.has(Direction::In, Protocol::Tcp) {
            fix += &format!(" from {from}, and from each other host that needs the port");
        }
        let fault = Fault { confidence: Confidence::Proven, ..self.without_fix() };
        blocked.explain(fault, Place::this_host(host), fix).permanent()
    }

    /// Like `or_firewall`, for a connection that the node with this ID makes.
    pub(super) fn or_firewall_of_node(
        self,
        cluster: &Cluster,
        id: &str,
        to: Option<(&str, u16)>,
    ) -> Self {
        let node = to.and_then(|_| cluster.without_gaps(|| cluster.node_stub(id))?);
        self.with(node, |fault, node| fault.or_firewall(cluster, &node.address, to))
    }
}

pub fn name(protocol: Protocol) -> &'static str {
    if protocol == Protocol::Tcp { "TCP" } else { "UDP" }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// The node's firewall rejects the incoming packets for the port of its own nginx.
    fn rejecting() -> Fixture {
        Fixture::recorded("sweep-89274747")
    }

    fn is_blocked(fixture: &Fixture, from: &str, to: &str) -> bool {
        fixture.ask(|cluster| BlockedPort::of_connection(cluster, from, (to, 8000)).is_some())
    }

    #[test]
    fn a_rule_that_rejects_a_check_is_the_only_problem() {
        let findings = rejecting().findings();
        assert!(findings[0].cause.contains("firewall blocks TCP packets for port 8000"));
        assert!(findings[1..].iter().all(|finding| finding.severity == Severity::Note));
    }

    /// Edited: the check times out, as it does if the rule drops the packets.
    #[test]
    fn a_rule_that_drops_a_check_comes_before_a_guess_from_the_tasks_log() {
        let dropping = rejecting().edit_each("consul /v1/health/service/storefront", |it| {
            it["Checks"][0]["Output"] = "dial tcp 10.0.0.3:8000: i/o timeout".into()
        });
        assert!(dropping.findings()[0].cause.contains("firewall"));
    }

    /// Edited: the same rule is listed for another host.
    #[test]
    fn a_rule_counts_only_in_the_direction_of_the_connection() {
        let rule = json!([{"direction": "in", "protocol": "tcp", "source": "", "rule": "-j DROP"}]);
        let fixture = rejecting().answer(local::firewall("10.0.0.9", "8000"), rule);
        assert!(is_blocked(&fixture, "10.0.0.9", "10.0.0.3"));
        assert!(!is_blocked(&fixture, "10.0.0.3", "10.0.0.9"));
        assert!(!is_blocked(&fixture, "10.0.0.9", "10.0.0.8"));
        assert!(!is_blocked(&fixture, "10.0.0.9", "127.0.0.1"));
    }

    /// Edited: nothing listens, or Docker publishes the port.
    #[test]
    fn a_rule_is_no_cause_unless_a_process_of_this_host_would_take_the_connection() {
        for listener in
            [json!({"address": "0.0.0.0:1"}), json!({"owner": {"pid": 1, "name": "docker-proxy"}})]
        {
            let fixture = rejecting().edit("host sockets", |sockets| {
                let own = sockets["networks"][0]["listeners"][0].as_object_mut().unwrap();
                own.extend(listener.as_object().unwrap().clone());
            });
            assert!(!is_blocked(&fixture, "10.0.0.3", "10.0.0.3"));
        }
    }
}
