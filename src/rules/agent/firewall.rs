//! The rules of this host's firewall that drop the packets between agents.

use std::net::IpAddr;

use itertools::Itertools;

use crate::model::agent::{Suspect, Target};
use crate::parse::firewall::Direction;
use crate::rules::firewall::BlockedPort;
use crate::rules::prelude::*;
use crate::snapshot::host::network::Block;
use crate::snapshot::host::sockets::Protocol;

/// A larger cluster needs a rule for a whole network.
const MAX_ALLOWED: usize = 16;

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
        let agents = agents.filter(|ip| ip.is_ipv4() == peer.is_ipv4()).take(MAX_ALLOWED);
        Some(Self { port, peers: agents.map(|ip| ip.to_string()).collect(), blocks })
    }

    pub fn describe(&self, agent: &Suspect, target: &Target, fault: Fault) -> Fault {
        let needed = if target.is_rpc { "TCP" } else { "TCP and UDP" };
        let fix = format!(
            "allow {needed} port {} from and to each {} agent, and check the other agents' hosts \
             for the same rule",
            self.port,
            agent.product()
        );
        self.explain(fault, agent.steps().place, fix)
    }
}
