use super::connection;
use super::diagnosis::{TaskRun, for_each_log_error};
use super::steps::{CA_FILE, reading_file};
use crate::model::address::DriverNetwork;
use crate::parse::error::{DROPPED, Error, ErrorKind::*, Part};
use crate::rules::prelude::*;
use crate::text::host::is_loopback;

pub const RULE: Rule = Rule {
    id: "task-cannot-reach",
    title: "A task cannot connect to another service",
    fault: "The task crashes or fails its checks, and its log ends with a failed lookup, \
        connection or TLS handshake. In a container or a bridge network, `localhost` is not the \
        node. Unlike Docker Compose, Nomad gives tasks no DNS names. A container has its own \
        resolver settings and its image's CAs.",
    not_a_fault: "The same errors in the log of a task that went on running. `localhost` for a \
        task of the same bridge network, or for an upstream of the mesh.",
    fix: "Take the address from a template with `service` or `nomadService`, set the task's DNS \
        servers, or give the task the CA.",
    check: |cluster| for_each_log_error(cluster, check),
};

const DOCKER_RESOLVER: &str = "127.0.0.11";
const SET_DNS: &str = "set servers in the dns block of the group's network";
const NODE_ADDRESS: &str = "${attr.unique.network.ip-address}";

fn check(run: &TaskRun, error: &Error) -> Option<Fault> {
    if error.is(BindFailed) {
        return None;
    }
    let host = error.parts(Part::Host).next();
    let specific = match () {
        _ if error.is_any(&[NoSuchHost, LookupFailed]) => lookup(run, host?),
        _ if error.is(ConnectionRefused) && is_loopback(error.socket()?.0) => {
            return loopback(run, error);
        }
        _ => None,
    };
    let fault = specific.or_else(|| other(run, error, host))?;
    Some(fault.caused_by([State::TasksCannotRun(run.group.into())]))
}

/// Whether Docker gives the task a network of its own, apart from the node and the group.
fn is_on_docker_network(run: &TaskRun) -> bool {
    DriverNetwork::of(run.group, Some(run.task)).is_own()
}

fn loopback(run: &TaskRun, error: &Error) -> Option<Fault> {
    let (group, (host, port)) = (run.group, error.socket()?);
    let address = crate::text::prose::socket(host, port.unwrap_or(0).into());
    let has_port = |port: u16| group.ports().any(|it| [it.to, it.value].contains(&port.into()));
    let has_sibling = group.tasks.iter().any(|it| it.name != run.task.name && !it.is_one_off());
    let fault = |setting| run.fault(format!("cannot connect to {address}"), setting);
    let to_node = "use the node's address, ${attr.unique.network.ip-address}, and let the server \
        listen there";
    let is_for_sibling = has_sibling && port.is_some_and(has_port);
    let on_host = "set network_mode = \"host\" in the task's config block";
    let in_bridge = "set mode = \"bridge\" in the group's network block";
    let either =
        format!("to reach another task of the group, {in_bridge}. To reach the node, {to_node}");
    let bridge = || run.block().set_in_group("Networks/0", json!({"mode": "bridge"}));
    let use_host = || run.block().set("Config", json!({"network_mode": "host"}));
    let use_node = || {
        let edit = run.block().edit("", Edit::replace(host, NODE_ADDRESS));
        edit.to("change the address that the task connects to")
    };
    // On the node's network, the task would lose its mapped ports.
    let leave_container = || if group.ports().next().is_some() { use_node() } else { use_host() };
    let fault = match () {
        _ if is_on_docker_network(run) && is_for_sibling => fault("Config")
            .cause("without a bridge network, each container of the group has its own localhost")
            .fix_in_job(group, in_bridge, [bridge()]),
        _ if is_on_docker_network(run) && has_sibling => fault("Config")
            .cause("without a bridge network, each container of the group has its own localhost")
            .fix_in_job(group, either, [bridge()]),
        _ if is_on_docker_network(run) => fault("Config")
            .cause("inside a container, localhost is the container itself, and not the node")
            .fix_in_job(run.group, format!("{to_node}. Or {on_host}"), [leave_container()]),
        // Another task of the group or the sidecar may be the server.
        _ if group.has_own_network() && !has_sibling => fault("")
            .cause("in a bridge network, localhost is the allocation itself, and not the node")
            .fix_in_job(run.group, to_node, [use_node()]),
        _ if group.has_own_network() => return None,
        _ => {
            let fault = other(run, error, Some(&address))?;
            return Some(fault.caused_by([State::TasksCannotRun(group.into())]));
        }
    };
    let container = run.local_node().and_then(|local| local.container(run.alloc, run.task));
    let networks = container.map(|it| &it.network_settings.networks).filter(|it| !it.is_empty());
    let fault = fault.with(networks, |fault, networks| {
        fault.seen("Docker", format!("the container is in the network {}", list(networks.keys())))
    });
    Some(fault.permanent())
}

