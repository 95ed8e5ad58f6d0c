use crate::model::quorum::consul_agent;
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "gossip-unencrypted",
    title: "Consul uses ACLs or TLS, but its gossip is not encrypted",
    fault: "Neither ACLs nor TLS protect gossip. Any host that reaches port 8301 can join the \
        cluster, list its members, and report a member as failed.",
    not_a_fault: "A cluster without ACLs and TLS. An agent that gossips only on a loopback \
        address.",
    fix: "Set the same `encrypt` key on every agent. In a running cluster, do so in three rounds \
        of restarts, with `encrypt_verify_incoming` and `encrypt_verify_outgoing`.",
    check: |cluster| for_each::cluster(cluster, check),
};

fn check(cluster: &Cluster) -> Seen<Option<Fault>> {
    let Some(agent) = consul_agent(cluster) else { return Ok(None) };
    let config = &agent.debug_config;
    let has_tls = !(config.cert_file.is_empty() && config.tls.https.cert_file.is_empty());
    let is_private =
        config.advertise_addr.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
    let is_plain = agent.stats.gossip.encrypted.as_deref() == Some("false");
    if !is_plain || is_private || !(config.acls_enabled || has_tls) {
        return Ok(None);
    }
    let subject = Subject::new(Kind::Server, Product::Consul.program());
    let fault = Fault::note(subject, "Consul's gossip is not encrypted")
        .cause(format!("the agent {} has no encrypt key", agent.config.node_name))
        .seen(consul::agent(), "serf_lan.encrypted is false")
        .fix(Risk::Safe, "give every agent the same encrypt key, in three rounds of restarts")
        .step(Step::look(["consul", "keygen"]).to("make a key"))
        .steps(
            [
                "on each agent, set encrypt to that key, set encrypt_verify_incoming and \
                 encrypt_verify_outgoing to false, and restart the agent",
                "on each agent, remove encrypt_verify_outgoing, and restart the agent",
                "on each agent, remove encrypt_verify_incoming, and restart the agent",
            ]
            .map(|round| Step::by_hand(Risk::MayInterrupt, round)),
        );
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn plain_gossip_beside_acls_is_a_note() {
        assert!(!Fixture::recorded("consul-federation-3").fires(&RULE, &["encrypt"]).is_problem());
    }

    /// Edited: gossip is encrypted.
    #[test]
    fn encrypted_gossip_and_an_open_cluster_are_silent() {
        Fixture::recorded("consul-federation-3")
            .edit("consul /v1/agent/self", |it| {
                it["Stats"]["serf_lan"]["encrypted"] = "true".into()
            })
            .silent(&RULE);
        Fixture::recorded("consul-alone-1").silent(&RULE);
    }
}
