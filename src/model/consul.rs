//! The Consul that this Nomad uses, and catalog look-ups that never take "hidden" for "missing".

use super::{Cluster, Gap, Group, Seen, Unknown};
use crate::snapshot::consul::{Agent, Instance};
use crate::snapshot::endpoints::consul;
use crate::snapshot::nomad::Node;
use crate::snapshot::{Failure, FailureKind, Product};

/// How many nodes are asked for their Consul agent's name. One of them may be at fault itself.
const WITNESSES: usize = 3;

/// One datacenter of Consul.
#[derive(Clone, Copy)]
pub struct Consul<'a> {
    pub cluster: &'a Cluster<'a>,
    /// Empty for that of the agent at hand.
    pub dc: &'a str,
}

impl Cluster<'_> {
    /// Known once the Consul at hand has been shown to be the one that Nomad's nodes use.
    pub fn consul(&self) -> Seen<Consul<'_>> {
        let consul = Consul { cluster: self, dc: "" };
        self.derive("this Consul is ours", || consul.belongs()).map(|_| consul)
    }
}

impl<'a> Consul<'a> {
    pub fn agent(self) -> Seen<&'a Agent> {
        self.cluster.get(consul::agent())
    }

    /// The agent's own comes first.
    pub fn datacenters(self) -> Seen<&'a [String]> {
        Ok(self.cluster.get(consul::datacenters())?)
    }

    pub fn in_datacenter(self, dc: &'a str) -> Seen<Self> {
        let is_own = dc.is_empty() || self.datacenters()?.first().is_some_and(|own| own == dc);
        Ok(Self { dc: if is_own { "" } else { dc }, ..self })
    }

    /// The datacenter of this node's Consul agent. One Nomad region can span several.
    pub fn of_node(self, node_id: &str) -> Seen<Self> {
        if self.datacenters()?.len() == 1 {
            return Ok(self);
        }
        self.in_datacenter(
            self.cluster.node(node_id)?.attribute("consul.datacenter").unwrap_or_default(),
        )
    }

    /// The datacenter in which this group runs, or else the one at hand.
    pub fn of_group(self, group: Group) -> Seen<Self> {
        if self.datacenters()?.len() == 1 {
            return Ok(self);
        }
        let allocs = self.cluster.allocs_of(group)?;
        allocs
            .iter()
            .find(|alloc| alloc.is_live())
            .map_or(Ok(self), |alloc| self.of_node(&alloc.node_id))
    }

    /// The names that the token may see, to go through or to suggest. Absence proves nothing.
    pub fn service_names(self) -> Seen<impl Iterator<Item = &'a str>> {
        Ok(self.cluster.get_some(consul::services(self.dc))?.0.keys().map(String::as_str))
    }

    /// Every instance of a service, whatever its health. Empty only if there truly is none.
    pub fn instances(self, name: &str) -> Seen<&'a [Instance]> {
        let instances = self.cluster.get(consul::instances(name, self.dc))?;
        self.vouch_for(name, instances)
    }

    /// The sidecars, native instances and gateways through which the mesh reaches a service.
    pub fn mesh_instances(self, name: &str) -> Seen<&'a [Instance]> {
        let instances = self.cluster.get(consul::mesh_instances(name, self.dc))?;
        self.vouch_for(name, instances)?;
        self.vouch_for(&format!("{name}-sidecar-proxy"), instances)
    }

    /// ACLs drop what a token may not read and say nothing, so its rights are tested.
    fn vouch_for(self, name: &str, instances: &'a [Instance]) -> Seen<&'a [Instance]> {
        if self.agent().is_ok_and(|agent| !agent.debug_config.acls_enabled) {
            return Ok(instances);
        }
        self.cluster.derive(&format!("sees the nodes of {}", self.dc), || self.sees_all_nodes())?;
        if instances.is_empty() {
            self.cluster.find(consul::service_defaults(name, self.dc)).map_err(|gap| match gap
                .failure()
                .kind
            {
                FailureKind::Denied => {
                    self.cannot_see(&format!("service \"{name}\""), "service:read")
                }
                _ => gap,
            })?;
        }
        Ok(instances)
    }

    /// The catalog holds at least the agents that gossip, or failing that count, Nomad's nodes.
    fn sees_all_nodes(self) -> Seen<()> {
        let listed = self.cluster.get(consul::nodes(self.dc))?.len();
        let at_least = match self.agent() {
            _ if !self.dc.is_empty() => 1,
            Ok(agent) => {
                let gossip = &agent.stats.gossip;
                let [members, left] =
                    [&gossip.members, &gossip.left].map(|count| count.parse().unwrap_or(0_usize));
                members.saturating_sub(left)
            }
            Err(_) => self.cluster.nodes()?.iter().filter(|node| node.is_ready()).count(),
        };
        if listed >= at_least.max(1) {
            Ok(())
        } else {
            Err(self.cannot_see("every node", "node:read"))
        }
    }

    fn cannot_see(self, what: &str, grant: &str) -> Unknown {
        let failure =
            Failure::new(FailureKind::Filtered, format!("the Consul token cannot see {what}"));
        self.gap(
            failure.remedy(format!(
                "set CONSUL_HTTP_TOKEN to one with {grant} (`nclu policy consul`)"
            )),
        )
    }

    fn gap(self, failure: Failure) -> Unknown {
        let what = "Consul's services and checks".to_owned();
        self.cluster.unknown(Gap { what, failure, core: true, product: Some(Product::Consul) })
    }

    /// A Consul on a laptop's 127.0.0.1 answers too, and would make every service look missing.
    fn belongs(self) -> Seen<()> {
        let connection = &self.cluster.snapshot.connection;
        self.cluster.get_some(consul::services(""))?;
        let witnesses = match self.witnesses() {
            Ok(witnesses) if !witnesses.is_empty() => witnesses,
            _ if connection.consul_named => return Ok(()),
            other => other?,
        };
        for node in &witnesses {
            let [name, dc] = ["unique.consul.name", "consul.datacenter"]
                .map(|key| node.attribute(key).unwrap_or_default());
            if self.agent().is_ok_and(|agent| agent.config.node_name == name) {
                return Ok(());
            }
            let federated = self.datacenters()?.iter().any(|known| known == dc);
            if federated
                && self.cluster.find(consul::node(name, self.in_datacenter(dc)?.dc))?.is_some()
            {
                return Ok(());
            }
        }
        if !self.agent().is_ok_and(|agent| !agent.debug_config.acls_enabled) {
            self.sees_all_nodes()?;
        }
        let reason =
            format!("the Consul at {} knows none of this Nomad's nodes", connection.consul);
        Err(self.gap(
            Failure::new(FailureKind::Other, reason)
                .remedy("set CONSUL_HTTP_ADDR to this cluster's Consul"),
        ))
    }

    /// A few Nomad nodes that have a Consul agent.
    fn witnesses(self) -> Seen<Vec<&'a Node>> {
        let cluster = self.cluster;
        let with_consul = |ids: Vec<&str>| -> Seen<Vec<&'a Node>> {
            let nodes =
                super::all_seen(ids.into_iter().take(WITNESSES).map(|id| cluster.node(id)))?;
            Ok(nodes
                .into_iter()
                .filter(|node| node.attribute("unique.consul.name").is_some())
                .collect())
        };
        let any_ready = || {
            with_consul(
                cluster.nodes()?.iter().filter(|n| n.is_ready()).map(|n| n.id.as_str()).collect(),
            )
        };
        let of_jobs = || {
            let allocs = super::all_seen(
                cluster.groups().filter(|g| g.uses_consul()).map(|g| cluster.allocs_of(g)),
            )?;
            with_consul(
                allocs
                    .into_iter()
                    .flatten()
                    .filter(|a| a.is_live())
                    .map(|a| a.node_id.as_str())
                    .collect(),
            )
        };
        // Whichever list the scope reads anyway comes first.
        let by_job = !cluster.scope.jobs.is_empty();
        match if by_job { of_jobs()? } else { any_ready()? } {
            none if none.is_empty() => {
                if by_job {
                    any_ready()
                } else {
                    of_jobs()
                }
            }
            some => Ok(some),
        }
    }
}
