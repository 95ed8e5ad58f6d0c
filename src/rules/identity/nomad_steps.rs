//! The steps in Nomad that give a workload a token: an identity, an auth method for the client to
//! log in with, and a new allocation.

use itertools::Itertools;
use serde_json::Value;

use crate::facts::JobKey;
use crate::model::login::{Client, DEFAULT_METHOD, jwt_methods};
use crate::rules::prelude::*;
use crate::rules::task::retry::Retry;
use crate::snapshot::Product;
use crate::snapshot::nomad::{Alloc, DEFAULT_AUTH_PATH, Job};

/// The most allocations or nodes that get steps of their own. A second run names the next.
const MOST_NAMED: usize = 5;
const JWKS_URL: &str = "<JWKS_URL>";

/// A workload logs in, and a proxy gets its bootstrap file, only when its allocation starts.
pub fn replace<'a>(group: Group, allocs: impl IntoIterator<Item = &'a Alloc>) -> Vec<Step> {
    let (job, allocs) = (group.job_key(), allocs.into_iter().unique_by(|it| &it.id).collect_vec());
    if allocs.len() > MOST_NAMED && !group.job.is_system() {
        let only_group = format!("-group={}", group.name);
        let flags = ["-reschedule", "-yes", "-on-error=fail", &only_group, &job.id];
        let restart = Step::run(Risk::RestartsTasks, job.command(&["job", "restart"], &flags));
        return vec![restart.to("replace the allocations, one at a time")];
    }
    let stop = |alloc: &Alloc| {
        Step::run(Risk::RestartsTasks, job.command(&["alloc", "stop"], &[alloc.short_id()]))
            .to(format!("replace the allocation on {}", alloc.node_name))
    };
    allocs.into_iter().take(MOST_NAMED).map(stop).collect()
}

pub fn replace_all(cluster: &Cluster, group: Group) -> Vec<Step> {
    let allocs = cluster.without_gaps(|| cluster.allocs_of(group)).filter(|_| !group.job.proposed);
    replace(group, allocs.into_iter().flatten().filter(|alloc| alloc.is_live()))
}

/// For allocations that have failed.
pub fn retry(cluster: &Cluster, group: Group) -> Vec<Step> {
    Retry::of_failed(cluster, group).map_or(Vec::new(), Retry::into_steps)
}

/// Edits and restarts the clients with these IDs and names.
pub fn on_clients<'a>(
    cluster: &Cluster,
    nodes: impl IntoIterator<Item = (&'a str, &'a str)>,
    edits: impl Fn(&AgentSteps) -> Vec<Step>,
) -> Vec<Step> {
    let on_node = |(id, name)| {
        let agent = AgentSteps::of_node(cluster, id, name);
        edits(&agent).into_iter().chain([agent.restart()])
    };
    let steps = nodes.into_iter().unique().take(MOST_NAMED).flat_map(on_node);
    steps.chain([Step::wait("the restarted client is ready", 10)]).collect()
}

/// Sets these keys on the client, or removes them if there is no value.
pub fn set_on_client(
    cluster: &Cluster,
    client: Client,
    keys: &[&str],
    value: Option<&str>,
) -> Vec<Step> {
    let Some(node) = client.node else {
        let change = match value {
            Some(value) => format!("set {} to \"{value}\"", list(keys)),
            None => format!("remove {}", list(keys)),
        };
        let text = format!("on the Nomad clients, {change}, and restart the clients");
        return vec![Step::by_hand(Risk::RestartsClient, text)];
    };
    on_clients(cluster, [(node.id.as_str(), node.name.as_str())], |agent| {
        let edit = |key: &&str| value.map_or_else(|| agent.remove(key), |it| agent.set(key, it));
        keys.iter().map(edit).collect()
    })
}

/// A change to a job that nclu can only describe, and then the step that runs the job.
pub fn rewrite(fault: Fault, job: &Job, text: &str) -> Fault {
    let step = Step::by_hand(Risk::Safe, text).on(Place::file_of(&JobKey::origin(job)));
    fault.fix(Risk::Safe, text).step_in_job(job, step)
}

