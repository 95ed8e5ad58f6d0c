use std::net::IpAddr;

use crate::model::agent::MAX_PEERS;
use crate::model::settings::AgentSettings;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::nomad::NodeStub;

pub const RULE: Rule = Rule {
    id: "advertise-unreachable",
    title: "An agent advertises an address that other machines cannot reach",
    fault: "With a wildcard `bind_addr` and no `advertise` block, Nomad picks the first private \
        address. That address is often Docker's bridge. Other agents then connect to their own \
        machine.",
    not_a_fault: "A cluster on a single machine, with one or several agents. A network that really \
        uses 172.17.0.0/16.",
    fix: "Set `advertise` in the agent's configuration, and restart the agent.",
    check: |cluster| for_each::cluster(cluster, check),
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let nodes = cluster
        .nodes()?
        .iter()
        .filter(|node| node.is_ready())
        .map(|node| (Subject::from(node), &node.address, nomad::nodes().to_string()));
    let pool = cluster.get(nomad::members())?;
    let servers = pool.members.iter().filter(|member| member.status != "left").flat_map(|member| {
        [&member.addr, &member.tags.rpc_addr].map(|address| {
            (Subject::new(Kind::Server, &member.name), address, nomad::members().to_string())
        })
    });
    let agents: Vec<_> = nodes
        .chain(servers)
        .filter_map(|(subject, address, source)| Some((subject, address.parse().ok()?, source)))
        .collect();
    let on_docker_range =
        |ip: &IpAddr| matches!(ip, IpAddr::V4(ip) if ip.octets()[..2] == [172, 17]);
    let is_real_network =
        agents.iter().any(|(_, ip, _)| on_docker_range(ip) && host_local_kind(ip).is_none());
    let spans_machines = agents.iter().any(|(_, ip, _)| host_local_kind(ip).is_none());
    // A client that cannot reach its servers goes down, and still shows that there is another host.
    let is_distant =
        |it: &&NodeStub| it.address.parse().is_ok_and(|ip| host_local_kind(&ip).is_none());
    let down = cluster.nodes()?.iter().filter(|node| node.is_down()).filter(is_distant);
    let has_reachable_server = pool.members.iter().any(|member| {
        member.tags.rpc_addr.parse().ok().is_none_or(|ip| host_local_kind(&ip).is_none())
    });
    let cut_off: Vec<_> = down.filter(|_| !has_reachable_server).collect();
    let faults = agents.iter().filter(|(subject, ip, _)| {
        (spans_machines || (subject.kind == Kind::Server && !cut_off.is_empty()))
            && host_local_kind(ip).is_some()
            && !(is_real_network && on_docker_range(ip))
    });
    let faults = itertools::Itertools::unique_by(faults, |(subject, ..)| subject).filter_map(
        |(subject, ip, source)| {
            let kind = host_local_kind(ip)?;
            // A client's address is used only for logs and exec. Servers can forward both.
            // If only nodes that are down show another host, those nodes decide the severity.
            let severity = if !spans_machines || (subject.kind == Kind::Node && ip.is_loopback()) {
                Severity::Note
            } else {
                Severity::Warning
            };
            let fault = Fault::new(
                severity,
                subject.clone(),
                format!("{} advertises {ip}, which other machines cannot reach", subject.name),
            )
            .merge(ip, format!("{{names}} advertise {ip}, which other machines cannot reach"))
            .likely()
            .cause(format!("{ip} is {kind}. Nomad may pick this address when advertise is not set"))
            .seen(source, format!("{} has the address {ip}", subject.name))
            .fix(
                Risk::Safe,
                "set the machine's own address in the agent's advertise block, and restart \
                 the agent",
            )
            .steps(steps(cluster, subject, ip));
            let is_server = subject.kind == Kind::Server;
            let cut_off = cut_off.iter().filter(|_| is_server);
            let restarts = cut_off.clone().take(MAX_PEERS);
            let fault = fault
                .steps(restarts.map(|it| AgentSteps::of_node(cluster, &it.id, &it.name).restart()))
                .caused_by(is_server.then(|| State::AddressWrong(Product::Nomad, ip.to_string())))
                .explains(cut_off.map(|it| State::AgentMissing(Product::Nomad, it.name.clone())));
            Some(with_setting(cluster, subject, ip, fault))
        },
    );
    Ok(faults.collect())
}

