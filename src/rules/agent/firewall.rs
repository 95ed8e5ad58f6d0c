//! The cause, the evidence and the fix for a rule of this host's firewall.

use std::net::IpAddr;

use itertools::Itertools;

use crate::model::agent::{Suspect, Target};
use crate::parse::firewall::Direction;
use crate::rules::prelude::*;
use crate::snapshot::host::network::Block;
use crate::snapshot::host::sockets::Protocol;

/// A larger cluster needs a rule for a whole network.
const MAX_ALLOWED: usize = 16;

pub struct BlockedPort<'s> {
    pub port: u16,
    peer: IpAddr,
    is_rpc: bool,
    /// The agents that need the port, with `peer` first.
    agents: Vec<IpAddr>,
    /// Never empty.
    blocks: Vec<&'s Block>,
}

impl<'s> BlockedPort<'s> {
    pub fn of(
        cluster: &Cluster<'s>,
        agent: &Suspect<'s>,
        peer: IpAddr,
        target: &Target,
    ) -> Option<Self> {
        let Target { port, is_rpc, .. } = *target;
        let is_used = |it: &&Block| {
            let listens = agent.config.is_server() || it.direction == Direction::Out;
            !is_rpc || (it.protocol == Protocol::Tcp && listens)
        };
        let blocks = agent.blocks(cluster, peer, port).iter().filter(is_used).collect_vec();
        if blocks.is_empty() {
            return None;
        }
        let members = agent.members(cluster).into_iter().filter(|it| !is_rpc || it.rpc.is_some());
        // Autopilot also connects to the RPC port of its own server.
        let members = members.filter(|it| is_rpc || !agent.is_own(it.gossip.ip()));
        let agents = [peer].into_iter().chain(members.map(|it| it.gossip.ip())).unique();
        let agents = agents.filter(|ip| ip.is_ipv4() == peer.is_ipv4());
        Some(Self { port, peer, is_rpc, agents: agents.take(MAX_ALLOWED).collect(), blocks })
    }

    pub fn has(&self, direction: Direction, protocol: Protocol) -> bool {
        self.blocks.iter().any(|it| (it.direction, it.protocol) == (direction, protocol))
    }

    pub fn drops(&self, protocol: Protocol) -> bool {
        self.blocks.iter().any(|it| it.protocol == protocol)
    }

    pub fn describe(&self, agent: &Suspect, fault: Fault) -> Fault {
        let Self { port, peer, .. } = self;
        let protocols = self.blocks.iter().map(|it| it.protocol).sorted().dedup();
        let protocols = protocols.map(name).join(" and ");
        let mut directions = self.blocks.iter().map(|it| it.direction).dedup().map(|it| match it {
            Direction::In => "from",
            Direction::Out => "to",
        });
        let directions = directions.join(" and ");
        let cause = format!(
            "this host's firewall drops {protocols} packets for port {port} {directions} {peer}"
        );
        let rules = self.blocks.iter().unique_by(|it| &it.rule);
        let fault = rules.fold(fault.cause(cause), |fault, block| {
            fault.seen(&block.source, &block.rule).with(block.saved_at.as_ref(), |fault, at| {
                fault.at(at, "the rule is loaded from this line")
            })
        });
        let needed = if self.is_rpc { "TCP" } else { "TCP and UDP" };
        let text = format!(
            "allow {needed} port {port} from and to each {} agent, and check the other agents' \
             hosts for the same rule",
            agent.product()
        );
        let commands = self.blocks.iter().map(|block| self.allow(block)).collect_vec();
        let allow = commands.iter().map(|words| agent.run(Risk::MayInterrupt, words));
        let saved = self.blocks.iter().find_map(|block| block.saved_at.as_ref()).map(|at| {
            let lines = commands.iter().filter(|words| words[0] != "nft");
            let lines = lines.map(|words| words[1..].join(" ") + "\n").join("");
            let start = at.text.split(' ').take(2).join(" ");
            let edit = Edit::replace(&start, lines + &start).at(at);
            Step::edit(edit).on(agent.steps().place).to("for the next boot")
        });
        let text = match saved {
            Some(_) => text,
            None => text + ". Also add the new rules where this host's firewall is loaded at boot",
        };
        fault.fix(Risk::Safe, text).steps(allow.map(|step| step.to("allow the port")).chain(saved))
    }

    /// The command that puts an accepting rule before the rule that drops.
    fn allow(&self, block: &Block) -> Vec<String> {
        let (protocol, port) = (name(block.protocol).to_lowercase(), self.port);
        let (chain, flag, field) = match block.direction {
            Direction::In => ("INPUT", "-s", "saddr"),
            Direction::Out => ("OUTPUT", "-d", "daddr"),
        };
        let (agents, ip) =
            (self.agents.iter().join(","), if self.peer.is_ipv4() { "ip" } else { "ip6" });
        let command = match block.rule.split_once(" in chain ") {
            Some((_, chain)) => format!(
                "nft insert rule {chain} {ip} {field} {{{agents}}} {protocol} dport {port} accept"
            ),
            None => {
                format!(
                    "{ip}tables -I {chain} {flag} {agents} -p {protocol} --dport {port} -j ACCEPT"
                )
            }
        };
        command.split(' ').map(String::from).collect()
    }
}

pub fn name(protocol: Protocol) -> &'static str {
    if protocol == Protocol::Tcp { "TCP" } else { "UDP" }
}
