//! The mesh's CA, for the rules about its certificates.

use crate::model::quorum::consul_agent;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::consul::{Agent, MeshCa};

pub struct Mesh<'s> {
    pub agent: &'s Agent,
    /// Whether the catalog has a sidecar or a gateway.
    pub is_used: bool,
}

impl<'s> Mesh<'s> {
    /// `None` unless the mesh is known to be on. Otherwise a request for the CA would leave an
    /// error in the agent's log.
    pub fn of(cluster: &'s Cluster) -> Seen<Option<Self>> {
        let Some(agent) = consul_agent(cluster) else { return Ok(None) };
        let Some(is_enabled) = agent.debug_config.connect_enabled else { return Ok(None) };
        let is_used = cluster.consul()?.service_names()?.any(|name| {
            let gateways = ["mesh-gateway", "ingress-gateway", "terminating-gateway"];
            name.ends_with("-sidecar-proxy") || gateways.contains(&name)
        });
        let is_on = if agent.config.server { is_enabled } else { is_used };
        Ok(is_on.then_some(Self { agent, is_used }))
    }

    /// `None` if the CA was never set up.
    pub fn ca(&self, cluster: &'s Cluster) -> Seen<Option<&'s MeshCa>> {
        Ok(cluster.find(consul::mesh_ca())?.filter(|ca| ca.root.is_some()))
    }

    /// A fault in a mesh that nothing uses is a note.
    pub fn fault(&self, severity: Severity, part: &str, summary: impl std::fmt::Display) -> Fault {
        let subject = Subject::new(Kind::Server, Product::Consul.program()).part(part);
        Fault::new(if self.is_used { severity } else { Severity::Note }, subject, summary)
    }
}
