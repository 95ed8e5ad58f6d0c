//! Ingress, terminating and mesh gateways.

use super::{Validator, inner, is_set, may_be_absent};
use crate::parse::job::Node;

impl Validator<'_> {
    pub(super) fn gateway(&mut self, gateway: &Node, service: &Node) {
        let kinds = ["Ingress", "Terminating", "Mesh"];
        self.refuse_if(
            !kinds.iter().any(|kind| may_be_absent(gateway, kind))
                && kinds.iter().filter_map(|kind| gateway.get(kind)).count() != 1,
            gateway,
            "a gateway needs exactly one of ingress, terminating and mesh",
            "write one of these blocks in the gateway block",
        );
        inner(gateway, "Proxy").into_iter().for_each(|proxy| self.gateway_proxy(proxy));
        if let Some(ingress) = inner(gateway, "Ingress") {
            self.needs(ingress, "an ingress gateway", "Listeners", "listener");
            ingress.blocks("Listeners").for_each(|listener| self.listener(listener));
        }
        if let Some(terminating) = inner(gateway, "Terminating") {
            self.needs(terminating, "a terminating gateway", "Services", "service");
            terminating.blocks("Services").for_each(|linked| self.linked_service(linked));
        }
        if inner(gateway, "Mesh").is_some() {
            self.needs(service, "the service of a mesh gateway", "PortLabel", "port");
        }
    }

    fn gateway_proxy(&mut self, proxy: &Node) {
        let types = ["STRICT_DNS", "LOGICAL_DNS"];
        self.one_of(proxy, "EnvoyDNSDiscoveryType", "envoy_dns_discovery_type", &types);
        let addresses = proxy.get("EnvoyGatewayBindAddresses").into_iter().flat_map(Node::children);
        for address in addresses {
            self.needs(address, "a bind address", "Address", "address");
            self.needs(address, "a bind address", "Port", "port");
            // Nomad chooses the port for -1.
            if address.number("Port") != Some(-1.0) {
                self.within(address, "Port", "port", 1.0, f64::INFINITY);
            }
        }
    }

    fn listener(&mut self, listener: &Node) {
        self.needs(listener, "a listener", "Port", "port");
        self.within(listener, "Port", "port", 1.0, f64::INFINITY);
        self.needs(listener, "a listener", "Services", "service");
        self.one_of(listener, "Protocol", "protocol", &["tcp", "http", "http2", "grpc"]);
        for routed in listener.blocks("Services") {
            self.needs(routed, "a listener's service", "Name", "name");
            let is_wildcard = routed.text("Name") == "*";
            if listener.text("Protocol") == "tcp" {
                self.refuse_if(
                    is_wildcard || is_set(routed, "Hosts"),
                    routed,
                    "a TCP listener cannot route by host or to \"*\"",
                    "set the listener's protocol to \"http\"",
                );
            } else if is_wildcard && self.has("ingress-wildcard-hosts") {
                self.forbids(routed, "the service \"*\"", "Hosts", "hosts");
            }
            self.not_negative(routed, "MaxConnections", "max_connections");
            self.not_negative(routed, "MaxPendingRequests", "max_pending_requests");
            self.not_negative(routed, "MaxConcurrentRequests", "max_concurrent_requests");
        }
    }

    fn linked_service(&mut self, linked: &Node) {
        self.needs(linked, "a terminating gateway's service", "Name", "name");
        if ["CertFile", "KeyFile", "SNI"].iter().any(|field| is_set(linked, field)) {
            self.needs(linked, "a service with TLS settings", "CAFile", "ca_file");
        }
        if is_set(linked, "CertFile") || is_set(linked, "KeyFile") {
            self.needs(linked, "a client certificate", "CertFile", "cert_file");
            self.needs(linked, "a client certificate", "KeyFile", "key_file");
        }
    }
}
