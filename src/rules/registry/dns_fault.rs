//! The symptom and the fix that the rules on Consul's DNS share.

use super::acl_steps::{add_policy, create_token, set_agent_token};
use super::consul_agent;
use crate::model::config::{Identity, local_agents};
use crate::model::registry::{ConsulAnswer, Lookup};
use crate::parse::version::at_least;
use crate::rules::identity::consul_steps::create_policy_once;
use crate::rules::prelude::*;

/// The symptom, without its cause. Each agent has its own settings, so another agent's answer is
/// only a note.
pub(super) fn unresolved(lookup: &Lookup, answer: &ConsulAnswer) -> Fault {
    let Lookup { group, task, name, service, dc, .. } = lookup;
    let (agent, address) = (answer.server.agent, answer.server.address);
    let code = if answer.resolution.no_such_name { "NXDOMAIN" } else { "SERVFAIL" };
    let summary =
        format!("Consul DNS on {agent} does not resolve {name}, although the service is passing");
    let fault = Fault::error(Subject::node(agent), summary)
        .also([Subject::service(service), (*group).into()])
        .merge((), "Consul DNS on {names} does not resolve passing services")
        .seen(format!("DNS {address}"), format!("{code} for {name}"))
        .seen(
            consul::instances(service, dc),
            format!("with your token, service \"{service}\" has a passing instance"),
        )
        .seen(
            nomad::job(&group.job.id, ""),
            format!("task \"{}\" of {group} uses this DNS name", task.name),
        );
    match answer.is_own {
        true => fault.explains([State::DnsBroken(lookup.alloc.node_id.clone())]),
        false => Fault { severity: Severity::Note, ..fault.likely() },
    }
}

/// From 1.17, an agent has a token for DNS alone.
pub(super) fn has_dns_token(cluster: &Cluster, lookup: &Lookup, answer: &ConsulAnswer) -> bool {
    let node = cluster.node(&lookup.alloc.node_id).ok().filter(|_| answer.is_own);
    let connected = || Some(cluster.consul_agent_if_read()?.config.version.as_str());
    let version = node.and_then(|node| node.attribute("consul.version")).or_else(connected);
    at_least(version.unwrap_or_default(), [1, 17, 0])
}

pub(super) fn with_token_fix(
    fault: Fault,
    cluster: &Cluster,
    lookup: &Lookup,
    answer: &ConsulAnswer,
) -> Fault {
    const RULES: &str =
        r#"node_prefix "" { policy = "read" } service_prefix "" { policy = "read" }"#;
    const POLICY: &str = "dns-read";
    const OPENS_API: &str = "The default token also serves each HTTP request that has no token, \
        so whoever reaches the agent's API can then read the catalog";
    let name = answer.server.agent;
    let fault = fault.steps(create_policy_once(cluster, POLICY, RULES));
    let with_new_token = |fault: Fault, risk, key: &str, caveat: &str| {
        let fix = format!(
            "create a token that may read nodes and services, and set it as acl.tokens.{key} on \
             these nodes{caveat}"
        );
        fault
            .fix(risk, fix)
            .step(create_token("Consul DNS", ["-policy-name", POLICY]))
            .steps(set_agent_token(&consul_agent(cluster, name), risk, key))
    };
    if has_dns_token(cluster, lookup, answer) {
        return with_new_token(fault, Risk::Safe, "dns", "");
    }
    // A new default token would take away what a valid old one allows.
    if !answer.resolution.no_such_name || lacks_default_token(cluster, name) {
        return with_new_token(fault, Risk::MayInterrupt, "default", &format!(". {OPENS_API}"));
    }
    let token = "the agent's default token, or of the anonymous token if the agent has none";
    let fix = format!(
        "let the token in acl.tokens.default, or else the anonymous token, read nodes and \
         services. {OPENS_API}"
    );
    fault.fix(Risk::MayInterrupt, fix).step(add_policy(Risk::MayInterrupt, POLICY, token))
}

/// Only the agent's own files show this.
fn lacks_default_token(cluster: &Cluster, name: &str) -> bool {
    let locals = cluster.without_gaps(|| local_agents(cluster)).unwrap_or_default();
    locals.iter().any(|local| {
        matches!(local.identity, Identity::ConnectedConsul(it) if it.config.node_name == name)
            && ["acl.tokens.default", "acl_token"].iter().all(|key| local.config.get(key).is_none())
    })
}
