use super::proxy_fault::{self, client_source, consul_on, restart_consul, with_known_bugs};
use crate::model::mesh::{Bug, Member, Proxy, Symptom};
use crate::model::placement::{Dependency, Need};
use crate::model::settings::reports_ports_after_reload;
use crate::parse::version::at_least;
use crate::rules::agent_setting::{in_consul_file, in_nomad_file};
use crate::rules::prelude::*;
use crate::rules::unplaced::{
    UnmetNeed, for_each_unmet_need, nodes_out_of_service, unplaced_fault,
};
use crate::snapshot::consul::AgentConfig;
use crate::snapshot::nomad::{Complaint, Node};

pub const RULE: Rule = Rule {
    id: "connect-grpc-unreachable",
    title: "Proxies cannot reach Consul's gRPC port",
    fault: "Envoy gets its configuration from the gRPC port of its node's Consul agent. That port \
        is off by default. Nomad adds a constraint on the port to every sidecar and gateway, so \
        they are not placed on a node where the port is off. From Consul 1.14, a Nomad client that \
        connects to Consul over HTTPS looks only at ports.grpc_tls. A placed proxy can still use \
        the wrong address. The address comes from consul.grpc_address, or is always 127.0.0.1:8502 \
        in host networking.",
    not_a_fault: "A port that is off on a node where no proxy needs to run. A sidecar that \
        listens.",
    fix: "Enable the port and restart Consul. Then reload Nomad, which detects the port only at \
        that time. If the address is wrong, correct consul.grpc_address.",
    check: |cluster| {
        let unplaced = for_each_unmet_need(cluster, check_placement)?;
        let placed = super::each_member(cluster, |cluster, member| {
            proxy_fault::first(cluster, member, check_proxy)
        })?;
        Ok([unplaced, placed].concat())
    },
};

fn check_placement(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let (cluster, group, nodes) = (case.cluster, case.group, &case.blame.nodes);
    let is_grpc = *case.blame.need == Need::Dependency(Dependency::ConsulGrpc);
    let member = Member::all_of(group).find(|member| member.proxy_task().is_some());
    let Some((member, (first, _))) = member.filter(|_| is_grpc).zip(nodes.first()) else {
        return Ok(None);
    };
    let (node, names) = (cluster.node(&first.id)?, case.node_names());
    let summary = format!("{group} cannot be placed: Consul's gRPC port is off on {names}");
    let fault = unplaced_fault(cluster, group, case.placement, &member, summary)
        .merge(
            nodes.iter().map(|(row, _)| &row.id).collect::<Vec<_>>(),
            format!("jobs {{names}} cannot be placed: Consul's gRPC port is off on {names}"),
        )
        .also(nodes.iter().map(|(row, _)| Subject::node(&row.name)))
        .seen(
            nomad::node(&node.id),
            format!(
                "{} has consul.grpc = \"{}\"",
                node.name,
                node.attribute("consul.grpc").unwrap_or_default()
            ),
        )
        .in_job_file(group.job, member.path(""))
        .explains([State::Unplaced(group.into())])
        .caused_by(nodes_out_of_service(cluster, group, case.placement));
    let others = nodes.iter().skip(1).take(MOST_NODES - 1);
    let others = others.filter_map(|(row, _)| cluster.without_gaps(|| cluster.node(&row.id)));
    let fault = why_not_detected(fault, cluster, node);
    let fault = fault.steps([node].into_iter().chain(others).flat_map(|it| detect(cluster, it)));
    Ok(Some(with_known_bugs(fault, Bug::on(node, Symptom::NoGrpcPort))))
}

const CONSTRAINT: &str = "Nomad adds the constraint ${attr.consul.grpc} > 0 to every job with a \
    sidecar or a gateway, because a proxy gets its configuration from that port";
