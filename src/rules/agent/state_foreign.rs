use itertools::Itertools;

use crate::model::agent::{Suspect, connected_suspect};
use crate::model::quorum::{Quorum, quorums};
use crate::parse::error::ErrorKind;
use crate::parse::error::agent_log::Activity;
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "agent-state-foreign",
    title: "A server has the Raft state of another cluster",
    fault: "A server's data directory lists voters that are not members, and none of the live \
        servers. The server waits for its old voters. The new servers do not start a cluster \
        beside a server that has state. So no leader is elected.",
    not_a_fault: "Servers that have the same IDs at new addresses. A cluster with a leader.",
    fix: "If the old state is not needed, move it out of the data directory. Otherwise recover it \
        with `peers.json`.",
    check: |cluster| for_each::cluster(cluster, |cluster| for_each::of(quorums(cluster), check)),
};

fn check(quorum: Quorum) -> Seen<Option<Fault>> {
    if quorum.has_leader {
        return Ok(None);
    }
    let (cluster, product) = (quorum.cluster, quorum.product);
    let (local, peers) = (connected_suspect(cluster, product), quorum.peers()?);
    if peers.is_empty() {
        return Ok(local.and_then(|agent| held_back(&agent)));
    }
    let (servers, Some(raft)) = (quorum.servers()?, quorum.own_raft_stats()) else {
        return Ok(None);
    };
    // A server at a new address is still the same server.
    let Some(ids) = server_ids(&quorum)? else { return Ok(None) };
    let known_ids = ids.iter().filter(|id| raft.configuration.contains(id.as_str())).count();
    let (listed, new): (Vec<_>, Vec<_>) =
        servers.iter().partition(|it| peers.contains(&it.address));
    let new = new.iter().filter(|server| server.is_alive()).map(|server| server.name).collect_vec();
    let ([own], true) = (&listed[..], known_ids == 1 && peers.len() > 1 && !new.is_empty()) else {
        return Ok(None);
    };
    let old = list(peers.iter().filter(|peer| **peer != own.address));
    let folder = local.as_ref().and_then(|agent| agent.config.state_path("raft"));
    let folder = folder.unwrap_or_else(|| format!("the raft directory on {}", own.name));
    let subject = Subject::node(own.name).part(product.program());
    let summary = format!("the {product} server {} has the state of another cluster", own.name);
    let fault = Fault::error(subject, summary)
        .also([Subject::cluster(product)])
        .cause(format!("the state in {folder} waits for {old}, and does not know {}", list(&new)))
        .seen(quorum.source("/v1/status/peers"), format!("the peers are {}", list(peers)))
        .seen(quorum.source("/v1/agent/members"), format!("no member has the address {old}"))
        .with(local.as_ref(), |fault, agent| fault.written_in(agent, ["data_dir"]));
    let server = AgentSteps::named(cluster, product, own.name);
    // A server that has met a server with state starts no cluster until its own next start.
    let restarts = new.iter().map(|name| AgentSteps::named(cluster, product, name).restart());
    let fault = fault
        .fix(
            Risk::RisksData,
            format!(
                "move {folder} to another place, and restart the servers. If you need the old \
                 state, recover it with peers.json instead"
            ),
        )
        .steps([server.stop(), server.move_raft_state()])
        .steps(restarts)
        .step(server.start())
        .explains([State::NoLeader(product), State::ServersApart(product)]);
    Ok(Some(fault))
}

/// A new server that has met a server with state, and so starts no cluster.
fn held_back(agent: &Suspect) -> Option<Fault> {
    let logged = agent.error(&[Activity::Other], &[ErrorKind::PeerHasRaftState])?;
    let fault = agent
        .fault(Severity::Error, "starts no cluster, because another server has Raft state")
        .cause("another server has the state of an earlier cluster, and that state has no leader")
        .likely()
        .logged_by(agent, logged);
    let other = logged.error.socket().map_or("the server that the log names", |(host, _)| host);
    let product = agent.product();
    let fault = fault
        .fix(Risk::Safe, format!("run nclu on {other}, which shows that state and its directory"))
        .step(super::fixes::diagnose_on(other));
    Some(fault.explains([State::NoLeader(product), State::ServersApart(product)]))
}

/// `None` for a snapshot that has no IDs.
fn server_ids<'s>(quorum: &Quorum<'s>) -> Seen<Option<Vec<&'s String>>> {
    let cluster = quorum.cluster;
    Ok(match quorum.product {
        Product::Nomad => {
            cluster.get(nomad::members())?.members.iter().map(|it| it.tags.id.as_ref()).collect()
        }
        _ => cluster.get(consul::members())?.iter().map(|it| it.tags.id.as_ref()).collect(),
    })
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_server_that_waits_for_strangers_has_old_state() {
        Fixture::recorded("joining-servers-8")
            .fires(&RULE, &["/run/nomad/server/raft", "10.0.0.4"]);
        Fixture::recorded("raft-3").silent(&RULE);
    }

    /// Edited: the state has the IDs of both live servers.
    #[test]
    fn a_server_at_a_new_address_is_no_stranger() {
        let moved = Fixture::recorded("joining-servers-8")
            .edit("nomad /v1/agent/members", |pool| {
                (0..2).for_each(|at| pool["Members"][at]["Tags"]["id"] = "Voter".into())
            });
        assert!(moved.faults(&RULE).is_empty());
    }

    /// Edited: this server is the new one.
    #[test]
    fn a_new_server_says_that_another_has_state() {
        Fixture::recorded("joining-servers-8")
            .edit("nomad /v1/status/peers", |peers| *peers = serde_json::json!([]))
            .logging("nomad: existing Raft peers being reported: peer_address=10.0.0.2:4647")
            .fires(&RULE, &["10.0.0.2:4647"]);
    }
}
