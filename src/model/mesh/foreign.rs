//! Ingress gateways that no Nomad job runs.

use crate::model::{Consul, Seen};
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
        let Some(entries) = ours.cluster.find(read())? else {
            return Self::from_bind_addresses(ours);
        };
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

    /// Where Consul has no such entries, only the bind addresses tell: Nomad names each after its target.
    fn from_bind_addresses(ours: Consul<'a>) -> Seen<Vec<Self>> {
        let names = ours.service_names()?.filter(|name| !name.ends_with("-sidecar-proxy"));
        let mut routes = Vec::new();
        for gateway in
            names.filter_map(|name| foreign_gateway(ours, name)).map(|instance| &instance.service)
        {
            let binds = gateway
                .proxy
                .iter()
                .filter_map(|proxy| proxy.config.understood())
                .flat_map(|config| &config.bind_addresses);
            let targets =
                binds.filter(|(name, _)| !["*", "default", "lan", "wan"].contains(&name.as_str()));
            let source = || consul::instances(&gateway.name, ours.dc).to_string();
            routes.extend(targets.map(|(to, bind)| Self {
                gateway: &gateway.name,
                port: bind.port,
                to,
                source: source(),
            }));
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
