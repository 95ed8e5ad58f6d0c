use std::net::{IpAddr, SocketAddr};

use crate::model::address::{DriverNetwork, sockets_on};
use crate::model::registry::{DnsName, DnsServer, Lookup, dns_domains};
use crate::rules::agent_setting::in_consul_file;
use crate::rules::prelude::*;
use crate::snapshot::nomad::{Alloc, Task};

pub const RULE: Rule = Rule {
    id: "dns-not-forwarded",
    title: "A task uses a .consul name, but its DNS queries do not reach Consul",
    fault: "Consul answers DNS on port 8600, but programs query port 53. Programs get \"no such \
        host\" unless the host's resolver forwards the `consul.` domain. A task with its own \
        network namespace also fails if its resolver is a loopback address, because that address \
        is the task itself. If Consul's `domain` is not `consul`, Consul does not answer for \
        `.consul` names at all.",
    not_a_fault: "Consul on loopback behind dnsmasq or systemd-resolved, and a loopback resolver \
        with host networking. A host's resolver is checked only when nclu runs on that host. For a \
        container, the finding is a note, because the runtime may give the container another \
        resolver.",
    fix: "Forward the `consul.` domain with systemd-resolved, dnsmasq or iptables. If a task has \
        its own network namespace, give the task a resolver address that it can reach.",
    check: |cluster| {
        let on_host =
            for_each::of(Lookup::sample(cluster), |lookup| host_resolver(cluster, &lookup));
        Ok([for_each::group(cluster, loopback_resolver)?, on_host?].concat())
    },
};

const NODE_ADDRESS: &str = "${attr.unique.network.ip-address}";

/// The resolvers that the job sets for a task, and the path of that setting in the job.
fn resolvers<'a>(group: Group<'a>, task: &'a Task) -> (Vec<&'a str>, String) {
    if let Some(servers) = task.config.get("dns_servers").and_then(|servers| servers.as_array()) {
        let path = format!("{}/Tasks/{}/Config/dns_servers", group.path(), task.name);
        return (servers.iter().filter_map(|server| server.as_str()).collect(), path);
    }
    let servers = group.spec.networks.iter().flat_map(|network| &network.dns.servers);
    (servers.map(String::as_str).collect(), format!("{}/Networks/0/DNS/Servers", group.path()))
}

fn loopback_resolver(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    Ok(group.spec.tasks.iter().find_map(|task| {
        let name = DnsName::all_of(cluster, task).next()?.text;
        let (servers, path) = resolvers(group, task);
        // Another task of the group may serve DNS on loopback. Docker serves DNS on 127.0.0.11.
        let is_alone =
            group.tasks.iter().all(|other| other.name == task.name || !other.kind.is_empty());
        let is_isolated =
            group.has_own_network() && is_alone || DriverNetwork::of(group, Some(task)).is_own();
        let is_loopback = |server: &&str| {
            *server != "127.0.0.11" && server.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        };
        let server = servers.first().filter(|_| is_isolated && servers.iter().all(is_loopback))?;
        let fault = Fault::error(
            Subject::from(group).part(&task.name),
            format!("{group} cannot resolve {name}: its resolver is {server}"),
        )
        .cause(
            "the task has its own network namespace, so a loopback address is the task itself, not \
             the host",
        )
        .seen(
            nomad::job(&group.job.id, ""),
            format!("task \"{}\" has the DNS server {server}", task.name),
        )
        .fix(
            Risk::RestartsTasks,
            format!(
                "set the DNS server to a host address on which a DNS forwarder listens, such as \
                 {NODE_ADDRESS}"
            ),
        )
        .edit_job(group.job, &path, Edit::replace(server, NODE_ADDRESS))
        .permanent()
        .in_job_file(group.job, path)
        .underlining(server, None);
        Some(fault)
    }))
}

