//! Why a Consul agent's changes do not reach the catalog.

use itertools::Itertools;

use super::acl_steps::{SECRET_ID, add_policy, create_token, set_agent_token, with_new_secret};
use super::{consul_agent, examine_on_host};
use crate::finding::Block;
use crate::model::config::{Identity, Local, local_agents};
use crate::parse::version::at_least;
use crate::rules::agent_setting::in_consul_file;
use crate::rules::identity::consul_steps::create_policy_once;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::consul::{Agent, Node, Service};
use crate::snapshot::nomad::short_id;
use crate::text::location::Location;

/// What the catalog has missed, with the services concerned.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    Registration(&'a [&'a Service]),
    Removal(&'a [&'a Service]),
}

/// The node's own agent, which is at `url`. `None` if another agent answers there.
pub fn agent_of<'a>(
    cluster: &Cluster<'a>,
    node: &Node,
    url: Option<&str>,
) -> Seen<Option<&'a Agent>> {
    Ok(Some(cluster.get(consul::agent().at(url))?).filter(|it| it.config.node_name == node.name))
}

/// Sets the cause and the fix. `node` is the catalog's entry for the agent.
pub fn with_cause(
    fault: Fault,
    cluster: &Cluster,
    (node, agent): (&Node, &Agent),
    change: Change,
) -> Fault {
    let (name, own_id, listed_id) = (&node.name, &agent.config.node_id, &node.id);
    let source = format!("{} of {name}", consul::agent());
    let steps = consul_agent(cluster, name);
    if agent.stats.consul.known_servers.as_deref() == Some("0") {
        in_consul_file(fault.seen(source, "known_servers is 0"), cluster, name, "retry_join")
            .cause("the agent knows no Consul server")
            .fix(
                Risk::Safe,
                format!("run nclu on {name} as root, to see why the agent cannot join"),
            )
            .step(examine_on_host(&steps))
            .caused_by([State::AgentMissing(Product::Consul, name.clone())])
    } else if !listed_id.is_empty() && own_id != listed_id {
        let ids = format!(
            "the agent's node ID is {own_id}, but {name} has node ID {listed_id} in the catalog"
        );
        in_consul_file(fault.seen(source, ids), cluster, name, "node_name")
            .permanent()
            .caused_by([State::CatalogRefuses(name.clone())])
            .cause("another node ID has the agent's node_name, so the servers refuse its updates")
            .fix(
                Risk::MayInterrupt,
                format!(
                    "give the agent a unique node_name. If the old node is gone, remove the old \
                     node with `consul force-leave -prune {name}` instead"
                ),
            )
            .step(steps.set("node_name", format!("{name}-{}", short_id(own_id))))
            .step(steps.restart())
    } else if agent.debug_config.acls_enabled {
        refused(fault.seen(source, "ACLs are enabled").likely(), cluster, agent, change)
    } else {
        fault
            .cause_not_found(
                "the agent's updates do not arrive in the catalog",
                ["Consul's ACLs", "a node ID conflict", "an agent that knows no server"],
            )
            .fix(Risk::Safe, format!("on {name}, look for \"failed to sync\" in the agent's log"))
            .step(Step::look(["consul", "monitor", "-log-level=warn"]).on(steps.place))
    }
}

fn refused(fault: Fault, cluster: &Cluster, agent: &Agent, change: Change) -> Fault {
    const LOG: &str = "The agent's log shows which update is \"blocked by ACLs\"";
    let name = &agent.config.node_name;
    let steps = consul_agent(cluster, name);
    let fault = fault.cause("the token that registered the service no longer has service:write");
    match change {
        // From 1.15, an agent removes entries with its own token alone.
        Change::Removal(_) if at_least(&agent.config.version, [1, 15, 0]) => {
            let fix = format!("create a token for the node, and set it on the agent of {name}");
            let grant = ["-node-identity", &node_identity(agent)];
            in_consul_file(fault, cluster, name, "acl.tokens.agent")
                .cause(
                    "the Consul agent removes catalog entries with its acl.tokens.agent, and that \
                     token does not have node:write on the agent's node",
                )
                .fix(Risk::Safe, format!("{fix}. {LOG}"))
                .step(create_token(&format!("Consul agent {name}"), grant))
                .steps(set_agent_token(&steps, Risk::Safe, "agent"))
        }
        Change::Removal(services) => {
            let fix = format!(
                "on {name}, register the service again with your own token, and deregister it. \
                 The agent deregisters only a service that it has. {LOG}"
            );
            let removals = services.iter().flat_map(|service| remove_from_catalog(service));
            fault.fix(Risk::Safe, fix).steps(removals.map(|step| step.on(steps.place.clone())))
        }
        Change::Registration(services) => {
            let names = services.iter().map(|service| &service.name).unique().collect_vec();
            let rule = |name| format!("service {name:?} {{ policy = \"write\" }}");
            let policy = format!("register-{}", names.iter().take(3).join("-"))
                .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
            let create = create_policy_once(cluster, &policy, &names.iter().map(rule).join(" "));
            let resend = steps.reload().to("make the agent send its services again");
            if let Some((fault, edits)) = without_token(&fault, cluster, agent, services) {
                let token = create_token(&policy, ["-policy-name", &policy]);
                return fault.steps(create).step(token).steps(edits).step(resend);
            }
            let fix = format!(
                "give service:write to the token that registered the service. If that token was \
                 deleted, register the service again with a new token. {LOG}"
            );
            fault
                .fix(Risk::Safe, fix)
                .steps(create)
                .step(add_policy(Risk::Safe, &policy, "the token that registered the service"))
                .step(resend)
        }
    }
}

