use jiff::SignedDuration;

use crate::model::quorum::{Quorum, quorums};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "raft-leader-unstable",
    title: "Nomad or Consul keeps electing a new leader",
    fault: "Writes fail during each election, although every server looks healthy between two \
        elections. The APIs keep no history of elections. So if the leader is less than 30 seconds \
        old, nclu waits for up to 10 seconds, and compares the Raft terms.",
    not_a_fault: "A single election, as in a planned restart. That is a note until the leader has \
        stayed for the settle time. The first elections of a new cluster.",
    fix: "Look for slow disks, a lack of CPU and packet loss on the servers. A higher \
        `raft_multiplier` makes the servers wait longer for their leader.",
    check: |cluster| for_each::cluster(cluster, |cluster| for_each::of(quorums(cluster), check)),
};

const NEW_LEADER: SignedDuration = SignedDuration::from_secs(30);
/// Servers that start together can need a few terms to elect their first leader.
const FIRST_TERMS: u64 = 4;

fn check(quorum: Quorum) -> Seen<Option<Fault>> {
    let (cluster, product) = (quorum.cluster, quorum.product);
    if !quorum.has_leader {
        return Ok(None);
    }
    let health = quorum.autopilot()?;
    let elected = health.servers.iter().map(|server| server.stable_since).min().unwrap_or_default();
    let Some(term) = health.term().filter(|term| *term > FIRST_TERMS) else { return Ok(None) };
    // The age is measured after the pause, which must not make the new leader look old.
    let has_watched = quorum.has_read_autopilot_later();
    if health.servers.len() < 2 || (cluster.age(elected) >= NEW_LEADER && !has_watched) {
        return Ok(None);
    }
    let later = quorum.autopilot_later().ok().and_then(|health| health.term());
    let later = later.filter(|later| *later > term);
    if later.is_none() && !cluster.is_fresh(elected) {
        return Ok(None);
    }
    let (summary, known) = match later {
        Some(_) => ("keeps electing a new leader", "one election follows another"),
        None => ("has just elected a leader", "the leader is too new to judge"),
    };
    let all_alive = health.servers.iter().all(|server| server.serf_status == "alive");
    let source = quorum.source("/v1/operator/autopilot/health");
    let fault = Fault::warning(Subject::cluster(product), format!("{product} {summary}"))
        .cause_not_found(known, all_alive.then_some("a failed server"))
        .seen(&source, format!("the leader of term {term} took over at {elected}"))
        .with(later, |fault, later| {
            fault.seen(&source, format!("seconds later, the term is {later}"))
        })
        .fix(
            Risk::Safe,
            "unless the servers are being restarted, look in their logs for missed heartbeats and \
             slow disk writes",
        )
        .command([product.program(), "operator", "raft", "list-peers"])
        .note_while(later.is_none());
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: autopilot has this term, and the leader took over when the recording was made.
    fn in_term(term: u64) -> Fixture {
        let fixture = Fixture::recorded("raft-1");
        let now = json!(fixture.snapshot().taken);
        fixture.edit("nomad /v1/operator/autopilot/health", |health| {
            for server in health["Servers"].as_array_mut().unwrap() {
                (server["LastTerm"], server["StableSince"]) = (term.into(), now.clone());
            }
        })
    }

    fn then(term: u64) -> Fixture {
        in_term(40).answer(nomad::autopilot_later(), json!({"Servers": [{"LastTerm": term}]}))
    }

    #[test]
    fn a_term_that_rises_is_a_problem_and_one_election_is_not() {
        assert!(then(42).later(35).fires(&RULE, &["term 40", "the term is 42"]).is_problem());
        assert!(then(40).fires(&RULE, &["too new to judge"]).unsettled);
        then(40).later(35).silent(&RULE);
    }

    #[test]
    fn an_old_leader_and_a_new_cluster_need_no_second_read() {
        in_term(40).later(60).silent(&RULE);
        in_term(2).silent(&RULE);
    }
}