fn host_resolver(cluster: &Cluster, lookup: &Lookup) -> Seen<Option<Fault>> {
    let Lookup { group, task, name, alloc, .. } = *lookup;
    if !lookup.is_served {
        return wrong_domain(cluster, lookup);
    }
    if !lookup.runs_here
        || !resolvers(group, task).0.is_empty()
        || lookup.ask_this_host(cluster)?.answers > 0
    {
        return Ok(None);
    }
    let server = lookup.own_server(cluster).or_else(|_| DnsServer::connected(cluster))?;
    if lookup.ask(cluster, &server)?.answers == 0 {
        return Ok(None);
    }
    let uses_hosts_resolver =
        matches!(task.driver.as_str(), "raw_exec" | "exec" | "exec2" | "java");
    let severity = if uses_hosts_resolver { Severity::Warning } else { Severity::Note };
    let node = &alloc.node_name;
    let domains = dns_domains(cluster);
    let domain = domains.iter().find(|it| name.ends_with(*it)).map_or("consul", String::as_str);
    let fault = Fault::new(
        severity,
        Subject::node(node),
        format!("{node} cannot resolve {name}, which {group} uses"),
    )
    .also([group])
    .cause(format!("nothing forwards the {domain}. domain from the host's resolver to Consul"))
    .seen("this host's resolver", format!("no address for {name}"))
    .seen(format!("DNS {}", server.address), "Consul resolves the name");
    let fault = with_forwarding(cluster, fault, alloc, domain, server.address);
    let has_failed = lookup.ask_this_host(cluster)?.resolver_failed == Some(true);
    let fault = if has_failed { fault.likely() } else { fault };
    Ok(Some(fault.explains([State::DnsBroken(alloc.node_id.clone())])))
}

/// Configures the forwarder that runs on the node. Most hosts have systemd-resolved, so that is
/// assumed where the sockets cannot be seen.
fn with_forwarding(
    cluster: &Cluster,
    fault: Fault,
    alloc: &Alloc,
    domain: &str,
    consul: SocketAddr,
) -> Fault {
    let host = sockets_on(cluster, &alloc.node_id).and_then(|sockets| sockets.of_host());
    let runs = |program: &str| {
        let on_dns_port = host.iter().flat_map(|it| &it.listeners).filter(|it| it.port() == 53);
        on_dns_port.filter_map(|it| it.owner.as_ref()).any(|owner| owner.name == program)
    };
    let fix = format!("forward the {domain}. domain to Consul at {consul}");
    let (unit, folder, text) = if host.is_none() || runs("systemd-resolve") {
        let text = format!("[Resolve]\nDNS={consul}\nDNSSEC=false\nDomains=~{domain}");
        ("systemd-resolved", "/etc/systemd/resolved.conf.d", text)
    } else if runs("dnsmasq") {
        ("dnsmasq", "/etc/dnsmasq.d", format!("server=/{domain}/{}#{}", consul.ip(), consul.port()))
    } else {
        let fix = format!("{fix}, in the DNS server that /etc/resolv.conf names, or with dnsmasq");
        return fault.fix(Risk::MayInterrupt, fix);
    };
    let steps = [
        Step::run(Risk::Safe, ["mkdir", "-p", folder]),
        Step::edit(Edit::write(&format!("{folder}/forward-to-consul.conf"), &text)),
        Step::run(Risk::MayInterrupt, ["systemctl", "restart", unit]).to(format!("restart {unit}")),
    ];
    let node = Place::this_host(&alloc.node_name);
    fault
        .fix(Risk::MayInterrupt, format!("{fix}, with {unit}"))
        .steps(steps.map(|step| step.on(node.clone())))
}

