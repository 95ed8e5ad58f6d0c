use crate::model::quorum::{Quorum, consul_agent, quorums};
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "acl-replication-failing",
    title: "A secondary Consul datacenter does not replicate the primary's ACLs",
    fault: "New tokens, policies and roles do not arrive in this datacenter, and those that were \
        deleted in the primary datacenter still work here.",
    not_a_fault: "An error that a later round has recovered from. A leader that has just taken \
        over.",
    fix: "Set `acl.tokens.replication` on each server to a token with `acl = \"write\"`, and check \
        that the servers can reach the primary datacenter.",
    check: |cluster| for_each::cluster(cluster, check),
};

fn check(cluster: &Cluster) -> Seen<Option<Fault>> {
    let Some(agent) = consul_agent(cluster) else { return Ok(None) };
    let config = &agent.debug_config;
    // An older snapshot has neither the primary datacenter nor the status.
    if !config.acls_enabled
        || config.primary_datacenter.is_none()
        || cluster.get(consul::datacenters())?.len() < 2
    {
        return Ok(None);
    }
    let status = cluster.get(consul::replication())?;
    let (success, error, primary) =
        (status.last_success, status.last_error, &status.source_datacenter);
    if !status.enabled || (status.running && success.is_set() && success >= error) {
        return Ok(None);
    }
    let summary =
        format!("Consul in {} does not replicate ACLs from {primary}", agent.config.datacenter);
    let when = |time: crate::snapshot::Time| match time.is_set() {
        true => time.to_string(),
        false => "never".to_owned(),
    };
    let fault = Fault::warning(Subject::new(Kind::Server, Product::Consul.program()), summary)
        .seen(
            consul::replication(),
            format!("last success: {}; last error: {}", when(success), when(error)),
        )
        .fix(
            Risk::Safe,
            "on each server, set acl.tokens.replication to a token with acl = \"write\". If that \
             does not help, look for \"replication\" in the leader's log",
        )
        .steps(set_tokens(cluster))
        .note_while(cluster.is_fresh(success) || has_new_leader(cluster))
        .caused_by([State::DatacenterUnreachable(primary.clone())]);
    Ok(Some(match error.is_set() || success.is_set() {
        true => fault.cause_not_found(
            "the latest round of replication has failed",
            ["replication that is turned off", "a cluster without a leader"],
        ),
        // Without a token, the leader does not try.
        false => fault.likely().cause("the leader has no acl.tokens.replication"),
    }))
}

fn set_tokens(cluster: &Cluster) -> Vec<Step> {
    const TOKEN: &str = "<REPLICATION_TOKEN>";
    const MEANING: &str = "a token from the primary datacenter with acl = \"write\"";
    let quorum = Quorum { cluster, product: Product::Consul, has_leader: true };
    let servers = cluster.optionally(|| quorum.servers()).unwrap_or_default();
    let steps = servers.iter().filter(|server| server.is_alive()).flat_map(|server| {
        let steps = AgentSteps::named(cluster, Product::Consul, server.name);
        let set = Step::run(Risk::Safe, ["consul", "acl", "set-agent-token", "replication", TOKEN]);
        [
            steps.ask("acl.tokens.replication", TOKEN, MEANING).to("for the next start"),
            set.on(steps.place).to("give the token to the server").blank(TOKEN, "the same token"),
        ]
    });
    steps.collect()
}

/// Each leader starts with an empty status.
fn has_new_leader(cluster: &Cluster) -> bool {
    let quorum = quorums(cluster).into_iter().find(|quorum| quorum.product == Product::Consul);
    let elected = quorum.and_then(|quorum| quorum.autopilot().ok()?.leader_since());
    elected.is_some_and(|elected| cluster.is_fresh(elected))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn replication_that_never_tried_has_no_token() {
        let fixture = Fixture::recorded("consul-federation-2").later(60);
        assert!(fixture.fires(&RULE, &["has no acl.tokens.replication"]).is_problem());
    }

    #[test]
    fn an_error_after_the_last_success_is_a_problem() {
        let fixture = Fixture::recorded("consul-federation-5").later(60);
        assert!(fixture.fires(&RULE, &["from dc1", "has failed"]).is_problem());
    }

    #[test]
    fn working_replication_and_the_primary_are_silent() {
        Fixture::recorded("consul-federation-3").silent(&RULE);
        Fixture::recorded("consul-federation-6").silent(&RULE);
    }
}
