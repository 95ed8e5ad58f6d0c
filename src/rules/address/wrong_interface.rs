use std::net::IpAddr;

use itertools::Itertools;

use super::{DETAILED, of_node, with_interface};
use crate::model::address::DefaultAddress;
use crate::model::registry::{DeployedService, Listing};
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

#[derive(Clone, Copy, PartialEq, Hash)]
enum Oddity {
    LinkLocal,
    /// Several nodes have it.
    Repeated,
    Public,
    Apart,
}

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let is_all_plain =
        |deployed: DeployedService| deployed.listed().all(|(_, listing)| is_plain(listing));
    if cluster.proposed_jobs().is_empty() && DeployedService::all(cluster).all(is_all_plain) {
        return Ok(Vec::new());
    }
    let defaults = DefaultAddress::all(cluster, |address| !address.is_loopback());
    let holders = defaults.iter().counts_by(|default| default.address);
    let odd = defaults.iter().filter_map(|default| {
        let (oddity, own) = oddity(cluster, default, holders[&default.address] > 1).ok()??;
        default.is_hosts(cluster).ok()?.then_some((default, oddity, own))
    });
    let odd = odd.collect_vec();
    // Whether the operator named the interface is on the client alone, so one speaks for all.
    let public = odd.iter().find(|(_, oddity, _)| *oddity == Oddity::Public);
    let agent = public
        .and_then(|(default, ..)| cluster.client_agent(cluster.node(default.node_id).ok()?).ok());
    let is_named = agent.map(|agent| !agent.config.client.network_interface.is_empty());
    let faults = odd.iter().enumerate().filter_map(|(index, &(default, oddity, own))| {
        let (severity, what) = match (oddity, is_named) {
            (Oddity::LinkLocal, _) => (Severity::Warning, "a link-local address"),
            (Oddity::Repeated, _) => (Severity::Warning, "an address that other nodes have too"),
            (Oddity::Public, Some(true)) => return None,
            (Oddity::Public, Some(false)) => (Severity::Warning, "a public address"),
            (Oddity::Public, None) => (Severity::Note, "a public address"),
            (Oddity::Apart, _) => (Severity::Note, "an address on another network than the agents'"),
        };
        let fault = of_node(severity, default);
        let fault = Fault { summary: format!("{}, {what}", fault.summary), ..fault }
            .merge(oddity, format!("{{names}} each advertise services at {what}"))
            .cause("ports take their address from client.network_interface, by default that of the default route, and not from bind_addr or advertise")
            .seen(nomad::nodes(), format!("{} itself is at {own}", default.node_name))
            .fix(Risk::RestartsTasks, "set client.network_interface to the interface that clients reach, restart the client, and replace its allocations");
        Some(if index < DETAILED { with_interface(cluster, fault, default) } else { fault })
    });
    Ok(faults.collect())
}

/// What is odd about the address, and the one by which the cluster knows the node.
fn oddity(
    cluster: &Cluster,
    default: &DefaultAddress,
    is_repeated: bool,
) -> Seen<Option<(Oddity, IpAddr)>> {
    let address = default.address;

    // A note is not worth the list of nodes to a question about one job.
    let is_minor = !cluster.scope.jobs.is_empty() && is_private(address) && !is_repeated;
    if default.registered.is_some_and(|(_, listing)| is_plain(listing)) || is_minor {
        return Ok(None);
    }
    let own =
        cluster.node_stub(default.node_id)?.and_then(|node| node.address.parse::<IpAddr>().ok());
    let Some(own) = own.filter(|own| *own != address && !own.is_loopback()) else {
        return Ok(None);
    };
    let oddity = match address {
        IpAddr::V4(ip) if ip.is_link_local() => Oddity::LinkLocal,
        IpAddr::V6(ip) if ip.is_unicast_link_local() => Oddity::LinkLocal,
        _ if is_repeated => Oddity::Repeated,
        _ if !is_private(address) && is_private(own) && address.is_ipv4() => Oddity::Public,
        _ => Oddity::Apart,
    };
    Ok(Some((oddity, own)))
}

/// Whether it is at the address by which Consul knows its node.
fn is_plain(listing: Listing) -> bool {
    listing.instance().is_some_and(|instance| instance.node.address == instance.address())
}

fn is_private(address: IpAddr) -> bool {
    match address {
        // Overlay networks use 100.64.0.0/10.
        IpAddr::V4(ip) => ip.is_private() || matches!(ip.octets(), [100, 64..128, ..]),
        IpAddr::V6(ip) => ip.is_unique_local(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::address::testing::{in_group, proposed};
    use crate::rules::testing::Fixture;

    fn severities(fixture: &Fixture) -> Vec<Severity> {
        fixture.faults(&RULE).iter().map(|fault| fault.severity).collect()
    }

    /// Edited from two nodes behind NAT: each gets an address of its own that starts with this.
    fn on_network(prefix: &str) -> Fixture {
        let mut last = 0;
        Fixture::recorded("address-wrong-interface-1").edit_each(
            "consul /v1/health/service/feed?",
            |entry| {
                last += 1;
                entry["Service"]["Address"] = format!("{prefix}.{last}").into();
            },
        )
    }

    #[test]
    fn one_address_on_two_nodes_is_one_finding_also_for_a_proposed_job() {
        let nat = Fixture::recorded("address-wrong-interface-1");
        let findings = nat.findings();
        assert_eq!(findings.iter().filter(|finding| finding.rule == RULE.id).count(), 1);
        assert!(
            findings[0].summary.starts_with("worker-1 and worker-2"),
            "{}",
            findings[0].summary
        );
        assert_eq!(
            severities(&proposed(nat, in_group("host", 0, json!({"PortLabel": "http"})))),
            [Severity::Warning; 2]
        );
    }

    #[test]
    fn link_local_is_a_warning_and_a_private_split_a_note() {
        assert_eq!(severities(&on_network("169.254.0")), [Severity::Warning; 2]);
        assert_eq!(severities(&on_network("192.168.7")), [Severity::Note; 2]);
        Fixture::recorded("service-failing-1").silent(&RULE);
    }

    #[test]
    fn a_public_address_is_a_warning_only_if_nobody_named_its_interface() {
        let public = on_network("203.0.113");
        let client = |interface: &str| {
            let (id, url) = public.ask(|cluster| {
                let node =
                    cluster.nodes().unwrap().iter().find(|node| node.name == "worker-1").unwrap();
                (node.id.clone(), format!("http://{}:4646", node.address))
            });
            let agent = json!({"config": {"Region": "global", "Client": {"NetworkInterface": interface}}, "stats": {"client": {"node_id": id}}});
            public.clone().answer(nomad::agent().at(Some(&url)), agent)
        };
        assert_eq!(severities(&client("")), [Severity::Warning; 2]);
        assert_eq!(severities(&client("eth1")), []);
    }
}