/// The fault and the edits, if the agent's files on this host define the services with no token.
fn without_token(
    fault: &Fault,
    cluster: &Cluster,
    agent: &Agent,
    services: &[&Service],
) -> Option<(Fault, Vec<Step>)> {
    /// The first of these that is set stands in for a service's own token.
    const FALLBACKS: [&str; 3] =
        ["acl.tokens.config_file_service_registration", "acl.tokens.default", "acl_token"];
    let is_agent = |local: &Local| match local.identity {
        Identity::ConnectedConsul(own) => own.config.node_id == agent.config.node_id,
        _ => false,
    };
    let local = cluster.optionally(|| local_agents(cluster)).ok()?.into_iter().find(is_agent)?;
    let config = &local.config;
    // A sidecar has the token of its service.
    let block_of = |service: &&Service| {
        let ids = [Some(service.id.as_str()), service.id.strip_suffix("-sidecar-proxy")];
        let (path, at) = config.blocks.iter().find(|(path, _)| {
            matches!(path.parts()[..], ["service", _])
                && config.service_id(path).is_some_and(|id| ids.contains(&Some(id)))
        })?;
        let name = config.settings.get(&path.join("name"))?.value.as_str()?;
        (!config.settings.contains_key(&path.join("token"))).then_some((name, at))
    };
    let mut blocks: Vec<_> = services.iter().map(block_of).collect::<Option<_>>()?;
    // Last first, so that each edit leaves the lines of the next in place.
    blocks.sort_by_key(|(_, at)| (&at.file, std::cmp::Reverse(at.line)));
    blocks.dedup();
    let instead = match FALLBACKS.into_iter().find(|key| config.get(key).is_some()) {
        Some(key) => format!("so the agent uses {key}, which does not have service:write"),
        None if local.is_complete() => "and the agent's files set no acl.tokens.default".into(),
        None => "so the agent uses its default token, which does not have service:write".into(),
    };
    let fault = (blocks.iter())
        .fold(fault.clone(), |fault, (_, at)| fault.at(at, "has no token"))
        .cause(format!("no token is set in the service block, {instead}"))
        .fix(Risk::Safe, "create a token with service:write, and set token in the service block");
    let place = AgentSteps::of_local(&local).place;
    let edits = blocks.iter().map(|(name, at)| set_token(name, at).on(place.clone()));
    Some((fault, edits.collect()))
}

fn set_token(service: &str, block: &Location) -> Step {
    let mut edit = Edit::set(json!({"token": SECRET_ID})).at(block);
    let key = if block.text.contains("services") { "services" } else { "service" };
    edit.program = Some(Product::Consul.program());
    edit.blocks = vec![Block::of_key(&format!("{key} {service}"))];
    with_new_secret(Step::edit(edit))
}

/// Before 1.15, an agent removes an entry with the token that registered it last.
fn remove_from_catalog(service: &Service) -> [Step; 2] {
    let Service { id, name, address, port, .. } = service;
    let flags = [format!("-id={id}"), format!("-name={name}"), format!("-port={port}")];
    let flags =
        flags.into_iter().chain((!address.is_empty()).then(|| format!("-address={address}")));
    let words = ["consul", "services", "register"].map(String::from).into_iter().chain(flags);
    [Step::run(Risk::Safe, words).to("give the agent the entry again"), deregister(service)]
}

/// This works only on the agent that has the service.
pub fn deregister(service: &Service) -> Step {
    Step::run(Risk::Safe, ["consul", "services", "deregister", &format!("-id={}", service.id)])
        .to("deregister the service")
}

fn node_identity(agent: &Agent) -> String {
    format!("{}:{}", agent.config.node_name, agent.config.datacenter)
}
