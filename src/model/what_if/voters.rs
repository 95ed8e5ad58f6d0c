//! Whether enough of the voting servers outlast an outage.

use itertools::Itertools;

use crate::facts::{Cluster, Outage, Seen};
use crate::model::quorum::{Quorum, Server};
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::{Failure, FailureKind, Product};

pub struct Voters<'a> {
    pub product: Product,
    /// Raft counts a voter that has failed, until the voter is removed.
    pub total: usize,
    pub alive: Vec<Server<'a>>,
}

impl<'a> Voters<'a> {
    /// Of Nomad and of Consul. A product that cannot be read is listed as not checked.
    pub fn all(cluster: &'a Cluster<'a>) -> Vec<Self> {
        let of_consul = cluster.consul().and_then(|_| Self::of(cluster, Product::Consul));
        [Self::of(cluster, Product::Nomad), of_consul].into_iter().flatten().collect()
    }

    fn of(cluster: &'a Cluster<'a>, product: Product) -> Seen<Self> {
        let leader = if product == Product::Nomad { nomad::leader() } else { consul::leader() };
        let has_leader = !cluster.get(leader)?.is_empty();
        let quorum = Quorum { cluster, product, has_leader };
        let (peers, servers) = cluster.required(|| Ok((quorum.peers()?, quorum.servers()?)))?;
        let of_autopilot = || {
            let servers = quorum.autopilot().ok()?.servers.iter();
            Some(servers.filter(|server| server.voter).map(|server| &server.address).collect())
        };
        // Where neither says who votes, all peers do, as they usually do.
        let voters = cluster.without_gaps(|| Ok(quorum.voters().or_else(of_autopilot))).flatten();
        let voters = voters.unwrap_or_else(|| peers.iter().collect());
        let alive = servers.into_iter().filter(|it| it.is_alive() && voters.contains(&&it.address));
        let found = Self { product, total: voters.len(), alive: alive.collect() };
        // A leader has a quorum, so nclu has failed to recognise some of its servers.
        if has_leader && found.alive.len() < found.needed() {
            let reason = "the list of members does not show enough of the Raft peers";
            let failure = Failure::new(FailureKind::Other, reason);
            return cluster.required(|| {
                Err(cluster.mark_not_checked(format!("{product}'s quorum"), failure))
            });
        }
        Ok(found)
    }

    pub fn needed(&self) -> usize {
        self.total / 2 + 1
    }

    /// The names of the living voters that the outage takes.
    pub fn lost_in(&self, outage: &Outage) -> Vec<&'a str> {
        let lost = self.alive.iter().filter(|server| outage.has_agent(server.name, server.ip()));
        lost.map(|server| server.name).collect_vec()
    }

    pub fn left_after(&self, outage: &Outage) -> usize {
        self.alive.len() - self.lost_in(outage).len()
    }

    /// False if the quorum is lost already.
    pub fn lose_quorum_in(&self, outage: &Outage) -> bool {
        self.alive.len() >= self.needed() && self.left_after(outage) < self.needed()
    }
}
