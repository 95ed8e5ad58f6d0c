use super::consul_agent;
use super::dns_fault::{unresolved, with_token_fix};
use crate::model::registry::Lookup;
use crate::rules::agent_setting::in_consul_file;
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "consul-dns-failing",
    title: "Consul DNS does not resolve a passing service",
    fault: "A job uses a DNS name of a passing service, and the Consul agent answers SERVFAIL or \
        NXDOMAIN. The agent answers SERVFAIL when its own lookup fails: for example, if the token \
        that it uses for DNS was deleted, or if it reaches no server.",
    not_a_fault: "A cluster in which no job uses Consul's DNS names. The finding is a note if nclu \
        could not query the agent on the job's node.",
    fix: "Read the agent's log, which has the error of each failed lookup.",
    check: |cluster| for_each::of(Lookup::sample(cluster), |lookup| check(cluster, &lookup)),
};

fn check(cluster: &Cluster, lookup: &Lookup) -> Seen<Option<Fault>> {
    let agent = cluster.consul()?.agent()?;
    let Some(answer) = lookup.failure_in_consul(cluster)? else { return Ok(None) };
    let name = answer.server.agent;
    let fault = unresolved(lookup, &answer).caused_by([
        State::ConsulDnsFails(name.to_owned()),
        State::ConsulAgentDown(name.to_owned()),
        State::NoLeader(Product::Consul),
    ]);
    let has_acls = agent.debug_config.acls_enabled;
    // The agent has just answered nclu's request for the same service, so it reaches its servers.
    let reaches_servers = agent.config.node_name == name;
    if has_acls && reaches_servers && !answer.resolution.no_such_name {
        let keys = ["acl.tokens.dns", "acl.tokens.default"].into_iter();
        let fault = keys.fold(fault, |fault, key| in_consul_file(fault, cluster, name, key));
        let fault =
            fault.likely().cause("Consul does not know the token that the agent uses for DNS");
        return Ok(Some(with_token_fix(fault, cluster, lookup, &answer)));
    }
    let monitor = Step::look(["consul", "monitor", "-log-level=debug"]);
    let ruled_out = [
        Some("a failing service"),
        (!has_acls).then_some("Consul's ACLs"),
        reaches_servers.then_some("an agent that reaches no server"),
    ];
    let fault = fault
        .cause_not_found(
            "the agent's own lookup finds no instance",
            ruled_out.into_iter().flatten(),
        )
        .fix(Risk::Safe, "read the Consul agent's log on these nodes while you resolve the name")
        .step(monitor.on(consul_agent(cluster, name).place));
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;
    use crate::snapshot::endpoints::local;

    /// Edited: the agent answers SERVFAIL.
    fn failing() -> Fixture {
        let read = local::resolve("ledger-api.service.consul", "10.0.0.2:8600");
        Fixture::recorded("dns-token-1").answer(read, json!({"ResolverFailed": true}))
    }

    #[test]
    fn servfail_under_acls_points_at_an_unknown_token() {
        let fault = failing().fires(&RULE, &["SERVFAIL", "does not know the token"]);
        assert_eq!(fault.severity, Severity::Error);
        Fixture::recorded("dns-token-2").silent(&RULE);
    }

    #[test]
    fn servfail_without_acls_is_a_problem_without_a_cause() {
        let fault = failing()
            .edit("consul /v1/agent/self", |it| it["DebugConfig"]["ACLsEnabled"] = false.into())
            .fires(&RULE, &["SERVFAIL", "consul monitor"]);
        assert!(fault.is_problem() && fault.ruled_out.is_some());
    }

    #[test]
    fn nxdomain_under_acls_is_an_effect_of_the_token() {
        let findings = Fixture::recorded("dns-token-1").findings();
        let cause = findings.iter().find(|it| it.rule == "dns-token-cannot-read").unwrap();
        assert_eq!(cause.effects[0].rule, RULE.id);
    }
}
