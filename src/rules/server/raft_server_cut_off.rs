use jiff::SignedDuration;

use crate::model::quorum::{Quorum, quorums};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "raft-server-cut-off",
    title: "The server that nclu talks to does not hear from its leader",
    fault: "The server names a leader, but has not heard from the leader for more than 10 seconds. \
        The server's copy of the state is out of date, and so are its answers to stale reads.",
    not_a_fault: "The leader itself. A server that names no leader, which `raft-no-leader` \
        reports.",
    fix: "Check that the leader can reach this server's RPC port, and read both servers' logs.",
    check: |cluster| for_each::cluster(cluster, |cluster| for_each::of(quorums(cluster), check)),
};

/// A follower hears from its leader several times a second, and an election takes a few seconds.
const MAX_SILENCE: SignedDuration = SignedDuration::from_secs(10);

fn check(quorum: Quorum) -> Seen<Option<Fault>> {
    let product = quorum.product;
    let silence = quorum.own_raft_stats().and_then(|stats| stats.silence());
    let Some(silence) = silence.filter(|it| quorum.has_leader && *it > MAX_SILENCE) else {
        return Ok(None);
    };
    let fault = Fault::warning(
        Subject::new(Kind::Server, product.program()),
        format!("the {product} server that nclu talks to does not hear from its leader"),
    )
    .cause_not_found("the leader's heartbeats do not arrive", ["a cluster without a leader"])
    .seen(quorum.source("/v1/agent/self"), format!("raft.last_contact is {}", duration(silence)))
    .fix(Risk::Safe, "check that the leader can reach this server's RPC port, and read its log")
    .command([product.program(), "operator", "raft", "list-peers"])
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
    fn a_leader_and_a_follower_in_contact_are_silent() {
        for time in ["0", "41.2ms", "730.1µs", "never"] {
            last_contact(time).silent(&RULE);
        }
    }
}
