use jiff::SignedDuration;

use crate::model::quorum::{Quorum, Server, quorums};
use crate::rules::agent::fixes::diagnose_on;
use crate::rules::prelude::*;
use crate::snapshot::nomad::ServerHealth;

pub const RULE: Rule = Rule {
    id: "raft-server-not-voting",
    title: "A server has joined, but gets no vote",
    fault: "Autopilot makes a new server a voter after the server has been healthy for \
        `server_stabilization_time`. Until then, the server does not count for the quorum. If you \
        stop the old servers too early, the cluster stops.",
    not_a_fault: "A read replica, and any server of an Enterprise release. A healthy server within \
        a long `server_stabilization_time` is a note.",
    fix: "Let the leader reach the server's RPC port, or lower `server_stabilization_time`.",
    check: |cluster| for_each::cluster(cluster, |cluster| for_each::of(quorums(cluster), check)),
};

fn check(quorum: Quorum) -> Seen<Vec<Fault>> {
    if !quorum.has_leader {
        return Ok(Vec::new());
    }
    let waiting = quorum.autopilot()?.servers.iter();
    let waiting = waiting.filter(|it| !it.voter && !quorum.cluster.is_fresh(it.stable_since));
    for_each::of(waiting, |health| {
        let server = quorum.servers()?.into_iter().find(|it| it.address == health.address);
        let server = server.filter(|server| server.is_alive() && !server.may_not_vote);
        server.map_or(Ok(None), |server| check_server(&quorum, &server, health))
    })
}

fn check_server(quorum: &Quorum, server: &Server, health: &ServerHealth) -> Seen<Option<Fault>> {
    let (product, waited) = (quorum.product, quorum.cluster.age(health.stable_since));
    let (name, program) = (server.name, product.program());
    let state = if health.healthy { "healthy" } else { "unhealthy" };
    let since = Some(health.stable_since).filter(|time| time.is_set());
    let since = since.map(|time| format!(" since {time}")).unwrap_or_default();
    let fault = Fault::warning(
        Subject::new(Kind::Server, name).part(program),
        format!("the {product} server {name} has joined, but has no vote"),
    )
    .seen(
        quorum.source("/v1/operator/autopilot/health"),
        format!("{server} is no voter, and has been {state}{since}"),
    )
    .explains([State::ServerNotVoting(product, server.address.clone())]);
    if !health.healthy {
        let fix = format!("check that the leader can reach {}, and read both logs", server.address);
        let fault = fault
            .cause_not_found("the server does not keep up with the leader", ["a failed server"])
            .fix(Risk::Safe, fix)
            .step(diagnose_on(name));
        return Ok(Some(fault));
    }
    let wait = quorum.autopilot_config()?.server_stabilization_time.parse::<SignedDuration>();
    let Ok(wait) = wait else { return Ok(None) };
    Ok(match waited.saturating_sub(wait) {
        late if late.is_negative() && wait > quorum.cluster.scope.settle => Some(
            Fault { severity: Severity::Note, ..fault }
                .cause(format!("autopilot's server_stabilization_time is {}", duration(wait)))
                .fix(Risk::Safe, format!("wait {}, or lower the setting", duration(late)))
                .command([
                    program,
                    "operator",
                    "autopilot",
                    "set-config",
                    "-server-stabilization-time=10s",
                ]),
        ),
        // Autopilot looks for servers to promote every 10 seconds.
        late if late < SignedDuration::from_secs(20) => None,
        _ => Some(
            fault
                .cause_not_found(
                    "autopilot does not promote the server",
                    ["an unhealthy server", "server_stabilization_time"],
                )
                .fix(Risk::Safe, "look for autopilot's errors in the leader's log")
                .look([program, "operator", "autopilot", "get-config"]),
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_long_stabilization_time_is_a_note_until_it_has_passed() {
        let waiting = Fixture::recorded("consul-alone-9");
        assert!(!waiting.fires(&RULE, &["consul-4", "time is 2 h"]).is_problem());
        assert!(waiting.later(3 * 3600).fires(&RULE, &["does not promote"]).is_problem());
    }

    #[test]
    fn a_server_that_the_leader_cannot_reach_is_a_problem() {
        let fault = Fixture::recorded("consul-alone-10").fires(&RULE, &["10.0.0.7:8300"]);
        assert!(fault.is_problem());
    }

    /// Edited: the server has just joined, or is a read replica.
    #[test]
    fn a_new_server_and_a_read_replica_are_silent() {
        let waiting = Fixture::recorded("consul-alone-9");
        waiting.clone().later(-25).silent(&RULE);
        waiting
            .edit_each("consul /v1/agent/members", |it| it["Tags"]["nonvoter"] = "1".into())
            .silent(&RULE);
    }
}