fn lookup(run: &TaskRun, name: &str) -> Option<Fault> {
    let (group, node) = (run.group, run.node_name());
    let fault = |setting| run.fault(format!("cannot resolve {name}"), setting);
    let mut servers = run.task.config_list("dns_servers");
    servers.extend(group.networks.iter().flat_map(|it| &it.dns.servers).map(String::as_str));
    let is_isolated = is_on_docker_network(run) || group.has_own_network();
    let is_own = |server: &&str| is_loopback(server) && *server != DOCKER_RESOLVER;
    if let Some(server) = servers.first().filter(|_| is_isolated && servers.iter().all(is_own)) {
        let fault = fault("Config/dns_servers")
            .cause(format!(
                "its DNS server is {server}, which is the task itself, and not the node"
            ))
            .fix_in_job(
                run.group,
                "set the DNS server to an address of the node on which a resolver listens",
                [set_dns(run)],
            );
        return Some(fault.permanent());
    }
    if let Some((advice, edit)) = name_in_nomad(run, name) {
        let cause =
            format!("\"{name}\" is a name in Nomad, and Nomad gives such names no DNS record");
        return Some(fault("").cause(cause).fix_in_job(run.group, advice, edit).permanent());
    }
    let has_own_resolver = run.is_container() || !servers.is_empty();
    let node_resolves = || run.local_node()?.resolves(name);
    let fault = match name.ends_with(".consul") {
        _ if has_own_resolver && node_resolves() == Some(true) => fault("Config")
            .cause(format!(
                "{node} resolves the name, but the task has other DNS servers. Docker leaves out \
                 the node's resolvers on 127.0.0.0/8, such as systemd-resolved"
            ))
            .fix_in_job(
                run.group,
                format!("{SET_DNS} to a resolver that knows the name and is not on loopback"),
                [set_dns(run)],
            ),
        true if has_own_resolver => fault("Config")
            .cause("the task's DNS servers do not forward the consul. domain to Consul")
            .fix_in_job(
                run.group,
                format!("{SET_DNS} to a resolver that forwards consul. to Consul's port 8600"),
                [set_dns(run)],
            )
            .likely(),
        _ => return None,
    };
    Some(with_dns_causes(run, name, fault))
}

fn set_dns(run: &TaskRun) -> Step {
    let step = match run.task.config_list("dns_servers").is_empty() {
        true => {
            run.block().set_in_group("Networks/0", json!({"dns": {"servers": ["<DNS_SERVER>"]}}))
        }
        false => run.block().set("Config", json!({"dns_servers": ["<DNS_SERVER>"]})),
    };
    step.blank("<DNS_SERVER>", "the address of a resolver that knows the name, and not loopback")
}

/// Java has a store of its own, and reads neither variable.
fn trust_ca(run: &TaskRun) -> Vec<Step> {
    let command = run.task.config_text("command").unwrap_or(&run.task.driver);
    let template = json!({"data": CA_FILE, "destination": "local/ca.pem"});
    let path = "${NOMAD_TASK_DIR}/ca.pem";
    let env = json!({"SSL_CERT_FILE": path, "NODE_EXTRA_CA_CERTS": path});
    let add = run.block().edit("", reading_file(Edit::add(json!({"template": template}))));
    let add = add.blank(CA_FILE, "a file with this CA and any other CA that the task needs");
    let steps = [run.block().set("", json!({"env": env})), add];
    if command.ends_with("java") { Vec::new() } else { steps.into() }
}

/// How to reach a task or a service of this name.
fn name_in_nomad(run: &TaskRun, name: &str) -> Option<(String, Option<Step>)> {
    // On a network that a user created, Docker resolves container names and aliases.
    let has_aliases = DriverNetwork::of(run.group, Some(run.task)) == DriverNetwork::Advertised;
    if name.contains('.') || has_aliases {
        return None;
    }
    if run.group.task(name).is_some() {
        let advice = "set mode = \"bridge\" in the group's network block, and use localhost";
        return Some((advice.into(), None));
    }
    let jobs = run.cluster.optionally(|| run.cluster.all_jobs()).ok()?;
    let mut services = jobs.into_iter().flat_map(Group::all_of).flat_map(Group::all_services);
    let service = services.find(|service| service.name == name)?;
    let function = if service.is_in_consul() { "service" } else { "nomadService" };
    let query = format!("{function} \"{name}\"");
    let line = "<VARIABLE>={{ .Address }}:{{ .Port }}";
    let data = format!("{{{{ range {query} }}}}{line}\n{{{{ end }}}}");
    let template = json!({"data": data, "destination": format!("local/{name}.env"), "env": true});
    let edit = run.block().edit("", Edit::add(json!({"template": template})));
    let edit = edit.blank("<VARIABLE>", "the variable from which the program reads the address");
    Some((format!("take the address from a template that asks for {query}"), Some(edit)))
}

