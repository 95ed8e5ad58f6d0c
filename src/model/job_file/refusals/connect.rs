//! A service's `connect` block: sidecars, gateways and native services.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::{Validator, inner, is_off, is_set, items, known, may_be_absent};
use crate::model::job_file::sidecars::is_isolated;
use crate::parse::job::{Node, UNKNOWN};

impl Validator<'_> {
    pub(super) fn connect(&mut self, connect: &Node, service: &Node, group: &Node) {
        self.refuse_if(
            service.text("Provider") == "nomad",
            connect,
            "the mesh needs the consul provider",
            "remove provider = \"nomad\"",
        );
        if ["Native", "SidecarService", "Gateway"].iter().any(|key| may_be_absent(connect, key)) {
            return;
        }
        let (sidecar, gateway) = (connect.get("SidecarService"), connect.get("Gateway"));
        let roles = sidecar.iter().chain(&gateway).count() + usize::from(connect.flag("Native"));
        self.refuse_if(
            roles != 1,
            connect,
            "a connect block needs exactly one of sidecar_service, gateway and native",
            "for a sidecar, write `sidecar_service {}` in the connect block",
        );
        if connect.flag("Native") {
            self.native(service, group);
        }
        let networks: Vec<_> = group.blocks("Networks").collect();
        let takes_cni = self.release >= (1, 11, 0);
        let fits = |network: &Node| {
            network.text("Mode") == "bridge"
                || takes_cni && is_isolated(network)
                || gateway.is_some() && network.text("Mode") == "host"
                || network.text("Mode").contains(UNKNOWN)
        };
        if sidecar.or(gateway).is_some()
            && !may_be_absent(group, "Networks")
            && !matches!(networks[..], [only] if fits(only))
        {
            let at = networks.first().map_or(connect, |network| network.nearest("Mode"));
            self.refuse(
                at,
                "a group with a proxy needs exactly one network, in bridge mode",
                "write `network { mode = \"bridge\" }` in the group. A gateway can also use \
                    \"host\"",
            );
        }
        for named in [service, group].into_iter().filter(|_| sidecar.is_some()) {
            let upper = known(named, "Name").is_some_and(|name| name.contains(char::is_uppercase));
            self.refuse_if(
                upper,
                named.nearest("Name"),
                "with a sidecar, the service's and the group's names must be in lower case",
                "write this name in lower case",
            );
        }
        if sidecar.is_some() {
            self.exposed_checks(service, group);
        }
        if let Some(proxy) = inner(connect, "SidecarService/Proxy/TransparentProxy") {
            self.transparent_proxy(proxy, group);
        }
        gateway.into_iter().for_each(|gateway| self.gateway(gateway, service));
    }

    fn native(&mut self, service: &Node, group: &Node) {
        // In a group with a network, the servers have already named the only task.
        match group.blocks("Tasks").count() {
            _ if may_be_absent(group, "Tasks") => {}
            0 | 1 => self.needs(service, "a native service without a network", "TaskName", "task"),
            _ => self.needs(service, "a native service among several tasks", "TaskName", "task"),
        }
        self.names_a_task(service, group);
        if self.has("native-without-port") {
            self.needs(service, "from Nomad 1.9.2, a native service", "PortLabel", "port");
        }
    }

    /// The servers must know the port of the service when the job is submitted.
    fn exposed_checks(&mut self, service: &Node, group: &Node) {
        let is_exposed = |check: &Node| check.flag("Expose") && check.text("Path").starts_with('/');
        let label = service.text("PortLabel");
        let is_known = [service.get("PortLabel"), group.get("Networks")];
        let is_fixed =
            label.parse().is_ok_and(|port: i128| port > 0) || is_static_port(group, label);
        self.refuse_if(
            service.blocks("Checks").any(is_exposed)
                && !is_fixed
                && is_known.into_iter().flatten().all(Node::is_known),
            service.nearest("PortLabel"),
            "a service with an exposed check needs a port number or a static port",
            "set the service's port to the number that the task listens on",
        );
    }

    fn transparent_proxy(&mut self, proxy: &Node, group: &Node) {
        let connects = group.blocks("Services").filter(|it| inner(it, "Connect").is_some());
        self.refuse_if(
            connects.count() > 1,
            proxy,
            "a group with a transparent proxy can have only one connect block",
            "move the other services with a connect block to groups of their own",
        );
        let sets_dns =
            |dns: &Node| ["Servers", "Searches", "Options"].iter().any(|k| is_set(dns, k));
        self.refuse_if(
            is_off(proxy, "NoDNS")
                && group.blocks("Networks").flat_map(|it| it.get("DNS")).any(sets_dns),
            proxy,
            "a transparent proxy cannot be combined with the network's dns block",
            "add no_dns = true, or remove the dns block",
        );
        for field in ["UID", "ExcludeUIDs"] {
            self.refuse_if(
                texts(proxy, field).any(|id| id.parse::<u16>().is_err()),
                proxy.nearest(field),
                "this is not a user ID",
                "write a number from 0 to 65535",
            );
        }
        self.within(proxy, "OutboundPort", "outbound_port", 0.0, 65535.0);
        let is_port =
            |port: &Node| port.to_json().as_i64().is_none_or(|n| u16::try_from(n).is_ok());
        self.refuse_if(
            !items(proxy, "ExcludeOutboundPorts").iter().all(is_port),
            proxy.nearest("ExcludeOutboundPorts"),
            "exclude_outbound_ports is out of range",
            "write numbers from 0 to 65535",
        );
        self.refuse_if(
            texts(proxy, "ExcludeOutboundCIDRs").any(|cidr| cidr.parse::<IpNet>().is_err()),
            proxy.nearest("ExcludeOutboundCIDRs"),
            "exclude_outbound_cidrs has an entry that is not a CIDR",
            "write each entry like \"10.0.0.0/8\"",
        );
        let is_wrong = |port: &str| port.parse::<u16>().is_err() && !is_static_port(group, port);
        self.refuse_if(
            group.nearest("Networks").is_known()
                && texts(proxy, "ExcludeInboundPorts").any(is_wrong),
            proxy.nearest("ExcludeInboundPorts"),
            "exclude_inbound_ports takes only numbers and the labels of static ports",
            "write the number of the port that the task listens on",
        );
    }

    pub(super) fn upstream_listeners(&mut self, group: &Node) {
        let proxies = group.blocks("Services").filter_map(|s| s.at("Connect/SidecarService/Proxy"));
        let mut taken = BTreeSet::new();
        for upstream in proxies.flat_map(|proxy| proxy.blocks("Upstreams")).filter(|u| u.is_known())
        {
            let port = upstream.number("LocalBindPort").unwrap_or_default() as i64;
            let twice = !taken.insert((
                upstream.text("LocalBindSocketPath"),
                upstream.text("LocalBindAddress"),
                port,
            ));
            self.refuse_if(
                twice,
                upstream.nearest("LocalBindPort"),
                "another upstream of the group listens on the same port",
                "give each upstream a different local_bind_port",
            );
        }
    }
}

fn is_static_port(group: &Node, label: &str) -> bool {
    let mut ports = group.blocks("Networks").flat_map(|network| network.blocks("ReservedPorts"));
    ports.any(|port| port.text("Label") == label)
}

/// The known strings of a field that is a string or a list.
fn texts<'n>(block: &'n Node, field: &str) -> impl Iterator<Item = &'n str> + use<'n> {
    let nodes = block.get(field).into_iter().chain(items(block, field));
    nodes.filter(|node| node.is_known()).filter_map(Node::as_text)
}
