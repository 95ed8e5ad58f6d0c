use crate::model::config::{KeyPath, local_agents};
use crate::model::placement::Need;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::host::Host;
use crate::snapshot::nomad::{HostNetwork, Node};

pub const RULE: Rule = Rule {
    id: "host-network-unmatched",
    title: "A host network is defined, but matches none of the node's addresses",
    fault: "The node lists the host network, but the list only repeats the node's configuration. \
        Either `cidr` or `interface` matches no address, the CIDR is malformed, or the interface \
        came up after the agent started. Nomad logs nothing.",
    not_a_fault: "One configuration file for all nodes, where only some nodes have a matching \
        address and every job finds enough of those nodes.",
    fix: "Correct the `host_network` block, or start Nomad after the interface is up. Then restart \
        the client.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let (cluster, group) = (case.cluster, case.group);
    let Need::HostNetwork(name) = case.blame.need else { return Ok(None) };
    let Some(case) = case.on_nodes(|node| node.host_networks.contains_key(name)) else {
        return Ok(None);
    };
    let nodes = all_seen(case.blame.nodes.iter().map(|(row, _)| cluster.node(&row.id)))?;
    let agents = local_agents(cluster).unwrap_or_default();
    let local = nodes.iter().find_map(|node| {
        Some((node, agents.iter().find(|agent| agent.node_id() == Some(&node.id))?))
    });
    let node = local.map_or(&nodes[0], |(node, _)| node);
    let network = &node.host_networks[name];

    // Nomad reports only addresses that are in a host network, so prefer the host's own list.
    let (source, addresses): (_, Vec<_>) = match local {
        Some((_, agent)) => (
            "this host".to_owned(),
            agent.host.addresses.iter().map(|a| (a.interface.as_str(), a.ip)).collect(),
        ),
        None => (nomad::node(&node.id).to_string(), reported_addresses(node)),
    };
    let ranges: Result<Vec<ipnet::IpNet>, _> =
        network.cidr.split(',').filter(|range| !range.is_empty()).map(str::parse).collect();
    let matches_now = ranges
        .as_ref()
        .is_ok_and(|ranges| addresses.iter().any(|&address| matches(network, ranges, address)));
    let written = local.and_then(|(_, agent)| {
        let block = KeyPath::dotted("client.host_network").join(name);
        // The file may have changed since the agent read it.
        [("cidr", &network.cidr), ("interface", &network.interface)].into_iter().find_map(
            |(key, running)| {
                agent.config.settings.get(&block.join(key)).filter(|it| it.value == **running)
            },
        )
    });
    let cause = match ranges {
        Err(_) => {
            format!(
                "\"{}\" is not a list of CIDR ranges. Nomad ignores the value without a message",
                network.cidr
            )
        }
        Ok(_) if matches_now => {
            "an address matches now, but the address came up after the agent started".to_owned()
        }
        Ok(_) => format!("no address of {} is {}", node.name, describe_selector(network)),
    };
    let addresses = addresses
        .iter()
        .filter(|(_, ip)| !is_on_every_host(ip))
        .map(|(interface, ip)| format!("{ip} on {interface}"));
    let fault = case
        .fault(format!(
            "{group} needs host network \"{name}\", which has no address on {}",
            case.node_names()
        ))
        .merge(
            name,
            format!(
                "jobs {{names}} need host network \"{name}\", which has no address on their nodes"
            ),
        )
        .cause(cause)
        .same_cause((&network.cidr, &network.interface, matches_now))
        .seen(
            nomad::node(&node.id),
            format!("\"{name}\" matches every address {}", describe_selector(network)),
        )
        .seen(source, format!("{} has {}", node.name, addresses.collect::<Vec<_>>().join(", ")))
        .with(written, |fault, setting| fault.at(&setting.at, "matched no address"))
        .in_job_file(group.job, format!("{}/Networks/0", group.path()))
        .underlining(name, None)
        .fix(
            Risk::Safe,
            match matches_now {
                true => "restart the client. For the next boot, make Nomad start only after the \
                interface has its address"
                    .to_owned(),
                false => format!(
                    "change host_network \"{name}\" to match an address that the node has. Restart \
                 the client when the interface of that address is up"
                ),
            },
        )
        .steps(case.on_clients(|agent, changed| {
            let host = local.filter(|(node, _)| node.id == changed.id).map(|(_, it)| it.host);
            (!matches_now).then(|| matching(agent, changed, name, host))
        }))
        .steps(super::evaluating(&case))
        .caused_by(case.setting_missing(format!("client.host_network.{name}")));
    Ok(Some(fault))
}