/// The block that the servers would add. A service's identity has no name. Without a `ttl`, some
/// auth methods take the identity for expired.
pub fn identity(name: Option<&str>, audience: &[impl AsRef<str>]) -> Value {
    let audience = audience.iter().map(AsRef::as_ref).collect_vec();
    match name {
        Some(name) => json!({"identity": {"name": name, "aud": audience, "ttl": "1h"}}),
        None => json!({"identity": {"aud": audience, "ttl": "1h"}}),
    }
}

/// Where Consul and Vault can fetch Nomad's keys. With TLS, they may need a proxy for that.
pub fn jwks_url(cluster: &Cluster) -> String {
    let config = cluster.without_gaps(|| cluster.agent()).map(|agent| &agent.config);
    let plain = config.filter(|it| !it.tls.http && !it.advertise_addrs.http.is_empty());
    plain.map_or(JWKS_URL.to_owned(), |config| {
        format!("http://{}/.well-known/jwks.json", config.advertise_addrs.http)
    })
}

pub fn with_jwks_blank(step: Step) -> Step {
    step.blank_if_used(
        JWKS_URL,
        "a URL of Nomad's /.well-known/jwks.json that needs no certificate",
    )
}

/// For a client whose auth method does not exist. `existing` has the other methods that take a JWT.
/// `nomad setup` would add a second method beside one that only has another name.
pub fn provide_method(
    cluster: &Cluster,
    client: Client,
    (product, missing): (Product, &str),
    existing: &[String],
) -> Vec<Step> {
    let (usual, keys) = match product {
        Product::Vault => (DEFAULT_AUTH_PATH, vec!["vault.jwt_auth_backend_path"]),
        _ => {
            let keys = [(true, "consul.service_auth_method"), (false, "consul.task_auth_method")];
            let wrong = keys.into_iter().filter(|it| client.consul_method(it.0) == missing);
            (DEFAULT_METHOD, wrong.map(|(_, key)| key).collect())
        }
    };
    let is_listed = || cluster.without_gaps(|| cluster.get(consul::auth_methods())).is_some();
    if product == Product::Consul && !is_listed() {
        const METHOD: &str = "<METHOD>";
        let edits = set_on_client(cluster, client, &keys, Some(METHOD)).into_iter();
        let edits = edits.map(|it| it.blank_if_used(METHOD, "the jwt auth method from that list"));
        return [Step::look(["consul", "acl", "auth-method", "list"])]
            .into_iter()
            .chain(edits)
            .collect();
    }
    let chosen = closest_method(missing, existing).unwrap_or(usual);
    let mut steps = Vec::new();
    if existing.is_empty() {
        let keys = format!("-jwks-url={}", jwks_url(cluster));
        let setup = ["nomad", "setup", product.program(), "-y", &keys];
        let setup = Step::run(Risk::MayInterrupt, setup)
            .to(format!("create auth method \"{usual}\", with a role and a policy for tasks"));
        steps.push(with_jwks_blank(setup));
    }
    if chosen != missing && !keys.is_empty() {
        steps.extend(set_on_client(cluster, client, &keys, Some(chosen)));
    }
    steps
}

pub fn closest_method<'a>(missing: &str, existing: &'a [String]) -> Option<&'a str> {
    let mut names = existing.iter().map(String::as_str);
    nearest(missing, names.clone()).or_else(|| names.next())
}

/// What a new identity needs in order to log in to Consul. No steps unless the client's auth method
/// is known to be missing.
pub fn prepare_consul(cluster: &Cluster, client: Client, for_service: bool) -> Vec<Step> {
    let method = client.consul_method(for_service);
    match cluster.without_gaps(|| cluster.find(consul::auth_method(method))) {
        Some(None) => {
            provide_method(cluster, client, (Product::Consul, method), &jwt_methods(cluster))
        }
        _ => Vec::new(),
    }
}
