use jiff::SignedDuration;

use crate::model::quorum::{Quorum, Server, quorums};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "raft-server-cut-off",
    title: "The server that nclu talks to does not hear from its leader",
    fault: "The other servers have a leader, but this server knows none, or has not heard from the \
        leader for more than 10 seconds. The server refuses writes, and its answers to stale reads \
        are out of date. nclu asks the other servers for their leader, at the same HTTP port.",
    not_a_fault: "The leader itself. If no other server that nclu can reach has a leader, \
        `raft-no-leader` is the finding.",
    fix: "Check that the leader can reach this server's RPC port, and read both servers' logs.",
    check: |cluster| for_each::cluster(cluster, |cluster| for_each::of(quorums(cluster), check)),
};

/// A follower hears from its leader several times a second, and an election takes a few seconds.
const MAX_SILENCE: SignedDuration = SignedDuration::from_secs(10);

fn check(quorum: Quorum) -> Seen<Option<Fault>> {
    let product = quorum.product;
    let silence = quorum.own_raft_stats().and_then(|stats| stats.silence());
    let others = quorum.leader_of_others();
    if others.is_none() && !(quorum.has_leader && silence > Some(MAX_SILENCE)) {
        return Ok(None);
    }
    let own = quorum.own_server();
    let name = own.as_ref().map_or("that nclu talks to", |server| server.name);
    let target = own.as_ref().map_or("this server's RPC port", |server| &server.address);
    let is_heard = |(other, _): &(Server, _)| other.is_alive();
    let fault = Fault::warning(
        Subject::new(Kind::Server, product.program()),
        format!("the {product} server {name} does not hear from its leader"),
    )
    .cause_not_found(
        "the leader's heartbeats do not arrive",
        ["a cluster without a leader"]
            .into_iter()
            .chain(others.as_ref().is_some_and(is_heard).then_some("a closed gossip port")),
    )
    .with(silence, |fault, silence| {
        let text = format!("raft.last_contact is {}", duration(silence));
        fault.seen(quorum.source("/v1/agent/self"), text)
    })
    .with(others, |fault, (other, leader)| {
        let text = format!("{} names the leader {leader}", other.name);
        fault.seen(quorum.source("/v1/status/leader"), text).explains([State::NoLeader(product)])
    })
    .fix(Risk::Safe, format!("check that the leader can reach {target}, and read the leader's log"))
    .look([product.program(), "operator", "raft", "list-peers", "-stale"])
    .caused_by([State::CertificateRefused(product)]);
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the time since the server heard from its leader.
    fn last_contact(time: &str) -> Fixture {
        Fixture::recorded("raft-1").edit("nomad /v1/agent/self", |agent| {
            agent["stats"]["raft"] = serde_json::json!({"last_contact": time})
        })
    }

    #[test]
    fn a_long_silence_is_a_warning() {
        last_contact("2m30.5s").fires(&RULE, &["last_contact is 2 min"]);
    }

    #[test]
    fn a_server_without_the_leader_of_the_others_explains_its_missing_leader() {
        for (recording, port) in [("raft-cut-off-1", ":8300"), ("raft-cut-off-3", ":4647")] {
            let fixture = Fixture::recorded(recording);
            fixture.fires(&RULE, &["names the leader", port]);
            let finding = &fixture.findings()[0];
            assert_eq!((finding.rule, finding.effects[0].rule), (RULE.id, "raft-no-leader"));
        }
    }

    /// Edited: the other servers have no leader either.
    #[test]
    fn a_cluster_without_a_leader_is_another_fault() {
        let leaderless =
            Fixture::recorded("raft-cut-off-1").edit("consul http://", |it| *it = "".into());
        leaderless.silent(&RULE);
    }

    #[test]
    fn a_leader_and_a_follower_in_contact_are_silent() {
        for time in ["0", "41.2ms", "730.1µs", "never"] {
            last_contact(time).silent(&RULE);
        }
    }
}