const RESTART_CONSUL: &str = "restart Consul on these nodes, because a reload opens no port";
const RELOAD_NOMAD: &str = "reload Nomad on these nodes (SIGHUP), so that Nomad detects the port";
/// Each node costs a request. A second run of nclu names the next nodes.
const MOST_NODES: usize = 5;

fn why_not_detected(fault: Fault, cluster: &Cluster, node: &Node) -> Fault {
    let needs_tls = needs_tls_port(cluster, node);
    let key = if needs_tls == Some(true) { "ports.grpc_tls" } else { "ports.grpc" };
    let fault = in_consul_file(fault, cluster, node.consul_name().unwrap_or_default(), key);
    let Some(port) = enabled_port(cluster, node) else {
        return fault
            .cause(format!("Consul's {key} is off, which is the default. {CONSTRAINT}"))
            .fix(Risk::Safe, format!("{}. Then {RELOAD_NOMAD}", how_to_enable(cluster, node)));
    };
    let fix = match may_be_reloaded(node) {
        true => format!(
            "unless Consul was restarted since the change, {RESTART_CONSUL}. Then {RELOAD_NOMAD}"
        ),
        false => RELOAD_NOMAD.to_owned(),
    };
    fault
        .likely()
        .cause(format!(
            "Consul's {key} is {port} now, but Nomad has not detected the port since it was \
             enabled. {CONSTRAINT}"
        ))
        .fix(Risk::Safe, fix)
}

/// The steps after which Nomad detects the port on this node.
fn detect(cluster: &Cluster, node: &Node) -> Vec<Step> {
    let mut steps = match enabled_port(cluster, node) {
        None => enable(cluster, node),
        Some(_) if may_be_reloaded(node) => restart_consul(&consul_on(cluster, node)).into(),
        Some(_) => Vec::new(),
    };
    steps.push(AgentSteps::of_node(cluster, &node.id, &node.name).reload());
    steps
}

/// The port that Nomad looks at, if the node's Consul agent is known to report it.
fn enabled_port(cluster: &Cluster, node: &Node) -> Option<i64> {
    let (agent, needs_tls) = own_agent(cluster, node).zip(needs_tls_port(cluster, node))?;
    let port = if needs_tls { agent.grpc_tls_port? } else { agent.grpc_port };
    (port > 0).then_some(port)
}

fn may_be_reloaded(node: &Node) -> bool {
    reports_ports_after_reload(node.attribute("consul.version").unwrap_or_default())
}

/// The settings of the node's Consul agent, if that is the agent that nclu talks to.
fn own_agent<'a>(cluster: &Cluster<'a>, node: &Node) -> Option<&'a AgentConfig> {
    Some(&cluster.consul_agent_of(node)?.debug_config)
}

fn has_split_ports(node: &Node) -> bool {
    at_least(node.attribute("consul.version").unwrap_or_default(), [1, 14, 0])
}

/// Whether Nomad looks at `ports.grpc_tls`. `None` if the client's settings cannot be read.
fn needs_tls_port(cluster: &Cluster, node: &Node) -> Option<bool> {
    if !has_split_ports(node) {
        return Some(false);
    }
    cluster.client_agent(node).ok()?.config.consul().map(|link| link.uses_https())
}

/// The keys of Consul's `ports` block, with their values.
fn ports_to_set(cluster: &Cluster, node: &Node) -> Vec<(&'static str, i64)> {
    match needs_tls_port(cluster, node) {
        _ if !has_split_ports(node) => vec![("grpc", 8502)],
        Some(true) => vec![("grpc_tls", 8503)],
        // An agent with a gRPC certificate does not start with `grpc` and without `grpc_tls`.
        _ => {
            let tls_port = own_agent(cluster, node).and_then(|agent| agent.grpc_tls_port);
            vec![("grpc", 8502), ("grpc_tls", tls_port.unwrap_or(-1))]
        }
    }
}