/// A forwarder may rewrite the name, so this is a problem only where the name was tried.
fn wrong_domain(cluster: &Cluster, lookup: &Lookup) -> Seen<Option<Fault>> {
    let Lookup { group, task, name, .. } = *lookup;
    if lookup.resolves_on_this_host(cluster) {
        return Ok(None);
    }
    let agent = cluster.consul()?.agent()?;
    let domain = agent.debug_config.dns_domain.trim_matches('.');
    let was_tried = lookup.runs_here && lookup.ask_this_host(cluster).is_ok();
    let severity = if was_tried { Severity::Warning } else { Severity::Note };
    let path = format!("{}/Tasks/{}", group.path(), task.name);
    let corrected = format!("{}.{domain}", name.strip_suffix(".consul").unwrap_or(name));
    let summary = format!("{group} uses {name}, but Consul's DNS domain is {domain}");
    let fault = Fault::new(severity, Subject::from(group).part(&task.name).part(name), summary)
        .likely()
        .cause("Consul answers only for its domain and its alt_domain, and neither is consul")
        .seen(consul::agent(), format!("domain is {domain}"))
        .fix(
            Risk::RestartsTasks,
            format!("in the job, change the end of the name from .consul to .{domain}"),
        )
        .edit_job(group.job, &path, Edit::replace(name, corrected))
        .in_job_file(group.job, path);
    Ok(Some(in_consul_file(fault, cluster, &agent.config.node_name, "domain")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::address::testing::offline;
    use crate::rules::testing::Fixture;
    use crate::snapshot::endpoints::local;

    #[test]
    fn consul_knows_the_name_and_the_nodes_resolver_does_not() {
        Fixture::recorded("dns-not-forwarded-1")
            .fires(&RULE, &["ledger-api.service.consul", "reports", ":8600"]);
        Fixture::recorded("dns-token-2").silent(&RULE);
    }

    /// Edited: this program listens on port 53.
    #[test]
    fn the_fix_configures_the_forwarder_that_runs() {
        let commands = |program: &str| {
            let owner = json!({"pid": 9, "name": program});
            let listener = json!({"protocol": "udp", "address": "127.0.0.1:53", "owner": owner});
            let sockets = json!({"networks": [{"is_host": true, "listeners": [listener]}]});
            let host = Fixture::recorded("dns-not-forwarded-1").answer(local::sockets(), sockets);
            host.fires(&RULE, &[]).fix.commands
        };
        assert_eq!(commands("dnsmasq")[1], "systemctl restart dnsmasq");
        assert_eq!(commands("systemd-resolve")[1], "systemctl restart systemd-resolved");
        assert!(commands("unbound").is_empty());
    }

    /// Edited: the host's resolver fails.
    #[test]
    fn a_failing_resolver_is_no_proof() {
        let fault = Fixture::recorded("dns-not-forwarded-1")
            .answer(
                local::resolve("ledger-api.service.consul", ""),
                json!({"ResolverFailed": true}),
            )
            .fires(&RULE, &["ledger-api.service.consul"]);
        assert_eq!(fault.confidence, crate::finding::Confidence::Likely);
    }

    #[test]
    fn a_name_that_consul_does_not_know_either_is_another_fault() {
        Fixture::recorded("dns-token-1").silent(&RULE);
    }

    #[test]
    fn a_laptops_resolver_says_nothing_of_the_nodes() {
        Fixture::recorded("dns-not-forwarded-1")
            .answer(local::host(), json!({"name": "laptop"}))
            .silent(&RULE);
    }

    #[test]
    fn a_loopback_resolver_works_only_on_the_hosts_network() {
        let task = json!({"Name": "main", "Driver": "exec", "Env": {"DB": "db.service.consul"}});
        let with = |mode: &str| {
            let network = json!({"Mode": mode, "DNS": {"Servers": ["127.0.0.1"]}});
            offline(json!({"Networks": [network], "Tasks": [task]}))
        };
        with("bridge").fires(&RULE, &["db.service.consul", "127.0.0.1"]);
        with("host").silent(&RULE);
    }

    /// Edited: Consul has another domain.
    #[test]
    fn a_consul_name_needs_the_consul_domain() {
        let with_domain = |recording| {
            Fixture::recorded(recording)
                .edit("consul /v1/agent/self", |it| it["DebugConfig"]["DNSDomain"] = "corp.".into())
        };
        assert!(with_domain("dns-token-1").fires(&RULE, &["domain is corp"]).is_problem());
        let resolved = local::resolve("ledger-api.service.consul", "");
        with_domain("dns-token-1").answer(resolved, json!({"Answers": 1})).silent(&RULE);
    }
}
