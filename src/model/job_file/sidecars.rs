//! The proxy tasks and ports that a server adds to a group for its `connect` blocks.

use serde_json::json;

use super::defaults::{self, SECOND};
use super::{Release, constraints};
use crate::parse::job::{Entries, Node, UNKNOWN};

pub fn inject(job: &mut Node, release: Release) {
    let (id, name) = (job.text("ID").to_owned(), job.text("Name").to_owned());
    let (namespace, meta) = (job.text("Namespace").to_owned(), job.get("Meta").cloned());
    for group in job.blocks_mut("TaskGroups").filter(|g| g.blocks("Networks").next().is_some()) {
        let mut names = vec![
            ("NOMAD_JOB_ID".to_owned(), id.clone()),
            ("NOMAD_JOB_NAME".to_owned(), name.clone()),
            ("NOMAD_NAMESPACE".to_owned(), namespace.clone()),
            ("NOMAD_GROUP_NAME".to_owned(), group.text("Name").to_owned()),
        ];
        let meta = group.get("Meta").into_iter().chain(&meta).flat_map(Node::entries);
        names.extend(
            meta.filter_map(|(k, v)| Some((format!("NOMAD_META_{k}"), v.as_text()?.into()))),
        );
        let mut services: Vec<Node> = group.blocks("Services").cloned().collect();
        services.iter_mut().for_each(|service| connect(service, group, &names, release));
        group.blocks_mut("Services").zip(services).for_each(|(old, new)| *old = new);
        group.blocks_mut("Networks").for_each(defaults::fill_network);
    }
}

fn connect(service: &mut Node, group: &mut Node, names: &[(String, String)], release: Release) {
    let gateways = [("Ingress", "ingress"), ("Terminating", "terminating"), ("Mesh", "mesh")];
    let gateway = service.at("Connect/Gateway");
    let gateway =
        gateways.into_iter().find(|(key, _)| gateway.is_some_and(|g| g.get(key).is_some()));
    let sidecar = service.at("Connect/SidecarService").map(|_| "proxy");
    let Some(role) = sidecar.or(gateway.map(|(_, role)| role)) else {
        return native(service, group);
    };
    let fill =
        |text: String, (key, value): &(String, String)| text.replace(&format!("${{{key}}}"), value);
    let name = names.iter().fold(service.text("Name").to_owned(), fill);
    service.set("Name", name.as_str());
    let label = format!("connect-{role}-{name}");
    match role {
        "proxy" => {
            let own = service.at("Connect/SidecarService/Port").and_then(Node::as_text);
            add_port(group, own.unwrap_or(&label), service);
            expose_checks(service, group);
        }
        "terminating" if service.text("PortLabel").is_empty() => {
            service.set("PortLabel", label.as_str());
            add_port(group, &label, service);
        }
        "mesh" => add_port(group, &format!("{label}-lan"), service),
        _ => {}
    }
    bind_gateway(service, group);
    let kind = format!("connect-{role}:{name}");
    if !group.blocks("Tasks").any(|task| task.text("Kind") == kind) {
        let task = proxy_task(service, group, role, release);
        group.push("Tasks", task);
    }
}

fn native(service: &mut Node, group: &mut Node) {
    if !service.get("Connect").is_some_and(|connect| connect.flag("Native")) {
        return;
    }
    let alone = group.blocks("Tasks").count() == 1 && service.text("TaskName").is_empty();
    if let Some(task) =
        group.blocks_mut("Tasks").find(|t| alone || t.text("Name") == service.text("TaskName"))
    {
        task.set("Kind", format!("connect-native:{}", service.text("Name")));
        service.set("TaskName", task.text("Name"));
    }
}

fn add_port(group: &mut Node, label: &str, cause: &Node) {
    let Some(network) = group.blocks_mut("Networks").next() else { return };
    if !network.blocks("DynamicPorts").any(|port| port.text("Label") == label) {
        network
            .push("DynamicPorts", Node::from_json(json!({"Label": label, "To": -1}), &cause.span));
    }
}

/// A check with `expose` gets a listener on the sidecar, and a port for it if it names none.
fn expose_checks(service: &mut Node, group: &mut Node) {
    let (name, label) = (service.text("Name").to_owned(), service.text("PortLabel"));
    let ports = group.blocks("Networks").flat_map(|network| network.blocks("ReservedPorts"));
    let reserved = ports.filter(|port| port.text("Label") == label).find_map(|p| p.number("Value"));
    let local = reserved.or(label.parse().ok());
    let mut paths = Vec::new();
    for (at, check) in service.blocks_mut("Checks").enumerate().filter(|(_, c)| c.flag("Expose")) {
        if !check.text("Path").starts_with('/') {
            continue;
        }
        if check.text("PortLabel").is_empty() {
            // The server ends the label with a hash, which nothing can refer to.
            check.set("PortLabel", format!("svc_{name}_ck_{at}"));
            add_port(group, check.text("PortLabel"), check);
        }
        let path = json!({
            "Path": check.text("Path"), "Protocol": check.text("Protocol"),
            "LocalPathPort": local.unwrap_or_default(), "ListenerPort": check.text("PortLabel"),
        });
        paths.push(Node::from_json(path, &check.span));
    }
    for path in paths {
        service.default_to(json!({"Connect": {"SidecarService": {"Proxy": {"Expose": {}}}}}));
        if let Some(expose) = service.at_mut("Connect/SidecarService/Proxy/Expose") {
            expose.push("Paths", path);
        }
    }
}

