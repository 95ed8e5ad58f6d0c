//! What an agent on this host has logged about its cluster's members and leaders.

use jiff::{SignedDuration, Timestamp};

use super::config::{Identity, local_agents};
use super::quorum::Quorum;
use crate::parse::error::agent_log::events::{Change, Event};
use crate::snapshot::endpoints::local;
use crate::snapshot::{Product, Time};

pub struct History<'s> {
    /// The file, or `the journal`.
    pub source: &'s str,
    /// The name of the agent that wrote the log.
    pub author: String,
    /// Oldest first.
    pub events: &'s [Event],
    product: Product,
    /// On the clock of the events.
    now: Time,
}

impl<'s> History<'s> {
    /// `None` unless a member of the gossip pool runs on this host, and nclu can read its log.
    pub fn of(quorum: &Quorum<'s>) -> Option<Self> {
        let (cluster, product) = (quorum.cluster, quorum.product);
        let locals = cluster.without_gaps(|| local_agents(cluster))?;
        let local = locals.into_iter().find(|local| {
            let gossips = match local.identity {
                Identity::ConnectedConsul(_) | Identity::Member => true,
                Identity::ConnectedNomad(_) | Identity::Node(_) => local.config.is_server(),
                Identity::NotInCluster | Identity::Unknown => false,
            };
            gossips && local.agent.product == product && local.agent.process.is_some()
        })?;
        let pid = local.agent.process.as_ref()?.pid.to_string();
        let log =
            cluster.without_gaps(|| cluster.get(local::agent_events(product.program(), &pid)))?;
        let author = local.config.text(local.config.name_key()).unwrap_or(&local.host.name).into();
        let now = local.host.read_at.unwrap_or(cluster.snapshot.taken);
        Some(Self { source: &log.source, author, events: &log.events, product, now })
    }

    pub fn age(&self, time: Timestamp) -> SignedDuration {
        self.now.since(Time(time))
    }

    /// The member that an event is about. A Nomad server's name is without its region.
    pub fn member(&self, event: &'s Event) -> Option<&'s str> {
        let (Change::Joined(name) | Change::Left(name) | Change::Failed(name)) = &event.change
        else {
            return None;
        };
        let without_region = name.rsplit_once('.').filter(|_| self.product == Product::Nomad);
        Some(without_region.map_or(name, |(name, _)| name))
    }
}
