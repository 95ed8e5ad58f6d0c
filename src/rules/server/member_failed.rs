use crate::model::quorum::{Member, Quorum, quorums};
use crate::model::registry::Pairing;
use crate::rules::agent::fixes::{diagnose_on, start_on};
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "member-failed",
    title: "A gossip member has failed, and has not left",
    fault: "The other members get no answer from a Nomad server or a Consul agent, and the agent \
        did not leave the cluster. This includes the Nomad servers of federated regions.",
    not_a_fault: "A member that has left. A Raft peer, and the Consul agent of a Nomad node, which \
        the rules for Raft and for that node report.",
    fix: "Start the agent, or open its gossip port. If the machine is permanently gone, remove the \
        member with `force-leave`.",
    check: |cluster| for_each::cluster(cluster, |cluster| for_each::of(quorums(cluster), check)),
};

fn check(quorum: Quorum) -> Seen<Vec<Fault>> {
    let failed = quorum.members()?.into_iter().filter(|member| member.status == "failed");
    for_each::of(failed, |member| check_member(&quorum, &member))
}

fn check_member(quorum: &Quorum, member: &Member) -> Seen<Option<Fault>> {
    let (cluster, product, name) = (quorum.cluster, quorum.product, member.name);
    let server = quorum.servers()?.into_iter().find(|it| it.name == name && !it.is_alive());
    let is_reported = match server {
        Some(server) => quorum.peers()?.contains(&server.address),
        None if product == Product::Nomad => false,
        None => !Pairing::of(cluster)?.nomad_nodes(cluster, name).is_empty(),
    };
    if is_reported {
        return Ok(None);
    }
    let subject = match product {
        Product::Nomad => Subject::new(Kind::Server, name).part(product.program()),
        _ => Subject::node(name),
    };
    let fault = Fault::warning(subject, format!("the {product} member {name} has failed"))
        .merge(product, format!("the {product} members {{names}} have failed"))
        .cause_not_found("the other members get no answer", ["a graceful leave"])
        .seen(
            quorum.source("/v1/agent/members"),
            format!("{name} ({}) has status \"failed\"", member.ip),
        )
        .fix(
            Risk::Safe,
            "check that the machine is up, and start its agent. If the machine is permanently \
             gone, remove the member with force-leave",
        )
        .steps([start_on(product, name), diagnose_on(name)])
        .caused_by([State::MemberFlaps(product, name.into())])
        .caused_by([State::ServerMissing(product, name.into()), State::NoLeader(product)])
        .caused_by((product == Product::Consul).then(|| State::ConsulAgentDown(name.into())));
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the pool has a fourth server, which is no Raft peer.
    fn with_server(status: &str) -> Fixture {
        let tags = json!({"region": "global", "port": "4647"});
        let old = json!({"Name": "old.global", "Addr": "10.0.0.9", "Status": status, "Tags": tags});
        Fixture::recorded("raft-1").edit("nomad /v1/agent/members", |pool| {
            pool["Members"].as_array_mut().unwrap().push(old.clone())
        })
    }

    #[test]
    fn a_server_must_be_alive_or_have_left() {
        assert!(with_server("failed").fires(&RULE, &["old (10.0.0.9)"]).is_problem());
        with_server("left").silent(&RULE);
    }

    /// Edited: the failed agent is on a machine without Nomad.
    #[test]
    fn a_consul_agent_needs_no_nomad_node() {
        Fixture::recorded("consul-agent-down-1")
            .edit_each("consul /v1/agent/members", |member| {
                if member["Status"] == 4 {
                    (member["Name"], member["Addr"]) = ("db-1".into(), "10.0.0.9".into());
                }
            })
            .fires(&RULE, &["Consul member db-1"]);
    }

    #[test]
    fn other_rules_report_peers_and_the_agents_of_nodes() {
        Fixture::recorded("raft-2").silent(&RULE);
        Fixture::recorded("consul-agent-down-1").silent(&RULE);
    }
}
