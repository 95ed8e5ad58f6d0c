use std::collections::HashSet;
use std::net::IpAddr;

use super::node_address::{MAX_DETAILED_NODES, node_fault, with_fix, with_interface};
use super::{name_of, service_fault};
use crate::facts::DeclaredService;
use crate::model::address::DefaultAddress;
use crate::rules::prelude::*;
use crate::text::host::is_loopback;

pub const RULE: Rule = Rule {
    id: "service-loopback-address",
    title: "A service is advertised at a loopback address",
    fault: "Ports get their address from the client's `network_interface`. If that is the loopback \
        interface, as with `-dev`, services are registered at 127.0.0.1. Their checks run on the \
        same machine and pass. Every other machine that uses the registered address connects to \
        itself.",
    not_a_fault: "A cluster of one machine, and a loopback `host_network` chosen on purpose. A \
        loopback `address` written in the job is a note.",
    fix: "Set `client.network_interface` and restart the client. Then replace its allocations, \
        because they keep their original address.",
    check: |cluster| {
        Ok([for_each::service(cluster, check_job)?, check_nodes(cluster).unwrap_or_default()]
            .concat())
    },
};

fn check_job(_: &Cluster, service: DeclaredService) -> Seen<Option<Fault>> {
    let (address, job) = (&service.address, service.group.job);
    Ok(is_loopback(address).then(|| {
        let path = format!("{}/Address", service.path());
        service_fault(
            Severity::Note,
            service,
            "",
            format!("service \"{}\" is advertised at {address}", name_of(service)),
        )
        .cause(
            "the job sets this address. Only clients on the same machine can reach a loopback \
             address",
        )
        .seen(nomad::job(&job.id, ""), format!("the service has address = \"{address}\""))
        .fix(
            Risk::Safe,
            "remove `address` from the service, unless all its clients run on the same node",
        )
        .edit_job(job, &path, Edit::remove())
        .in_job_file(job, &path)
    }))
}

fn check_nodes(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let node_addresses = DefaultAddress::all(cluster, IpAddr::is_loopback);
    if node_addresses.is_empty() || !has_several_machines(cluster)? {
        return Ok(Vec::new());
    }
    let faults = node_addresses.iter().enumerate().map(|(index, node_address)| {
        let severity =
            if node_address.registered.is_some() { Severity::Error } else { Severity::Warning };
        let fault = node_fault(severity, node_address)
            .merge((), "{names} advertise services at a loopback address")
            .cause(
                "the client's network_interface is the loopback interface. Checks pass, but no \
                 other machine can reach the service",
            );
        let fault = with_fix(cluster, fault, node_address);
        if index < MAX_DETAILED_NODES {
            with_interface(cluster, fault, node_address)
        } else {
            fault
        }
    });
    Ok(faults.collect())
}

fn has_several_machines(cluster: &Cluster) -> Seen<bool> {
    let several = |addresses: Vec<&String>| {
        addresses.into_iter().filter(|a| !is_loopback(a)).collect::<HashSet<_>>().len() > 1
    };
    let nodes = cluster.nodes()?;
    let is_client = |server: &str| {
        nodes.iter().any(|node| server.rsplit_once('.').is_some_and(|(name, _)| name == node.name))
    };
    let servers =
        cluster.get(nomad::members())?.members.iter().filter(|server| !is_client(&server.name));
    let clients = nodes.iter().filter(|node| node.is_ready()).map(|node| &node.address);
    Ok(several(clients.chain(servers.map(|server| &server.addr)).collect())
        || cluster.uses_consul()
            && several(
                cluster
                    .get(consul::nodes(cluster.consul()?.dc))?
                    .iter()
                    .map(|node| &*node.address)
                    .collect(),
            ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::address::testing::{in_group, offline, proposed};
    use crate::rules::testing::Fixture;

    #[test]
    fn loopback_is_a_fault_among_several_machines_and_not_on_one() {
        Fixture::recorded("address-loopback-1")
            .fires(&RULE, &["worker-1", "orders-api", "127.0.0.1", "interface lo"]);
        Fixture::recorded("dev-agents-1").silent(&RULE);
    }

    #[test]
    fn the_fix_restarts_the_client_before_it_replaces_the_allocation() {
        let fix = Fixture::recorded("address-loopback-1").fires(&RULE, &[]).fix;
        assert!(fix.steps[0].blanks[0].meaning.contains("10.0.0.3"));
        assert_eq!(fix.commands[0], "systemctl restart nomad");
        assert!(fix.commands[1].starts_with("nomad alloc stop"));
    }

    #[test]
    fn a_host_network_is_chosen_on_purpose() {
        let chosen = |group: &mut serde_json::Value| {
            group["Networks"][0]["DynamicPorts"][0]["HostNetwork"] = "local".into()
        };
        Fixture::recorded("address-loopback-1").edit_group("shop", chosen).silent(&RULE);
    }

    #[test]
    fn an_allocation_keeps_its_address_after_the_node_is_fixed() {
        let fixed = Fixture::recorded("address-loopback-1").edit("nomad /v1/node/", |node| {
            let address = json!({"Alias": "default", "Address": "10.0.0.3"});
            node["NodeResources"]["NodeNetworks"] =
                json!([{"Device": "eth0", "Addresses": [address]}]);
        });
        fixed.fires(&RULE, &["has changed since", "nomad alloc stop"]);
    }

    #[test]
    fn a_proposed_job_is_warned_of_the_node_and_of_its_own_address() {
        let group = in_group("host", 0, json!({"PortLabel": "http"}));
        proposed(Fixture::recorded("address-loopback-1"), group)
            .fires(&RULE, &["worker-1 would advertise"]);
        let written = offline(in_group("host", 0, json!({"PortLabel": "http", "Address": "::1"})));
        assert_eq!(written.fires(&RULE, &["::1"]).severity, Severity::Note);
    }
}
