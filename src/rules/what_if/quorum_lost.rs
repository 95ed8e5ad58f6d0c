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
