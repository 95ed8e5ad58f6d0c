use std::net::IpAddr;

use itertools::Itertools;

use super::node_address::{MAX_DETAILED_NODES, node_fault, with_fix, with_interface};
use crate::facts::all_seen;
use crate::model::address::DefaultAddress;
use crate::model::registry::{DeployedService, Listing};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "service-wrong-interface",
    title: "A service is advertised on a different network than its node",
    fault: "Ports get their address from `client.network_interface`, never from `bind_addr` or \
        `advertise`. The default is the interface of the default route. On a machine with several \
        networks, that interface may have a public address, a link-local address, or a NAT address \
        that is the same on every node.",
    not_a_fault: "A `host_network` or `address` in the job. The address modes `alloc` and \
        `driver`. A public interface that the client's configuration names. A private network \
        other than the agents' network may be intended, so that finding is a note.",
    fix: "Set `client.network_interface`, or give the port a `host_network`. Restart the client. \
        Then replace its allocations, because they keep their original address.",
    check,
};

#[derive(Clone, Copy, PartialEq, Hash)]
enum Anomaly {
    LinkLocal,
    /// Several nodes have the same address.
    Repeated,
    Public,
    OtherNetwork,
}

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let all_at_node_address = |deployed: DeployedService| {
        deployed.listed().all(|(_, listing)| is_at_node_address(listing))
    };
    if cluster.proposed_jobs().is_empty() && DeployedService::all(cluster).all(all_at_node_address)
    {
        return Ok(Vec::new());
    }
    let node_addresses = DefaultAddress::all(cluster, |address| !address.is_loopback());
    let nodes_per_address = node_addresses.iter().counts_by(|node_address| node_address.address);
    let unusual = node_addresses.iter().filter_map(|node_address| {
        let (anomaly, agent_address) =
            anomaly(cluster, node_address, nodes_per_address[&node_address.address] > 1).ok()??;
        node_address.is_host_address(cluster).ok()?.then_some((
            node_address,
            anomaly,
            agent_address,
        ))
    });
    let unusual = unusual.collect_vec();
    // Only a client's own config shows whether the operator named the interface. Read one client,
    // and assume that the others are the same.
    let public = unusual.iter().find(|(_, anomaly, _)| *anomaly == Anomaly::Public);
    let agent = public.and_then(|(node_address, ..)| {
        cluster.client_agent(cluster.node(node_address.node_id).ok()?).ok()
    });
    let is_named = agent.map(|agent| !agent.config.client.network_interface.is_empty());
    let faults = unusual.iter().enumerate().filter_map(
        |(index, &(node_address, anomaly, agent_address))| {
            let (severity, what) = match (anomaly, is_named) {
                (Anomaly::LinkLocal, _) => (Severity::Warning, "a link-local address"),
                (Anomaly::Repeated, _) => {
                    (Severity::Warning, "an address that other nodes also have")
                }
                (Anomaly::Public, Some(true)) => return None,
                (Anomaly::Public, Some(false)) => (Severity::Warning, "a public address"),
                (Anomaly::Public, None) => (Severity::Note, "a public address"),
                (Anomaly::OtherNetwork, _) => {
                    (Severity::Note, "an address outside the agents' network")
                }
            };
            let fault = node_fault(severity, node_address);
            let cause = "ports get their address from client.network_interface, not from \
                    bind_addr or advertise. The default is the interface of the default route";
            let seen = format!("{} itself is at {agent_address}", node_address.node_name);
            let fault = Fault { summary: format!("{}, {what}", fault.summary), ..fault }
                .merge(anomaly, format!("{{names}} each advertise services at {what}"))
                .cause(cause)
                .seen(nomad::nodes(), seen);
            let fault = with_fix(cluster, fault, node_address);
            Some(if index < MAX_DETAILED_NODES {
                with_interface(cluster, fault, node_address)
            } else {
                fault
            })
        },
    );
    Ok(faults.collect())
}

/// What is unusual about the address, and the address by which the cluster knows the node.
fn anomaly(
    cluster: &Cluster,
    node_address: &DefaultAddress,
    is_repeated: bool,
) -> Seen<Option<(Anomaly, IpAddr)>> {
    let address = node_address.address;

    // For a question about one job, do not fetch the node list just to produce a note.
    let is_minor = !cluster.scope.jobs.is_empty() && is_private(address) && !is_repeated;
    if node_address.registered.is_some_and(|(_, listing)| is_at_node_address(listing)) || is_minor {
        return Ok(None);
    }
    let agent_address = cluster
        .node_stub(node_address.node_id)?
        .and_then(|node| node.address.parse::<IpAddr>().ok());
    let Some(agent_address) = agent_address
        .filter(|agent_address| *agent_address != address && !agent_address.is_loopback())
    else {
        return Ok(None);
    };
    let anomaly = match address {
        IpAddr::V4(ip) if ip.is_link_local() => Anomaly::LinkLocal,
        IpAddr::V6(ip) if ip.is_unicast_link_local() => Anomaly::LinkLocal,
        _ if is_repeated || is_on_other_node(cluster, node_address)? => Anomaly::Repeated,
        _ if !is_private(address) && is_private(agent_address) && address.is_ipv4() => {
            Anomaly::Public
        }
        _ => Anomaly::OtherNetwork,
    };
    Ok(Some((anomaly, agent_address)))
}

/// Also looks at nodes that run no service. A NAT address is on most nodes, so a few are enough.
fn is_on_other_node(cluster: &Cluster, found: &DefaultAddress) -> Seen<bool> {
    const SAMPLE_NODES: usize = 3;
    let others = cluster.nodes()?.iter().filter(|node| node.is_ready() && node.id != found.node_id);
    let others = all_seen(others.take(SAMPLE_NODES).map(|node| cluster.node(&node.id)))?;
    let mut addresses = others.iter().filter_map(|node| node.default_address());
    Ok(addresses.any(|(_, address)| address.parse() == Ok(found.address)))
}

/// Whether the instance is registered at the address by which Consul knows its node.
fn is_at_node_address(listing: Listing) -> bool {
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

    /// Edited from two nodes behind NAT. Each node gets its own address, which starts with
    /// `prefix`.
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
            let agent = json!({
                "config": {"Region": "global", "Client": {"NetworkInterface": interface}},
                "stats": {"client": {"node_id": id}},
            });
            public.clone().answer(nomad::agent().at(Some(&url)), agent)
        };
        assert_eq!(severities(&client("")), [Severity::Warning; 2]);
        assert_eq!(severities(&client("eth1")), []);
    }

    /// Edited: the service runs on only one of the two nodes behind NAT.
    #[test]
    fn the_other_node_with_the_address_need_not_run_a_service() {
        let alone = Fixture::recorded("address-wrong-interface-1")
            .edit("consul /v1/health/service/feed?", |list| {
                list.as_array_mut().unwrap().truncate(1)
            });
        assert_eq!(severities(&alone), [Severity::Warning]);
    }
}
