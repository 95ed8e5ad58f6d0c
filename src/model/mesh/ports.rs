//! The ports by which calls enter an allocation.

use super::Member;
use crate::snapshot::nomad::{Listener, Port};

/// How a client outside the allocation reaches a gateway's listener.
pub enum Entrance<'a> {
    /// At the listener's own port: on the host, or at the allocation's address.
    Direct,
    Mapped(&'a Port),
    /// At a dynamic port that no service is registered with.
    Unadvertised(&'a Port),
    Unmapped,
}

impl<'a> Member<'a> {
    /// Its service's port, if the sidecar dials the host's side of it while the task is on `to`.
    pub fn misdirected_port(&self) -> Option<&'a Port> {
        let proxy = &self.sidecar()?.proxy;
        let dials_loopback =
            ["", "127.0.0.1", "localhost"].contains(&proxy.local_service_address.as_str());
        let follows_host_port = proxy.local_service_port == 0
            && ["", "auto", "host"].contains(&self.service.address_mode.as_str());
        let port = self.group().ports().find(|port| port.label == self.service.port_label)?;
        (dials_loopback && follows_host_port && port.to > 0 && port.to != port.value)
            .then_some(port)
    }

    pub fn entrance(&self, listener: &Listener) -> Entrance<'a> {
        let group = self.group();
        if group.network_mode() != "bridge"
            || self.service.address_mode.starts_with("alloc")
            || listener.port <= 0
        {
            return Entrance::Direct;
        }
        let is_known = |port: &Port| {
            port.value > 0 || group.all_services().any(|service| service.port_label == port.label)
        };
        let leading = group
            .ports()
            .filter(|port| listener.port == if port.to > 0 { port.to } else { port.value });
        match leading.max_by_key(|port| is_known(port)) {
            Some(port) if is_known(port) => Entrance::Mapped(port),
            Some(port) => Entrance::Unadvertised(port),
            None => Entrance::Unmapped,
        }
    }
}