fn steps(cluster: &Cluster, agent: &Subject, wrong: &IpAddr) -> Vec<Step> {
    let mut servers = cluster.get(nomad::members()).into_iter().flat_map(|it| &it.members);
    let server = servers.find(|it| agent.kind == Kind::Server && it.name == agent.name);
    let (name, keys) = match server {
        Some(server) => {
            let addresses =
                [("advertise.rpc", &server.tags.rpc_addr), ("advertise.serf", &server.addr)];
            let keys = addresses.into_iter().filter(|(_, ip)| ip.parse() == Ok(*wrong));
            let name = server.name.rsplit_once('.').map_or(&*server.name, |(name, _)| name);
            (name, keys.map(|(key, _)| key).collect())
        }
        None => (agent.name.as_str(), vec!["advertise.http"]),
    };
    let steps = AgentSteps::named(cluster, Product::Nomad, name);
    keys.iter().map(|key| steps.set_address(key, None)).chain([steps.restart()]).collect()
}

/// Names the line that sets the address, if the agent runs on this host.
fn with_setting(cluster: &Cluster, agent: &Subject, ip: &IpAddr, fault: Fault) -> Fault {
    let node = cluster.nodes().unwrap_or_default().iter().find(|it| Subject::from(*it) == *agent);
    let settings = match node {
        Some(node) => AgentSettings::of_nearby_node(cluster, &node.id, &node.name),
        None if cluster.agent().is_ok_and(|it| it.member.name == agent.name) => {
            AgentSettings::of_connected(cluster, Product::Nomad)
        }
        None => return fault,
    };
    let has_address = |key: &&str| {
        let text = settings.written(key).and_then(|setting| setting.value.as_str());
        text.is_some_and(|text| text.split(':').next() == Some(&ip.to_string()))
    };
    let keys = ["advertise.http", "advertise.rpc", "advertise.serf", "bind_addr"];
    fault.with(keys.into_iter().find(has_address), |fault, key| {
        fault.cause(format!("{key} is set to {ip}")).set_by(&settings, [key])
    })
}

fn host_local_kind(ip: &IpAddr) -> Option<&'static str> {
    match ip {
        _ if ip.is_loopback() => Some("a loopback address"),
        IpAddr::V4(ip) if ip.octets() == [172, 17, 0, 1] => Some("the address of Docker's bridge"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn with_workers_at(addresses: [&str; 2]) -> Fixture {
        Fixture::recorded("host-network-in-subfolder-1").edit_each("nomad /v1/nodes", |node| {
            if let Some(at) = ["worker-1", "worker-2"].iter().position(|name| node["Name"] == *name)
            {
                node["Address"] = addresses[at].into();
            }
        })
    }

    #[test]
    fn dockers_bridge_address_must_not_be_advertised() {
        with_workers_at(["172.17.0.1", "10.0.0.4"]).fires(&RULE, &["worker-1", "Docker's bridge"]);
    }

    #[test]
    fn a_server_that_no_client_can_reach_explains_the_nodes_that_are_down() {
        let findings = Fixture::recorded("paths-nomad-13").later(60).findings();
        assert_eq!((findings[0].rule, findings[0].effects[0].rule), (RULE.id, "node-down"));
    }

    #[test]
    fn dockers_range_can_be_a_real_network() {
        with_workers_at(["172.17.0.1", "172.17.0.2"]).silent(&RULE);
    }
}
