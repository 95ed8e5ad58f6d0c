use crate::model::quorum::{Quorum, quorums};
use crate::model::settings::AgentSettings;
use crate::rules::agent::fixes::{diagnose_on, start_on};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "raft-degraded",
    title: "Nomad or Consul works, but has too few healthy servers",
    fault: "A voter is dead or lags behind the leader. Autopilot soon removes a dead voter and \
        then reports the cluster as healthy, so nclu also compares the number of voters with \
        `bootstrap_expect`.",
    not_a_fault: "A new server that does not vote yet. A server that left and was replaced.",
    fix: "Restore the server, or add a new server to replace it.",
    check: |cluster| for_each::cluster(cluster, |cluster| for_each::of(quorums(cluster), check)),
};

fn check(quorum: Quorum) -> Seen<Option<Fault>> {
    if !quorum.has_leader {
        return Ok(None);
    }
    let (cluster, product) = (quorum.cluster, quorum.product);
    let servers = quorum.servers().inspect_err(|gap| cluster.require(gap));
    let (voters, servers, health) = (quorum.peers()?, servers?, quorum.autopilot().ok());
    // The peers include non-voters. A new server counts, because autopilot soon promotes it.
    let is_non_voter = |address: &str| {
        let mut reports = health.iter().flat_map(|health| &health.servers);
        reports.any(|it| it.address == address && !it.voter && !cluster.is_fresh(it.stable_since))
    };
    let (non_voters, voters): (Vec<_>, Vec<_>) =
        voters.iter().cloned().partition(|peer| is_non_voter(peer));
    let voters = &voters;
    let expected = servers
        .iter()
        .filter(|server| server.is_alive())
        .filter_map(|server| server.expects)
        .max()
        .unwrap_or(1);
    let lags = |address: &str| {
        // The only voter is the leader. Autopilot calls it unhealthy if its own query has failed.
        let mut reports = health.iter().flat_map(|it| &it.servers).filter(|_| voters.len() > 1);
        reports.any(|report| {
            report.address == address && !report.healthy && !cluster.is_fresh(report.stable_since)
        })
    };
    let is_healthy = |voter: &&String| match servers.iter().find(|server| server.address == **voter)
    {
        Some(server) => server.is_alive() && !lags(voter),
        // Consul's ACLs hide members, so a voter that is not listed may still be alive.
        None => !lags(voter),
    };
    let healthy = voters.iter().filter(is_healthy).count();
    let wanted = voters.len().max(expected);
    if healthy >= wanted {
        return Ok(None);
    }
    let failure_tolerance = healthy.saturating_sub(voters.len() / 2 + 1);
    let unhealthy: Vec<_> =
        servers.iter().filter(|server| !server.is_alive() || lags(&server.address)).collect();
    let states = list(unhealthy.iter().map(|server| match server.status {
        "alive" => format!("autopilot reports {server} as unhealthy"),
        status => format!("{server} has status \"{status}\""),
    }));
    let tolerance_text = if failure_tolerance == 0 {
        "one more failure stops the cluster".to_owned()
    } else {
        format!("the cluster can lose {failure_tolerance} more")
    };
    let subject =
        unhealthy.first().map_or(Subject::new(Kind::Server, product.program()), |server| {
            Subject::new(Kind::Server, server.name).part(product.program())
        });
    let fault = Fault::warning(
        subject,
        format!("{product} has {healthy} of {wanted} servers: {tolerance_text}"),
    )
    .also(
        unhealthy
            .iter()
            .skip(1)
            .map(|server| Subject::new(Kind::Server, server.name).part(product.program())),
    )
    .seen(quorum.source("/v1/status/peers"), format!("the voters are {}", list(voters)))
    .fix(
        Risk::Safe,
        format!(
            "start the missing server again, or add a new server. Do not restart any other server \
             until then{}",
            quorum.rejoin_advice(&servers)
        ),
    )
    .look(quorum.members_command())
    .steps(unhealthy.iter().map(|server| match server.is_alive() {
        true => diagnose_on(server.name),
        false => start_on(product, server.name),
    }))
    .caused_by(non_voters.into_iter().map(|address| State::ServerNotVoting(product, address)))
    .caused_by(unhealthy.iter().map(|server| State::AgentRefused(product, server.name.into())))
    .explains(unhealthy.iter().map(|server| State::ServerMissing(product, server.name.into())));
    Ok(Some(match () {
        _ if unhealthy.is_empty() => fault
            .cause(format!("bootstrap_expect is {expected}, but Raft only has {}", list(voters)))
            .set_by(
                &AgentSettings::of_connected(cluster, product),
                ["bootstrap_expect", "server.bootstrap_expect"],
            ),
        _ if unhealthy.iter().all(|server| server.status == "left") => {
            fault.cause(format!("{states}, and no server has taken its place"))
        }
        _ => fault.cause_not_found(states, ["servers that all left on purpose"]),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use serde_json::json;

    #[test]
    fn names_the_dead_voter() {
        Fixture::recorded("raft-2").fires(
            &RULE,
            &["2 of 3 servers: one more failure", "server-3 (10.0.0.4:4647) has status \"failed\""],
        );
    }

    /// Edited: autopilot has removed the dead server, as it does without `min_quorum`.
    #[test]
    fn a_removed_server_still_counts_as_missing() {
        let two = json!(["10.0.0.2:4647", "10.0.0.3:4647"]);
        Fixture::recorded("raft-2")
            .edit("nomad /v1/status/peers", |peers| *peers = two.clone())
            .fires(&RULE, &["2 of 3 servers"]);
    }

    #[test]
    fn an_unlisted_member_is_not_assumed_dead() {
        let hide_one =
            |pool: &mut serde_json::Value| drop(pool["Members"].as_array_mut().unwrap().pop());
        Fixture::recorded("raft-1").edit("nomad /v1/agent/members", hide_one).silent(&RULE);
    }

    #[test]
    fn three_healthy_servers_or_one_on_purpose_are_no_fault() {
        Fixture::recorded("raft-1").silent(&RULE);
        Fixture::recorded("workloads-1").silent(&RULE);
    }

    /// Edited: the agent is in another region, whose servers are newer and expect five voters.
    #[test]
    fn the_servers_are_those_of_the_region_that_was_asked_for() {
        let federated = |name| {
            Fixture::recorded(name).edit("nomad /v1/agent/members", |pool| {
                let tags = json!({"region": "us", "expect": "5", "port": "4647", "build": "2.0.1"});
                let local = json!({"Addr": "10.9.0.1", "Status": "alive", "Tags": tags});
                pool["Members"].as_array_mut().unwrap().insert(0, local);
                pool["ServerRegion"] = "us".into();
            })
        };
        federated("raft-1").silent(&RULE);
        federated("raft-1").ask(|cluster| assert_eq!(cluster.server_version().unwrap(), "1.11.3"));
        federated("raft-2").fires(&RULE, &["2 of 3 servers", "server-3"]);
    }

    /// Edited: the servers advertise another address to clients.
    #[test]
    fn a_voter_is_found_by_its_gossip_address() {
        let advertise = |pool: &mut serde_json::Value| {
            for member in pool["Members"].as_array_mut().unwrap() {
                member["Tags"]["rpc_addr"] = "192.0.2.1".into();
            }
        };
        Fixture::recorded("raft-2")
            .edit("nomad /v1/agent/members", advertise)
            .fires(&RULE, &["server-3 (10.0.0.4:4647)"]);
    }

    /// Edited: one of the three peers does not vote.
    #[test]
    fn a_non_voter_counts_only_while_it_is_new() {
        let with_non_voter = |since: &str| {
            Fixture::recorded("raft-1").edit("nomad /v1/operator/autopilot/health", |health| {
                health["Servers"][1]["Voter"] = false.into();
                health["Servers"][1]["StableSince"] = since.into();
            })
        };
        with_non_voter("2020-01-01T00:00:00Z").fires(&RULE, &["2 of 3 servers"]);
        with_non_voter("2100-01-01T00:00:00Z").silent(&RULE);
    }

    /// Edited: autopilot has no statistics of the server, as after a restart.
    #[test]
    fn the_only_voter_does_not_lag_behind_itself() {
        let fixture = Fixture::recorded("sweep-3ce2d7af");
        let fixture = fixture.edit("consul /v1/operator/autopilot/health", |health| {
            health["Servers"][0]["Healthy"] = false.into();
            health["Servers"][0]["StableSince"] = "0001-01-01T00:00:00Z".into();
        });
        fixture.silent(&RULE);
    }
}
