use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net};
use itertools::Itertools;

use super::job_edits::{JobFix, use_host_address};
use super::{name_of, port_unreachable, service_fault};
use crate::facts::DeclaredService;
use crate::model::address::{DriverNetwork, Place, Placed, Route, local_nodes};
use crate::model::registry::{DeployedService, Listing};
use crate::parse::template::{Function, Prints, Query};
use crate::rules::prelude::*;
use crate::snapshot::endpoints::local;
use crate::snapshot::nomad::{Alloc, Task};

pub const RULE: Rule = Rule {
    id: "service-address-node-local",
    title: "A service is advertised at an address that its callers' nodes cannot reach",
    fault: "With `address_mode` `driver` or `alloc`, a service is registered with its address on \
        Docker's or Nomad's bridge. Each node has such a bridge of its own, by default with the \
        same subnet. The checks pass, but a job on another node connects into its own bridge.",
    not_a_fault: "A service whose callers all run on nodes that have an instance. A CNI, overlay \
        or macvlan network, and Docker bridges with a different subnet on each node, which may be \
        routed. nclu knows only the callers that use a template or a `.consul` name.",
    fix: "Set `address_mode = \"host\"` on the service and its checks, and forward the port.",
    check: |cluster| for_each::service(cluster, check),
};

const DOCKER_BRIDGE: &str = "driver.docker.bridge_ip";
/// The default of `client.bridge_network_subnet`.
const NOMAD_BRIDGE: IpNet = IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::new(172, 26, 64, 0), 20));

/// The bridge that an address is on.
enum Bridge<'a> {
    Nomad,
    Docker,
    /// A network from `docker network create`, by its interface on this host.
    Named(&'a str),
}

fn check(cluster: &Cluster, service: DeclaredService) -> Seen<Option<Fault>> {
    let placed = Placed::without_alloc(service);
    let choice = placed.choice().ok().filter(|it| it.is_inside() && service.connect.is_none());
    let Some(choice) = choice else { return Ok(None) };
    let Some(deployed) = DeployedService::of(cluster, service)? else { return Ok(None) };
    let on_bridge = deployed.listed().find_map(|(alloc, listing)| {
        Some((alloc, listing, bridge(cluster, &placed, choice.place, alloc, listing)?))
    });
    let Some((alloc, listing, bridge)) = on_bridge else { return Ok(None) };
    let Some((caller, remote)) = remote_caller(cluster, &deployed)? else { return Ok(None) };
    let (group, node, other) = (service.group, &alloc.node_name, &remote.node_name);

    let mut same_subnet = None;
    let network = match bridge {
        Bridge::Nomad => "Nomad's bridge".to_owned(),
        Bridge::Named(interface) => format!("Docker's bridge {interface}"),
        Bridge::Docker => {
            let of = |it: &Alloc| cluster.node(&it.node_id).map(|it| it.attribute(DOCKER_BRIDGE));
            match (of(alloc)?, of(remote)?) {
                (Some(own), Some(theirs)) if own != theirs => return Ok(None),
                (own, theirs) => same_subnet = own.and(theirs),
            }
            "Docker's default bridge".to_owned()
        }
    };
    let summary = format!(
        "service \"{}\" is advertised at {}, which {caller} on {other} cannot reach",
        name_of(service),
        listing.socket()
    );
    let setting = match service.address_mode.as_str() {
        "" | "auto" => "Docker registers the container's address by default. That address".into(),
        mode => format!("address_mode = \"{mode}\" registers an address that"),
    };
    let label = choice.label;
    let declare = choice
        .port
        .is_none()
        .then(|| format!("declare a port with to = {label}, and use its label in the service"));
    let is_published =
        choice.port.is_some_and(|it| !matches!(Route::of(group, it), Route::Nowhere(_)));
    let publish = (!is_published && !group.has_own_network())
        .then(|| "add the port's label to `ports` in the task's config".to_owned());
    let host_mode = "set address_mode = \"host\" on the service and its checks".to_owned();
    let fix = declare.into_iter().chain(publish).chain([host_mode]).join(", and ");
    let severity = if same_subnet.is_some() { Severity::Error } else { Severity::Warning };
    let fault = service_fault(severity, service, "", summary)
        .also([Subject::from(caller), Subject::node(node), Subject::node(other)])
        .cause(format!("{setting} is on {network}, which exists only inside {node}"))
        .seen(
            listing.source(),
            format!("{} on {node} is at {}", alloc.short_id(), listing.socket()),
        )
        .seen(nomad::job(&caller.job.id, ""), format!("{caller} looks the service up on {other}"))
        .with(same_subnet, |fault, ip| {
            let text = format!("{node} and {other} both have {DOCKER_BRIDGE} = {ip}");
            fault.seen(nomad::node(&remote.node_id), text)
        })
        .in_job_file(group.job, format!("{}/AddressMode", service.path()))
        .explains([port_unreachable(service)]);
    let fault = JobFix::new(fix, use_host_address(&placed)).add_to(fault, group);
    Ok(Some(if same_subnet.is_some() { fault } else { fault.likely() }))
}

