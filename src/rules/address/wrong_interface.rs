use std::net::IpAddr;

use itertools::Itertools;

use super::{DETAILED, of_node, with_interface};
use crate::model::address::Exposure;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "service-wrong-interface",
    title: "A service is advertised on another network than its node",
    fault: "Ports take their address from `client.network_interface`, by default the interface of the \
        default route, and never from `bind_addr` or `advertise`. On a machine with several networks \
        that may be a public address, a link-local one, or a NAT address that every node has.",
    not_a_fault: "A `host_network` or `address` in the job, `alloc` or `driver` mode, and a public \
        interface that the client's configuration names. A private network apart from the agents' may \
        be meant, and is a note.",
    fix: "Set `client.network_interface`, or give the port a `host_network`. Restart the client, and \
        replace its allocations, which keep the address that they were given.",
    check,
};

#[derive(Clone, Copy, PartialEq)]
enum Oddity {
    LinkLocal,
    /// Several nodes have it.
    Repeated,
    Public,
    Apart,
}

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let exposures = Exposure::all(cluster);
    let holders = exposures.iter().counts_by(|exposure| exposure.address);
    let odd = exposures.iter().filter_map(|exposure| {
        let (oddity, own) = oddity(cluster, exposure, holders[&exposure.address] > 1).ok()??;
        exposure.is_hosts(cluster).ok()?.then_some((exposure, oddity, own))
    });
    let odd = odd.collect_vec();
    // Whether the operator named the interface is on the client alone, so one speaks for all.
    let public = odd.iter().find(|(_, oddity, _)| *oddity == Oddity::Public);
    let agent = public.and_then(|(exposure, ..)| cluster.client_agent(cluster.node(exposure.node_id).ok()?).ok());
    let is_named = agent.map(|agent| !agent.config.client.network_interface.is_empty());
    let faults = odd.iter().enumerate().filter_map(|(index, &(exposure, oddity, own))| {
        let (severity, what) = match (oddity, is_named) {
            (Oddity::LinkLocal, _) => (Severity::Warning, "a link-local address"),
            (Oddity::Repeated, _) => (Severity::Warning, "an address that other nodes have too"),
            (Oddity::Public, Some(true)) => return None,
            (Oddity::Public, Some(false)) => (Severity::Warning, "a public address"),
            (Oddity::Public, None) => (Severity::Note, "a public address"),
            (Oddity::Apart, _) => (Severity::Note, "an address on another network than the agents'"),
        };
        let fault = of_node(severity, exposure);
        let fault = Fault { summary: format!("{}, {what}", fault.summary), ..fault }
            .alike(format!("{{names}} each advertise services at {what}"))
            .cause("ports take their address from client.network_interface, by default that of the default route, and not from bind_addr or advertise")
            .seen(nomad::nodes(), format!("{} itself is at {own}", exposure.node_name))
            .fix(Risk::RestartsTasks, "set client.network_interface to the interface that clients reach, restart the client, and replace its allocations");
        Some(if index < DETAILED { with_interface(cluster, fault, exposure) } else { fault })
    });
    Ok(faults.collect())
}

/// What is odd about the address, and the one by which the cluster knows the node.
fn oddity(cluster: &Cluster, exposure: &Exposure, is_repeated: bool) -> Seen<Option<(Oddity, IpAddr)>> {
    let address = exposure.address;
    let instance = exposure.registered.and_then(|(_, listing)| listing.instance());
    let is_plain = instance.is_some_and(|instance| instance.node.address == instance.address());
    // A note is not worth the list of nodes to a question about one job.
    let is_minor = !cluster.scope.jobs.is_empty() && is_private(address) && !is_repeated;
    if address.is_loopback() || is_plain || is_minor {
        return Ok(None);
    }
    let own = cluster.node_stub(exposure.node_id)?.and_then(|node| node.address.parse::<IpAddr>().ok());
    let Some(own) = own.filter(|own| *own != address && !own.is_loopback()) else { return Ok(None) };
    let oddity = match address {
        IpAddr::V4(ip) if ip.is_link_local() => Oddity::LinkLocal,
        IpAddr::V6(ip) if ip.is_unicast_link_local() => Oddity::LinkLocal,
        _ if is_repeated => Oddity::Repeated,
        _ if !is_private(address) && is_private(own) && address.is_ipv4() => Oddity::Public,
        _ => Oddity::Apart,
    };
    Ok(Some((oddity, own)))
}

fn is_private(address: IpAddr) -> bool {
    match address {
        // Overlay networks use 100.64.0.0/10.
        IpAddr::V4(ip) => ip.is_private() || matches!(ip.octets(), [100, 64..128, ..]),
        IpAddr::V6(ip) => ip.is_unique_local(),
    }
}
