//! How many more allocations the free ports of a node allow.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::need::{Bound, Holder};
use super::{Actual, Need, PlacementRequest, Share, Supply, Unmet, constraint};
use crate::facts::JobKey;
use crate::snapshot::nomad::{Node, NodeNetworking, Port};

pub(super) fn bounds(request: &PlacementRequest, node: &Node, holders: &[Holder]) -> Vec<Bound> {
    let ports = || request.group.ports();
    let fixed = ports().filter(|port| port.value > 0 && !port.ignore_collision);
    let fixed = fixed.filter_map(|port| static_port(request, port, node, holders));
    let networks = ports().filter(|port| port.value == 0).map(|port| network_of(port, node));
    let networks = networks.sorted().dedup_with_count();
    let dynamic = networks.filter_map(|(asked, name)| dynamic_ports(asked, name, node, holders));
    fixed.chain(dynamic).collect()
}

fn static_port(
    request: &PlacementRequest,
    wanted: &Port,
    node: &Node,
    holders: &[Holder],
) -> Option<Bound> {
    let tried = if request.since([1, 8, 3]) { usize::MAX } else { 1 };
    let obstacles = addresses(network_of(wanted, node), node).take(tried).map(|address| {
        let mut reserved = reserved_ranges(address, node);
        if let Some((network, _)) = reserved.find(|(_, range)| range.contains(&wanted.value)) {
            let block = network.map_or("reserved".into(), |name| format!("host_network.{name}"));
            return Some((false, Actual::PortReserved(format!("client.{block}.reserved_ports"))));
        }
        let (alloc, _) = holders
            .iter()
            .find(|(_, held)| held.ports().any(|taken| taken == (address, wanted.value)))?;
        Some((
            true,
            Actual::PortHeld { alloc: alloc.short_id().to_owned(), job: JobKey::from(*alloc) },
        ))
    });
    let obstacles = obstacles.collect_vec();
    let room = obstacles.iter().filter(|obstacle| obstacle.is_none()).count();
    let (temporary, has) = match obstacles.into_iter().next()? {
        Some(obstacle) if room == 0 => obstacle,
        _ => (true, Actual::PortFree(room)),
    };
    let unmet = Unmet { temporary, ..Need::Port(wanted.value).unmet(has) };
    let address = first_address(network_of(wanted, node), node)?;
    let share = Supply::Port { address, port: wanted.value }.for_each_alloc(room);
    Some(Bound { room, unmet, share })
}

fn dynamic_ports(asked: usize, network: &str, node: &Node, holders: &[Holder]) -> Option<Bound> {
    let resources = &node.node_resources;
    let (low, high) = (resources.min_dynamic_port?, resources.max_dynamic_port?);
    let address =
        first_address(network, node).filter(|_| 0 < low && low <= high && high <= 65_535)?;
    let (size, mut total, mut free) = ((high - low + 1) as usize, 0, 0);
    for address in addresses(network, node) {
        let mut taken: HashSet<_> = reserved_ranges(address, node)
            .flat_map(|(_, range)| low.max(*range.start())..=high.min(*range.end()))
            .collect();
        total += size - taken.len();
        let held = holders.iter().flat_map(|(_, held)| held.ports());
        let held = held.filter(|(ip, port)| *ip == address && (low..=high).contains(port));
        taken.extend(held.map(|(_, port)| port));
        free += size - taken.len();
    }
    let unmet = Need::DynamicPorts(asked).unmet(format!("{free} free from {low} to {high}"));
    let supply = Supply::DynamicPorts { address };
    Some(Bound {
        room: free / asked,
        unmet: Unmet { temporary: total >= asked, ..unmet },
        share: Share { supply, free: free as i64, asked: asked as i64 },
    })
}

fn network_of<'a>(port: &'a Port, node: &'a Node) -> &'a str {
    let name = constraint::resolve(&port.host_network, node);
    name.filter(|name| !name.is_empty()).unwrap_or("default")
}

fn addresses<'a>(network: &'a str, node: &'a Node) -> impl Iterator<Item = &'a String> {
    let all = node.node_resources.addresses().map(|(_, address)| address);
    all.filter(move |it| it.alias == network).map(|it| &it.address).unique()
}

/// The position among the node's addresses. Two host networks with one address share its ports.
fn first_address(network: &str, node: &Node) -> Option<usize> {
    let first = addresses(network, node).next()?;
    node.node_resources.addresses().position(|(_, it)| it.address == *first)
}

/// The ports that are reserved on an address, with the host network that reserves them, if any.
fn reserved_ranges<'a>(
    address: &'a str,
    node: &'a Node,
) -> impl Iterator<Item = (Option<&'a str>, RangeInclusive<i64>)> {
    let of_client = match &node.reserved_resources.networks {
        NodeNetworking::Reserved { ports } => ports.as_str(),
        NodeNetworking::Modes(_) => "",
    };
    let same = node.node_resources.addresses().filter(move |(_, it)| it.address == address);
    let of_networks = same.map(|(_, it)| (Some(it.alias.as_str()), it.reserved_ports.as_str()));
    [(None, of_client)].into_iter().chain(of_networks).flat_map(|(network, ranges)| {
        ranges.split(',').filter_map(parse_range).map(move |range| (network, range))
    })
}

/// `22` or `8000-8100`.
fn parse_range(range: &str) -> Option<RangeInclusive<i64>> {
    let (low, high) = range.split_once('-').unwrap_or((range, range));
    Some(low.trim().parse().ok()?..=high.trim().parse().ok()?)
}
