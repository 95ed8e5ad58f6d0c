//! The ports by which calls enter an allocation.

use super::Member;
use crate::snapshot::nomad::{Listener, Port, Upstream};

/// How a client outside the allocation reaches a gateway's listener.
pub enum ListenerAccess<'a> {
    /// At the listener's own port: on the host, or at the allocation's address.
    Direct,
    Mapped(&'a Port),
    /// At a dynamic port that no service is registered with.
    Unadvertised(&'a Port),
    Unmapped,
}

impl<'a> Member<'a> {
    /// The service's port, if the sidecar forwards to the host port while the task listens on `to`.
    pub fn misdirected_port(&self) -> Option<&'a Port> {
        let proxy = &self.sidecar()?.proxy;
        let forwards_to_loopback = is_default_address(&proxy.local_service_address);
        let follows_host_port = proxy.local_service_port == 0
            && ["", "auto", "host"].contains(&self.service.address_mode.as_str());
        let port = self.group().ports().find(|port| port.label == self.service.port_label)?;
        (forwards_to_loopback && follows_host_port && port.to > 0 && port.to != port.value)
            .then_some(port)
    }

    /// The name of a service in the group that listens on this upstream's local port.
    pub fn service_on_same_port(&self, upstream: &Upstream) -> Option<String> {
        let uses_port = |member: &Member| {
            let Some(proxy) = member.sidecar().map(|sidecar| &sidecar.proxy) else { return false };
            let label = &member.service.port_label;
            let mapped = self.group().ports().find(|port| port.label == *label).map(|port| port.to);
            let configured = Some(proxy.local_service_port).filter(|&port| port > 0);
            is_default_address(&proxy.local_service_address)
                && configured.or(mapped).or(label.parse().ok()) == Some(upstream.local_bind_port)
        };
        let may_clash =
            upstream.local_bind_port > 0 && is_default_address(&upstream.local_bind_address);
        Some(Self::all_of(self.group()).find(|member| may_clash && uses_port(member))?.name)
    }

    pub fn listener_access(&self, listener: &Listener) -> ListenerAccess<'a> {
        let group = self.group();
        if group.network_mode() != "bridge"
            || self.service.address_mode.starts_with("alloc")
            || listener.port <= 0
        {
            return ListenerAccess::Direct;
        }
        let is_advertised = |port: &Port| {
            port.value > 0 || group.all_services().any(|service| service.port_label == port.label)
        };
        let mapped = group
            .ports()
            .filter(|port| listener.port == if port.to > 0 { port.to } else { port.value });
        match mapped.max_by_key(|port| is_advertised(port)) {
            Some(port) if is_advertised(port) => ListenerAccess::Mapped(port),
            Some(port) => ListenerAccess::Unadvertised(port),
            None => ListenerAccess::Unmapped,
        }
    }
}

/// Whether an address in a proxy's settings is loopback. An empty address defaults to loopback.
fn is_default_address(address: &str) -> bool {
    ["", "127.0.0.1", "localhost"].contains(&address)
}
