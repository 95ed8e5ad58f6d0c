use crate::model::registry::{DnsServer, Lookup};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "dns-token-cannot-read",
    title: "Consul DNS has no token that may read the catalog",
    fault: "A DNS query carries no token, so the agent uses its `dns` token, its default token, or \
        the anonymous token. That token must be able to read both the service and its nodes. \
        Otherwise DNS returns NXDOMAIN for a passing service, and nothing is logged.",
    not_a_fault: "A cluster in which no job uses a `.consul` name. The finding is a note if nclu \
        could not query the agent on the job's node, because each agent has its own tokens.",
    fix: "Create a token with `node:read` and `service:read`. Set the token on each agent as \
        `acl.tokens.default` (from Consul 1.17, `acl.tokens.dns`). Or give the same policy to the \
        anonymous token.",
    check: |cluster| for_each::of(Lookup::sample(cluster), |lookup| check(cluster, &lookup)),
};

fn check(cluster: &Cluster, lookup: &Lookup) -> Seen<Option<Fault>> {
    if !cluster.consul()?.agent()?.debug_config.acls_enabled {
        return Ok(None);
    }
    let ask = |server| Ok((lookup.ask(cluster, &server)?, server));
    let own = lookup.own_server(cluster).and_then(ask);
    let is_own = own.is_ok();
    let (answer, server) = own.or_else(|_| DnsServer::connected(cluster).and_then(ask))?;
    // The host may send its queries to another agent, which has a token.
    if !answer.no_such_name
        || lookup.runs_here && lookup.ask_this_host(cluster).is_ok_and(|answer| answer.answers > 0)
    {
        return Ok(None);
    }
    let Lookup { group, task, name, service, .. } = lookup;
    let agent = server.agent;
    let summary =
        format!("Consul DNS on {agent} does not resolve {name}, although the service is passing");
    let fault = Fault::error(Subject::node(agent), summary)
        .also([Subject::service(service), (*group).into()])
        .merge((), "Consul DNS on {names} does not resolve passing services")
        .cause(
            "DNS uses the agent's default token, or else the anonymous token. That token does not \
             have node:read or service:read",
        )
        .seen(format!("DNS {}", server.address), format!("NXDOMAIN for {name}"))
        .seen(
            consul::instances(service, ""),
            format!("with your token, service \"{service}\" has a passing instance"),
        )
        .seen(
            nomad::job(&group.job.id, ""),
            format!("task \"{}\" of {group} uses this DNS name", task.name),
        )
        .fix_steps(
            Risk::Safe,
            [
                "create a token with node_prefix \"\" { policy = \"read\" } and service_prefix \
                 \"\" { policy = \"read\" }",
                "set the token as acl.tokens.default (from Consul 1.17, acl.tokens.dns)",
            ],
        )
        .explains(is_own.then(|| State::DnsBroken(lookup.alloc.node_id.clone())));
    Ok(Some(if is_own { fault } else { Fault { severity: Severity::Note, ..fault.likely() } }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn nxdomain_for_a_passing_service_is_the_tokens_fault() {
        let fault = Fixture::recorded("dns-token-1")
            .fires(&RULE, &["ledger-api.service.consul", "anonymous"]);
        assert_eq!(fault.severity, Severity::Error);
        Fixture::recorded("dns-token-2").silent(&RULE);
    }

    #[test]
    fn silent_if_no_job_uses_a_consul_name() {
        Fixture::recorded("dns-token-1")
            .edit_group("reports", |group| drop(group["Tasks"][0]["ConsulNames"].take()))
            .silent(&RULE);
    }

    #[test]
    fn nxdomain_is_correct_for_a_failing_service() {
        let failing = |entry: &mut serde_json::Value| {
            entry["Checks"] = serde_json::json!([{"Status": "critical"}])
        };
        Fixture::recorded("dns-token-1")
            .edit_each("consul /v1/health/service/ledger-api?", failing)
            .silent(&RULE);
    }

    #[test]
    fn the_loopback_port_of_an_agent_behind_a_tunnel_is_not_asked() {
        Fixture::recorded("dns-token-1")
            .edit("consul /v1/agent/self", |agent| {
                agent["DebugConfig"]["DNSAddrs"] = serde_json::json!(["udp://127.0.0.1:8600"])
            })
            .answer(
                crate::snapshot::endpoints::local::host(),
                serde_json::json!({"name": "laptop"}),
            )
            .answer(
                crate::snapshot::endpoints::local::resolve(
                    "ledger-api.service.consul",
                    "127.0.0.1:8600",
                ),
                serde_json::json!({"NoSuchName": true}),
            )
            .not_checked(&RULE);
    }
}
