//! The symptom and the fix that the rules on Consul's DNS share.

use crate::model::registry::{ConsulAnswer, Lookup};
use crate::parse::version::at_least;
use crate::rules::agent_setting::write_in_consul;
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
    let (key, caveat) = match has_dns_token(cluster, lookup, answer) {
        true => ("dns", ""),
        false => (
            "default",
            ". The default token also serves each HTTP request that has no token, so whoever \
             reaches the agent's API can then read the catalog",
        ),
    };
    let steps = [
        format!("create a policy and a token that may read nodes and services{caveat}"),
        write_in_consul("these nodes", "acl.tokens", &format!("{key} = \"SECRET_ID\"")),
        "reload Consul on these nodes".to_owned(),
    ];
    fault
        .fix_steps(Risk::Safe, steps)
        .command(["consul", "acl", "policy", "create", "-name", "dns-read", "-rules", RULES])
        .command(["consul", "acl", "token", "create", "-policy-name", "dns-read"])
        .command(["consul", "reload"])
}
