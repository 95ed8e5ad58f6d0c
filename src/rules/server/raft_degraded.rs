use crate::model::quorum::{Quorum, quorums};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "raft-degraded",
    title: "Nomad or Consul works, with fewer healthy servers than it should have",
    fault: "A voter is dead or lags. Autopilot soon removes a dead one and then calls the cluster \
        healthy, so nclu also holds the number of voters against `bootstrap_expect`.",
    not_a_fault: "A new server that does not vote yet, and one that left and was replaced.",
    fix: "Restore the server, or add another in its place.",
    check: |cluster| for_each::cluster(cluster, |cluster| for_each::of(quorums(cluster), check)),
};

fn check(quorum: Quorum) -> Seen<Option<Fault>> {
    if !quorum.has_leader {
        return Ok(None);
    }
    let (cluster, product) = (quorum.cluster, quorum.product);
    let (voters, servers, health) = (quorum.voters()?, quorum.servers()?, quorum.autopilot().ok());
    let expected = servers
        .iter()
        .filter(|server| server.is_alive())
        .filter_map(|server| server.expects)
        .max()
        .unwrap_or(1);
    let lags = |address: &str| {
        let mut reports = health.iter().flat_map(|health| &health.servers);
        reports.any(|report| {
            report.address == address && !report.healthy && !cluster.is_fresh(report.stable_since)
        })
    };
    let is_well = |voter: &&String| match servers.iter().find(|server| server.address == **voter) {
        Some(server) => server.is_alive() && !lags(voter),
        // Consul's ACLs hide members, so one that is not listed need not be dead.
        None => !lags(voter),
    };
    let well = voters.iter().filter(is_well).count();
    let wanted = voters.len().max(expected);
    if well >= wanted {
        return Ok(None);
    }
    let margin = well.saturating_sub(voters.len() / 2 + 1);
    let ailing: Vec<_> =
        servers.iter().filter(|server| !server.is_alive() || lags(&server.address)).collect();
    let state = |status: &str| {
        if status == "alive" {
            "lags or does not answer".to_owned()
        } else {
            format!("has {status}")
        }
    };
    let cause = match ailing.is_empty() {
        true => format!("bootstrap_expect is {expected}, and Raft has {}", list(voters)),
        false => list(ailing.iter().map(|server| format!("{server} {}", state(server.status)))),
    };
    let outlook = if margin == 0 {
        "one more failure stops it".to_owned()
    } else {
        format!("it can lose {margin} more")
    };
    let subject = ailing.first().map_or(Subject::new(Kind::Server, product.program()), |server| {
        Subject::new(Kind::Server, server.name).part(product.program())
    });
    let fault =
        Fault::warning(subject, format!("{product} has {well} of {wanted} servers: {outlook}"))
            .also(
                ailing
                    .iter()
                    .skip(1)
                    .map(|server| Subject::new(Kind::Server, server.name).part(product.program())),
            )
            .cause(cause)
            .seen(quorum.source("/v1/status/peers"), format!("the voters are {}", list(voters)))
            .fix(
                Risk::Safe,
                "start that server again or add another, and restart no other until then",
            )
            .command(quorum.members_command());
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn names_the_dead_voter() {
        Fixture::recorded("raft-2").fires(
            &RULE,
            &["2 of 3 servers: one more failure", "server-3 (10.0.0.4:4647) has failed"],
        );
    }

    /// Edited: autopilot has cleaned up, as it does without `min_quorum`.
    #[test]
    fn a_removed_server_is_still_missed() {
        let two = serde_json::json!(["10.0.0.2:4647", "10.0.0.3:4647"]);
        Fixture::recorded("raft-2")
            .edit("nomad /v1/status/peers", |peers| *peers = two.clone())
            .fires(&RULE, &["2 of 3 servers"]);
    }

    #[test]
    fn a_member_that_is_not_listed_is_not_taken_for_dead() {
        let hide_one =
            |pool: &mut serde_json::Value| drop(pool["Members"].as_array_mut().unwrap().pop());
        Fixture::recorded("raft-1").edit("nomad /v1/agent/members", hide_one).silent(&RULE);
    }

    #[test]
    fn three_healthy_servers_or_one_on_purpose_are_no_fault() {
        Fixture::recorded("raft-1").silent(&RULE);
        Fixture::recorded("workloads-1").silent(&RULE);
    }
}
