//! Whether the token sees everything. ACLs filter out what the token may not read, mostly silently.
//!
//! From 1.11 a header reports the filtering, but never for a request without a token. So nclu tests
//! the token's permissions.

use std::collections::HashSet;

use super::Consul;
use crate::facts::{Seen, Unknown};
use crate::snapshot::consul::Instance;
use crate::snapshot::endpoints::consul;
use crate::snapshot::{Failure, FailureKind};

/// No ACL rule names this service, so only a rule for all services grants access to it.
const ANY_SERVICE: &str = "0-any-service";

impl<'a> Consul<'a> {
    pub(super) fn if_complete(self, name: &str, instances: &'a [Instance]) -> Seen<&'a [Instance]> {
        self.sees_all_nodes()?;
        if instances.is_empty() {
            self.may_read(name, &format!("service \"{name}\""))?;
        }
        Ok(instances)
    }

    /// Also true if the agent's settings cannot be read, because ACLs are what would hide them.
    pub fn has_acls(self) -> bool {
        !self.agent().is_ok_and(|agent| !agent.debug_config.acls_enabled)
    }

    pub fn sees_all_services(self) -> Seen<()> {
        self.may_read(ANY_SERVICE, "every service")
    }

    /// An instance on a hidden node is hidden too.
    pub fn sees_all_nodes(self) -> Seen<()> {
        let sees_all = self.cluster.cached(&format!("sees the nodes of {}", self.dc), || {
            let sees_all = !self.may_have_acls()? || self.counts_all_nodes()?;
            if sees_all {
                Ok(())
            } else {
                Err(self.cannot_see("every node", "node:read and agent:read"))
            }
        });
        sees_all.map(|_| ())
    }

    /// Consul logs an error for some permission tests, so no test runs until the agent has
    /// answered.
    fn may_have_acls(self) -> Seen<bool> {
        match self.agent() {
            Ok(agent) => Ok(agent.debug_config.acls_enabled),
            Err(gap) if gap.failure().kind == FailureKind::NotRecorded => {
                Err(self.gap(gap.failure().clone()))
            }
            Err(_) => Ok(true),
        }
    }

    fn may_read(self, name: &str, what: &str) -> Seen<()> {
        if !self.may_have_acls()? {
            return Ok(());
        }
        match self.test_permission(name) {
            Err(gap) if gap.failure().kind == FailureKind::Denied => {
                Err(self.cannot_see(what, "service:read"))
            }
            answer => answer,
        }
    }

    /// Consul logs an error for a config entry that does not exist, so that test is the last
    /// resort: for another datacenter, and for a snapshot that has only that test.
    fn test_permission(self, name: &str) -> Seen<()> {
        let (cluster, entry) = (self.cluster, consul::service_defaults(name, self.dc));
        match !self.dc.is_empty() || cluster.snapshot.reads.contains_key(&entry.request.key()) {
            true => cluster.find(entry).map(drop),
            false => cluster.find(consul::local_health(name)).map(drop),
        }
    }

    fn counts_all_nodes(self) -> Seen<bool> {
        if !self.dc.is_empty() {
            return Ok(!self.cluster.get(consul::nodes(self.dc))?.is_empty());
        }
        // ACLs filter the member list, but not the agent's member count.
        if let Ok(agent) = self.agent() {
            let member_count = agent.stats.gossip.members.parse().unwrap_or(1);
            return match self.cluster.get(consul::members()) {
                Ok(members) => Ok(members.len() >= member_count),
                Err(gap) if gap.failure().kind == FailureKind::Filtered => Ok(false),
                Err(gap) => Err(self.gap(gap.failure().clone())),
            };
        }
        // Without that count, the catalog holds at least Consul's servers and Nomad's clients.
        let (catalog, peers) =
            (self.cluster.get(consul::nodes("")), self.cluster.get(consul::peers()));
        let servers = peers?
            .iter()
            .filter_map(|peer| Some(peer.rsplit_once(':')?.0.trim_matches(['[', ']'])));
        let clients = self.cluster.nodes()?.iter().filter(|node| node.is_ready());
        let machines: HashSet<_> =
            servers.chain(clients.map(|node| node.address.as_str())).collect();
        Ok(catalog?.len() >= machines.len().max(1))
    }

    fn cannot_see(self, what: &str, grant: &str) -> Unknown {
        let reason = format!("the Consul token cannot see {what}");
        let remedy =
            format!("set CONSUL_HTTP_TOKEN to a token with {grant} (see `nclu policy consul`)");
        self.gap(Failure::new(FailureKind::Filtered, reason).remedy(remedy))
    }
}