fn bridge<'s>(
    cluster: &Cluster<'s>,
    placed: &Placed,
    place: Place,
    alloc: &Alloc,
    listing: Listing,
) -> Option<Bridge<'s>> {
    let ip: IpAddr = listing.host().parse().ok()?;
    match (place, placed.driver) {
        (Place::Alloc, _) if placed.service.group.network_mode() == "bridge" => {
            NOMAD_BRIDGE.contains(&ip).then_some(Bridge::Nomad)
        }
        (Place::Driver, DriverNetwork::Private) => Some(Bridge::Docker),
        // Only the node shows that a named network is a bridge: its interface is `br-ID`.
        (Place::Driver, DriverNetwork::Advertised) if ip.is_ipv4() => {
            local_nodes(cluster).iter().find(|id| **id == alloc.node_id)?;
            let own = cluster.get(local::host()).ok()?.addresses.iter().find(|own| {
                IpNet::new(own.ip, own.prefix).is_ok_and(|subnet| subnet.contains(&ip))
            })?;
            let id = own.interface.strip_prefix("br-")?;
            let is_dockers = id.len() == 12 && id.chars().all(|c| c.is_ascii_hexdigit());
            is_dockers.then_some(Bridge::Named(&own.interface))
        }
        _ => None,
    }
}

/// A running allocation that looks the service up, on a node that has no instance of the service.
fn remote_caller<'s>(
    cluster: &Cluster<'s>,
    deployed: &DeployedService,
) -> Seen<Option<(Group<'s>, &'s Alloc)>> {
    let own = cluster.allocs_of(deployed.service.group)?;
    let serving = own.iter().filter(|it| it.is_running()).map(|it| &it.node_id).counts();
    if cluster.nodes()?.iter().all(|node| serving.contains_key(&node.id)) {
        return Ok(None);
    }
    let groups = cluster.all_jobs()?.into_iter().flat_map(Group::all_of);
    for group in groups.filter(|group| group.tasks.iter().any(|it| calls(*group, it, deployed))) {
        let mut allocs = cluster.allocs_of(group)?.into_iter();
        if let Some(alloc) = allocs.find(|it| it.is_running() && !serving.contains_key(&it.node_id))
        {
            return Ok(Some((group, alloc)));
        }
    }
    Ok(None)
}

fn calls(group: Group, task: &Task, deployed: &DeployedService) -> bool {
    let (service, name) = (deployed.service, &deployed.name);
    let function = if service.is_in_consul() { Function::Service } else { Function::NomadService };
    // A template that does not print every instance may choose those on its own node.
    let prints_address = |query: &Query| {
        let target = query.target().and_then(Result::ok);
        query.function == function
            && query.prints != Prints::Unknown
            && !query.conditional
            && target.is_some_and(|it| {
                it.name == *name && it.tag.is_none_or(|tag| service.tags.contains(&tag))
            })
    };
    let resolves = |host: &String| host.split(".service.").next() == Some(name);
    let in_template = task.templates.iter().flat_map(|it| &it.scan.queries).any(prints_address);
    match service.is_in_consul() {
        true => in_template || task.consul_names.iter().any(resolves),
        false => in_template && group.job.namespace == service.group.job.namespace,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn about(job: &str) -> Fixture {
        Fixture::recorded("address-node-local-2").about(job)
    }

    #[test]
    fn each_kind_of_bridge_is_out_of_reach_from_another_node() {
        let mentions =
            ["172.17.0.", "job \"caller\" on node-2", "bridge_ip = 172.17.0.1", "`ports`"];
        assert_eq!(about("shop").fires(&RULE, &mentions).severity, Severity::Error);
        about("cart").fires(&RULE, &["172.26.64.", "Nomad's bridge"]);
        about("search").fires(&RULE, &["Docker's bridge br-"]);
    }

    #[test]
    fn a_caller_on_the_same_node_reaches_the_bridge() {
        Fixture::recorded("address-node-local-1").silent(&RULE);
    }

    /// Edited: each node has its own subnet, as with Flannel.
    #[test]
    fn bridges_with_different_subnets_may_be_routed() {
        let routed = about("shop").edit("nomad /v1/node/", |node| {
            if node["Name"] == "node-2" {
                node["Attributes"][DOCKER_BRIDGE] = "172.18.0.1".into();
            }
        });
        routed.silent(&RULE);
    }
}
