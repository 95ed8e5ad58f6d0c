use crate::model::quorum::{Quorum, quorums};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "raft-no-leader",
    title: "Nomad or Consul has no leader",
    fault: "Most voters are dead or unreachable, or Raft stores addresses that the servers no \
        longer have. Nothing can be changed, placed or registered. Running tasks and templates \
        continue with stale data, so they can still look healthy.",
    not_a_fault: "An election that has ended when nclu checks again.",
    fix: "Bring the servers back. If a majority is permanently lost, recover with `peers.json`. \
        `remove-peer` does not work without a quorum.",
    check: |cluster| for_each::of(quorums(cluster), check),
};

fn check(quorum: Quorum) -> Seen<Option<Fault>> {
    if quorum.has_leader {
        return Ok(None);
    }
    let product = quorum.product;
    let fault = Fault::error(Subject::cluster(product), format!("{product} has no leader"))
        .seen(quorum.source("/v1/status/leader"), "the leader address is empty")
        .fix(
            Risk::Safe,
            "bring the missing servers back. Recover with peers.json only as a last resort, \
             because the recovery can lose data",
        )
        .command(quorum.members_command())
        .caused_by([State::NoLeader(product), State::CertificateRefused(product)])
        .explains([State::NoLeader(product)]);
    let (voters, servers) =
        (quorum.voters().unwrap_or_default(), quorum.servers().unwrap_or_default());
    let missing = voters.iter().filter_map(|voter| {
        match servers.iter().find(|server| server.address == *voter) {
            Some(server) => {
                (!server.is_alive()).then(|| format!("{server} has status \"{}\"", server.status))
            }
            None => Some(format!("no server has the address {voter}")),
        }
    });
    let missing: Vec<_> = missing.filter(|_| !servers.is_empty()).collect();
    let (needed, alive) = (voters.len() / 2 + 1, voters.len() - missing.len());
    let fault = missing
        .iter()
        .fold(fault, |fault, voter| fault.seen(quorum.source("/v1/agent/members"), voter));
    Ok(Some(match () {
        _ if voters.is_empty() => fault.likely().cause("the servers have never formed a cluster"),
        _ if alive < needed => fault.cause(format!(
            "a quorum needs {needed} of the {} voters, but has only {alive}",
            voters.len()
        )),
        _ => fault
            .likely()
            .cause(
                "too few voters can reach each other. Gossip takes half a minute to show which \
                 voters are dead",
            )
            .seen(quorum.source("/v1/status/peers"), format!("the voters are {}", list(voters))),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn names_the_dead_voters() {
        Fixture::recorded("raft-3").fires(
            &RULE,
            &[
                "needs 2 of the 3 voters, but has only 1",
                "server-2 (10.0.0.3:4647) has status \"failed\"",
                "server-3",
            ],
        );
    }

    #[test]
    fn consul_is_checked_in_the_same_way() {
        Fixture::recorded("dead-node-1")
            .edit("consul /v1/status/leader", |leader| *leader = "".into())
            .fires(&RULE, &["Consul has no leader"]);
    }

    #[test]
    fn one_dead_server_of_three_leaves_a_leader() {
        Fixture::recorded("raft-2").silent(&RULE);
    }
}
