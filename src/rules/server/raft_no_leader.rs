use crate::model::quorum::{Quorum, quorums};
use crate::rules::agent::fixes::start_on;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "raft-no-leader",
    title: "Nomad or Consul has no leader",
    fault: "Most voters are dead or unreachable, or Raft stores addresses that the servers no \
        longer have. Nothing can be changed, placed or registered. Running tasks and templates \
        continue with stale data, so they can still look healthy.",
    not_a_fault: "An election that has ended when nclu checks again.",
    fix: "Bring the servers back. If a majority is permanently lost, recover with `peers.json`, \
        which can lose data. `remove-peer` does not work without a quorum.",
    check: |cluster| for_each::of(quorums(cluster), check),
};

fn check(quorum: Quorum) -> Seen<Option<Fault>> {
    if quorum.has_leader {
        return Ok(None);
    }
    let (product, servers) = (quorum.product, quorum.servers().unwrap_or_default());
    let silence = quorum.own_raft_stats().and_then(|stats| stats.silence());
    let summary = match quorum.leader_of_others() {
        Some(_) => format!("the {product} server that nclu talks to knows no leader"),
        None => format!("{product} has no leader"),
    };
    let fault = Fault::error(Subject::cluster(product), summary)
        .seen(quorum.source("/v1/status/leader"), "the leader address is empty")
        .with(silence, |fault, silence| {
            let text = format!("this server last heard from a leader {} ago", duration(silence));
            fault.seen(quorum.source("/v1/agent/self"), text)
        })
        .fix(Risk::Safe, "run nclu as root on each server, so that nclu can read the server's log")
        .look(quorum.members_command())
        .caused_by([State::NoLeader(product), State::CertificateRefused(product)])
        .explains([State::NoLeader(product)]);
    let Ok(peers) = quorum.peers() else {
        return Ok(Some(
            fault.likely().cause_not_found("no server leads", ["an agent that does not answer"]),
        ));
    };
    let known_voters = quorum.voters();
    let voters = known_voters.clone().unwrap_or_else(|| peers.iter().collect());
    let missing = voters.iter().filter_map(|voter| {
        match servers.iter().find(|server| server.address == **voter) {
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
        _ if alive < needed => {
            let fix = format!(
                "bring the missing servers back{}. If a majority is permanently lost, see `nclu \
                 explain {}`",
                quorum.rejoin_advice(&servers),
                RULE.id
            );
            let stopped = voters.iter().filter_map(|voter| {
                match servers.iter().find(|server| server.address == **voter) {
                    Some(server) => (!server.is_alive()).then_some(server.name),
                    None => Some(voter.rsplit_once(':')?.0),
                }
            });
            let fault = fault
                .fix(Risk::Safe, fix)
                .steps(stopped.map(|name| start_on(product, name)))
                .cause(format!(
                    "a quorum needs {needed} of the {} voters, but has only {alive}",
                    voters.len()
                ));
            // Some of the peers may not vote.
            if known_voters.is_some() { fault } else { fault.likely() }
        }
        _ => fault
            .likely()
            .cause_not_found(
                "no server wins an election. Gossip takes half a minute to show dead voters",
                (!servers.is_empty()).then_some("changed addresses of a majority of the voters"),
            )
            .seen(quorum.source("/v1/status/peers"), format!("the voters are {}", list(voters))),
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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

    /// Edited: two live read replicas are among the peers.
    #[test]
    fn servers_that_do_not_vote_make_no_quorum() {
        let addresses = [2, 3, 4, 8, 9].map(|host| format!("10.0.0.{host}:4647"));
        let suffrages = ["Voter", "Voter", "Voter", "Nonvoter", "Nonvoter"];
        let entries = suffrages.iter().zip(&addresses);
        let entries = entries.map(|(vote, at)| format!("{{Suffrage:{vote} ID:a Address:{at}}}"));
        let configuration = format!("[{}]", entries.collect::<Vec<_>>().join(" "));
        let raft = json!({"last_contact": "1m5.2s", "latest_configuration": configuration});
        let fault = Fixture::recorded("raft-3")
            .edit("nomad /v1/status/peers", |peers| *peers = json!(addresses))
            .edit("nomad /v1/agent/self", |agent| agent["stats"]["raft"] = raft.clone())
            .edit("nomad /v1/agent/members", |pool| {
                let tags = json!({"region": "global", "port": "4647"});
                let replicas = ["10.0.0.8", "10.0.0.9"]
                    .map(|ip| json!({"Name": ip, "Addr": ip, "Status": "alive", "Tags": tags}));
                pool["Members"].as_array_mut().unwrap().extend(replicas);
            })
            .fires(&RULE, &["needs 2 of the 3 voters, but has only 1", "a leader 65 s ago"]);
        assert_eq!(fault.fix.steps.iter().filter(|it| it.text.starts_with("start")).count(), 2);
    }

    /// Edited: Consul's only server has failed.
    #[test]
    fn a_recent_consul_may_refuse_to_start_after_a_week() {
        let fix_on = |version: &str| {
            Fixture::recorded("dead-node-1")
                .edit("consul /v1/status/leader", |leader| *leader = "".into())
                .edit_each("consul /v1/agent/members", |member| {
                    (member["Status"], member["Tags"]["build"]) = (4.into(), version.into())
                })
                .fires(&RULE, &["bring the missing servers back"])
                .fix
                .text
        };
        assert!(fix_on("1.15.3").contains("server_rejoin_age_max"));
        assert!(!fix_on("1.15.2").contains("server_rejoin_age_max"));
    }
}
