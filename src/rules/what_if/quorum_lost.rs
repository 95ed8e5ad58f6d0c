use crate::facts::Outage;
use crate::model::quorum::{Server, without_region};
use crate::model::what_if::Voters;
use crate::rules::prelude::*;
use crate::snapshot::{Failure, FailureKind, Product};

pub const RULE: Rule = Rule {
    id: "what-if-quorum-lost",
    title: "The servers would lose their quorum",
    fault: "The lost machines run so many of Nomad's or Consul's voting servers that no majority \
            is left. Without a leader, Nomad replaces no allocation, and Consul's catalog cannot \
            change.",
    not_a_fault: "A quorum that is lost already. A loss that leaves exactly a majority.",
    fix: "Bring failed servers back first. Run three or five servers, and place them so that no \
          machine or datacenter has half of them.",
    check,
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let Some(outage) = cluster.outage().filter(|it| !it.is_drain) else { return Ok(Vec::new()) };
    let (all, kept): (Vec<_>, Vec<_>) =
        Voters::all(cluster).into_iter().partition(|it| it.lose_quorum_in(outage));
    if outage.is_datacenter {
        kept.iter().for_each(|voters| drop(locate(cluster, outage, voters)));
    }
    let fault = |voters: Voters| {
        let (product, total, lost) = (voters.product, voters.total, voters.lost_in(outage));
        let (source, result) = match product {
            Product::Nomad => (nomad::members().to_string(), "replace no allocation"),
            _ => (consul::members().to_string(), "accept no change to the catalog"),
        };
        let fix = match total - voters.alive.len() {
            0 => {
                format!("first add {product} servers on other machines, so that a majority remains")
            }
            failed => format!("first bring back the {}", count(failed, "failed server")),
        };
        Fault::error(
            Subject::cluster(product),
            format!("after {outage}, {product} would lose its quorum"),
        )
        .also(lost.iter().map(|name| Subject::new(Kind::Server, name)))
        .cause(format!(
            "{} of {total} voting servers would be left, and a leader needs {}. {product} would \
             then {result}",
            voters.left_after(outage),
            voters.needed()
        ))
        .seen(&source, format!("alive and voting: {}", list(voters.alive.iter().map(|it| it.name))))
        .seen(&source, format!("on the lost machines: {}", list(lost)))
        .fix(Risk::Safe, fix)
    };
    Ok(all.into_iter().map(fault).collect())
}

/// Only Nomad's agents say which datacenter a machine is in. The other servers are not checked, if
/// the quorum depends on them.
fn locate(cluster: &Cluster, outage: &Outage, voters: &Voters) -> Seen<()> {
    let mut located = Outage::loss(String::new(), &Vec::from_iter(cluster.nodes()?));
    let servers = cluster.get(nomad::members())?.members.iter();
    for server in servers.filter(|server| server.tags.datacenter.is_some()) {
        located.add_host(without_region(server), &server.addr);
    }
    let is_unknown =
        |it: &&Server| ![outage, &located].iter().any(|all| all.has_agent(it.name, it.ip()));
    let unknown = Vec::from_iter(voters.alive.iter().filter(is_unknown).map(|server| server.name));
    if unknown.is_empty() || voters.left_after(outage) >= voters.needed() + unknown.len() {
        return Ok(());
    }
    let reason = format!("nclu cannot tell whether {} would be lost too", list(unknown));
    let failure = Failure::new(FailureKind::Other, reason)
        .remedy("if they are in the datacenter, add their names to the command");
    Err(cluster.mark_not_checked(format!("{}'s quorum", voters.product), failure))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::WhatIf;
    use crate::rules::testing::Fixture;
    use crate::rules::what_if::testing::cluster;

    #[test]
    fn a_majority_must_remain() {
        cluster().losing(&["node-2"]).silent(&RULE);
        cluster().losing(&["node-2", "node-3"]).fires(&RULE, &["Nomad would lose", "1 of 3"]);
        cluster().losing(&["node-1"]).fires(&RULE, &["Consul would lose", "0 of 1"]);
        cluster().draining("node-1").silent(&RULE);
    }

    /// Edited: node-3's server has failed.
    #[test]
    fn a_failed_voter_still_counts_toward_the_majority() {
        let degraded = cluster().edit("nomad /v1/agent/members", |pool| {
            let members = pool["Members"].as_array_mut().unwrap().iter_mut();
            members
                .filter(|it| it["Name"] == "node-3.global")
                .for_each(|it| it["Status"] = "failed".into());
        });
        degraded.losing(&["node-2"]).fires(&RULE, &["1 of 3", "1 failed server"]);
    }

    #[test]
    fn servers_that_cannot_be_seen_are_not_checked() {
        cluster().deny(consul::members()).losing(&["node-2"]).not_checked(&RULE);
        cluster().answer(consul::members(), json!([])).losing(&["node-2"]).not_checked(&RULE);
    }

    /// Edited: Consul's server has a machine of its own.
    #[test]
    fn a_consul_server_without_nomad_may_be_in_any_datacenter() {
        let in_datacenter = |mut fixture: Fixture| {
            if let Some(WhatIf::Outage(outage)) = &mut fixture.scope.overlay.what_if {
                outage.is_datacenter = true;
            }
            fixture
        };
        let apart = cluster()
            .answer(consul::peers(), json!(["10.9.9.9:8300"]))
            .deny(consul::autopilot())
            .edit_each("consul /v1/agent/members", |member| {
                if member["Name"] == "node-1" {
                    member["Name"] = "consul-1".into();
                    member["Addr"] = "10.9.9.9".into();
                }
            });
        in_datacenter(cluster().losing(&["node-3"])).silent(&RULE);
        apart.clone().losing(&["node-3"]).silent(&RULE);
        in_datacenter(apart.losing(&["node-3"])).not_checked(&RULE);
    }
}
