use crate::model::registry::{DnsServer, Lookup};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "dns-token-cannot-read",
    title: "Consul's DNS has no token that may read the catalog",
    fault: "A DNS query carries no token, so the agent uses its `dns` token, its default token, or \
        the anonymous one. If that may not read both the service and its nodes, a service that passes \
        gets NXDOMAIN, and nothing is logged.",
    not_a_fault: "A cluster in which no job uses a `.consul` name. It is a note if only an agent on \
        another node than the job's could be asked, because each agent has its own tokens.",
    fix: "Make a token with `node:read` and `service:read`, and set it on each agent as \
        `acl.tokens.default` (from Consul 1.17, `acl.tokens.dns`), or give the anonymous token that policy.",
    check: |cluster| for_each::of(Lookup::sample(cluster), |lookup| check(cluster, &lookup)),
};

fn check(cluster: &Cluster, lookup: &Lookup) -> Seen<Option<Fault>> {
    if !cluster.consul()?.agent()?.debug_config.acls_enabled {
        return Ok(None);
    }
    let ask = |server| Ok((lookup.ask(cluster, &server)?, server));
    let own = lookup.own_server(cluster).and_then(ask);
    let is_own = own.is_ok();
    let (answer, server) = own.or_else(|_| DnsServer::at_hand(cluster).and_then(ask))?;
    // The host may send its queries to another agent, which has a token.
    if !answer.no_such_name
        || lookup.runs_here && lookup.ask_this_host(cluster).is_ok_and(|answer| answer.answers > 0)
    {
        return Ok(None);
    }
    let Lookup { group, task, name, service, .. } = lookup;
    let fault = Fault::error(Subject::node(server.agent), format!("Consul's DNS on {} does not know {name}, which passes", server.agent))
        .also([Subject::service(service), (*group).into()])
        .merge((), "Consul's DNS on {names} does not know services that pass")
        .cause("DNS uses the agent's default token, or else the anonymous one, and that lacks node:read or service:read")
        .seen(format!("DNS {}", server.address), format!("NXDOMAIN for {name}"))
        .seen(consul::instances(service, ""), format!("with your token, \"{service}\" has a passing instance"))
        .seen(nomad::job(&group.job.id, ""), format!("task \"{}\" of {group} uses the name", task.name))
        .fix(Risk::Safe, "make a token with read on node_prefix \"\" and service_prefix \"\", and set it as acl.tokens.default (from Consul 1.17, acl.tokens.dns)")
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
    fn it_is_a_choice_where_no_job_uses_such_names() {
        Fixture::recorded("dns-token-1")
            .edit_group("reports", |group| drop(group["Tasks"][0]["ConsulNames"].take()))
            .silent(&RULE);
    }

    #[test]
    fn a_service_that_fails_is_rightly_unknown() {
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
