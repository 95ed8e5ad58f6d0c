use jiff::SignedDuration;

use crate::model::elections::Elections;
use crate::model::quorum::{Quorum, quorums};
use crate::rules::prelude::*;
use crate::snapshot::nomad::Autopilot;

pub const RULE: Rule = Rule {
    id: "raft-leader-unstable",
    title: "Nomad or Consul keeps electing a new leader",
    fault: "Writes fail during each election, although every server looks healthy between two \
        elections. nclu counts the elections in the log of an agent on this host, or derives their \
        number from Raft's counters. If the leader is less than 30 seconds old, nclu also waits \
        for up to 10 seconds, and compares the Raft terms.",
    not_a_fault: "As many elections as a rolling restart causes. A single election is a note until \
        the leader has stayed for the settle time. Elections that are on average more than 5 \
        minutes apart. A leader that has since stayed twice as long as the earlier leaders.",
    fix: "Look for slow disks, a lack of CPU and packet loss on the servers. A higher \
        `raft_multiplier` makes the servers wait longer for their leader.",
    check: |cluster| for_each::cluster(cluster, |cluster| for_each::of(quorums(cluster), check)),
};

const HEALTH: &str = "/v1/operator/autopilot/health";
/// A leader that stays longer than this, on average, is stable enough.
const LONGEST_INTERVAL: SignedDuration = SignedDuration::from_mins(5);
const NEW_LEADER: SignedDuration = SignedDuration::from_secs(30);
/// Servers that start together can need a few terms to elect their first leader.
const FIRST_TERMS: u64 = 4;

fn check(quorum: Quorum) -> Seen<Option<Fault>> {
    let cluster = quorum.cluster;
    if !quorum.has_leader {
        return Ok(None);
    }
    let health = quorum.autopilot()?;
    let elected = health.leader_since().unwrap_or_default();
    let Some(term) = health.term().filter(|term| *term > FIRST_TERMS) else { return Ok(None) };
    if let Some(fault) = from_history(&quorum, health) {
        return Ok(Some(fault));
    }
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
    let fault = fault(&quorum, health, summary, known).with(later, |fault, later| {
        fault.seen(quorum.source(HEALTH), format!("seconds later, the term is {later}"))
    });
    Ok(Some(fault.note_while(later.is_none())))
}

fn from_history(quorum: &Quorum, health: &Autopilot) -> Option<Fault> {
    let age = quorum.cluster.age(health.leader_since()?);
    if health.servers.len() < 2 || age > LONGEST_INTERVAL * 2 {
        return None;
    }
    let frequent = Elections::of(quorum, health).into_iter().filter(|it| {
        let interval = it.interval(age);
        it.count > it.planned && interval <= LONGEST_INTERVAL && age < interval * 2
    });
    let Elections { count, span, basis: (source, text), .. } =
        frequent.max_by_key(|it| it.count)?;
    let known = format!("there were at least {count} elections within {}", duration(span));
    let fault = fault(quorum, health, "keeps electing a new leader", &known);
    Some(fault.seen(source, text))
}

fn fault(quorum: &Quorum, health: &Autopilot, summary: &str, known: &str) -> Fault {
    let product = quorum.product;
    let (term, elected) = (health.term().unwrap_or(0), health.leader_since().unwrap_or_default());
    let all_alive = health.servers.iter().all(|server| server.serf_status == "alive");
    Fault::warning(Subject::cluster(product), format!("{product} {summary}"))
        .cause_not_found(known, all_alive.then_some("a failed server"))
        .seen(quorum.source(HEALTH), format!("the leader of term {term} took over at {elected}"))
        .fix(
            Risk::Safe,
            "unless the servers are being restarted, look in their logs for missed heartbeats and \
             slow disk writes",
        )
        .look([product.program(), "operator", "raft", "list-peers"])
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

    /// Edited: in the log of Consul on this host, `count` leaders took over, one every 3 minutes.
    /// The last took over a minute ago.
    fn logged(count: i64, is_restart: bool) -> Fixture {
        let events = (0..count).rev().flat_map(|number| {
            let joined = is_restart.then(|| json!({"joined": "consul-1"}));
            [json!("elected")].into_iter().chain(joined).map(move |it| (60 + 180 * number, it))
        });
        elected_in_consul(60).with_events(events)
    }

    /// Edited: Consul is in term 40, after 10,000 Raft entries.
    fn elected_in_consul(seconds_ago: i64) -> Fixture {
        let fixture = Fixture::recorded("consul-alone-1");
        let since = json!(fixture.snapshot().taken.0 - SignedDuration::from_secs(seconds_ago));
        fixture.edit("consul /v1/operator/autopilot/health", |health| {
            for server in health["Servers"].as_array_mut().unwrap() {
                (server["LastTerm"], server["StableSince"]) = (40.into(), since.clone());
                server["LastIndex"] = 10_000.into();
            }
        })
    }

    #[test]
    fn more_logged_elections_than_restarts_explain_are_a_problem() {
        assert!(logged(4, false).fires(&RULE, &["4 elections within 10 min"]).is_problem());
        logged(7, true).fires(&RULE, &["7 elections"]);
        logged(3, false).silent(&RULE);
        logged(6, true).silent(&RULE);
    }

    /// Edited: gossip has counted 30 leaders, or only 3 in as many terms.
    #[test]
    fn consuls_counters_tell_many_leaders_from_an_old_cluster_and_from_one_outage() {
        let counted = |leaders: u64, entries: u64, age| {
            elected_in_consul(age)
                .edit("consul /v1/agent/self", |agent| {
                    agent["Stats"]["serf_lan"]["event_time"] = (leaders + 1).to_string().into()
                })
                .edit("consul /v1/operator/autopilot/health", |health| {
                    let servers = health["Servers"].as_array_mut().unwrap();
                    servers.iter_mut().for_each(|server| server["LastIndex"] = entries.into())
                })
        };
        counted(30, 300, 60).fires(&RULE, &["at least 29 elections"]);
        for fixture in [counted(30, 10_000, 60), counted(3, 300, 60), counted(30, 300, 500)] {
            fixture.silent(&RULE);
        }
    }

    /// Edited: the last Raft snapshot, of term 20, came after a job that is so many hours old.
    #[test]
    fn nomads_term_counts_since_a_job_and_only_with_pre_vote() {
        let since_job = |hours, build: &str| {
            let fixture = in_term(40).later(60);
            let time = fixture.snapshot().taken.0 - SignedDuration::from_hours(hours);
            let raft = json!({"last_snapshot_index": "9000", "last_snapshot_term": "20"});
            fixture
                .answer(
                    nomad::jobs(),
                    json!([{"ID": "a", "SubmitTime": time, "JobModifyIndex": 80, "Stop": true}]),
                )
                .edit("nomad /v1/agent/self", |agent| agent["stats"]["raft"] = raft.clone())
                .edit("nomad /v1/agent/members", |pool| {
                    pool["Members"][0]["Tags"]["build"] = build.into()
                })
        };
        since_job(1, "1.11.3").fires(&RULE, &["at least 20 elections within 60 min"]);
        since_job(48, "1.11.3").silent(&RULE);
        since_job(1, "1.8.4").silent(&RULE);
    }

    #[test]
    fn an_old_leader_and_a_new_cluster_need_no_second_read() {
        in_term(40).later(60).silent(&RULE);
        in_term(2).silent(&RULE);
    }
}
