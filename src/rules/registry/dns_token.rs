use super::dns_fault::{has_dns_token, unresolved, with_token_fix};
use crate::model::registry::Lookup;
use crate::rules::agent_setting::in_consul_file;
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
        `acl.tokens.dns`. Before Consul 1.17, use `acl.tokens.default`, which also serves each \
        HTTP request that has no token.",
    check: |cluster| for_each::of(Lookup::sample(cluster), |lookup| check(cluster, &lookup)),
};

fn check(cluster: &Cluster, lookup: &Lookup) -> Seen<Option<Fault>> {
    let agent = cluster.consul()?.agent()?;
    if !agent.debug_config.acls_enabled {
        return Ok(None);
    }
    let answer = lookup.failure_in_consul(cluster)?;
    let Some(answer) = answer.filter(|it| it.resolution.no_such_name) else { return Ok(None) };
    let tokens = match has_dns_token(cluster, lookup, &answer) {
        true => "the agent's acl.tokens.dns, or else its default token,",
        false => "the agent's default token (acl.tokens.default),",
    };
    let fault = unresolved(lookup, &answer).cause(format!(
        "DNS uses {tokens} or else the anonymous token. That token may not read the service's \
         instances, which needs both node:read and service:read"
    ));
    let fault = in_consul_file(fault, cluster, answer.server.agent, "acl.default_policy");
    let fault = with_token_fix(fault, cluster, lookup, &answer);
    Ok(Some(fault.explains([State::ConsulDnsFails(answer.server.agent.to_owned())])))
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

    /// Edited to a later release.
    #[test]
    fn from_consul_1_17_the_fix_does_not_open_the_http_api() {
        let old = Fixture::recorded("dns-token-1");
        let opening = old.fires(&RULE, &["set-agent-token default", "each HTTP request"]);
        assert_eq!(opening.fix.risk, Risk::MayInterrupt);
        let fault = old
            .edit("nomad /v1/node/", |node| node["Attributes"]["consul.version"] = "1.17.0".into())
            .fires(&RULE, &["set-agent-token dns", "acl.tokens.dns"]);
        assert!(!fault.fix.text.contains("default") && fault.fix.risk == Risk::Safe);
    }

    /// Edited: nclu runs on another host, and then the policy exists.
    #[test]
    fn a_default_token_that_may_exist_is_extended_and_not_replaced() {
        let afar = Fixture::recorded("dns-token-1")
            .answer(crate::snapshot::endpoints::local::host(), json!({"name": "laptop"}));
        assert_eq!(afar.fires(&RULE, &["policy create", "-merge-policies"]).fix.commands.len(), 2);
        let again = afar.answer(consul::policy("dns-read"), json!({"Rules": ""}));
        assert_eq!(again.fires(&RULE, &["-merge-policies"]).fix.commands.len(), 1);
    }

    /// Edited: Consul has another domain, or the name has a datacenter.
    #[test]
    fn names_in_the_clusters_own_domains_are_tried() {
        let using = |name: &str| {
            Fixture::recorded("dns-token-1")
                .edit("consul /v1/agent/self", |agent| {
                    agent["DebugConfig"]["DNSDomain"] = "corp.net.".into();
                    agent["Settings"]["values"]["alt_domain"] = "old".into();
                })
                .edit_group("reports", |group| {
                    group["Tasks"][0]["ConsulNames"].take();
                    group["Tasks"][0]["OtherDnsNames"] = serde_json::json!([name]);
                })
                .answer(
                    crate::snapshot::endpoints::local::resolve(name, "10.0.0.2:8600"),
                    serde_json::json!({"NoSuchName": true}),
                )
        };
        for name in ["ledger-api.service.corp.net", "ledger-api.service.dc1.old"] {
            using(name).fires(&RULE, &[name]);
        }
        using("ledger-api.service.example.com").silent(&RULE);
    }
}