fn how_to_enable(cluster: &Cluster, node: &Node) -> String {
    let ports = ports_to_set(cluster, node);
    let settings = list(ports.iter().map(|(key, port)| format!("{key} = {port}")));
    let advice = match needs_tls_port(cluster, node) {
        None => ". If Nomad connects to Consul over HTTPS, set grpc_tls to 8503",
        Some(_) => "",
    };
    format!("in Consul's ports block on these nodes, set {settings}, and restart Consul{advice}")
}

fn enable(cluster: &Cluster, node: &Node) -> Vec<Step> {
    let (agent, ports) = (consul_on(cluster, node), ports_to_set(cluster, node));
    let is_tls_port_unknown = ports.contains(&("grpc_tls", -1));
    let edit = agent.set("ports", serde_json::Value::from_iter(ports));
    let edit = match is_tls_port_unknown {
        true => edit.to(
            "if grpc_tls is already set, keep its value. Without grpc_tls, an agent that has a \
             certificate does not start",
        ),
        false => edit,
    };
    [edit].into_iter().chain(restart_consul(&agent)).collect()
}

/// An address at which the proxy finds one of Consul's open ports. Those with TLS come last.
fn open_address(proxy: &Proxy, open: &[&str]) -> Option<String> {
    let has_tls = proxy.has_split_ports() && matches!(proxy.speaks_tls(), Ok(true));
    let address = if has_tls { open.last() } else { open.first() }?;
    let port = address.strip_prefix("0.0.0.0:").or_else(|| address.strip_prefix("[::]:"));
    Some(port.map_or((*address).to_owned(), |port| format!("127.0.0.1:{port}")))
}

fn with_fix(fault: Fault, proxy: &Proxy, open: &[&str], was_only_reloaded: bool) -> Fault {
    let (cluster, node) = (proxy.cluster, proxy.node);
    match open_address(proxy, open) {
        _ if was_only_reloaded => {
            fault.fix(Risk::Safe, RESTART_CONSUL).steps(restart_consul(&consul_on(cluster, node)))
        }
        None => fault.fix(Risk::Safe, how_to_enable(cluster, node)).steps(enable(cluster, node)),
        Some(address) if proxy.is_on_host() => {
            let fix = format!("set CONSUL_GRPC_ADDR to {address} in the env of the sidecar_task");
            proxy_fault::set_grpc_variable(fault.fix(Risk::Safe, fix), &proxy.member, &address)
        }
        Some(address) => {
            let fix = format!(
                "set consul.grpc_address to {address} on the Nomad client, restart the client, and \
                 replace the allocation"
            );
            let set = |agent: &AgentSteps| vec![agent.set("consul.grpc_address", address.as_str())];
            fault
                .fix(Risk::Safe, fix)
                .steps(proxy_fault::on_clients(proxy, set))
                .steps(proxy_fault::replace(proxy))
        }
    }
}