/// Consul answers only for a service with a passing instance.
fn with_dns_causes(run: &TaskRun, name: &str, fault: Fault) -> Fault {
    let service = name.split_once(".service.").and_then(|(start, _)| start.rsplit('.').next());
    fault
        .caused_by(service.map(|service| State::ServiceDown(Subject::service(service))))
        .caused_by(service.map(|_| State::DnsBroken(run.alloc.node_id.clone())))
}

fn other(run: &TaskRun, error: &Error, host: Option<&str>) -> Option<Fault> {
    let address = error.parts(Part::Address).next().filter(|_| error.is(ConnectionRefused));
    // A timeout that names no server need not come from the network.
    let host = address.or(host).or(error.is(UnknownAuthority).then_some("its server"))?;
    let host = if host == DROPPED { "[the host in its log]" } else { host };
    let store = if run.is_container() { run.image() } else { run.node_name().to_owned() };
    let trust = format!(
        "add the CA to the certificates of {store}. Or write the CA to the task's directory with a \
         template, and name that file in SSL_CERT_FILE or NODE_EXTRA_CA_CERTS"
    );
    let failure = connection::failure(error, "the task", host, &trust)?;
    let fault = run.fault(format!("cannot connect to {host}"), "").cause(failure.cause);
    Some(match error.is(UnknownAuthority) {
        true => fault.fix_in_job(run.group, failure.fix, trust_ca(run)).permanent(),
        false => with_dns_causes(run, host, fault.fix(Risk::Safe, failure.fix).likely()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::{recorded, with_log};

    fn job(name: &str) -> crate::rules::testing::Fixture {
        recorded("task-connections", name)
    }

    #[test]
    fn localhost_is_the_node_only_on_the_nodes_network() {
        job("to-localhost").fires(&RULE, &["localhost is the container itself"]);
        job("bridged-localhost").fires(&RULE, &["the allocation itself"]);
        job("on-host-network").silent(&RULE);
    }

    /// Edited: stdout ends with an error of its own.
    #[test]
    fn another_fatal_error_in_stdout_makes_the_cause_only_likely() {
        let fixture = job("to-localhost");
        let allocs = fixture
            .ask(|it| it.allocs().unwrap().iter().map(|it| it.id.clone()).collect::<Vec<_>>());
        let end =
            crate::parse::error::log::has_unknown_end("going on\nFATAL: the licence is over\n");
        let fixture = allocs.iter().fold(fixture, |fixture, id| {
            let read = nomad::task_log(id, "main", "stdout", "default");
            fixture.answer(read, serde_json::json!({"has_unknown_end": end}))
        });
        let fault = fixture.fires(&RULE, &["another fatal error"]);
        assert_eq!(fault.confidence, crate::finding::Confidence::Likely);
    }

    #[test]
    fn a_running_task_is_blamed_only_while_its_check_fails() {
        job("keeps-trying").fires(&RULE, &["localhost is the container itself"]);
        job("optional-metrics").silent(&RULE);
    }

    #[test]
    fn a_failed_lookup_is_compared_with_the_job_and_the_node() {
        job("compose-name").fires(&RULE, &["nomadService \"db\""]);
        job("loopback-dns").fires(&RULE, &["its DNS server is 127.0.0.53"]);
        job("node-only-name").fires(&RULE, &["node-1 resolves the name"]);
    }

    #[test]
    fn an_unknown_ca_is_missing_where_the_task_runs() {
        job("unknown-ca").fires(&RULE, &["does not trust the CA", "certificates of node-1"]);
    }

    /// Edited: the log is another one.
    #[test]
    fn an_error_that_names_no_server_or_that_the_task_survived_is_no_cause() {
        let refused = "dial tcp 10.0.0.9:5432: connect: connection refused\n";
        with_log(job("to-localhost"), refused).fires(&RULE, &["10.0.0.9:5432 refuses"]);
        with_log(job("to-localhost"), &format!("{refused}connected\n")).silent(&RULE);
        with_log(job("to-localhost"), "the migration timed out\n").silent(&RULE);
    }
}
