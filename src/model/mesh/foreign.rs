//! Ingress gateways that no Nomad job runs.

use crate::facts::{Consul, Seen};
use crate::snapshot::consul::Instance;
use crate::snapshot::endpoints::consul;

pub struct ForeignRoute<'a> {
    pub gateway: &'a str,
    pub port: i64,
    pub to: &'a str,
    /// The endpoint that shows it.
    pub source: String,
}

impl<'a> ForeignRoute<'a> {
    pub fn all(ours: Consul<'a>) -> Seen<Vec<Self>> {
        let read = || consul::config_entries("ingress-gateway", ours.dc);
        // Before 1.8, Consul has neither this kind of entry nor ingress gateways.
        let Some(entries) = ours.cluster.find(read())? else { return Ok(Vec::new()) };
        let mut routes = Vec::new();
        // An entry outlives its gateway, and then routes nothing.
        for entry in entries.iter().filter(|entry| foreign_gateway(ours, &entry.name).is_some()) {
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

fn foreign_gateway<'a>(ours: Consul<'a>, name: &str) -> Option<&'a Instance> {
    let mut instances = ours.instances(name).ok()?.iter();
    instances.find(|instance| {
        instance.service.kind == "ingress-gateway" && instance.service.alloc_id().is_none()
    })
}