/// The edit with which the network matches an address. A near value counts only if its address is
/// in none of the node's networks, so that a private port does not move to the default address.
fn matching(agent: &AgentSteps, node: &Node, name: &str, host: Option<&Host>) -> Step {
    let (network, used) = (&node.host_networks[name], reported_addresses(node));
    let own = host.iter().flat_map(|host| &host.addresses);
    let lacks_interface = network.cidr.is_empty()
        || host.is_some()
            && !network.interface.is_empty()
            && own.clone().all(|it| it.interface != network.interface);
    let unused = own.filter(|it| !it.ip.is_loopback() && used.iter().all(|(_, ip)| *ip != it.ip));
    let (key, written, values): (_, _, Vec<_>) = match lacks_interface {
        true => ("interface", &network.interface, unused.map(|it| it.interface.clone()).collect()),
        false => {
            let ranges = unused.filter_map(|it| ipnet::IpNet::new(it.ip, it.prefix).ok());
            ("cidr", &network.cidr, ranges.map(|range| range.trunc().to_string()).collect())
        }
    };
    let setting = format!("client.host_network.{name}.{key}");
    match nearest(written, values.iter().map(String::as_str)) {
        Some(meant) => agent.set(&setting, meant),
        None => agent
            .set(&setting, "<VALUE>")
            .blank("<VALUE>", format!("the {key} of the node's address in this network")),
    }
}

type Address<'a> = (&'a str, std::net::IpAddr);

fn reported_addresses(node: &Node) -> Vec<Address<'_>> {
    let addresses = node.node_resources.addresses();
    addresses
        .filter_map(|(interface, address)| {
            Some((interface.device.as_str(), address.address.parse().ok()?))
        })
        .collect()
}

fn matches(network: &HostNetwork, ranges: &[ipnet::IpNet], (interface, ip): Address) -> bool {
    (network.interface.is_empty() || network.interface == interface)
        && (ranges.is_empty() || ranges.iter().any(|range| range.contains(&ip)))
}

/// Every host has IPv6 link-local and loopback addresses, so listing them does not help.
fn is_on_every_host(ip: &std::net::IpAddr) -> bool {
    matches!(ip, std::net::IpAddr::V6(ip) if ip.is_unicast_link_local() || ip.is_loopback())
}

fn describe_selector(network: &HostNetwork) -> String {
    let parts = [("in", &network.cidr), ("on", &network.interface)]
        .into_iter()
        .filter(|(_, value)| !value.is_empty());
    parts.map(|(word, value)| format!("{word} {value}")).collect::<Vec<_>>().join(" and ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn with_cidr(cidr: &str) -> Fixture {
        Fixture::recorded("host-network-cidr-matches-nothing-1")
            .edit("nomad /v1/node/", |node| node["HostNetworks"]["backplane"]["CIDR"] = cidr.into())
    }

    #[test]
    fn shows_the_addresses_that_the_host_has() {
        with_cidr("192.168.14.0/24")
            .fires(&RULE, &["is in 192.168.14.0/24", "192.168.41.5 on ens10"]);
    }

    #[test]
    fn distinguishes_a_bad_range_from_a_late_interface() {
        with_cidr("192.168.41.0").fires(&RULE, &["not a list of CIDR ranges"]);
        with_cidr("192.168.41.0/24").fires(&RULE, &["came up after the agent"]);
    }

    #[test]
    fn one_file_for_all_nodes_is_no_fault() {
        Fixture::recorded("healthy-but-odd-1").silent(&RULE);
    }

    #[test]
    fn a_near_range_is_offered_unless_it_holds_the_default_address() {
        let pasted =
            |cidr| with_cidr(cidr).fires(&RULE, &[]).fix.steps.remove(0).edit.unwrap().text;
        assert_eq!(pasted("192.168.14.0/24"), "cidr = \"192.168.41.0/24\"");
        assert_eq!(pasted("10.0.1.0/24"), "cidr = \"<VALUE>\"");
    }
}
