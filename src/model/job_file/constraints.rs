//! The constraints that a server adds for the features that a job uses. Each constraint points at
//! the block that causes it.

use itertools::Itertools;
use serde_json::json;

use super::Release;
use crate::model::upgrade::change;
use crate::parse::job::Node;

pub const MIN_CNI_VERSION: &str = ">= 0.4.0";
pub const BRIDGE_PLUGINS: [&str; 5] = ["bridge", "firewall", "host-local", "loopback", "portmap"];

pub fn inject(job: &mut Node, release: Release) {
    for group in job.blocks_mut("TaskGroups") {
        let written = group.clone();
        for_tasks(group, &written);
        for_services(group, &written, release);
        let bridge = written.blocks("Networks").find(|network| network.text("Mode") == "bridge");
        if let Some(network) = bridge.filter(|_| change("cni-constraints").is_in(release)) {
            for plugin in BRIDGE_PLUGINS {
                let attribute = format!("plugins.cni.version.{plugin}");
                add(group, network.nearest("Mode"), &attribute, "semver", MIN_CNI_VERSION);
            }
        }
        let proxies =
            written.blocks("Services").filter_map(|s| s.at("Connect/SidecarService/Proxy"));
        for transparent in proxies.filter_map(|proxy| proxy.get("TransparentProxy")) {
            add(group, transparent, "plugins.cni.version.consul-cni", "semver", ">= 1.4.2");
            add(group, transparent, "nomad.version", "semver", ">= 1.8.0-dev");
        }
    }
}

pub fn for_proxy(task: &mut Node, service: &Node, release: Release) {
    let (connect, consul) = (service.nearest("Connect"), in_cluster("consul", service));
    let min_version = if change("consul-minimum").is_in(release) || connect.get("Gateway").is_some()
    {
        ">= 1.8.0"
    } else {
        ">= 1.6.0-beta1"
    };
    add(task, connect, &format!("{consul}.version"), "semver", min_version);
    add(task, connect, &format!("{consul}.grpc"), ">", "0");
}

fn for_tasks(group: &mut Node, written: &Node) {
    let mut signals = Vec::new();
    for task in written.blocks("Tasks") {
        if let Some(vault) = task.get("Vault") {
            let product = in_cluster("vault", vault);
            let min_version = if product == "vault" { ">= 0.6.1" } else { ">= 1.11.0" };
            add(group, vault, &format!("{product}.version"), "semver", min_version);
        }
        for secret in task.blocks("Secrets") {
            add(
                group,
                secret,
                &format!("plugins.secrets.{}.version", secret.text("Provider")),
                "is_set",
                "",
            );
        }
        let changing = task.blocks("Templates").chain(task.get("Vault"));
        let signalling = changing.filter(|block| block.text("ChangeMode") == "signal");
        signals
            .extend(signalling.filter_map(|b| b.get("ChangeSignal")).chain(task.get("KillSignal")));
    }
    if let Some(first) = signals.first() {
        let names = signals.iter().filter_map(|signal| signal.as_text()).map(str::to_uppercase);
        add(group, first, "os.signals", "set_contains", &names.sorted().dedup().join(","));
    }
}

fn for_services(group: &mut Node, written: &Node, release: Release) {
    let min_version = if change("consul-minimum").is_in(release) { ">= 1.8.0" } else { ">= 1.7.0" };
    let needs_consul = |owner: &mut Node, service: &Node| {
        if service.text("Provider") == "consul" {
            add(
                owner,
                service,
                &format!("{}.version", in_cluster("consul", service)),
                "semver",
                min_version,
            );
        }
    };
    let of_tasks = || written.blocks("Tasks").flat_map(|task| task.blocks("Services"));
    for service in
        written.blocks("Services").chain(of_tasks()).filter(|s| s.text("Provider") == "nomad")
    {
        add(group, service, "nomad.service_discovery", "=", "true");
        if let Some(check) = service.blocks("Checks").next() {
            add(group, check, "nomad.version", "semver", ">= 1.4.0");
        }
    }
    written.blocks("Services").for_each(|service| needs_consul(group, service));
    if release < (1, 8, 0) {
        return of_tasks().for_each(|service| needs_consul(group, service));
    }
    for (task, written) in group.blocks_mut("Tasks").zip(written.blocks("Tasks")) {
        written.blocks("Services").for_each(|service| needs_consul(task, service));
    }
}

/// The prefix of a node's attributes. It includes the cluster's name, except for the default
/// cluster.
fn in_cluster(product: &str, block: &Node) -> String {
    match block.text("Cluster") {
        "" | "default" => product.to_owned(),
        cluster => format!("{product}.{cluster}"),
    }
}

/// The user's own constraint on the version of another program replaces the server's constraint.
fn add(owner: &mut Node, cause: &Node, attribute: &str, operator: &str, value: &str) {
    let target = format!("${{attr.{attribute}}}");
    let replaceable = !attribute.starts_with("nomad.") && !attribute.starts_with("os.");
    let covers =
        |own: &Node| own.text("LTarget") == target && (replaceable || own.text("RTarget") == value);
    if !owner.blocks("Constraints").any(covers) {
        let constraint = json!({"LTarget": target, "Operand": operator, "RTarget": value});
        owner.push("Constraints", Node::from_json(constraint, &cause.span));
    }
}