/// In a network namespace, a gateway without bind settings listens on every address.
fn bind_gateway(service: &mut Node, group: &Node) {
    let Some(gateway) = service.at_mut("Connect/Gateway") else { return };
    let has_bind_settings = gateway.get("Proxy").is_some_and(|proxy| {
        proxy.flag("EnvoyGatewayNoDefaultBind")
            || proxy.flag("EnvoyGatewayBindTaggedAddresses")
            || proxy.get("EnvoyGatewayBindAddresses").is_some()
    });
    gateway.default_to(json!({"Proxy": {"ConnectTimeout": 5.0 * SECOND}}));
    if has_bind_settings || !group.blocks("Networks").any(is_isolated) {
        return;
    }
    let ports: Vec<(&str, f64)> = match gateway.get("Ingress") {
        Some(ingress) => (ingress.blocks("Listeners"))
            .flat_map(|l| {
                l.blocks("Services").filter_map(|s| Some((s.text("Name"), l.number("Port")?)))
            })
            .filter(|(_, port)| *port > 0.0)
            .collect(),
        None if gateway.get("Mesh").is_some() => vec![("lan", -1.0), ("wan", -1.0)],
        None => vec![("default", -1.0)],
    };
    let bind =
        |(name, port): (&str, f64)| (name.to_owned(), json!({"Address": "0.0.0.0", "Port": port}));
    let addresses: serde_json::Map<_, _> = ports.into_iter().map(bind).collect();
    if let Some(proxy) = gateway.get_mut("Proxy") {
        proxy.set("EnvoyGatewayNoDefaultBind", true);
        proxy.default_to(json!({"EnvoyGatewayBindAddresses": addresses}));
    }
}

pub fn is_isolated(network: &Node) -> bool {
    network.text("Mode") == "bridge" || network.text("Mode").starts_with("cni/")
}

/// A size of 0 in a sidecar_task block leaves the proxy's default size in place.
fn unset_zero_sizes(task: &mut Node) {
    let sizes = [("Resources", ["CPU", "MemoryMB"]), ("LogConfig", ["MaxFiles", "MaxFileSizeMB"])];
    for (block, keys) in sizes {
        let Some(sizes) = task.get_mut(block).filter(|it| it.get("Cores").is_none()) else {
            continue;
        };
        let is_unset = |size: f64| size == 0.0 || size < 0.0 && block == "LogConfig";
        for key in keys {
            if sizes.number(key).is_some_and(is_unset) {
                sizes.remove(key);
            }
        }
    }
}

fn proxy_task(service: &Node, group: &Node, role: &str, release: Release) -> Node {
    let (name, connect) = (service.text("Name"), service.nearest("Connect"));
    let written = connect.get("SidecarTask").filter(|task| task.as_map().is_some());
    let mut task = written.cloned().unwrap_or_else(|| connect.derive(Entries::new()));
    let uses = |driver| group.blocks("Tasks").any(|task| task.text("Driver") == driver);
    let driver = if uses("podman") && !uses("docker") { "podman" } else { "docker" };
    let driver =
        connect.get("SidecarTask").filter(|_| written.is_none()).map_or(driver, |_| UNKNOWN);
    if written.is_some() {
        // A sidecar_task block first gets the defaults of any task, which replace a proxy's default
        // sizes.
        defaults::fill_task(&mut task);
        unset_zero_sizes(&mut task);
    }
    task.default_to(json!({
        "Name": format!("connect-{role}-{name}"), "Kind": format!("connect-{role}:{name}"),
        "Driver": driver, "Resources": {"CPU": 250, "MemoryMB": 128},
        "KillTimeout": 5.0 * SECOND,
        "LogConfig": {"MaxFiles": 2, "MaxFileSizeMB": 2},
    }));
    if task.text("Driver") == driver {
        let image = if role == "proxy" { "sidecar" } else { "gateway" };
        task.default_to(json!({"Config": {"image": format!("${{meta.connect.{image}_image}}")}}));
        if group.blocks("Networks").any(|network| network.text("Mode") == "host") {
            task.default_to(json!({"Config": {"network_mode": "host"}}));
        }
    }
    if role == "proxy" {
        task.default_to(json!({"Lifecycle": {"Hook": "prestart", "Sidecar": true}}));
    }
    group.get("RestartPolicy").into_iter().for_each(|p| task.insert("RestartPolicy", p.clone()));
    constraints::for_proxy(&mut task, service, release);
    task
}