fn check_proxy(proxy: &Proxy) -> Seen<Option<Fault>> {
    let Some((target, open)) = proxy.closed_target()? else { return Ok(None) };
    let was_only_reloaded = proxy.is_port_opened(target.port) == Some(false);
    let source =
        if proxy.is_on_host() { super::job_source(&proxy.member) } else { client_source(proxy) };
    let fault = proxy_fault::new(proxy, (), "uses a gRPC port that Consul does not listen on")
        .cause(format!(
            "the proxy requests its configuration from {target}, but Consul does not listen at \
             that address"
        ))
        .seen(source, format!("{target} comes from {}", target.chosen_by))
        .seen(
            format!("{} of {}", consul::agent(), proxy.node.name),
            format!("Consul's gRPC addresses: {}", list(&open)),
        );
    let fault = match was_only_reloaded {
        true => fault.cause(format!(
            "Consul's files have port {}, but Consul was only reloaded since, and nothing listens \
             on the port",
            target.port
        )),
        false => fault,
    };
    let fault = with_fix(fault, proxy, &open, was_only_reloaded);
    let fault = in_nomad_file(fault, proxy.cluster, &proxy.node.id, "consul.grpc_address");
    let agent = proxy.node.consul_name().unwrap_or_default();
    let fault = in_consul_file(fault, proxy.cluster, agent, "ports.grpc");
    Ok(Some(match proxy.complaint() {
        Some(Complaint::Unreachable) => proxy_fault::lasting(fault, proxy.cluster, proxy.alloc),
        _ => fault.likely(),
    }))
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_port_that_is_off_keeps_a_job_and_its_file_from_being_placed() {
        let blocked = settled("connect-grpc-disabled-1");
        blocked.fires(&RULE, &["dashboard", "node-1", "set grpc = 8502,"]);
        blocked.linting("dashboard").fires(&RULE, &["cannot be placed"]);
    }

    #[test]
    fn a_port_that_is_off_is_no_fault_where_no_proxy_waits() {
        settled("connect-grpc-disabled-1")
            .edit_group("dashboard", |group| group["Count"] = 0.into())
            .silent(&RULE);
    }

    #[test]
    fn from_consul_1_14_a_nomad_on_https_needs_the_tls_port() {
        let blocked = settled("connect-grpc-disabled-1")
            .attribute("consul.version", "1.14.0")
            .link("EnableSSL", true);
        blocked.fires(&RULE, &["set grpc_tls = 8503"]);
        blocked.attribute("nomad.version", "1.4.2").fires(&RULE, &["GH-15309"]);
    }

    #[test]
    fn a_grpc_address_where_consul_does_not_listen() {
        settled("connect-proxy-start-1")
            .fires(&RULE, &["127.0.0.1:8503", "consul.grpc_address", ":8502"]);
        settled("connect-proxy-start-4").silent(&RULE);
    }

    #[test]
    fn an_unusual_address_is_no_fault_while_the_sidecar_listens() {
        guarded_mesh().link("GRPCAddr", "127.0.0.1:18502").silent(&RULE);
    }

    /// Edited to a later release, in which `grpc` alone can keep the agent from starting.
    #[test]
    fn from_consul_1_14_the_plain_port_comes_with_the_tls_port() {
        let blocked = settled("connect-grpc-disabled-1").attribute("consul.version", "1.14.0");
        blocked.fires(&RULE, &["grpc = 8502 and grpc_tls = -1"]);
        blocked
            .edit("consul /v1/agent/self", |it| it["DebugConfig"]["GRPCTLSPort"] = 8503.into())
            .fires(&RULE, &["grpc = 8502 and grpc_tls = 8503"]);
    }

    /// Edited: Consul was restarted with the port.
    #[test]
    fn a_port_that_is_on_now_needs_only_a_reload_of_nomad() {
        let fault = settled("connect-grpc-disabled-1")
            .edit("consul /v1/agent/self", |it| it["DebugConfig"]["GRPCPort"] = 8502.into())
            .fires(&RULE, &["has not detected the port"]);
        assert_eq!(fault.fix.text, RELOAD_NOMAD);
    }

    /// Edited: the address is right, and a newer Consul on this host has not opened these ports.
    #[test]
    fn a_port_that_was_only_reloaded_is_closed() {
        let unopened = |ports: &[u16]| {
            (settled("connect-proxy-start-1").link("GRPCAddr", "127.0.0.1:8502"))
                .attribute("consul.version", "1.17.0")
                .edit("host ", |host| {
                    let agents = host["agents"].as_array_mut().unwrap().iter_mut();
                    agents.for_each(|agent| agent["process"]["closed_ports"] = ports.into());
                })
        };
        unopened(&[8502]).fires(&RULE, &["only reloaded", "restart Consul"]);
        assert!(unopened(&[]).faults(&RULE).is_empty());
    }

    #[test]
    fn a_wrong_address_is_an_error_from_the_start() {
        let fault = settled("connect-proxy-start-1").patient().fires(&RULE, &[]);
        assert!(fault.is_problem() && fault.is_permanent);
    }
}
