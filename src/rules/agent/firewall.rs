//! The cause, the evidence and the fix for a rule of this host's firewall.

use std::net::IpAddr;

use itertools::Itertools;

use crate::model::agent::{Suspect, Target};
use crate::parse::firewall::Direction;
use crate::rules::prelude::*;
use crate::snapshot::host::network::Block;
use crate::snapshot::host::sockets::Protocol;

pub struct BlockedPort<'s> {
    pub port: u16,
    peer: IpAddr,
    is_rpc: bool,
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
        (!blocks.is_empty()).then_some(Self { port, peer, is_rpc, blocks })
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
        let file = self.blocks.iter().find_map(|it| it.saved_at.as_ref());
        let place = file.map_or("this host's firewall", |at| &at.file);
        let steps = [
            format!(
                "in {place}, allow {needed} port {port} between the {} agents",
                agent.product()
            ),
            "load the rules, and check the other agents' hosts for the same rule".to_owned(),
        ];
        fault.fix_steps(Risk::Safe, steps)
    }
}

pub fn name(protocol: Protocol) -> &'static str {
    if protocol == Protocol::Tcp { "TCP" } else { "UDP" }
}
