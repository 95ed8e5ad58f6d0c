//! Ingress gateways that no Nomad job runs.

use crate::facts::{Consul, Seen};
use crate::snapshot::consul::Instance;
use crate::snapshot::endpoints::consul;

pub struct ExternalRoute<'a> {
    pub gateway: &'a str,
    pub port: i64,
    pub to: &'a str,
    /// The endpoint that shows the route.
    pub source: String,
}

impl<'a> ExternalRoute<'a> {
    pub fn all(local_dc: Consul<'a>) -> Seen<Vec<Self>> {
        let read = || consul::config_entries("ingress-gateway", local_dc.dc);
        // Before 1.8, Consul has neither this kind of entry nor ingress gateways.
        let Some(entries) = local_dc.cluster.find(read())? else { return Ok(Vec::new()) };
        let mut routes = Vec::new();
        // A config entry remains after its gateway is gone, and then routes nothing.
        for entry in entries.iter().filter(|entry| foreign_gateway(local_dc, &entry.name).is_some())
        {
            for listener in &entry.listeners {
                let backends = listener.services.iter().filter(|backend| backend.name != "*");
                routes.extend(backends.map(|to| Self {
                    gateway: &entry.name,
                    port: listener.port,
                    to: &to.name,
                    source: read().to_string(),
                }));
            }
        }
        Ok(routes)
    }
}

fn foreign_gateway<'a>(local_dc: Consul<'a>, name: &str) -> Option<&'a Instance> {
    let mut instances = local_dc.instances(name).ok()?.iter();
    instances.find(|instance| {
        instance.service.kind == "ingress-gateway" && instance.service.alloc_id().is_none()
    })
}
